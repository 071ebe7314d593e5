//! Writes a batch to a process's shared memory, and reads what the batch left there.

use super::process::Process;
use crate::batch::Batch;
use crate::failure::{Failure, Stack};
use crate::options::RunOptions;
use crate::outcome::Outcome;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use wayfuzz_core::data_flow::DataFlow;
use wayfuzz_core::operands::Operands;
use wayfuzz_protocol::channel::{
    self, BASE_START, Channel, IntegerOperands, MAX_CHECKSUMS, MAX_PARENT_RECORDS, PATH, cause, engine_flag,
    runner_flag,
};
use wayfuzz_protocol::choices::{Choices, NOT_DRAWN, Redraw};
use wayfuzz_protocol::message::{Checks, Detail, Request, ToRunner};
use wayfuzz_protocol::nearest::INTEGER_SLOTS;

/// Copies the batch and its options to the process, and tells it to run them.
pub fn send_batch(process: &mut Process, batch: &Batch, options: &RunOptions, checks: Checks) {
    let channel = &mut *process.channel;
    let (data, ends) = batch.parts();
    channel.data[..data.len()].copy_from_slice(data);
    for (slot, &end) in channel.ends.iter_mut().zip(ends) {
        *slot = end as u32;
    }
    let parent_records = options.parent_records.len().min(MAX_PARENT_RECORDS);
    channel.parent_records[..parent_records].copy_from_slice(&options.parent_records[..parent_records]);
    let checksums = options.checksums.len().min(MAX_CHECKSUMS);
    channel.checksums[..checksums].copy_from_slice(&options.checksums[..checksums]);
    prepare_generator(&mut channel.choices, options);
    if options.traces_data_flow {
        channel.data_flow.node_count.store(0, Relaxed);
    }
    let progress = &channel.progress;
    let counts = [&progress.current, &progress.reports, &progress.cause, &channel.stack.length];
    counts.into_iter().for_each(|count| count.store(0, Relaxed));
    progress.refused_bytes.store(0, Relaxed);
    progress.engine_flags.fetch_and(!engine_flag::OF_A_BATCH, Relaxed);
    progress.engine_flags.fetch_or(engine_flags(options), Relaxed);
    list_nearest_sites(channel, &options.nearest_sites);
    let request = Request {
        inputs: ends.len() as u32,
        detail: options.detail,
        parent_records: parent_records as u32,
        shorter_than: options.shorter_than as u32,
        checks,
        checksums: checksums as u32,
        observed: options.observed_site,
    };
    let last_base = std::mem::replace(&mut process.base, batch.base().cloned());
    let Some(input) = batch.base() else { return process.send(&ToRunner::Run(request)) };
    let is_new = !last_base.is_some_and(|last| Arc::ptr_eq(&last, input));
    if is_new {
        process.channel.data[BASE_START..][..input.len()].copy_from_slice(input);
    }
    process.send(&ToRunner::RunDeltas { request, length: input.len() as u32, is_new });
}

fn engine_flags(options: &RunOptions) -> u32 {
    // Traps would be most of the time of such a run.
    let is_measured_whole = options.is_measurement && options.detail != Detail::Moves;
    let flags = [
        (options.ends_loop, engine_flag::ENDS_LOOP),
        (options.survives_crashes, engine_flag::SURVIVES_CRASHES),
        (options.skips_fake_stack, engine_flag::SKIPS_FAKE_STACK),
        (options.skips_busy_sites, engine_flag::SKIPS_BUSY_SITES),
        (options.skips_probes || is_measured_whole, engine_flag::SKIPS_PROBES),
        (options.traces_data_flow, engine_flag::TRACES_DATA_FLOW),
        (options.reports_paths, engine_flag::REPORTS_PATHS),
        (!options.nearest_sites.is_empty(), engine_flag::FINDS_NEAREST),
    ];
    flags.into_iter().filter(|&(is_set, _)| is_set).map(|(_, flag)| flag).sum()
}

/// Fills the operand log with empty pairs for the sites, or for as many as it has room for.
fn list_nearest_sites(channel: &mut Channel, sites: &[u32]) {
    let slots = channel.integers.chunks_exact_mut(INTEGER_SLOTS).zip(&mut channel.strings);
    let mut listed = 0;
    for (&site, (integers, strings)) in sites.iter().zip(slots) {
        integers.fill(IntegerOperands { site, ..IntegerOperands::default() });
        (strings.site, strings.length) = (site, 0);
        listed += 1;
    }
    channel.progress.integers.store(listed * INTEGER_SLOTS as u32, Relaxed);
    channel.progress.strings.store(listed, Relaxed);
}

