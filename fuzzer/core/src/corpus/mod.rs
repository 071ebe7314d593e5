//! The waypoints, and the records that each one holds. A waypoint that holds none is retired.

mod admission;
mod entries;
mod eviction;
mod turns;

pub use admission::{Candidate, Gain};
pub use entries::{Changes, Corpus, Parent};
pub use eviction::MAX_HOLDERS;
