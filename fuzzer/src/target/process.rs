//! One process of the target: how it is spoken to, watched and ended.

use super::Target;
use super::launch::{Output, command, launch};
use super::memory::{SharedChannel, SharedFile, memory_file};
use crate::keys::{Keys, Unit};
use anyhow::{Result, bail};
use std::fs::File;
use std::io::{ErrorKind, PipeWriter, Read, Seek, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, ExitStatus};
use std::sync::Mutex;
use std::time::Duration;
use wayfuzz_protocol::channel::Guard;
use wayfuzz_protocol::message::*;
use wayfuzz_protocol::unit::{PAGE, SPACE};

const GUARD: Guard = [0xa5; _];
/// Each costs a page's reading in every batch.
const GUARDED_UNITS: usize = 8;

pub enum Event {
    Ready(TargetInfo),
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
    paddings: Vec<Range<usize>>,
    _lifeline: PipeWriter,
}

impl Process {
    pub fn spawn(
        target: &Target,
        input_file: Option<&Path>,
        output: &Output,
        keys: &Mutex<Keys>,
        tick: Duration,
    ) -> Result<Process> {
        let (mut channel, cells) = (SharedChannel::new()?, SharedFile::new(c"wayfuzz-cells", SPACE)?);
        (channel.front_guard, channel.back_guard) = (GUARD, GUARD);
        channel.aims = keys.lock().unwrap().aims;
        let (socket, their_socket) = UnixStream::pair()?;
        socket.set_read_timeout(Some(tick))?;
        let standard_input = memory_file(c"wayfuzz-input")?;
        let mut command = command(target, input_file, output)?;
        command.stdin(standard_input.try_clone()?);
        let aggregates = keys.lock().unwrap().aggregates.file.as_raw_fd();
        let passed =
            [their_socket.as_raw_fd(), channel.0.file.as_raw_fd(), cells.file.as_raw_fd(), aggregates];
        let (child, lifeline) = launch(command, passed)?;
        Ok(Process {
            channel,
            cells,
            has_spoken: false,
            child,
            socket,
            standard_input,
            received: Vec::new(),
            status: None,
            paddings: Vec::new(),
            _lifeline: lifeline,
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
                (None, Some(Unit { placement, changed, distances, padding })) => {
                    distances.iter().for_each(|(offset, bytes)| self.cells.write(*offset as usize, bytes));
                    self.paddings.extend((self.paddings.len() < GUARDED_UNITS).then_some(padding));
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
            self.cells.read(padding.clone()).iter().fold(0, |all, byte| all | byte) == 0
        };
        self.channel.front_guard == GUARD
            && self.channel.back_guard == GUARD
            && self.paddings.iter().all(is_blank)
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
