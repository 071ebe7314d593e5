//! Memory shared with targets. It has no name, so nothing of it outlives the processes.
//!
//! A target may change these bytes at any time. Every bit pattern is valid for the types read
//! here, and callers check values, so the worst that it can do is feed us wrong numbers.

use anyhow::{Context, Result};
use memmap2::MmapMut;
use std::ffi::CStr;
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use wayfuzz_protocol::channel::Channel;

pub fn memory_file(name: &CStr) -> Result<File> {
    // SAFETY: the name is a C string, and a descriptor that it returns is ours.
    let file = unsafe {
        let fd = libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING);
        (fd >= 0).then(|| File::from_raw_fd(fd)).ok_or_else(std::io::Error::last_os_error)
    };
    file.context("cannot make shared memory; raise `ulimit -n`")
}

/// Only the pages in use take memory. Sealed, since a target that shrank it would crash us.
pub fn fixed_size_file(name: &CStr, size: usize) -> Result<File> {
    let file = memory_file(name)?;
    file.set_len(size as u64).context("cannot size shared memory; raise `ulimit -f`")?;
    seal(&file, libc::F_SEAL_SHRINK | libc::F_SEAL_GROW);
    Ok(file)
}

fn seal(file: &File, seals: i32) {
    // SAFETY: the descriptor is open.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals) };
}

pub struct SharedFile {
    pub file: File,
    bytes: MmapMut,
}

impl SharedFile {
    pub fn new(name: &CStr, size: usize) -> Result<SharedFile> {
        let file = fixed_size_file(name, size)?;
        // SAFETY: see the module's documentation.
        let bytes =
            unsafe { MmapMut::map_mut(&file) }.context("cannot map shared memory; raise `ulimit -v`")?;
        Ok(SharedFile { file, bytes })
    }

    pub fn read_only_to_others(name: &CStr, size: usize) -> Result<SharedFile> {
        SharedFile::new(name, size).inspect(|shared| seal(&shared.file, libc::F_SEAL_FUTURE_WRITE))
    }

    #[inline]
    pub fn read(&self, range: Range<usize>) -> &[u8] {
        &self.bytes[range]
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.bytes[offset..offset + bytes.len()].copy_from_slice(bytes);
    }
}

pub struct SharedChannel(pub SharedFile);

impl SharedChannel {
    pub fn new() -> Result<SharedChannel> {
        SharedFile::new(c"wayfuzz-channel", size_of::<Channel>()).map(SharedChannel)
    }
}

impl std::ops::Deref for SharedChannel {
    type Target = Channel;

    fn deref(&self) -> &Channel {
        // SAFETY: the mapping is page-aligned and of a channel's size.
        unsafe { &*self.0.bytes.as_ptr().cast() }
    }
}

impl std::ops::DerefMut for SharedChannel {
    fn deref_mut(&mut self) -> &mut Channel {
        // SAFETY: as above.
        unsafe { &mut *self.0.bytes.as_mut_ptr().cast() }
    }
}
