//! Sends one input's messages to a forked run of the server, and hands its replies to the domains.

use super::tasks::{Server, Tasks};
use crate::channel::{progress, set_runner_flag};
use crate::port::Port;
use crate::raw_calls::{self, Descriptor, Transfer};
use crate::run;
use crate::shared::{Bytes, Shared};
use crate::support::wait_for;
use crate::sync::AppendOnly;
use alloc::{vec, vec::Vec};
use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::{cause, runner_flag};
use wayfuzz_protocol::message::{CHANNEL_FD, SAMPLE_SIGNAL};
use wayfuzz_protocol::messages;

/// The most bytes of a reply that a domain is shown. No datagram has more.
const LONGEST_REPLY: usize = 64 << 10;
const LONGEST_DATAGRAM: usize = 65_507;
/// A server that drops a client for a bad message would otherwise spend a long input on refusing one after another.
const MOST_CONNECTIONS: usize = 8;
/// The client looks at a busy server without a break for this long. After that it pauses for a part of the time that
/// it has waited, up to a limit.
const EAGER_NANOSECONDS: u64 = 500_000;
const PAUSE_DIVISOR: u64 = 16;
const LONGEST_PAUSE_NANOSECONDS: u64 = 1_000_000;
/// How long a task that has gone to sleep is waited for, while another is ready for more input.
const SLEEPER_NANOSECONDS: u64 = 50_000_000;

type ReplyHook = extern "C" fn(bytes: *const u8, length: usize);

static REPLY_HOOKS: AppendOnly<ReplyHook> = AppendOnly::new();

/// Implements `DSF_ON_REPLY`.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_on_reply(hook: ReplyHook) {
    REPLY_HOOKS.push(hook);
}

/// The run is over before its last message. The number is its wait status.
struct Ended(c_int);

/// The client's state in one run. Its buffers serve for all runs.
pub struct Session {
    port: &'static Port,
    /// The flags of the server's end of the port, which a run may change.
    flags: c_int,
    input: Vec<u8>,
    chunk: Vec<u8>,
    /// What the server has sent over TCP since the last message.
    reply: Vec<u8>,
    /// Over UDP it leads to the last socket, other than the port, that the server has answered from.
    connection: Option<Descriptor>,
    has_sent_all: bool,
    /// The files that the server had opened for reading when it was forked, with the offsets that all runs share.
    open_files: Vec<(c_int, i64)>,
}

impl Session {
    pub fn new(port: &'static Port) -> Session {
        // SAFETY: both calls take only integers. A server that has changed its user would hide its runs' files in /proc.
        let flags = unsafe {
            libc::prctl(libc::PR_SET_DUMPABLE, 1);
            libc::fcntl(port.ends()[0].0, libc::F_GETFL)
        };
        Session {
            port,
            flags,
            input: Vec::new(),
            chunk: vec![0; LONGEST_REPLY],
            reply: Vec::new(),
            connection: None,
            has_sent_all: false,
            open_files: (3..CHANNEL_FD).filter_map(|fd| Some((fd, raw_calls::reading_offset(fd)?))).collect(),
        }
    }

    /// Undoes what the last run has left in the port. `is_listening` says whether the next one is past its start-up.
    pub fn prepare(&mut self, is_listening: bool) {
        let state = self.port.state;
        state.is_listening.store(is_listening, Relaxed);
        state.is_over.store(false, Relaxed);
        state.deadly_signal.store(libc::SIGABRT, Relaxed);
        let children = state.child_count.swap(0, Relaxed);
        state.children.iter().take(children).for_each(|slot| slot.store(0, Relaxed));
        progress().messages.store(0, Relaxed);
        self.has_sent_all = false;
        while self.port.take_new_socket().is_some() {}
        self.open_files.iter().for_each(|&(fd, offset)| raw_calls::seek(fd, offset));
        for end in self.port.ends() {
            while let Transfer::Bytes(_) = end.receive(&mut self.chunk) {}
        }
        // SAFETY: `F_SETFL` takes an integer.
        unsafe { libc::fcntl(self.port.ends()[0].0, libc::F_SETFL, self.flags) };
    }

    /// Has the run take an input, and ends it. Returns its wait status, which is zero if it was still serving.
    pub fn run(&mut self, process: libc::pid_t, input: &[Shared<u8>]) -> c_int {
        if !REPLY_HOOKS.is_empty() {
            run::call_start_hooks();
        }
        let mut copy = core::mem::take(&mut self.input);
        input.read_into(&mut copy);
        let sent = self.send_all(&copy, &mut Tasks::of(process, self.port), process);
        self.input = copy;
        self.receive();
        self.end_reply();
        let status = match sent {
            Ok(()) => self.end(process),
            Err(Ended(status)) => {
                if libc::WIFEXITED(status) && !has_died() {
                    set_runner_flag(runner_flag::SERVER_HAS_EXITED);
                }
                status
            }
        };
        // Had it been closed earlier, a server that writes to it would have died of SIGPIPE.
        self.connection = None;
        status
    }

    fn is_udp(&self) -> bool {
        self.port.state.is_udp.load(Relaxed)
    }

