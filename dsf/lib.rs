//! Annotations for a Rust target: declare a map, and write to it.
//!
//! ```
//! use wayfuzz_dsf::{dsf_assume, dsf_bit, dsf_new};
//!
//! dsf_new!(VISITED, 9 * 32, BitUnion, 0);
//!
//! let (x, y) = (3, 4);
//! dsf_bit!(VISITED, y * 32 + x, 1);
//! assert!(!dsf_assume!(x > y));
//! ```
//!
//! `cargo wayfuzz` sets `cfg(wayfuzz)`. Without it the macros cost nothing and evaluate no argument but
//! `dsf_assume!`'s, so they can stay in production code.
#![no_std]

#[doc(hidden)]
pub mod abi;

/// How a key's aggregate takes in each run's value.
#[repr(C)]
pub enum Reducer {
    Max,
    Min,
    LogBucket,
    BitUnion,
    BitIntersect,
}

/// `dsf_new!(NAME, keys, reducer, first)` declares a map, and a fifth argument gives it 8, 16 or 32 bits.
#[macro_export]
macro_rules! dsf_new {
    ($visibility:vis $name:ident, $keys:expr, $reducer:ident, $first:expr) => {
        $crate::dsf_new!($visibility $name, $keys, $reducer, $first, 64);
    };
    ($visibility:vis $name:ident, $keys:expr, $reducer:ident, $first:expr, $bits:expr) => {
        $visibility static $name: $crate::abi::Map = $crate::abi::Map::undeclared();
        $crate::before_main! {
            $name.declare(concat!(stringify!($name), "\0"), $keys as u64, $crate::Reducer::$reducer, $first as u64, $bits);
        }
    };
}

#[cfg(wayfuzz)]
#[doc(hidden)]
#[macro_export]
macro_rules! before_main {
    ($($body:tt)*) => {
        const _: () = {
            extern "C" fn declare() { $($body)* }
            #[used]
            #[unsafe(link_section = ".init_array.00101")]
            static CONSTRUCTOR: extern "C" fn() = declare;
        };
    };
}

/// The body is still checked, and its constants count as used.
#[cfg(not(wayfuzz))]
#[doc(hidden)]
#[macro_export]
macro_rules! before_main {
    ($($body:tt)*) => { const _: () = { let _ = || { $($body)* }; }; };
}

#[doc(hidden)]
#[macro_export]
macro_rules! call {
    ($function:ident, $map:expr $(, $number:expr)*) => {
        if $crate::abi::IS_ON { $map.$function($($number as u64),*) } else { ::core::default::Default::default() }
    };
}

/// `dsf_max!(MAP, key, value)` keeps the run's largest value.
#[macro_export]
macro_rules! dsf_max {
    ($map:expr, $key:expr, $value:expr) => {
        $crate::call!(max, $map, $key, $value)
    };
}

/// `dsf_min!(MAP, key, value)` keeps the run's smallest value.
#[macro_export]
macro_rules! dsf_min {
    ($map:expr, $key:expr, $value:expr) => {
        $crate::call!(min, $map, $key, $value)
    };
}

/// `dsf_bit!(MAP, key, bits)` sets bits.
#[macro_export]
macro_rules! dsf_bit {
    ($map:expr, $key:expr, $value:expr) => {
        $crate::call!(bit, $map, $key, $value)
    };
}

/// `dsf_set!(MAP, key, value)` keeps the run's last value.
#[macro_export]
macro_rules! dsf_set {
    ($map:expr, $key:expr, $value:expr) => {
        $crate::call!(set, $map, $key, $value)
    };
}

/// `dsf_inc!(MAP, key)` adds one, or a third argument.
#[macro_export]
macro_rules! dsf_inc {
    ($map:expr, $key:expr) => {
        $crate::call!(inc, $map, $key, 1)
    };
    ($map:expr, $key:expr, $amount:expr) => {
        $crate::call!(inc, $map, $key, $amount)
    };
}

/// `dsf_get!(MAP, key)` reads this run's value.
#[macro_export]
macro_rules! dsf_get {
    ($map:expr, $key:expr) => {
        $crate::call!(get, $map, $key)
    };
}

/// `dsf_discard!(MAP)` forgets this run's writes.
#[macro_export]
macro_rules! dsf_discard {
    ($map:expr) => {
        $crate::call!(discard, $map)
    };
}

/// `dsf_assume!(condition)` yields the condition, and marks the run invalid unless it holds.
#[macro_export]
macro_rules! dsf_assume {
    ($condition:expr) => {
        $crate::abi::assume($condition)
    };
}
