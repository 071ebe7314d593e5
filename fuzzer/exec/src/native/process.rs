//! One process of the target: how it is spoken to, watched and ended.

use super::live_processes::Membership;
use super::native_target::NativeTarget;
use super::spawn::spawn;
use crate::memory::{SharedChannel, SharedFile, memory_file};
use crate::shared_keys::SharedKeys;
use anyhow::{Result, bail};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, getpgid, kill_process, kill_process_group, waitid,
};
use std::fs::File;
use std::io::{ErrorKind, PipeWriter, Read, Seek, Write};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use wayfuzz_core::keys::Unit;
use wayfuzz_protocol::channel::{Guard, runner_flag};
use wayfuzz_protocol::message::*;
use wayfuzz_protocol::unit::{PAGE, SPACE};

const GUARD: Guard = [0xa5; _];
/// How many units have their padding checked for wild writes. Each costs a page's reading in every batch.
const GUARDED_UNITS: usize = 8;
/// Each message starts with its length in this many bytes.
const LENGTH_BYTES: usize = size_of::<u32>();
/// How long a loop server gets to tell us that the runner which we killed has ended.
const RUNNER_END_TIMEOUT: Duration = Duration::from_secs(2);

/// What a process has done while we waited for it.
pub enum Event {
    /// It has started, and can take inputs.
    Ready(TargetInfo),
    /// It has finished a batch, or paused it.
    Done(Done),
    /// Its custom mutator has called `LLVMFuzzerMutate`.
    Mutate { bytes: Vec<u8>, room: usize },
    /// Its custom mutator has finished.
    Mutants(Vec<Vec<u8>>),
    /// Nothing came for a tick.
    Silence,
    /// It has exited, closed its socket or sent nonsense.
    Gone,
}

/// A running target, with the memory and the socket that we share with it.
pub struct Process {
    pub channel: SharedChannel,
    pub cells: SharedFile,
    /// Whether it has sent any message, which shows that it is instrumented.
    pub has_spoken: bool,
    /// The base of the last batch, which is still in the channel.
    pub base: Option<Arc<[u8]>>,
    child: Child,
    socket: UnixStream,
    /// How long a read of the socket waits.
    tick: Duration,
    standard_input: File,
    received: Vec<u8>,
    status: Option<ExitStatus>,
    /// How the runner ended, if the process is a loop server and has yet to fork another.
    runner_status: Option<ExitStatus>,
    /// It is given up before the process is reaped, since its id may then name another.
    membership: Option<Membership>,
    paddings: Vec<Range<usize>>,
    _lifeline: PipeWriter,
}

impl Process {
    /// `engine_flags` are the protocol's.
    pub fn spawn(
        mut command: Command,
        keys: &SharedKeys,
        tick: Duration,
        engine_flags: u32,
        native: &NativeTarget,
    ) -> Result<Process> {
        let mut channel = SharedChannel::new()?;
        channel.progress.engine_flags.store(engine_flags, Relaxed);
        channel.front_guard = GUARD;
        channel.back_guard = GUARD;
        channel.aims = keys.lock().aims;
        let cells = SharedFile::new(c"wayfuzz-cells", SPACE)?;
        let (socket, their_socket) = UnixStream::pair()?;
        socket.set_read_timeout(Some(tick))?;
        let standard_input = memory_file(c"wayfuzz-input")?;
        command.stdin(standard_input.try_clone()?);
        let passed =
            [their_socket.as_fd(), channel.file().as_fd(), cells.file.as_fd(), keys.aggregates.as_fd()];
        let (child, lifeline) = spawn(command, passed, &native.preload)?;
        Ok(Process {
            channel,
            cells,
            has_spoken: false,
            base: None,
            runner_status: None,
            membership: Some(native.processes.add(Pid::from_child(&child))),
            child,
            socket,
            tick,
            standard_input,
            received: Vec::new(),
            status: None,
            paddings: Vec::new(),
            _lifeline: lifeline,
        })
    }

    /// Sets how long `next_event` waits before it reports silence.
    pub fn set_tick(&mut self, tick: Duration) -> Result<()> {
        if tick != self.tick {
            self.socket.set_read_timeout(Some(tick))?;
            self.tick = tick;
        }
        Ok(())
    }

