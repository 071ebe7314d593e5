//! Runs a pattern at doubling sizes, or by smaller steps where its cost is explosive.

use super::cost_runner::{CostRunner, Reading};
use super::curve::{Curve, EXPLOSIVE, End, slope};
use anyhow::Result;
use std::time::Duration;
use wayfuzz_core::pattern::Pattern;
use wayfuzz_core::roles::Counter;
use wayfuzz_exec::Failure;

const COSTS: [Counter; 4] = [Counter::Edges, Counter::WholeRun, Counter::Scanned, Counter::Heap];
/// Growth cannot show in fewer rounds than this, however long they are.
const LEAST_FIRST_ROUNDS: usize = 6;
/// The last size is at least this many times the first, which gives the three readings that a curve needs.
const LEAST_RANGE: usize = 4;
/// The most readings of a sweep. Noise between close sizes looks explosive, which keeps the steps small, and
/// each reading has every key.
const MOST_READINGS: usize = 96;
/// After a run that times out, a probe tries a step this many times smaller. It does so at most this often.
const RETREAT_DIVISOR: usize = 4;
const MOST_RETREATS: usize = 3;
/// If one of the first two runs has this many times the work that is enough, the sweep starts again from one round.
const TOO_EARLY_FACTOR: u64 = 16;
/// The natural logarithm of the factor by which a careful step is to raise an explosive cost.
const CAREFUL_STEP: f64 = 1.2;
/// Counts under this are too small to show how steep a cost is.
const LEAST_STEEP_COUNT: u64 = 16;
/// A probe's timeout allows this long for each edge of the work that is enough.
const NANOSECONDS_PER_EDGE: u64 = 20;
const PROOF_TIMEOUT: Duration = Duration::from_secs(20);
/// A hurried proof ends at a run of these seconds and these rounds of one loop. Where each round
/// misses the cache, the next run would take a good part of the search's time.
const SLOW_SECONDS: f64 = 0.12;
const SLOW_ROUNDS: u64 = 4_000_000;
/// A cost is slackening if its power was at least this, and has fallen by this much in the last step.
const SLACKENING_FROM: f64 = 1.5;
const SLACKENING_BY: f64 = 0.15;
/// Only a cost of over this part of what is enough is looked at for that.
const SLACKENING_DIVISOR: u64 = 64;
/// A proof whose cost is slackening goes on up to this many times the work that is enough.
const SLACKENING_FACTOR: u64 = 8;
/// A proof is given up past this size, if every cost and the stack grow by less than these powers.
const LEVEL_FROM_BYTES: usize = 12_000;
const LEVEL_COST_POWER: f64 = 1.2;
const LEVEL_STACK_POWER: f64 = 0.3;

/// How far a sweep goes.
#[derive(Clone, Copy, PartialEq)]
pub struct Effort {
    /// The bytes that the rounds add at the first size. With zero, the sweep starts from one round.
    pub first_bytes: usize,
    /// The most that they add at the last size.
    pub last_bytes: usize,
    /// The sweep ends after a run with this much work, in edges.
    pub enough: u64,
    /// It also ends after a run with that many more bytes of heap than the first.
    pub ends_at_heap: bool,
    /// Each run has a process of its own, and all the time that it needs.
    pub is_proof: bool,
}

impl Effort {
    /// Enough for most patterns, and cheap enough to shrink them by.
    pub const SLIGHT: Effort = Effort { first_bytes: 64, last_bytes: 256, ..Effort::NEAR };
    /// The usual probe.
    pub const NEAR: Effort =
        Effort { first_bytes: 256, last_bytes: 1024, enough: 1 << 19, ends_at_heap: true, is_proof: false };
    /// A probe for a cost that only shows in long inputs.
    pub const FAR: Effort = Effort { first_bytes: 1024, last_bytes: 8192, enough: 1 << 22, ..Effort::NEAR };
    pub const PROOF: Effort = Effort {
        first_bytes: 256,
        last_bytes: 4 << 20,
        enough: 1 << 27,
        ends_at_heap: false,
        is_proof: true,
    };

    /// The same effort from one round, for a cost that may be out of bounds at the usual first size.
    pub fn starting_at_one_round(self) -> Effort {
        Effort { first_bytes: 0, ..self }
    }

