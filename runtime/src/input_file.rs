//! Writes each input where a program with a `main` reads it: to standard input, or to a named file.

use crate::deltas::Deltas;
use crate::link::refuse;
use crate::shared::{Bytes, Shared};
use alloc::ffi::CString;
use core::ffi::{CStr, c_int};
use wayfuzz_protocol::message::INPUT_VARIABLE;

const INPUT_FILE_MODE: libc::mode_t = 0o600;
/// The time of a file that has a base. It has another once the target has written to it, or replaced it.
const UNTOUCHED: libc::timespec = libc::timespec { tv_sec: 1_000_000_000, tv_nsec: 0 };

/// The file from which a program with a `main` reads its input.
pub enum InputFile {
    /// The engine has made standard input a file in memory.
    StandardInput,
    /// The file that `@@` stands for.
    Named(CString),
}

impl InputFile {
    pub fn from_environment() -> InputFile {
        // SAFETY: the name is a C string.
        let path = unsafe { libc::getenv(INPUT_VARIABLE.as_ptr()) };
        if path.is_null() {
            return InputFile::StandardInput;
        }
        // SAFETY: `getenv` returned a C string, which is copied at once.
        InputFile::Named(unsafe { CStr::from_ptr(path) }.into())
    }

    /// Replaces the file's contents with an input, ready to be read from the start.
    pub fn write(&self, input: &[Shared<u8>], deltas: &Deltas) {
        let fill = |fd| {
            if deltas.base().is_some() { write_changes(fd, input, deltas) } else { overwrite(fd, input) }
        };
        let is_written = match self {
            InputFile::StandardInput => {
                let fd = libc::STDIN_FILENO;
                // SAFETY: `lseek` takes only integers.
                fill(fd) && unsafe { libc::lseek(fd, 0, libc::SEEK_SET) } == 0
            }
            InputFile::Named(path) => {
                // The file is opened anew each time, since a run may have removed it.
                // SAFETY: the path is a C string.
                let fd =
                    unsafe { libc::open(path.as_ptr(), libc::O_WRONLY | libc::O_CREAT, INPUT_FILE_MODE) };
                // SAFETY: the descriptor was opened above, and is not used again.
                fill(fd) && unsafe { libc::close(fd) } == 0
            }
        };
        if !is_written {
            refuse("the input cannot be written for the target: check that the disk has room".into());
        }
    }
}

/// Makes `bytes` the whole contents of an open file, and returns whether that worked.
fn overwrite(fd: c_int, bytes: &[Shared<u8>]) -> bool {
    // SAFETY: `ftruncate` takes only integers.
    write_at(fd, bytes, 0) && unsafe { libc::ftruncate(fd, bytes.len() as i64) } == 0
}

/// Does the same for a batch of deltas, of which only the changes are written if the file still has the last one.
fn write_changes(fd: c_int, input: &[Shared<u8>], deltas: &Deltas) -> bool {
    // SAFETY: all zeros is a valid `stat`, which the call fills in.
    let is_untouched = unsafe {
        let mut file: libc::stat = core::mem::zeroed();
        libc::fstat(fd, &mut file) == 0
            && file.st_mtime == UNTOUCHED.tv_sec
            && file.st_size == input.len() as i64
    };
    let is_written = match deltas.changed() {
        Some(changed) if is_untouched => {
            changed.into_iter().all(|range| write_at(fd, &input[range.clone()], range.start))
        }
        _ => overwrite(fd, input),
    };
    // SAFETY: the call reads two times.
    unsafe { libc::futimens(fd, [UNTOUCHED; 2].as_ptr()) };
    is_written
}

fn write_at(fd: c_int, bytes: &[Shared<u8>], offset: usize) -> bool {
    // SAFETY: the pointer and length are those of `bytes`.
    unsafe { libc::pwrite(fd, bytes.start().cast(), bytes.len(), offset as i64) == bytes.len() as isize }
}
