//! Counts the processes that took the place of an earlier one.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// The restarts in all executors of a target. An executor's first start is not one.
#[derive(Default)]
pub struct Restarts {
    count: AtomicU64,
    microseconds: AtomicU64,
}

impl Restarts {
    pub(crate) fn add(&self, took: Duration) {
        self.count.fetch_add(1, Relaxed);
        self.microseconds.fetch_add(took.as_micros() as u64, Relaxed);
    }

    /// How many there have been.
    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    /// The time that they took, until each process was ready for inputs.
    pub fn time(&self) -> Duration {
        Duration::from_micros(self.microseconds.load(Relaxed))
    }
}
