//! The unit in which the scheduler counts time.

/// Nanoseconds: measured, or in a repeatable search estimated from counts.
pub type Cost = f64;

/// The time that a parent's first turn gets. No turn of a stage is charged less.
pub const SHORTEST_TURN: Cost = 200e3;
/// The most time that one turn of mutation is planned to take.
pub const LONGEST_TURN: Cost = 3e6;
