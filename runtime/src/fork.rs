//! The fork server, for a program that has its own `main`. The process stops just before `main`, or
//! at `__AFL_INIT`, and forks for each input.

use crate::channel::progress;
use crate::custom::Mutators;
use crate::input_file::InputFile;
use crate::link::{self, Link, refuse};
use crate::runner::{Ending, Runner};
use crate::support::{has_threads, was_interrupted};
use crate::{afl, children, death, fork_role, run, run_state, signals, units};
use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::cause;
use wayfuzz_protocol::message::TargetInfo;

unsafe extern "C" {
    /// Forks without taking libc's locks, each of which costs both processes a copied page.
    fn _Fork() -> libc::pid_t;
}

/// Starts the fork server. The program's last constructor calls it, or else `__AFL_INIT`. Under the
/// engine it returns once for each input, in a new child.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_fork_here() {
    let Some(link) = link::get() else { return };
    if !fork_role::become_server() {
        return;
    }
    signals::install_handlers();
    // Each page that a forked run writes is copied, so whatever can be set once is set here.
    run::start_without_hooks();
    let info = TargetInfo { has_main: true, ..TargetInfo::default() };
    let mut runner = Runner::start(link, info, Mutators::default());
    let input_file = InputFile::from_environment();
    loop {
        let input = runner.next_input();
        afl::set_input(input);
        input_file.write(input);
        let Some(ending) = fork_and_wait(link) else {
            // Freeing these would write to pages, and so copy them.
            core::mem::forget((runner, input_file));
            return;
        };
        runner.finish_run(ending);
    }
}

/// Ends a forked run. start.c calls it after the program's destructors.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_end_forked_run() {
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
    let child = if has_threads() {
        // SAFETY: `fork` leaves libc's locks usable in the child, and `sync` copes with the runtime's own.
        unsafe { libc::fork() }
    } else {
        // SAFETY: there is no other thread that could be holding one of libc's locks.
        unsafe { _Fork() }
    };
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

/// Waits until a child has ended, and returns its wait status.
fn wait_for(child: libc::pid_t) -> c_int {
    let mut status = 0;
    // SAFETY: `status` is an integer that the call may write.
    while unsafe { libc::waitpid(child, &mut status, 0) } < 0 && was_interrupted() {}
    status
}
