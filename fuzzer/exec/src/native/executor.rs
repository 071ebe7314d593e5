//! The executor of a native target. It adds to a `ProcessRunner` the care that some targets need at start-up:
//! one process at a time, the threads of its constructors, and time for a first run that sets something up.

use super::first_use::Wait;
use super::native_target::NativeTarget;
use super::process::Process;
use super::processor_time;
use super::runner::ProcessRunner;
use super::supervise::died_of_our_interrupt;
use crate::batch::Batch;
use crate::executor::{Executor, MutateBytes};
use crate::failure::Failure;
use crate::history::History;
use crate::launch::{Launch, Output};
use crate::options::RunOptions;
use crate::outcome::Outcome;
use anyhow::{Result, anyhow, bail, ensure};
use std::ops::Range;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use wayfuzz_protocol::message::{Detail, MutateRequest, TargetInfo};

/// How many lines of the output of a target that does not start are quoted.
const QUOTED_LINES: usize = 8;
/// The most inputs that a new process runs to set the target up.
const MOST_WARM_UPS: usize = 8;

/// The executor of a program that has wayfuzz's runtime: one that wayfuzz-cc built, or a harness in Python.
pub struct NativeExecutor {
    runner: ProcessRunner,
    native: Arc<NativeTarget>,
    launch: Launch,
}

impl Executor for NativeExecutor {
    /// It runs no input only if it is told to stop.
    fn run(&mut self, batch: &mut Batch, options: &RunOptions) -> Result<Outcome> {
        if self.runner.history.wants_new_process() {
            self.restart()?;
        }
        let mut outcome = self.run_beside_others(batch, options)?;
        if self.runner.lacks_threads && outcome.failure.as_ref().is_some_and(Failure::cuts_run_short) {
            outcome = self.retry_with_threads(outcome, batch, options)?;
        }
        if self.runner.has_outgrown_quarantine && outcome.ran > 0 {
            outcome = self.run_last_again(outcome, batch, options)?;
        }
        if self.runner.savings.has_brief_allocation_stacks
            && matches!(outcome.failure, Some(Failure::Leak { .. }))
        {
            // The leak has no place, and no suppression could have matched it.
            self.native.has_leaked.store(true, Relaxed);
            outcome = self.run_last_again(outcome, batch, options)?;
        }
        if outcome.has_hung() {
            outcome = self.wait_out_first_use(outcome, batch, options)?;
        }
        self.native.first_use_waits.count_runs(outcome.ran);
        if let Some(Failure::Crash { status, .. }) = outcome.failure
            && died_of_our_interrupt(status)
        {
            outcome.ran -= 1;
            outcome.failure = None;
            outcome.reports.clear();
        }
        if let (Some(program), Some(failure)) = (&self.native.program, &mut outcome.failure) {
            program.redirect(failure);
        }
        if let Some(held) = &self.runner.starter.held {
            let failed_input = outcome.failure.as_ref().map(|_| batch.whole_input(outcome.ran - 1));
            held.finish_batch(failed_input.as_deref())?;
        }
        if outcome.has_generator {
            self.launch.has_generator.store(true, Relaxed);
        }
        self.runner.history.add(batch, outcome.ran, matches!(outcome.failure, Some(Failure::Crash { .. })));
        outcome.has_exited = self.runner.process().is_none();
        self.launch.judge_limits(batch, options, &mut outcome);
        Ok(outcome)
    }

    fn restart(&mut self) -> Result<()> {
        self.in_turn(ProcessRunner::stop);
        self.start()
    }

    /// It leaves no process if it is told to stop meanwhile.
    fn start(&mut self) -> Result<()> {
        let was_settled = self.is_sharing_settled();
        let started = self.in_turn(ProcessRunner::start);
        if started.is_err() && !was_settled && self.test_sharing(None)?.is_some() {
            return self.in_turn(ProcessRunner::start);
        }
        started
    }

    fn check(&mut self) -> Result<()> {
        self.start().and_then(|()| self.check_main()).map_err(|error| {
            let printed = self.captured_output();
            let lines = printed.lines().filter(|line| !line.starts_with("wayfuzz: "));
            let mut lines = Vec::from_iter(lines);
            // Python's error comes last.
            if lines.contains(&"Traceback (most recent call last):") {
                lines.drain(..lines.len().saturating_sub(QUOTED_LINES));
            }
            lines.truncate(QUOTED_LINES);
            if lines.is_empty() { error } else { anyhow!("{error:#}. It printed:\n  {}", lines.join("\n  ")) }
        })?;
        ensure!(
            !self.launch.keys.lock().domains.is_empty() || self.launch.stop.is_set(),
            "the target {:?} is linked with wayfuzz, but its code is not instrumented: compile its sources with wayfuzz-cc too",
            self.native.target.program()
        );
        Ok(())
    }

    fn info(&self) -> TargetInfo {
        self.runner.info.clone()
    }

    fn takes_deltas(&self) -> bool {
        self.runner.takes_deltas
    }

    fn processor_time(&mut self) -> Option<Range<Duration>> {
        let has_main = self.runner.info.has_main;
        processor_time::of(self.runner.process()?, has_main)
    }

