//! The runtime that is linked into targets: maps, the heap's accounts, and the runner.
//!
//! It has no `std`, which would clash with a Rust target's own. It is a C ABI over raw memory that
//! a broken target shares, so its entry points trust their callers as any C library does.
//! Loading units and running batches happen on one thread at a time; writes to cells are
//! deliberately not atomic.
#![no_std]

extern crate alloc;

mod afl;
mod blocks;
mod children;
mod custom;
mod follow;
mod fork;
mod gates;
mod generator;
mod harness;
mod heap;
mod ijon;
mod leaks;
mod learning;
mod link;
mod maps;
mod operands;
mod reducer_check;
mod replay;
mod run;
mod runner;
mod stack;
mod support;
mod sweep;
mod units;
