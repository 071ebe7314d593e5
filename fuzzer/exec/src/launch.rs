//! What an executor is given when it is made.

use crate::limits::Limits;
use crate::options::RunOptions;
use crate::shared_keys::SharedKeys;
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
    /// Both go to our standard error, and sanitizers name their frames.
    Show,
}

/// What a new executor is given: the keys in which to declare its maps, and its limits.
#[derive(Clone)]
#[non_exhaustive]
pub struct Launch {
    /// The keys to declare maps in. They are not the same for every executor of a search.
    pub keys: SharedKeys,
    #[doc(hidden)]
    pub limits: Limits,
    /// Once this is set, a batch that is taking long is given up.
    #[doc(hidden)]
    pub stop: Stop,
    pub(crate) output: Output,
    /// Set once a run in any executor of the target has started a generator.
    pub(crate) has_generator: Arc<AtomicBool>,
}

impl Launch {
    /// How long each run of a batch with these options may take before it is a hang.
    pub fn timeout(&self, options: &RunOptions) -> Duration {
        options.timeout.unwrap_or(self.limits.timeout)
    }
}