    fn custom_mutants(&mut self, request: MutateRequest, mutate: MutateBytes) -> Result<Vec<Vec<u8>>> {
        self.start()?;
        self.in_turn(|runner| runner.custom_mutants(request, mutate))
    }

    fn captured_output(&self) -> String {
        self.runner.starter.captured_output()
    }

    fn history(&self) -> Option<&History> {
        Some(&self.runner.history)
    }

    fn finish(&mut self) -> bool {
        self.in_turn(ProcessRunner::finish)
    }
}

impl NativeExecutor {
    /// The process is started only once it is needed.
    pub fn new(native: Arc<NativeTarget>, launch: Launch) -> Result<NativeExecutor> {
        Ok(NativeExecutor { runner: ProcessRunner::new(native.clone(), launch.clone())?, native, launch })
    }

    /// Refuses a `main` that crashes whatever it is given, and without reading it. Such a program has not started either.
    fn check_main(&mut self) -> Result<()> {
        if !self.runner.info.has_main {
            return Ok(());
        }
        let mut death = ExitStatus::default();
        for input in [&b""[..], b"0", b"\xff\n"] {
            let outcome = self.run(&mut Batch::of(input), &RunOptions::reporting(Detail::Operands))?;
            if let Some(port) = self.launch.start_up.awaited_port() {
                bail!(
                    "the target {:?} is a server, which waits for a client at port {port}: add --socket {}",
                    self.native.target.program(),
                    port.number
                );
            }
            ensure!(
                self.native.target.socket.is_none()
                    || !self.runner.process().is_some_and(|it| it.has_exited()),
                "the server {:?} has gone into the background: give it the option that keeps it in the foreground",
                self.native.target.program()
            );
            let has_read = self.runner.process().is_none_or(Process::has_read_standard_input);
            match outcome.failure {
                Some(Failure::Crash { status, .. }) if !has_read => death = ExitStatus::from_raw(status),
                _ => return Ok(()),
            }
        }
        bail!(
            "the target {:?} dies at start-up, whatever its input ({death}): run it alone to see why",
            self.native.target.program()
        )
    }

    /// Uses the runner. If the target allows only one process, those of other executors are killed first.
    fn in_turn<T>(&mut self, work: impl FnOnce(&mut ProcessRunner) -> T) -> T {
        let shared = self.native.in_use.read().unwrap();
        let _alone;
        if self.launch.start_up.is_exclusive() {
            drop(shared);
            _alone = self.native.in_use.write().unwrap();
            self.native.processes.evict_other_than(self.runner.id());
        }
        self.runner.forget_evicted();
        work(&mut self.runner)
    }

    /// Runs a batch. If a new process fails in it, that may be for the lack of something that another process holds.
    fn run_beside_others(&mut self, batch: &mut Batch, options: &RunOptions) -> Result<Outcome> {
        if self.runner.process().is_none() {
            self.start()?;
        }
        let was_settled = self.is_sharing_settled();
        let outcome = self.in_turn(|runner| runner.run(batch, options))?;
        let is_suspect = outcome.failure.as_ref().is_some_and(Failure::cuts_run_short)
            && self.runner.was_first_batch
            && !was_settled;
        if is_suspect
            && self.test_sharing(Some(&unrelated_to(&batch.whole_input(outcome.ran - 1))))? == Some(false)
        {
            return self.in_turn(|runner| runner.run(batch, options));
        }
        Ok(outcome)
    }

    fn is_sharing_settled(&self) -> bool {
        self.launch.start_up.is_exclusive() || self.native.allows_two_processes.load(Relaxed)
    }

    /// Finds out whether a process can start, and run an input if one is given, beside another. Returns `None` if
    /// there is no other, or if it cannot alone either.
    fn test_sharing(&mut self, input: Option<&[u8]>) -> Result<Option<bool>> {
        let native = self.native.clone();
        let _alone = native.in_use.write().unwrap();
        if self.launch.start_up.is_exclusive() {
            return Ok(Some(false));
        }
        if !native.processes.has_other_than(self.runner.id()) {
            return Ok(None);
        }
        let works = |runner: &mut ProcessRunner| match input {
            Some(input) => {
                runner.run(&mut Batch::of(input), &trial_options()).is_ok_and(|it| it.failure.is_none())
            }
            None => runner.start().is_ok(),
        };
        if !works(&mut self.trial_runner()?) {
            native.processes.evict_other_than(None);
            let mut first = self.trial_runner()?;
            if !works(&mut first) {
                native.allows_two_processes.store(true, Relaxed);
                return Ok(None);
            }
            if !works(&mut self.trial_runner()?) {
                self.launch.start_up.is_exclusive.store(true, Relaxed);
                return Ok(Some(false));
            }
        }
        native.allows_two_processes.store(true, Relaxed);
        Ok(Some(true))
    }

    /// A runner for a test of how the target starts, whose output nobody sees.
    fn trial_runner(&self) -> Result<ProcessRunner> {
        ProcessRunner::new(self.native.clone(), Launch { output: Output::Capture, ..self.launch.clone() })
    }

