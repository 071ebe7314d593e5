//! What a crate without `std` has to supply itself.

use alloc::{string::String, vec::Vec};
use core::cell::UnsafeCell;
use core::ffi::{CStr, c_void};

/// State of the process, under the threading rule in the crate's documentation.
pub struct Global<T>(UnsafeCell<T>);

// SAFETY: see the crate's documentation.
unsafe impl<T> Sync for Global<T> {}

impl<T> Global<T> {
    pub const fn new(value: T) -> Self {
        Global(UnsafeCell::new(value))
    }

    /// Callers hold the reference only while the target's code does not run.
    #[allow(clippy::mut_from_ref)]
    #[inline(always)]
    pub fn get(&self) -> &mut T {
        // SAFETY: as above.
        unsafe { &mut *self.0.get() }
    }
}

unsafe extern "C" {
    static __libc_single_threaded: u8;
}

#[inline(always)]
pub fn has_threads() -> bool {
    // SAFETY: glibc defines it for this use.
    unsafe { core::ptr::read_volatile(&raw const __libc_single_threaded) == 0 }
}

pub fn print_error(text: &str) {
    // SAFETY: the pointer and length are a slice's.
    unsafe { libc::write(2, text.as_ptr().cast(), text.len()) };
}

pub fn read_file(path: &CStr) -> Option<Vec<u8>> {
    let (mut bytes, mut chunk) = (Vec::new(), [0u8; 1 << 14]);
    // SAFETY: the path is a C string, and the pointer and length are an array's.
    unsafe {
        let fd = libc::open(path.as_ptr(), libc::O_RDONLY);
        loop {
            match usize::try_from(libc::read(fd, chunk.as_mut_ptr().cast(), chunk.len())).ok()? {
                0 => return (libc::close(fd) == 0).then_some(bytes),
                length => bytes.extend_from_slice(&chunk[..length]),
            }
        }
    }
}

/// The most that this process has had in memory.
pub fn resident_mb() -> u32 {
    // SAFETY: all zeros is a valid `rusage`, which the call fills in.
    unsafe {
        let mut usage: libc::rusage = core::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        (usage.ru_maxrss >> 10) as u32
    }
}

/// Ends the process with a sentence, which goes to the engine if there is one.
pub fn refuse(reason: String) -> ! {
    print_error(&alloc::format!("wayfuzz: {reason}\n"));
    if let Some(link) = crate::link::get() {
        link.send(&wayfuzz_protocol::message::ToEngine::Refuse(reason));
    }
    exit(2)
}

pub fn exit(code: i32) -> ! {
    // SAFETY: always sound.
    unsafe { libc::_exit(code) }
}

/// Maps `size` bytes of `fd` from `offset`, or private zeros if `fd` is negative. A non-null `at`
/// replaces what is there.
pub fn map_memory(at: *mut u8, size: usize, protection: i32, fd: i32, offset: usize) -> *mut u8 {
    let sharing = if fd < 0 { libc::MAP_PRIVATE | libc::MAP_ANONYMOUS } else { libc::MAP_SHARED };
    let flags = sharing | libc::MAP_NORESERVE | if at.is_null() { 0 } else { libc::MAP_FIXED };
    // SAFETY: callers pass a null `at`, or pages that hold nothing but cells.
    let mapped: *mut c_void = unsafe { libc::mmap(at.cast(), size, protection, flags, fd, offset as i64) };
    if mapped == libc::MAP_FAILED {
        print_error(
            "wayfuzz: cannot map memory in the target; raise `ulimit -v`, and leave descriptors 200-203 open\n",
        );
        exit(2);
    }
    mapped.cast()
}

pub fn zeroed_pages(size: usize) -> *mut u8 {
    map_memory(core::ptr::null_mut(), size, libc::PROT_READ | libc::PROT_WRITE, -1, 0)
}

/// Only the object that is linked into targets is a whole program.
#[cfg(panic = "abort")]
mod whole_program {
    use core::alloc::{GlobalAlloc, Layout};

    unsafe extern "C" {
        fn __libc_malloc(size: usize) -> *mut u8;
        fn __libc_realloc(old: *mut u8, size: usize) -> *mut u8;
        fn __libc_free(old: *mut u8);
    }

    /// Goes straight to glibc, so that neither a domain nor a sanitizer sees our requests.
    struct Unseen;

    // SAFETY: glibc aligns to 16 bytes, and the runtime allocates nothing that needs more.
    unsafe impl GlobalAlloc for Unseen {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            unsafe { __libc_malloc(layout.size()) }
        }
        unsafe fn dealloc(&self, old: *mut u8, _: Layout) {
            unsafe { __libc_free(old) }
        }
        unsafe fn realloc(&self, old: *mut u8, _: Layout, size: usize) -> *mut u8 {
            unsafe { __libc_realloc(old, size) }
        }
    }

    #[global_allocator]
    static ALLOCATOR: Unseen = Unseen;

    #[panic_handler]
    fn panic(_: &core::panic::PanicInfo) -> ! {
        super::print_error("wayfuzz: the target has damaged the runtime's memory\n");
        // SAFETY: always sound.
        unsafe { libc::abort() }
    }
}