    /// Sends a message. If the process has gone, the next `next_event` says so.
    pub fn send(&mut self, message: &ToRunner) {
        let mut bytes = postcard::to_extend(message, vec![0; LENGTH_BYTES]).expect("a vector has room");
        let length = (bytes.len() - LENGTH_BYTES) as u32;
        bytes[..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
        let _ = self.socket.write_all(&bytes);
    }

    /// Waits for the next event, and meanwhile gives each unit that the target loads its place.
    pub fn next_event(&mut self, keys: &SharedKeys) -> Result<Event> {
        loop {
            let length = self.received.first_chunk().map(|length| u32::from_le_bytes(*length) as usize);
            let Some(bytes) =
                length.and_then(|length| self.received.get(LENGTH_BYTES..LENGTH_BYTES + length))
            else {
                let mut chunk = [0; PAGE];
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
            let message_end = LENGTH_BYTES + bytes.len();
            self.has_spoken = true;
            let (unit, event) = match message {
                ToEngine::Refuse(reason) => bail!("the target cannot be fuzzed: {reason}"),
                ToEngine::Load { unit } => (keys.lock().unit(unit), None),
                ToEngine::Description { unit, site_table } => {
                    (Some(keys.lock().add_unit(unit, site_table)?), None)
                }
                ToEngine::Ready(info) => {
                    let info = TargetInfo {
                        directory: self.directory(),
                        is_python: self.has_flag(runner_flag::IS_PYTHON),
                        has_sanitizer_heap: self.has_flag(runner_flag::WATCHES_QUARANTINE),
                        transport: self.transport(),
                        has_both_transports: self.has_flag(runner_flag::HAS_BOTH_TRANSPORTS),
                        ..info
                    };
                    (None, Some(Event::Ready(info)))
                }
                ToEngine::Mutate { bytes, room } => {
                    (None, Some(Event::Mutate { bytes: bytes.to_vec(), room: room as usize }))
                }
                ToEngine::Mutants(mutants) => (None, Some(Event::Mutants(mutants))),
                ToEngine::Done(done) => (None, Some(Event::Done(done))),
                ToEngine::Ended { status } => {
                    self.runner_status = Some(ExitStatus::from_raw(status));
                    (None, Some(Event::Gone))
                }
            };
            // A forked run that died while it loaded a unit leaves its question just before the runner's message.
            self.received.drain(..message_end);
            match (event, unit) {
                (Some(event), _) => return Ok(event),
                (None, Some(Unit { placement, changed, distances, padding })) => {
                    distances.iter().for_each(|(offset, bytes)| self.cells.write(*offset as usize, bytes));
                    if self.paddings.len() < GUARDED_UNITS && !padding.is_empty() {
                        self.paddings.push(padding);
                    }
                    changed.into_iter().for_each(|offset| self.cells.write(offset as usize, &[1]));
                    self.send(&ToRunner::Place(placement));
                }
                (None, None) => self.send(&ToRunner::Describe),
            }
        }
    }

    /// Whether the bytes of shared memory that the target has no business with are as they were.
    pub fn is_intact(&self) -> bool {
        let is_blank = |padding: &Range<usize>| {
            self.cells.bytes[padding.clone()].iter().fold(0, |all, byte| all | byte) == 0
        };
        self.channel.front_guard == GUARD
            && self.channel.back_guard == GUARD
            && self.paddings.iter().all(is_blank)
    }

    pub fn has_read_standard_input(&mut self) -> bool {
        self.standard_input.stream_position().is_ok_and(|position| position > 0)
    }

    /// The path of its current folder. It is empty if the process may not be looked into.
    fn directory(&self) -> Vec<u8> {
        let path = std::fs::read_link(format!("/proc/{}/cwd", self.child.id()));
        path.unwrap_or_default().into_os_string().into_encoded_bytes()
    }

    pub fn resident_bytes(&self) -> Option<u64> {
        let figures = std::fs::read_to_string(format!("/proc/{}/statm", self.child.id())).ok()?;
        Some(figures.split(' ').nth(1)?.parse::<u64>().ok()? * PAGE as u64)
    }

    /// Whether the runtime has set one of the protocol's `runner_flag`s.
    pub fn has_flag(&self, flag: u32) -> bool {
        self.channel.progress.runner_flags.load(Relaxed) & flag != 0
    }

    /// The protocol for which a server has bound its port.
    pub fn transport(&self) -> Option<Transport> {
        let flags = [(runner_flag::SERVES_TCP, Transport::Tcp), (runner_flag::SERVES_UDP, Transport::Udp)];
        flags.into_iter().find(|&(flag, _)| self.has_flag(flag)).map(|(_, transport)| transport)
    }

    pub fn id(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Whether it has been killed to let another process of the target live.
    pub fn is_evicted(&self) -> bool {
        self.membership.as_ref().is_none_or(Membership::is_evicted)
    }

    /// Whether it has exited, or its loop server's runner has. It is left unreaped, so that its number still names
    /// our group and no other.
    pub fn has_exited(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        self.runner_status.is_some() || !matches!(waitid(WaitId::Pid(self.id()), options), Ok(None))
    }

    /// Ends whatever runs the inputs, and returns its status. A loop server is spared, and anything else is not.
    pub fn end_runner(&mut self, keys: &SharedKeys) -> ExitStatus {
        if self.has_flag(runner_flag::HAS_LOOP_SERVER) && self.status.is_none() && !self.has_exited() {
            if let Some(runner) = self.runner() {
                let _ = kill_process(runner, Signal::KILL);
            }
            let began = Instant::now();
            while began.elapsed() < RUNNER_END_TIMEOUT
                && !matches!(self.next_event(keys), Ok(Event::Gone) | Err(_))
            {}
        }
        self.runner_status.unwrap_or_else(|| self.end())
    }

    /// Whether it is a loop server that waits to fork another runner.
    pub fn can_fork(&self) -> bool {
        self.runner_status.is_some() && self.status.is_none() && self.is_intact()
    }

    /// Has the loop server fork another runner, whose first event is `Ready`.
    pub fn fork_runner(&mut self) {
        self.runner_status = None;
        self.base = None;
        self.send(&ToRunner::Fork);
    }

    /// Signals the process and all that it started.
    pub fn signal(&self, signal: Signal) {
        if self.status.is_none() {
            let _ = kill_process_group(Pid::from_child(&self.child), signal);
        }
    }

    /// The process that runs the input, if the id that the target gives is that of one in our group.
    pub fn runner(&self) -> Option<Pid> {
        let runner = Pid::from_raw(self.channel.progress.pid.load(Relaxed).try_into().ok()?)?;
        if getpgid(Some(runner)) == Ok(Pid::from_child(&self.child)) { Some(runner) } else { None }
    }

    /// Kills the process and all that it started, and returns its status. One that is already exiting keeps its own.
    pub fn end(&mut self) -> ExitStatus {
        self.signal(Signal::KILL);
        self.membership = None;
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
