//! The module `wayfuzz._native`. It does for Python what the plugin's inlined hooks do for C.
//!
//! The package rewrites each module's syntax tree so that it uses **probes**: constants whose operators lead here.
//! They write the cells of the same maps as the built-in domains, in units that are registered with the same
//! runtime. So the engine runs a Python harness as it does any other, and a C extension joins its campaign.
//!
//! Everything here runs with the GIL held, apart from the allocator's hooks and the taking of a stack. So statics are
//! plain cells, and an `Object` is a pointer that its caller keeps alive.
#![deny(clippy::undocumented_unsafe_blocks)]

#[path = "../../../runtime/src/allocator.rs"]
mod allocator;
mod comparison;
mod cpython;
mod domains;
mod edge;
mod harness;
mod heap;
mod method_names;
mod module;
mod object;
mod regex;
mod runtime;
mod scan;
mod stack;
mod unit;
mod user_maps;
