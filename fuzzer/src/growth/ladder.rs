//! Runs a pattern at doubling sizes, or by smaller steps where its cost is exploding.

use super::curve::{Curve, End, slope};
use super::meter::{Counter, Meter, Reading};
use crate::pattern::Pattern;
use crate::target::Failure;
use anyhow::Result;
use std::time::Duration;

/// Cost that grows faster than this power of the size could pass any bound in one doubling.
pub const EXPLOSIVE: f64 = 3.3;
const CUTS_ALLOWED: usize = 3;
/// Noise between close sizes looks explosive, which keeps the steps small. Each reading has every key.
const MOST_RUNGS: usize = 96;
const COSTS: [Counter; 4] = [Counter::Edges, Counter::WholeRun, Counter::Scanned, Counter::Heap];
/// A hurried proof ends at a run of these seconds and these rounds of one loop. Where each round
/// misses the cache, the next run would take a good part of the search's time.
const SLOW: (f64, u64) = (0.12, 4_000_000);

#[derive(Clone, Copy, PartialEq)]
pub struct Effort {
    /// The bytes that the rounds add on the first rung, and at most on the last.
    pub first: usize,
    pub last: usize,
    /// It ends after a run with this much work, or this many more bytes of heap than the first.
    pub enough: u64,
    pub ends_at_heap: bool,
    /// Each run has a process of its own, and all the time that it needs.
    pub is_proof: bool,
}

impl Effort {
    /// Enough for most patterns, and cheap enough to shrink them by.
    pub const SLIGHT: Effort = Effort { first: 64, last: 256, ..Effort::GLANCE };
    pub const GLANCE: Effort =
        Effort { first: 256, last: 1024, enough: 1 << 19, ends_at_heap: true, is_proof: false };
    /// For a cost that only shows in long inputs.
    pub const FAR: Effort = Effort { first: 1024, last: 8192, enough: 1 << 22, ..Effort::GLANCE };
    pub const PROOF: Effort =
        Effort { first: 256, last: 4 << 20, enough: 1 << 27, ends_at_heap: false, is_proof: true };

    /// For a cost that may be out of bounds on the usual first rung.
    pub fn gently(self) -> Effort {
        Effort { first: 0, ..self }
    }

    fn is_met_by(&self, readings: &[Reading], meter: &Meter) -> bool {
        let [.., low, middle, high] = readings else { return false };
        let more_heap = high.level(Counter::Heap).saturating_sub(readings[0].level(Counter::Heap));
        let load = high.work().max(if self.ends_at_heap { more_heap } else { 0 });
        if !self.is_proof {
            return load >= self.enough;
        }
        // A cost that has just met a limit still outgrows the input, but by less.
        let slackens = COSTS.into_iter().any(|counter| {
            let level = |at: &Reading| at.level(counter);
            let (before, now) = (slope(low, middle, level), slope(middle, high, level));
            (1.5..EXPLOSIVE).contains(&before) && now < before - 0.15 && level(high) > self.enough / 64
        });
        let is_slow = meter.is_hurried && high.seconds >= SLOW.0 && high.level(Counter::Edges) >= SLOW.1;
        load >= 8 * self.enough || !slackens && (is_slow || load >= self.enough)
    }

    fn timeout(&self, meter: &Meter) -> Duration {
        if self.is_proof {
            Duration::from_secs(20)
        } else {
            meter.brief + Duration::from_nanos(20 * self.enough)
        }
    }
}

pub fn climb(meter: &mut Meter, pattern: &Pattern, effort: Effort) -> Result<Curve> {
    if !pattern.grows() {
        return Ok(Curve::new(Vec::new(), End::Largest));
    }
    let fixed = pattern.bytes_at(0);
    // Growth cannot show in a few rounds, however long they are.
    let first = if effort.first == 0 { 1 } else { pattern.rounds_in(fixed + effort.first).max(6) };
    let last = effort.last.max(4 * (pattern.bytes_at(first) - fixed));
    let (mut readings, mut rounds, mut cuts) = (Vec::<Reading>::new(), first, 0);
    let end = loop {
        let (reading, failure) = meter.read(pattern, rounds, effort.timeout(meter), effort.is_proof)?;
        let is_too_early = effort.first > 0 && readings.len() < 2 && reading.work() > 16 * effort.enough;
        let reached = readings.last().map_or(0, |last| last.rounds);
        match failure {
            _ if meter.is_stopped() => return Ok(Curve::new(Vec::new(), End::Largest)),
            Some(Failure::Hang { .. }) | None if is_too_early => {
                return climb(meter, pattern, effort.gently());
            }
            Some(Failure::Hang { .. } | Failure::Oom { .. }) if readings.len() < 2 && effort.first > 0 => {
                return climb(meter, pattern, effort.gently());
            }
            Some(Failure::Hang { .. }) if cuts < CUTS_ALLOWED && rounds > reached + 1 && !effort.is_proof => {
                (cuts, rounds) = (cuts + 1, reached + (rounds - reached).div_ceil(4));
                continue;
            }
            Some(failure) => break End::Failed { failure, rounds },
            None => {}
        }
        let next = next_rounds(pattern, readings.last(), &reading);
        let is_last = 3 * reading.grown > 2 * last || readings.len() + 1 == MOST_RUNGS;
        readings.push(reading);
        let is_enough = effort.is_met_by(&readings, meter);
        if is_enough || is_last {
            break if is_enough { End::Enough } else { End::Largest };
        }
        if effort.is_proof && has_levelled_off(&readings) {
            break End::Largest;
        }
        rounds = next;
    };
    Ok(Curve::new(readings, end))
}

fn next_rounds(pattern: &Pattern, before: Option<&Reading>, reading: &Reading) -> usize {
    let doubled = pattern.rounds_in(reading.bytes + reading.grown + reading.grown / 64);
    let steepest = before.map_or(0.0, |before| {
        let rise = |&counter: &Counter| slope(before, reading, |at| at.level(counter).max(16));
        COSTS.iter().map(rise).fold(0.0, f64::max)
    });
    // The step that makes the cost about four times greater.
    let careful = reading.rounds + (reading.rounds as f64 * 1.2 / steepest).min(1e9) as usize;
    if steepest > EXPLOSIVE { careful.min(doubled) } else { doubled }.max(reading.rounds + 1)
}

/// Past a size at which a bomb would show, nothing outgrows the input and the stack is not growing.
fn has_levelled_off(readings: &[Reading]) -> bool {
    let [.., before, last] = readings else { return false };
    let rise = |counter| slope(before, last, |at| at.level(counter));
    last.grown > 12_000 && COSTS.into_iter().all(|counter| rise(counter) < 1.2) && rise(Counter::Stack) < 0.3
}
