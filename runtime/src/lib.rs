//! The runtime that is linked into targets. It holds the maps, tracks the heap, and runs the
//! engine's batches.
//!
//! It has no `std`, which would clash with a Rust target's own. Its interface is a C ABI, and its
//! entry points trust their callers' pointers as any C library does.
//!
//! The crate is called `fuzzer`, as libFuzzer's namespace is. ClusterFuzz leaves frames with that prefix out of
//! the crash state by which it tells bugs apart.
//!
//! Any thread of the target may call an entry point at any time, and so may a hook or a signal
//! handler that has interrupted the runtime. State is therefore kept in one of three ways:
//!
//! - What only the loop over inputs needs belongs to the `runner::Runner`, on that loop's thread.
//! - A static is an atomic, or one of the containers in `sync`.
//! - Memory that the target or the engine also writes is a `shared::Shared`, which is read and
//!   written by value.
#![no_std]
#![deny(clippy::undocumented_unsafe_blocks, clippy::mut_from_ref)]

extern crate alloc;

mod afl;
#[cfg(panic = "abort")]
mod allocator;
mod channel;
mod children;
mod client;
mod custom;
mod data_flow;
mod death;
mod death_note;
mod deltas;
mod exception;
mod extra_counters;
mod fake_stack;
mod fork;
mod fork_role;
mod gates;
mod generator;
mod harness;
mod harness_main;
mod heap;
mod heap_blocks;
mod ijon;
mod input_file;
mod interpreter;
mod leaks;
mod learning;
mod link;
mod loop_server;
mod map_abi;
mod map_rules;
mod maps;
mod nearest;
mod operands;
mod port;
mod probes;
mod quarantine;
mod raw_calls;
mod reducer_check;
mod replay;
mod run;
mod run_state;
mod runner;
mod sanitizer_options;
mod shared;
mod signals;
mod stack;
mod support;
mod survival;
mod sweep;
mod sync;
mod target_buffer;
mod units;
mod watched_sites;
