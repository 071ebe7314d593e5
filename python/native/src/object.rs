//! Reads Python's built-in values without running any of the target's code, and makes objects of our own.

use crate::cpython::*;
use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::ptr::{NonNull, null};

/// A static that only the thread with the GIL uses.
pub struct UnderGil<T>(pub T);

// SAFETY: the GIL lets one thread at a time run the code that uses these.
unsafe impl<T> Sync for UnderGil<T> {}

impl<T> std::ops::Deref for UnderGil<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// Such a static that can be set.
pub type Global<T> = UnderGil<Cell<T>>;

pub const fn global<T>(value: T) -> Global<T> {
    UnderGil(Cell::new(value))
}

/// Reads a function's tuple of arguments into variables, as `PyArg_ParseTuple` does, or else returns `None`.
/// It has to be used in an `unsafe` block, since each variable must have the type that the format says.
macro_rules! parse {
    ($arguments:expr, $format:literal, $($name:ident: $type:ty),*) => {{
        $(let mut $name = std::mem::MaybeUninit::<$type>::uninit();)*
        if $crate::cpython::PyArg_ParseTuple($arguments, $format.as_ptr(), $($name.as_mut_ptr()),*) == 0 {
            return None;
        }
        ($($name.assume_init(),)*)
    }};
}
pub(crate) use parse;

/// Raises `ValueError`.
pub fn refuse<T>(message: &CStr) -> Option<T> {
    // SAFETY: the class is CPython's, and the message is a C string.
    unsafe { PyErr_SetString(PyExc_ValueError, message.as_ptr()) };
    None
}

/// The characters of a `str`, or the bytes of a `bytes` or a `bytearray`.
#[derive(Clone, Copy)]
pub enum Text {
    Str {
        object: Object,
        length: usize,
    },
    /// They stay as they are only until more of the target's code runs.
    Bytes(&'static [u8]),
}

impl Text {
    pub fn len(self) -> usize {
        match self {
            Text::Str { length, .. } => length,
            Text::Bytes(bytes) => bytes.len(),
        }
    }

    /// The character at an index, which is less than the length.
    #[inline]
    pub fn at(self, index: usize) -> u32 {
        match self {
            Text::Str { object, .. } => PyUnicode_ReadChar(object, index),
            Text::Bytes(bytes) => bytes[index].into(),
        }
    }
}

/// What an object is, if it is of a built-in type.
#[derive(Clone, Copy)]
pub enum Value {
    /// The low 64 bits of an integer.
    Integer(u64),
    Float(f64),
    Text(Text),
    /// A list or a tuple.
    Sequence {
        length: usize,
    },
    /// A dict, a set or a frozenset.
    Hashed {
        length: usize,
    },
    Other,
}

impl Object {
    fn of_static(head: *const Head) -> Object {
        Object(NonNull::new(head.cast_mut()).expect("a static has an address"))
    }

    /// `None`, which is immortal and so needs no count of its references. Nor do the truth values.
    pub fn none() -> Object {
        Object::of_static(&raw const _Py_NoneStruct)
    }

    pub fn truth(value: bool) -> Object {
        Object::of_static(if value { &raw const _Py_TrueStruct } else { &raw const _Py_FalseStruct })
    }

    pub fn bytes(bytes: &[u8]) -> Option<Object> {
        // SAFETY: the pointer and length are those of `bytes`.
        unsafe { PyBytes_FromStringAndSize(bytes.as_ptr(), bytes.len()) }
    }

    pub fn unless_none(self) -> Option<Object> {
        if self == Object::none() { None } else { Some(self) }
    }

    /// Adds a reference to it.
    #[inline]
    pub fn retained(self) -> Object {
        Py_IncRef(self);
        self
    }

    /// Gives up a reference to it.
    #[inline]
    pub fn release(self) {
        Py_DecRef(self);
    }

    fn head(&self) -> &Head {
        // SAFETY: the object is alive.
        unsafe { self.0.as_ref() }
    }

    /// Whether its caller has the only reference to it, as to one that has just been made.
    pub fn is_unshared(self) -> bool {
        self.head().references == 1
    }

    pub fn class(self) -> Object {
        self.head().class.expect("a live object has a type")
    }

    /// Whether it is of exactly this built-in type.
    #[inline]
    pub fn is(self, class: *const Head) -> bool {
        self.head().class.is_some_and(|own| own.0.as_ptr().cast_const() == class)
    }

    /// Whether it is equal only to itself, as an instance of a class without `__eq__` is.
    pub fn compares_by_identity(self) -> bool {
        let base = Object::of_static(&raw const PyBaseObject_Type);
        PyType_GetSlot(self.class(), RICH_COMPARE) == PyType_GetSlot(base, RICH_COMPARE)
    }

