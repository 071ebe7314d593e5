//! The `main` of a program that has only `LLVMFuzzerTestOneInput`.

use crate::link::{self, channel};
use crate::runner::{self, Ending};
use crate::support::{exit, print_error};
use crate::{replay, run, stack};
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::cause;
use wayfuzz_protocol::message::ENGINE_NAME;

/// Filled in by main.c.
#[repr(C)]
pub struct Harness {
    test: extern "C" fn(data: *const u8, size: usize) -> c_int,
    initialize: Option<extern "C" fn(argc: *mut c_int, argv: *mut *mut *mut c_char) -> c_int>,
    engine_start: *const u8,
    engine_end: *const u8,
}

unsafe extern "C" {
    safe fn wayfuzz_has_sanitizer_heap() -> bool;
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_harness_main(
    mut argc: c_int,
    mut argv: *mut *mut c_char,
    harness: &'static Harness,
) -> c_int {
    // SAFETY: these are `main`'s arguments.
    let arguments: Vec<&CStr> =
        (1..argc as usize).map(|index| unsafe { CStr::from_ptr(*argv.add(index)) }).collect();
    let link = link::get();
    if link.is_none() {
        link::use_private_channel();
        if !replay::names_only_files(&arguments) {
            harness.start_engine(&arguments);
        }
    }
    if let Some(initialize) = harness.initialize {
        initialize(&mut argc, &mut argv);
    }
    stack::install_handlers();
    stack::load_unwinder();
    // SAFETY: the handlers live for ever.
    unsafe {
        libc::atexit(on_exit);
        libc::pthread_atfork(None, None, Some(run::abandon));
        // Otherwise a run that frees its memory gives it back to the kernel, and the next asks again.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
        channel().progress.pid.store(libc::getpid() as u32, Relaxed);
    }
    let Some(link) = link else { return replay::replay(harness, &arguments) };
    if wayfuzz_has_sanitizer_heap() {
        runner::serve(link, false, |_, input| harness.run_exact_copy(input));
    } else {
        let mut copy = Vec::with_capacity(4096);
        runner::serve(link, false, |_, input| {
            copy.clear();
            copy.extend_from_slice(input);
            harness.run(&copy)
        });
    }
    0
}

extern "C" fn on_exit() {
    stack::record_death(cause::EXIT, None);
    if let Some(on_death) = stack::ON_DEATH.get().filter(|_| run::is_running()) {
        on_death();
    }
}

impl Harness {
    #[inline(always)]
    fn run(&self, input: &[u8]) -> Ending {
        run::start();
        let rejected = (self.test)(input.as_ptr(), input.len()) == -1;
        if !run::is_running() {
            // The harness forked, and this is its child.
            exit(0);
        }
        if rejected {
            run::invalidate();
        }
        match run::end() {
            true => Ending::Valid,
            false if rejected => Ending::Rejected,
            false => Ending::Invalid,
        }
    }

    /// In a block of exactly the input's size, a sanitizer sees a read of one byte too many.
    pub fn run_exact_copy(&self, input: &[u8]) -> Ending {
        // SAFETY: the block has the input's size, and is freed after its last use.
        unsafe {
            let block = libc::malloc(input.len()).cast::<u8>();
            block.copy_from_nonoverlapping(input.as_ptr(), input.len());
            let ending = self.run(core::slice::from_raw_parts(block, input.len()));
            libc::free(block.cast());
            ending
        }
    }

    /// Replaces this process with the engine that the wrapper embedded, run from memory.
    pub fn start_engine(&self, arguments: &[&CStr]) -> ! {
        let words = [ENGINE_NAME].into_iter().chain(arguments.iter().copied());
        let mut argv: Vec<_> = words.map(CStr::as_ptr).collect();
        argv.insert(1, stack::program().as_ptr());
        argv.push(core::ptr::null());
        // SAFETY: the engine's bytes lie between the two symbols, and `argv` ends with null.
        unsafe {
            let size = self.engine_end.offset_from(self.engine_start);
            let fd = libc::memfd_create(ENGINE_NAME.as_ptr(), libc::MFD_CLOEXEC);
            if libc::write(fd, self.engine_start.cast(), size as usize) == size {
                libc::fexecve(fd, argv.as_ptr(), libc::environ.cast());
            }
        }
        print_error(
            "wayfuzz: this system does not run programs from memory; use `wayfuzz run -o OUT -- TARGET`\n",
        );
        exit(1)
    }
}
