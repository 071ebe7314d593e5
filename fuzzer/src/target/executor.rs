//! Runs batches in a process of the target, and replaces the process when it dies.

use super::history::History;
use super::memory::fixed_size_file;
use super::outcome::{Outcome, crash, gather, sample};
use super::process::{Event, Process};
use super::watchdog::Watchdog;
use super::{Batch, Failure, Limits, Output, Target};
use crate::interrupt::IS_INTERRUPTED;
use crate::keys::Keys;
use anyhow::{Context, Result, bail, ensure};
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;
use wayfuzz_protocol::channel::{IDLE, MAX_CHECKSUMS, MAX_PARENT_RECORDS, ParentRecord, cause};
use wayfuzz_protocol::choices::Redraw;
use wayfuzz_protocol::message::{Checks, Detail, Request, TargetInfo, ToRunner};

/// An instrumented target speaks from its first constructor.
const FIRST_WORD: Duration = Duration::from_secs(10);
const START_UP: Duration = Duration::from_secs(120);
/// ClusterFuzz ends a fuzzer ten seconds after its time.
const LAST_WORDS: Duration = Duration::from_secs(8);
const CAPTURED_BYTES: usize = 1 << 20;
const HANG_SAMPLES: usize = 24;
/// Each leak costs a new process, and a target may leak in every run.
const MOST_LEAKS: u32 = 32;
/// A process that has grown by this much since its first batch is replaced: it may leak by other means than the heap.
const MOST_GROWTH_MB: u32 = 1024;
/// A scheduler signals each process of a job in turn, so the target may hear before we do.
const SIGNAL_SPREAD: Duration = Duration::from_millis(200);

/// What the runner is to do in a batch, beside reporting keys.
#[derive(Clone, Default)]
pub struct Watching {
    /// It reports the inputs under a length that match all of these.
    pub records: Vec<ParentRecord>,
    pub shorter_than: usize,
    /// The sites of those that it is to mend.
    pub checksums: Vec<u32>,
    pub observed: Option<u32>,
    /// For a generator: bits of `choices::mode`, and a hole for each input if it is to draw.
    pub choices: u32,
    pub redraws: Vec<Redraw>,
}

pub struct Executor<'a> {
    pub target: &'a Target,
    pub limits: Limits,
    pub keys: &'a Mutex<Keys>,
    /// A run past the timeout is only cut short. Its stack is not wanted, but its cells are.
    pub measures: bool,
    /// Once set, a batch that is taking long is given up.
    pub(super) stop: &'a AtomicBool,
    /// What the target said when it last started.
    pub greeting: TargetInfo,
    output: Output,
    input_file: Option<NamedTempFile>,
    pub(super) process: Option<Process>,
    pub history: History,
    leaks: u32,
    first_resident_mb: Option<u32>,
}

impl<'a> Executor<'a> {
    pub fn new(
        target: &'a Target,
        limits: Limits,
        keys: &'a Mutex<Keys>,
        stop: &'a AtomicBool,
        output: Output,
    ) -> Result<Self> {
        let input_file =
            target.takes_file().then(|| NamedTempFile::with_prefix("wayfuzz-input-")).transpose();
        let input_file =
            input_file.context("cannot make the file for @@; set TMPDIR to a folder of yours")?;
        Ok(Executor {
            target,
            limits,
            keys,
            measures: false,
            stop,
            output,
            input_file,
            process: None,
            greeting: TargetInfo::default(),
            history: History::default(),
            leaks: 0,
            first_resident_mb: None,
        })
    }

