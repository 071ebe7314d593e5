//! Writes each input where a program with a `main` reads it: to standard input, or to a named file.

use crate::link::refuse;
use crate::shared::{Bytes, Shared};
use alloc::ffi::CString;
use core::ffi::{CStr, c_int};
use wayfuzz_protocol::message::INPUT_VARIABLE;

const INPUT_FILE_MODE: libc::mode_t = 0o600;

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
    pub fn write(&self, input: &[Shared<u8>]) {
        let is_written = match self {
            InputFile::StandardInput => {
                let fd = libc::STDIN_FILENO;
                // SAFETY: `lseek` takes only integers.
                overwrite(fd, input) && unsafe { libc::lseek(fd, 0, libc::SEEK_SET) } == 0
            }
            InputFile::Named(path) => {
                // The file is opened anew each time, since a run may have removed it.
                // SAFETY: the path is a C string.
                let fd =
                    unsafe { libc::open(path.as_ptr(), libc::O_WRONLY | libc::O_CREAT, INPUT_FILE_MODE) };
                // SAFETY: the descriptor was opened above, and is not used again.
                overwrite(fd, input) && unsafe { libc::close(fd) } == 0
            }
        };
        if !is_written {
            refuse("the input cannot be written for the target: check that the disk has room".into());
        }
    }
}

/// Makes `bytes` the whole contents of an open file, and returns whether that worked.
fn overwrite(fd: c_int, bytes: &[Shared<u8>]) -> bool {
    // SAFETY: the pointer and length are those of `bytes`, and `ftruncate` takes only integers.
    unsafe {
        libc::pwrite(fd, bytes.start().cast(), bytes.len(), 0) == bytes.len() as isize
            && libc::ftruncate(fd, bytes.len() as i64) == 0
    }
}
