//! What observers are told.

use crate::finding::Finding;

/// Something that has happened in a search.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// The target has declared its maps, and the workers are about to start.
    Started,
    /// About a tenth of a second has passed.
    Tick,
    /// There is a new finding.
    Finding(Finding),
    /// A known finding has a better input: one that is reproducible, that asks for more memory, or that is shorter.
    BetterInput(Finding),
    /// A finding of an earlier session has happened for the first time in this one. Its line may have moved.
    #[doc(hidden)]
    FindingMetAgain(Finding),
    /// All workers have ended. This is the last event, and it comes after an error too.
    Finished,
}
