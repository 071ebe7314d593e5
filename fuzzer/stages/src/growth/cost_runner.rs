//! Runs a pattern's expansions, and reads what they cost from the maps that count costs.

use anyhow::Result;
use rustc_hash::FxHashMap;
use std::time::Duration;
use wayfuzz_core::pattern::Pattern;
use wayfuzz_core::roles::Counter;
use wayfuzz_engine::{Context, EvaluateOptions, Evaluation, Purpose};
use wayfuzz_exec::{Batch, Failure, RunOptions, SharedKeys};
use wayfuzz_protocol::message::Detail;

/// libc handles about this many bytes in the time that an edge takes.
const BYTES_PER_EDGE: u64 = 16;
/// The work, in edges, that is counted for a call of the executor and for each byte of its input.
const WORK_PER_CALL: u64 = 30_000;
const WORK_PER_BYTE: u64 = 10;
/// The timeout for small probes is this many times as long as a short input takes, within these bounds.
const RUNS_PER_PROBE_TIMEOUT: u32 = 20;
const SHORTEST_PROBE_TIMEOUT: Duration = Duration::from_millis(30);
const LONGEST_PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// Whatever runs inputs for their costs: a worker of a search, or a command that checks one finding.
pub trait MeasureRuns {
    /// Runs all of a batch with the keys that count costs. If `restarts` is set, the target is restarted first.
    fn measure(&mut self, batch: &mut Batch, options: RunOptions, restarts: bool) -> Result<Evaluation>;

    /// Whether the work is to be given up.
    fn is_stopped(&self) -> bool;

    /// Is told of the work, in edges, that has been done.
    fn count_work(&mut self, _work: u64) {}
}

impl MeasureRuns for Context {
    fn measure(&mut self, batch: &mut Batch, options: RunOptions, restarts: bool) -> Result<Evaluation> {
        self.evaluate(batch, EvaluateOptions::new(Purpose::Measure { restarts }, options))
    }

    fn is_stopped(&self) -> bool {
        Context::is_stopped(self)
    }

    fn count_work(&mut self, work: u64) {
        Context::count_work(self, work as f64);
    }
}

/// What one expansion cost.
#[derive(Default)]
pub struct Reading {
    /// How many times the pattern's units were repeated.
    pub rounds: usize,
    /// The size of the expansion.
    pub bytes: usize,
    /// The bytes that the rounds added.
    pub grown: usize,
    pub seconds: f64,
    counts: [FxHashMap<u32, u64>; 7],
    totals: [u64; 7],
    highest: [u64; 7],
}

impl Reading {
    /// Each key of the counter that the run wrote, with its count.
    pub fn counts(&self, counter: Counter) -> impl Iterator<Item = (u32, u64)> {
        self.counts[index_of(counter)].iter().map(|(&key, &count)| (key, count))
    }

    pub fn count(&self, counter: Counter, key: u32) -> u64 {
        self.counts[index_of(counter)].get(&key).copied().unwrap_or(0)
    }

    fn add(&mut self, counter: Counter, key: u32, count: u64) {
        let index = index_of(counter);
        // A run that died has its cells read as well as reported, so a key may come twice.
        if self.counts[index].insert(key, count).is_none() {
            self.totals[index] = self.totals[index].saturating_add(count);
            self.highest[index] = self.highest[index].max(count);
        }
    }

    fn total(&self, counter: Counter) -> u64 {
        self.totals[index_of(counter)]
    }

    /// The counter's figure for the whole run: its highest count, or for scanned bytes their sum.
    pub fn level(&self, counter: Counter) -> u64 {
        if counter == Counter::Scanned { self.total(counter) } else { self.highest[index_of(counter)] }
    }

    /// An estimate of the run's time, in edges.
    pub fn work(&self) -> u64 {
        let edges = self.total(Counter::Edges).max(self.total(Counter::WholeRun));
        edges.saturating_add(self.total(Counter::Scanned) / BYTES_PER_EDGE)
    }
}

