//! Runs some inputs, and gathers what they write to each key.

use crate::seeds;
use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use std::path::PathBuf;
use std::sync::Arc;
use wayfuzz_core::keys::rank;
use wayfuzz_core::roles::DomainRole;
use wayfuzz_exec::{Launcher, is_interrupted};
use wayfuzz_protocol::channel::MAX_INPUT;
use wayfuzz_protocol::message::Detail;

/// An input whose coverage is measured.
#[derive(Clone)]
pub struct Input {
    pub path: PathBuf,
    /// Its bytes, if they are in memory already.
    pub bytes: Option<Arc<[u8]>>,
}

impl Input {
    pub fn of_file(path: PathBuf) -> Input {
        Input { path, bytes: None }
    }

    /// Its bytes. A file that cannot be read is skipped with a note, since a running fuzzer may remove any.
    pub fn read(&self) -> Option<Arc<[u8]>> {
        self.bytes.clone().or_else(|| seeds::read(&self.path, MAX_INPUT).map(Arc::from))
    }
}

/// What the inputs wrote to one key.
#[derive(Clone, Copy)]
pub struct KeyRuns {
    /// The number of the key's map.
    pub map: usize,
    /// How many of them wrote it.
    pub inputs: u32,
    /// The index of the first that did.
    pub first_input: usize,
    /// The value that the map's reducer seeks most, and the index of the first input that wrote it.
    pub best: u64,
    pub best_input: usize,
}

/// The result of running some inputs.
#[derive(Default)]
pub struct Replay {
    /// Each key that was written, except those of comparisons.
    pub keys: FxHashMap<u32, KeyRuns>,
    /// How many inputs ran, and how many of those failed. A run that failed counts as far as it came.
    pub ran: usize,
    pub failed: usize,
}

impl Replay {
    /// Runs the inputs in order.
    pub fn of(inputs: &[Input], launcher: &Launcher) -> Result<Replay> {
        let mut replay = Replay::default();
        let mut executor = launcher.for_coverage()?;
        for (index, input) in inputs.iter().enumerate() {
            let Some(bytes) = input.read() else { continue };
            let outcome = executor.run_one(&bytes, Detail::Everything)?;
            ensure!(!is_interrupted(), "stopped before all the inputs had run: nothing was written");
            replay.ran += 1;
            replay.failed += usize::from(outcome.failure.is_some());
            let keys = launcher.keys().lock();
            for write in keys.writes(&outcome.reports) {
                let map = &keys.maps[write.map];
                if map.role == DomainRole::Comparisons {
                    continue;
                }
                let first = KeyRuns {
                    map: write.map,
                    inputs: 0,
                    first_input: index,
                    best: write.value,
                    best_input: index,
                };
                let runs = replay.keys.entry(write.key).or_insert(first);
                runs.inputs += 1;
                if rank(map.spec.reducer, write.value) > rank(map.spec.reducer, runs.best) {
                    (runs.best, runs.best_input) = (write.value, index);
                }
            }
        }
        Ok(replay)
    }
}
