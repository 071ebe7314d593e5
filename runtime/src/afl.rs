//! Implements AFL++'s macros for persistent mode, and for taking the input from shared memory.

use crate::custom::Mutators;
use crate::input_file::InputFile;
use crate::link::{self, Link};
use crate::runner::{Ending, Runner};
use crate::shared::{Bytes, Shared};
use crate::support::{exit, zeroed_pages};
use crate::sync::{AtomicRef, Exclusive};
use crate::{channel, death, run, run_state};
use core::ffi::c_uint;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};
use wayfuzz_protocol::channel::MAX_INPUT;
use wayfuzz_protocol::message::TargetInfo;

/// The state of an `__AFL_LOOP` under the engine.
struct Loop {
    runner: Runner,
    input_file: InputFile,
}

/// It is a static because the loop itself is in the target, and because any thread may call `exit`.
static LOOP: Exclusive<Option<Loop>> = Exclusive::new(None);
/// How often `__AFL_LOOP` has been evaluated.
static ITERATIONS: AtomicU32 = AtomicU32::new(0);
/// The buffer of `__AFL_FUZZ_TESTCASE_BUF`, once the program has asked for it. It never moves, since
/// programs ask only once.
static BUFFER: AtomicRef<[Shared<u8>; MAX_INPUT]> = AtomicRef::empty();
/// Whether the engine has given an input yet.
static HAS_INPUT: AtomicBool = AtomicBool::new(false);

/// Implements `__AFL_LOOP(max_iterations)`: ends the last run, and starts the next. Without the
/// engine, the loop has one iteration.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_next_round(max_iterations: c_uint) -> bool {
    let iterations = ITERATIONS.load(Relaxed).wrapping_add(1);
    ITERATIONS.store(iterations, Relaxed);
    let Some(link) = link::get() else { return iterations == 1 };
    let has_input = LOOP.with(|state| deliver_next_input(link, state, iterations > max_iterations)).is_some();
    if has_input {
        run::start();
    }
    has_input
}

#[inline(always)]
fn deliver_next_input(link: &'static Link, state: &mut Option<Loop>, is_loop_over: bool) {
    let state = match state {
        Some(state) => {
            state.runner.needs_restart = is_loop_over;
            end_run(&mut state.runner);
            state
        }
        None => {
            run::prepare_process(on_exit);
            let info = TargetInfo { has_main: true, ..TargetInfo::default() };
            let runner = Runner::start(link, info, Mutators::default());
            state.insert(Loop { runner, input_file: InputFile::from_environment() })
        }
    };
    let input = state.runner.next_input();
    set_input(input);
    if BUFFER.get().is_none() {
        state.input_file.write(input);
    }
}

fn end_run(runner: &mut Runner) {
    if !run_state::is_running() {
        // The program forked, and this is its child.
        exit(0);
    }
    runner.finish_run(if run::end() { Ending::Valid } else { Ending::Invalid });
}

/// Ends the run in which the program exits. As for any program with a `main`, that is no failure.
extern "C" fn on_exit() {
    if !run_state::is_running() || death::record_if_in_handler() {
        return;
    }
    LOOP.with(|state| {
        if let Some(state) = state {
            state.runner.needs_restart = true;
            end_run(&mut state.runner);
        }
    });
}

/// Makes the input that is about to run the one that the `__AFL_FUZZ_TESTCASE` macros give.
pub fn set_input(input: &'static [Shared<u8>]) {
    // A fork server pays a page fault for each page that it writes between two forks.
    if !HAS_INPUT.load(Relaxed) {
        HAS_INPUT.store(true, Relaxed);
    }
    if let Some(buffer) = BUFFER.get() {
        buffer[..input.len()].copy_from(input);
    }
}

fn current_input() -> Option<&'static [Shared<u8>]> {
    if HAS_INPUT.load(Relaxed) { channel::current_input() } else { None }
}

fn buffer() -> &'static [Shared<u8>] {
    if let Some(buffer) = BUFFER.get() {
        return buffer;
    }
    let buffer = zeroed_pages(MAX_INPUT, libc::MAP_PRIVATE);
    if let Some(input) = current_input() {
        buffer[..input.len()].copy_from(input);
    }
    BUFFER.set(buffer.first_chunk().expect("the buffer was mapped with this size"));
    buffer
}

/// Implements `__AFL_FUZZ_TESTCASE_BUF`.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_afl_buffer() -> *mut u8 {
    buffer().start()
}

/// Implements `__AFL_FUZZ_TESTCASE_LEN`. Without the engine, it reads standard input into the buffer.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_afl_length() -> c_uint {
    static BYTES_READ: AtomicUsize = AtomicUsize::new(0);
    if let Some(input) = current_input() {
        return input.len() as c_uint;
    }
    loop {
        let length = BYTES_READ.load(Relaxed);
        let unfilled = &buffer()[length..];
        // SAFETY: the pointer and length are those of `unfilled`.
        match unsafe { libc::read(libc::STDIN_FILENO, unfilled.start().cast(), unfilled.len()) } {
            read @ 1.. => BYTES_READ.store(length + read as usize, Relaxed),
            _ => return length as c_uint,
        }
    }
}
