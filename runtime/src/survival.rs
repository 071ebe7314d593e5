//! Lets a harness's process survive a crash: the run is abandoned by a jump, and the engine is told as if it had died.
//!
//! That takes microseconds, where a sanitizer's report and a new process take milliseconds. It may leave the target's
//! state damaged, so the engine asks for it only once crashes are common, and believes no new failure of such a process.

use crate::channel::{has_engine_flag, progress, set_runner_flag};
use crate::death::{self, Fault};
use crate::run_state;
use crate::support::has_threads;
use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};
use wayfuzz_protocol::channel::{cause, engine_flag, runner_flag};

/// A process is replaced after it has survived this many crashes, each of which may have left a file open.
const MOST_CRASHES: u32 = 256;
/// The wait status of a process that ASan has ended.
const SANITIZER_STATUS: c_int = 1 << 8;

/// The wait status that the abandoned run would have died with, or zero if there is no such run.
static STATUS: AtomicI32 = AtomicI32::new(0);
static CRASHES: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    safe fn wayfuzz_can_leave_run() -> bool;
    fn wayfuzz_leave_run() -> !;
}

/// Whether the engine wants a crash of this run to be survived.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_wants_survival() -> bool {
    run_state::is_running() && has_engine_flag(engine_flag::SURVIVES_CRASHES)
}

fn is_allowed() -> bool {
    wayfuzz_wants_survival()
        && progress().cause.load(Relaxed) == cause::NONE
        && !has_threads()
        && wayfuzz_can_leave_run()
}

/// Has the current run count as one that died with a wait status.
pub fn abandon_run(status: c_int) {
    run_state::set_running(false);
    STATUS.store(status, Relaxed);
}

/// Does the same for a crash, after which the process's state is in doubt.
fn survive(status: c_int) {
    abandon_run(status);
    CRASHES.fetch_add(1, Relaxed);
    set_runner_flag(runner_flag::HAS_SURVIVED);
}

/// Records a fatal signal, and has its handler return to the end of the run. Returns false if the process has to die.
pub fn survive_signal(fault: Fault) -> bool {
    if fault.cause != cause::SIGNAL || !is_allowed() {
        return false;
    }
    fault.record();
    // Taking the stack may have shown that it is smashed.
    if progress().cause.load(Relaxed) != cause::SIGNAL {
        return false;
    }
    survive(fault.signal);
    fault.interrupted.resume_in(wayfuzz_leave_run);
    true
}

/// Records an access that ASan is about to report, and leaves the run. It returns if the process has to die.
///
/// # Safety
/// `error` and `access` must each be null or a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn wayfuzz_survive_bad_access(error: *const c_char, access: *const c_char) {
    if error.is_null() || !is_allowed() {
        return;
    }
    // SAFETY: the caller vouches for both strings.
    let (error, access) =
        unsafe { (CStr::from_ptr(error), access.as_ref().map(|start| CStr::from_ptr(start))) };
    death::record_bad_access(error, access);
    survive(SANITIZER_STATUS);
    // SAFETY: `is_allowed` has found this thread inside the harness, and no frame of ours has anything to drop.
    unsafe { wayfuzz_leave_run() }
}

/// Returns the wait status of the run that has just returned, if it was abandoned.
pub fn take_status() -> Option<c_int> {
    Some(STATUS.swap(0, Relaxed)).filter(|&status| status != 0)
}

/// Whether the process is to be replaced.
pub fn has_survived_too_often() -> bool {
    CRASHES.load(Relaxed) >= MOST_CRASHES
}
