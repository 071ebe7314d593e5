//! Aims the search at lines of the source.
//!
//! `wish` reads what the user named, and `lines` finds its code. `graph` joins each unit's `chart` into the
//! program's, for distances. `chase` follows what has run, and chooses the inputs to mutate.

mod chart;
mod chase;
mod graph;
mod lines;
mod record;
pub mod wish;

pub use chart::Chart;
pub use chase::{Chase, Lead};
pub use record::AimRecord;