    /// Runs an input that failed once more, with the threads that its forked run lacked. If it then passes, all later
    /// runs have them.
    fn retry_with_threads(
        &mut self,
        failed: Outcome,
        batch: &Batch,
        options: &RunOptions,
    ) -> Result<Outcome> {
        let start_up = self.launch.start_up.clone();
        let input = batch.whole_input(failed.ran - 1);
        if start_up.loses_threads() {
            if !failed.failure.as_ref().is_some_and(|failure| start_up.is_worth_trying_with_threads(failure))
            {
                return Ok(failed);
            }
            let mut trial = self.trial_runner()?;
            trial.starter.forks_early = true;
            let outcome = self.in_turn(|_| trial.run(&mut Batch::of(&input), &trial_options()));
            // With its threads, an input that hung may go on to a real crash.
            let differs =
                |now: Outcome| now.ran == 1 && (now.failure.is_none() || now.has_hung() != failed.has_hung());
            if !outcome.is_ok_and(differs) {
                return Ok(failed);
            }
            start_up.forks_early.store(true, Relaxed);
        }
        self.run_last_again(failed, batch, options)
    }

    /// Runs the input that failed in a new process, and lets that run take the place of the first.
    fn run_last_again(&mut self, failed: Outcome, batch: &Batch, options: &RunOptions) -> Result<Outcome> {
        self.in_turn(ProcessRunner::stop);
        let mut last = Batch::of(&batch.whole_input(failed.ran - 1));
        let again = self.run_beside_others(&mut last, &options.for_one_input())?;
        Ok(failed.with_last_run(again))
    }

    /// Gives a run that hung more time in a new process, if it may only have been setting something up. If it then
    /// ends, and is quick the second time, it was no hang, and each later process runs it first.
    fn wait_out_first_use(&mut self, hang: Outcome, batch: &Batch, options: &RunOptions) -> Result<Outcome> {
        let input = batch.whole_input(hang.ran - 1);
        let was_first_run = self.runner.was_first_batch && hang.ran == 1;
        let warm_ups = self.launch.start_up.warm_ups.lock().unwrap().len();
        let usual = options.for_one_input();
        if self.runner.warm_ups < warm_ups {
            // Another executor has learned of a warm-up since the process that hung was started.
            let again = self.run_beside_others(&mut Batch::of(&input), &usual)?;
            return Ok(hang.with_last_run(again));
        }
        if !self.runner.hung_in_new_code || !self.launch.limits.gives_overtime || warm_ups == MOST_WARM_UPS {
            return Ok(hang);
        }
        let Some(wait) = self.choose_wait(&input)? else { return Ok(hang) };
        let patient =
            RunOptions { timeout: Some(wait.length(&self.launch)), skips_overtime: true, ..usual.clone() };
        let first = self.run_beside_others(&mut Batch::of(&input), &patient)?;
        if matches!(first.failure, Some(Failure::Crash { .. })) {
            return Ok(hang.with_last_run(first));
        }
        let has_ended = |run: &Outcome| run.ran == 1 && run.failure.is_none();
        if has_ended(&first) && first.slowest.0 < self.launch.limits.timeout / 2 {
            // It was slow for the sake of what earlier runs had left, or of a cache outside the process.
            return Ok(if was_first_run { hang.with_last_run(first) } else { hang });
        }
        if has_ended(&first) {
            let second = self.run_beside_others(&mut Batch::of(&input), &trial_options())?;
            if has_ended(&second) && second.slowest.0 < self.launch.limits.timeout / 2 {
                self.launch.start_up.warm_ups.lock().unwrap().push(input.into_owned());
                self.runner.warm_ups += 1;
                return Ok(hang.with_last_run(first));
            }
        }
        self.native.first_use_waits.spend(wait, &input);
        self.in_turn(ProcessRunner::stop);
        Ok(hang)
    }

    fn choose_wait(&mut self, input: &[u8]) -> Result<Option<Wait>> {
        if self.native.first_use_waits.was_in_vain_for(input) {
            return Ok(None);
        }
        let allows = |wait| self.native.first_use_waits.allows(wait, &self.launch);
        let short = if allows(Wait::Short) { Some(Wait::Short) } else { None };
        if !allows(Wait::Long) {
            return Ok(short);
        }
        if input.is_empty() {
            return Ok(Some(Wait::Long));
        }
        let mut control = self.trial_runner()?;
        let outcome = self.in_turn(|_| control.run(&mut Batch::of(&unrelated_to(input)), &trial_options()));
        let hangs_too = outcome.is_ok_and(|outcome| outcome.has_hung());
        Ok(if hangs_too { Some(Wait::Long) } else { short })
    }
}

/// An input that has nothing in common with another but its length.
fn unrelated_to(input: &[u8]) -> Vec<u8> {
    input.iter().map(|&byte| if byte == b'0' { b'1' } else { b'0' }).collect()
}

/// The options of a run that only shows whether it ends. It reports no key, and takes no stacks of a hang.
fn trial_options() -> RunOptions {
    RunOptions { is_measurement: true, skips_overtime: true, ..RunOptions::reporting(Detail::Operands) }
}
