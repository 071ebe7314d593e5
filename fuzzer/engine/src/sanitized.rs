//! Runs some of a worker's inputs in the sanitized builds, so that the search itself can use a plain, faster one.

use crate::notice::Notices;
use crate::path_filter::PathFilter;
use crate::shared::Shared;
use crate::shortcuts::Shortcuts;
use crate::triage::Triage;
use anyhow::Result;
use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use wayfuzz_exec::{Batch, Executor, Failure, History, Limits, Outcome, RunOptions};

/// If a crash of the plain build needs earlier inputs, so many of them are searched for the one that did the damage.
const SUSPECTED_INPUTS: usize = 512;
/// Of the inputs that meet a known crash or hang in the plain build, one in so many is run. An error may come before that.
const KNOWN_CRASH_ONE_IN: u64 = 4;
const KNOWN_HANG_ONE_IN: u64 = 16;
/// An input that hangs in the plain build is run as if the timeout were no longer than this, since it will hang again.
const TIMEOUT_AFTER_A_HANG: Duration = Duration::from_millis(200);

/// Says whether a build's failure on an input is to be filed.
type IsWanted<'a> = &'a dyn Fn(Triage, &Failure, &[u8]) -> Result<bool>;

/// How some inputs are to be run.
#[derive(Clone, Copy)]
struct Check<'a> {
    /// What the plain build gives a run.
    timeout: Duration,
    is_wanted: IsWanted<'a>,
    /// Whether a run that does not finish is worth a warning.
    should_finish: bool,
}

impl Check<'_> {
    fn filing_all(timeout: Duration) -> Self {
        Check { timeout, is_wanted: &|_, _, _| Ok(true), should_finish: true }
    }
}

/// One worker's executors of the sanitized builds, in the order of `Shared::sanitized`.
pub struct Sanitized {
    shared: Arc<Shared>,
    executors: Vec<(Box<dyn Executor>, Shortcuts)>,
    filter: PathFilter,
    /// How many runs have met a known crash, and how many a known hang.
    known_crashes: u64,
    known_hangs: u64,
}

impl Sanitized {
    /// Returns `None` if the search has no sanitized build.
    pub fn new(shared: &Arc<Shared>) -> Result<Option<Sanitized>> {
        if shared.sanitized.is_empty() {
            return Ok(None);
        }
        let executors =
            shared.sanitized.iter().map(|build| Ok((build.launcher.executor()?, Shortcuts::default())));
        let executors = executors.collect::<Result<_>>()?;
        Ok(Some(Sanitized {
            shared: shared.clone(),
            executors,
            filter: PathFilter::default(),
            known_crashes: 0,
            known_hangs: 0,
        }))
    }

