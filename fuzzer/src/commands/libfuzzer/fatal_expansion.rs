//! Finds an expansion of a bomb that passes the limits, since libFuzzer's callers believe only an artifact that
//! fails when it is replayed.

use anyhow::Result;
use std::time::{Duration, Instant};
use wayfuzz_core::growth::{Growth, Order, Resource};
use wayfuzz_exec::{Batch, Failure, Launcher, Output, RunOptions, Stop, is_interrupted};
use wayfuzz_protocol::channel::MAX_INPUT;

/// The first expansion that is tried is to cost this many times the limit. It may be replayed on a faster machine.
const MARGIN: f64 = 4.0;
/// An exponential's has this many times the rounds of its last measurement.
const EXPONENTIAL_ROUNDS_FACTOR: usize = 3;
const MOST_TRIES: usize = 8;
/// A timeout of up to the first of these is waited for. With a longer one, such as libFuzzer's default of twenty
/// minutes, a run is given up after the second.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(60);
const SHORTENED_TIMEOUT: Duration = Duration::from_secs(5);

/// An expansion that has been run, and how it failed.
pub struct FatalExpansion {
    pub input: Vec<u8>,
    pub failure: Failure,
    /// If it was given up before the user's timeout, after how long.
    pub given_up_after: Option<Duration>,
}

/// Returns `None` if no expansion fails, because the resource has no limit or the target's code has one.
pub fn find(growth: &Growth, launcher: &Launcher) -> Result<Option<FatalExpansion>> {
    let limits = launcher.limits();
    let Some(last) = growth.measured.last() else { return Ok(None) };
    let shortfall = match growth.resource {
        Resource::Time => limits.timeout.as_secs_f64() / last.seconds,
        Resource::Memory => {
            limits.resident.unwrap_or(u64::MAX).min(limits.checks.memory) as f64 / last.count as f64
        }
        Resource::Stack | Resource::Declared(_) => return Ok(None),
    };
    let pattern = &growth.pattern;
    let mut bytes = match growth.order {
        Order::Power(power) => (last.bytes as f64 * (MARGIN * shortfall).max(1.0).powf(1.0 / power)) as usize,
        Order::Exponential => pattern.bytes_at(EXPONENTIAL_ROUNDS_FACTOR * pattern.rounds_in(last.bytes)),
    };
    let mut options = RunOptions::default();
    options.timeout = (limits.timeout > LONGEST_TIMEOUT).then_some(SHORTENED_TIMEOUT);
    // The search may have ended meanwhile, and its bomb must not be lost.
    let mut executor = launcher.executor_with(Output::Capture, Stop::default())?;
    let mut passes = last.bytes;
    let mut refused = None;
    for _ in 0..MOST_TRIES {
        bytes = bytes.min(MAX_INPUT);
        let input = pattern.expand_to(bytes);
        executor.restart()?;
        let began = Instant::now();
        if let Some(failure) = executor.run(&mut Batch::of(&input), &options)?.failure {
            let given_up_after = options.timeout.filter(|_| failure.is_hang());
            return Ok(Some(FatalExpansion { input, failure, given_up_after }));
        }
        if began.elapsed().as_secs_f64() < last.seconds {
            refused = Some(bytes)
        } else {
            passes = bytes
        }
        if passes == MAX_INPUT || is_interrupted() {
            break;
        }
        bytes = refused.map_or(2 * passes, |refused: usize| (refused * passes).isqrt());
    }
    Ok(None)
}
