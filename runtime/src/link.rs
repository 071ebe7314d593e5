//! The connection to the engine, and the messages on its socket.
//!
//! The engine answers one message at a time, and any thread or forked child may need to ask it
//! something, since any of them may load a library. A mutex that they all share keeps each message
//! and its answer together. The runner takes it once for each batch, and holds it until the next
//! batch arrives, because the engine does not read the socket in between. None of the target's code
//! is called while it is held.

use crate::channel;
use crate::shared::{Bytes, Shared};
use crate::support::{ERROR_EXIT, exit, map_file, print_error, was_interrupted, zeroed_pages};
use crate::sync::{AtomicRef, Exclusive, leak};
use alloc::{string::String, vec::Vec};
use core::ffi::CStr;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use wayfuzz_protocol::message::*;
use wayfuzz_protocol::unit::SPACE;

/// The size of the length that comes before each message.
const HEADER_BYTES: usize = size_of::<u32>();
/// Enough for a usual answer to arrive in one system call.
const FIRST_READ_BYTES: usize = 256;

/// The connection to the engine that started this process.
pub struct Link {
    /// Every key's aggregate, at the key's offset. The mapping is read-only.
    pub aggregates: &'static [Shared<u8>],
    socket: &'static SocketState,
}

/// The state of the socket. It is in a page that forked children share, as they do the socket.
#[repr(C)]
struct SocketState {
    mutex: Shared<libc::pthread_mutex_t>,
    /// Non-zero once the engine's answers cannot be relied on.
    is_closed: Shared<u8>,
}

/// Empty until the first call of `get`.
static LINK: AtomicRef<Option<Link>> = AtomicRef::empty();

/// Returns the connection, or `None` unless the engine started this process.
#[inline(always)]
pub fn get() -> Option<&'static Link> {
    LINK.get().or_else(connect_once)?.as_ref()
}

/// Ends the process with an error message, which is also sent to the engine if there is one.
pub fn refuse(reason: String) -> ! {
    print_error(&alloc::format!("wayfuzz: {reason}\n"));
    match get() {
        Some(link) => link.refuse(reason),
        None => exit(ERROR_EXIT),
    }
}

#[cold]
fn connect_once() -> Option<&'static Option<Link>> {
    static CONNECTING: Exclusive<()> = Exclusive::new(());
    CONNECTING.with(|()| {
        if LINK.get().is_none() {
            LINK.set(leak(connect()));
        }
    });
    LINK.get()
}

fn connect() -> Option<Link> {
    // SAFETY: the name is a C string, and `getenv` returns null or another.
    let version = unsafe { CStr::from_ptr(libc::getenv(VERSION_VARIABLE.as_ptr()).as_ref()?) };
    let version = version.to_str().ok().and_then(|text| text.parse().ok());
    // Programs that the target starts must not take themselves for the target.
    // SAFETY: the name is a C string, and the variable's text is not used again.
    unsafe { libc::unsetenv(VERSION_VARIABLE.as_ptr()) };
    for fd in [SOCKET_FD, CHANNEL_FD, CELLS_FD, AGGREGATES_FD] {
        // SAFETY: `F_SETFD` takes an integer, and fails harmlessly on a descriptor that is not open.
        if unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) } < 0 {
            return None;
        }
    }
    if version != Some(wayfuzz_protocol::VERSION) {
        let reason = "another release of wayfuzz built it; rebuild it with this one";
        send(&ToEngine::Refuse(reason.into()), &mut Vec::new());
        exit(ERROR_EXIT);
    }
    channel::map_from_engine();
    Some(Link { aggregates: map_file(AGGREGATES_FD, SPACE, libc::PROT_READ), socket: SocketState::new() })
}

impl SocketState {
    fn new() -> &'static SocketState {
        let page = zeroed_pages(size_of::<SocketState>(), libc::MAP_SHARED);
        // SAFETY: the page is aligned, large enough and never unmapped, and zeros are valid for both fields.
        let state = unsafe { &*page.start().cast::<SocketState>() };
        let mut attributes = MaybeUninit::uninit();
        let attributes = attributes.as_mut_ptr();
        // SAFETY: the first call initialises the attributes, and nobody else has seen the mutex yet.
        unsafe {
            libc::pthread_mutexattr_init(attributes);
            libc::pthread_mutexattr_setpshared(attributes, libc::PTHREAD_PROCESS_SHARED);
            // Locking fails, and does not block, if the owner has died or is the caller itself.
            libc::pthread_mutexattr_setrobust(attributes, libc::PTHREAD_MUTEX_ROBUST);
            libc::pthread_mutexattr_settype(attributes, libc::PTHREAD_MUTEX_ERRORCHECK);
            libc::pthread_mutex_init(state.mutex.as_ptr(), attributes);
        }
        state
    }
}