/// Measures the expansions of patterns.
pub struct CostRunner<'a> {
    runs: &'a mut dyn MeasureRuns,
    /// The keys that count costs.
    pub(super) keys: SharedKeys,
    /// The timeout for small probes.
    pub(super) probe_timeout: Duration,
    /// The work, in edges, of all its runs so far.
    pub(super) work: u64,
    /// Whether a search against the clock is waiting for it. A proof then settles for less.
    pub(super) is_hurried: bool,
}

impl<'a> CostRunner<'a> {
    /// Times one short input, to choose the timeout for small probes. `keys` are those that `runs` reports.
    pub fn new(runs: &'a mut dyn MeasureRuns, keys: SharedKeys) -> Result<Self> {
        let took =
            runs.measure(&mut Batch::of(b"wayfuzz"), measuring(Detail::Moves, None), false)?.measured_time;
        let timeout = (RUNS_PER_PROBE_TIMEOUT * took).clamp(SHORTEST_PROBE_TIMEOUT, LONGEST_PROBE_TIMEOUT);
        Ok(CostRunner::with_timeout(runs, keys, timeout))
    }

    pub(super) fn with_timeout(
        runs: &'a mut dyn MeasureRuns,
        keys: SharedKeys,
        probe_timeout: Duration,
    ) -> Self {
        CostRunner { runs, keys, probe_timeout, work: 0, is_hurried: false }
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.runs.is_stopped()
    }

    pub(super) fn count_work(&mut self, work: u64) {
        self.work = self.work.saturating_add(work);
        self.runs.count_work(work);
    }

    /// Runs small inputs for the keys that they move.
    pub(super) fn run_small(&mut self, batch: &mut Batch, restarts: bool) -> Result<Evaluation> {
        self.runs.measure(batch, measuring(Detail::Moves, Some(self.probe_timeout)), restarts)
    }

    /// Runs an input that is known to be slow, and returns the hang that interrupting it gives, with its stacks.
    pub(super) fn interrupt(&mut self, input: &[u8]) -> Result<Option<Failure>> {
        let mut options = RunOptions::default();
        options.timeout = Some(self.probe_timeout);
        Ok(self
            .runs
            .measure(&mut Batch::of(input), options, true)?
            .failures
            .pop()
            .map(|(_, failure)| failure))
    }

    /// Runs one expansion. A run that fails still has the counts that it reached.
    pub(super) fn read(
        &mut self,
        pattern: &Pattern,
        rounds: usize,
        timeout: Duration,
        restarts: bool,
    ) -> Result<(Reading, Option<Failure>)> {
        let input = pattern.expand(rounds);
        let mut evaluation =
            self.runs.measure(&mut Batch::of(&input), measuring(Detail::Writes, Some(timeout)), restarts)?;
        let mut reading = Reading {
            rounds,
            bytes: input.len(),
            grown: input.len() - pattern.bytes_at(0),
            seconds: evaluation.measured_time.as_secs_f64(),
            ..Reading::default()
        };
        let keys = self.keys.lock();
        for write in keys.writes(&evaluation.reports) {
            if let Some(counter) = keys.maps[write.map].counter {
                reading.add(counter, write.key, write.value);
            }
        }
        drop(keys);
        self.count_work(reading.work().saturating_add(WORK_PER_CALL + WORK_PER_BYTE * input.len() as u64));
        Ok((reading, evaluation.failures.pop().map(|(_, failure)| failure)))
    }
}

fn measuring(detail: Detail, timeout: Option<Duration>) -> RunOptions {
    let mut options = RunOptions::reporting(detail);
    options.timeout = timeout;
    options.is_measurement = true;
    options
}

fn index_of(counter: Counter) -> usize {
    use Counter::*;
    [Edges, Scanned, WholeRun, Heap, Stack, Requested].iter().position(|&it| it == counter).unwrap_or(6)
}
