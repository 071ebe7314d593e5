//! Buffers that the runtime passes to the target's code.

use crate::link::refuse;
use crate::shared::{self, Shared};

/// A buffer from the target's own `malloc`, so that a sanitizer guards its ends.
pub struct TargetBuffer {
    start: *mut u8,
    length: usize,
}

impl TargetBuffer {
    #[inline(always)]
    pub fn new(length: usize) -> TargetBuffer {
        // SAFETY: `malloc` accepts any size.
        let start = unsafe { libc::malloc(length) }.cast::<u8>();
        if start.is_null() && length > 0 {
            refuse("the target has no memory left for an input: free some, or lower --max-len".into());
        }
        TargetBuffer { start, length }
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[Shared<u8>] {
        // SAFETY: the block has `length` bytes, and is freed only when `self` is dropped.
        unsafe { shared::slice(self.start, self.length) }
    }
}

impl Drop for TargetBuffer {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the block came from `malloc`, and nothing borrows it any more.
        unsafe { libc::free(self.start.cast()) };
    }
}
