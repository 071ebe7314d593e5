//! Changes bytes of a module's code. The program itself can no more write there than it could without us.

use crate::link::refuse;
use crate::shared::{self, Bytes, Shared};
use crate::support::zeroed_pages;
use crate::sync::Exclusive;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use libc::{PROT_EXEC, PROT_READ, PROT_WRITE};
use wayfuzz_protocol::unit::PAGE;

/// Whoever has made some code writable holds it. Another thread would otherwise take that right away too early.
static WRITING: Exclusive<()> = Exclusive::new(());

/// The machine code of one module, as it is mapped.
pub struct Code {
    bytes: &'static [Shared<u8>],
    /// The address of a second, writable mapping of the bytes, or zero.
    alias: AtomicUsize,
}

impl Code {
    /// # Safety
    /// The bytes must be in an executable segment that stays mapped.
    pub unsafe fn new(start: usize, length: usize) -> Code {
        // SAFETY: the caller vouches for the bytes.
        Code { bytes: unsafe { shared::slice(start as *mut u8, length) }, alias: AtomicUsize::new(0) }
    }

    pub fn bytes(&self) -> &'static [Shared<u8>] {
        self.bytes
    }

    pub fn address_of(&self, offset: u32) -> usize {
        self.bytes.start().addr() + offset as usize
    }

    /// The offset of an address, if that is in the code.
    pub fn offset_of(&self, address: usize) -> Option<u32> {
        let offset = address.wrapping_sub(self.address_of(0));
        if offset < self.bytes.len() { Some(offset as u32) } else { None }
    }

    /// Sets some bytes, each of which is given with its offset.
    pub fn write(&self, changes: impl Iterator<Item = (u32, u8)>) {
        let mut changes = changes.filter(|&(at, byte)| self.bytes[at as usize].get() != byte).peekable();
        let Some(&(first, _)) = changes.peek() else { return };
        let is_single = changes.size_hint().1 == Some(1);
        let mut write_to =
            |bytes: &[Shared<u8>]| changes.by_ref().for_each(|(at, byte)| bytes[at as usize].set(byte));
        if let alias @ 1.. = self.alias.load(Relaxed) {
            // SAFETY: `map_alias` has mapped as many bytes there, for good.
            return write_to(unsafe { shared::slice(alias as *mut u8, self.bytes.len()) });
        }
        let changed = if is_single { &self.bytes[first as usize..][..1] } else { self.bytes };
        let mut write = || {
            protect(changed, PROT_READ | PROT_WRITE | PROT_EXEC);
            write_to(self.bytes);
            protect(changed, PROT_READ | PROT_EXEC);
        };
        WRITING.with(|()| write()).unwrap_or_else(write);
    }

    /// Gives this process a copy of the code that it can change with no system call. It must have only one thread.
    pub fn map_alias(&self) {
        if self.bytes.is_empty() {
            return;
        }
        let pages = pages_of(self.bytes);
        let copy = zeroed_pages(pages.len(), libc::MAP_SHARED);
        copy.copy_from(pages);
        // SAFETY: an old size of zero asks for a second mapping of the copy, and that has the bytes which it replaces.
        let moved = unsafe {
            let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
            libc::mremap(copy.start().cast(), 0, pages.len(), flags, pages.start())
        };
        if moved != libc::MAP_FAILED {
            protect(pages, PROT_READ | PROT_EXEC);
            self.alias.store(copy.start().addr() + self.address_of(0) % PAGE, Relaxed);
        }
    }
}

/// The whole pages that some bytes are in.
fn pages_of(bytes: &'static [Shared<u8>]) -> &'static [Shared<u8>] {
    let before = bytes.start().addr() % PAGE;
    // SAFETY: memory is mapped in whole pages.
    unsafe {
        shared::slice(bytes.start().wrapping_sub(before), (before + bytes.len()).next_multiple_of(PAGE))
    }
}

fn protect(bytes: &'static [Shared<u8>], protection: i32) {
    let pages = pages_of(bytes);
    // SAFETY: the pages stay readable and executable.
    if unsafe { libc::mprotect(pages.start().cast(), pages.len(), protection) } != 0 {
        refuse(
            "this system does not let a program change its own code: allow that, as SELinux's execmod does"
                .into(),
        );
    }
}
