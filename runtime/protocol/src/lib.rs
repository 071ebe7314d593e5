//! The formats that the compiler pass, the runtime and the engine share: the layout of shared memory,
//! the messages on the socket, and the tables that describe an object file.
#![cfg_attr(not(test), no_std)]
#![deny(clippy::undocumented_unsafe_blocks)]

extern crate alloc;

mod batch_limits;
pub mod branch_table;
pub mod built_in;
pub mod channel;
pub mod choices;
pub mod data_flow;
pub mod flags;
pub mod graph;
pub mod interpreter;
pub mod kernel;
pub mod line_hashes;
pub mod map_rule;
pub mod message;
pub mod messages;
pub mod nearest;
pub mod probes;
pub mod reducer;
pub mod repair;
mod row;
pub mod sanitizer_options;
pub mod source_table;
pub mod system_calls;
pub mod unit;

/// The protocol's version. It changes whenever a target built by one release could misread the engine of
/// another.
pub const VERSION: u32 = 4;

/// The settings of this crate's property tests, which use a fixed seed.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Config::default() }
}
