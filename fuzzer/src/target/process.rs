//! One process of the target: how it is started, spoken to and ended.

use super::Target;
use super::memory::{SharedChannel, SharedFile, memory_file};
use crate::keys::{Keys, Unit};
use anyhow::{Context, Result, bail};
use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::{ErrorKind, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::Duration;
use wayfuzz_protocol::message::*;
use wayfuzz_protocol::unit::{PAGE, SPACE};

/// Where the target's standard output and error go.
pub enum Output {
    /// Nowhere, unless the target is heard.
    Usual,
    /// Standard error alone.
    Capture(File),
    /// Both go to our standard error, and sanitizers name their frames.
    Show,
}

pub enum Event {
    Ready(Greeting),
    Done(Done),
    Mutate {
        bytes: Vec<u8>,
        room: usize,
    },
    Mutants(Vec<Vec<u8>>),
    /// Nothing came for a tick.
    Silence,
    Gone,
}

pub struct Process {
    pub channel: SharedChannel,
    pub cells: SharedFile,
    pub has_spoken: bool,
    child: Child,
    socket: UnixStream,
    standard_input: File,
    received: Vec<u8>,
    status: Option<ExitStatus>,
}

impl Process {
    pub fn spawn(
        target: &Target,
        input_file: Option<&Path>,
        output: &Output,
        keys: &Mutex<Keys>,
        tick: Duration,
    ) -> Result<Process> {
        let (channel, cells) = (SharedChannel::new()?, SharedFile::new(c"wayfuzz-cells", SPACE)?);
        let (socket, their_socket) = UnixStream::pair()?;
        socket.set_read_timeout(Some(tick))?;
        let standard_input = memory_file(c"wayfuzz-input")?;
        let mut command = command(target, input_file, output)?;
        command.stdin(standard_input.try_clone()?);
        let aggregates = keys.lock().unwrap().aggregates.file.as_raw_fd();
        let passed =
            [their_socket.as_raw_fd(), channel.0.file.as_raw_fd(), cells.file.as_raw_fd(), aggregates];
        // SAFETY: the closure makes only system calls.
        unsafe { command.pre_exec(move || prepare_child(passed)) };
        let child = command.spawn().with_context(|| {
            format!("cannot start the target {:?}; check its path, or rebuild it", target.program())
        })?;
        Ok(Process {
            channel,
            cells,
            has_spoken: false,
            child,
            socket,
            standard_input,
            received: Vec::new(),
            status: None,
        })
    }

    /// A process that has gone shows at the next `next_event`.
    pub fn send(&mut self, message: &ToRunner) {
        let mut bytes = postcard::to_extend(message, vec![0; 4]).expect("a vector has room");
        let length = bytes.len() as u32 - 4;
        bytes[..4].copy_from_slice(&length.to_le_bytes());
        let _ = self.socket.write_all(&bytes);
    }

    /// Answers the target's questions about units on the way.
    pub fn next_event(&mut self, keys: &Mutex<Keys>) -> Result<Event> {
        loop {
            let length = self.received.first_chunk().map(|length| u32::from_le_bytes(*length) as usize);
            let Some(bytes) = length.and_then(|length| self.received.get(4..4 + length)) else {
                let mut chunk = [0; 4096];
                match self.socket.read(&mut chunk) {
                    Ok(count @ 1..) if self.received.len() < MAX_MESSAGE => {
                        self.received.extend(&chunk[..count])
                    }
                    Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                        // A child of the target may hold the socket open.
                        return Ok(if self.has_exited() { Event::Gone } else { Event::Silence });
                    }
                    _ => return Ok(Event::Gone),
                }
                continue;
            };
            let Ok(message) = postcard::from_bytes(bytes) else { return Ok(Event::Gone) };
            self.has_spoken = true;
            let (unit, event) = match message {
                ToEngine::Refuse(reason) => bail!("the target cannot be fuzzed: {reason}"),
                ToEngine::Load { unit } => (keys.lock().unwrap().unit(unit), None),
                ToEngine::Description { unit, site_table } => {
                    (Some(keys.lock().unwrap().add_unit(unit, site_table)?), None)
                }
                ToEngine::Ready(greeting) => (None, Some(Event::Ready(greeting))),
                ToEngine::Mutate { bytes, room } => {
                    (None, Some(Event::Mutate { bytes: bytes.to_vec(), room: room as usize }))
                }
                ToEngine::Mutants(mutants) => (None, Some(Event::Mutants(mutants))),
                ToEngine::Done(done) => (None, Some(Event::Done(done))),
            };
            self.received.clear();
            match (event, unit) {
                (Some(event), _) => return Ok(event),
                (None, Some(Unit { placement, changed })) => {
                    changed.into_iter().for_each(|offset| self.cells.write(offset as usize, &[1]));
                    self.send(&ToRunner::Place(placement));
                }
                (None, None) => self.send(&ToRunner::Describe),
            }
        }
    }

    pub fn has_read_standard_input(&mut self) -> bool {
        self.standard_input.stream_position().is_ok_and(|position| position > 0)
    }

    pub fn resident_bytes(&self) -> Option<u64> {
        let figures = std::fs::read_to_string(format!("/proc/{}/statm", self.child.id())).ok()?;
        Some(figures.split(' ').nth(1)?.parse::<u64>().ok()? * PAGE as u64)
    }

    /// Leaves the process unreaped, so that its number still names our group and no other.
    pub fn has_exited(&self) -> bool {
        // SAFETY: all zeros is a valid `siginfo_t`, which `waitid` fills in.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(
                libc::P_PID,
                self.child.id(),
                &mut info,
                libc::WEXITED | libc::WNOHANG | libc::WNOWAIT,
            ) != 0
                || info.si_pid() != 0
        }
    }

    /// Signals the process and all that it started.
    pub fn signal(&self, signal: i32) {
        if self.status.is_none() {
            // SAFETY: the group is that of our unreaped child.
            unsafe { libc::killpg(self.child.id() as i32, signal) };
        }
    }

    /// A process that is already exiting keeps its own status.
    pub fn end(&mut self) -> ExitStatus {
        self.signal(libc::SIGKILL);
        *self.status.get_or_insert_with(|| {
            // It may have left its group.
            let _ = self.child.kill();
            self.child.wait().unwrap_or_default()
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}

fn command(target: &Target, input_file: Option<&Path>, output: &Output) -> Result<Command> {
    let name = |variable: &'static CStr| OsStr::from_bytes(variable.to_bytes());
    let mut command = Command::new(target.program());
    let file = input_file.map(Path::to_string_lossy).unwrap_or_default();
    command.args(target.command.iter().skip(1).map(|word| word.replace("@@", &file)));
    command.envs(input_file.map(|file| (name(INPUT_VARIABLE), file)));
    command.env(name(VERSION_VARIABLE), wayfuzz_protocol::VERSION.to_string());
    // Otherwise every forked run would bind its symbols again.
    command.env("LD_BIND_NOW", "1");
    if target.directory.is_dir() {
        command.current_dir(&target.directory);
    }
    let [shows_output, shows_errors] =
        target.is_heard.map(|is_heard| is_heard && matches!(output, Output::Usual));
    let symbolize = u8::from(shows_errors || matches!(output, Output::Show));
    for sanitizer in ["ASAN", "UBSAN", "MSAN", "TSAN", "LSAN"] {
        let variable = format!("{sanitizer}_OPTIONS");
        let users = std::env::var(&variable).unwrap_or_default();
        let ours = "halt_on_error=1:allocator_may_return_null=1:leak_check_at_exit=0";
        command.env(variable, format!("{ours}:symbolize={symbolize}:{users}"));
    }
    let shown_if = |is_shown| if is_shown { Stdio::inherit() } else { Stdio::null() };
    match output {
        Output::Usual => command.stdout(shown_if(shows_output)).stderr(shown_if(shows_errors)),
        Output::Capture(file) => command.stdout(Stdio::null()).stderr(file.try_clone()?),
        Output::Show => command.stdout(std::io::stderr()),
    };
    command.process_group(0);
    Ok(command)
}

/// Runs between fork and exec.
fn prepare_child(passed: [i32; 4]) -> std::io::Result<()> {
    // SAFETY: system calls on descriptors that the parent keeps open.
    unsafe {
        // With many workers our own descriptors reach the numbers that the target expects.
        let clear = passed.map(|fd| libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, AGGREGATES_FD + 1));
        for (from, to) in clear.into_iter().zip([SOCKET_FD, CHANNEL_FD, CELLS_FD, AGGREGATES_FD]) {
            if libc::dup2(from, to) < 0 {
                return Err(std::io::Error::last_os_error());
            }
        }
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        // Addresses reach comparisons and hash tables, and would make equal runs differ.
        libc::personality(libc::ADDR_NO_RANDOMIZE as u64);
        // Its group is in the background, where writing to the terminal might stop it.
        libc::signal(libc::SIGTTOU, libc::SIG_IGN);
    }
    Ok(())
}
