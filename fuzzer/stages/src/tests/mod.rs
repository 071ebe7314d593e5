//! Tests of the stages on the fake executor.

mod comparisons;
mod directed;
mod errors;
mod growth;