impl Link {
    /// Waits for sole use of the socket. Returns `None` in a signal handler whose thread already has it.
    pub fn lock(&self) -> Option<Socket> {
        let state = self.socket;
        // SAFETY: `SocketState::new` initialised the mutex, which never moves.
        match unsafe { libc::pthread_mutex_lock(state.mutex.as_ptr()) } {
            0 => {}
            libc::EOWNERDEAD => {
                // A forked child died while it waited for an answer, which the next reader would get.
                state.is_closed.set(1);
                // SAFETY: `EOWNERDEAD` means that this thread holds the mutex.
                unsafe { libc::pthread_mutex_consistent(state.mutex.as_ptr()) };
            }
            _ => return None,
        }
        Some(Socket { state, stays_on_thread: PhantomData })
    }

    /// Takes the socket over from a child that has ended, whatever that was doing with it.
    pub fn take_back(&self) -> Option<Socket> {
        let socket = self.lock()?;
        socket.state.is_closed.set(0);
        Some(socket)
    }

    /// Tells the engine why the target cannot be fuzzed, and ends the process.
    fn refuse(&self, reason: String) -> ! {
        let _socket = self.lock();
        send(&ToEngine::Refuse(reason), &mut Vec::new());
        exit(ERROR_EXIT)
    }
}

/// Sole use of the socket, until this is dropped.
pub struct Socket {
    state: &'static SocketState,
    /// A mutex must be unlocked by the thread that locked it.
    stays_on_thread: PhantomData<*const ()>,
}

impl Socket {
    /// Sends a message and waits for the answer. `buffer` is scratch space. The process ends if the
    /// engine has gone.
    pub fn ask(&mut self, message: &ToEngine, buffer: &mut Vec<u8>) -> ToRunner {
        send(message, buffer);
        receive(buffer)
    }

    /// Whether answers cannot be relied on: the engine has told us to exit, or an asker has died.
    pub fn is_closed(&self) -> bool {
        self.state.is_closed.get() != 0
    }

    pub fn close(&mut self) {
        self.state.is_closed.set(1);
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // SAFETY: a `Socket` exists only on the thread that holds the mutex.
        unsafe { libc::pthread_mutex_unlock(self.state.mutex.as_ptr()) };
    }
}

fn send(message: &ToEngine, buffer: &mut Vec<u8>) {
    buffer.clear();
    buffer.extend([0; HEADER_BYTES]);
    *buffer = postcard::to_extend(message, core::mem::take(buffer)).unwrap_or_else(|_| exit(ERROR_EXIT));
    let length = (buffer.len() - HEADER_BYTES) as u32;
    buffer[..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
    let mut rest = &buffer[..];
    while !rest.is_empty() {
        let sent = transfer(|| {
            // SAFETY: the pointer and length are those of `rest`.
            unsafe { libc::send(SOCKET_FD, rest.as_ptr().cast(), rest.len(), libc::MSG_NOSIGNAL) }
        });
        rest = &rest[sent..];
    }
}

/// Reads one message. The engine then waits for ours, so a read never takes part of the next.
fn receive(buffer: &mut Vec<u8>) -> ToRunner {
    let mut filled = 0;
    let mut wanted = HEADER_BYTES;
    while filled < wanted {
        buffer.resize(wanted.max(FIRST_READ_BYTES), 0);
        let unfilled = &mut buffer[filled..];
        filled += transfer(|| {
            // SAFETY: the pointer and length are those of `unfilled`.
            unsafe { libc::recv(SOCKET_FD, unfilled.as_mut_ptr().cast(), unfilled.len(), 0) }
        });
        if let Some(length) = buffer[..filled].first_chunk() {
            wanted = HEADER_BYTES + u32::from_le_bytes(*length) as usize;
        }
    }
    postcard::from_bytes(&buffer[HEADER_BYTES..wanted]).unwrap_or_else(|_| exit(ERROR_EXIT))
}

/// Repeats a `send` or `recv` that a signal interrupts, and returns how many bytes it moved.
/// Any other failure means that the engine has gone, and ends the process.
fn transfer(mut call: impl FnMut() -> isize) -> usize {
    loop {
        match call() {
            bytes @ 1.. => return bytes as usize,
            -1 if was_interrupted() => {}
            _ => exit(0),
        }
    }
}
