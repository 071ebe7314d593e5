//! Runs a pattern at doubling sizes, or by smaller steps where its cost is explosive.

use super::cost_runner::CostRunner;
use super::curve::{Curve, EXPLOSIVE, End, SUPERLINEAR, slope};
use super::reading::Reading;
use anyhow::Result;
use std::time::Duration;
use wayfuzz_core::pattern::Pattern;
use wayfuzz_core::roles::Counter;
use wayfuzz_exec::Failure;

/// One of a cost that the user declared counts for this many edges, towards the work that is enough.
const EDGES_PER_DECLARED: u64 = 64;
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
const LONG_UNSEEN_SECONDS: f64 = 0.5;
const PROOF_TIMEOUT: Duration = Duration::from_secs(20);
/// A hurried proof ends at a run of these seconds and these rounds of one loop. Where each round
/// misses the cache, the next run would take a good part of the search's time.
const SLOW_SECONDS: f64 = 0.12;
const SLOW_ROUNDS: u64 = 4_000_000;
/// In Python, where one statement may take any time, any hurried sweep ends at a run of these seconds. No run of a
/// probe may take longer than the second.
const SLOW_INTERPRETED_SECONDS: f64 = 0.3;
const LONGEST_INTERPRETED_PROBE: Duration = Duration::from_secs(1);
/// A cost is slackening if its power was at least this, and has fallen by this much in the last step.
const SLACKENING_FROM: f64 = 1.5;
const SLACKENING_BY: f64 = 0.15;
/// Only a cost of over this part of what is enough is looked at for that.
const SLACKENING_DIVISOR: u64 = 64;
/// A proof whose cost is slackening goes on up to this many times the work that is enough.
const SLACKENING_FACTOR: u64 = 8;
/// A proof is given up if every cost and the stack grow by less than these powers, and no edge that has this part
/// of the hottest one's count outgrows the input.
const LEVEL_EDGE_DIVISOR: u64 = 64;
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
    /// It also ends after a run that has taken long for work that no counter sees.
    pub ends_at_unseen_time: bool,
    /// Each run has a process of its own, and all the time that it needs.
    pub is_proof: bool,
    /// A proof is not given up for lack of growth until the rounds add this many bytes.
    pub level_from: usize,
}

impl Effort {
    /// Enough for most patterns, and cheap enough to shrink them by.
    pub const SLIGHT: Effort = Effort { first_bytes: 64, last_bytes: 256, ..Effort::NEAR };
    /// The usual probe.
    pub const NEAR: Effort = Effort {
        first_bytes: 256,
        last_bytes: 1024,
        enough: 1 << 19,
        ends_at_heap: true,
        ends_at_unseen_time: false,
        is_proof: false,
        level_from: 12_000,
    };
    /// A probe for a cost that only shows in long inputs.
    pub const FAR: Effort = Effort { first_bytes: 1024, last_bytes: 8192, enough: 1 << 22, ..Effort::NEAR };
    /// Probes for a cost that only shows past a buffer. Each has from two to eight times a buffer of 4, 16 or 64 kB.
    pub const PAST_BUFFERS: [Effort; 3] =
        [Effort::past(4 << 10), Effort::past(16 << 10), Effort::past(64 << 10)];
    /// A probe by time, which ends at a run of 4 ms.
    pub const TIMED: Effort =
        Effort { first_bytes: 0, last_bytes: 512 << 10, enough: 1 << 22, ..Effort::NEAR };
    /// A sweep that shows a cost before and after a limit that `FAR` has met.
    pub const PAST_A_LIMIT: Effort =
        Effort { first_bytes: 64, last_bytes: 16 << 10, enough: 1 << 28, ..Effort::NEAR };
    pub const PROOF: Effort =
        Effort { last_bytes: 16 << 20, enough: 1 << 27, ends_at_heap: false, is_proof: true, ..Effort::NEAR };

    const fn past(buffer: usize) -> Effort {
        Effort { first_bytes: 2 * buffer, last_bytes: 8 * buffer, enough: 1 << 27, ..Effort::NEAR }
    }

    /// The same effort from one round, for a cost that may be out of bounds at the usual first size.
    pub fn starting_at_one_round(self) -> Effort {
        Effort { first_bytes: 0, ..self }
    }

    /// The first and the last size in a runner's target. The sizes of buffers are the same in any.
    fn sizes(&self, runner: &CostRunner) -> (usize, usize) {
        let scaled = |bytes, of_far| if bytes <= of_far { runner.scaled(bytes) } else { bytes };
        (scaled(self.first_bytes, Effort::FAR.first_bytes), scaled(self.last_bytes, Effort::FAR.last_bytes))
    }

