//! Reads a program that has no source, and plans its probes. The runtime sets them: see the protocol's `probes`.
//!
//! `program` decides which files are probed, if any can be. For each, `image` has its bytes, `flow` finds the
//! instructions that are certain to be code, `edges` and `comparisons` choose the probes, and `unit` names their sites.

mod comparisons;
mod edges;
mod flow;
mod image;
mod program;
mod unit;

pub use program::{Probing, plan};
