//! Runs some of a worker's inputs in the sanitized builds, so that the search itself can use a plain, faster one.

use crate::notice::Notices;
use crate::path_filter::PathFilter;
use crate::shared::Shared;
use crate::shortcuts::Shortcuts;
use anyhow::Result;
use std::borrow::Cow;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use wayfuzz_exec::{Batch, Executor, Failure, History, Outcome, RunOptions};

/// A run in a sanitized build gets this many times the timeout of one in the plain build.
const TIMEOUT_FACTOR: u32 = 5;
/// If a crash of the plain build needs earlier inputs, so many of them are searched for the one that did the damage.
const SUSPECTED_INPUTS: usize = 512;

/// One worker's executors of the sanitized builds, in the order of `Shared::sanitized`.
pub struct Sanitized {
    executors: Vec<(Box<dyn Executor>, Shortcuts)>,
    filter: PathFilter,
}

impl Sanitized {
    /// Returns `None` if the search has no sanitized build.
    pub fn new(shared: &Shared) -> Result<Option<Sanitized>> {
        let executors =
            shared.sanitized.iter().map(|build| Ok((build.launcher.executor()?, Shortcuts::default())));
        let executors: Vec<_> = executors.collect::<Result<_>>()?;
        Ok(if executors.is_empty() {
            None
        } else {
            Some(Sanitized { executors, filter: PathFilter::default() })
        })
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

    /// Runs inputs in each build, and files its crashes and leaks. Returns whether some input crashed.
    pub fn run(
        &mut self,
        inputs: impl Iterator<Item = impl AsRef<[u8]>>,
        timeout: Duration,
        shared: &Shared,
        notices: &mut Notices,
    ) -> Result<bool> {
        let mut inputs = inputs.peekable();
        let mut has_crashed = false;
        while inputs.peek().is_some() {
            let mut batch = Batch::default();
            while !batch.is_full()
                && let Some(input) = inputs.next()
            {
                batch.push(input.as_ref());
            }
            shared.counts.sanitized_runs.fetch_add(batch.len() as u64, Relaxed);
            for number in 0..self.executors.len() {
                has_crashed |= self.run_in(number, &batch, timeout, shared, notices)?;
            }
        }
        Ok(has_crashed)
    }

    fn run_in(
        &mut self,
        number: usize,
        batch: &Batch,
        timeout: Duration,
        shared: &Shared,
        notices: &mut Notices,
    ) -> Result<bool> {
        let (executor, shortcuts) = &mut self.executors[number];
        let triage = shared.triage_of(&shared.sanitized[number]);
        let mut options = RunOptions::default();
        // Time and memory are judged in the plain build, so no stacks of a hang are wanted.
        options.timeout = Some(timeout.saturating_mul(TIMEOUT_FACTOR));
        options.is_measurement = true;
        options.skips_overtime = true;
        let (mut done, mut has_crashed) = (0, false);
        let mut rest = Batch::default();
        while done < batch.len() && !shared.is_stopped() {
            rest.refill(batch.inputs(done..batch.len()));
            shortcuts.allow_survival(&mut options);
            let outcome = executor.run(&mut rest, &options)?;
            let outcome = shortcuts.confirm(outcome, &rest, &options, executor.as_mut(), triage)?;
            done += outcome.ran;
            if let Some(failure @ (Failure::Crash { .. } | Failure::Leak { .. })) = &outcome.failure {
                has_crashed |= failure.cuts_run_short();
                triage.file(failure, batch.input(done - 1), executor.history(), notices)?;
            }
            if outcome.needs_restart {
                executor.restart()?;
            }
        }
        Ok(has_crashed)
    }

    /// Whether a crash of the plain build follows from an error that a sanitized build shows, which is then filed in its
    /// place. A damaged heap would otherwise give a finding at each line that meets it.
    pub fn explains(
        &mut self,
        input: &[u8],
        history: Option<&History>,
        shared: &Shared,
        notices: &mut Notices,
    ) -> Result<bool> {
        let timeout = shared.launcher.limits().timeout;
        if self.run([input].iter(), timeout, shared, notices)? {
            return Ok(true);
        }
        let earlier = history.map(|history| history.before(input)).unwrap_or_default();
        let suspects = &earlier[earlier.len().saturating_sub(SUSPECTED_INPUTS)..];
        Ok(!suspects.is_empty()
            && shared.launcher.replayer()?.run_in_order(&[input])?.is_none()
            && self.run(suspects.iter(), timeout, shared, notices)?)
    }
}
