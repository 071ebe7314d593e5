//! Shows what a target prints on our standard error, with its terminal escapes made harmless.

use anyhow::Result;
use std::fs::File;
use std::io::{PipeReader, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;
use wayfuzz_core::text::printable_bytes;

/// The time between looks at the pipe.
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// A thread that copies from a pipe. When it is dropped, all that has been written to the pipe is shown.
pub struct Relay {
    /// Dropping it ends the thread. The end of the pipe cannot, since a child of the target may keep that open.
    running: Option<Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Relay {
    /// Starts the thread. Also returns the end of the pipe that the target is to write to.
    pub fn start() -> Result<(Relay, File)> {
        let (reader, writer) = std::io::pipe()?;
        let (running, ended) = channel();
        let thread = std::thread::Builder::new().spawn(move || {
            let mut pending = Vec::new();
            while ended.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                read_waiting(&reader, &mut pending);
                let whole = pending.len() - unfinished_character(&pending);
                show(pending.drain(..whole).as_slice());
            }
            read_waiting(&reader, &mut pending);
            show(&pending);
        })?;
        Ok((Relay { running: Some(running), thread: Some(thread) }, OwnedFd::from(writer).into()))
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.running = None;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// Appends the bytes that are in the pipe now, and does not wait for more.
fn read_waiting(pipe: &PipeReader, bytes: &mut Vec<u8>) {
    let _ = pipe.take(rustix::io::ioctl_fionread(pipe).unwrap_or(0)).read_to_end(bytes);
}

/// The number of bytes at the end that may be the start of a character in UTF-8.
fn unfinished_character(bytes: &[u8]) -> usize {
    bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len())
}

fn show(bytes: &[u8]) {
    let _ = std::io::stderr().write_all(printable_bytes(bytes).as_bytes());
}
