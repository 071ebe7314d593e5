//! Starts the processes of one executor, and explains why if they do not start.

use super::native_target::NativeTarget;
use super::process::{Event, Process};
use super::relay::Relay;
use super::spawn::{Savings, command, sanitizer_variables};
use super::supervise::died_of_our_interrupt;
use super::threads::state_of;
use super::watchdog::tick_for;
use crate::held_output::OutputFile;
use crate::launch::{Launch, Output};
use crate::memory::fixed_size_file;
use anyhow::{Context, Result, bail, ensure};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tempfile::TempDir;
use wayfuzz_protocol::channel::{engine_flag, runner_flag};
use wayfuzz_protocol::message::TargetInfo;

/// An instrumented target sends a message from its first constructor. One that is silent for this long is not instrumented.
const FIRST_MESSAGE_TIMEOUT: Duration = Duration::from_secs(10);
const PORT_TIMEOUT: Duration = Duration::from_secs(5);
const START_UP_TIMEOUT: Duration = Duration::from_secs(120);
/// A process may be waiting for another's lock if it sleeps after this many times as long as the first one took
/// to start, and this much more.
const BLOCKED_FACTOR: u32 = 4;
const BLOCKED_MARGIN: Duration = Duration::from_millis(500);
const SLEEPING: char = 'S';
/// A start-up that starts threads is made part of each run if it takes less than this. A slower one is only once a run
/// has failed for lack of them, since the threads of many a program just wait.
const QUICK_START: Duration = Duration::from_millis(20);
/// A harness that has been started this often gets a loop server. One in Python, whose imports are slow, always does.
const SPAWNS_BEFORE_FORKING: u32 = 4;
const CAPTURED_BYTES: usize = 1 << 20;
/// The dynamic loader exits with this code when a library is missing.
const LOADER_FAILED: i32 = 127;
/// The name of the file that `@@` stands for, without its extension.
const INPUT_STEM: &str = "input";

/// A process that can take inputs, and what it said of the target.
pub type Started = (Process, TargetInfo);

/// What one executor's processes are started with.
pub struct Starter {
    /// It has the file that `@@` stands for, and whatever the target writes beside that.
    input_folder: Option<TempDir>,
    captured: Option<File>,
    /// Whether its runs include the program's constructors, whatever has been learned of the target.
    pub forks_early: bool,
    /// Where standard error goes if the target's output is held back.
    pub held: Option<OutputFile>,
    /// It shows the rest of the output when it is dropped, so the processes have to go first.
    _relay: Option<Relay>,
    /// How many processes it has started.
    spawned: u32,
    native: Arc<NativeTarget>,
    launch: Launch,
}

impl Starter {
    pub fn new(native: Arc<NativeTarget>, launch: Launch) -> Result<Starter> {
        let input_folder =
            native.input_folder.as_ref().map(|shared| TempDir::with_prefix_in("", shared.path()));
        let input_folder = input_folder
            .transpose()
            .context("cannot make the file for @@; set TMPDIR to a folder of yours")?;
        let mut captured = None;
        if launch.output == Output::Capture {
            captured = Some(fixed_size_file(c"wayfuzz-output", CAPTURED_BYTES)?);
        }
        let mut relay = None;
        if launch.output == Output::Show {
            (relay, captured) = Some(Relay::start()?).unzip();
        }
        let held = native.target.libfuzzer.as_ref().and_then(|call| call.held_output.as_ref());
        let held = held.filter(|_| launch.output == Output::Usual).map(|held| held.new_file()).transpose()?;
        Ok(Starter {
            input_folder,
            captured,
            forks_early: false,
            held,
            _relay: relay,
            spawned: 0,
            native,
            launch,
        })
    }

    /// What the processes have printed to standard error, if that is captured.
    pub fn captured_output(&self) -> String {
        let Some(file) = &self.captured else { return String::new() };
        let mut bytes = vec![0; CAPTURED_BYTES];
        let _ = file.read_exact_at(&mut bytes, 0);
        // Nearly all of it is unused, and words are skipped sooner than characters.
        let words =
            bytes.as_chunks::<16>().0.iter().rposition(|word| *word != [0; 16]).map_or(0, |last| last + 1);
        String::from_utf8_lossy(&bytes[..16 * words]).trim_end_matches('\0').to_owned()
    }

