//! The C functions of `<wayfuzz.h>`, for the macros.
//!
//! SAFETY, for every block here: a map is declared before `main`, so its pointer is the runtime's own.

use crate::Reducer;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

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
    safe fn wayfuzz_assume(holds: c_int) -> c_int;
}

pub struct Map(AtomicPtr<c_void>);

macro_rules! writes {
    ($($method:ident $function:ident),*) => {$(
        #[inline(always)]
        pub fn $method(&self, key: u64, value: u64) {
            unsafe extern "C" {
                fn $function(map: *mut c_void, key: u64, value: u64);
            }
            unsafe { $function(self.0.load(Relaxed), key, value) }
        }
    )*};
}

impl Map {
    pub const fn undeclared() -> Map {
        Map(AtomicPtr::new(core::ptr::null_mut()))
    }

    #[inline(always)]
    pub fn declare(&self, name: &str, keys: u64, reducer: Reducer, first: u64, bits: c_int) {
        let name = CStr::from_bytes_until_nul(name.as_bytes()).unwrap_or_default();
        self.0.store(unsafe { wayfuzz_map_new(name.as_ptr(), keys, reducer, first, bits) }, Relaxed);
    }

    writes!(max wayfuzz_map_max, min wayfuzz_map_min, bit wayfuzz_map_bit, set wayfuzz_map_set, inc wayfuzz_map_inc);

    #[inline(always)]
    pub fn get(&self, key: u64) -> u64 {
        unsafe { wayfuzz_map_get(self.0.load(Relaxed), key) }
    }

    #[inline(always)]
    pub fn discard(&self) {
        unsafe { wayfuzz_map_discard(self.0.load(Relaxed)) }
    }
}

#[inline(always)]
pub fn assume(holds: bool) -> bool {
    if IS_ON {
        wayfuzz_assume(holds.into());
    }
    holds
}
