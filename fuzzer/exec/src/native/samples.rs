//! Takes the stack of a run that has not ended.

use super::channel::stack_text;
use super::process::Process;
use super::threads::awaited_thread;
use crate::failure::Stack;
use crate::launch::{Launch, Output};
use rustix::process::Signal;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};
use wayfuzz_protocol::message::{FEWEST_HANG_SAMPLES, SAMPLE_SIGNAL};

/// How many stacks are taken of a hang in a replay. A slow loop may spend nearly all its time in a
/// function that it calls, and is blamed only if some stack is outside that.
const MOST_HANG_SAMPLES: usize = 200;
/// How many are taken of a run that a shortened timeout has cut off. They need only tell whether its loop is known.
const CUT_SHORT_SAMPLES: usize = 8;
/// On a busy machine, no more than the fewest samples are taken after this long.
const LONGEST_SAMPLING: Duration = Duration::from_secs(2);
/// How often we look for a stack that has been asked for, and how many times.
const POLL: Duration = Duration::from_micros(300);
const LEAST_POLLS: usize = 200;
const POLLS_PER_SAMPLE: usize = 4;
const _: () = assert!(Signal::URG.as_raw() == SAMPLE_SIGNAL);

/// How many stacks to take of a run that has passed a timeout. Each may cost a time slice, which only a replay can afford.
pub fn samples_of_a_hang(launch: &Launch, timeout: Duration) -> usize {
    match launch.output {
        Output::Usual if timeout < launch.limits.timeout => CUT_SHORT_SAMPLES,
        Output::Usual => FEWEST_HANG_SAMPLES,
        _ => MOST_HANG_SAMPLES,
    }
}

/// Asks for the stack of the input that is running, up to `count` times. If the run waits for another thread,
/// each stack is that thread's, followed by that of the one that waits.
pub fn sample_stacks(process: &Process, input: usize, count: usize) -> Vec<Stack> {
    let of_the_group = || process.signal(Signal::URG);
    let runner = if count > 0 { process.runner() } else { None };
    let Some((runner, thread)) = runner.and_then(|runner| Some((runner, awaited_thread(runner)?))) else {
        return samples(process, input, count, of_the_group).into_iter().map(Stack::Addresses).collect();
    };
    let waiter = samples(process, input, 1, of_the_group).concat();
    let mut stacks = samples(process, input, count, || {
        // SAFETY: `tgkill` takes only integers, and signals the thread only if it is in that process.
        unsafe { libc::syscall(libc::SYS_tgkill, runner.as_raw_pid(), thread.as_raw_pid(), SAMPLE_SIGNAL) };
    });
    if stacks.is_empty() {
        stacks.push(String::new());
    }
    stacks.into_iter().map(|stack| Stack::Addresses(stack + &waiter)).collect()
}

/// The text of up to `count` stacks, each of which is the answer to a call of `ask`.
fn samples(process: &Process, input: usize, count: usize, ask: impl Fn()) -> Vec<String> {
    let channel = &*process.channel;
    let mut stacks = Vec::new();
    let began = Instant::now();
    // One sample that comes late must not end a long series, and a short one must stay quick.
    let polls = LEAST_POLLS.max(POLLS_PER_SAMPLE * count);
    while stacks.len() < count && (stacks.len() < FEWEST_HANG_SAMPLES || began.elapsed() < LONGEST_SAMPLING) {
        channel.stack.length.store(0, Relaxed);
        ask();
        let has_answered = (0..polls).any(|_| {
            std::thread::sleep(POLL);
            channel.stack.length.load(Acquire) > 0
        });
        if !has_answered || channel.progress.current.load(Relaxed) as usize != input {
            break;
        }
        stacks.push(stack_text(&channel.stack));
    }
    stacks
}
