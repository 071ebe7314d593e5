//! Work that comes from outside the search: from other fuzzers, or from a campaign that is being recovered.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;
use wayfuzz_core::pattern::Pattern;

/// One delivery of work. None of it is believed until it has run here.
#[derive(Debug, Default, PartialEq)]
pub struct Parcel {
    /// Inputs that may be waypoints.
    pub inputs: Vec<Vec<u8>>,
    /// Lists of inputs, in each of which the last is said to fail after the others.
    pub failures: Vec<Vec<Vec<u8>>>,
    /// Patterns whose cost is said to outgrow their size.
    pub patterns: Vec<Pattern>,
}

impl Parcel {
    /// The bytes of all its inputs.
    pub fn bytes(&self) -> usize {
        self.inputs.iter().chain(self.failures.iter().flatten()).map(Vec::len).sum()
    }

    /// Whether it holds no work.
    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.failures.is_empty() && self.patterns.is_empty()
    }
}

/// The parcels that wait for a worker.
#[derive(Default)]
pub struct Inbox {
    pub(crate) parcels: Mutex<VecDeque<Parcel>>,
    /// The patterns of each parcel whose inputs have run. They wait for the growth stage.
    pub(crate) patterns: Mutex<VecDeque<Vec<Pattern>>>,
    pending: AtomicUsize,
    holds_workers: AtomicBool,
    kept_inputs: AtomicU64,
    nanoseconds: AtomicU64,
}

impl Inbox {
    /// Adds a parcel. The next worker that ends a turn takes it.
    pub fn add(&self, parcel: Parcel) {
        if !parcel.is_empty() {
            self.pending.fetch_add(1, Relaxed);
            self.parcels.lock().unwrap().push_back(parcel);
        }
    }

    /// How many parcels are waiting, or being run, or were left half done at the end.
    pub fn pending(&self) -> usize {
        self.pending.load(Relaxed)
    }

    /// While this is set the workers only run parcels, so that they start from all that others have found.
    pub fn hold_workers(&self, holds: bool) {
        self.holds_workers.store(holds, Release);
    }

    /// How many imported inputs have moved a key.
    pub fn kept_inputs(&self) -> u64 {
        self.kept_inputs.load(Relaxed)
    }

    /// The time that the workers have spent on imported inputs.
    pub fn time_spent(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.load(Relaxed))
    }

    pub(crate) fn is_holding_workers(&self) -> bool {
        self.holds_workers.load(Acquire)
    }

    pub(crate) fn count(&self, kept_inputs: usize, time: Duration) {
        self.kept_inputs.fetch_add(kept_inputs as u64, Relaxed);
        self.nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    /// Notes that all of a parcel has run, unless the search was stopped and may have cut it short.
    pub(crate) fn finish_parcel(&self, was_stopped: bool) {
        if !was_stopped {
            self.pending.fetch_sub(1, Relaxed);
        }
    }
}