    /// Has a loop server fork a runner, if one is given and does, or else starts a process. Returns `None` if the
    /// search is stopped meanwhile.
    pub fn start(&mut self, loop_server: Option<Process>, savings: Savings) -> Result<Option<Started>> {
        if let Some(mut process) = loop_server {
            process.fork_runner();
            if let Ok(info) = self.await_ready(&mut process) {
                return Ok(info.map(|info| (process, info)));
            }
        }
        let start_up = self.launch.start_up.clone();
        let forks_early = self.forks_early || start_up.forks_early.load(Relaxed);
        let began = Instant::now();
        let mut process = self.spawn(forks_early, savings)?;
        self.spawned = self.spawned.saturating_add(1);
        let Some(info) = self.await_ready(&mut process)? else { return Ok(None) };
        let took = began.elapsed();
        self.native.first_start.get_or_init(|| took);
        // A server that is forked before its start-up has not bound its port yet.
        ensure!(
            self.native.target.socket.is_none() || info.transport.is_some() || forks_early,
            "{:?} cannot be fuzzed with --socket: give it a `main` with no __AFL_LOOP, link it dynamically, and build it with this wayfuzz-cc",
            self.native.target.program()
        );
        self.native.is_python.store(info.is_python, Relaxed);
        self.native.watches_quarantine.store(process.has_flag(runner_flag::WATCHES_QUARANTINE), Relaxed);
        if process.has_flag(runner_flag::LOSES_THREADS) && !forks_early {
            start_up.has_threads_at_fork.store(true, Relaxed);
            // A server that lacks its workers would not fail, and only do nothing.
            if took < QUICK_START || info.transport.is_some() {
                start_up.forks_early.store(true, Relaxed);
                drop(process);
                let TargetInfo { transport, has_both_transports, .. } = info;
                let with_port =
                    |(process, info)| (process, TargetInfo { transport, has_both_transports, ..info });
                return Ok(self.start(None, savings)?.map(with_port));
            }
        }
        Ok(Some((process, info)))
    }

    /// What a sanitizer in a new process may leave out.
    pub fn savings(&self) -> Savings {
        let native = &self.native;
        if self.launch.output != Output::Usual || native.target.libfuzzer.is_some() {
            return Savings::default();
        }
        Savings {
            has_brief_allocation_stacks: !native.has_leaked.load(Relaxed),
            has_short_quarantine: native.watches_quarantine.load(Relaxed)
                && !native.has_outgrown_quarantine.load(Relaxed),
        }
    }

    /// Keeps what a process has told of the target, which its successor would not know.
    pub fn note_flags(&self, process: &Process) {
        let start_up = &self.launch.start_up;
        for (flag, known) in [
            (runner_flag::SERVER_HAS_EXITED, &start_up.has_server_exited),
            (runner_flag::STARTS_PROGRAMS, &start_up.starts_programs),
        ] {
            if process.has_flag(flag) {
                known.store(true, Relaxed);
            }
        }
    }

    /// Gives all later processes of the target the usual quarantine.
    pub fn give_up_short_quarantine(&self) {
        self.native.has_outgrown_quarantine.store(true, Relaxed);
    }

