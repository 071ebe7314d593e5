//! Runs batches in a process of the target, and replaces the process when it dies.

use super::channel::{read_crash, read_outcome, send_batch};
use super::custom_mutator::request_mutants;
use super::first_use::LONG_WAIT_TIMEOUTS;
use super::native_target::NativeTarget;
use super::overtime::Overtime;
use super::process::Process;
use super::spawn::Savings;
use super::starter::Starter;
use super::supervise::{Ending, await_batch};
use super::watchdog::{Watchdog, tick_for};
use crate::batch::Batch;
use crate::executor::MutateBytes;
use crate::failure::{Failure, Stack};
use crate::history::History;
use crate::launch::Launch;
use crate::options::RunOptions;
use crate::outcome::Outcome;
use crate::start_up::UncheckedLeaks;
use anyhow::Result;
use rustix::process::Pid;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wayfuzz_core::keys::Write;
use wayfuzz_core::roles::DomainRole;
use wayfuzz_protocol::channel::{cause, runner_flag};
use wayfuzz_protocol::message::{Checks, Detail, MutateRequest, TargetInfo, ToRunner};

/// The time that a target gets to exit. ClusterFuzz ends a fuzzer ten seconds after its time is up.
const EXIT_TIMEOUT: Duration = Duration::from_secs(8);
const EXIT_POLL: Duration = Duration::from_millis(1);
/// After this many leaks we stop looking for more, until `stop`. Each costs a new process, and a target may leak in every run.
const MOST_LEAKS: u32 = 32;
/// A process that has grown by this much is replaced: it may leak by other means than the heap.
const MOST_GROWTH_MB: u32 = 1024;

/// How the memory of one process has grown since its first batch.
#[derive(Default)]
struct Growth {
    /// Its peak after the first batch, and after the last one.
    first_and_last_mb: Option<(u32, u32)>,
    largest_step_mb: u32,
}

impl Growth {
    /// Notes the peak after a batch, and returns whether the process has grown too much. The largest step does not
    /// count, since it may be a table that a new process would build again.
    fn is_too_much(&mut self, resident_mb: u32) -> bool {
        let (first, last) = self.first_and_last_mb.unwrap_or((resident_mb, resident_mb));
        self.first_and_last_mb = Some((first, resident_mb));
        self.largest_step_mb = self.largest_step_mb.max(resident_mb.saturating_sub(last));
        resident_mb.saturating_sub(first).saturating_sub(self.largest_step_mb) >= MOST_GROWTH_MB
    }
}

/// One process of the target at a time, and the batches that it runs.
pub struct ProcessRunner {
    pub info: TargetInfo,
    pub takes_deltas: bool,
    /// Whether the runs of the last process lacked threads that the program had started.
    pub lacks_threads: bool,
    /// What the sanitizer of the last process left out.
    pub savings: Savings,
    /// Whether the last run freed too much for that process's quarantine.
    pub has_outgrown_quarantine: bool,
    pub history: History,
    /// Whether the last batch was the first of its process.
    pub was_first_batch: bool,
    /// Whether the last hang had taken an edge that no earlier run had.
    pub hung_in_new_code: bool,
    /// How many of the target's warm-up inputs were known when the last process started.
    pub warm_ups: usize,
    process: Option<Process>,
    /// A loop server whose runner has ended.
    loop_server: Option<Process>,
    pub starter: Starter,
    launch: Launch,
    has_started_before: bool,
    has_run_a_batch: bool,
    /// Whether the last batch ended because the process had too much in memory.
    was_too_large: bool,
    overtime: Overtime,
    leaks: u32,
    growth: Growth,
}

impl ProcessRunner {
    /// The process is started only once it is needed.
    pub fn new(native: Arc<NativeTarget>, launch: Launch) -> Result<ProcessRunner> {
        Ok(ProcessRunner {
            info: TargetInfo::default(),
            takes_deltas: false,
            lacks_threads: false,
            savings: Savings::default(),
            has_outgrown_quarantine: false,
            history: History::default(),
            was_first_batch: false,
            hung_in_new_code: false,
            warm_ups: 0,
            process: None,
            loop_server: None,
            starter: Starter::new(native, launch.clone())?,
            launch,
            has_started_before: false,
            has_run_a_batch: false,
            was_too_large: false,
            overtime: Overtime::default(),
            leaks: 0,
            growth: Growth::default(),
        })
    }

    /// The process that can take a batch, if there is one.
    pub fn process(&mut self) -> Option<&mut Process> {
        self.process.as_mut()
    }

    /// The id of its process or its loop server.
    pub fn id(&self) -> Option<Pid> {
        self.process.as_ref().or(self.loop_server.as_ref()).map(Process::id)
    }

    /// Drops a process that another executor has killed.
    pub fn forget_evicted(&mut self) {
        self.process.take_if(|process| process.is_evicted());
        self.loop_server.take_if(|process| process.is_evicted());
    }

