//! Runs batches in a process of the target, and replaces the process when it dies.

use super::channel::{read_crash, read_outcome, send_batch};
use super::custom_mutator::request_mutants;
use super::overtime::Overtime;
use super::process::{Event, Process};
use super::program_file::ProgramFile;
use super::samples::{sample_stacks, samples_of_a_hang};
use super::spawn::command;
use super::watchdog::{Watchdog, tick_for};
use crate::batch::Batch;
use crate::executor::{Executor, MutateBytes};
use crate::failure::{Failure, Stack};
use crate::history::History;
use crate::launch::{Launch, Output};
use crate::memory::fixed_size_file;
use crate::options::RunOptions;
use crate::outcome::Outcome;
use crate::stop::is_interrupted;
use crate::target::Target;
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;
use wayfuzz_protocol::channel::{IDLE, Report, cause};
use wayfuzz_protocol::message::{Checks, Detail, Done, MutateRequest, TargetInfo, ToRunner};

/// An instrumented target sends a message from its first constructor. One that is silent for this long is not instrumented.
const FIRST_MESSAGE_TIMEOUT: Duration = Duration::from_secs(10);
const START_UP_TIMEOUT: Duration = Duration::from_secs(120);
/// The time that a target gets to exit. ClusterFuzz ends a fuzzer ten seconds after its time is up.
const EXIT_TIMEOUT: Duration = Duration::from_secs(8);
const EXIT_POLL: Duration = Duration::from_millis(1);
const DEATH_POLL: Duration = Duration::from_micros(100);
const CAPTURED_BYTES: usize = 1 << 20;
/// How many lines of the output of a target that does not start are quoted.
const QUOTED_LINES: usize = 8;
/// After this many leaks we stop looking for more. Each costs a new process, and a target may leak in every run.
const MOST_LEAKS: u32 = 32;
/// A process that has grown by this much since its first batch is replaced: it may leak by other means than the heap.
const MOST_GROWTH_MB: u32 = 1024;
/// A job scheduler signals each process in turn, so the target may get a signal this long before we do.
const SIGNAL_SPREAD: Duration = Duration::from_millis(200);
/// The dynamic loader exits with this code when a library is missing.
const LOADER_FAILED: i32 = 127;

/// How the wait for a batch ended.
enum Ending {
    /// The runner finished the batch, or paused it.
    Done(Done),
    /// The search was stopped.
    Stopped,
    /// The process has died or has to be killed, for this failure if it was in a run.
    Lost(Option<Failure>),
    /// The target wrote over shared memory.
    Corrupted,
}

/// The executor of a program that wayfuzz-cc built.
pub struct NativeExecutor {
    target: Target,
    program: Option<Arc<ProgramFile>>,
    launch: Launch,
    info: TargetInfo,
    captured: Option<File>,
    /// The file that `@@` stands for.
    input_file: Option<NamedTempFile>,
    process: Option<Process>,
    has_started_before: bool,
    history: History,
    overtime: Overtime,
    leaks: u32,
    first_resident_mb: Option<u32>,
}

impl Executor for NativeExecutor {
    /// It runs no input only if it is told to stop.
    fn run(&mut self, batch: &mut Batch, options: &RunOptions) -> Result<Outcome> {
        if self.history.wants_new_process() {
            self.restart()?;
        }
        let mut outcome = match self.run_guarded(batch, options)? {
            Some(outcome) => outcome,
            None => self.find_wild_write(batch, options)?,
        };
        if let Some(Failure::Crash { status, .. }) = outcome.failure
            && died_of_our_interrupt(status)
        {
            outcome.ran -= 1;
            outcome.failure = None;
            outcome.reports.clear();
        }
        if let (Some(program), Some(failure)) = (&self.program, &mut outcome.failure) {
            program.redirect(failure);
        }
        if outcome.has_generator {
            self.launch.has_generator.store(true, Relaxed);
        }
        self.history.add(batch, outcome.ran, matches!(outcome.failure, Some(Failure::Crash { .. })));
        outcome.has_exited = self.process.is_none();
        Ok(outcome)
    }

