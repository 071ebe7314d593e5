//! Passes a worker's failed runs on to triage: at once, or later if a shortened timeout has cut them off.

use crate::context::Context;
use crate::deferred_replays::CutShort;
use crate::finding::{Finding, Kind};
use anyhow::Result;
use std::sync::atomic::Ordering::Relaxed;
use wayfuzz_core::roles::Counter;
use wayfuzz_exec::Failure;

impl Context {
    /// Triages a failure in the worker's own executor, whose timeout may have been shortened.
    pub(crate) fn triage(&mut self, failure: &Failure, input: &[u8]) -> Result<()> {
        let Some(sanitized) = self.sanitized.as_mut().filter(|_| failure.cuts_run_short()) else {
            return self.triage_in_searched_build(failure, input);
        };
        let is_new = !self.shared.triage().is_known(failure, input)?;
        if is_new
            && !failure.is_hang()
            && sanitized.explains(input, self.executor.history(), &mut self.notices)?
        {
            return Ok(());
        }
        // The plain build goes first, so that a crash which every build has is known as its own.
        self.triage_in_searched_build(failure, input)?;
        let is_seed = self.notices.seed.is_some() || self.shared.loaded.get().is_none();
        let Some(sanitized) = &mut self.sanitized else { return Ok(()) };
        if is_new || is_seed || sanitized.samples(failure) {
            sanitized.check_failed(failure, input, self.timeout.current(), &mut self.notices)?;
        }
        Ok(())
    }

    fn triage_in_searched_build(&mut self, failure: &Failure, input: &[u8]) -> Result<()> {
        if !failure.is_hang() || !self.timeout.is_shortened() {
            // A seed gets no second chance, so each deserves its whole time.
            if failure.is_hang() && self.shared.loaded.get().is_some() {
                self.timeout.count_hang();
            }
            return self.shared.triage().file(failure, input, self.executor.history(), &mut self.notices);
        }
        if self.shared.triage().is_known_hang(failure, input)? {
            return Ok(());
        }
        let run =
            CutShort { input: input.to_vec(), failure: failure.clone(), timeout: self.timeout.current() };
        if self.may_defer_replays() {
            self.deferred_replays.push(run);
            return Ok(());
        }
        self.replay_cut_short(&run)
    }

    /// Triages a failure of a measured run, unless the run only exhausted what was being measured.
    pub(crate) fn triage_measured(&mut self, failure: &Failure, input: &[u8]) -> Result<()> {
        let is_a_cost = match failure {
            Failure::Hang { .. } | Failure::Oom { .. } => true,
            _ => failure.is_stack_overflow() && self.shared.launcher.keys().lock().counts(Counter::Stack),
        };
        if is_a_cost { Ok(()) } else { self.report_failure(failure, input) }
    }

    /// Whether a search that ended before a replay would still report a hang, and so give no false all-clear.
    fn may_defer_replays(&self) -> bool {
        let options = &self.shared.options;
        let is_reported = |finding: &Finding| {
            finding.problem.kind() == Kind::Hang
                && finding.reproducible
                && !options.accepted.has(&finding.id, &finding.legacy_id)
        };
        !options.is_repeatable && self.shared.findings.lock().unwrap().met().any(is_reported)
    }

    fn replay_cut_short(&mut self, run: &CutShort) -> Result<()> {
        if !self.shared.triage().file_cut_short(&run.failure, &run.input, &mut self.notices)? {
            self.timeout.count_false_alarm(run.timeout);
        }
        Ok(())
    }

    /// Makes the deferred replays that are due.
    pub(crate) fn replay_due(&mut self) -> Result<()> {
        while !self.is_stopped()
            && let Some(run) = self.deferred_replays.take_due()
        {
            let began = self.clock();
            self.replay_cut_short(&run)?;
            self.deferred_replays.charge(self.clock() - began);
        }
        Ok(())
    }

    /// Makes all deferred replays at the worker's end. Once the search is stopped, it only counts them.
    pub(crate) fn finish_replays(&mut self) -> Result<()> {
        while let Some(run) = self.deferred_replays.take() {
            if !self.is_stopped() {
                self.replay_cut_short(&run)?;
            } else if !self.shared.triage().is_known_hang(&run.failure, &run.input)? {
                self.shared.counts.unreplayed_runs.fetch_add(1, Relaxed);
            }
        }
        Ok(())
    }
}
