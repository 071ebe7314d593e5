//! Picks the promising ones among patterns that are too large to compete in the corpus of patterns.
//!
//! A record with its header, or a key that is made to collide, leaves room for few rounds in a candidate's bytes.
//! Here each pattern gets the same rounds instead, and then twice as many.

use super::cost_runner::CostRunner;
use super::curve::{SUPERLINEAR, slope};
use super::reading::Reading;
use anyhow::Result;
use rustc_hash::FxHashMap;
use wayfuzz_core::pattern::Pattern;
use wayfuzz_core::roles::Counter;

/// A count has to be this many times the rounds to be more than a linear one.
const LEAST_COUNT_PER_ROUND: u64 = 4;
/// Each further round of a recursion takes at least this many bytes of stack.
const LEAST_STACK_PER_ROUND: u64 = 16;
/// The most patterns of a batch that are followed up, for their growth and for having failed.
const MOST_PICKED: usize = 4;
const MOST_FAILED: usize = 2;

/// Runs each pattern at some rounds and at twice as many. Returns those that ran out of time or memory, and for each
/// of the keys that grew most steeply, the pattern with the most cost for each byte there.
pub fn screen(runner: &mut CostRunner, patterns: &[Pattern], rounds: usize) -> Result<Vec<Pattern>> {
    let expansions =
        Vec::from_iter(patterns.iter().flat_map(|pattern| [(pattern, rounds), (pattern, 2 * rounds)]));
    let readings = runner.read_all(&expansions)?;
    let mut failed = Vec::new();
    let mut best: FxHashMap<u32, Sign> = FxHashMap::default();
    for (index, pair) in readings.chunks_exact(2).enumerate() {
        let [(low, _), (high, failure)] = pair else { continue };
        if failure.as_ref().is_some_and(|failure| failure.is_hang() || failure.bytes().is_some()) {
            failed.push(index);
        }
        for (key, count, power) in growing_keys(low, high) {
            let own = Sign { index, per_byte: count as f64 / high.bytes as f64, power };
            best.entry(key)
                .and_modify(|sign| *sign = if own.per_byte > sign.per_byte { own } else { *sign })
                .or_insert(own);
        }
    }
    let mut signs = Vec::from_iter(best.into_values());
    signs.sort_by(|a, b| b.power.total_cmp(&a.power).then(a.index.cmp(&b.index)));
    failed.truncate(MOST_FAILED);
    let mut picked = failed;
    let most = picked.len() + MOST_PICKED;
    for Sign { index, .. } in signs {
        if picked.len() < most && !picked.contains(&index) {
            picked.push(index);
        }
    }
    Ok(picked.into_iter().map(|index| patterns[index].clone()).collect())
}

/// A key that a pattern makes grow.
#[derive(Clone, Copy)]
struct Sign {
    /// The pattern's index.
    index: usize,
    /// The count for each byte of the input.
    per_byte: f64,
    /// The power of the rounds by which the count grew.
    power: f64,
}

/// Each key that outgrows the rounds, or is the stack and keeps pace with them. It comes with its count and its power.
fn growing_keys(low: &Reading, high: &Reading) -> Vec<(u32, u64, f64)> {
    let mut growing = Vec::new();
    for counter in high.costs() {
        let high_counts =
            high.counts(counter).filter(|&(_, count)| count >= LEAST_COUNT_PER_ROUND * high.rounds as u64);
        for (key, count) in high_counts.filter(|&(key, _)| low.count(counter, key) > 0) {
            let power = slope(low, high, |at| at.count(counter, key));
            growing.extend((power >= SUPERLINEAR).then_some((key, count, power)));
        }
    }
    let deeper = high.level(Counter::Stack).saturating_sub(low.level(Counter::Stack));
    if deeper >= LEAST_STACK_PER_ROUND * low.rounds as u64 {
        growing.extend(high.hottest(Counter::Stack).map(|key| (key, deeper, SUPERLINEAR)));
    }
    growing
}
