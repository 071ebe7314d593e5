//! Memory shared with targets. It has no name, so nothing of it outlives the processes.
//!
//! A target may change these bytes at any time. Every bit pattern is valid for the types read
//! here, and callers check values, so the worst that it can do is feed us wrong numbers.

use anyhow::{Context, Result};
use memmap2::MmapMut;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use std::ffi::CStr;
use std::fs::File;
use wayfuzz_protocol::channel::Channel;

/// An empty file that exists only in memory.
pub fn memory_file(name: &CStr) -> Result<File> {
    let file = memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING);
    let file = file.map(File::from).context("cannot make shared memory; raise `ulimit -n`")?;
    // It starts out executable, and a target may treat such an input in another way than a saved one.
    rustix::fs::fchmod(&file, rustix::fs::Mode::from_raw_mode(0o666))?;
    Ok(file)
}

/// A file in memory whose size is sealed, since a target that shrank it would crash us. Only the pages in use take memory.
pub fn fixed_size_file(name: &CStr, size: usize) -> Result<File> {
    let file = memory_file(name)?;
    file.set_len(size as u64).context("cannot size shared memory; raise `ulimit -f`")?;
    // A kernel that lacks a seal leaves us less protected, but able to work.
    let _ = fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW);
    Ok(file)
}

/// A file in memory, and our mapping of it.
pub struct SharedFile {
    pub file: File,
    pub bytes: MmapMut,
}

impl SharedFile {
    pub fn new(name: &CStr, size: usize) -> Result<SharedFile> {
        let file = fixed_size_file(name, size)?;
        // SAFETY: the file cannot shrink, and whatever a target writes to it is valid as bytes.
        let bytes =
            unsafe { MmapMut::map_mut(&file) }.context("cannot map shared memory; raise `ulimit -v`")?;
        Ok(SharedFile { file, bytes })
    }

    /// One that can be written only through our mapping.
    pub fn read_only_to_others(name: &CStr, size: usize) -> Result<SharedFile> {
        let shared = SharedFile::new(name, size)?;
        let _ = fcntl_add_seals(&shared.file, SealFlags::FUTURE_WRITE);
        Ok(shared)
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.bytes[offset..offset + bytes.len()].copy_from_slice(bytes);
    }
}

/// The `Channel` that we share with one process of a target.
pub struct SharedChannel {
    memory: SharedFile,
}

impl SharedChannel {
    pub fn new() -> Result<SharedChannel> {
        Ok(SharedChannel { memory: SharedFile::new(c"wayfuzz-channel", size_of::<Channel>())? })
    }

    pub fn file(&self) -> &File {
        &self.memory.file
    }
}

impl std::ops::Deref for SharedChannel {
    type Target = Channel;

    fn deref(&self) -> &Channel {
        // SAFETY: the mapping is page-aligned and of a channel's size, and any bytes are a valid channel.
        unsafe { &*self.memory.bytes.as_ptr().cast() }
    }
}

impl std::ops::DerefMut for SharedChannel {
    fn deref_mut(&mut self) -> &mut Channel {
        // SAFETY: the mapping holds a valid channel, and borrowing `self` mutably excludes our other references to it.
        unsafe { &mut *self.memory.bytes.as_mut_ptr().cast() }
    }
}
