//! The part of CPython's C API that the module uses. All of it is the same in every release from 3.12 on, so one
//! build serves them all, and building needs no Python.

use std::ffi::{c_char, c_int, c_uint, c_ulong, c_void};
use std::ptr::NonNull;

/// What every object starts with.
#[repr(C)]
pub struct Head {
    pub references: isize,
    pub class: Option<Object>,
}

/// A live object. Copying it does not count as a reference.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Object(pub NonNull<Head>);

/// The numbers of a type's slots.
pub const SUBSCRIPT: c_int = 5;
pub const POSITIVE: c_int = 32;
pub const METHODS: c_int = 64;
pub const RICH_COMPARE: c_int = 67;
pub const MATRIX_MULTIPLY: c_int = 75;

/// The flags of a type that say which built-in one it derives from.
pub const INT_SUBCLASS: c_ulong = 1 << 24;
pub const BYTES_SUBCLASS: c_ulong = 1 << 27;
pub const STR_SUBCLASS: c_ulong = 1 << 28;

/// The flags of a method that say how it takes its arguments.
pub const VARARGS: c_int = 1;
pub const FASTCALL_WITH_KEYWORDS: c_int = 0x82;
pub const TAKES_CLASS: c_int = 0x200;

/// The operator `==`, for `PyObject_RichCompareBool`.
pub const EQUAL: c_int = 2;

#[repr(C)]
pub struct Slot {
    pub number: c_int,
    pub function: *const (),
}

#[repr(C)]
pub struct TypeSpec {
    pub name: *const c_char,
    pub size: c_int,
    pub item_size: c_int,
    pub flags: c_uint,
    pub slots: *const Slot,
}

#[repr(C)]
pub struct MethodDef {
    pub name: *const c_char,
    pub function: *const (),
    pub flags: c_int,
    pub doc: *const c_char,
}

#[repr(C)]
pub struct ModuleDef {
    pub head: Head,
    pub reserved: [usize; 3],
    pub name: *const c_char,
    pub doc: *const c_char,
    pub state_size: isize,
    pub methods: *const MethodDef,
    pub hooks: [usize; 4],
}

/// One of the allocators: for raw memory, for buffers or for objects.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Allocator {
    pub context: *mut c_void,
    pub malloc: extern "C" fn(*mut c_void, usize) -> usize,
    pub calloc: extern "C" fn(*mut c_void, usize, usize) -> usize,
    pub realloc: extern "C" fn(*mut c_void, usize, usize) -> usize,
    pub free: extern "C" fn(*mut c_void, usize),
}

pub const RAW_ALLOCATOR: c_int = 0;
pub const BUFFER_ALLOCATOR: c_int = 1;
pub const OBJECT_ALLOCATOR: c_int = 2;

/// The allocator of the arenas from which small objects are cut.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ArenaAllocator {
    pub context: *mut c_void,
    pub allocate: extern "C" fn(*mut c_void, usize) -> usize,
    pub free: extern "C" fn(*mut c_void, usize, usize),
}

