//! Work that comes from outside the search. None of it is believed until it has run here.

use super::Search;
use super::worker::Worker;
use crate::pattern::Pattern;
use crate::target::Batch;
use anyhow::Result;
use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

#[derive(Debug, Default, PartialEq)]
pub struct Parcel {
    pub inputs: Vec<Vec<u8>>,
    /// In each list, the last input failed after the others.
    pub failures: Vec<Vec<Vec<u8>>>,
    pub patterns: Vec<Pattern>,
}

impl Parcel {
    pub fn bytes(&self) -> usize {
        self.inputs.iter().chain(self.failures.iter().flatten()).map(Vec::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.failures.is_empty() && self.patterns.is_empty()
    }
}

#[derive(Default)]
pub struct Inbox {
    parcels: Mutex<VecDeque<Parcel>>,
    /// Those that are waiting, or being opened, or were left half done at the end.
    pending: AtomicUsize,
    /// The workers are not to start until this is cleared.
    pub is_catching_up: AtomicBool,
    /// The inputs that were kept, and the workers' nanoseconds on all inputs.
    pub taken: AtomicU64,
    pub nanoseconds: AtomicU64,
}

impl Inbox {
    pub fn post(&self, parcel: Parcel) {
        if !parcel.is_empty() {
            self.pending.fetch_add(1, Relaxed);
            self.parcels.lock().unwrap().push_back(parcel);
        }
    }

    pub fn pending(&self) -> usize {
        self.pending.load(Relaxed)
    }

    pub(super) fn take(&self) -> Option<Parcel> {
        (self.pending() > 0).then(|| self.parcels.lock().unwrap().pop_front())?
    }
}

impl Search<'_> {
    pub(super) fn finish_parcel(&self) {
        self.inbox.pending.fetch_sub(usize::from(!self.stop.load(Relaxed)), Relaxed);
    }
}

impl Worker<'_> {
    /// Runs its inputs and failures.
    pub(super) fn open(&mut self, mut parcel: Parcel) -> Result<()> {
        let (search, began) = (self.search, std::time::Instant::now());
        for inputs in &parcel.failures {
            if let Some((index, failure)) = self.executor.run_in_order(inputs)? {
                self.triage(&failure, &inputs[index])?;
            }
        }
        parcel.inputs.iter_mut().for_each(|input| input.truncate(search.options.max_len));
        // A longer input is then kept only for what the shorter ones lack.
        parcel.inputs.sort_by_key(Vec::len);
        let (mut batch, mut rest) = (Batch::default(), &parcel.inputs[..]);
        self.is_importing = true;
        while !rest.is_empty() && !search.stop.load(Relaxed) {
            batch.clear();
            batch.fill(rest);
            let ran = self.run_batch(&mut batch, None, None)?.runs;
            search.claim_runs(ran);
            rest = &rest[ran..];
        }
        self.is_importing = false;
        search.inbox.nanoseconds.fetch_add(began.elapsed().as_nanos() as u64, Relaxed);
        Ok(())
    }
}