    /// Discards the state that runs have left.
    pub fn stop(&mut self) {
        self.leaks = 0;
        if let Some(process) = self.process.take() {
            self.retire(process);
        }
    }

    fn retire(&mut self, mut process: Process) {
        process.end_runner(&self.launch.keys);
        if process.can_fork() {
            self.loop_server = Some(process);
        }
    }

    /// Starts a process unless there is one. It leaves none if it is told to stop meanwhile.
    pub fn start(&mut self) -> Result<()> {
        if self.process.is_some() {
            return Ok(());
        }
        let began = Instant::now();
        self.start_cold()?;
        if !self.warm_up()? {
            self.start_cold()?;
        }
        self.has_run_a_batch = false;
        if std::mem::replace(&mut self.has_started_before, true) {
            self.launch.restarts.add(began.elapsed());
        }
        Ok(())
    }

    fn start_cold(&mut self) -> Result<()> {
        let earlier = std::mem::replace(&mut self.savings, self.starter.savings());
        let loop_server = self.loop_server.take().filter(|_| self.savings == earlier);
        if let Some((process, info)) = self.starter.start(loop_server, self.savings)? {
            self.info = info;
            self.takes_deltas = process.has_flag(runner_flag::TAKES_DELTAS);
            self.lacks_threads = process.has_flag(runner_flag::LOSES_THREADS);
            self.process = Some(process);
            self.growth = Growth::default();
            self.history.restart();
        }
        Ok(())
    }

    /// Runs the inputs that set the target up. Returns false if one of them lost the process.
    fn warm_up(&mut self) -> Result<bool> {
        let inputs = self.launch.start_up.warm_ups.lock().unwrap().clone();
        self.warm_ups = inputs.len();
        let timeout = Some(self.launch.limits.timeout.saturating_mul(LONG_WAIT_TIMEOUTS));
        let options = RunOptions { timeout, skips_overtime: true, ..RunOptions::reporting(Detail::Operands) };
        for input in inputs {
            if let Some(process) = self.process.take() {
                self.run_in(process, &mut Batch::of(&input), &options)?;
            }
        }
        Ok(self.process.is_some() || self.launch.stop.is_set())
    }

    /// Runs a batch. It runs no input only if it is told to stop.
    pub fn run(&mut self, batch: &mut Batch, options: &RunOptions) -> Result<Outcome> {
        match self.run_guarded(batch, options)? {
            Some(outcome) => Ok(outcome),
            None => self.find_wild_write(batch, options),
        }
    }

    pub fn custom_mutants(&mut self, request: MutateRequest, mutate: MutateBytes) -> Result<Vec<Vec<u8>>> {
        self.start()?;
        let Some(mut process) = self.process.take() else { return Ok(Vec::new()) };
        let mutants = request_mutants(&mut process, &self.launch, &request, mutate);
        if let (Some(held), Err(_)) = (&self.starter.held, &mutants) {
            held.finish_batch(Some(&request.parent))?;
        }
        let Some(mutants) = mutants? else { return Ok(Vec::new()) };
        self.process = Some(process);
        Ok(mutants)
    }

    /// Lets the target exit in its own way. Returns whether it succeeded.
    pub fn finish(&mut self) -> bool {
        let Some(mut process) = self.process.take() else { return true };
        process.send(&ToRunner::Exit { checks_leaks: self.launch.limits.checks.leaks });
        let began = Instant::now();
        while !process.has_exited() && began.elapsed() < EXIT_TIMEOUT {
            std::thread::sleep(EXIT_POLL);
        }
        !process.has_exited() || process.end().success()
    }

    /// Runs the inputs of a batch one at a time, to find the one that wrote over shared memory.
    /// Nothing that the batch itself reported can be believed.
    fn find_wild_write(&mut self, batch: &Batch, options: &RunOptions) -> Result<Outcome> {
        let options = RunOptions { timeout: options.timeout, ..RunOptions::default() };
        for index in 0..batch.len() {
            if self.launch.stop.is_set() {
                break;
            }
            let failure = match self.run_guarded(&mut Batch::of(&batch.whole_input(index)), &options)? {
                Some(outcome) => outcome.failure,
                None => {
                    let stack = Stack::Frames(Vec::new());
                    Some(Failure::Crash {
                        status: 0,
                        cause: cause::WILD_WRITE,
                        stack,
                        message: None,
                        note: None,
                    })
                }
            };
            if failure.is_some() {
                return Ok(Outcome { ran: index + 1, failure, ..Outcome::default() });
            }
        }
        Ok(Outcome { ran: batch.len(), ..Outcome::default() })
    }

    /// Runs a batch. Returns `None` if the target wrote over shared memory.
    fn run_guarded(&mut self, batch: &mut Batch, options: &RunOptions) -> Result<Option<Outcome>> {
        self.start()?;
        let Some(process) = self.process.take() else { return Ok(Some(Outcome::default())) };
        self.was_first_batch = !std::mem::replace(&mut self.has_run_a_batch, true);
        let follows_a_crash = process.has_flag(runner_flag::HAS_SURVIVED);
        let Some(outcome) = self.run_in(process, batch, options)? else { return Ok(None) };
        let outcome = Outcome { follows_a_crash, ..outcome };
        if self.was_too_large && (outcome.ran > 1 || !self.was_first_batch) {
            return self.run_last_alone(outcome, batch, options);
        }
        Ok(Some(outcome))
    }