unsafe extern "C" {
    pub static _Py_NoneStruct: Head;
    pub static _Py_TrueStruct: Head;
    pub static _Py_FalseStruct: Head;
    pub static PyBaseObject_Type: Head;
    pub static PyByteArray_Type: Head;
    pub static PyBytes_Type: Head;
    pub static PyDict_Type: Head;
    pub static PyFloat_Type: Head;
    pub static PyFrozenSet_Type: Head;
    pub static PyList_Type: Head;
    pub static PyLong_Type: Head;
    pub static PySet_Type: Head;
    pub static PyTuple_Type: Head;
    pub static PyUnicode_Type: Head;
    pub static PyExc_RecursionError: Object;
    pub static PyExc_ValueError: Object;

    pub safe fn Py_IncRef(object: Object);
    pub safe fn Py_DecRef(object: Object);
    pub fn Py_BuildValue(format: *const c_char, ...) -> Option<Object>;
    pub fn PyArg_ParseTuple(arguments: Object, format: *const c_char, ...) -> c_int;
    pub fn PyModule_Create2(definition: &'static mut ModuleDef, version: c_int) -> Option<Object>;
    pub safe fn PyThreadState_Get() -> *const u8;

    pub fn PyType_FromSpec(spec: &TypeSpec) -> Option<Object>;
    pub safe fn PyType_GenericAlloc(class: Object, items: isize) -> Option<Object>;
    pub safe fn PyType_GetFlags(class: Object) -> c_ulong;
    pub safe fn PyType_GetSlot(class: Object, slot: c_int) -> *mut c_void;

    // Under its plain name, Python 3.12 takes no lengths in a format.
    #[link_name = "_PyObject_CallFunction_SizeT"]
    pub fn PyObject_CallFunction(function: Object, format: *const c_char, ...) -> Option<Object>;
    pub safe fn PyObject_RichCompareBool(a: Object, b: Object, operator: c_int) -> c_int;
    pub safe fn PyObject_Size(object: Object) -> isize;
    pub safe fn PyCallable_Check(object: Object) -> c_int;
    pub safe fn PyNumber_InPlaceAdd(a: Object, b: Object) -> Option<Object>;
    pub safe fn PySequence_Tuple(object: Object) -> Option<Object>;
    pub safe fn PyList_GetItem(list: Object, index: isize) -> Option<Object>;
    pub safe fn PyTuple_GetItem(tuple: Object, index: isize) -> Option<Object>;

    pub safe fn PyErr_Clear();
    pub safe fn PyErr_Occurred() -> Option<Object>;
    pub safe fn PyErr_GetRaisedException() -> Option<Object>;
    pub safe fn PyErr_GivenExceptionMatches(exception: Object, class: Object) -> c_int;
    pub fn PyErr_SetString(class: Object, message: *const c_char);
    pub safe fn PyErr_Print();

    pub safe fn PyLong_AsLongLongAndOverflow(integer: Object, overflow: &mut c_int) -> i64;
    pub safe fn PyLong_AsUnsignedLongLongMask(integer: Object) -> u64;
    pub safe fn PyLong_FromUnsignedLongLong(value: u64) -> Option<Object>;
    pub safe fn PyFloat_AsDouble(float: Object) -> f64;
    pub fn PyBytes_FromStringAndSize(start: *const u8, length: usize) -> Option<Object>;
    pub safe fn PyBytes_AsStringAndSize(bytes: Object, start: &mut *const u8, length: &mut usize) -> c_int;
    pub safe fn PyByteArray_AsString(array: Object) -> *const u8;
    pub safe fn PyByteArray_Size(array: Object) -> usize;
    pub safe fn PyUnicode_GetLength(text: Object) -> usize;
    pub safe fn PyUnicode_ReadChar(text: Object, index: usize) -> u32;
    pub safe fn PyUnicode_Find(
        text: Object,
        part: Object,
        start: usize,
        end: usize,
        direction: c_int,
    ) -> isize;
    pub fn PyUnicode_CompareWithASCIIString(text: Object, other: *const c_char) -> c_int;

    // The macros `Py_UNICODE_ISALPHA` and their kin stand for these.
    pub safe fn _PyUnicode_IsAlpha(letter: u32) -> c_int;
    pub safe fn _PyUnicode_IsDecimalDigit(letter: u32) -> c_int;
    pub safe fn _PyUnicode_IsNumeric(letter: u32) -> c_int;
    pub safe fn _PyUnicode_IsWhitespace(letter: u32) -> c_int;
    pub safe fn _PyUnicode_ToLowercase(letter: u32) -> u32;
    pub safe fn _PyUnicode_ToUppercase(letter: u32) -> u32;

    pub fn PyMem_GetAllocator(which: c_int, allocator: *mut Allocator);
    pub fn PyMem_SetAllocator(which: c_int, allocator: &Allocator);
    pub fn PyObject_GetArenaAllocator(allocator: *mut ArenaAllocator);
    pub fn PyObject_SetArenaAllocator(allocator: &ArenaAllocator);
}
