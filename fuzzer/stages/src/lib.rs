//! The stages that wayfuzz comes with: havoc, comparisons, custom mutators, grammars, generators, large inputs,
//! the code behind crashes, variants of crashes, combinations of inputs, extreme lengths, directed search, the search
//! for growth, the solver, and import.
//!
//! Each runs inputs only through `Context::evaluate`. This crate is internal: programs use the crate `wayfuzz`.

mod bold_mutants;
mod combinations;
mod comparisons;
mod crash_variants;
mod custom_mutator;
pub mod directed;
mod experiment;
mod extremes;
mod generator;
mod grammar;
pub mod growth;
mod havoc;
mod import;
mod inbox;
mod large;
mod messages;
mod operand_log;
mod outlines;
mod past_crashes;
mod solver;
mod standard;
#[cfg(test)]
mod tests;

pub use comparisons::Comparisons;
pub use havoc::Havoc;
pub use inbox::{Inbox, Parcel};
pub use solver::{Solver, z3_version};
pub use standard::{StandardStages, with_standard_stages};