    fn restart(&mut self) -> Result<()> {
        self.process = None;
        self.leaks = 0;
        self.start()
    }

    /// It leaves no process if it is told to stop meanwhile.
    fn start(&mut self) -> Result<()> {
        if self.process.is_some() {
            return Ok(());
        }
        let began = Instant::now();
        let mut process = self.spawn()?;
        if let Some(info) = self.await_ready(&mut process)? {
            self.info = info;
            self.process = Some(process);
            self.first_resident_mb = None;
            self.history.restart();
        }
        if std::mem::replace(&mut self.has_started_before, true) {
            self.launch.restarts.add(began.elapsed());
        }
        Ok(())
    }

    fn check(&mut self) -> Result<()> {
        self.start().and_then(|()| self.check_main()).map_err(|error| {
            let printed = self.captured_output();
            let lines = printed.lines().filter(|line| !line.starts_with("wayfuzz: "));
            let lines: Vec<_> = lines.take(QUOTED_LINES).collect();
            if lines.is_empty() { error } else { anyhow!("{error:#}. It printed:\n  {}", lines.join("\n  ")) }
        })?;
        ensure!(
            !self.launch.keys.lock().domains.is_empty() || self.launch.stop.is_set(),
            "the target {:?} is linked with wayfuzz, but its code is not instrumented: compile its sources with wayfuzz-cc too",
            self.target.program()
        );
        Ok(())
    }

    fn info(&self) -> TargetInfo {
        self.info.clone()
    }

    fn custom_mutants(&mut self, request: MutateRequest, mutate: MutateBytes) -> Result<Vec<Vec<u8>>> {
        self.start()?;
        let Some(mut process) = self.process.take() else { return Ok(Vec::new()) };
        let Some(mutants) = request_mutants(&mut process, &self.launch, request, mutate)? else {
            return Ok(Vec::new());
        };
        self.process = Some(process);
        Ok(mutants)
    }

    fn captured_output(&self) -> String {
        let Some(file) = &self.captured else { return String::new() };
        let mut bytes = vec![0; CAPTURED_BYTES];
        let _ = file.read_exact_at(&mut bytes, 0);
        String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned()
    }

    fn history(&self) -> Option<&History> {
        Some(&self.history)
    }

    fn finish(&mut self) -> bool {
        let Some(mut process) = self.process.take() else { return true };
        process.send(&ToRunner::Exit { checks_leaks: self.launch.limits.checks.leaks });
        let began = Instant::now();
        while !process.has_exited() && began.elapsed() < EXIT_TIMEOUT {
            std::thread::sleep(EXIT_POLL);
        }
        !process.has_exited() || process.end().success()
    }
}

impl NativeExecutor {
    /// The process is started only once it is needed.
    pub fn new(target: Target, program: Option<Arc<ProgramFile>>, launch: Launch) -> Result<NativeExecutor> {
        let mut input_file = None;
        if target.takes_file() {
            let file = NamedTempFile::with_prefix("wayfuzz-input-");
            input_file = Some(file.context("cannot make the file for @@; set TMPDIR to a folder of yours")?);
        }
        let mut captured = None;
        if launch.output == Output::Capture {
            captured = Some(fixed_size_file(c"wayfuzz-output", CAPTURED_BYTES)?);
        }
        Ok(NativeExecutor {
            target,
            program,
            launch,
            info: TargetInfo::default(),
            captured,
            input_file,
            process: None,
            has_started_before: false,
            history: History::default(),
            overtime: Overtime::default(),
            leaks: 0,
            first_resident_mb: None,
        })
    }

    /// Starts a process of the build that the search began with.
    fn spawn(&self) -> Result<Process> {
        let spawn = |stand_in: Option<&str>| {
            let input_file = self.input_file.as_ref().map(NamedTempFile::path);
            let command =
                command(&self.target, stand_in, input_file, self.launch.output, self.captured.as_ref())?;
            Process::spawn(command, &self.launch.keys, tick_for(self.launch.limits.timeout))
        };
        let stand_in = || self.program.as_ref()?.stand_in();
        if let Some(stand_in) = stand_in() {
            return spawn(Some(&stand_in));
        }
        let spawned = spawn(None);
        // The file may have been replaced in between.
        stand_in().map_or(spawned, |stand_in| spawn(Some(&stand_in)))
    }

