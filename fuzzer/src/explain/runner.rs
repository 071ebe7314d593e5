//! Runs the mutants of a finding's input within a budget, and keeps what they wrote.

use super::nearest::{Candidates, Nearest};
use super::parents::Parents;
use super::samples::Samples;
use crate::campaign::StoredFinding;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::time::Duration;
use wayfuzz_core::keys::{Write, rank};
use wayfuzz_engine::{Kind, Places, Signature};
use wayfuzz_exec::{Batch, Executor, Failure, Launcher, Outcome, Output, RunOptions, Stop};
use wayfuzz_protocol::message::Detail;
use xxhash_rust::xxh3::xxh3_64;

/// What all runs may cost together. Costs are counted and not timed, so that the same runs are made each time.
pub const BUDGET: usize = 10_000;
/// The costs of a run, of starting a process, and of waiting for a timeout.
const RUN_COST: usize = 1;
const RESTART_COST: usize = 20;
const TIMEOUT_COST: usize = 100;
/// A mutant gets the campaign's timeout divided by this, if the finding fails in the same way within that time.
const TIMEOUT_DIVISOR: u32 = 20;
/// It gets at least this long, or the first run of a process might not finish.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(20);
/// For a hang, costs are counted up to this. How far they get beyond it depends on the clock.
const MOST_COUNTED_IN_HANG: u64 = 1000;

/// How a mutant's run ended.
#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Passes,
    /// It fails as the finding does.
    Fails,
    FailsOtherwise,
}

/// Runs mutants, and gathers their samples and the nearest that pass.
pub struct MutantRunner<'a> {
    pub samples: Samples,
    pub candidates: Candidates,
    pub parents: Parents,
    /// How many inputs had each verdict.
    pub failing: usize,
    pub passing: usize,
    pub other_failures: usize,
    finding: &'a StoredFinding,
    earlier: &'a [Vec<u8>],
    input: &'a [u8],
    launcher: &'a Launcher,
    executor: Box<dyn Executor>,
    places: Places,
    /// How the finding's own input fails.
    signature: Option<Signature>,
    timeout: Duration,
    /// Whether the failure depends on what its process has run before, so that each run needs a new process.
    is_stateful: bool,
    /// Whether the next run needs a new process.
    needs_restart: bool,
    spent: usize,
    /// The verdicts so far, by the hash of the input.
    verdicts: FxHashMap<u64, Verdict>,
}

impl<'a> MutantRunner<'a> {
    /// Runs the finding's own input. Returns `None` if that does not fail as the finding says.
    pub fn new(
        finding: &'a StoredFinding,
        earlier: &'a [Vec<u8>],
        input: &'a [u8],
        launcher: &'a Launcher,
    ) -> Result<Option<MutantRunner<'a>>> {
        let mut places = Places::default();
        let now = places.replay(&[earlier, &[input.to_vec()]].concat(), launcher)?;
        if !now.is_some_and(|now| finding.is_at_place_of(&now)) {
            return Ok(None);
        }
        let mut runner = MutantRunner {
            samples: Samples::new(Vec::new()),
            failing: 0,
            passing: 0,
            other_failures: 0,
            finding,
            earlier,
            input,
            launcher,
            executor: launcher.executor()?,
            places,
            signature: None,
            timeout: launcher.limits().timeout,
            is_stateful: !earlier.is_empty(),
            needs_restart: true,
            spent: 0,
            verdicts: FxHashMap::default(),
            candidates: Candidates::default(),
            parents: Parents::of(input),
        };
        let Some((outcome, Verdict::Fails)) = runner.execute(input)? else { return Ok(None) };
        let writes = launcher.keys().lock().writes(&outcome.reports);
        runner.samples = Samples::new(writes.iter().map(|write| (write.key, write.map)).collect());
        runner.samples.add(runner.samples.values_of(&runner.ranked_writes(&outcome)), true);
        runner.verdicts.insert(xxh3_64(input), Verdict::Fails);

