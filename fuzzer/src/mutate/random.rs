//! The few kinds of draw that mutation needs, each from one step of the generator.

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

pub struct Random(Xoshiro256PlusPlus);

/// Differs in each call and each process.
pub fn fresh_seed() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}

impl Random {
    pub fn new(seed: u64) -> Random {
        Random(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    #[inline(always)]
    pub fn word(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// Zero if the bound is.
    #[inline(always)]
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.word()) * bound as u128) >> 64) as usize
    }

    #[inline(always)]
    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    /// A length from 1 to `most`, which is at least 1. Short ones are the likeliest.
    #[inline(always)]
    pub fn length(&mut self, most: usize) -> usize {
        const SCALES: [usize; 8] = [1, 2, 4, 8, 16, 32, 128, usize::MAX];
        let word = self.word();
        1 + (((word >> 32) * SCALES[word as usize % 8].min(most) as u64) >> 32) as usize
    }

    #[inline(always)]
    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.below(items.len()))
    }

    /// Keeps a random `count` of the items, in random order.
    pub fn keep<T>(&mut self, items: &mut Vec<T>, count: usize) {
        for index in 0..count.min(items.len()) {
            let other = index + self.below(items.len() - index);
            items.swap(index, other);
        }
        items.truncate(count);
    }
}
