//! The options and the result of `Context::evaluate`.

use std::time::Duration;
use wayfuzz_core::corpus::Gain;
use wayfuzz_core::operands::Operands;
use wayfuzz_core::schedule::Cost;
use wayfuzz_exec::{Failure, RunOptions};
use wayfuzz_protocol::channel::Report;
use wayfuzz_protocol::choices::Mark;

/// Why a batch is run. That decides how its runs are counted, and whether its inputs may become waypoints.
/// Whatever the purpose, a failure is triaged.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    /// New inputs. As many run as the search's limit allows, and each may become a waypoint.
    #[default]
    Explore,
    /// The same for the mutants of a turn, whose runs have been reserved. The rest of them are dropped once the
    /// batch has become costly or stale, since more are cheap to make.
    Mutants,
    /// The same for variants of a parent that show what a comparison depends on. It ends at the first failure.
    Experiment {
        /// Whether the runs come out of the scheduler's allowance for experiments.
        is_charged: bool,
    },
    /// Seeds. They all run, even past the limit.
    Seeds,
    /// The same for another fuzzer's inputs.
    Import,
    /// Inputs that have run before, for their operands or other details. They are neither counted nor admitted.
    Rerun,
    /// Inputs that run in order in a new executor, to see whether the last one fails after the others.
    Sequence,
    /// Inputs whose costs are measured, in an executor with keys of its own. Its limits are not the user's, so a
    /// run that only exhausts what is being measured is returned as a result, and is not triaged.
    Measure {
        /// Whether the executor is restarted first.
        restarts: bool,
    },
}

impl Purpose {
    /// Whether the search has made the inputs itself, and they have not run before.
    pub(crate) fn is_search(self) -> bool {
        matches!(self, Purpose::Explore | Purpose::Mutants | Purpose::Experiment { .. })
    }

    /// Whether the inputs are counted as runs of the search, and may become waypoints.
    pub(crate) fn admits(self) -> bool {
        !matches!(self, Purpose::Rerun | Purpose::Sequence | Purpose::Measure { .. })
    }
}

/// How [`Context::evaluate`](crate::Context::evaluate) is to run a batch. The default is right for new inputs.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct EvaluateOptions {
    pub(crate) purpose: Purpose,
    pub(crate) run: RunOptions,
    /// An input is kept only if it takes an edge that none has taken.
    pub(crate) keeps_only_new_edges: bool,
}

impl EvaluateOptions {
    #[doc(hidden)]
    pub fn new(purpose: Purpose, run: RunOptions) -> EvaluateOptions {
        EvaluateOptions { purpose, run, keeps_only_new_edges: false }
    }

    #[doc(hidden)]
    pub fn keeping_only_new_edges() -> EvaluateOptions {
        EvaluateOptions { keeps_only_new_edges: true, ..EvaluateOptions::default() }
    }
}

/// What came of a batch. Its waypoints are already in the corpus, and its failures have been triaged.
#[derive(Default)]
#[non_exhaustive]
pub struct Evaluation {
    /// How many inputs ran, from the start of the batch. It is all of them unless the search has reached a limit.
    pub runs: usize,
    /// The index of each input that failed, and how it did.
    pub failures: Vec<(usize, Failure)>,
    /// The index of each input that moved a key and was kept, and what it gained.
    pub gains: Vec<(usize, Gain)>,
    /// What the runs reported, for a purpose that admits none. Each has its input's index in the whole batch.
    #[doc(hidden)]
    pub reports: Vec<Report>,
    #[doc(hidden)]
    pub operands: Operands,
    /// The choices that a generator marked in the last run.
    #[doc(hidden)]
    pub marks: Vec<Mark>,
    /// The time that the executor took, for `Purpose::Measure`.
    #[doc(hidden)]
    pub measured_time: Duration,
    /// The time that went into calibrating waypoints, for which their domains pay.
    pub(crate) calibration_cost: Cost,
}
