//! The `main` of a libFuzzer harness: a program that has only `LLVMFuzzerTestOneInput`.
//!
//! Under the engine it runs batches. Started by a user, it replays the files that it is given, or
//! else starts the engine that it carries, which in turn starts the harness.

use crate::channel::has_engine_flag;
use crate::harness::Harness;
use crate::{death, link, loop_server, map_rules, replay, run, run_state, stack};
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};
use wayfuzz_protocol::channel::{cause, engine_flag};
use wayfuzz_protocol::message::REPLAY_VARIABLE;

/// Returns the arguments after the program's name.
///
/// # Safety
/// `argc` and `argv` must point to arguments like those of `main`, whose strings are never freed.
unsafe fn arguments(argc: *const c_int, argv: *const *mut *mut c_char) -> Vec<&'static CStr> {
    // SAFETY: the caller vouches that `*argv` has `*argc` C strings.
    unsafe { (1..*argc as usize).map(|index| CStr::from_ptr(*(*argv).add(index))).collect() }
}

/// Does the work of the harness's `main`, and exits. It is named as the rest of the crate is, for the sake of stacks.
///
/// # Safety
/// `argc` and `argv` must point to the arguments of `main`.
#[unsafe(export_name = "_ZN6fuzzer6driverE")]
unsafe extern "C" fn harness_main(
    argc: *mut c_int,
    argv: *mut *mut *mut c_char,
    harness: &'static Harness,
) -> c_int {
    let link = link::get();
    // SAFETY: the name is a C string.
    let is_told_to_replay = !unsafe { libc::getenv(REPLAY_VARIABLE.as_ptr()) }.is_null();
    let start_engine_unless_replaying = |arguments: &[&CStr]| {
        // Only the engine judges limits. It starts the replay once no file is past one.
        let needs_engine = map_rules::has_limits() || replay::prints_coverage(arguments);
        if !is_told_to_replay && (needs_engine || !replay::is_wanted(arguments)) {
            harness.start_engine_with_command_line();
        }
    };
    if link.is_none() {
        // SAFETY: the caller passes the arguments of `main`.
        start_engine_unless_replaying(&unsafe { arguments(argc, argv) });
    }
    // SAFETY: `LLVMFuzzerInitialize` takes the arguments of `main`, and must leave valid ones.
    let arguments = unsafe {
        (harness.initialize)(argc, argv);
        arguments(argc, argv)
    };
    harness.extra_counters.declare();
    if link.is_some() && has_engine_flag(engine_flag::FORKS_HARNESS) {
        // Each runner would otherwise load it again.
        stack::load_unwinder();
        loop_server::wayfuzz_serve_loops();
    }
    run::prepare_process(on_exit);
    if let Some(link) = link {
        harness.serve(link, &arguments);
    }
    start_engine_unless_replaying(&arguments);
    let code = replay::replay(harness, arguments);
    // SAFETY: the replay is over, so the exit handlers may do as they like.
    unsafe { libc::exit(code) }
}

/// Records a call of `exit` during a run, which for a harness is a failure.
extern "C" fn on_exit() {
    death::record(cause::EXIT);
    if run_state::is_running()
        && let Some(on_death) = death::ON_DEATH.get()
    {
        on_death();
    }
}
