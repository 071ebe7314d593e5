//! How much each part of a large input matters, and the choice of the bytes to mutate.

use crate::mutate::Random;
use std::ops::Range;

/// A window reaches this far to each side of its centre. Each is as likely as the others.
const WINDOW_RADII: [usize; 8] = [2, 4, 8, 8, 16, 16, 32, 128];
/// Of this many windows, one is anywhere, one is near the start and one near the end, whatever the weights say.
const UNWEIGHTED_ONE_IN: usize = 16;
const NEAR_AN_END: usize = 256;
/// The bytes that a mutant has changed get this share of its weight.
const CHANGED_SHARE: f64 = 0.2;
/// A mutant inherits at most this many regions.
const MOST_REGIONS: usize = 256;
/// An excerpt is made of this many windows, each of which reaches this far.
const EXCERPT_WINDOWS: usize = 64;
const EXCERPT_RADIUS: usize = 32;
/// Inputs are compared in blocks of this many bytes, which is quicker than byte by byte.
const COMPARED_BLOCK: usize = 64;

/// The regions of one input that matter, each with a weight.
#[derive(Clone)]
pub struct ByteWeights {
    length: usize,
    /// Each region, with the sum of its weight and of all earlier ones.
    regions: Vec<(Range<usize>, f64)>,
}

impl ByteWeights {
    /// The weights of an input of some length, which is not zero. Without regions, all its bytes are alike.
    pub fn new(length: usize, regions: impl IntoIterator<Item = (Range<usize>, f64)>) -> ByteWeights {
        let mut sum = 0.0;
        let regions = regions.into_iter().filter(|(bytes, _)| !bytes.is_empty()).map(|(bytes, weight)| {
            sum += weight;
            (bytes, sum)
        });
        ByteWeights { length, regions: regions.collect() }
    }

    /// Draws a few bytes to mutate.
    #[inline]
    pub fn window(&self, random: &mut Random) -> Range<usize> {
        let near_an_end = NEAR_AN_END.min(self.length);
        let centre = match random.below(UNWEIGHTED_ONE_IN) {
            0 => random.below(self.length),
            1 => random.below(near_an_end),
            2 => self.length - 1 - random.below(near_an_end),
            _ => self.weighted_offset(random),
        };
        self.around(centre, WINDOW_RADII[random.below(WINDOW_RADII.len())])
    }

    /// Draws a few kilobytes that have much of the weight. They are in order, and do not touch.
    pub fn excerpt(&self, random: &mut Random) -> Vec<Range<usize>> {
        let mut centres: Vec<_> = (0..EXCERPT_WINDOWS).map(|_| self.weighted_offset(random)).collect();
        centres.extend([0, self.length - 1]);
        centres.sort_unstable();
        let mut pieces: Vec<Range<usize>> = Vec::new();
        for window in centres.into_iter().map(|centre| self.around(centre, EXCERPT_RADIUS)) {
            match pieces.last_mut() {
                Some(last) if window.start <= last.end => last.end = window.end,
                _ => pieces.push(window),
            }
        }
        pieces
    }

    /// The weights for a mutant of the input that these are for. The regions move with the bytes.
    pub fn for_mutant(&self, parent: &[u8], mutant: &[u8]) -> ByteWeights {
        let head = equal_bytes(parent.chunks(COMPARED_BLOCK), mutant.chunks(COMPARED_BLOCK));
        let tail =
            equal_bytes(parent[head..].rchunks(COMPARED_BLOCK), mutant[head..].rchunks(COMPARED_BLOCK));
        let changed = head..mutant.len() - tail;
        let moved = |offset: usize| match (parent.len() - offset).checked_sub(tail + 1) {
            None => mutant.len() - (parent.len() - offset),
            Some(_) => offset.min(changed.end),
        };
        let mut before = 0.0;
        let regions = self.regions.iter().map(|(bytes, sum)| {
            (
                moved(bytes.start)..moved(bytes.end),
                (sum - std::mem::replace(&mut before, *sum)) / self.total(),
            )
        });
        let mut regions: Vec<_> = regions.chain([(changed.clone(), CHANGED_SHARE)]).collect();
        regions.sort_by(|a, b| b.1.total_cmp(&a.1));
        regions.truncate(MOST_REGIONS);
        ByteWeights::new(mutant.len(), regions)
    }

    fn total(&self) -> f64 {
        self.regions.last().map_or(0.0, |(_, sum)| *sum)
    }

    #[inline]
    fn weighted_offset(&self, random: &mut Random) -> usize {
        let point = self.total() * (random.bits() as f64 / u64::MAX as f64);
        match self.regions.get(self.regions.partition_point(|(_, sum)| *sum < point)) {
            Some((bytes, _)) => bytes.start + random.below(bytes.len()),
            None => random.below(self.length),
        }
    }

    #[inline]
    fn around(&self, centre: usize, radius: usize) -> Range<usize> {
        centre.saturating_sub(radius)..self.length.min(centre + radius)
    }
}

/// The number of bytes in the blocks before the first that differs.
fn equal_bytes<'a>(blocks: impl Iterator<Item = &'a [u8]>, others: impl Iterator<Item = &'a [u8]>) -> usize {
    blocks.zip(others).take_while(|(block, other)| block == other).map(|(block, _)| block.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_region_moves_with_its_bytes_and_windows_stay_inside(
            at in 0..1000usize, erased in 0..500usize, inserted in 0..500usize, seed in any::<u64>(),
        ) {
            let random = &mut Random::new(seed);
            let parent: Vec<_> = (0..3000).map(|_| random.bits() as u8).collect();
            let mutant = [&parent[..at], &vec![7; inserted], &parent[at + erased..]].concat();
            let weights = ByteWeights::new(parent.len(), [(2000..2010, 1.0), (900..1100, 0.01)]).for_mutant(&parent, &mutant);
            prop_assert_eq!(&mutant[weights.regions[0].0.clone()], &parent[2000..2010]);
            for window in (0..50).map(|_| weights.window(random)).collect::<Vec<_>>().into_iter().chain(weights.excerpt(random)) {
                prop_assert!(!window.is_empty() && window.end <= mutant.len());
            }
        }
    }
}
