//! What mutations copy from, and the steps that those on bytes and those on words share.

use super::{Mutant, Random, Tokens};
use crate::lengths::{CUT_LENGTH, LARGE};
use std::sync::Arc;

/// The data that a mutation may copy from.
#[derive(Clone, Copy)]
pub struct MutationSources<'a> {
    /// Other corpus entries, to splice with.
    pub donors: &'a [Arc<[u8]>],
    /// The dictionary, and the tokens that were taken from the target.
    pub tokens: &'a Tokens,
}

impl<'a> MutationSources<'a> {
    /// Picks a donor, which is empty if there is none. Of a large one it picks the start, the end or another piece,
    /// so that a mutation costs no more for it.
    #[inline(always)]
    pub(crate) fn donor(&self, random: &mut Random) -> &'a [u8] {
        let donor = random.pick(self.donors).map_or(&[][..], |donor| donor);
        if donor.len() <= LARGE {
            return donor;
        }
        let last_start = donor.len() - CUT_LENGTH;
        let starts = [0, last_start, random.below(last_start)];
        &donor[starts[random.below(starts.len())]..][..CUT_LENGTH]
    }
}

/// Chooses a byte to write. Half of the time it is random. Otherwise it is one that the target
/// compares inputs with, or one from the input itself.
#[inline(always)]
pub(super) fn any_byte(bits: u64, mutant: &mut Mutant, sources: &MutationSources) -> u8 {
    let offset = ((bits >> 10 & 0xffff) * mutant.len() as u64) >> 16;
    let byte = bits as u8;
    let choices = [byte, byte, sources.tokens.byte(byte), mutant.bytes()[offset as usize]];
    choices[(bits >> 8) as usize % choices.len()]
}

/// Inserts at `to` a copy of the `count` bytes that start at `from`.
pub(super) fn insert_copy(mutant: &mut Mutant, from: usize, count: usize, to: usize) {
    let count = mutant.open(to, count).len();
    // Opening the gap has moved the part of the block that lay after it, and may have cut that part
    // short. Zeros stand in for lost bytes, so that the result never depends on old buffer contents.
    let before = to.saturating_sub(from).min(count);
    let bytes = mutant.bytes();
    let moved = (from + before + count).min(bytes.len());
    bytes[to..to + count].fill(0);
    bytes.copy_within(from..from + before, to);
    bytes.copy_within(moved..(moved + count - before).min(bytes.len()), to + before);
}