    /// Does the same in a process, which it keeps if that can take another batch.
    fn run_in(
        &mut self,
        mut process: Process,
        batch: &mut Batch,
        options: &RunOptions,
    ) -> Result<Option<Outcome>> {
        self.was_too_large = false;
        let timeout = self.launch.timeout(options);
        process.set_tick(tick_for(timeout))?;
        let checks = self.launch.limits.checks;
        send_batch(
            &mut process,
            batch,
            options,
            Checks { leaks: checks.leaks && self.leaks < MOST_LEAKS, ..checks },
        );
        let mut watchdog = Watchdog::new(batch.len(), timeout);
        let ending = await_batch(&self.launch, &mut process, &mut watchdog, options, self.info.has_main)?;
        self.starter.note_flags(&process);
        self.has_outgrown_quarantine = process.has_flag(runner_flag::HAS_OUTGROWN_QUARANTINE);
        if self.has_outgrown_quarantine {
            self.starter.give_up_short_quarantine();
        }
        let failure = match ending {
            Ending::Corrupted => return Ok(None),
            Ending::Stopped => {
                let outcome = read_outcome(&process, batch, options, watchdog.current, None);
                return Ok(Some(Outcome { failure: None, ..outcome }));
            }
            Ending::Done(done) => {
                let ran = (done.ran as usize).clamp(1, batch.len());
                let crash = done.crash.map(|status| read_crash(&process, status));
                let outcome = Outcome {
                    invalid: ran.min(done.invalid as usize),
                    slowest: watchdog.slowest,
                    resident_mb: done.resident_mb,
                    ..read_outcome(&process, batch, options, ran, crash)
                };
                if done.needs_restart || self.growth.is_too_much(done.resident_mb) {
                    self.retire(process);
                } else {
                    self.process = Some(process);
                }
                return Ok(Some(outcome));
            }
            Ending::Lost(failure) => failure,
        };
        let is_hang = failure.as_ref().is_some_and(Failure::is_hang);
        if is_hang && !options.skips_overtime {
            self.overtime.give(&mut process, &mut watchdog, &self.launch)?;
        }
        process.end_runner(&self.launch.keys);
        if !process.is_intact() {
            return Ok(None);
        }
        self.hung_in_new_code =
            is_hang && timeout >= self.launch.limits.timeout && self.has_entered_new_code(&process);
        self.was_too_large = matches!(failure, Some(Failure::Oom { .. }));
        let mut outcome = read_outcome(&process, batch, options, watchdog.current + 1, failure);
        // The last run could not report, but its cells are still there.
        let wants_cells = options.detail == Detail::Everything
            || (options.is_measurement && options.detail == Detail::Writes)
            || outcome.failure.as_ref().is_some_and(|failure| !failure.cuts_run_short());
        if wants_cells {
            outcome
                .reports
                .extend(self.launch.keys.lock().read_cells(&process.cells.bytes, watchdog.current as u32));
        }
        if let Some(Failure::Leak { stack }) = &outcome.failure {
            self.leaks += 1;
            if stack.is_empty() {
                self.leaks = MOST_LEAKS;
                outcome.failure = None;
                _ = self.launch.start_up.unchecked_leaks.set(UncheckedLeaks::CheckFails);
            } else if self.leaks == MOST_LEAKS {
                _ = self.launch.start_up.unchecked_leaks.set(UncheckedLeaks::TooMany);
            }
        }
        self.retire(process);
        Ok(Some(outcome))
    }

    /// Whether the run that died in a process took an edge that none had taken, or nothing is known of edges.
    fn has_entered_new_code(&self, process: &Process) -> bool {
        let keys = self.launch.keys.lock();
        let mut edges = keys.writes(&keys.read_cells(&process.cells.bytes, 0));
        edges.retain(|write| keys.maps[write.map].role == DomainRole::Coverage);
        edges.is_empty() || edges.iter().any(|edge: &Write| keys.aggregate(edge.key, edge.map) == 0)
    }

    /// Runs a batch's last input again in a new process, after the old one had too much in memory. Earlier runs
    /// may have left that there, as they do in ASan's quarantine, so only this run says whether the input is an oom.
    fn run_last_alone(
        &mut self,
        outcome: Outcome,
        batch: &Batch,
        options: &RunOptions,
    ) -> Result<Option<Outcome>> {
        let options = options.for_one_input();
        let alone = self.run_guarded(&mut Batch::of(&batch.whole_input(outcome.ran - 1)), &options)?;
        Ok(alone.map(|alone| outcome.with_last_run(alone)))
    }
}