    /// Waits until a new process can take inputs. Returns `None` if the search is stopped meanwhile.
    fn await_ready(&self, process: &mut Process) -> Result<Option<TargetInfo>> {
        let began = Instant::now();
        let program = self.target.program();
        loop {
            match process.next_event(&self.launch.keys)? {
                Event::Ready(info) => return Ok(Some(info)),
                Event::Silence if !process.has_spoken && began.elapsed() < FIRST_MESSAGE_TIMEOUT => {}
                Event::Silence if process.has_spoken && self.launch.stop.is_set() => return Ok(None),
                Event::Silence if process.has_spoken => ensure!(
                    began.elapsed() < START_UP_TIMEOUT,
                    "the target {program:?} is still starting after {START_UP_TIMEOUT:?}: run it alone to see what it waits for"
                ),
                _ => break,
            }
        }
        let status = process.end();
        if died_of_our_interrupt(status.into_raw()) {
            return Ok(None);
        }
        let has_died = process.has_spoken
            || status.code() == Some(LOADER_FAILED)
            || status.signal().is_some_and(|signal| signal != libc::SIGKILL);
        ensure!(!has_died, "the target {program:?} dies at start-up ({status}): run it alone to see why");
        bail!("the target {program:?} is not instrumented: build it with wayfuzz-cc or wayfuzz-c++")
    }

    /// Refuses a `main` that crashes whatever it is given, and without reading it. Such a program has not started either.
    fn check_main(&mut self) -> Result<()> {
        if !self.info.has_main {
            return Ok(());
        }
        let mut death = ExitStatus::default();
        for input in [&b""[..], b"0", b"\xff\n"] {
            let outcome = self.run(&mut Batch::of(input), &RunOptions::reporting(Detail::Operands))?;
            let has_read = self.process.as_mut().is_none_or(Process::has_read_standard_input);
            match outcome.failure {
                Some(Failure::Crash { status, .. }) if !has_read => death = ExitStatus::from_raw(status),
                _ => return Ok(()),
            }
        }
        bail!(
            "the target {:?} dies at start-up, whatever its input ({death}): run it alone to see why",
            self.target.program()
        )
    }

    /// Runs the inputs of a batch one at a time, to find the one that wrote over shared memory.
    /// Nothing that the batch itself reported can be believed.
    fn find_wild_write(&mut self, batch: &Batch, options: &RunOptions) -> Result<Outcome> {
        let options = RunOptions { timeout: options.timeout, ..RunOptions::default() };
        for (index, input) in batch.iter().enumerate() {
            if self.launch.stop.is_set() {
                break;
            }
            let failure = match self.run_guarded(&mut Batch::of(input), &options)? {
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
        let Some(mut process) = self.process.take() else { return Ok(Some(Outcome::default())) };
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
        let failure = match self.await_batch(&mut process, &mut watchdog, options)? {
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
                let first_resident_mb = *self.first_resident_mb.get_or_insert(done.resident_mb);
                if !done.needs_restart && done.resident_mb.saturating_sub(first_resident_mb) < MOST_GROWTH_MB
                {
                    self.process = Some(process);
                }
                return Ok(Some(outcome));
            }
            Ending::Lost(failure) => failure,
        };
        if failure.as_ref().is_some_and(Failure::is_hang) && !options.skips_overtime {
            self.overtime.give(&mut process, &mut watchdog, &self.launch)?;
        }
        process.end();
        if !process.is_intact() {
            return Ok(None);
        }
        let is_too_large = matches!(failure, Some(Failure::Oom { .. }));
        let mut outcome = read_outcome(&process, batch, options, watchdog.current + 1, failure);
        if is_too_large && (watchdog.current > 0 || self.first_resident_mb.is_some()) {
            return self.run_last_alone(outcome, batch, options);
        }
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
            // LeakSanitizer dies where it may not attach to threads, as in many a container.
            if stack.is_empty() {
                self.leaks = MOST_LEAKS;
                outcome.failure = None;
            }
        }
        Ok(Some(outcome))
    }

