//! Measures a finding on a program that has no instrumentation, since that is what its maintainer will see.

use super::subject::{MOST_INPUT_BYTES, Subject};
use crate::{loopback, text};
use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use std::io::{Read, Seek, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use wayfuzz_core::growth::{Growth, Order, Resource};
use wayfuzz_engine::{Kind, summary_in};
use wayfuzz_exec::{Port, Target, input_extension, is_interrupted, linked, ports_of};

/// A run is stopped after this long, or after the campaign's timeout if that is longer.
const LONGEST: Duration = Duration::from_secs(10);
/// A run is stopped when it holds this much memory.
const MOST_RESIDENT_BYTES: u64 = 2 << 30;
/// A server that has slept for this long is done with its input.
const IDLE_TIME: Duration = Duration::from_millis(300);
const STILL_SERVING: &str = "it went on serving";
const POLL: Duration = Duration::from_micros(200);
/// A pattern's input is enlarged until a run takes this long or this much, or for this many runs.
const TELLING_SECONDS: f64 = 1.0;
const TELLING_BYTES: u64 = 256 << 20;
const MOST_RUNS: usize = 12;
/// How much of the end of a program's errors is searched for a report.
const READ_ERROR_BYTES: u64 = 1 << 20;

/// The command of `--plain`.
#[derive(Clone)]
pub struct PlainProgram {
    words: Vec<String>,
    /// It is set if the program is a server.
    port: Option<Port>,
}

/// What one run of the plain program took.
pub struct PlainRun {
    /// Which input it ran, in the advisory's words.
    pub label: &'static str,
    pub input_bytes: usize,
    pub seconds: f64,
    pub peak_bytes: u64,
    /// How it ended, in a few words.
    pub ending: String,
    /// Whether it died of a signal or of a sanitizer's report.
    pub has_crashed: bool,
    was_stopped: bool,
}

impl PlainRun {
    /// Whether it crashed, or had to be stopped.
    pub fn has_failed(&self) -> bool {
        self.has_crashed || self.was_stopped
    }
}

impl PlainProgram {
    pub fn parse(command: &str) -> Result<PlainProgram> {
        let words = shlex::split(command).filter(|words| !words.is_empty());
        let words = words.with_context(|| {
            format!(
                "--plain {command:?} is no command: give a program and its arguments, and close each quote"
            )
        })?;
        ensure!(
            !Target::new(vec![words[0].clone().into()]).is_ok_and(|it| linked::has_runtime(it.program())),
            "--plain {:?} was built with wayfuzz: give a build from a plain compiler",
            words[0]
        );
        Ok(PlainProgram::of(words))
    }

    /// `words` are a program and its arguments.
    pub fn of(words: Vec<String>) -> PlainProgram {
        PlainProgram { words, port: None }
    }

    /// Starts it as a server, and sends it an input.
    pub fn run_server(self, input: Vec<u8>, port: Port) -> Result<PlainRun> {
        PlainProgram { port: Some(port), ..self }.run("input", input, LONGEST)
    }

    /// The command, without the folder of its program.
    pub fn name(&self) -> String {
        let program = self.words[0].rsplit('/').next().unwrap_or_default();
        [program].into_iter().chain(self.words[1..].iter().map(String::as_str)).collect::<Vec<_>>().join(" ")
    }

    /// Runs the finding's inputs, or larger and larger ones of its pattern. If only the other input crashes the
    /// program, that becomes the subject's own.
    pub fn measure(&self, subject: &mut Subject) -> Result<Vec<PlainRun>> {
        PlainProgram { port: subject.target.socket, ..self.clone() }.run_inputs_of(subject)
    }

    fn run_inputs_of(&self, subject: &mut Subject) -> Result<Vec<PlainRun>> {
        let longest = LONGEST.max(Duration::from_millis(subject.settings.timeout_ms));
        if let Some(growth) = &subject.finding.growth {
            let mut runs = self.sweep(growth, subject.finding.input_bytes, longest)?;
            if let Some((other, last)) = growth.costliest.as_ref().zip(runs.last()) {
                runs.push(self.run(
                    "costliest pattern",
                    other.pattern.expand_to(last.input_bytes),
                    longest,
                )?);
            }
            return Ok(runs);
        }
        let mut runs =
            vec![self.run("input", subject.inputs.last().cloned().unwrap_or_default(), longest)?];
        if let Some(other) = &subject.other_input {
            runs.push(self.run("other-input", other.clone(), longest)?);
            if runs[1].has_crashed && !runs[0].has_crashed {
                subject.swap_inputs();
                runs.swap(0, 1);
                (runs[0].label, runs[1].label) = (runs[1].label, runs[0].label);
            }
        }
        if subject.finding.kind == Kind::Crash && !runs[0].has_crashed {
            text::note("warning: the plain program does not crash on this input; the advisory says so");
        }
        Ok(runs)
    }

    fn sweep(&self, growth: &Growth, proven_bytes: usize, longest: Duration) -> Result<Vec<PlainRun>> {
        let (mut bytes, step) =
            if growth.order == Order::Exponential { (proven_bytes, 1.1) } else { (proven_bytes / 2, 2.0) };
        let mut runs: Vec<PlainRun> = Vec::new();
        while runs.len() < MOST_RUNS && bytes <= MOST_INPUT_BYTES {
            let run = self.run("pattern", growth.pattern.expand_to(bytes), longest)?;
            let is_telling = match growth.resource {
                Resource::Memory => run.peak_bytes >= TELLING_BYTES,
                _ => false,
            } || run.seconds >= TELLING_SECONDS;
            let is_last = run.has_crashed || run.was_stopped || is_telling && !runs.is_empty();
            let one_more_round = growth.pattern.bytes_at(growth.pattern.rounds_in(bytes) + 1);
            bytes = ((bytes as f64 * step) as usize).max(one_more_round);
            runs.push(run);
            if is_last {
                break;
            }
        }
        Ok(runs)
    }

    /// Runs the program with an input on its standard input, and in the file that stands for `@@`.
    fn run(&self, label: &'static str, input: Vec<u8>, longest: Duration) -> Result<PlainRun> {
        let extension = input_extension(&self.words[1..]);
        let mut file = tempfile::NamedTempFile::with_suffix(extension)?;
        file.write_all(&input)?;
        let input_bytes = input.len();
        // A child's peak memory starts at what it takes over from us.
        drop(input);
        let mut errors = tempfile::tempfile()?;
        let path = file.path().to_string_lossy();
        let stem = &path[..path.len() - extension.len()];
        let mut command = Command::new(&self.words[0]);
        command.args(self.words[1..].iter().map(|word| word.replace("@@", stem))).process_group(0);
        command.stdin(file.reopen()?).stdout(Stdio::null()).stderr(errors.try_clone()?);
        // SAFETY: the closure does nothing. Having one makes the child a fork, which takes over only our heap.
        unsafe { command.pre_exec(|| Ok(())) };
        let child = command.spawn().with_context(|| {
            format!("cannot run {:?}: give --plain the path of a build without wayfuzz", self.words[0])
        })?;
        let child = Pid::from_child(&child);
        let mut run = match self.port {
            Some(port) => serve(child, port, &std::fs::read(file.path())?, longest)?,
            None => wait(child, longest, false)?,
        };
        errors.seek(std::io::SeekFrom::Start(errors.metadata()?.len().saturating_sub(READ_ERROR_BYTES)))?;
        let mut printed = Vec::new();
        errors.read_to_end(&mut printed)?;
        if let Some(summary) = summary_in(&String::from_utf8_lossy(&printed)) {
            run.ending = format!("{summary}; {}", run.ending);
            run.has_crashed = true;
        }
        Ok(PlainRun { label, input_bytes, ..run })
    }
}

/// Sends an input to a child that is a server, and stops it once it has nothing more to do.
fn serve(child: Pid, port: Port, input: &[u8], longest: Duration) -> Result<PlainRun> {
    let began = Instant::now();
    // Whoever else may have the port must not get the input.
    while !ports_of(child).contains(&port) {
        if began.elapsed() > LONGEST || is_interrupted() || state_of(child) == Some('Z') {
            let _ = kill_process_group(child, Signal::KILL);
            anyhow::bail!(
                "the plain server does not listen at port {port}: check its arguments, keep it in the foreground, and free that port"
            );
        }
        std::thread::sleep(IDLE_TIME / 10);
    }
    let mut client =
        loopback::Client::connect(port).inspect_err(|_| _ = kill_process_group(child, Signal::KILL))?;
    client.send(input);
    wait(child, longest, true)
}

fn state_of(process: Pid) -> Option<char> {
    wayfuzz_exec::state_of(process.as_raw_pid() as u32)
}

/// Waits for a child that leads a process group, and stops it if it takes too much time or memory. A server's time
/// is its processor time, and it is stopped too once it has slept for a while.
fn wait(child: Pid, longest: Duration, is_server: bool) -> Result<PlainRun> {
    let began = Instant::now();
    let mut status = 0;
    // SAFETY: all zeros is a valid `rusage`.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    let mut stopped = None;
    let mut last_ran = began;
    // SAFETY: the call only writes to the two variables. `rustix` has no call that gives one child's usage.
    while unsafe { libc::wait4(child.as_raw_pid(), &mut status, libc::WNOHANG, &mut usage) } == 0 {
        if began.elapsed() > longest || is_interrupted() {
            stopped.get_or_insert("still running, and stopped");
        } else if resident_bytes(child) > MOST_RESIDENT_BYTES {
            stopped.get_or_insert("still taking memory, and stopped");
        } else if !is_server || state_of(child) != Some('S') {
            last_ran = Instant::now();
        } else if last_ran.elapsed() > IDLE_TIME {
            stopped.get_or_insert(STILL_SERVING);
        }
        if stopped.is_some() {
            let _ = kill_process_group(child, Signal::KILL);
        }
        std::thread::sleep(POLL);
    }
    ensure!(!is_interrupted(), "stopped while the plain program ran: nothing was written");
    let status = ExitStatus::from_raw(status);
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Ok(PlainRun {
        label: "",
        input_bytes: 0,
        seconds: if is_server {
            seconds(usage.ru_utime) + seconds(usage.ru_stime)
        } else {
            began.elapsed().as_secs_f64()
        },
        peak_bytes: usage.ru_maxrss as u64 * 1024,
        ending: stopped.map_or(status.to_string(), str::to_owned),
        has_crashed: stopped.is_none() && status.signal().is_some(),
        was_stopped: stopped.is_some_and(|reason| reason != STILL_SERVING),
    })
}

fn resident_bytes(process: Pid) -> u64 {
    let pages = std::fs::read_to_string(format!("/proc/{}/statm", process.as_raw_pid())).unwrap_or_default();
    let resident: u64 = pages.split(' ').nth(1).and_then(|pages| pages.parse().ok()).unwrap_or(0);
    resident * rustix::param::page_size() as u64
}
