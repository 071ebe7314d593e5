//! What an executor is given when it is made.

use crate::batch::Batch;
use crate::failure::Failure;
use crate::limits::Limits;
use crate::options::RunOptions;
use crate::outcome::Outcome;
use crate::restarts::Restarts;
use crate::shared_keys::SharedKeys;
use crate::start_up::StartUp;
use crate::stop::Stop;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use wayfuzz_protocol::channel::REJECTED;
use wayfuzz_protocol::message::Detail;

/// Where the target's standard output and error go.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    /// Nowhere, unless `Target::shows_output` or `Target::shows_errors` is set.
    Usual,
    /// Standard error is kept for `Executor::captured_output`.
    Capture,
    /// Both go to our standard error, with control characters escaped, and sanitizers name their frames.
    Show,
}

/// An executor's link to its search. Through it the executor declares its maps, at any time, and reports its runs.
#[derive(Clone)]
pub struct Launch {
    pub(crate) keys: SharedKeys,
    pub(crate) limits: Limits,
    /// Once this is set, a batch that is taking long is given up.
    pub(crate) stop: Stop,
    pub(crate) output: Output,
    /// Whether its runs measure costs. One that overflows the stack is then a proof, which is not replayed.
    pub(crate) is_for_costs: bool,
    /// Whether the first run of each process also reports what the program wrote as it started.
    pub(crate) reports_start_up: bool,
    /// Set once a run in any executor of the target has started a generator.
    pub(crate) has_generator: Arc<AtomicBool>,
    pub(crate) restarts: Arc<Restarts>,
    pub(crate) start_up: Arc<StartUp>,
}

impl Launch {
    /// Whether the search has been told to end. An executor may then give up a slow run, and report no failure for it.
    pub fn is_stopped(&self) -> bool {
        self.stop.is_set()
    }

    /// Makes a failure of a run that took a key past its limit. That is done only for one input that reports all its
    /// writes, since which keys move depends on earlier runs. The engine asks for such a run when a move is past a limit.
    pub(crate) fn judge_limits(&self, batch: &Batch, options: &RunOptions, outcome: &mut Outcome) {
        let has_all_writes = matches!(options.detail, Detail::Writes | Detail::Everything);
        if !has_all_writes || batch.len() != 1 || options.is_measurement || outcome.failure.is_some() {
            return;
        }
        let keys = self.keys.lock();
        if keys.has_limits() && outcome.reports.iter().all(|report| report.key != REJECTED) {
            outcome.failure = Failure::past_limit(&outcome.reports, &keys);
        }
    }

    /// How long each run of a batch with these options may take before it is a hang.
    pub fn timeout(&self, options: &RunOptions) -> Duration {
        options.timeout.unwrap_or(self.limits.timeout)
    }
}
