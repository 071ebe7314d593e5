//! Implements AFL++'s macros for persistent mode, and for taking the input from shared memory.

use crate::channel::{has_engine_flag, progress, set_runner_flag};
use crate::custom::Mutators;
use crate::deltas::Deltas;
use crate::input_file::InputFile;
use crate::link::{self, Link};
use crate::runner::{Ending, Runner};
use crate::shared::{Bytes, Shared};
use crate::support::{exit, zeroed_pages};
use crate::sync::{AtomicRef, Exclusive};
use crate::{channel, death, run, run_state};
use core::ffi::c_uint;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};
use wayfuzz_protocol::channel::{MAX_INPUT, cause, engine_flag, runner_flag};
use wayfuzz_protocol::message::TargetInfo;

/// The state of an `__AFL_LOOP` under the engine.
struct Loop {
    runner: Runner,
    input_file: InputFile,
    /// Whether the program has left the loop.
    is_over: bool,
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
    let has_input =
        LOOP.with(|state| deliver_next_input(link, state, iterations > max_iterations)) == Some(true);
    if has_input {
        run::start();
    }
    has_input
}

/// Whether this process has begun to run inputs without forking.
pub fn has_begun() -> bool {
    ITERATIONS.load(Relaxed) > 0
}

/// Makes all the rest of this process's life one run.
pub fn run_once_without_forking() {
    death::ON_PLAIN_EXIT.set(&(end_last_run as fn()));
    wayfuzz_next_round(1);
}

/// Returns false if the loop is over.
#[inline(always)]
fn deliver_next_input(link: &'static Link, state: &mut Option<Loop>, is_count_reached: bool) -> bool {
    let state = match state {
        Some(state) if state.is_over => {
            // A program that comes back to its loop will not exit. The engine replaces it.
            run::abandon();
            state.runner.finish_batch();
            return false;
        }
        Some(state) => {
            let ending = end_run();
            if is_count_reached
                || (state.runner.is_at_last_input() && has_engine_flag(engine_flag::ENDS_LOOP))
            {
                state.leave(ending);
                return false;
            }
            state.runner.finish_run(ending);
            state
        }
        None => {
            run::prepare_process(on_exit);
            let info = TargetInfo { has_main: true, ..TargetInfo::default() };
            let runner = Runner::start(link, info, Mutators::default());
            state.insert(Loop { runner, input_file: InputFile::from_environment(), is_over: false })
        }
    };
    let input = state.runner.next_input();
    set_input(input, &mut state.runner.deltas);
    if BUFFER.get().is_none() {
        state.input_file.write(input, &state.runner.deltas);
    }
    true
}

fn end_run() -> Ending {
    if !run_state::is_running() {
        // The program forked, and this is its child.
        exit(0);
    }
    if run::end() { Ending::Valid } else { Ending::Invalid }
}

impl Loop {
    /// Reports the last run, and lets the program go on to its code after the loop. The batch ends only when
    /// the program exits, so a crash in that code is the last input's.
    #[cold]
    fn leave(&mut self, ending: Ending) {
        self.is_over = true;
        self.runner.needs_restart = true;
        self.runner.report_run(ending);
        death::ON_PLAIN_EXIT.set(&(end_last_run as fn()));
        set_runner_flag(runner_flag::IS_PAST_LOOP);
        run::start_without_hooks();
    }
}

/// Records a call of `exit` from the target's handler of a fault. Any other is no failure, as for any program
/// with a `main`.
extern "C" fn on_exit() {
    if run_state::is_running() {
        death::record_if_in_handler();
    }
}

/// Ends the batch of a program that is exiting, in its loop or after it.
pub fn end_last_run() {
    // A run that is dying has to die, for the engine to see that.
    if !run_state::is_running()
        || death::record_if_in_handler()
        || progress().cause.load(Relaxed) != cause::NONE
    {
        return;
    }
    LOOP.with(|state| {
        let Some(state) = state else { return };
        // The engine ends the process once it has our message, and so before libc would do this.
        // SAFETY: a null stream stands for all of them.
        unsafe { libc::fflush(core::ptr::null_mut()) };
        state.runner.needs_restart = true;
        if state.is_over {
            run::abandon();
        } else {
            state.runner.report_run(end_run());
        }
        state.runner.finish_batch();
    });
}

/// Makes the input that is about to run the one that the `__AFL_FUZZ_TESTCASE` macros give.
pub fn set_input(input: &'static [Shared<u8>], deltas: &mut Deltas) {
    // A fork server pays a page fault for each page that it writes between two forks.
    if !HAS_INPUT.load(Relaxed) {
        HAS_INPUT.store(true, Relaxed);
    }
    if let Some(buffer) = BUFFER.get()
        && !deltas.update(buffer)
    {
        buffer[..input.len()].copy_from(input);
    }
    BUFFER.get().inspect(|buffer| crate::data_flow::label_input(&buffer[..input.len()]));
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
        crate::data_flow::label_input(&buffer[..input.len()]);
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
