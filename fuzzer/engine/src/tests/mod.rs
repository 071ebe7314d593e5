//! Tests of the engine, and of the corpus, keys and scheduler under it, on the fake executor.

mod corpus;
mod evaluate;
mod hangs;
mod keys;
mod limits;
mod schedule;
mod shortcuts;
