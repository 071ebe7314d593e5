//! Annotations for a Rust target, by which it declares a map and writes to it. An input is kept if a
//! value that it writes changes a key's aggregate, such as the largest value so far.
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
//! `cargo wayfuzz` sets `cfg(wayfuzz)`. In any other build the macros cost nothing, so they can stay in
//! production code. Only `dsf_assume!` then evaluates its argument.
#![no_std]
#![deny(clippy::undocumented_unsafe_blocks)]

#[doc(hidden)]
pub mod abi;

/// How each run's value is folded into a key's aggregate.
#[repr(C)]
pub enum Reducer {
    /// Keeps the largest value.
    Max,
    /// Keeps the smallest value.
    Min,
    /// Keeps the set of powers of two that the values round down to.
    LogBucket,
    /// Keeps the bits that any value has had.
    BitUnion,
    /// Keeps the bits that every value has had.
    BitIntersect,
}

/// `dsf_new!(NAME, keys, reducer, first)` declares a map, in which each key's aggregate starts at
/// `first`. Values have 64 bits, unless a fifth argument gives them 8, 16 or 32.
#[macro_export]
macro_rules! dsf_new {
    ($visibility:vis $name:ident, $keys:expr, $reducer:ident, $first:expr) => {
        $crate::dsf_new!($visibility $name, $keys, $reducer, $first, 64);
    };
    ($visibility:vis $name:ident, $keys:expr, $reducer:ident, $first:expr, $bits:expr) => {
        $visibility static $name: $crate::abi::Map = $crate::abi::Map::undeclared();
        $crate::before_main! { ".init_array.00101",
            $name.declare(concat!(stringify!($name), "\0"), $keys as u64, $crate::Reducer::$reducer, $first as u64, $bits);
        }
    };
}

/// `dsf_cost!(MAP)` declares that a map counts a cost, so that inputs are sought for which it outgrows their size.
/// `dsf_cost!(MAP, name)` gives the cost a name.
#[macro_export]
macro_rules! dsf_cost {
    ($map:path $(, $name:ident)?) => {
        $crate::before_main! { ".init_array.00102", $map.declare_cost(concat!($(stringify!($name),)? "\0")); }
    };
}

/// `dsf_limit!(MAP, value)` declares that a run which takes one of the map's keys past the value is a finding.
#[macro_export]
macro_rules! dsf_limit {
    ($map:path, $value:expr) => {
        $crate::before_main! { ".init_array.00102", $map.declare_limit($value as u64); }
    };
}

/// Runs the body in a constructor, before the program's own. Sections run in the order of their names.
#[cfg(wayfuzz)]
#[doc(hidden)]
#[macro_export]
macro_rules! before_main {
    ($section:literal, $($body:tt)*) => {
        const _: () = {
            extern "C" fn declare() { $($body)* }
            #[used]
            #[unsafe(link_section = $section)]
            static CONSTRUCTOR: extern "C" fn() = declare;
        };
    };
}

/// Never runs the body. It is still type-checked, and its constants count as used.
#[cfg(not(wayfuzz))]
#[doc(hidden)]
#[macro_export]
macro_rules! before_main {
    ($section:literal, $($body:tt)*) => { const _: () = { let _ = || { $($body)* }; }; };
}

/// Calls a method of a map in a build for fuzzing. In any other it evaluates no argument.
#[doc(hidden)]
#[macro_export]
macro_rules! call {
    ($function:ident, $map:expr $(, $number:expr)*) => {
        if $crate::abi::IS_ON { $map.$function($($number as u64),*) } else { ::core::default::Default::default() }
    };
}

/// `dsf_max!(MAP, key, value)` keeps the largest value that this run writes at the key.
#[macro_export]
macro_rules! dsf_max {
    ($map:expr, $key:expr, $value:expr) => {
        $crate::call!(max, $map, $key, $value)
    };
}

/// `dsf_min!(MAP, key, value)` keeps the smallest value that this run writes at the key.
#[macro_export]
macro_rules! dsf_min {
    ($map:expr, $key:expr, $value:expr) => {
        $crate::call!(min, $map, $key, $value)
    };
}

/// `dsf_bit!(MAP, key, bits)` sets those bits in the value at the key.
#[macro_export]
macro_rules! dsf_bit {
    ($map:expr, $key:expr, $value:expr) => {
        $crate::call!(bit, $map, $key, $value)
    };
}

/// `dsf_set!(MAP, key, value)` keeps the last value that this run writes at the key.
#[macro_export]
macro_rules! dsf_set {
    ($map:expr, $key:expr, $value:expr) => {
        $crate::call!(set, $map, $key, $value)
    };
}

/// `dsf_inc!(MAP, key, amount)` adds to the value at the key, and `dsf_inc!(MAP, key)` adds one.
#[macro_export]
macro_rules! dsf_inc {
    ($map:expr, $key:expr) => {
        $crate::call!(inc, $map, $key, 1)
    };
    ($map:expr, $key:expr, $amount:expr) => {
        $crate::call!(inc, $map, $key, $amount)
    };
}

/// `dsf_get!(MAP, key)` yields the value that this run has written at the key, or zero.
#[macro_export]
macro_rules! dsf_get {
    ($map:expr, $key:expr) => {
        $crate::call!(get, $map, $key)
    };
}

/// `dsf_discard!(MAP)` clears all that this run has written to the map.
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
