//! The start and end of one run, and the hooks that domains register for them.

use crate::channel::{channel, progress};
use crate::shared::field;
use crate::support::process_id;
use crate::sync::AppendOnly;
use crate::{heap, link, run_state, signals, stack};
use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// glibc serves requests up to this size from its heap, and not with `mmap`.
const MMAP_THRESHOLD_BYTES: c_int = 32 << 20;
/// glibc keeps this much free memory before it gives any back to the kernel.
const TRIM_THRESHOLD_BYTES: c_int = 128 << 20;

static START_HOOKS: AppendOnly<extern "C" fn()> = AppendOnly::new();
static END_HOOKS: AppendOnly<extern "C" fn()> = AppendOnly::new();
static IS_VALID: AtomicBool = AtomicBool::new(true);

#[unsafe(no_mangle)]
pub extern "C" fn wayfuzz_on_run_start(hook: extern "C" fn()) {
    START_HOOKS.push(hook);
}

#[unsafe(no_mangle)]
pub extern "C" fn wayfuzz_on_run_end(hook: extern "C" fn()) {
    END_HOOKS.push(hook);
}

/// Implements `DSF_ASSUME`: marks the run invalid unless `holds`, which it returns.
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

/// Returns the number of source lines that the campaign aims at.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_aim_count() -> u32 {
    if link::get().is_some() { field!(channel(), aims).get() } else { 0 }
}

pub fn is_valid() -> bool {
    IS_VALID.load(Relaxed)
}

pub fn invalidate() {
    IS_VALID.store(false, Relaxed);
}

pub fn has_hooks() -> bool {
    !START_HOOKS.is_empty() || has_end_hooks()
}

pub fn has_end_hooks() -> bool {
    !END_HOOKS.is_empty()
}

#[inline(always)]
pub fn call_start_hooks() {
    START_HOOKS.iter().for_each(|hook| hook());
}

/// Sets up a process that is to run many inputs without forking.
pub fn prepare_process(on_exit: extern "C" fn()) {
    progress().pid.store(process_id() as u32, Relaxed);
    signals::install_handlers();
    stack::load_unwinder();
    // SAFETY: both handlers are functions of the program itself, which is never unloaded.
    unsafe {
        libc::atexit(on_exit);
        libc::pthread_atfork(None, None, Some(abandon));
    }
    // Otherwise a run that frees its memory gives it back to the kernel, and the next run asks again.
    wayfuzz_libc_mallopt(libc::M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);
    wayfuzz_libc_mallopt(libc::M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES);
}

unsafe extern "C" {
    safe fn wayfuzz_libc_mallopt(option: libc::c_int, value: libc::c_int);
}

/// Leaves the run without calling its end hooks. What this process does next is no part of a run.
pub extern "C" fn abandon() {
    run_state::set_running(false);
    run_state::set_mutating(false);
}

#[inline(always)]
pub fn start() {
    IS_VALID.store(true, Relaxed);
    call_start_hooks();
    start_without_hooks();
}

#[inline(always)]
pub fn start_without_hooks() {
    heap::start_run();
    run_state::set_running(true);
}

/// Ends the run, and returns whether it was valid.
#[inline(always)]
pub fn end() -> bool {
    run_state::set_running(false);
    END_HOOKS.iter().for_each(|hook| hook());
    IS_VALID.load(Relaxed)
}
