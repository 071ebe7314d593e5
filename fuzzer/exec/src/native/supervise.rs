//! Watches a process while it runs a batch.

use super::channel::read_crash;
use super::listening::awaited_port;
use super::process::{Event, Process};
use super::samples::{sample_stacks, samples_of_a_hang};
use super::watchdog::Watchdog;
use crate::failure::{Failure, Stack};
use crate::launch::Launch;
use crate::options::RunOptions;
use crate::stop::is_interrupted;
use anyhow::Result;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use wayfuzz_protocol::channel::{IDLE, cause, runner_flag};
use wayfuzz_protocol::message::Done;

const DEATH_POLL: Duration = Duration::from_micros(100);
/// A job scheduler signals each process in turn, so the target may get a signal this long before we do.
const SIGNAL_SPREAD: Duration = Duration::from_millis(200);

/// How the wait for a batch ended.
pub enum Ending {
    /// The runner finished the batch, or paused it.
    Done(Done),
    /// The search was stopped.
    Stopped,
    /// The process has died or has to be killed, for this failure if it was in a run.
    Lost(Option<Failure>),
    /// The target wrote over shared memory.
    Corrupted,
}

/// Waits until the batch that the process was sent has ended, in whatever way. `may_serve` says whether the target has a
/// `main`, for which it is no hang to wait for a client.
pub fn await_batch(
    launch: &Launch,
    process: &mut Process,
    watchdog: &mut Watchdog,
    options: &RunOptions,
    may_serve: bool,
) -> Result<Ending> {
    loop {
        let failure = match process.next_event(&launch.keys)? {
            _ if !process.is_intact() => return Ok(Ending::Corrupted),
            Event::Done(done) => return Ok(Ending::Done(done)),
            Event::Silence if launch.stop.is_set() => {
                watchdog.follow(&process.channel.progress);
                return Ok(Ending::Stopped);
            }
            Event::Silence if !watchdog.has_expired(process) => {
                let Some(oom) = excess_memory(launch, process, watchdog) else { continue };
                Some(oom)
            }
            // The input has run, and it is no fault of its own if the program takes long to exit.
            Event::Silence if process.has_flag(runner_flag::IS_PAST_LOOP) => None,
            Event::Silence
                if let Some(port) = process.runner().and_then(awaited_port).filter(|_| may_serve) =>
            {
                let _ = launch.start_up.awaited_port.set(port);
                None
            }
            Event::Silence => {
                let count =
                    if options.is_measurement { 0 } else { samples_of_a_hang(launch, watchdog.timeout) };
                Some(Failure::Hang { samples: sample_stacks(process, watchdog.current, count) })
            }
            Event::Ready(_) | Event::Mutate { .. } | Event::Mutants(_) | Event::Gone => {
                await_death(launch, process, watchdog)
            }
        };
        return Ok(Ending::Lost(failure));
    }
}

/// An oom, if the process has more in memory than it may and is not dying already.
fn excess_memory(launch: &Launch, process: &Process, watchdog: &Watchdog) -> Option<Failure> {
    let limit = launch.limits.resident?;
    let bytes = process.resident_bytes()?;
    if bytes <= limit || process.channel.progress.cause.load(Relaxed) != cause::NONE {
        return None;
    }
    let stack = sample_stacks(process, watchdog.current, 1).pop().unwrap_or(Stack::Frames(Vec::new()));
    Some(Failure::Oom { bytes, in_sum: true, stack })
}

/// Waits for a process that no longer answers. Returns its crash, if it died in a run.
fn await_death(launch: &Launch, process: &mut Process, watchdog: &mut Watchdog) -> Option<Failure> {
    // A target that closed the socket may still be running the batch.
    while !process.has_exited() && !launch.stop.is_set() && !watchdog.has_expired(process) {
        std::thread::sleep(DEATH_POLL);
    }
    let has_exited = process.has_exited();
    let progress = &process.channel.progress;
    let is_idle = progress.current.load(Relaxed) == IDLE;
    if is_idle {
        watchdog.skip_to_last();
    }
    watchdog.follow(progress);
    let status = process.end_runner(&launch.keys).into_raw();
    if has_exited && !is_idle { Some(read_crash(process, status)) } else { None }
}

/// Whether a process died of the signal that is ending us too.
pub fn died_of_our_interrupt(status: i32) -> bool {
    let was_signalled =
        matches!(ExitStatus::from_raw(status).signal(), Some(libc::SIGTERM | libc::SIGINT | libc::SIGHUP));
    if was_signalled && !is_interrupted() {
        std::thread::sleep(SIGNAL_SPREAD);
    }
    was_signalled && is_interrupted()
}
