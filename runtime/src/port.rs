//! The sockets that stand in for the server's port, and what all of its processes share with the client.

use crate::channel::set_runner_flag;
use crate::link::{self, refuse};
use crate::raw_calls::Descriptor;
use crate::shared::Bytes;
use crate::support::{process_id, zeroed_pages};
use crate::sync::{AtomicRef, leak};
use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering::Relaxed};
use wayfuzz_protocol::channel::{MAX_FORKS, runner_flag};
use wayfuzz_protocol::message::FIRST_CLIENT_FD;

static PORT: AtomicRef<Port> = AtomicRef::empty();

/// A server's port.
pub struct Port {
    /// The server's end and the client's. Over the first pair the client sends the server's end of each connection.
    connections: [Descriptor; 2],
    datagrams: [Descriptor; 2],
    /// The folder /proc, which a server may shut itself out of.
    pub proc: Descriptor,
    pub state: &'static SharedState,
}

/// It is in memory that forks share.
pub struct SharedState {
    pub is_udp: AtomicBool,
    /// Whether some process has become the fork server.
    has_fork_server: AtomicBool,
    /// Whether the server has got through its start-up in this run.
    pub is_listening: AtomicBool,
    /// Whether the run is over, and its process is only to call the domains' hooks.
    pub is_over: AtomicBool,
    /// The signal of which one of the run's processes has died.
    pub deadly_signal: AtomicI32,
    /// How many sockets a UDP server has passed to the client, which that has yet to take.
    new_sockets: AtomicUsize,
    /// The processes that the run has forked.
    pub child_count: AtomicUsize,
    pub children: [AtomicI32; MAX_FORKS as usize],
}

impl Port {
    /// Returns `None` unless the target is fuzzed as a server.
    pub fn get() -> Option<&'static Port> {
        PORT.get()
    }

    /// Whether the client has ended the run.
    pub fn is_run_over(&self) -> bool {
        self.state.is_over.load(Relaxed)
    }

    /// Notes that the server waits for a client. Returns whether it is the first of its processes to do so.
    pub fn start_listening(&self) -> bool {
        self.state.is_listening.store(true, Relaxed);
        !self.state.has_fork_server.swap(true, Relaxed)
    }

    /// The client's end of a socket that a UDP server has begun to answer from.
    pub fn take_new_socket(&self) -> Option<Descriptor> {
        self.state.new_sockets.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)).ok()?;
        self.connections[1].receive_descriptor()
    }

    pub fn ends(&self) -> &[Descriptor; 2] {
        if self.state.is_udp.load(Relaxed) { &self.datagrams } else { &self.connections }
    }
}

/// Makes the port's sockets. network.c calls it before the program starts. Returns false if there is no engine.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_open_port() -> bool {
    if link::get().is_none() {
        return false;
    }
    let mut numbers = FIRST_CLIENT_FD..;
    let mut keep = |opened: Descriptor| opened.moved_to(numbers.next().unwrap_or_default());
    let connections = Descriptor::pair(libc::SOCK_STREAM).map(|ends| ends.map(&mut keep));
    let datagrams = Descriptor::pair(libc::SOCK_DGRAM).map(|ends| ends.map(&mut keep));
    let proc = Descriptor::open(libc::AT_FDCWD, c"/proc").map(keep);
    let (Some(connections), Some(datagrams), Some(proc)) = (connections, datagrams, proc) else {
        refuse("--socket needs local sockets and /proc: allow both".into())
    };
    // SAFETY: the pages are aligned, large enough and never unmapped, and zeros are valid for all the fields.
    let state = unsafe { &*zeroed_pages(size_of::<SharedState>(), libc::MAP_SHARED).start().cast() };
    PORT.set(leak(Port { connections, datagrams, proc, state }));
    true
}

/// Returns the descriptor that stands in for the port, which the server has bound for that protocol.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_bind_port(is_udp: bool) -> c_int {
    let Some(port) = Port::get() else { return -1 };
    port.state.is_udp.store(is_udp, Relaxed);
    set_runner_flag(if is_udp { runner_flag::SERVES_UDP } else { runner_flag::SERVES_TCP });
    port.ends()[0].0
}

/// Returns a new socket that leads to the client, for a UDP server that answers from another socket than its port.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_connect_to_client() -> c_int {
    let Some((port, [servers, clients])) = Port::get().zip(Descriptor::pair(libc::SOCK_DGRAM)) else {
        return -1;
    };
    port.connections[0].send_descriptor(clients);
    port.state.new_sockets.fetch_add(1, Relaxed);
    core::mem::ManuallyDrop::new(servers).0
}

/// Notes that the server has bound the port for the other protocol too.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_note_both_transports() {
    set_runner_flag(runner_flag::HAS_BOTH_TRANSPORTS);
}

/// Tells the client of this process, which a run has just forked.
pub fn note_child() {
    if let Some(Port { state, .. }) = Port::get()
        && let Some(slot) = state.children.get(state.child_count.fetch_add(1, Relaxed))
    {
        slot.store(process_id(), Relaxed);
    }
}

/// Tells the client which signal this process dies of. It gets no wait status of one that the server has forked.
pub fn note_death(signal: c_int) {
    Port::get().inspect(|port| port.state.deadly_signal.store(signal, Relaxed));
}