    fn send_all(&mut self, input: &[u8], tasks: &mut Tasks, process: libc::pid_t) -> Result<(), Ended> {
        let mut settle = |session: &mut Session| session.await_server(tasks, process);
        settle(self)?;
        if !self.is_udp() {
            self.connect();
            settle(self)?;
        }
        let mut connections = 1;
        for message in messages::split(input) {
            if has_died() {
                return Ok(());
            }
            progress().messages.fetch_add(1, Relaxed);
            if self.is_udp() {
                let datagram = &message[..message.len().min(LONGEST_DATAGRAM)];
                if let Some(Transfer::Bytes(_)) = self.connection.as_ref().map(|it| it.send(datagram)) {
                    settle(self)?;
                    if !self.connection.as_ref().is_some_and(is_unread) {
                        continue;
                    }
                }
                // The server has closed its other socket, or only sends from it.
                self.port.ends()[1].send(datagram);
                settle(self)?;
                continue;
            }
            if self.connection.is_none() {
                if connections == MOST_CONNECTIONS {
                    break;
                }
                connections += 1;
                self.connect();
                settle(self)?;
            }
            // What does not fit once the server waits again is dropped, since the server is not reading it.
            let mut rest = message;
            while let Some(Transfer::Bytes(sent @ 1..)) = self.connection.as_ref().map(|it| it.send(rest)) {
                rest = &rest[sent..];
                settle(self)?;
                if rest.is_empty() {
                    break;
                }
            }
        }
        self.has_sent_all = true;
        if self.is_udp() {
            self.connection = None;
        } else if let Some(connection) = &self.connection {
            connection.end_sending();
            settle(self)?;
        }
        Ok(())
    }

    fn connect(&mut self) {
        self.connection = Descriptor::pair(libc::SOCK_STREAM).map(|[servers, ours]| {
            self.port.ends()[1].send_descriptor(servers);
            ours
        });
    }

    /// Waits until the server has done all that it will without more input. It is the engine that ends a hang.
    fn await_server(&mut self, tasks: &mut Tasks, process: libc::pid_t) -> Result<(), Ended> {
        let began = raw_calls::clock(libc::CLOCK_MONOTONIC);
        let mut waited = 0;
        loop {
            let pause = (waited / PAUSE_DIVISOR).min(LONGEST_PAUSE_NANOSECONDS);
            raw_calls::pause(if waited < EAGER_NANOSECONDS { 0 } else { pause });
            // Making room for more replies may wake the server, so they are read before it is looked at.
            self.receive();
            let is_done = self.port.state.is_listening.load(Relaxed)
                && match tasks.look() {
                    Server::Waiting => true,
                    // A connection that stays open after the client's end has a thread that is deadlocked.
                    Server::Locked => !self.has_sent_all || self.connection.is_none(),
                    Server::Sleeping => waited >= SLEEPER_NANOSECONDS,
                    // It may have woken, and taken the input, since it was looked at.
                    Server::Polling => !self.has_unread_input() && matches!(tasks.look(), Server::Polling),
                    Server::Busy => false,
                };
            if is_done && !self.receive() {
                self.end_reply();
                return Ok(());
            }
            if let Some(status) = raw_calls::status_of(process) {
                return Err(Ended(status));
            }
            waited = raw_calls::clock(libc::CLOCK_MONOTONIC) - began;
        }
    }

    /// Whether the server has yet to take a connection, or a message.
    fn has_unread_input(&self) -> bool {
        is_unread(&self.port.ends()[1]) || self.connection.as_ref().is_some_and(is_unread)
    }

    /// Reads what the server has sent, and returns whether there was any.
    fn receive(&mut self) -> bool {
        if self.is_udp() {
            return self.receive_datagrams();
        }
        let mut has_any = false;
        while let Some(end) = &self.connection {
            match end.receive(&mut self.chunk) {
                Transfer::Bytes(length @ 1..) => {
                    self.reply.extend(&self.chunk[..length.min(LONGEST_REPLY - self.reply.len())]);
                }
                Transfer::WouldBlock => break,
                _ => self.connection = None,
            }
            has_any = true;
        }
        has_any
    }

    fn receive_datagrams(&mut self) -> bool {
        let mut has_any = false;
        loop {
            for end in self.connection.iter().chain([&self.port.ends()[1]]) {
                while let Transfer::Bytes(length) = end.receive(&mut self.chunk) {
                    show_reply(&self.chunk[..length]);
                    has_any = true;
                }
            }
            let Some(new) = self.port.take_new_socket() else { return has_any };
            self.connection = Some(new);
        }
    }

    fn end_reply(&mut self) {
        if !self.reply.is_empty() {
            show_reply(&self.reply);
            self.reply.clear();
        }
    }

    fn end(&self, process: libc::pid_t) -> c_int {
        self.port.state.is_over.store(true, Relaxed);
        raw_calls::signal(process, if run::has_end_hooks() { SAMPLE_SIGNAL } else { libc::SIGKILL });
        wait_for(process);
        if has_died() { self.port.state.deadly_signal.load(Relaxed) } else { 0 }
    }
}

/// Whether the other end has yet to read something that was sent from this one.
fn is_unread(end: &Descriptor) -> bool {
    let mut bytes: c_int = 0;
    // SAFETY: the request writes one integer.
    unsafe { libc::syscall(libc::SYS_ioctl, end.0, libc::TIOCOUTQ, &raw mut bytes) };
    bytes > 0
}

/// Whether one of the run's processes has recorded its death.
fn has_died() -> bool {
    progress().cause.load(Relaxed) != cause::NONE
}

fn show_reply(reply: &[u8]) {
    REPLY_HOOKS.iter().for_each(|hook| hook(reply.as_ptr(), reply.len()));
}
