//! Reads what a batch left in shared memory.

use super::Failure;
use super::process::Process;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;
use wayfuzz_protocol::channel::{IntegerOperands, Report, Stack, StringOperands, cause};
use wayfuzz_protocol::choices::Mark;
use wayfuzz_protocol::message::SAMPLE_SIGNAL;

#[derive(Default)]
pub struct Outcome {
    /// How many inputs ran. A failure is that of the last of them.
    pub ran: usize,
    pub invalid: usize,
    pub reports: Vec<Report>,
    pub operands: Operands,
    pub failure: Option<Failure>,
    /// The input that took the longest, if any took long.
    pub slowest: (Duration, usize),
    pub resident_mb: u32,
    /// What a generator did, as far as that was asked for.
    pub has_generator: bool,
    pub marks: Vec<Mark>,
    pub value: Vec<u8>,
}

/// What comparisons were given: in a traced run, or for each input of a batch that observes one.
#[derive(Clone, Default)]
pub struct Operands {
    pub integers: Vec<IntegerOperands>,
    pub strings: Vec<StringOperands>,
}

fn first<T: Clone>(items: &[T], count: &AtomicU32) -> Vec<T> {
    items[..items.len().min(count.load(Acquire) as usize)].to_vec()
}

fn text_of(stack: &Stack) -> String {
    String::from_utf8_lossy(&first(&stack.text, &stack.length)).into_owned()
}

pub fn crash(process: &Process, status: i32) -> Failure {
    let stack = text_of(&process.channel.stack);
    match process.channel.progress.cause.load(Relaxed) {
        cause::LEAK => Failure::Leak { stack },
        cause => Failure::Crash { status, cause, stack },
    }
}

/// Whatever follows a refused request in a run belongs to that request.
pub fn gather(process: &Process, ran: usize, failure: Option<Failure>) -> Outcome {
    let channel = &*process.channel;
    let bytes = channel.progress.refused_bytes.load(Relaxed);
    let mut reports = first(&channel.reports, &channel.progress.reports);
    reports.retain(|report| (report.input as usize) < ran);
    Outcome {
        ran,
        reports,
        operands: Operands {
            integers: first(&channel.integers, &channel.progress.integers),
            strings: first(&channel.strings, &channel.progress.strings),
        },
        failure: (bytes > 0)
            .then(|| Failure::Oom {
                bytes,
                in_sum: channel.progress.refused_in_sum.load(Relaxed) != 0,
                stack: text_of(&channel.refused_stack),
            })
            .or(failure),
        ..Outcome::default()
    }
}

/// Several stacks, since one alone might be in any of the functions that the slow loop calls.
pub fn sample(process: &Process, input: usize, count: usize) -> Vec<String> {
    let channel = &*process.channel;
    let one = |_| {
        channel.stack.length.store(0, Relaxed);
        process.signal(SAMPLE_SIGNAL);
        (0..100).find(|_| {
            std::thread::sleep(Duration::from_micros(700));
            channel.stack.length.load(Acquire) > 0
        })?;
        (channel.progress.current.load(Relaxed) as usize == input).then(|| text_of(&channel.stack))
    };
    (0..count).map_while(one).collect()
}
