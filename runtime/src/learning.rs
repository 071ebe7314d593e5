//! Draws a generator's choices at random. As RLCheck does, it favours the values that have led to
//! new valid inputs in the same context.

use crate::channel::channel;
use crate::shared::{Shared, field};
use wayfuzz_protocol::choices::Learned;

/// A choice whose largest value is above this is wide. Nothing is learned about it, and its draws are biased.
const MAX_NARROW: u64 = 255;
/// The most values that are weighed by their scores. Of a choice with more, this many are sampled.
const MAX_CANDIDATES: usize = 16;
/// One draw in this many ignores the scores.
const EXPLORE_ONE_IN: u64 = 32;
/// The score of a value about which nothing is known.
const INITIAL_SCORE: u16 = u16::MAX / 4;
/// What a score moves towards after an input that is valid and new.
const SUCCESS_REWARD: i32 = u16::MAX as i32;
/// What it moves towards after any other. It is not zero, which means an unknown score.
const FAILURE_REWARD: i32 = 1;
/// After each input, a value's score in its context moves one part in this many towards the reward.
const CONTEXT_SMOOTHING: i32 = 16;
/// The same for its score over all contexts, which is updated more often.
const GENERAL_SMOOTHING: i32 = 128;
/// The context under which a value's general score is kept.
const ANY_CONTEXT: u64 = u64::MAX;

/// A random number generator that hashes a counter.
pub struct Rng {
    counter: Shared<u64>,
}

impl Rng {
    pub const fn new() -> Rng {
        Rng { counter: Shared::new(0) }
    }

    pub fn seed(&self, seed: u64) {
        self.counter.set(seed);
    }

    /// Draws uniformly from zero to `max`, both included.
    fn up_to(&self, max: u64) -> u64 {
        let counter = self.counter.get().wrapping_add(1);
        self.counter.set(counter);
        ((u128::from(mix(counter, 0)) * (u128::from(max) + 1)) >> 64) as u64
    }

    /// Draws a value for a choice. It favours short lengths, and the two ends of a wide range.
    fn value(&self, max: u64, is_length: bool) -> u64 {
        if max <= MAX_NARROW && !is_length {
            return self.up_to(max);
        }
        let shift = self.up_to(max.ilog2().into());
        // A quarter of a wide range's draws are uniform, a quarter near its top, and half near zero.
        let quarter = self.up_to(3);
        let small = self.up_to(max >> shift);
        match quarter {
            0 if !is_length => self.up_to(max),
            1 if !is_length => max - small,
            _ => small,
        }
    }
}

/// Hashes two words into one. The constants are digits of pi, the golden ratio and e.
pub fn mix(a: u64, b: u64) -> u64 {
    let fold = |word: u64, multiplier: u64| {
        let product = u128::from(word) * u128::from(multiplier);
        (product >> 64) as u64 ^ product as u64
    };
    fold(fold(a ^ 0x243f_6a88_85a3_08d3, 0x9e37_79b9_7f4a_7c15) ^ b, 0xb7e1_5162_8aed_2a6b)
}

fn learned() -> &'static Shared<Learned> {
    field!(channel(), choices.learned)
}

/// Returns a stored score, or `default` if it is unknown.
fn score_or(score: &Shared<u16>, default: u16) -> u16 {
    match score.get() {
        0 => default,
        known => known,
    }
}

/// Draws a value from zero to `max` for the choice at `site`. With no context, nothing is learned or used.
pub fn draw(rng: &Rng, max: u64, is_length: bool, site: u32, context: Option<u64>) -> u64 {
    let context = match context {
        Some(context) if max <= MAX_NARROW => context,
        _ => return rng.value(max, is_length),
    };
    let scores = field!(learned(), scores).elements();
    let rows = [mix(site.into(), context), mix(site.into(), ANY_CONTEXT)];
    let score_indexes = |value: u64| rows.map(|row| (row.wrapping_add(value) % scores.len() as u64) as u32);
    let value = if rng.up_to(EXPLORE_ONE_IN - 1) == 0 {
        rng.value(max, is_length)
    } else {
        draw_by_score(rng, max, is_length, |value| {
            let [in_context, general] = score_indexes(value).map(|index| &scores[index as usize]);
            score_or(in_context, score_or(general, INITIAL_SCORE))
        })
    };
    let count = field!(learned(), draw_count);
    if let Some(slot) = field!(learned(), draws).elements().get(count.get() as usize) {
        slot.set(score_indexes(value));
        count.set(count.get() + 1);
    }
    value
}

/// Draws one of some candidate values, each with a chance in proportion to the square of its score.
fn draw_by_score(rng: &Rng, max: u64, is_length: bool, score_of: impl Fn(u64) -> u16) -> u64 {
    #[derive(Clone, Copy, Default)]
    struct Candidate {
        value: u64,
        /// The sum of its own weight and those of the candidates before it.
        cumulative_weight: u64,
    }
    let mut candidates = [Candidate::default(); MAX_CANDIDATES];
    let candidates = &mut candidates[..MAX_CANDIDATES.min(max as usize + 1)];
    let mut total_weight = 0;
    for (index, candidate) in candidates.iter_mut().enumerate() {
        let value = if max < MAX_CANDIDATES as u64 { index as u64 } else { rng.value(max, is_length) };
        total_weight += u64::from(score_of(value)).pow(2);
        *candidate = Candidate { value, cumulative_weight: total_weight };
    }
    let point = rng.up_to(total_weight - 1);
    candidates.iter().find(|candidate| point < candidate.cumulative_weight).map_or(0, |chosen| chosen.value)
}

/// Updates the scores of the values that the last run drew.
#[inline(never)]
pub fn reward(is_valid: bool) {
    let reward = if is_valid && mark_seen() { SUCCESS_REWARD } else { FAILURE_REWARD };
    let scores = field!(learned(), scores).elements();
    let count = field!(learned(), draw_count);
    for draw in field!(learned(), draws).elements().iter().take(count.get() as usize) {
        let [in_context, general] = draw.get().map(|index| &scores[index as usize % scores.len()]);
        let default = score_or(general, INITIAL_SCORE);
        for (score, smoothing) in [(in_context, CONTEXT_SMOOTHING), (general, GENERAL_SMOOTHING)] {
            let before = i32::from(score_or(score, default));
            score.set((before + (reward - before) / smoothing) as u16);
        }
    }
    count.set(0);
}

/// Remembers the last run's choices, and returns whether no recent valid input made the same ones.
fn mark_seen() -> bool {
    let hash = field!(learned(), choices_hash).get();
    let seen = field!(learned(), seen).elements();
    let slot = &seen[hash as usize % seen.len()];
    let fingerprint = (hash >> 32) as u32;
    let is_new = slot.get() != fingerprint;
    slot.set(fingerprint);
    is_new
}
