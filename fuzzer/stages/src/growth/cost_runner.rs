//! Runs a pattern's expansions, and reads what they cost from the maps that count costs.

use super::reading::Reading;
use anyhow::Result;
use std::time::Duration;
use wayfuzz_core::pattern::Pattern;
use wayfuzz_core::roles::Counter;
use wayfuzz_engine::{Context, EvaluateOptions, Evaluation, Purpose};
use wayfuzz_exec::{Batch, Failure, Limits, RunOptions, SharedKeys};
use wayfuzz_protocol::channel::Report;
use wayfuzz_protocol::message::Detail;

/// The work, in edges, that is counted for a call of the executor and for each byte of its input.
const WORK_PER_CALL: u64 = 30_000;
const WORK_PER_BYTE: u64 = 10;
/// The timeout for small probes is this many times as long as a short input takes, within these bounds.
const RUNS_PER_PROBE_TIMEOUT: u32 = 20;
const SHORTEST_PROBE_TIMEOUT: Duration = Duration::from_millis(30);
const LONGEST_PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// A timed reading is the least of this many runs: in a probe, and in a proof.
const PROBE_TIMINGS: usize = 2;
const PROOF_TIMINGS: usize = 3;
const INTERPRETED_DIVISOR: usize = 3;
/// Times below this are noise, and all count as this.
const SHORTEST_TIMING: Duration = Duration::from_micros(100);

/// Whatever runs inputs for their costs: a worker of a search, or a command that checks one finding.
pub trait MeasureRuns {
    /// Runs all of a batch with the keys that count costs. If `restarts` is set, the target is restarted first.
    fn measure(&mut self, batch: &mut Batch, options: RunOptions, restarts: bool) -> Result<Evaluation>;

    /// Runs a slow input in a new process, for the failure that its timeout gives.
    fn interrupt(&mut self, input: &[u8], options: RunOptions) -> Result<Option<Failure>> {
        Ok(self.measure(&mut Batch::of(input), options, true)?.failures.pop().map(|(_, failure)| failure))
    }

    /// Whether the work is to be given up.
    fn is_stopped(&self) -> bool;

    /// The user's limits, which are not those of the runs that measure.
    fn limits(&self) -> Limits;

    /// Is told of the work, in edges, that has been done.
    fn count_work(&mut self, _work: u64) {}
}

impl MeasureRuns for Context {
    fn measure(&mut self, batch: &mut Batch, options: RunOptions, restarts: bool) -> Result<Evaluation> {
        self.evaluate(batch, EvaluateOptions::new(Purpose::Measure { restarts }, options))
    }

    fn interrupt(&mut self, input: &[u8], options: RunOptions) -> Result<Option<Failure>> {
        let options = EvaluateOptions::new(Purpose::Interrupt, options);
        Ok(self.evaluate(&mut Batch::of(input), options)?.failures.pop().map(|(_, failure)| failure))
    }

    fn is_stopped(&self) -> bool {
        Context::is_stopped(self)
    }

    fn limits(&self) -> Limits {
        self.launcher().limits()
    }

    fn count_work(&mut self, work: u64) {
        Context::count_work(self, work as f64);
    }
}

/// Measures the expansions of patterns.
pub struct CostRunner<'a> {
    runs: &'a mut dyn MeasureRuns,
    /// The keys that count costs.
    pub(super) keys: SharedKeys,
    /// How long a short input takes.
    pub(super) short_run: Duration,
    /// The work, in edges, of all its runs so far.
    pub(super) work: u64,
    /// Whether a search against the clock is waiting for it. A proof then settles for less.
    pub(super) is_hurried: bool,
    /// Whether the target is in Python. Its runs are so slow that small expansions are a few times smaller still.
    pub(super) is_interpreted: bool,
    /// Whether readings have the run's time in place of its counts, as the nanoseconds of [`Counter::WholeRun`].
    pub(super) is_timed: bool,
}

impl<'a> CostRunner<'a> {
    /// Times one short input, to choose the timeout for small probes. `keys` are those that `runs` reports.
    pub fn new(runs: &'a mut dyn MeasureRuns, keys: SharedKeys) -> Result<Self> {
        let mut time = || runs.measure(&mut Batch::of(b"wayfuzz"), measuring(Detail::Moves, None), false);
        // A process is slow in its first run.
        let took = time()?.measured_time.min(time()?.measured_time);
        Ok(CostRunner::with_short_run(runs, keys, took))
    }

    pub(super) fn with_short_run(
        runs: &'a mut dyn MeasureRuns,
        keys: SharedKeys,
        short_run: Duration,
    ) -> Self {
        let is_interpreted = keys.lock().has_python();
        CostRunner { runs, keys, short_run, work: 0, is_hurried: false, is_interpreted, is_timed: false }
    }

    /// Whether a search against the clock is waiting for runs that are interpreted.
    pub(super) fn has_little_time(&self) -> bool {
        self.is_hurried && self.is_interpreted
    }

