//! The loop server: a program with both `__AFL_INIT` and `__AFL_LOOP` stops at the first, and forks a runner for
//! the second. When that crashes or its loop ends, it forks another, so the work before `__AFL_INIT` is done once.
//!
//! A harness that fails often has one too, after `LLVMFuzzerInitialize`, since a fork is quicker than a new program.

use crate::channel::{has_engine_flag, progress};
use crate::link::{self, refuse};
use crate::support::{ERROR_EXIT, exit, fork, has_running_threads, wait_for};
use crate::{children, signals};
use alloc::vec::Vec;
use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wayfuzz_protocol::channel::{engine_flag, runner_flag};
use wayfuzz_protocol::message::{ToEngine, ToRunner};

/// Implements `__AFL_INIT` in a program that has an `__AFL_LOOP`. It returns in each new runner.
#[unsafe(no_mangle)]
pub extern "C" fn wayfuzz_serve_loops() {
    static HAS_BEEN_CALLED: AtomicBool = AtomicBool::new(false);
    let Some(link) = link::get() else { return };
    let has_runner = progress().pid.load(Relaxed) != 0;
    // A runner would lack the other threads, so such a program is started anew each time.
    if HAS_BEEN_CALLED.swap(true, Relaxed)
        || has_runner
        || !has_engine_flag(engine_flag::ALLOWS_LOOP_SERVER)
        || has_running_threads()
    {
        return;
    }
    loop {
        progress().runner_flags.store(runner_flag::HAS_LOOP_SERVER, Relaxed);
        progress().forks.store(0, Relaxed);
        let Some(status) = fork_and_wait() else { return children::die_with_parent() };
        let Some(mut socket) = link.take_back() else { exit(ERROR_EXIT) };
        // Any other answer was meant for the runner, and the engine then starts the program anew.
        if !matches!(socket.ask(&ToEngine::Ended { status }, &mut Vec::new()), ToRunner::Fork) {
            exit(ERROR_EXIT);
        }
    }
}

/// Forks a runner, and returns its wait status once it has ended. In the runner it returns `None` at once.
fn fork_and_wait() -> Option<c_int> {
    let programs = signals::take_over_sigchld();
    let status = match fork() {
        ..0 => refuse("the target cannot fork: raise `ulimit -u`, or free some memory".into()),
        0 => None,
        child => Some(wait_for(child)),
    };
    signals::give_back_sigchld(&programs);
    status
}
