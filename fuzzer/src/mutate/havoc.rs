//! Stacks of random changes: to bytes, integers and blocks, and with other inputs and tokens.

use super::{Mutant, Random, Tokens, words};
use std::sync::Arc;

/// What a mutation may copy from.
#[derive(Clone, Copy)]
pub struct Material<'a> {
    pub donors: &'a [Arc<[u8]>],
    pub tokens: &'a Tokens,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Change {
    FlipBit,
    SetByte,
    NudgeByte,
    InsertByte,
    SwapBytes,
    SetInteger,
    NudgeInteger,
    SetDecimal,
    Erase,
    Truncate,
    InsertRun,
    AppendRandom,
    CopyOver,
    CopyIn,
    Repeat,
    Move,
    ShiftBlock,
    SpliceIn,
    SpliceOver,
    SpliceTail,
    TokenIn,
    TokenOver,
    LiteralIn,
    LiteralOver,
    AppendByte,
    Complete,
    InWords(words::Change),
}

use Change::*;
use words::Change::*;

/// Each change, and how likely it is before any has a record.
#[rustfmt::skip]
pub(super) const CHANGES: [(Change, u8); 37] = [
    (FlipBit, 2), (SetByte, 3), (NudgeByte, 1), (InsertByte, 3), (SwapBytes, 1),
    (SetInteger, 1), (NudgeInteger, 1), (SetDecimal, 1),
    (Erase, 3), (Truncate, 1), (InsertRun, 1), (AppendRandom, 1), (CopyOver, 1), (CopyIn, 1), (Repeat, 1),
    (Move, 1), (ShiftBlock, 1), (SpliceIn, 3), (SpliceOver, 1), (SpliceTail, 1), (TokenIn, 2), (TokenOver, 1),
    (LiteralIn, 1), (LiteralOver, 1), (AppendByte, 1), (Complete, 2),
    (InWords(WordIn), 1), (InWords(WordOver), 1), (InWords(TokenForWord), 1), (InWords(QuoteIn), 1),
    (InWords(PhraseIn), 1), (InWords(PhraseOver), 1), (InWords(PhraseOut), 1), (InWords(PhraseAgain), 1),
    (InWords(Graft), 1), (InWords(GraftTail), 1), (InWords(Join), 1),
];

#[inline(always)]
pub(super) fn apply(change: Change, mutant: &mut Mutant, random: &mut Random, material: &Material) {
    let length = mutant.len();
    if length == 0 {
        return append_random(mutant, random);
    }
    // One draw gives a position in its high half, and small choices in its low half.
    let word = random.word();
    let at = (((word >> 32) * length as u64) >> 32) as usize;
    let gap = (((word >> 32) * (length as u64 + 1)) >> 32) as usize;
    match change {
        FlipBit => mutant.bytes()[at] ^= 1 << (word % 8),
        SetByte => mutant.bytes()[at] = any_byte(word, mutant, material),
        NudgeByte => mutant.bytes()[at] = mutant.bytes()[at].wrapping_add(small_step(word) as u8),
        InsertByte => {
            let byte = any_byte(word, mutant, material);
            mutant.insert(gap, &[byte]);
        }
        SwapBytes => mutant.bytes().swap(at, (at + random.length(length)) % length),
        SetInteger => change_integer(mutant, at, word, |_, bits| edge_value(random, bits, length - at)),
        NudgeInteger => change_integer(mutant, at, word, |value, _| nudge(value, random)),
        SetDecimal => change_decimal(mutant, at, random),
        Erase => mutant.erase(at, random.length(length - at)),
        Truncate => mutant.truncate(length - random.length(length)),
        InsertRun => {
            let byte = any_byte(word, mutant, material);
            mutant.open(gap, 1 + random.length(mutant.limit())).fill(byte);
        }
        AppendRandom => append_random(mutant, random),
        CopyOver => {
            let to = random.below(length);
            mutant.bytes().copy_within(at..at + random.length(length - at.max(to)), to);
        }
        CopyIn => copy_in(mutant, at, random.length(length - at), random.below(length + 1)),
        Repeat => {
            let unit = random.length(length - at);
            let added = mutant.open(at + unit, unit * random.length((mutant.limit() / unit).max(1))).len();
            fill_with_unit(&mut mutant.bytes()[at..at + unit + added], unit);
        }
        Move => {
            let block = &mut mutant.bytes()[at..at + 1 + random.below(length - at)];
            let step = random.length(block.len());
            if word & 1 == 0 { block.rotate_left(step) } else { block.rotate_right(step) }
        }
        ShiftBlock => {
            let block = &mut mutant.bytes()[at..at + random.length(length - at)];
            block.iter_mut().for_each(|byte| *byte = byte.wrapping_add(small_step(word) as u8));
        }
        SpliceIn | SpliceOver | SpliceTail => {
            let Some(donor) = random.pick(material.donors).filter(|donor| !donor.is_empty()) else { return };
            let start = if word.is_multiple_of(4) { 0 } else { random.below(donor.len()) };
            let rest = &donor[start..];
            match change {
                SpliceIn if word & 4 == 0 => mutant.insert(gap, &rest[..1 + random.below(rest.len())]),
                SpliceIn => mutant.insert(gap, &rest[..random.length(rest.len())]),
                // Formats with a fixed layout mean the same by the same position.
                SpliceOver if word & 4 == 0 && start <= length => {
                    mutant.overwrite(start, &rest[..random.length(rest.len())])
                }
                SpliceOver => mutant.overwrite(at, &rest[..random.length(rest.len())]),
                _ => {
                    mutant.truncate(gap);
                    mutant.overwrite(gap, rest);
                }
            }
        }
        TokenIn | TokenOver => match material.tokens.pick(random) {
            Some(token) if matches!(change, TokenIn) => mutant.insert(gap, token),
            Some(token) => mutant.overwrite(gap, token),
            None => mutant.bytes()[at] = word as u8,
        },
        AppendByte => {
            let byte = any_byte(word, mutant, material);
            mutant.insert(length, &[byte]);
        }
        Complete => complete(mutant, at, word, random, material.tokens),
        LiteralIn => mutant.insert(gap, material.tokens.word(random).unwrap_or_default()),
        LiteralOver => mutant.overwrite(gap, material.tokens.word(random).unwrap_or_default()),
        InWords(change) => words::apply(change, mutant, (at, gap), random, material),
    }
}

