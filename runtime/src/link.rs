//! The connection to the engine: a socket for messages, and the shared memory.

use crate::support::{Global, exit, map_memory, zeroed_pages};
use alloc::vec::Vec;
use core::ffi::CStr;
use core::ptr::null_mut;
use wayfuzz_protocol::channel::Channel;
use wayfuzz_protocol::message::*;
use wayfuzz_protocol::unit::SPACE;

pub struct Link {
    pub aggregates: *const u8,
    buffer: Vec<u8>,
}

static LINK: Global<Option<Option<Link>>> = Global::new(None);
static CHANNEL: Global<*mut Channel> = Global::new(null_mut());

/// `None` unless the engine started this process.
pub fn get() -> Option<&'static mut Link> {
    LINK.get().get_or_insert_with(connect).as_mut()
}

/// Exists once `get` has found an engine, or after `use_private_channel`.
#[inline(always)]
pub fn channel() -> &'static mut Channel {
    // SAFETY: any bytes are a valid channel, and the engine waits while we use it.
    unsafe { &mut **CHANNEL.get() }
}

pub fn use_private_channel() {
    *CHANNEL.get() = zeroed_pages(size_of::<Channel>()).cast();
}

fn connect() -> Option<Link> {
    // SAFETY: these are libc calls on strings that libc returned and descriptors that are ours.
    unsafe {
        let version = libc::getenv(VERSION_VARIABLE.as_ptr()).as_ref()?;
        let version = CStr::from_ptr(version).to_str().ok().and_then(|text| text.parse().ok());
        // Programs that the target starts are not the target.
        libc::unsetenv(VERSION_VARIABLE.as_ptr());
        for fd in [SOCKET_FD, CHANNEL_FD, CELLS_FD, AGGREGATES_FD] {
            if libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) < 0 {
                return None;
            }
        }
        let mut link = Link { aggregates: core::ptr::null(), buffer: Vec::new() };
        if version != Some(wayfuzz_protocol::VERSION) {
            link.send(&ToEngine::Refuse(
                "another release of wayfuzz built it; rebuild it with this one".into(),
            ));
            exit(2);
        }
        let writable = libc::PROT_READ | libc::PROT_WRITE;
        *CHANNEL.get() = map_memory(null_mut(), size_of::<Channel>(), writable, CHANNEL_FD, 0).cast();
        link.aggregates = map_memory(null_mut(), SPACE, libc::PROT_READ, AGGREGATES_FD, 0);
        Some(link)
    }
}

impl Link {
    /// The process ends if the engine has gone.
    pub fn send(&mut self, message: &ToEngine) {
        let mut buffer = core::mem::take(&mut self.buffer);
        buffer.clear();
        buffer.extend([0; 4]);
        self.buffer = postcard::to_extend(message, buffer).unwrap_or_else(|_| exit(2));
        let length = self.buffer.len() as u32 - 4;
        self.buffer[..4].copy_from_slice(&length.to_le_bytes());
        let mut rest = &self.buffer[..];
        while !rest.is_empty() {
            // SAFETY: the pointer and length are a slice's.
            let sent = transfer(|| unsafe {
                libc::send(SOCKET_FD, rest.as_ptr().cast(), rest.len(), libc::MSG_NOSIGNAL)
            });
            rest = &rest[sent..];
        }
    }

    /// The engine sends one message and then waits, so a read never takes part of the next.
    pub fn receive(&mut self) -> ToRunner {
        let (mut filled, mut wanted) = (0, 4);
        while filled < wanted {
            self.buffer.resize(wanted.max(256), 0);
            let room = &mut self.buffer[filled..];
            // SAFETY: the pointer and length are a slice's.
            filled += transfer(|| unsafe { libc::recv(SOCKET_FD, room.as_mut_ptr().cast(), room.len(), 0) });
            if let Some(length) = self.buffer[..filled].first_chunk() {
                wanted = 4 + u32::from_le_bytes(*length) as usize;
            }
        }
        postcard::from_bytes(&self.buffer[4..wanted]).unwrap_or_else(|_| exit(2))
    }
}

fn transfer(mut call: impl FnMut() -> isize) -> usize {
    loop {
        match call() {
            bytes @ 1.. => return bytes as usize,
            // SAFETY: errno's address is always valid.
            -1 if unsafe { *libc::__errno_location() } == libc::EINTR => {}
            _ => exit(0),
        }
    }
}
