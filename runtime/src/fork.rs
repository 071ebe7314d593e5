//! The fork server, for a program that has its own `main`. The process stops just before `main`, or
//! at `__AFL_INIT`, and forks for each input.
//!
//! A forked run has only one thread. If the program has started others by then, the engine starts it
//! again, and has it stop before its constructors.

use crate::channel::{has_engine_flag, progress, set_runner_flag};
use crate::custom::Mutators;
use crate::input_file::InputFile;
use crate::link::{self, Link, refuse};
use crate::runner::{Ending, Runner};
use crate::support::{fork, has_running_threads, wait_for};
use crate::{afl, children, death, fork_role, run, run_state, signals, units};
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::{cause, engine_flag, runner_flag};
use wayfuzz_protocol::message::TargetInfo;

/// Starts the fork server. The program's last constructor calls it, or else `__AFL_INIT`. Under the
/// engine it returns once for each input, in a new child.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_fork_here() {
    let Some(link) = link::get() else { return };
    if afl::has_begun() || !fork_role::become_server() {
        return;
    }
    if has_running_threads() {
        set_runner_flag(runner_flag::LOSES_THREADS);
    }
    signals::install_handlers();
    // Each page that a forked run writes is copied, so whatever can be set once is set here.
    run::start_without_hooks();
    let info = TargetInfo { has_main: true, ..TargetInfo::default() };
    let mut runner = Runner::start(link, info, Mutators::default());
    let input_file = InputFile::from_environment();
    loop {
        let input = runner.next_input();
        afl::set_input(input, &mut runner.deltas);
        input_file.write(input, &runner.deltas);
        let Some(ending) = fork_and_wait(link) else {
            // Freeing these would write to pages, and so copy them.
            core::mem::forget((runner, input_file));
            return;
        };
        runner.finish_run(ending);
    }
}

/// Starts the fork server before the program's constructors, if the engine has asked for that.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_fork_early_if_asked() {
    if link::get().is_none() || !has_engine_flag(engine_flag::FORKS_EARLY) {
        return;
    }
    if has_running_threads() {
        // A shared library has started them, so only a new process has them.
        afl::run_once_without_forking();
    } else {
        wayfuzz_fork_here();
    }
}

/// Ends the run of a program that is exiting. start.c calls it after the program's destructors.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_end_run_at_exit() {
    if !fork_role::has_server() {
        return afl::end_last_run();
    }
    if !run_state::is_running() {
        return;
    }
    death::record_if_in_handler();
    let is_valid = if run::has_hooks() { run::end() } else { run::is_valid() };
    if !is_valid {
        progress().invalid.store(1, Relaxed);
    }
}

/// Forks a run, and returns how it ended. In the child it returns `None` at once, to go on into `main`.
fn fork_and_wait(link: &Link) -> Option<Ending> {
    let progress = progress();
    // The last run's children died with it.
    progress.forks.store(0, Relaxed);
    let child = fork();
    if child < 0 {
        refuse("the target cannot fork: raise `ulimit -u`, or free some memory".into());
    }
    if child == 0 {
        children::die_with_parent();
        if run::has_hooks() {
            run::abandon();
            run::start();
        }
        return None;
    }
    progress.pid.store(child as u32, Relaxed);
    let status = wait_for(child);
    if progress.late_bytes.load(Relaxed) > 0 {
        units::adopt_from_forked_run(link);
    }
    let is_invalid = progress.invalid.swap(0, Relaxed) != 0;
    // An exit code is the program's verdict on its input, and is no crash unless a sanitizer chose it.
    Some(if libc::WIFSIGNALED(status) || progress.cause.load(Relaxed) != cause::NONE {
        Ending::Crashed(status)
    } else if is_invalid {
        Ending::Invalid
    } else {
        Ending::Valid
    })
}