    /// Another executor of the same target, which keeps what the target prints, and outlasts the end of the search.
    pub fn capturing(&self) -> Result<Executor<'a>> {
        let output = Output::Capture(fixed_size_file(c"wayfuzz-output", CAPTURED_BYTES)?);
        Executor::new(self.target, self.limits, self.keys, &IS_INTERRUPTED, output)
    }

    pub fn captured(&self) -> String {
        let Output::Capture(file) = &self.output else { return String::new() };
        let mut bytes = vec![0; CAPTURED_BYTES];
        let _ = file.read_exact_at(&mut bytes, 0);
        String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned()
    }

    /// Starts the target once, to learn its keys and to explain why, if it cannot be fuzzed.
    pub fn check(&self) -> Result<TargetInfo> {
        let mut trial = self.capturing()?;
        trial.stop = self.stop;
        trial.start().and_then(|()| trial.check_main()).map_err(|error| {
            let printed = trial.captured();
            let last_lines: Vec<_> =
                printed.lines().filter(|line| !line.starts_with("wayfuzz: ")).take(8).collect();
            match last_lines.is_empty() {
                true => error,
                false => anyhow::anyhow!("{error:#}. It printed:\n  {}", last_lines.join("\n  ")),
            }
        })?;
        ensure!(
            !self.keys.lock().unwrap().domains.is_empty() || self.stop.load(Relaxed),
            "the target {:?} is linked with wayfuzz, but its code is not instrumented: compile its sources with wayfuzz-cc too",
            self.target.program()
        );
        Ok(trial.greeting)
    }

    /// A `main` that crashes whatever it is given, and without reading it, has not started either.
    fn check_main(&mut self) -> Result<()> {
        let mut death = ExitStatus::default();
        for input in [&b""[..], b"0", b"\xff\n"] {
            let outcome =
                if self.greeting.has_main { self.run_one(input, Detail::Operands)? } else { return Ok(()) };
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

    pub fn is_stopped(&self) -> bool {
        self.stop.load(Relaxed)
    }

    fn tick(&self) -> Duration {
        (self.limits.timeout / 16).clamp(Duration::from_millis(2), Duration::from_millis(50))
    }

    /// Leaves no process if it was told to stop meanwhile.
    fn start(&mut self) -> Result<()> {
        let input_file = self.input_file.as_ref().map(NamedTempFile::path);
        let mut process = Process::spawn(self.target, input_file, &self.output, self.keys, self.tick())?;
        let (began, program) = (Instant::now(), self.target.program());
        loop {
            match process.next_event(self.keys)? {
                Event::Ready(greeting) => {
                    (self.greeting, self.process) = (greeting, Some(process));
                    self.first_resident_mb = None;
                    self.history.restart();
                    return Ok(());
                }
                Event::Silence if !process.has_spoken && began.elapsed() < FIRST_WORD => {}
                Event::Silence if process.has_spoken && self.stop.load(Relaxed) => return Ok(()),
                Event::Silence if process.has_spoken && began.elapsed() < START_UP => {}
                Event::Silence if process.has_spoken => {
                    bail!(
                        "the target {program:?} is still starting after {START_UP:?}: run it alone to see what it waits for"
                    )
                }
                _ => {
                    let status = process.end();
                    if is_told_to_end(status.into_raw()) {
                        return Ok(());
                    }
                    // The loader exits with 127 when a library is missing.
                    let died = process.has_spoken
                        || status.code() == Some(127)
                        || status.signal().is_some_and(|signal| signal != libc::SIGKILL);
                    ensure!(
                        !died,
                        "the target {program:?} dies at start-up ({status}): run it alone to see why"
                    );
                    bail!(
                        "the target {program:?} is not instrumented: build it with wayfuzz-cc or wayfuzz-c++"
                    );
                }
            }
        }
    }

    /// Has a process ready, so that its start is no part of the next run's time.
    pub fn prepare(&mut self, fresh: bool) -> Result<()> {
        if fresh {
            (self.process, self.leaks) = (None, 0);
        }
        if self.process.is_none() { self.start() } else { Ok(()) }
    }

    /// Lets the process exit in its own way, so that it writes its output and its profile. Returns whether all went well.
    pub fn retire(&mut self) -> bool {
        let Some(mut process) = self.process.take() else { return true };
        process.send(&ToRunner::Exit { checks_leaks: self.limits.checks.leaks });
        let began = Instant::now();
        while !process.has_exited() && began.elapsed() < LAST_WORDS {
            std::thread::sleep(Duration::from_millis(1));
        }
        !process.has_exited() || process.end().success()
    }

    pub fn run_one(&mut self, input: &[u8], detail: Detail) -> Result<Outcome> {
        self.run(&mut Batch::of(input), detail, &Watching::default())
    }

    /// Runs inputs until one fails or the runner pauses. It runs none only if told to stop.
    /// The batch then has the inputs as they ran, with their checksums mended.
    pub fn run(&mut self, batch: &mut Batch, detail: Detail, watching: &Watching) -> Result<Outcome> {
        self.prepare(self.history.wants_new_process())?;
        let mut outcome = match self.run_guarded(batch, detail, watching)? {
            Some(outcome) => outcome,
            None => self.blame_wild_write(batch)?,
        };
        if let Some(Failure::Crash { status, .. }) = outcome.failure
            && is_told_to_end(status)
        {
            (outcome.ran, outcome.failure) = (outcome.ran - 1, None);
            outcome.reports.clear();
        }
        if outcome.has_generator {
            self.target.has_generator.store(true, Relaxed);
        }
        self.history.add(batch, outcome.ran, matches!(outcome.failure, Some(Failure::Crash { .. })));
        Ok(outcome)
    }

    /// Runs the inputs in a fresh process. Returns the first that ends it, or else the last, if that fails.
    pub fn run_in_order(&mut self, inputs: &[impl AsRef<[u8]>]) -> Result<Option<(usize, Failure)>> {
        self.prepare(true)?;
        let (mut batch, mut done) = (Batch::default(), 0);
        while done < inputs.len() {
            batch.fill(&inputs[done + batch.len()..]);
            let outcome = self.run(&mut batch, Detail::Moves, &Watching::default())?;
            batch.advance(outcome.ran);
            done += outcome.ran;
            match outcome.failure {
                Some(failure) if done == inputs.len() || self.process.is_none() => {
                    return Ok(Some((done - 1, failure)));
                }
                _ if self.stop.load(Relaxed) => break,
                _ => {}
            }
        }
        Ok(None)
    }

    /// Nothing that the batch reported can be believed. Its inputs are run one at a time, to find the one that did it.
    fn blame_wild_write(&mut self, batch: &Batch) -> Result<Outcome> {
        for index in (0..batch.len()).take_while(|_| !self.stop.load(Relaxed)) {
            let failure = match self.run_guarded(
                &mut Batch::of(batch.input(index)),
                Detail::Moves,
                &Watching::default(),
            )? {
                Some(outcome) => outcome.failure,
                None => Some(Failure::Crash { status: 0, cause: cause::WILD_WRITE, stack: String::new() }),
            };
            if failure.is_some() {
                return Ok(Outcome { ran: index + 1, failure, ..Outcome::default() });
            }
        }
        Ok(Outcome { ran: batch.len(), ..Outcome::default() })
    }

    /// `None` if the target wrote over shared memory.
    fn run_guarded(
        &mut self,
        batch: &mut Batch,
        detail: Detail,
        watching: &Watching,
    ) -> Result<Option<Outcome>> {
        self.prepare(false)?;
        let Some(mut process) = self.process.take() else { return Ok(Some(Outcome::default())) };
        self.post(&mut process, batch, detail, watching);
        let inputs = batch.len();
        let mut gather = |process: &Process, ran, failure| {
            if !watching.checksums.is_empty() {
                batch.rewrite(&process.channel.data);
            }
            let outcome = gather(process, ran, failure);
            super::choices::gather(&process.channel.choices, watching, batch, outcome)
        };
        let mut watchdog = Watchdog::new(inputs, self.limits.timeout, self.tick());
        let failure = loop {
            match process.next_event(self.keys)? {
                _ if !process.is_intact() => return Ok(None),
                Event::Done(done) => {
                    let ran = (done.ran as usize).clamp(1, inputs);
                    let crash = done.crash.map(|status| crash(&process, status));
                    let outcome = Outcome {
                        invalid: ran.min(done.invalid as usize),
                        slowest: watchdog.slowest,
                        resident_mb: done.resident_mb,
                        ..gather(&process, ran, crash)
                    };
                    let growth = done
                        .resident_mb
                        .saturating_sub(*self.first_resident_mb.get_or_insert(done.resident_mb));
                    self.process = (!done.needs_restart && growth < MOST_GROWTH_MB).then_some(process);
                    return Ok(Some(outcome));
                }
                Event::Silence if self.stop.load(Relaxed) => {
                    watchdog.follow(&process.channel.progress);
                    return Ok(Some(Outcome { failure: None, ..gather(&process, watchdog.current, None) }));
                }
                Event::Silence if !watchdog.has_expired(&process) => {
                    let excess = self
                        .limits
                        .resident
                        .and_then(|limit| process.resident_bytes().filter(|&bytes| bytes > limit));
                    if let Some(bytes) =
                        excess.filter(|_| process.channel.progress.cause.load(Relaxed) == cause::NONE)
                    {
                        let stack = sample(&process, watchdog.current, 1).concat();
                        break Some(Failure::Oom { bytes, in_sum: true, stack });
                    }
                }
                Event::Silence if self.measures => break Some(Failure::Hang { samples: Vec::new() }),
                Event::Silence => {
                    break Some(Failure::Hang { samples: sample(&process, watchdog.current, HANG_SAMPLES) });
                }
                Event::Ready(_) | Event::Mutate { .. } | Event::Mutants(_) | Event::Gone => {
                    // A target that closed the socket may still be running the batch.
                    let progress = &process.channel.progress;
                    while !process.has_exited() && !self.stop.load(Relaxed) && !watchdog.has_expired(&process)
                    {
                        std::thread::sleep(Duration::from_micros(100));
                    }
                    let died = process.has_exited() && progress.current.load(Relaxed) != IDLE;
                    if progress.current.load(Relaxed) == IDLE {
                        watchdog.current = inputs - 1;
                    }
                    watchdog.follow(progress);
                    let status = process.end().into_raw();
                    break died.then(|| crash(&process, status));
                }
            }
        };
        process.end();
        if !process.is_intact() {
            return Ok(None);
        }
        let mut outcome = gather(&process, watchdog.current + 1, failure);
        let wants_cells = detail == Detail::Everything || (self.measures && detail == Detail::Writes);
        if wants_cells || outcome.failure.as_ref().is_some_and(|failure| !failure.is_dead_end()) {
            outcome
                .reports
                .extend(self.keys.lock().unwrap().read_cells(&process.cells, watchdog.current as u32));
        }
        if let Some(Failure::Leak { stack }) = &outcome.failure {
            self.leaks += 1;
            // LeakSanitizer dies where it may not trace threads, as in many a container.
            if stack.is_empty() {
                (self.leaks, outcome.failure) = (MOST_LEAKS, None);
            }
        }
        Ok(Some(outcome))
    }

    fn post(&self, process: &mut Process, batch: &Batch, detail: Detail, watching: &Watching) {
        let channel = &mut *process.channel;
        let (data, ends) = batch.parts();
        channel.data[..data.len()].copy_from_slice(data);
        channel.ends[..ends.len()].copy_from_slice(ends);
        let watched = watching.records.len().min(MAX_PARENT_RECORDS);
        channel.parent_records[..watched].copy_from_slice(&watching.records[..watched]);
        let checksums = watching.checksums.len().min(MAX_CHECKSUMS);
        channel.checksums[..checksums].copy_from_slice(&watching.checksums[..checksums]);
        super::choices::post(&mut channel.choices, watching);
        let progress = &channel.progress;
        let counts = [
            &progress.current,
            &progress.reports,
            &progress.integers,
            &progress.strings,
            &progress.cause,
            &channel.stack.length,
        ];
        counts.into_iter().for_each(|count| count.store(0, Relaxed));
        progress.refused_bytes.store(0, Relaxed);
        process.send(&ToRunner::Run(Request {
            inputs: ends.len() as u32,
            detail,
            parent_records: watched as u32,
            shorter_than: watching.shorter_than as u32,
            checks: Checks {
                leaks: self.limits.checks.leaks && self.leaks < MOST_LEAKS,
                ..self.limits.checks
            },
            checksums: checksums as u32,
            observed: watching.observed,
        }));
    }
}

/// Whether a process died of the signal that is ending us too.
fn is_told_to_end(status: i32) -> bool {
    let is_asked =
        matches!(ExitStatus::from_raw(status).signal(), Some(libc::SIGTERM | libc::SIGINT | libc::SIGHUP));
    if is_asked && !IS_INTERRUPTED.load(Relaxed) {
        std::thread::sleep(SIGNAL_SPREAD);
    }
    is_asked && IS_INTERRUPTED.load(Relaxed)
}
