//! The start and end of one run, and the hooks that domains hang on them.

use crate::link::channel;
use crate::support::Global;
use crate::{heap, stack};
use alloc::vec::Vec;
use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

static START_HOOKS: Global<Vec<extern "C" fn()>> = Global::new(Vec::new());
static END_HOOKS: Global<Vec<extern "C" fn()>> = Global::new(Vec::new());
static RUNNING: AtomicBool = AtomicBool::new(false);
static VALID: AtomicBool = AtomicBool::new(true);

#[unsafe(no_mangle)]
pub extern "C" fn wayfuzz_on_run_start(hook: extern "C" fn()) {
    START_HOOKS.get().push(hook);
}

#[unsafe(no_mangle)]
pub extern "C" fn wayfuzz_on_run_end(hook: extern "C" fn()) {
    END_HOOKS.get().push(hook);
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_assume(holds: c_int) -> c_int {
    if holds == 0 {
        invalidate();
    }
    holds
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_run_valid() -> c_int {
    is_valid().into()
}

pub fn is_valid() -> bool {
    VALID.load(Relaxed)
}

pub fn has_hooks() -> bool {
    !START_HOOKS.get().is_empty() || !END_HOOKS.get().is_empty()
}

pub fn invalidate() {
    VALID.store(false, Relaxed);
}

#[inline(always)]
pub fn is_running() -> bool {
    RUNNING.load(Relaxed)
}

/// Readies a process that is to run many inputs.
pub fn prepare_process(on_exit: extern "C" fn()) {
    stack::install_handlers();
    stack::load_unwinder();
    // SAFETY: the handlers live for ever.
    unsafe {
        libc::atexit(on_exit);
        libc::pthread_atfork(None, None, Some(abandon));
        // Otherwise a run that frees its memory gives it back to the kernel, and the next asks again.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
        channel().progress.pid.store(libc::getpid() as u32, Relaxed);
    }
}

/// What this process does from now on is no part of a run.
pub extern "C" fn abandon() {
    RUNNING.store(false, Relaxed);
}

#[inline(always)]
pub fn start() {
    VALID.store(true, Relaxed);
    START_HOOKS.get().iter().for_each(|hook| hook());
    start_without_hooks();
}

#[inline(always)]
pub fn start_without_hooks() {
    heap::start_run();
    RUNNING.store(true, Relaxed);
}

/// Returns whether the run was valid.
#[inline(always)]
pub fn end() -> bool {
    RUNNING.store(false, Relaxed);
    END_HOOKS.get().iter().for_each(|hook| hook());
    VALID.load(Relaxed)
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_aim_count() -> u32 {
    crate::link::get().map_or(0, |_| channel().aims)
}