    /// Returns the inputs of a batch that are worth a run: those with the `wanted` indexes, and those with new paths.
    pub fn choose<'a>(
        &mut self,
        batch: &'a Batch,
        outcome: &Outcome,
        wanted: Vec<usize>,
    ) -> impl Iterator<Item = Cow<'a, [u8]>> + use<'a> {
        let passed = outcome.ran - usize::from(outcome.failure.as_ref().is_some_and(Failure::cuts_run_short));
        let mut indexes = self.filter.choose(passed, &outcome.paths);
        indexes.extend(wanted);
        indexes.retain(|&index| index < passed);
        indexes.sort_unstable();
        indexes.dedup();
        indexes.into_iter().map(|index| batch.whole_input(index))
    }

    /// Runs inputs in each build, and files its crashes and leaks. `timeout` is what the plain build gives a run.
    pub fn check(
        &mut self,
        inputs: impl Iterator<Item = impl AsRef<[u8]>>,
        timeout: Duration,
        notices: &mut Notices,
    ) -> Result<()> {
        self.run(inputs, Check::filing_all(timeout), notices).map(drop)
    }

    /// Counts a run that has met a known failure in the plain build, and returns whether its input is to be checked.
    pub fn samples(&mut self, failure: &Failure) -> bool {
        let (count, one_in) = if failure.is_hang() {
            (&mut self.known_hangs, KNOWN_HANG_ONE_IN)
        } else {
            (&mut self.known_crashes, KNOWN_CRASH_ONE_IN)
        };
        *count += 1;
        count.is_multiple_of(one_in)
    }

    /// Does what `check` does with an input that has crashed or hung in the plain build.
    pub fn check_failed(
        &mut self,
        failure: &Failure,
        input: &[u8],
        timeout: Duration,
        notices: &mut Notices,
    ) -> Result<()> {
        let check = if failure.is_hang() {
            Check { should_finish: false, ..Check::filing_all(timeout.min(TIMEOUT_AFTER_A_HANG)) }
        } else {
            Check::filing_all(self.shared.launcher.limits().timeout)
        };
        self.run([input].iter(), check, notices).map(drop)
    }

    /// Whether a crash of the plain build follows damage to memory that a sanitized build shows, which is then filed in
    /// its place. A damaged heap would otherwise give a finding at each line that meets it.
    pub fn explains(
        &mut self,
        input: &[u8],
        history: Option<&History>,
        notices: &mut Notices,
    ) -> Result<bool> {
        let launcher = self.shared.launcher.clone();
        // The crash may have another cause, and behind an accepted finding it would never come to light.
        let is_a_cause: IsWanted =
            &|triage, failure, input| Ok(failure.damages_memory() && !triage.is_accepted(failure, input)?);
        let check = Check { is_wanted: is_a_cause, ..Check::filing_all(launcher.limits().timeout) };
        if self.run([input].iter(), check, notices)? {
            return Ok(true);
        }
        let earlier = history.map(|history| history.before(input)).unwrap_or_default();
        let suspects = &earlier[earlier.len().saturating_sub(SUSPECTED_INPUTS)..];
        Ok(!suspects.is_empty()
            && launcher.replayer()?.run_in_order(&[input])?.is_none()
            && self.run(suspects.iter(), check, notices)?)
    }

    /// Runs inputs in each build, and returns whether it filed some failure.
    fn run(
        &mut self,
        inputs: impl Iterator<Item = impl AsRef<[u8]>>,
        check: Check,
        notices: &mut Notices,
    ) -> Result<bool> {
        let mut inputs = inputs.peekable();
        let mut has_filed = false;
        while inputs.peek().is_some() {
            let mut batch = Batch::default();
            while !batch.is_full()
                && let Some(input) = inputs.next()
            {
                batch.push(input.as_ref());
            }
            self.shared.counts.sanitized_runs.fetch_add(batch.len() as u64, Relaxed);
            for number in 0..self.executors.len() {
                has_filed |= self.run_in(number, &batch, check, notices)?;
            }
        }
        Ok(has_filed)
    }

    fn run_in(&mut self, number: usize, batch: &Batch, check: Check, notices: &mut Notices) -> Result<bool> {
        let (executor, shortcuts) = &mut self.executors[number];
        let build = &self.shared.sanitized[number];
        let triage = self.shared.triage_of(build);
        let mut options = RunOptions::default();
        // Time and memory are judged in the plain build, so no stacks of a hang are wanted.
        options.timeout = Some(check.timeout.saturating_mul(Limits::SANITIZED_TIMEOUT_FACTOR));
        options.is_measurement = true;
        options.skips_overtime = true;
        let (mut done, mut has_filed) = (0, false);
        let mut rest = Batch::default();
        while done < batch.len() && !self.shared.is_stopped() {
            rest.refill(batch.inputs(done..batch.len()));
            shortcuts.allow_survival(&mut options);
            let outcome = executor.run(&mut rest, &options)?;
            let outcome = shortcuts.confirm(outcome, &rest, &options, executor.as_mut(), triage)?;
            done += outcome.ran;
            match &outcome.failure {
                Some(Failure::Hang { .. } | Failure::Oom { .. }) => {
                    _ = build.unfinished_runs.fetch_add(check.should_finish.into(), Relaxed)
                }
                Some(failure) if (check.is_wanted)(triage, failure, batch.input(done - 1))? => {
                    has_filed = true;
                    triage.file(failure, batch.input(done - 1), executor.history(), notices)?;
                }
                _ => {}
            }
            if outcome.needs_restart {
                executor.restart()?;
            }
        }
        Ok(has_filed)
    }
}