fn prepare_generator(choices: &mut Choices, options: &RunOptions) {
    choices.mode = options.generator_mode;
    choices.marked = 0;
    choices.shown_bytes = 0;
    choices.drawn_bytes = 0;
    for (slot, redraw) in choices.redraws.iter_mut().zip(&options.redraws) {
        *slot = Redraw { drawn_end: NOT_DRAWN, ..*redraw };
    }
}

/// Reads the outcome of the first `ran` inputs, and leaves the batch with the inputs as they really ran:
/// with their checksums repaired, or as the generator drew them.
pub fn read_outcome(
    process: &Process,
    batch: &mut Batch,
    options: &RunOptions,
    ran: usize,
    failure: Option<Failure>,
) -> Outcome {
    let channel = &*process.channel;
    let choices = &channel.choices;
    if !options.checksums.is_empty() {
        batch.rewrite(&channel.data);
    }
    if !options.redraws.is_empty() {
        *batch = drawn_inputs(choices, batch, &options.redraws[..ran.min(options.redraws.len())]);
    }
    let mut reports = first(&channel.reports, &channel.progress.reports);
    reports.retain(|report| (report.input as usize) < ran);
    let paths = reports.extract_if(.., |report| report.key == PATH);
    Outcome {
        ran,
        paths: paths.map(|report| (report.input as usize, report.value)).collect(),
        reports,
        took_a_shortcut: process.has_flag(runner_flag::HAS_SURVIVED)
            || (options.skips_fake_stack && process.has_flag(runner_flag::HAS_FAKE_STACK)),
        operands: Operands {
            integers: first(&channel.integers, &channel.progress.integers),
            strings: first(&channel.strings, &channel.progress.strings),
        },
        data_flow: if options.traces_data_flow {
            let log = &channel.data_flow;
            DataFlow::new(first(&log.nodes, &log.node_count), first(&log.entries, &log.entry_count))
        } else {
            DataFlow::default()
        },
        // Whatever follows a refused request in a run is a consequence of that request.
        failure: refused_request(process).or(failure),
        has_generator: choices.is_used != 0,
        marks: choices.marks.iter().take(choices.marked as usize).copied().collect(),
        value: choices.shown.iter().take(choices.shown_bytes as usize).copied().collect(),
        ..Outcome::default()
    }
}

fn drawn_inputs(choices: &Choices, batch: &Batch, asked: &[Redraw]) -> Batch {
    let mut drawn = Batch::default();
    for ((done, asked), input) in choices.redraws.iter().zip(asked).zip(batch.iter()) {
        let bytes = choices.drawn.get(done.drawn_start as usize..done.drawn_end as usize);
        drawn.push(bytes.filter(|bytes| bytes.len() <= asked.room as usize).unwrap_or(input));
    }
    drawn
}

fn refused_request(process: &Process) -> Option<Failure> {
    let progress = &process.channel.progress;
    match progress.refused_bytes.load(Relaxed) {
        0 => None,
        bytes => Some(Failure::Oom {
            bytes,
            in_sum: progress.refused_in_sum.load(Relaxed) != 0,
            stack: read_stack(&process.channel.refused_stack),
        }),
    }
}

/// The failure of a run that died with this wait status.
pub fn read_crash(process: &Process, status: i32) -> Failure {
    let text = stack_text(&process.channel.stack);
    let (notes, frames): (Vec<_>, Vec<_>) =
        text.split_inclusive('\n').partition(|line| line.starts_with(channel::NOTE_MARK));
    let stack = Stack::Addresses(frames.concat());
    let note = notes.first().map(|note| note.trim_end().to_owned());
    match process.channel.progress.cause.load(Relaxed) {
        cause::LEAK => Failure::Leak { stack },
        cause => Failure::Crash { status, cause, stack, message: None, note },
    }
}

/// As many items as the target says that it wrote, or as there are.
fn first<T: Clone>(items: &[T], count: &AtomicU32) -> Vec<T> {
    items[..items.len().min(count.load(Acquire) as usize)].to_vec()
}

fn read_stack(stack: &channel::Stack) -> Stack {
    Stack::Addresses(stack_text(stack))
}

pub fn stack_text(stack: &channel::Stack) -> String {
    String::from_utf8_lossy(&first(&stack.text, &stack.length)).into_owned()
}
