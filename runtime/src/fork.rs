//! Runs a program that has its own `main`: the process stops just before it, and forks for each input.

use crate::link::{self, Link, channel};
use crate::runner::{Ending, Runner};
use crate::support::{Global, has_threads, refuse};
use crate::units::{self, UNITS};
use crate::{afl, children, run, stack};
use core::ffi::c_char;
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::cause;
use wayfuzz_protocol::message::{INPUT_VARIABLE, TargetInfo};

static INPUT_PATH: Global<Option<*const c_char>> = Global::new(None);

unsafe extern "C" {
    /// `fork` without taking libc's locks, each of which costs both processes a copied page.
    fn _Fork() -> libc::pid_t;
}

/// Called by the program's last constructor, or by `__AFL_INIT`. Under the engine it returns once for each input.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_fork_here() {
    let Some(link) = link::get().filter(|_| !UNITS.get().forked) else { return };
    stack::install_handlers();
    // Each page that a forked run writes is copied, so what can be set once is set here.
    UNITS.get().forked = true;
    run::start_without_hooks();
    stack::ignore_samples_in_this_process();
    let mut runner = Runner::start(link, TargetInfo { has_main: true, ..TargetInfo::default() });
    loop {
        let input = runner.next_input();
        afl::offer(input);
        let Some(ending) = execute(runner.link, input) else { return core::mem::forget(runner) };
        runner.conclude(ending);
    }
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_end_forked_run() {
    if !run::is_running() {
        return;
    }
    let is_valid = if run::has_hooks() { run::end() } else { run::is_valid() };
    if !is_valid {
        channel().progress.invalid.store(1, Relaxed);
    }
}

/// `None` in the forked process, which is to go on into `main`.
fn execute(link: &Link, input: &[u8]) -> Option<Ending> {
    deliver(input);
    let progress = &channel().progress;
    let mut status = 0;
    // The last run's children died with it.
    progress.forks.store(0, Relaxed);
    // SAFETY: libc calls with valid arguments.
    unsafe {
        match if has_threads() { libc::fork() } else { _Fork() } {
            -1 => refuse("the target cannot fork: raise `ulimit -u`, or free some memory".into()),
            0 => {
                children::die_with_parent();
                if run::has_hooks() {
                    run::abandon();
                    run::start();
                }
                return None;
            }
            child => {
                progress.pid.store(child as u32, Relaxed);
                while libc::waitpid(child, &mut status, 0) < 0 && *libc::__errno_location() == libc::EINTR {}
            }
        }
    }
    if progress.late_bytes.load(Relaxed) > 0 {
        units::adopt_late_units(link);
    }
    // An exit status is the program's verdict on its input, unless a sanitizer chose it.
    let invalid = progress.invalid.swap(0, Relaxed) != 0;
    Some(if libc::WIFSIGNALED(status) || progress.cause.load(Relaxed) != cause::NONE {
        Ending::Crashed(status)
    } else if invalid {
        Ending::Invalid
    } else {
        Ending::Valid
    })
}

/// Standard input is a file in memory. A named file is opened anew, since a run may have removed it.
pub fn deliver(input: &[u8]) {
    // SAFETY: `path` is null or a C string, and the pointer and length are a slice's.
    let is_delivered = unsafe {
        let path = *INPUT_PATH.get().get_or_insert_with(|| libc::getenv(INPUT_VARIABLE.as_ptr()));
        let fd = if path.is_null() { 0 } else { libc::open(path, libc::O_WRONLY | libc::O_CREAT, 0o600) };
        let written = libc::pwrite(fd, input.as_ptr().cast(), input.len(), 0) == input.len() as isize;
        let cut = libc::ftruncate(fd, input.len() as i64) == 0;
        let ready =
            if path.is_null() { libc::lseek(fd, 0, libc::SEEK_SET) == 0 } else { libc::close(fd) == 0 };
        written && cut && ready
    };
    if !is_delivered {
        refuse("the input cannot be written for the target: check that the disk has room".into());
    }
}
