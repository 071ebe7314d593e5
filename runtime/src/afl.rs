//! What AFL++'s macros stand for: a `main` that takes its inputs in a loop, and from memory.

use crate::runner::{Ending, Runner};
use crate::support::{Global, exit, zeroed_pages};
use crate::{fork, link, run};
use core::ffi::c_uint;
use core::ptr::null_mut;
use wayfuzz_protocol::channel::MAX_INPUT;
use wayfuzz_protocol::message::TargetInfo;

static RUNNER: Global<Option<Runner>> = Global::new(None);
static ROUNDS: Global<c_uint> = Global::new(0);
/// Null until the program asks for it. It never moves, since programs ask once.
static BUFFER: Global<*mut u8> = Global::new(null_mut());
static INPUT: Global<Option<&'static [u8]>> = Global::new(None);

/// `__AFL_LOOP(most)`. Outside the fuzzer there is one round.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_next_round(most: c_uint) -> bool {
    *ROUNDS.get() += 1;
    let Some(link) = link::get() else { return *ROUNDS.get() == 1 };
    let runner = match RUNNER.get() {
        Some(runner) => {
            runner.needs_restart = *ROUNDS.get() > most;
            end_round(runner);
            runner
        }
        none => {
            run::prepare_process(on_exit);
            none.insert(Runner::start(link, TargetInfo { has_main: true, ..TargetInfo::default() }))
        }
    };
    let input = runner.next_input();
    offer(input);
    if BUFFER.get().is_null() {
        fork::deliver(input);
    }
    run::start();
    true
}

fn end_round(runner: &mut Runner) {
    if !run::is_running() {
        // The program forked, and this is its child.
        exit(0);
    }
    runner.conclude(if run::end() { Ending::Valid } else { Ending::Invalid });
}

/// As for any program with a `main`, to exit is no failure.
extern "C" fn on_exit() {
    if let Some(runner) = RUNNER.get().as_mut().filter(|_| run::is_running()) {
        runner.needs_restart = true;
        end_round(runner);
    }
}

/// Makes it the input that the macros give.
pub fn offer(input: &'static [u8]) {
    *INPUT.get() = Some(input);
    if !BUFFER.get().is_null() {
        // SAFETY: the buffer has room for any input.
        unsafe { BUFFER.get().copy_from_nonoverlapping(input.as_ptr(), input.len()) };
    }
}

/// `__AFL_FUZZ_TESTCASE_BUF`
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_afl_buffer() -> *mut u8 {
    if BUFFER.get().is_null() {
        *BUFFER.get() = zeroed_pages(MAX_INPUT);
        INPUT.get().iter().copied().for_each(offer);
    }
    *BUFFER.get()
}

/// `__AFL_FUZZ_TESTCASE_LEN`. Outside the fuzzer it reads standard input into the buffer.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_afl_length() -> c_uint {
    if let Some(input) = INPUT.get() {
        return input.len() as c_uint;
    }
    static LENGTH: Global<usize> = Global::new(0);
    let (buffer, length) = (wayfuzz_afl_buffer(), LENGTH.get());
    // SAFETY: the buffer has that much room.
    while let read @ 1.. = unsafe { libc::read(0, buffer.add(*length).cast(), MAX_INPUT - *length) } {
        *length += read as usize;
    }
    *length as c_uint
}
