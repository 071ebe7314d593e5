//! The executor of a merge that has a control file. It records each run there, and repeats none that is recorded.

use super::control_file::{self, Record};
use crate::files::{cannot_write, input_name};
use crate::text::note;
use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};
use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;
use wayfuzz_exec::{Batch, Executor, Outcome, RunOptions, SharedKeys, is_interrupted};
use wayfuzz_protocol::channel::{REJECTED, Report};

/// Stands in front of another executor, and takes batches of one input.
pub struct RecordedRuns {
    executor: Box<dyn Executor>,
    keys: SharedKeys,
    /// The keys from this one on belong to libraries that runs have opened, so another merge may number them otherwise.
    first_late_key: u32,
    path: PathBuf,
    file: File,
    records: FxHashMap<String, Record>,
}

impl RecordedRuns {
    /// Opens or makes a control file, for a started executor and its keys.
    ///
    /// `settings` is all else that runs depend on, and `names` gives the names of the inputs that are to be merged.
    pub fn open(
        path: PathBuf,
        executor: Box<dyn Executor>,
        keys: SharedKeys,
        settings: &str,
        names: impl FnOnce() -> FxHashSet<String>,
    ) -> Result<RecordedRuns> {
        let units = keys.lock().unit_places();
        let first_late_key = units.last().map_or(0, |(_, keys)| keys.end);
        let identity = xxhash_rust::xxh3::xxh3_64(format!("{settings} {units:?}").as_bytes());
        let use_file = || {
            let mut file = File::options().read(true).append(true).create(true).open(&path)?;
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            let parsed = control_file::parse(&bytes, identity);
            if parsed.is_none() && !bytes.is_empty() {
                note(
                    "MERGE-OUTER: bad control file, or one of another build or other flags; will overwrite it",
                );
            }
            let mut records = parsed.unwrap_or_default();
            if !records.is_empty() {
                keep_valid(&mut records, &names());
            }
            let lines: String =
                records.iter().map(|(name, record)| control_file::line(name, record)).collect();
            let text = control_file::header(identity) + &lines;
            // The part that stays as it is need not be at risk from a kill.
            let same = bytes.iter().zip(text.as_bytes()).take_while(|(old, new)| old == new).count();
            file.set_len(same as u64)?;
            file.write_all(&text.as_bytes()[same..]).map(|()| (file, records))
        };
        let (file, records) = use_file().with_context(|| {
            format!("cannot use the control file {path:?}; give a path in a folder that you can write")
        })?;
        Ok(RecordedRuns {
            executor,
            keys,
            first_late_key,
            path,
            file,
            records: records.into_iter().collect(),
        })
    }

    /// How many inputs need not be run.
    pub fn known_inputs(&self) -> usize {
        self.records.values().filter(|record| **record != Record::Unrecorded).count()
    }

    fn record_of(&self, outcome: &Outcome) -> Record {
        if outcome.failure.is_some() || outcome.reports.iter().any(|report| report.key == REJECTED) {
            return Record::Unusable;
        }
        let keys = self.keys.lock();
        let writes = keys.writes(&outcome.reports);
        if !writes.iter().any(|write| keys.moves(write)) {
            return Record::Covered;
        }
        // What a custom reducer made of a value depends on the inputs before it.
        let holds_elsewhere =
            writes.iter().all(|write| write.key < self.first_late_key && write.reduced.is_none());
        if holds_elsewhere { Record::of(&outcome.reports) } else { Record::Unrecorded }
    }
}

impl Executor for RecordedRuns {
    fn run(&mut self, batch: &mut Batch, options: &RunOptions) -> Result<Outcome> {
        let name = input_name(batch.input(0));
        let writes = match self.records.get(&name) {
            Some(Record::Wrote(writes)) => writes.as_slice(),
            Some(Record::Covered | Record::Unusable) => &[],
            Some(Record::Unrecorded) => return self.executor.run(batch, options),
            None => {
                let outcome = self.executor.run(batch, options)?;
                if !is_interrupted() {
                    let record = self.record_of(&outcome);
                    let line = control_file::line(&name, &record);
                    self.file.write_all(line.as_bytes()).with_context(|| cannot_write(&self.path))?;
                    self.records.insert(name, record);
                }
                return Ok(outcome);
            }
        };
        let mut outcome = Outcome::default();
        outcome.ran = 1;
        outcome.reports = writes.iter().map(|&(key, value)| Report { input: 0, key, value }).collect();
        Ok(outcome)
    }

    fn finish(&mut self) -> bool {
        self.executor.finish()
    }
}

/// Drops the records of inputs that are gone. An input that one of those may have covered has to be run again.
fn keep_valid(records: &mut Vec<(String, Record)>, names: &FxHashSet<String>) {
    let mut has_lost_writes = false;
    records.retain(|(name, record)| {
        let is_here = names.contains(name);
        has_lost_writes |= !is_here && matches!(record, Record::Wrote(_) | Record::Unrecorded);
        is_here && !(has_lost_writes && *record == Record::Covered)
    });
}
