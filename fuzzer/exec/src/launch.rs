//! What an executor is given when it is made.

use crate::limits::Limits;
use crate::options::RunOptions;
use crate::restarts::Restarts;
use crate::shared_keys::SharedKeys;
use crate::start_up::StartUp;
use crate::stop::Stop;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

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

    /// How long each run of a batch with these options may take before it is a hang.
    pub fn timeout(&self, options: &RunOptions) -> Duration {
        options.timeout.unwrap_or(self.limits.timeout)
    }
}
