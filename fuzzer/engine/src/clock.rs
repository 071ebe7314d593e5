//! The clock by which a worker's stages are charged.

use std::time::Instant;
use wayfuzz_core::schedule::Cost;

/// What a repeatable search, which may not look at the real time, counts for a run before its length and its edges.
pub const COUNTED_RUN: Cost = 200.0;
/// A run in Python counts for this many times as much.
pub const INTERPRETED_FACTOR: Cost = 32.0;
/// What it counts for each edge that a run takes.
pub const COUNTED_EDGE: Cost = 2.0;
/// What it counts for a calibration, and for a call of the executor.
pub const COUNTED_CALL: Cost = 20e3;
/// What it counts for each node of a run's data flow.
pub const COUNTED_NODE: Cost = 100.0;
/// What it counts for a failure, which takes a new process.
pub const COUNTED_FAILURE: Cost = 2e6;

/// Real time, or in a repeatable search the work that has been counted.
pub struct Clock {
    began: Instant,
    is_counted: bool,
    counted: Cost,
    refunded: Cost,
}

impl Clock {
    pub fn new(is_counted: bool) -> Clock {
        Clock { began: Instant::now(), is_counted, counted: 0.0, refunded: 0.0 }
    }

    pub fn now(&self) -> Cost {
        let passed = if self.is_counted { self.counted } else { self.began.elapsed().as_nanos() as Cost };
        passed - self.refunded
    }

    pub fn count(&mut self, work: Cost) {
        self.counted += work;
    }

    /// Sets the clock back to an earlier reading, so that no lane pays for the time since.
    pub fn refund_since(&mut self, reading: Cost) {
        self.refunded += self.now() - reading;
    }
}
