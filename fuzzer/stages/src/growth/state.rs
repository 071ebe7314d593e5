//! What the workers share of the search for growth.

use super::blame::Suspect;
use super::pattern_corpus::{LONGEST_PATTERN, PatternCorpus};
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use wayfuzz_core::growth::{LimitedGrowth, Resource};
use wayfuzz_core::mutate::Random;
use wayfuzz_core::pattern::{Blocks, Pattern};

/// Only this many of the latest seeds and offers are kept.
const MOST_SEEDS: usize = 256;
const MOST_OFFERS: usize = 1024;
/// The longest input whose records and names are guessed. Each guess is run with all of it.
pub(super) const LONGEST_EXAMPLE: usize = 8 << 10;

/// Something that probes see again and again, and that is costly to follow up.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Sighting {
    Suspect {
        suspect: Suspect,
        /// A costlier suspect of the same resource was seen with it. Such a one is seldom a finding of its own.
        is_hidden: bool,
        /// 0 for a low order, 1 for a high one and 2 for an exponential.
        steepness: usize,
        /// For work that another function may be to blame for, a hash that stands for that function.
        caller: u64,
        /// The blocks of the pattern's keys. Those that collide only in a small table must not use up the turn of others.
        blocks: Option<Blocks>,
    },
    /// A suspect whose growth ends at a limit.
    Limit(Suspect),
    /// Time that outgrows the input and that no counter sees, with the hash of the edges that the run took.
    UnseenTime(u64),
    /// A linear cost that would pass the user's limit, with its hottest key.
    Amplification(Resource, Option<u32>),
    Hang,
}

/// The patterns, seeds and counts of the search for growth, over all workers.
#[derive(Default)]
pub struct GrowthState {
    pub(super) corpus: Mutex<PatternCorpus>,
    pub(super) patterns_tried: AtomicU64,
    /// Inputs to take patterns from: the user's seeds, and those that hung or ran out of memory.
    seeds: Mutex<Vec<Arc<[u8]>>>,
    /// The user's seeds, which are the likeliest inputs to be whole and valid.
    examples: Mutex<Vec<Arc<[u8]>>>,
    limited: Mutex<Vec<LimitedGrowth>>,
    /// Candidates from other stages, which follow an input's structure.
    offers: Mutex<Vec<Pattern>>,
    sightings: Mutex<FxHashMap<Sighting, u64>>,
}

impl GrowthState {
    /// How many candidates have been run.
    pub fn patterns_tried(&self) -> u64 {
        self.patterns_tried.load(Relaxed)
    }

    /// Adds an input to take patterns from. The latest is used first.
    pub fn add_seed(&self, input: &[u8]) {
        if input.len() <= 1 {
            return;
        }
        let mut seeds = self.seeds.lock().unwrap();
        if seeds.len() == MOST_SEEDS {
            seeds.remove(0);
        }
        seeds.push(input.into());
    }

    /// Keeps one of the user's seeds, to guess its records and names.
    pub(super) fn add_example(&self, input: &[u8]) {
        let mut examples = self.examples.lock().unwrap();
        if (2..=LONGEST_EXAMPLE).contains(&input.len()) && examples.len() < MOST_SEEDS {
            examples.push(input.into());
        }
    }

    pub(super) fn pick_example(&self, random: &mut Random) -> Option<Arc<[u8]>> {
        random.pick(&self.examples.lock().unwrap()).cloned()
    }

    /// The growth that has been seen to end at a limit in the target's code.
    pub fn limited(&self) -> Vec<LimitedGrowth> {
        self.limited.lock().unwrap().clone()
    }

    pub(super) fn add_limited(&self, growth: LimitedGrowth) {
        growth.add_to(&mut self.limited.lock().unwrap());
    }

    pub(super) fn take_seed(&self) -> Option<Arc<[u8]>> {
        self.seeds.lock().unwrap().pop()
    }

    pub(crate) fn offer(&self, patterns: impl Iterator<Item = Pattern>) {
        let mut offers = self.offers.lock().unwrap();
        offers.extend(patterns.filter(|pattern| pattern.symbols() <= LONGEST_PATTERN));
        let excess = offers.len().saturating_sub(MOST_OFFERS);
        offers.drain(..excess);
    }

    /// Takes up to so many of the latest offers.
    pub(super) fn take_offers(&self, most: usize) -> Vec<Pattern> {
        let mut offers = self.offers.lock().unwrap();
        let kept = offers.len().saturating_sub(most);
        offers.split_off(kept)
    }

    /// Counts a sighting, and returns whether to follow it up. That is done at the 1st, 4th, 16th and so on, or
    /// for a hidden suspect at the 8th, 32nd and so on, so a loop with a limit costs little.
    pub(super) fn is_due(&self, sighting: Sighting) -> bool {
        let mut sightings = self.sightings.lock().unwrap();
        let count = sightings.entry(sighting).or_default();
        *count += 1;
        let is_power_of_four = |count: u64| count.is_power_of_two() && count.ilog2().is_multiple_of(2);
        match sighting {
            Sighting::Suspect { is_hidden: true, .. } => {
                count.is_multiple_of(8) && is_power_of_four(*count / 8)
            }
            _ => is_power_of_four(*count),
        }
    }
}
