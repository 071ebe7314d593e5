//! The module's functions. wayfuzz/_native.pyi has their signatures, and says what each does.

use crate::comparison::{Comparison, Test};
use crate::cpython::*;
use crate::edge::{Edge, MODE, Mode, while_paused};
use crate::object::{UnderGil, parse, refuse};
use crate::scan::{Scan, Work};
use crate::unit::ModuleUnit;
use crate::{domains, harness, heap, regex, stack, user_maps};
use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int};
use std::ptr::null;

/// The version of the stable ABI.
const ABI_VERSION: c_int = 3;
/// The start of a thread's state, in which the package looks for its depth.
const THREAD_STATE_BYTES: usize = 96;

type Function = extern "C" fn(module: Object, arguments: Object) -> Option<Object>;

const FUNCTIONS: [(&CStr, Function); 20] = [
    (c"declare_domains", declare_domains),
    (c"load_module", load_module),
    (c"new_probe", new_probe),
    (c"call_paused", call_paused),
    (c"thread_state", thread_state),
    (c"watch_depth", watch_depth),
    (c"watch_heap", watch_heap),
    (c"watch_stacks", watch_stacks),
    (c"watch_regexes", regex::watch),
    (c"load_regex", regex::load),
    (c"next_match", regex::next_match),
    (c"is_modelled", regex::is_modelled),
    (c"fuzz", harness::fuzz),
    (c"fail_run", harness::fail_run),
    (c"mutate", harness::mutate),
    (c"new_map", user_maps::new_map),
    (c"write_map", user_maps::write_map),
    (c"read_map", user_maps::read_map),
    (c"discard_map", user_maps::discard_map),
    (c"invalidate", user_maps::invalidate),
];

/// The modules that have been loaded. The package knows each by its number.
static UNITS: UnderGil<RefCell<Vec<&ModuleUnit>>> = UnderGil(RefCell::new(Vec::new()));

#[unsafe(export_name = "PyInit__native")]
extern "C" fn initialize() -> Option<Object> {
    let method = |name, function| MethodDef { name, function, flags: VARARGS, doc: null() };
    let methods = FUNCTIONS.map(|(name, function)| method(name.as_ptr(), function as *const ()));
    let methods = Vec::from_iter(methods.into_iter().chain([method(null(), null())])).leak();
    let definition = Box::leak(Box::new(ModuleDef {
        head: Head { references: 1, class: None },
        reserved: [0; _],
        name: c"wayfuzz._native".as_ptr(),
        doc: null(),
        state_size: -1,
        methods: methods.as_ptr(),
        hooks: [0; _],
    }));
    // SAFETY: the definition is whole, and stays for good.
    unsafe { PyModule_Create2(definition, ABI_VERSION) }
}

extern "C" fn declare_domains(_: Object, arguments: Object) -> Option<Object> {
    // SAFETY: the type is that of the format.
    let (names,) = unsafe { parse!(arguments, c"O", names: Object) };
    domains::declare(String::from_utf8_lossy(names.as_bytes()?).split(',').map(String::from).collect());
    MODE.set(if domains::watch_edges() { Mode::AllDomains } else { Mode::CoverageOnly });
    Some(Object::none())
}

extern "C" fn load_module(_: Object, arguments: Object) -> Option<Object> {
    // SAFETY: the type is that of the format.
    let (tables,) = unsafe { parse!(arguments, c"O", tables: Object) };
    let Ok(tables) = serde_json::from_slice(tables.as_bytes()?) else {
        return refuse(c"the tables of a module are damaged: delete the folder wayfuzz in ~/.cache");
    };
    let unit = Box::leak(Box::new(ModuleUnit::load(tables)));
    UNITS.borrow_mut().push(unit);
    PyLong_FromUnsignedLongLong(UNITS.borrow().len() as u64 - 1)
}

extern "C" fn new_probe(_: Object, arguments: Object) -> Option<Object> {
    // SAFETY: the types are those of the format, and `s` gives a C string.
    let (unit, kind, edge, site, has_code_points, constant) = unsafe {
        let (unit, kind, edge, site, has_code_points, constant) = parse!(arguments, c"nsnnpO", unit: usize,
            kind: *const c_char, edge: usize, site: usize, has_code_points: c_int, constant: Object);
        (unit, CStr::from_ptr(kind).to_bytes(), edge, site, has_code_points != 0, constant.unless_none())
    };
    let edge = Edge::new(UNITS.borrow()[unit], edge);
    match (Test::named(kind), Work::named(kind)) {
        (Some(test), _) => Comparison::probe(test, edge, site, has_code_points, constant),
        (_, Some(work)) => Scan::probe(work, edge),
        _ => edge.probe(kind == b"statement"),
    }
}

extern "C" fn call_paused(_: Object, arguments: Object) -> Option<Object> {
    // SAFETY: the type is that of the format.
    let (function,) = unsafe { parse!(arguments, c"O", function: Object) };
    // SAFETY: the function takes no arguments.
    while_paused(|| unsafe { PyObject_CallFunction(function, null()) })
}

extern "C" fn thread_state(_: Object, _: Object) -> Option<Object> {
    // SAFETY: a thread's state is longer than that in every release.
    Object::bytes(unsafe { std::slice::from_raw_parts(PyThreadState_Get(), THREAD_STATE_BYTES) })
}

extern "C" fn watch_depth(_: Object, arguments: Object) -> Option<Object> {
    // SAFETY: the type is that of the format.
    let (offset,) = unsafe { parse!(arguments, c"n", offset: usize) };
    domains::DEPTH_OFFSET.set(Some(offset).filter(|&offset| offset < THREAD_STATE_BYTES));
    Some(Object::none())
}

extern "C" fn watch_heap(_: Object, arguments: Object) -> Option<Object> {
    // SAFETY: the type is that of the format.
    let (is_preloaded,) = unsafe { parse!(arguments, c"p", is_preloaded: c_int) };
    heap::watch(is_preloaded != 0);
    Some(Object::none())
}

extern "C" fn watch_stacks(_: Object, arguments: Object) -> Option<Object> {
    // SAFETY: the type is that of the format.
    let (package,) = unsafe { parse!(arguments, c"O", package: Object) };
    let (signal, file) = stack::prepare(package.as_bytes()?);
    // SAFETY: the format is that of the arguments.
    unsafe { Py_BuildValue(c"ii".as_ptr(), signal, file) }
}