    /// The size that a small expansion has in this target, given its size in a native one.
    pub(super) fn scaled(&self, bytes: usize) -> usize {
        if self.is_interpreted { bytes / INTERPRETED_DIVISOR } else { bytes }
    }

    /// The timeout for small probes.
    pub(super) fn probe_timeout(&self) -> Duration {
        (RUNS_PER_PROBE_TIMEOUT * self.short_run).clamp(SHORTEST_PROBE_TIMEOUT, LONGEST_PROBE_TIMEOUT)
    }

    pub(super) fn limits(&self) -> Limits {
        self.runs.limits()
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
        self.runs.measure(batch, measuring(Detail::Moves, Some(self.probe_timeout())), restarts)
    }

    /// Runs an input that is known to be slow, and returns the hang that interrupting it gives, with its stacks.
    pub(super) fn interrupt(&mut self, input: &[u8], after: Duration) -> Result<Option<Failure>> {
        let mut options = RunOptions::default();
        options.timeout = Some(after.max(self.probe_timeout()));
        self.runs.interrupt(input, options)
    }

    /// Runs one expansion. A run that fails still has the counts that it reached. A run for a proof has a new process.
    pub(super) fn read(
        &mut self,
        pattern: &Pattern,
        rounds: usize,
        timeout: Duration,
        is_proof: bool,
    ) -> Result<(Reading, Option<Failure>)> {
        let mut batch = Batch::of(&pattern.expand(rounds));
        let mut reading = Reading::of(pattern, rounds, batch.input(0).len());
        let mut options = measuring(Detail::Writes, Some(timeout));
        options.is_timed = self.is_timed && is_proof;
        let mut evaluation = self.runs.measure(&mut batch, options.clone(), is_proof)?;
        reading.seconds = evaluation.measured_time.as_secs_f64();
        if self.is_timed {
            // Waiting for a core only ever adds to a time, and so does a neighbour that shares its caches.
            let mut least = time_of(&evaluation, is_proof);
            for _ in 1..if is_proof { PROOF_TIMINGS } else { PROBE_TIMINGS } {
                if evaluation.failures.is_empty() {
                    evaluation = self.runs.measure(&mut batch, options.clone(), is_proof)?;
                    least = least.min(time_of(&evaluation, is_proof));
                }
            }
            reading.seconds = least.as_secs_f64();
            let own = least.saturating_sub(self.short_run).max(SHORTEST_TIMING);
            reading.add(Counter::WholeRun, 0, own.as_nanos() as u64);
        } else {
            self.add_counts(&mut reading, &evaluation.reports);
        }
        self.count_work(reading.work().saturating_add(WORK_PER_CALL + WORK_PER_BYTE * reading.bytes as u64));
        Ok((reading, evaluation.failures.pop().map(|(_, failure)| failure)))
    }

    /// Runs small expansions in one batch, each a pattern and its rounds. Their readings have no times.
    pub(super) fn read_all(
        &mut self,
        expansions: &[(&Pattern, usize)],
    ) -> Result<Vec<(Reading, Option<Failure>)>> {
        let mut batch = Batch::default();
        let mut readings = Vec::new();
        for &(pattern, rounds) in expansions {
            let input = pattern.expand(rounds);
            batch.push(&input);
            readings.push((Reading::of(pattern, rounds, input.len()), None));
        }
        let options = measuring(Detail::Writes, Some(self.probe_timeout()));
        let evaluation = self.runs.measure(&mut batch, options, false)?;
        for reports in evaluation.reports.chunk_by(|a, b| a.input == b.input) {
            if let Some((reading, _)) = readings.get_mut(reports[0].input as usize) {
                self.add_counts(reading, reports);
            }
        }
        for (index, failure) in evaluation.failures {
            readings[index].1 = Some(failure);
        }
        let work =
            |(reading, _): &(Reading, _)| reading.work().saturating_add(WORK_PER_BYTE * reading.bytes as u64);
        self.count_work(readings.iter().map(work).fold(WORK_PER_CALL, u64::saturating_add));
        Ok(readings)
    }

    fn add_counts(&self, reading: &mut Reading, reports: &[Report]) {
        let keys = self.keys.lock();
        for write in keys.writes(reports) {
            if let Some(counter) = keys.maps[write.map].counter {
                reading.add(counter, write.key, write.value);
                if counter == Counter::Edges {
                    reading.interpreting += write.value * (keys.edge_weight(write.key) - 1);
                }
            }
        }
    }
}

/// The time of a run. In a proof only processor time counts, and an executor that cannot tell it proves nothing.
fn time_of(evaluation: &Evaluation, is_proof: bool) -> Duration {
    if is_proof {
        evaluation.measured_time.min(evaluation.processor_time.unwrap_or_default())
    } else {
        evaluation.measured_time
    }
}

fn measuring(detail: Detail, timeout: Option<Duration>) -> RunOptions {
    let mut options = RunOptions::reporting(detail);
    options.timeout = timeout;
    options.is_measurement = true;
    options
}
