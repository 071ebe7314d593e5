//! The data and algorithms of wayfuzz: keys and their aggregates, the corpus, the scheduler, mutators and patterns.
//!
//! This crate does no I/O, and knows no domain or stage by name. It is internal: programs use the crate `wayfuzz`.

pub mod by_function;
pub mod corpus;
pub mod data_flow;
pub mod function_name;
pub mod growth;
pub mod keys;
pub mod large;
pub mod lengths;
pub mod location;
pub mod messages;
pub mod mutate;
pub mod operands;
pub mod patch;
pub mod pattern;
pub mod records;
pub mod roles;
pub mod schedule;
pub mod set_cover;
pub mod structure;
pub mod technique;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod text;
pub mod trim;
pub mod turn;
