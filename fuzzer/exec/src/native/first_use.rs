//! Decides how long to wait for a run that has passed its timeout, and may only be setting something up for later ones.
//!
//! Only waiting tells that from a hang, and a true hang would waste the wait. So only a few waits are made in
//! vain for a target.

use crate::launch::Launch;
use std::sync::Mutex;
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
/// Those runs are mostly of seeds, which get no second chance. So this many waits for them may be in vain.
const MOST_EARLY_VAIN_WAITS: usize = 4;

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
    /// The inputs for which one has been made in vain, and whether a long one has.
    vain_waits: Mutex<Vec<Vec<u8>>>,
    is_long_spent: AtomicBool,
    runs: AtomicUsize,
}

impl FirstUseWaits {
    pub fn count_runs(&self, runs: usize) {
        if self.runs.load(Relaxed) < EARLY_RUNS {
            self.runs.fetch_add(runs, Relaxed);
        }
    }

    pub fn allows(&self, wait: Wait, launch: &Launch) -> bool {
        let is_early = self.runs.load(Relaxed) < EARLY_RUNS;
        let is_left = match wait {
            Wait::Long => is_early && !self.is_long_spent.load(Relaxed),
            Wait::Short => {
                self.vain_waits.lock().unwrap().len() < if is_early { MOST_EARLY_VAIN_WAITS } else { 1 }
            }
        };
        is_left && wait.length(launch) > launch.limits.timeout
    }

    /// Whether an input has been waited for already, as a hang has when it is replayed.
    pub fn was_in_vain_for(&self, input: &[u8]) -> bool {
        self.vain_waits.lock().unwrap().iter().any(|earlier| earlier == input)
    }

    /// Notes that the wait for an input was in vain.
    pub fn spend(&self, wait: Wait, input: &[u8]) {
        self.vain_waits.lock().unwrap().push(input.to_vec());
        self.is_long_spent.fetch_or(matches!(wait, Wait::Long), Relaxed);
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
