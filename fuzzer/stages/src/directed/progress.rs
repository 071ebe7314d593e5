//! How far the search has come with an aim.

use std::sync::Arc;
use wayfuzz_core::location::Location;

/// How far the search has come with one aim.
pub struct AimProgress {
    /// The aim's name, as messages give it.
    pub name: String,
    /// Its line, or the first of its lines.
    pub location: Location,
    /// Whether any path leads to it from where a run starts.
    pub has_path: bool,
    /// When it was first reached in this session, in seconds into the campaign.
    pub reached_s: Option<f64>,
    /// The input that reached it then. It may be one that fails, and is not in the corpus.
    pub first_input: Option<Arc<[u8]>>,
    /// For one that is not reached, the nearest code that has run.
    pub nearest: Option<NearestBranch>,
    /// The coverage key of the aim's code if it is reached, or else of the nearest code.
    pub coverage_key: Option<u32>,
}

/// The code that has run and is nearest to an aim.
pub struct NearestBranch {
    /// Its line.
    pub location: Location,
    /// Whether that is the line of the comparison, or of the indirect call, that has never gone the aim's way.
    pub is_comparison: bool,
    /// How many branches have to go right from there.
    pub distance: u32,
    /// The edge that has to be taken next, unless the way goes on through a call.
    pub edge: Option<UntakenEdge>,
}

/// An edge from a block that has run to one that has not.
#[derive(Clone, Copy)]
pub struct UntakenEdge {
    /// The id of the blocks' unit.
    pub unit: u64,
    /// The number of the block that has run, in the unit's graph.
    pub from: u32,
    /// The number of the other.
    pub to: u32,
}
