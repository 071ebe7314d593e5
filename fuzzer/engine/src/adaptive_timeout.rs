//! Spends less time on each run that hangs, in a target where many do.
//!
//! After the first hang the timeout is made short. A run that it cuts off in a loop that is known to hang is dropped.
//! Any other is replayed with the full timeout, and if it then ends, the short timeout is doubled.

use std::time::Duration;

const SHORTEST: Duration = Duration::from_millis(8);

/// The timeout of one worker's runs.
pub struct AdaptiveTimeout {
    /// The timeout that the user gave. Only a run that passes this one is a hang.
    full: Duration,
    current: Duration,
    has_seen_a_hang: bool,
}

impl AdaptiveTimeout {
    pub fn new(full: Duration) -> AdaptiveTimeout {
        AdaptiveTimeout { full, current: full, has_seen_a_hang: false }
    }

    pub fn current(&self) -> Duration {
        self.current
    }

    pub fn is_shortened(&self) -> bool {
        self.current < self.full
    }

    /// Notes a run that passed the full timeout.
    pub fn count_hang(&mut self) {
        if !self.has_seen_a_hang {
            self.has_seen_a_hang = true;
            self.current = SHORTEST.min(self.full);
        }
    }

    /// Notes a run that was cut off at some timeout, and would have ended.
    pub fn count_false_alarm(&mut self, cut_at: Duration) {
        self.current = cut_at.saturating_mul(2).clamp(self.current, self.full);
    }
}