    fn is_met_by(&self, readings: &[Reading], runner: &CostRunner) -> bool {
        let [.., low, middle, high] = readings else { return false };
        let more_heap = high.level(Counter::Heap).saturating_sub(readings[0].level(Counter::Heap));
        let declared = high.costs().filter(|counter| matches!(counter, Counter::Declared(_)));
        let more_declared =
            declared.map(|counter| high.level(counter).saturating_sub(readings[0].level(counter)));
        let load = high.work().max(if self.ends_at_heap { more_heap } else { 0 });
        let load = load.max(more_declared.max().unwrap_or(0).saturating_mul(EDGES_PER_DECLARED));
        if runner.has_little_time() && high.seconds >= SLOW_INTERPRETED_SECONDS {
            return true;
        }
        if !self.is_proof {
            return load >= self.enough;
        }
        // A cost that has just met a limit still outgrows the input, but by less.
        let is_slackening = high.costs().any(|counter| {
            let level = |at: &Reading| at.level(counter);
            let before = slope(low, middle, level);
            (SLACKENING_FROM..EXPLOSIVE).contains(&before)
                && slope(middle, high, level) < before - SLACKENING_BY
                && level(high) > self.enough / SLACKENING_DIVISOR
        });
        let is_slow =
            runner.is_hurried && high.seconds >= SLOW_SECONDS && high.level(Counter::Edges) >= SLOW_ROUNDS;
        load >= SLACKENING_FACTOR * self.enough || !is_slackening && (is_slow || load >= self.enough)
    }

    pub fn timeout(&self, runner: &CostRunner) -> Duration {
        if self.is_proof {
            return PROOF_TIMEOUT;
        }
        let for_work = Duration::from_nanos(NANOSECONDS_PER_EDGE * self.enough);
        runner.probe_timeout()
            + if runner.has_little_time() { for_work.min(LONGEST_INTERPRETED_PROBE) } else { for_work }
    }
}

/// Measures the pattern at growing sizes, until the effort is met or an expansion fails.
pub fn sweep(runner: &mut CostRunner, pattern: &Pattern, effort: Effort) -> Result<Curve> {
    if !pattern.grows() {
        return Ok(Curve::empty());
    }
    let (first_bytes, last_bytes) = effort.sizes(runner);
    let fixed = pattern.bytes_at(0);
    let may_start_lower = effort.first_bytes > 0;
    let mut rounds =
        if may_start_lower { pattern.rounds_in(fixed + first_bytes).max(LEAST_FIRST_ROUNDS) } else { 1 };
    let last_bytes = last_bytes.max(LEAST_RANGE * pattern.bytes_at(rounds).saturating_sub(fixed));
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
                break End::Failed { failure, reading };
            }
            retreats += 1;
            rounds = reached + (rounds - reached).div_ceil(RETREAT_DIVISOR);
            continue;
        }
        rounds = next_rounds(pattern, readings.last(), &reading);
        // From two thirds of the last size, another doubling would go well past it.
        let is_last = 3 * reading.grown > 2 * last_bytes || readings.len() + 1 == MOST_READINGS;
        let is_last =
            is_last || (effort.ends_at_unseen_time && reading.unseen_seconds() > LONG_UNSEEN_SECONDS);
        readings.push(reading);
        if effort.is_met_by(&readings, runner) {
            break End::Enough;
        }
        if is_last || (effort.is_proof && has_levelled_off(&readings, effort.level_from)) {
            break End::Largest;
        }
    };
    Ok(Curve { readings, end })
}

fn next_rounds(pattern: &Pattern, before: Option<&Reading>, reading: &Reading) -> usize {
    // A little over twice, since the count of rounds is rounded down.
    let doubled = pattern.rounds_in(reading.bytes + reading.grown + reading.grown / 64);
    let steepest = before.map_or(0.0, |before| {
        let rise = |counter| slope(before, reading, |at| at.level(counter).max(LEAST_STEEP_COUNT));
        reading.costs().map(rise).fold(0.0, f64::max)
    });
    let mut next = doubled;
    if steepest > EXPLOSIVE {
        next = next.min(reading.rounds + (reading.rounds as f64 * CAREFUL_STEP / steepest) as usize);
    }
    next.max(reading.rounds + 1)
}

/// Whether, past a size at which a bomb would show, nothing outgrows the input and the stack is not growing.
fn has_levelled_off(readings: &[Reading], level_from: usize) -> bool {
    let [.., before, last] = readings else { return false };
    let rise = |counter| slope(before, last, |at| at.level(counter));
    // A larger linear cost may still hide it.
    let is_catching_up = |(key, count): (u32, u64)| {
        count >= last.level(Counter::Edges) / LEVEL_EDGE_DIVISOR
            && slope(before, last, |at| at.count(Counter::Edges, key)) >= SUPERLINEAR
    };
    last.grown > level_from
        && !last.counts(Counter::Edges).any(is_catching_up)
        && last.costs().all(|counter| rise(counter) < LEVEL_COST_POWER)
        && rise(Counter::Stack) < LEVEL_STACK_POWER
}
