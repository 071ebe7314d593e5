//! What the built-in stages are told, beside new waypoints.

use crate::finding::Finding;
use std::sync::Arc;
use wayfuzz_core::corpus::Parent;
use wayfuzz_core::growth::Amplification;
use wayfuzz_core::keys::Write;
use wayfuzz_core::location::Location;

/// Something that has happened in a worker. Its stages are told once the stage that was running has returned.
pub enum Notice {
    /// A seed has been read. It has not yet been cut to the longest length.
    Seed(Vec<u8>),
    /// There is a new finding.
    Finding(Box<Finding>),
    /// An earlier session has left a finding, whose input is at hand. One worker is told, once it has run the seeds.
    EarlierFinding(Box<Finding>),
    /// A finding has got a better input.
    BetterInput(Box<Finding>),
    /// An input has been calibrated. This is sent only if some stage follows writes.
    Calibrated {
        /// The input.
        parent: Parent,
        /// All that it wrote.
        writes: Vec<Write>,
    },
    /// An input that fails has been replayed. This is sent only if some stage follows writes.
    FailedRun {
        /// The input.
        input: Arc<[u8]>,
        /// All that it wrote until it failed.
        writes: Vec<Write>,
        /// Its stack then, the innermost frame first.
        stack: Vec<Location>,
    },
}

/// The notices that a worker's stages have yet to be told.
#[derive(Default)]
pub struct Notices {
    pub list: Vec<Notice>,
    /// Whether some stage wants to know all that each waypoint and each finding writes.
    pub follows_writes: bool,
    /// The name of the seed that is being run, for the findings that it makes.
    pub seed: Option<Arc<str>>,
    /// The pattern whose expansion is being run, for the same.
    pub amplification: Option<Amplification>,
}
