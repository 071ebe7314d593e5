//! Finds blocks that collide in a string hash of the kind `hash = hash × multiplier + byte`.
//!
//! Two blocks of one length that have the same hash can take each other's place anywhere in a key, whatever the
//! hash starts from, and whatever is done to it at the end.

use super::mark::Blocks;
use crate::mutate::Random;
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

/// The multipliers for which blocks of letters in lower case are made too, since a target may fold case or refuse
/// other bytes. Those above 255 have no other blocks.
const COMMON_MULTIPLIERS: [u32; 8] = [31, 33, 37, 131, 257, 65599, 1_000_003, 16_777_619];
/// By the birthday bound, two of about 80,000 random blocks collide.
const MOST_SAMPLES: usize = 1 << 20;

/// Blocks for each multiplier from 2 to 255, and for the common ones.
pub fn common_colliding_blocks() -> &'static [Blocks] {
    static BLOCKS: LazyLock<Vec<Blocks>> = LazyLock::new(|| {
        let of_letters = COMMON_MULTIPLIERS.into_iter().filter_map(colliding_blocks);
        (2..=u8::MAX).filter_map(two_byte_blocks).chain(of_letters).collect()
    });
    &BLOCKS
}

/// Blocks that collide in a hash of any width: one more in the first byte makes up for `multiplier` less in the second.
fn two_byte_blocks(multiplier: u8) -> Option<Blocks> {
    let kinds: [fn(&u8) -> bool; 4] =
        [u8::is_ascii_alphabetic, u8::is_ascii_alphanumeric, u8::is_ascii_graphic, |_| true];
    let high = kinds.into_iter().find_map(|is_wanted| {
        (multiplier..=u8::MAX).rev().find(|high| is_wanted(high) && is_wanted(&(high - multiplier)))
    })?;
    Blocks::new(&[b'a', high], &[b'b', high - multiplier])
}

/// Blocks of letters in lower case that collide in the low 32 bits of the hash.
pub fn colliding_blocks(multiplier: u32) -> Option<Blocks> {
    let random = &mut Random::new(multiplier.into());
    let mut seen = FxHashMap::default();
    (0..MOST_SAMPLES).find_map(|_| {
        let block = [(); Blocks::LONGEST].map(|()| b'a' + random.below(26) as u8);
        let other = seen.insert(hash(&block, multiplier), block).filter(|other| *other != block)?;
        Blocks::new(&other, &block)
    })
}

fn hash(bytes: &[u8], multiplier: u32) -> u32 {
    bytes.iter().fold(0, |hash, &byte| hash.wrapping_mul(multiplier).wrapping_add(byte.into()))
}

/// The multiplier of a hash, from its values for a key and for that key with one added to its last byte, to the
/// one before, and to the one before that. It is `None` if the values are not those of such a hash.
pub fn multiplier_of([base, last, second, third]: [u32; 4]) -> Option<u32> {
    let [last, second, third] = [last, second, third].map(|hash| hash.wrapping_sub(base));
    // Each step of Newton's method doubles the bits of an odd number's inverse that are right.
    let inverse =
        (0..5).fold(last, |inverse, _| inverse.wrapping_mul(2u32.wrapping_sub(last.wrapping_mul(inverse))));
    let multiplier = second.wrapping_mul(inverse);
    (last % 2 == 1 && multiplier > 1 && second.wrapping_mul(multiplier) == third).then_some(multiplier)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_small_or_common_multiplier_has_blocks_that_differ_and_collide() {
        for multiplier in (2..=255).chain(COMMON_MULTIPLIERS) {
            let collide = |blocks: &Blocks| {
                let [zero, one] = blocks.both();
                zero != one && hash(zero, multiplier) == hash(one, multiplier)
            };
            assert!(common_colliding_blocks().iter().any(collide), "{multiplier}");
        }
    }

    #[test]
    fn a_multiplier_is_read_from_four_hashes() {
        let hashes =
            |finish: fn(u32) -> u32| [b"kaaa", b"kaab", b"kaba", b"kbaa"].map(|key| finish(hash(key, 48271)));
        assert_eq!(multiplier_of(hashes(|hash| hash.wrapping_mul(48271).wrapping_add(9))), Some(48271));
        assert_eq!(multiplier_of(hashes(|hash| hash ^ hash >> 7)), None);
    }
}
