//! The random numbers that mutation needs. Each draw takes one step of the generator.

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

/// The upper bounds that [`Random::length`] chooses among, each as likely as the others.
const LENGTH_BOUNDS: [usize; 8] = [1, 2, 4, 8, 16, 32, 128, usize::MAX];

/// A fast, seeded generator of random numbers. It is not cryptographic.
pub struct Random {
    generator: Xoshiro256PlusPlus,
}

/// Returns a seed that differs in each call and each process.
pub fn fresh_seed() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}

impl Random {
    /// Returns a generator whose draws depend on `seed` alone.
    pub fn new(seed: u64) -> Random {
        Random { generator: Xoshiro256PlusPlus::seed_from_u64(seed) }
    }

    /// Draws 64 random bits.
    #[inline(always)]
    pub fn bits(&mut self) -> u64 {
        self.generator.next_u64()
    }

    /// Draws a number in `0..bound`, uniformly. Returns zero if `bound` is zero.
    #[inline(always)]
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.bits()) * bound as u128) >> 64) as usize
    }

    /// Returns true with a probability of one in `count`.
    #[inline(always)]
    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    /// Draws a length in `1..=max`, where short lengths are the likeliest. `max` must be at least 1.
    #[inline(always)]
    pub fn length(&mut self, max: usize) -> usize {
        let bits = self.bits();
        let bound = LENGTH_BOUNDS[bits as usize % LENGTH_BOUNDS.len()].min(max);
        1 + (((bits >> 32) * bound as u64) >> 32) as usize
    }

    /// Picks one of the items, or returns `None` if there are none.
    #[inline(always)]
    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.below(items.len()))
    }

    /// Keeps a random sample of at most `count` items, in random order, and drops the rest.
    pub fn sample<T>(&mut self, items: &mut Vec<T>, count: usize) {
        for index in 0..count.min(items.len()) {
            let other = index + self.below(items.len() - index);
            items.swap(index, other);
        }
        items.truncate(count);
    }
}
