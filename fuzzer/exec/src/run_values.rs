//! Makes an `Outcome` out of the values that each run writes. For a native target, its runtime does this.

use crate::batch::Batch;
use crate::declare::MapHandle;
use crate::failure::Failure;
use crate::launch::Launch;
use crate::options::RunOptions;
use crate::outcome::Outcome;
use rustc_hash::FxHashMap;
use wayfuzz_core::keys::Keys;
use wayfuzz_protocol::channel::{MATCHED_PARENT, ParentRecord, Report};
use wayfuzz_protocol::message::Detail;

/// The values that one run writes to its maps. Each run starts with none.
#[derive(Default)]
pub struct RunValues(FxHashMap<u32, u64>);

impl RunValues {
    /// Sets the value of the map's key with an index, as `DSF_SET` does. An index past the end wraps round.
    pub fn set(&mut self, map: MapHandle, index: usize, value: u64) {
        self.0.insert(map.key(index), value);
    }

    /// Adds to that value, as `DSF_INC` does.
    pub fn add(&mut self, map: MapHandle, index: usize, amount: u64) {
        let value = self.0.entry(map.key(index)).or_default();
        *value = value.saturating_add(amount);
    }
}

impl Launch {
    /// Does all of [`Executor::run`](crate::Executor::run) but the running: calls `run` for each input until one
    /// fails or the search ends, and compares what each wrote with the aggregates.
    pub fn run_each(
        &self,
        batch: &Batch,
        options: &RunOptions,
        mut run: impl FnMut(&[u8], &mut RunValues) -> Result<(), Failure>,
    ) -> Outcome {
        let mut outcome = Outcome::default();
        let mut values = RunValues::default();
        let mut written = Vec::new();
        for (index, input) in (0..).zip(batch.iter()) {
            outcome.failure = run(input, &mut values).err();
            outcome.ran += 1;
            let start = written.len();
            written.extend(values.0.drain().map(|(key, value)| Report { input: index, key, value }));
            written[start..].sort_unstable_by_key(|report| report.key);
            if outcome.failure.is_some() {
                outcome.has_exited = true;
                outcome.needs_restart = true;
            }
            if outcome.failure.is_some() || self.is_stopped() {
                break;
            }
        }
        // The lock is taken only now, since a run may declare a map and other workers are waiting for it.
        let keys = self.keys.lock();
        for reports in written.chunk_by(|a, b| a.input == b.input) {
            let length = batch.input(reports[0].input as usize).len();
            report_run(reports, length, options, &keys, &mut outcome.reports);
        }
        drop(keys);
        self.judge_limits(batch, options, &mut outcome);
        outcome
    }
}

/// Adds the reports that the options ask for, given all that one run wrote, sorted by key.
fn report_run(
    written: &[Report],
    length: usize,
    options: &RunOptions,
    keys: &Keys,
    reports: &mut Vec<Report>,
) {
    let input = written[0].input;
    let mut writes = keys.writes(written);
    writes.retain(|write| write.value != 0 || keys.maps[write.map].spec.reducer.marks_writes());
    let is_matched = |record: &ParentRecord| {
        let found = writes.binary_search_by_key(&record.key, |write| write.key).map(|index| &writes[index]);
        found.is_ok_and(|write| keys.maps[write.map].spec.reducer.matches(write.value, record.value))
    };
    if length < options.shorter_than && options.parent_records.iter().all(is_matched) {
        reports.push(Report { input, key: MATCHED_PARENT, value: 0 });
    }
    match options.detail {
        Detail::Moves => writes.retain(|write| keys.moves(write)),
        Detail::Operands => writes.clear(),
        Detail::Writes | Detail::Everything => {}
    }
    reports.extend(writes.iter().map(|write| Report { input, key: write.key, value: write.value }));
}
