//! The maps that a harness declares itself, as with `<wayfuzz.h>`. The package knows each by its number.

use crate::cpython::*;
use crate::edge::while_paused;
use crate::object::{UnderGil, parse, refuse};
use crate::runtime::*;
use std::cell::RefCell;
use std::ffi::{c_char, c_int};

static MAPS: UnderGil<RefCell<Vec<Map>>> = UnderGil(RefCell::new(Vec::new()));
/// The reducers that are functions in Python. The runtime takes no context with one, so each has a `reduce` of its own.
static REDUCERS: UnderGil<RefCell<Vec<Object>>> = UnderGil(RefCell::new(Vec::new()));
const REDUCE: [Reduce; 8] =
    [reduce::<0>, reduce::<1>, reduce::<2>, reduce::<3>, reduce::<4>, reduce::<5>, reduce::<6>, reduce::<7>];

extern "C" fn reduce<const NUMBER: usize>(aggregate: u64, value: u64) -> u64 {
    let reducer = REDUCERS.borrow()[NUMBER];
    // SAFETY: the format is that of the arguments.
    let result = while_paused(|| unsafe { PyObject_CallFunction(reducer, c"KK".as_ptr(), aggregate, value) });
    let reduced = result.map(|result| (PyLong_AsUnsignedLongLongMask(result), result.release()).0);
    if PyErr_Occurred().is_some() {
        PyErr_Print();
        std::process::abort();
    }
    reduced.unwrap_or(aggregate)
}

/// Implements `new_map`.
pub extern "C" fn new_map(_: Object, arguments: Object) -> Option<Object> {
    // SAFETY: the types are those of the format.
    let (name, keys, reducer, function, first, cost, limit) = unsafe {
        parse!(arguments, c"sKiOKzO", name: *const c_char, keys: u64, reducer: c_int, function: Object, first: u64,
            cost: *const c_char, limit: Object)
    };
    let mut custom = None;
    if let Some(function) = function.unless_none() {
        let number = REDUCERS.borrow().len();
        custom = REDUCE.get(number).copied();
        if custom.is_none() {
            return refuse(
                c"at most 8 maps can have a function as their reducer: use built-in ones for the rest",
            );
        }
        REDUCERS.borrow_mut().push(function.retained());
    }
    // SAFETY: the names are C strings.
    let map =
        unsafe { wayfuzz_domain_map_new(c"annotations".as_ptr(), name, keys, reducer, first, 64, custom) };
    if !cost.is_null() {
        // SAFETY: the name is a C string.
        unsafe { wayfuzz_domain_map_cost(map, cost, false) };
    }
    limit.unless_none().inspect(|&limit| wayfuzz_map_limit(map, PyLong_AsUnsignedLongLongMask(limit)));
    MAPS.borrow_mut().push(map);
    PyLong_FromUnsignedLongLong(MAPS.borrow().len() as u64 - 1)
}

/// Implements `write_map`, whose operations have the numbers that the package gives them.
pub extern "C" fn write_map(_: Object, arguments: Object) -> Option<Object> {
    const WRITES: [extern "C" fn(Map, u64, u64); 5] =
        [wayfuzz_map_set, wayfuzz_map_inc, wayfuzz_map_max, wayfuzz_map_min, wayfuzz_map_bit];
    // SAFETY: the types are those of the format.
    let (map, operation, key, value) =
        unsafe { parse!(arguments, c"nnKK", map: usize, operation: usize, key: u64, value: u64) };
    WRITES[operation](MAPS.borrow()[map], key, value);
    Some(Object::none())
}

/// Implements `read_map`.
pub extern "C" fn read_map(_: Object, arguments: Object) -> Option<Object> {
    // SAFETY: the types are those of the format.
    let (map, key) = unsafe { parse!(arguments, c"nK", map: usize, key: u64) };
    PyLong_FromUnsignedLongLong(wayfuzz_map_get(MAPS.borrow()[map], key))
}

/// Implements `discard_map`.
pub extern "C" fn discard_map(_: Object, arguments: Object) -> Option<Object> {
    // SAFETY: the type is that of the format.
    let (map,) = unsafe { parse!(arguments, c"n", map: usize) };
    wayfuzz_map_discard(MAPS.borrow()[map]);
    Some(Object::none())
}

/// Implements `invalidate`.
pub extern "C" fn invalidate(_: Object, _: Object) -> Option<Object> {
    wayfuzz_assume(0);
    Some(Object::none())
}
