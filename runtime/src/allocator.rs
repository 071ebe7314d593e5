//! The global allocator of the Rust code that is linked into targets. The Python package's module has this file too.

use core::alloc::{GlobalAlloc, Layout};

unsafe extern "C" {
    fn wayfuzz_libc_malloc(size: usize) -> *mut u8;
    fn wayfuzz_libc_realloc(old: *mut u8, size: usize) -> *mut u8;
    fn wayfuzz_libc_free(old: *mut u8);
}

/// An allocator that calls glibc directly, so that neither a domain nor a sanitizer sees our requests.
struct Glibc;

// SAFETY: glibc aligns to 16 bytes, and we allocate nothing that needs more.
unsafe impl GlobalAlloc for Glibc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `malloc` accepts any size.
        unsafe { wayfuzz_libc_malloc(layout.size()) }
    }

    unsafe fn dealloc(&self, old: *mut u8, _: Layout) {
        // SAFETY: the caller passes a block from this allocator, and is done with it.
        unsafe { wayfuzz_libc_free(old) }
    }

    unsafe fn realloc(&self, old: *mut u8, _: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller passes a live block from this allocator.
        unsafe { wayfuzz_libc_realloc(old, size) }
    }
}

#[global_allocator]
static ALLOCATOR: Glibc = Glibc;
