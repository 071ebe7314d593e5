//! What the pass, the runtime and the engine agree on, defined once.
#![cfg_attr(not(test), no_std)]

extern crate alloc;

pub mod channel;
pub mod choices;
pub mod flags;
pub mod graph;
pub mod kernel;
pub mod message;
pub mod reducer;
pub mod repair;
pub mod unit;

/// Changes whenever a target built by one release could misread the engine of another.
pub const VERSION: u32 = 4;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Config::default() }
}
