//! Bindings to the C functions of `<wayfuzz.h>`. Only this crate's macros may use them.
//!
//! `dsf_new!` is what makes a `Map`, and it declares the map in a constructor that runs before the
//! program's own. The other methods rely on that, and do not check: a branch here would be inlined
//! into the target, and count as its coverage.

use crate::Reducer;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// Whether this is a build for fuzzing, which has the runtime.
pub const IS_ON: bool = cfg!(wayfuzz);

unsafe extern "C" {
    fn wayfuzz_map_new(
        name: *const c_char,
        keys: u64,
        reducer: Reducer,
        first: u64,
        bits: c_int,
    ) -> *mut c_void;
    fn wayfuzz_map_get(map: *mut c_void, key: u64) -> u64;
    fn wayfuzz_map_discard(map: *mut c_void);
    fn wayfuzz_map_cost(map: *mut c_void, resource: *const c_char);
    fn wayfuzz_map_limit(map: *mut c_void, value: u64);
    safe fn wayfuzz_assume(holds: c_int) -> c_int;
}

/// A map that `dsf_new!` has defined.
pub struct Map {
    /// The runtime's `wayfuzz_map`.
    handle: AtomicPtr<c_void>,
}

/// Defines a method of `Map` for each of the runtime's functions that write a value.
macro_rules! writes {
    ($($method:ident $function:ident),*) => {$(
        #[inline(always)]
        pub fn $method(&self, key: u64, value: u64) {
            unsafe extern "C" {
                fn $function(map: *mut c_void, key: u64, value: u64);
            }
            // SAFETY: the map was declared before `main`, and the runtime accepts any key and value.
            unsafe { $function(self.handle.load(Relaxed), key, value) }
        }
    )*};
}

impl Map {
    pub const fn undeclared() -> Map {
        Map { handle: AtomicPtr::new(core::ptr::null_mut()) }
    }

    /// Declares the map to the runtime. `name` must end with a zero byte.
    #[inline(always)]
    pub fn declare(&self, name: &str, keys: u64, reducer: Reducer, first: u64, bits: c_int) {
        let name = CStr::from_bytes_until_nul(name.as_bytes()).unwrap_or_default();
        // SAFETY: the name is a C string, which the runtime copies. It checks the other arguments itself.
        let handle = unsafe { wayfuzz_map_new(name.as_ptr(), keys, reducer, first, bits) };
        self.handle.store(handle, Relaxed);
    }

    /// Declares that the map counts a cost. `resource` must end with a zero byte.
    #[inline(always)]
    pub fn declare_cost(&self, resource: &str) {
        let resource = CStr::from_bytes_until_nul(resource.as_bytes()).unwrap_or_default();
        // SAFETY: an earlier constructor has declared the map, and the name is a C string, which the runtime copies.
        unsafe { wayfuzz_map_cost(self.handle.load(Relaxed), resource.as_ptr()) }
    }

    /// Declares the map's limit.
    #[inline(always)]
    pub fn declare_limit(&self, value: u64) {
        // SAFETY: an earlier constructor has declared the map, and the runtime checks the value.
        unsafe { wayfuzz_map_limit(self.handle.load(Relaxed), value) }
    }

    writes!(max wayfuzz_map_max, min wayfuzz_map_min, bit wayfuzz_map_bit, set wayfuzz_map_set, inc wayfuzz_map_inc);

    #[inline(always)]
    pub fn get(&self, key: u64) -> u64 {
        // SAFETY: the map was declared before `main`, and the runtime wraps a key that is too large.
        unsafe { wayfuzz_map_get(self.handle.load(Relaxed), key) }
    }

    #[inline(always)]
    pub fn discard(&self) {
        // SAFETY: the map was declared before `main`, and the runtime never frees one.
        unsafe { wayfuzz_map_discard(self.handle.load(Relaxed)) }
    }
}

/// Marks the run invalid unless `holds`, which it returns.
#[inline(always)]
pub fn assume(holds: bool) -> bool {
    if IS_ON {
        wayfuzz_assume(holds.into());
    }
    holds
}