/// Any value, one that the target compares with, or one that the input has.
#[inline(always)]
pub(super) fn any_byte(word: u64, mutant: &mut Mutant, material: &Material) -> u8 {
    let index = ((word >> 10 & 0xffff) * mutant.len() as u64) >> 16;
    let byte = word as u8;
    [byte, byte, material.tokens.byte(byte), mutant.bytes()[index as usize]][(word >> 8) as usize % 4]
}

#[inline(always)]
fn small_step(word: u64) -> u64 {
    let size = 1 + (((word >> 4) % 32) >> ((word >> 9) % 6));
    if word & 8 == 0 { size } else { size.wrapping_neg() }
}

/// Finishes a literal that the input has begun. That passes a comparison made byte by byte in one step.
fn complete(mutant: &mut Mutant, at: usize, word: u64, random: &mut Random, tokens: &Tokens) {
    let bytes = mutant.bytes();
    let at = if word & 1 == 0 { at } else { words::start(bytes, at) };
    let mut starts = (1..=(bytes.len() - at).min(1 + (word as usize >> 1) % 4)).rev();
    match starts.find_map(|begun| Some((begun, tokens.starting_with(&bytes[at..at + begun], random)?))) {
        Some((begun, token)) if word & 8 == 0 => mutant.replace(at, begun, token),
        Some((_, token)) => mutant.overwrite(at, token),
        None => {}
    }
}

fn append_random(mutant: &mut Mutant, random: &mut Random) {
    let gap = mutant.open(mutant.len(), random.length(64));
    gap.chunks_mut(8).for_each(|chunk| chunk.copy_from_slice(&random.word().to_le_bytes()[..chunk.len()]));
}

pub(super) fn copy_in(mutant: &mut Mutant, from: usize, count: usize, to: usize) {
    let count = mutant.open(to, count).len();
    // The part of the block that lay beyond the gap has moved, and may have fallen off the end.
    let before = to.saturating_sub(from).min(count);
    let bytes = mutant.bytes();
    let moved = (from + before + count).min(bytes.len());
    bytes[to..to + count].fill(0);
    bytes.copy_within(from..from + before, to);
    bytes.copy_within(moved..(moved + count - before).min(bytes.len()), to + before);
}

fn fill_with_unit(block: &mut [u8], unit: usize) {
    let mut filled = unit;
    while filled < block.len() {
        let count = filled.min(block.len() - filled);
        block.copy_within(..count, filled);
        filled += count;
    }
}

