//! The options and the result of `Context::evaluate`.

use anyhow::Result;
use std::time::{Duration, Instant};
use wayfuzz_core::corpus::Gain;
use wayfuzz_core::growth::Amplification;
use wayfuzz_core::operands::Operands;
use wayfuzz_core::schedule::Cost;
use wayfuzz_exec::{Batch, Executor, Failure, Outcome, RunOptions};
use wayfuzz_protocol::channel::Report;
use wayfuzz_protocol::choices::Mark;
use wayfuzz_protocol::message::Detail;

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
    /// One slow input that is interrupted for its stack, in a new process of the same kind. It runs even once the search
    /// has ended, since a bomb that is proven by then would otherwise be blamed on a helper.
    Interrupt,
}

impl Purpose {
    /// Whether the search has made the inputs itself, and they have not run before.
    pub(crate) fn is_search(self) -> bool {
        matches!(self, Purpose::Explore | Purpose::Mutants | Purpose::Experiment { .. })
    }

    /// Whether the inputs are counted as runs of the search, and may become waypoints.
    pub(crate) fn admits(self) -> bool {
        !matches!(self, Purpose::Rerun | Purpose::Sequence | Purpose::Measure { .. } | Purpose::Interrupt)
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
    /// The pattern whose expansion the input of a `Purpose::Sequence` is.
    pub(crate) amplification: Option<Amplification>,
    /// The domain and the name of the map for `Evaluation::values`.
    pub(crate) watched_map: Option<(String, String)>,
}

impl EvaluateOptions {
    /// Asks for [`Evaluation::values`] of one map, such as `("coverage", "edges")`. It makes runs slower.
    pub fn with_values_of(self, domain: &str, map: &str) -> EvaluateOptions {
        EvaluateOptions {
            watched_map: Some((domain.into(), map.into())),
            run: RunOptions::reporting(Detail::Writes),
            ..self
        }
    }

    #[doc(hidden)]
    pub fn new(purpose: Purpose, run: RunOptions) -> EvaluateOptions {
        EvaluateOptions { purpose, run, ..EvaluateOptions::default() }
    }

    /// Options for an input that is expected to pass a limit of the user's. If it does, its finding has the pattern.
    #[doc(hidden)]
    pub fn for_expansion(amplification: Amplification) -> EvaluateOptions {
        EvaluateOptions {
            purpose: Purpose::Sequence,
            amplification: Some(amplification),
            ..EvaluateOptions::default()
        }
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
    /// For each input that ran, the keys that it wrote in the map of [`EvaluateOptions::with_values_of`], and their
    /// values. A key's number stays the same throughout a search.
    pub values: Vec<Vec<(u32, u64)>>,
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
    /// At least the processor time that those runs took, if that was asked for and the executor can tell.
    #[doc(hidden)]
    pub processor_time: Option<Duration>,
    /// The time that went into calibrating waypoints, for which their domains pay.
    pub(crate) calibration_cost: Cost,
}

impl Evaluation {
    /// Makes one call of an executor that has been started, and adds the time that it took.
    #[doc(hidden)]
    pub fn time_run(
        &mut self,
        executor: &mut dyn Executor,
        batch: &mut Batch,
        options: &RunOptions,
    ) -> Result<Outcome> {
        let read =
            |executor: &mut dyn Executor| if options.is_timed { executor.processor_time() } else { None };
        let before = read(executor);
        let began = Instant::now();
        let outcome = executor.run(batch, options)?;
        self.measured_time += began.elapsed();
        self.processor_time =
            before.zip(read(executor)).map(|(before, after)| after.end.saturating_sub(before.start));
        Ok(outcome)
    }
}
