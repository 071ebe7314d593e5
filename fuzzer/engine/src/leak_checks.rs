//! Checks the inputs with new edges for leaks, once leaks are too common for a check of every run.

use crate::notice::Notices;
use crate::shared::Shared;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::iter;
use wayfuzz_exec::{Executor, Failure, UncheckedLeaks};

/// One worker's executors for that. Its usual ones have blocks that unchecked runs have leaked.
#[derive(Default)]
pub struct LeakChecks {
    /// They are kept by the number of their build, of which the searched one is 0.
    executors: FxHashMap<usize, Box<dyn Executor>>,
}

impl LeakChecks {
    /// Runs an input in each build that has stopped checking, and files its leak.
    pub fn check(&mut self, input: &[u8], shared: &Shared, notices: &mut Notices) -> Result<()> {
        let sanitized = shared.sanitized.iter().map(|build| (&build.launcher, shared.triage_of(build)));
        for (number, (launcher, triage)) in
            iter::once((&shared.launcher, shared.triage())).chain(sanitized).enumerate()
        {
            if launcher.start_up().unchecked_leaks() != Some(UncheckedLeaks::TooMany) || shared.is_stopped() {
                continue;
            }
            let executor = match self.executors.entry(number) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(launcher.executor()?),
            };
            // Each run has a new process, for which the count of leaks starts again.
            if let Some((_, failure @ Failure::Leak { .. })) = executor.run_in_order(&[input])? {
                triage.file(&failure, input, None, notices)?;
            }
        }
        Ok(())
    }
}