    fn is_met_by(&self, readings: &[Reading], is_hurried: bool) -> bool {
        let [.., low, middle, high] = readings else { return false };
        let more_heap = high.level(Counter::Heap).saturating_sub(readings[0].level(Counter::Heap));
        let load = high.work().max(if self.ends_at_heap { more_heap } else { 0 });
        if !self.is_proof {
            return load >= self.enough;
        }
        // A cost that has just met a limit still outgrows the input, but by less.
        let is_slackening = COSTS.into_iter().any(|counter| {
            let level = |at: &Reading| at.level(counter);
            let before = slope(low, middle, level);
            (SLACKENING_FROM..EXPLOSIVE).contains(&before)
                && slope(middle, high, level) < before - SLACKENING_BY
                && level(high) > self.enough / SLACKENING_DIVISOR
        });
        let is_slow = is_hurried && high.seconds >= SLOW_SECONDS && high.level(Counter::Edges) >= SLOW_ROUNDS;
        load >= SLACKENING_FACTOR * self.enough || !is_slackening && (is_slow || load >= self.enough)
    }

    fn timeout(&self, runner: &CostRunner) -> Duration {
        if self.is_proof {
            PROOF_TIMEOUT
        } else {
            runner.probe_timeout + Duration::from_nanos(NANOSECONDS_PER_EDGE * self.enough)
        }
    }
}

/// Measures the pattern at growing sizes, until the effort is met or an expansion fails.
pub fn sweep(runner: &mut CostRunner, pattern: &Pattern, effort: Effort) -> Result<Curve> {
    if !pattern.grows() {
        return Ok(Curve::empty());
    }
    let fixed = pattern.bytes_at(0);
    let may_start_lower = effort.first_bytes > 0;
    let mut rounds = if may_start_lower {
        pattern.rounds_in(fixed + effort.first_bytes).max(LEAST_FIRST_ROUNDS)
    } else {
        1
    };
    let last_bytes = effort.last_bytes.max(LEAST_RANGE * (pattern.bytes_at(rounds) - fixed));
    let mut readings = Vec::<Reading>::new();
    let mut retreats = 0;
    let end = loop {
        let (reading, failure) = runner.read(pattern, rounds, effort.timeout(runner), effort.is_proof)?;
        if runner.is_stopped() {
            return Ok(Curve::empty());
        }
        let is_too_costly = match failure {
            Some(Failure::Hang { .. } | Failure::Oom { .. }) => true,
            Some(_) => false,
            None => reading.work() > TOO_EARLY_FACTOR * effort.enough,
        };
        if is_too_costly && may_start_lower && readings.len() < 2 {
            return sweep(runner, pattern, effort.starting_at_one_round());
        }
        if let Some(failure) = failure {
            let reached = readings.last().map_or(0, |last| last.rounds);
            if !failure.is_hang() || effort.is_proof || retreats == MOST_RETREATS || rounds <= reached + 1 {
                break End::Failed { failure, rounds };
            }
            retreats += 1;
            rounds = reached + (rounds - reached).div_ceil(RETREAT_DIVISOR);
            continue;
        }
        rounds = next_rounds(pattern, readings.last(), &reading);
        // From two thirds of the last size, another doubling would go well past it.
        let is_last = 3 * reading.grown > 2 * last_bytes || readings.len() + 1 == MOST_READINGS;
        readings.push(reading);
        if effort.is_met_by(&readings, runner.is_hurried) {
            break End::Enough;
        }
        if is_last || (effort.is_proof && has_levelled_off(&readings)) {
            break End::Largest;
        }
    };
    Ok(Curve { readings, end })
}

fn next_rounds(pattern: &Pattern, before: Option<&Reading>, reading: &Reading) -> usize {
    // A little over twice, since the count of rounds is rounded down.
    let doubled = pattern.rounds_in(reading.bytes + reading.grown + reading.grown / 64);
    let steepest = before.map_or(0.0, |before| {
        let rise = |&counter: &Counter| slope(before, reading, |at| at.level(counter).max(LEAST_STEEP_COUNT));
        COSTS.iter().map(rise).fold(0.0, f64::max)
    });
    let mut next = doubled;
    if steepest > EXPLOSIVE {
        next = next.min(reading.rounds + (reading.rounds as f64 * CAREFUL_STEP / steepest) as usize);
    }
    next.max(reading.rounds + 1)
}

/// Whether, past a size at which a bomb would show, nothing outgrows the input and the stack is not growing.
fn has_levelled_off(readings: &[Reading]) -> bool {
    let [.., before, last] = readings else { return false };
    let rise = |counter| slope(before, last, |at| at.level(counter));
    last.grown > LEVEL_FROM_BYTES
        && COSTS.into_iter().all(|counter| rise(counter) < LEVEL_COST_POWER)
        && rise(Counter::Stack) < LEVEL_STACK_POWER
}
