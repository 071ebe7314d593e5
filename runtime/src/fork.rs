//! The fork server, for a program that has its own `main`. The process stops just before `main`, at
//! `__AFL_INIT`, or where a server first waits for a client, and forks for each input.
//!
//! A forked run has only one thread. If the program has started others by then, the engine starts it
//! again, and has it stop before its constructors.

use crate::channel::{has_engine_flag, progress, set_runner_flag};
use crate::client::Session;
use crate::custom::Mutators;
use crate::input_file::InputFile;
use crate::link::{self, Link, refuse};
use crate::port::Port;
use crate::probes::{self, Arming};
use crate::runner::{Ending, Runner};
use crate::support::{fork, has_running_threads, wait_for};
use crate::{afl, children, death, fork_role, run, run_state, signals, units};
use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::{cause, engine_flag, runner_flag};
use wayfuzz_protocol::message::TargetInfo;

/// A shell exits with this plus the number of the signal that has ended its last command.
const SHELL_SIGNAL_BASE: c_int = 128;
const CRASH_SIGNALS: [c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGILL, libc::SIGFPE];

/// Starts the fork server. The program's last constructor calls it, or else `__AFL_INIT`. Under the
/// engine it returns once for each input, in a new child.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_fork_here() {
    if Port::get().is_none() {
        serve_forks(false);
    }
}

/// Starts the fork server of a server, which network.c has seen waiting for its first client.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_await_client() {
    let is_first = Port::get().is_some_and(Port::start_listening);
    if fork_role::has_server() {
        return;
    }
    if is_first {
        return serve_forks(true);
    }
    // The server has forked workers, and this one would take the first one's clients.
    loop {
        // SAFETY: `pause` takes no arguments.
        unsafe { libc::pause() };
    }
}

/// `is_listening` says whether a server is past its start-up.
fn serve_forks(is_listening: bool) {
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
    let mut arming = Arming::default();
    let mut session = Port::get().map(Session::new);
    if session.is_some() {
        death::ON_PLAIN_EXIT.set(&(end_run_of_server as fn()));
    }
    let servers_action = session.as_ref().map(|_| signals::take_over_sigchld());
    loop {
        let input = runner.next_input();
        if runner.is_at_first_input() {
            arming.start_batch(runner.has_reported);
        }
        arming.plan_run(&runner.request, input.len());
        if let Some(session) = &mut session {
            session.prepare(is_listening);
        } else {
            afl::set_input(input, &mut runner.deltas);
            input_file.write(input, &runner.deltas);
        }
        let Some(child) = fork_run() else {
            servers_action.iter().for_each(signals::give_back_sigchld);
            arming.arm_run(&runner.request);
            // Freeing these would write to pages, and so copy them.
            core::mem::forget((runner, input_file, session));
            return;
        };
        let status = session.as_mut().map_or_else(|| wait_for(child), |session| session.run(child, input));
        runner.finish_run(ending_of(status, link));
    }
}

/// Starts the fork server before the program's constructors, if the engine has asked for that.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_fork_early_if_asked() {
    if link::get().is_none() || !has_engine_flag(engine_flag::FORKS_EARLY) {
        return;
    }
    if has_running_threads() && Port::get().is_none() {
        // A shared library has started them, so only a new process has them.
        afl::run_once_without_forking();
    } else {
        serve_forks(false);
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

fn end_run_of_server() {
    progress().invalid.store((!run::end()).into(), Relaxed);
}

/// Forks a run, and returns its process. In the child it returns `None`, to go on into `main`.
fn fork_run() -> Option<libc::pid_t> {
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
    Some(child)
}

/// Notes that a program with no source is about to start another. binary.c calls it.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_note_other_program() {
    set_runner_flag(runner_flag::STARTS_PROGRAMS);
}

fn runs_other_programs() -> bool {
    probes::is_blind() || progress().runner_flags.load(Relaxed) & runner_flag::STARTS_PROGRAMS != 0
}

/// How a run ended that has this wait status.
fn ending_of(status: c_int, link: &Link) -> Ending {
    let progress = progress();
    if progress.late_bytes.load(Relaxed) > 0 {
        units::adopt_from_forked_run(link);
    }
    let is_invalid = progress.invalid.swap(0, Relaxed) != 0;
    let shells_signal = libc::WEXITSTATUS(status) - SHELL_SIGNAL_BASE;
    // An exit code is the program's verdict on its input, and is no crash unless a sanitizer or a script's shell chose it.
    if libc::WIFSIGNALED(status) || progress.cause.load(Relaxed) != cause::NONE {
        Ending::Crashed(status)
    } else if runs_other_programs() && CRASH_SIGNALS.contains(&shells_signal) {
        Ending::Crashed(shells_signal)
    } else if is_invalid {
        Ending::Invalid
    } else {
        Ending::Valid
    }
}
