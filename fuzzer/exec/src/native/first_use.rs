//! Decides how long to wait for a run that has passed its timeout, and may only be setting something up for later ones.
//!
//! Only waiting tells that from a hang, and a true hang would waste the wait. So each kind of wait is made in vain
//! at most once for a target.

use crate::launch::Launch;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// The long wait is this many timeouts, and at most this share of a search's time.
pub const LONG_WAIT_TIMEOUTS: u32 = 30;
const LONG_WAIT_SHARE: f64 = 0.5;
/// The same for the short wait.
const SHORT_WAIT_TIMEOUTS: u32 = 3;
const SHORT_WAIT_SHARE: f64 = 0.25;
/// Once this many runs have passed, the target has done whatever it sets up for all inputs.
const EARLY_RUNS: usize = 1000;

/// A kind of wait.
#[derive(Clone, Copy)]
pub enum Wait {
    /// For a run that is slow whatever its bytes are.
    Long,
    /// For any other run that entered new code.
    Short,
}

/// The waits that a target has left.
#[derive(Default)]
pub struct FirstUseWaits {
    /// For each `Wait`, whether it has been made in vain.
    is_spent: [AtomicBool; 2],
    runs: AtomicUsize,
}

impl FirstUseWaits {
    pub fn count_runs(&self, runs: usize) {
        if self.runs.load(Relaxed) < EARLY_RUNS {
            self.runs.fetch_add(runs, Relaxed);
        }
    }

    pub fn allows(&self, wait: Wait, launch: &Launch) -> bool {
        let is_in_time = matches!(wait, Wait::Short) || self.runs.load(Relaxed) < EARLY_RUNS;
        is_in_time
            && !self.is_spent[wait as usize].load(Relaxed)
            && wait.length(launch) > launch.limits.timeout
    }

    /// Notes that a wait was in vain. A short one would be too, after a long one.
    pub fn spend(&self, wait: Wait) {
        self.is_spent[wait as usize].store(true, Relaxed);
        self.is_spent[Wait::Short as usize].store(true, Relaxed);
    }
}

impl Wait {
    /// The timeout of the run that is waited for.
    pub fn length(self, launch: &Launch) -> Duration {
        let timeouts = |count| launch.limits.timeout.saturating_mul(count);
        let of_search =
            |share| launch.start_up.search_time.get().map_or(Duration::MAX, |time| time.mul_f64(share));
        match self {
            Wait::Long => timeouts(LONG_WAIT_TIMEOUTS)
                .min(of_search(LONG_WAIT_SHARE).max(timeouts(SHORT_WAIT_TIMEOUTS))),
            Wait::Short => timeouts(SHORT_WAIT_TIMEOUTS).min(of_search(SHORT_WAIT_SHARE)),
        }
    }
}