    /// Runs a batch's last input again in a new process, after the old one had too much in memory. Earlier runs
    /// may have left that there, as they do in ASan's quarantine, so only this run says whether the input is an oom.
    fn run_last_alone(
        &mut self,
        mut outcome: Outcome,
        batch: &Batch,
        options: &RunOptions,
    ) -> Result<Option<Outcome>> {
        let last = outcome.ran - 1;
        let options = RunOptions { timeout: options.timeout, ..RunOptions::reporting(options.detail) };
        let Some(alone) = self.run_guarded(&mut Batch::of(batch.input(last)), &options)? else {
            return Ok(None);
        };
        outcome.reports.extend(alone.reports.iter().map(|report| Report { input: last as u32, ..*report }));
        Ok(Some(Outcome { failure: alone.failure, ..outcome }))
    }

    fn await_batch(
        &self,
        process: &mut Process,
        watchdog: &mut Watchdog,
        options: &RunOptions,
    ) -> Result<Ending> {
        loop {
            let failure = match process.next_event(&self.launch.keys)? {
                _ if !process.is_intact() => return Ok(Ending::Corrupted),
                Event::Done(done) => return Ok(Ending::Done(done)),
                Event::Silence if self.launch.stop.is_set() => {
                    watchdog.follow(&process.channel.progress);
                    return Ok(Ending::Stopped);
                }
                Event::Silence if !watchdog.has_expired(process) => {
                    let Some(oom) = self.excess_memory(process, watchdog) else { continue };
                    Some(oom)
                }
                Event::Silence => {
                    let count = if options.is_measurement { 0 } else { samples_of_a_hang(&self.launch) };
                    Some(Failure::Hang { samples: sample_stacks(process, watchdog.current, count) })
                }
                Event::Ready(_) | Event::Mutate { .. } | Event::Mutants(_) | Event::Gone => {
                    self.await_death(process, watchdog)
                }
            };
            return Ok(Ending::Lost(failure));
        }
    }

    /// An oom, if the process has more in memory than it may and is not dying already.
    fn excess_memory(&self, process: &Process, watchdog: &Watchdog) -> Option<Failure> {
        let limit = self.launch.limits.resident?;
        let bytes = process.resident_bytes()?;
        if bytes <= limit || process.channel.progress.cause.load(Relaxed) != cause::NONE {
            return None;
        }
        let stack = sample_stacks(process, watchdog.current, 1).pop().unwrap_or(Stack::Frames(Vec::new()));
        Some(Failure::Oom { bytes, in_sum: true, stack })
    }

    /// Waits for a process that no longer answers. Returns its crash, if it died in a run.
    fn await_death(&self, process: &mut Process, watchdog: &mut Watchdog) -> Option<Failure> {
        // A target that closed the socket may still be running the batch.
        while !process.has_exited() && !self.launch.stop.is_set() && !watchdog.has_expired(process) {
            std::thread::sleep(DEATH_POLL);
        }
        let has_exited = process.has_exited();
        let progress = &process.channel.progress;
        let is_idle = progress.current.load(Relaxed) == IDLE;
        if is_idle {
            watchdog.skip_to_last();
        }
        watchdog.follow(progress);
        let status = process.end().into_raw();
        if has_exited && !is_idle { Some(read_crash(process, status)) } else { None }
    }
}

/// Whether a process died of the signal that is ending us too.
fn died_of_our_interrupt(status: i32) -> bool {
    let was_signalled =
        matches!(ExitStatus::from_raw(status).signal(), Some(libc::SIGTERM | libc::SIGINT | libc::SIGHUP));
    if was_signalled && !is_interrupted() {
        std::thread::sleep(SIGNAL_SPREAD);
    }
    was_signalled && is_interrupted()
}
