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

/// Says whether a build's failure on an input is to be filed.
type IsWanted<'a> = &'a dyn Fn(Triage, &Failure, &[u8]) -> Result<bool>;

/// One worker's executors of the sanitized builds, in the order of `Shared::sanitized`.
pub struct Sanitized {
    shared: Arc<Shared>,
    executors: Vec<(Box<dyn Executor>, Shortcuts)>,
    filter: PathFilter,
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
        Ok(Some(Sanitized { shared: shared.clone(), executors, filter: PathFilter::default() }))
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
        self.run(inputs, timeout, &|_, _, _| Ok(true), notices).map(drop)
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
        let timeout = launcher.limits().timeout;
        // The crash may have another cause, and behind an accepted finding it would never come to light.
        let is_a_cause: IsWanted =
            &|triage, failure, input| Ok(failure.damages_memory() && !triage.is_accepted(failure, input)?);
        if self.run([input].iter(), timeout, is_a_cause, notices)? {
            return Ok(true);
        }
        let earlier = history.map(|history| history.before(input)).unwrap_or_default();
        let suspects = &earlier[earlier.len().saturating_sub(SUSPECTED_INPUTS)..];
        Ok(!suspects.is_empty()
            && launcher.replayer()?.run_in_order(&[input])?.is_none()
            && self.run(suspects.iter(), timeout, is_a_cause, notices)?)
    }

    /// Runs inputs in each build, and returns whether it filed some failure.
    fn run(
        &mut self,
        inputs: impl Iterator<Item = impl AsRef<[u8]>>,
        timeout: Duration,
        is_wanted: IsWanted,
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
                has_filed |= self.run_in(number, &batch, timeout, is_wanted, notices)?;
            }
        }
        Ok(has_filed)
    }

    fn run_in(
        &mut self,
        number: usize,
        batch: &Batch,
        timeout: Duration,
        is_wanted: IsWanted,
        notices: &mut Notices,
    ) -> Result<bool> {
        let (executor, shortcuts) = &mut self.executors[number];
        let build = &self.shared.sanitized[number];
        let triage = self.shared.triage_of(build);
        let mut options = RunOptions::default();
        // Time and memory are judged in the plain build, so no stacks of a hang are wanted.
        options.timeout = Some(timeout.saturating_mul(Limits::SANITIZED_TIMEOUT_FACTOR));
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
                    _ = build.unfinished_runs.fetch_add(1, Relaxed)
                }
                Some(failure) if is_wanted(triage, failure, batch.input(done - 1))? => {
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