        runner.timeout = runner.timeout.min(SHORTEST_TIMEOUT.max(runner.timeout / TIMEOUT_DIVISOR));
        if !runner.reproduces()? {
            runner.timeout = launcher.limits().timeout;
        }
        Ok(Some(runner))
    }

    /// Whether the runs have cost this much, or the launcher has been stopped.
    pub fn has_spent(&self, cost: usize) -> bool {
        self.spent >= cost || self.launcher.stop().is_set()
    }

    /// Runs a mutant, and returns whether it fails as the finding does. It is `None` once half the budget is
    /// spent, which leaves the rest to `run`.
    pub fn still_fails(&mut self, input: &[u8]) -> Result<Option<bool>> {
        if self.has_spent(BUDGET / 2) {
            return Ok(None);
        }
        Ok(self.verdict(input)?.map(|verdict| verdict == Verdict::Fails))
    }

    /// Runs an input for what it writes.
    pub fn run(&mut self, input: &[u8]) -> Result<()> {
        self.verdict(input).map(drop)
    }

    /// Runs a mutant, unless its verdict is known. Returns `None` if the launcher has been stopped.
    fn verdict(&mut self, input: &[u8]) -> Result<Option<Verdict>> {
        let hash = xxh3_64(input);
        if let Some(&known) = self.verdicts.get(&hash) {
            self.spent += RUN_COST;
            return Ok(Some(known));
        }
        let Some((outcome, verdict)) = self.execute(input)? else { return Ok(None) };
        self.verdicts.insert(hash, verdict);
        let values = self.samples.values_of(&self.ranked_writes(&outcome));
        match verdict {
            Verdict::Fails => {
                self.failing += 1;
                if self.samples.add(values, true) {
                    self.parents.add(input, true);
                }
            }
            Verdict::Passes => {
                self.passing += 1;
                self.candidates.offer(self.input, input, self.samples.distance(&values));
                if self.samples.add(values, false) {
                    self.parents.add(input, false);
                }
                // Some failures happen only in the first run of a process.
                if self.passing == 1 && !self.is_stateful {
                    self.is_stateful = !self.reproduces()?;
                }
            }
            Verdict::FailsOtherwise => self.other_failures += 1,
        }
        Ok(Some(verdict))
    }

    /// The nearest input that also passes in a fresh process. It runs even if the launcher has been stopped.
    pub fn nearest_passing(&mut self) -> Result<Option<Nearest>> {
        let mut replayer = self.launcher.executor_with(Output::Capture, Stop::ignoring_interrupts())?;
        for nearest in self.candidates.take() {
            let inputs: Vec<_> = self.earlier.iter().chain([&nearest.input]).collect();
            if replayer.run_in_order(&inputs)?.is_none() {
                return Ok(Some(nearest));
            }
        }
        Ok(None)
    }

    /// Whether the finding's own input fails if it runs now.
    fn reproduces(&mut self) -> Result<bool> {
        Ok(matches!(self.execute(self.input)?, Some((_, Verdict::Fails))))
    }

    /// Runs an input for all that it writes. Returns `None` if the launcher has been stopped.
    fn execute(&mut self, input: &[u8]) -> Result<Option<(Outcome, Verdict)>> {
        if self.launcher.stop().is_set() {
            return Ok(None);
        }
        if self.needs_restart || self.is_stateful {
            self.spent += RESTART_COST;
            self.executor.restart_and_run(self.earlier, false)?;
        }
        let mut options = RunOptions::reporting(Detail::Everything);
        options.timeout = Some(self.timeout);
        let outcome = self.executor.run(&mut Batch::of(input), &options)?;
        if self.launcher.stop().is_set() {
            return Ok(None);
        }
        self.spent +=
            if outcome.failure.as_ref().is_some_and(Failure::is_hang) { TIMEOUT_COST } else { RUN_COST };
        self.needs_restart = outcome.failure.is_some();
        let verdict = match &outcome.failure {
            None => Verdict::Passes,
            Some(failure) if self.is_the_finding(failure, input)? => Verdict::Fails,
            Some(_) => Verdict::FailsOtherwise,
        };
        Ok(Some((outcome, verdict)))
    }

    fn is_the_finding(&mut self, failure: &Failure, input: &[u8]) -> Result<bool> {
        let finding = self.finding;
        if Kind::of(failure) != finding.kind {
            return Ok(false);
        }
        let signature = self.places.signature(failure, input, self.launcher)?;
        // The first run is that of the finding's own input.
        Ok(self.signature.get_or_insert_with(|| signature.clone()).is_like(&signature))
    }

    /// Each key that a run wrote, with its value as `Values` has it.
    fn ranked_writes(&self, outcome: &Outcome) -> Vec<(u32, u64)> {
        let keys = self.launcher.keys().lock();
        let ranked = |write: Write| {
            let map = &keys.maps[write.map];
            let is_capped = self.finding.kind == Kind::Hang && map.counter.is_some();
            let value = if is_capped { write.value.min(MOST_COUNTED_IN_HANG) } else { write.value };
            (write.key, rank(map.spec.reducer, value))
        };
        keys.writes(&outcome.reports).into_iter().map(ranked).collect()
    }
}