/// `change` gets the integer at a position, in a width and byte order that `word` chooses, and its bits.
#[inline(always)]
fn change_integer(mutant: &mut Mutant, at: usize, word: u64, change: impl FnOnce(u64, u32) -> u64) {
    let bytes = mutant.bytes();
    let width = [1, 2, 2, 4, 4, 4, 3, 8][word as usize % 8].min(bytes.len());
    let at = at.min(bytes.len() - width);
    let field = &mut bytes[at..at + width];
    let big_endian = word & 8 == 0;
    let shift = |index: usize| 8 * if big_endian { width - 1 - index } else { index };
    let old =
        field.iter().enumerate().fold(0, |value, (index, &byte)| value | u64::from(byte) << shift(index));
    let new = change(old, 8 * width as u32);
    field.iter_mut().enumerate().for_each(|(index, byte)| *byte = (new >> shift(index)) as u8);
}

/// A value near which programs change their mind: zero, a power of two or ten, or the bytes that remain.
fn edge_value(random: &mut Random, bits: u32, remaining: usize) -> u64 {
    let word = random.word();
    let exponent = (word >> 32) as u32 % bits;
    let near = match word % 8 {
        0 | 1 => 0,
        2 => 1 << (bits - 1),
        3 | 4 => 1 << exponent,
        5 => 10u64.pow(exponent * 3 / 10),
        _ => remaining as u64,
    };
    near.wrapping_add([0, 0, u64::MAX, small_step(word >> 8)][(word >> 3) as usize % 4])
}

fn nudge(value: u64, random: &mut Random) -> u64 {
    let word = random.word();
    match word % 8 {
        0 => value.wrapping_mul(2),
        1 => value / 2,
        2 => value.wrapping_neg(),
        3 => value.wrapping_add(small_step(word) << ((word >> 32) % u64::from(value.max(2).ilog2()))),
        _ => value.wrapping_add(small_step(word)),
    }
}

/// Changes the first decimal number soon after a position, or else puts one there.
fn change_decimal(mutant: &mut Mutant, at: usize, random: &mut Random) {
    let bytes = mutant.bytes();
    let start = at + bytes[at..].iter().take(64).position(u8::is_ascii_digit).unwrap_or(0);
    let digits = bytes[start..].iter().take(19).take_while(|byte| byte.is_ascii_digit()).count();
    let old =
        bytes[start..start + digits].iter().fold(0, |value, digit| value * 10 + u64::from(digit - b'0'));
    let bits = [8, 16, 32, 64][random.below(4)];
    let new = if digits > 0 && random.one_in(2) {
        nudge(old, random)
    } else {
        edge_value(random, bits, bytes.len())
    };
    mutant.replace(start, digits, itoa::Buffer::new().format(new as i64).as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    fn changed(parent: &[u8], limit: usize, stale: u8, change: impl FnOnce(&mut Mutant)) -> Vec<u8> {
        let mut room = vec![stale; limit];
        let mut mutant = Mutant::new(&mut room, parent);
        change(&mut mutant);
        mutant.bytes().to_vec()
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_mutant_fits_its_room_and_depends_on_the_seed_alone(
            parent in vec(any::<u8>(), 0..40), donor in vec(any::<u8>(), 0..40), limit in 1..50usize, seed in any::<u64>(),
        ) {
            let tokens = Tokens::new(vec![b"a token longer than some rooms".to_vec()], vec![donor.repeat(2)]);
            let material = Material { donors: &[donor.into()], tokens: &tokens };
            let mix = crate::mutate::Mix::default();
            for seed in seed..seed.saturating_add(200) {
                let [one, other] = [0, 255].map(|stale| changed(&parent, limit, stale, |mutant| _ = mix.mutate(mutant, &mut Random::new(seed), &material)));
                prop_assert!(one.len() <= limit);
                prop_assert_eq!(one, other);
            }
        }

        #[test]
        fn a_copied_block_arrives_whole_if_there_is_room(parent in vec(any::<u8>(), 1..20), picks in any::<[usize; 3]>()) {
            let (from, to) = (picks[0] % parent.len(), picks[1] % (parent.len() + 1));
            let count = 1 + picks[2] % (parent.len() - from);
            let expected = [&parent[..to], &parent[from..from + count], &parent[to..]].concat();
            prop_assert_eq!(changed(&parent, 64, 0, |mutant| copy_in(mutant, from, count, to)), expected);
        }
    }

    #[test]
    fn every_change_can_alter_an_input() {
        let tokens = Tokens::new(
            vec![b"token".to_vec()],
            b"01237;=deghitw".map(|first| vec![first, b'z', b'z']).into(),
        );
        let material = Material { donors: &[b"height=3;depth=12;width=0"[..].into()], tokens: &tokens };
        let (parent, random) = (b"width=120;height=7", &mut Random::new(1));
        for (change, _) in CHANGES {
            let altered = (0..100).filter(|_| {
                changed(parent, 64, 0, |mutant| apply(change, mutant, random, &material)) != parent
            });
            assert!(altered.count() >= 50, "{change:?}");
        }
    }
}
