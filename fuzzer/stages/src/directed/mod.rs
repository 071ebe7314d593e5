//! Directed search: it closes in on lines of the source, which are called aims.
//!
//! A `spec` names an aim, and `lines` finds its code among the `source_files`. `graph` joins the units' control-flow graphs into the
//! program's, for distances. The `scheduler` follows what has run, and chooses the inputs to mutate: those of a
//! `frontier_block`, or of its `neighbours` in the source. `hints` are words to put in them. `stage` connects all
//! that to a search.

mod frontier_block;
mod graph;
mod hints;
mod lines;
mod neighbours;
mod progress;
mod scheduler;
mod source_files;
mod spec;
mod stage;

pub use lines::AimWarnings;
pub use progress::{AimProgress, NearestBranch, UntakenEdge};
pub use spec::{AimSpec, AimSpecs, Region, Regions};
pub use stage::Directed;