    #[inline]
    pub fn value(self) -> Value {
        let length = || PyObject_Size(self) as usize;
        if self.is(&raw const PyLong_Type) {
            Value::Integer(PyLong_AsUnsignedLongLongMask(self))
        } else if self.is(&raw const PyUnicode_Type) {
            Value::Text(self.as_str())
        } else if self.is(&raw const PyList_Type) || self.is(&raw const PyTuple_Type) {
            Value::Sequence { length: length() }
        } else if [&raw const PyDict_Type, &raw const PySet_Type, &raw const PyFrozenSet_Type]
            .into_iter()
            .any(|class| self.is(class))
        {
            Value::Hashed { length: length() }
        } else {
            self.rarer_value()
        }
    }

    fn rarer_value(self) -> Value {
        let flags = PyType_GetFlags(self.class());
        if flags & BYTES_SUBCLASS != 0 {
            let (mut start, mut length) = (null(), 0);
            PyBytes_AsStringAndSize(self, &mut start, &mut length);
            // SAFETY: that is where the object has its bytes.
            Value::Text(Text::Bytes(unsafe { std::slice::from_raw_parts(start, length) }))
        } else if flags & STR_SUBCLASS != 0 {
            Value::Text(self.as_str())
        } else if flags & INT_SUBCLASS != 0 {
            Value::Integer(PyLong_AsUnsignedLongLongMask(self))
        } else if self.is(&raw const PyFloat_Type) {
            Value::Float(PyFloat_AsDouble(self))
        } else if self.is(&raw const PyByteArray_Type) {
            // SAFETY: that is where the object has its bytes, and even an empty one has an address for them.
            Value::Text(Text::Bytes(unsafe {
                std::slice::from_raw_parts(PyByteArray_AsString(self), PyByteArray_Size(self))
            }))
        } else {
            Value::Other
        }
    }

    fn as_str(self) -> Text {
        Text::Str { object: self, length: PyUnicode_GetLength(self) }
    }

    pub fn text(self) -> Option<Text> {
        if let Value::Text(text) = self.value() { Some(text) } else { None }
    }

    /// The bytes of a `bytes` or a `bytearray`. For anything else it raises an exception.
    pub fn as_bytes(self) -> Option<&'static [u8]> {
        if let Some(Text::Bytes(bytes)) = self.text() { Some(bytes) } else { refuse(c"bytes were expected") }
    }

    /// The value of an integer, or the nearest one that fits.
    pub fn clamped_integer(self) -> Option<i64> {
        let Value::Integer(_) = self.value() else { return None };
        let mut overflow = 0;
        let value = PyLong_AsLongLongAndOverflow(self, &mut overflow);
        Some(if overflow == 0 { value } else { i64::MAX * i64::from(overflow) })
    }

    /// An item of a list or a tuple, by an index that is less than its length.
    pub fn item(self, index: usize) -> Object {
        let get = if self.is(&raw const PyList_Type) { PyList_GetItem } else { PyTuple_GetItem };
        get(self, index as isize).expect("the index is in range")
    }
}

/// An object of a class of ours, which holds a value.
#[repr(C)]
pub struct Instance<T> {
    head: Head,
    pub value: T,
}

/// A class whose instances hold a `T`. It is made when the first of them is.
pub struct Class {
    name: &'static CStr,
    made: Global<Option<Object>>,
}

impl Class {
    pub const fn new(name: &'static CStr) -> Class {
        Class { name, made: global(None) }
    }

    /// Makes an instance that is never freed. Each slot's function has to take `&Instance<T>` first, and every call
    /// for one class has to pass the same `T` and slots.
    pub fn instance<T>(&self, slots: &[(c_int, *const ())], value: T) -> Option<Object> {
        if self.made.get().is_none() {
            let slots = slots.iter().copied().chain([(0, null())]);
            let slots = Vec::from_iter(slots.map(|(number, function)| Slot { number, function }));
            let size = size_of::<Instance<T>>() as c_int;
            let spec =
                TypeSpec { name: self.name.as_ptr(), size, item_size: 0, flags: 0, slots: slots.as_ptr() };
            // SAFETY: the name is a static C string, and the slots end with an empty one.
            self.made.set(Some(unsafe { PyType_FromSpec(&spec) }?));
        }
        let object = PyType_GenericAlloc(self.made.get()?, 0)?;
        // SAFETY: the object has the size of an `Instance<T>`.
        unsafe { (&raw mut (*object.0.as_ptr().cast::<Instance<T>>()).value).write(value) };
        Some(object.retained())
    }
}
