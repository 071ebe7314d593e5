//! Small wrappers round libc, and the allocator and panic handler that a crate without `std` must supply.

use crate::shared::{self, Shared};
use alloc::vec::Vec;
use core::ffi::{CStr, c_int};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// The exit code of a target that the runtime cannot go on with.
pub const ERROR_EXIT: c_int = 2;
pub const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;
/// 2^64 divided by the golden ratio, for Fibonacci hashing.
pub const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
const READ_CHUNK_BYTES: usize = 16 << 10;

unsafe extern "C" {
    /// A `char` that glibc clears before it starts a second thread. There is none before glibc 2.32.
    safe static wayfuzz_single_threaded: Option<&'static AtomicU8>;
}

/// Whether the process may have more than one thread.
#[inline(always)]
pub fn has_threads() -> bool {
    match wayfuzz_single_threaded {
        Some(is_single_threaded) => is_single_threaded.load(Relaxed) == 0,
        None => old_glibc_has_threads(),
    }
}

/// Reads the field `multiple_threads` of this thread's control block. A glibc before 2.32 sets it in each
/// thread that it starts, and in each that has started another.
#[inline(always)]
fn old_glibc_has_threads() -> bool {
    let multiple_threads: u32;
    // SAFETY: `fs` leads to the control block, in which all those releases have the field at this offset.
    unsafe {
        core::arch::asm!("mov {:e}, fs:[0x18]", out(reg) multiple_threads, options(nostack, readonly, preserves_flags));
    }
    multiple_threads != 0
}

/// Whether the process has another thread that is still running.
pub fn has_running_threads() -> bool {
    let is_alone = |status: Vec<u8>| status.split(|&byte| byte == b'\n').any(|line| line == b"Threads:\t1");
    has_threads() && !read_file(c"/proc/self/status").is_some_and(is_alone)
}

/// Waits until a child has ended, and returns its wait status.
pub fn wait_for(child: libc::pid_t) -> c_int {
    let mut status = 0;
    // SAFETY: `status` is an integer that the call may write.
    while unsafe { libc::waitpid(child, &mut status, 0) } < 0 && was_interrupted() {}
    status
}

pub fn process_id() -> libc::pid_t {
    // SAFETY: `getpid` takes no arguments, and cannot fail.
    unsafe { libc::getpid() }
}

/// Whether the last system call failed because a signal came.
pub fn was_interrupted() -> bool {
    // SAFETY: libc returns the address of this thread's `errno`, which lives as long as the thread.
    unsafe { *libc::__errno_location() == libc::EINTR }
}

pub fn print_to(fd: c_int, text: &str) {
    // SAFETY: the pointer and length are those of `text`.
    unsafe { libc::write(fd, text.as_ptr().cast(), text.len()) };
}

pub fn print_error(text: &str) {
    print_to(libc::STDERR_FILENO, text);
}

pub fn read_file(path: &CStr) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut chunk = [0u8; READ_CHUNK_BYTES];
    // SAFETY: the path is a C string.
    let fd = unsafe { libc::open(path.as_ptr(), libc::O_RDONLY) };
    loop {
        // SAFETY: the pointer and length are those of `chunk`.
        let length = unsafe { libc::read(fd, chunk.as_mut_ptr().cast(), chunk.len()) };
        match usize::try_from(length).ok()? {
            0 => break,
            length => bytes.extend_from_slice(&chunk[..length]),
        }
    }
    // SAFETY: this function opened the descriptor, and does not use it again.
    if unsafe { libc::close(fd) } == 0 { Some(bytes) } else { None }
}

/// The peak resident memory of this process, in megabytes.
pub fn resident_mb() -> u32 {
    // SAFETY: all zeros is a valid `rusage`, which the call fills in.
    unsafe {
        let mut usage: libc::rusage = core::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        (usage.ru_maxrss >> 10) as u32
    }
}

/// Ends the process at once, without running the target's exit handlers.
pub fn exit(code: c_int) -> ! {
    // SAFETY: `_exit` runs none of the process's code, and does not return.
    unsafe { libc::_exit(code) }
}

/// Calls `mmap`, and ends the process if that fails. The result is page-aligned, and is never unmapped.
///
/// # Safety
/// Unless `at` is null, the pages there are replaced. They must hold nothing but `Shared` bytes.
pub unsafe fn map_memory(
    at: *mut u8,
    size: usize,
    protection: c_int,
    sharing: c_int,
    fd: c_int,
    offset: usize,
) -> &'static [Shared<u8>] {
    let placement = if at.is_null() { 0 } else { libc::MAP_FIXED };
    let flags = sharing | placement | libc::MAP_NORESERVE;
    // SAFETY: the kernel picks unused pages, or the caller vouches that those at `at` may be replaced.
    let mapped = unsafe { libc::mmap(at.cast(), size, protection, flags, fd, offset as i64) };
    if mapped == libc::MAP_FAILED {
        print_error(
            "wayfuzz: cannot map memory in the target; raise `ulimit -v`, and leave descriptors 200-203 open\n",
        );
        exit(ERROR_EXIT);
    }
    // SAFETY: `size` bytes were just mapped there, and the runtime never unmaps memory.
    unsafe { shared::slice(mapped.cast(), size) }
}

/// Maps the first `size` bytes of a file that the engine shares.
pub fn map_file(fd: c_int, size: usize, protection: c_int) -> &'static [Shared<u8>] {
    // SAFETY: a null address replaces no pages.
    unsafe { map_memory(null_mut(), size, protection, libc::MAP_SHARED, fd, 0) }
}

/// Maps new pages of zeros. `sharing` is `MAP_PRIVATE`, or `MAP_SHARED` to share them with forked children.
pub fn zeroed_pages(size: usize, sharing: c_int) -> &'static [Shared<u8>] {
    // SAFETY: a null address replaces no pages.
    unsafe { map_memory(null_mut(), size, READ_WRITE, sharing | libc::MAP_ANONYMOUS, -1, 0) }
}

/// What the object that is linked into targets needs. Other builds, such as clippy's, get it from `std`.
#[cfg(panic = "abort")]
mod whole_program {

    #[panic_handler]
    fn panic(_: &core::panic::PanicInfo) -> ! {
        super::print_error("wayfuzz: the target has damaged the runtime's memory\n");
        // SAFETY: `abort` takes no arguments, and does not return.
        unsafe { libc::abort() }
    }
}

/// Forks, and if it can, without the handlers that take libc's locks and ASan's. ASan's write to megabytes.
#[inline(always)]
pub fn fork() -> libc::pid_t {
    unsafe extern "C" {
        fn wayfuzz_quick_fork() -> libc::pid_t;
    }
    if has_threads() {
        // SAFETY: `fork` leaves libc's locks usable in the child, and `sync` copes with the runtime's own.
        unsafe { libc::fork() }
    } else {
        // SAFETY: there is no other thread that could be holding one of libc's locks.
        unsafe { wayfuzz_quick_fork() }
    }
}
