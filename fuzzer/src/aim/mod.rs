//! Aims the search at lines of the source.
//!
//! `wish` reads what the user named, and `lines` finds its code. `graph` joins each unit's `chart` into the
//! program's, for distances. `chase` follows what has run, and chooses the inputs to mutate: those of a
//! `post`, or of its `neighbours` in the source. `hints` are words to put in them.

mod chart;
mod chase;
mod graph;
mod hints;
mod lines;
mod neighbours;
mod post;
mod record;
pub mod wish;

pub use chart::Chart;
pub use chase::{Chase, Lead};
pub use record::AimRecord;