    /// Starts a process of the build that the search began with.
    fn spawn(&self, forks_early: bool, savings: Savings) -> Result<Process> {
        let NativeTarget { target, program, preload, .. } = &*self.native;
        let input_stem = self.input_folder.as_ref().map(|folder| folder.path().join(INPUT_STEM));
        if let Some(stem) = &input_stem {
            // A program may look for its file before the first input is written.
            let mut path = stem.clone().into_os_string();
            path.push(target.input_extension());
            File::create(path).context("cannot make the file for @@; set TMPDIR to a folder of yours")?;
        }
        // libFuzzer's limit on resident memory, and its callers, look at the process that was started.
        let is_worth_forking = self.spawned >= SPAWNS_BEFORE_FORKING || self.native.is_python.load(Relaxed);
        let forks_harness = is_worth_forking && target.libfuzzer.is_none();
        let flags = engine_flag::ALLOWS_LOOP_SERVER
            | if savings.has_short_quarantine { engine_flag::HAS_SHORT_QUARANTINE } else { 0 }
            | if self.launch.reports_start_up { engine_flag::REPORTS_START_UP } else { 0 }
            | if forks_early { engine_flag::FORKS_EARLY } else { 0 }
            | if forks_harness { engine_flag::FORKS_HARNESS } else { 0 };
        let spawn = |stand_in: Option<&str>| {
            let mut command =
                command(target, stand_in, input_stem.as_deref(), &self.launch, self.captured.as_ref())?;
            command.envs(sanitizer_variables(target, self.launch.output, savings));
            self.held.iter().try_for_each(|held| held.attach(&mut command))?;
            Process::spawn(
                command,
                &self.launch.keys,
                tick_for(self.launch.limits.timeout),
                flags,
                &self.native,
            )
        };
        if preload.is_blind() {
            // Any program with glibc can be the fork server, and it never reaches its own `main`.
            return spawn(Some(&format!("/proc/{}/exe", std::process::id())));
        }
        let stand_in = || program.as_ref()?.stand_in();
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
        let program = self.native.target.program();
        loop {
            match process.next_event(&self.launch.keys)? {
                Event::Ready(info) => return Ok(Some(info)),
                Event::Silence if !process.has_spoken && began.elapsed() < FIRST_MESSAGE_TIMEOUT => {}
                Event::Silence if process.has_spoken && self.launch.stop.is_set() => return Ok(None),
                Event::Silence
                    if process.has_spoken
                        && began.elapsed() > PORT_TIMEOUT
                        && self.lacks_its_port(process) =>
                {
                    break;
                }
                Event::Silence if process.has_spoken => ensure!(
                    began.elapsed() < START_UP_TIMEOUT && !self.may_be_blocked(process, began.elapsed()),
                    "the target {program:?} is still starting after {:.0?}: run it alone to see what it waits for",
                    began.elapsed()
                ),
                _ => break,
            }
        }
        let was_running = !process.has_exited();
        let status = process.end_runner(&self.launch.keys);
        if died_of_our_interrupt(status.into_raw()) {
            return Ok(None);
        }
        if let Some(port) = self.native.target.socket.filter(|_| process.has_spoken) {
            ensure!(
                !status.success(),
                "the server {program:?} exits before it waits at port {port}: keep it in the foreground, and check its arguments"
            );
            ensure!(
                !was_running || status.signal() != Some(libc::SIGKILL),
                "the server {program:?} has not bound port {port}: give --socket the port and protocol that it listens on, and name the server itself, not a wrapper such as env"
            );
        }
        let has_died = process.has_spoken
            || status.code() == Some(LOADER_FAILED)
            || status.signal().is_some_and(|signal| signal != libc::SIGKILL);
        ensure!(!has_died, "the target {program:?} dies at start-up ({status}): run it alone to see why");
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with("python") || name.ends_with(".py") {
            ensure!(
                status.code() != Some(0),
                "{program:?} did not import wayfuzz, or did not fuzz: give it a script that calls wayfuzz.Setup and wayfuzz.Fuzz"
            );
            bail!(
                "{program:?} failed before it called wayfuzz.Fuzz: correct the error that it prints, and install in its environment any package that it lacks"
            );
        }
        bail!(
            "the target {program:?} is not instrumented: build it with wayfuzz-cc or wayfuzz-c++, or run it as it is with --binary"
        )
    }

    /// Whether the target is a server that has gone to sleep without binding its port.
    fn lacks_its_port(&self, process: &Process) -> bool {
        self.native.target.socket.is_some()
            && process.transport().is_none()
            && state_of(process.id().as_raw_pid() as u32) == Some(SLEEPING)
    }

    /// Whether a process that has been starting for so long may be waiting for another one to end.
    fn may_be_blocked(&self, process: &Process, waited: Duration) -> bool {
        let native = &self.native;
        native.first_start.get().is_some_and(|&first| waited > first * BLOCKED_FACTOR + BLOCKED_MARGIN)
            && !native.allows_two_processes.load(Relaxed)
            && native.processes.has_other_than(Some(process.id()))
            && state_of(process.id().as_raw_pid() as u32) == Some(SLEEPING)
    }
}
