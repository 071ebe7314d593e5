//! The havoc mutations: random changes to bytes, integers and blocks, splices, and dictionary tokens.
//!
//! This is the hottest code in the engine. To save steps of the generator, a mutation draws one
//! 64-bit number, called `bits` here, and takes its position and its small choices from that.

use super::sources::{MutationSources, any_byte, insert_copy};
use super::{Mutant, Random, Tokens, words};

/// The most bytes that one mutation appends at random.
const MAX_APPENDED_BYTES: usize = 64;
/// The largest amount that a small arithmetic step adds or subtracts.
const MAX_SMALL_STEP: u64 = 32;
/// A small step is shifted right by a random count below this, which makes the smallest likeliest.
const SMALL_STEP_SHIFTS: u64 = 6;
/// One splice in this many copies from the start of the donor.
const SPLICE_FROM_START_ONE_IN: u64 = 4;
/// The most bytes of the input that are matched with the start of a literal, to complete it.
const MAX_COMPLETED_PREFIX: usize = 4;
/// The widths in bytes of a mutated integer. A width is as likely as it is frequent here.
const INTEGER_WIDTHS: [usize; 8] = [1, 2, 2, 4, 4, 4, 3, 8];
/// The number of bytes after a position that are searched for a decimal number.
const DECIMAL_SEARCH_BYTES: usize = 64;
/// The most decimal digits that always fit in a `u64`.
const MAX_DECIMAL_DIGITS: usize = 19;
/// The widths in bits of the integer types whose boundary values are written as decimal numbers.
const DECIMAL_WIDTHS: [u32; 4] = [8, 16, 32, 64];

/// A kind of havoc mutation.
#[derive(Clone, Copy, Debug)]
pub(super) enum Mutation {
    /// Flips one bit.
    FlipBit,
    /// Overwrites one byte.
    SetByte,
    /// Adds a small amount to one byte, or subtracts it.
    AdjustByte,
    /// Inserts one byte.
    InsertByte,
    /// Swaps two bytes, which are usually close together.
    SwapBytes,
    /// Overwrites a binary integer with a boundary value.
    SetInteger,
    /// Applies a little arithmetic to a binary integer.
    AdjustInteger,
    /// Changes or inserts a number in decimal digits.
    SetDecimal,
    /// Removes a block.
    Erase,
    /// Removes the end of the input.
    Truncate,
    /// Inserts several copies of one byte.
    InsertRun,
    /// Appends random bytes.
    AppendRandom,
    /// Overwrites a block with another block of the input.
    OverwriteWithCopy,
    /// Inserts a copy of a block of the input.
    InsertCopy,
    /// Repeats a block several times in place.
    Repeat,
    /// Rotates a block, which moves the bytes at one of its ends to the other.
    Rotate,
    /// Adds the same small amount to every byte of a block.
    AdjustBlock,
    /// Inserts a block of a donor.
    InsertSplice,
    /// Overwrites a block with a block of a donor.
    OverwriteWithSplice,
    /// Replaces the end of the input with the end of a donor.
    SpliceTail,
    /// Inserts a token from the dictionary or from a comparison.
    InsertToken,
    /// Overwrites bytes with a token from the dictionary or from a comparison.
    OverwriteWithToken,
    /// Inserts one of the target's string literals, or a word of one.
    InsertLiteral,
    /// Overwrites bytes with one of the target's string literals, or a word of one.
    OverwriteWithLiteral,
    /// Appends one byte.
    AppendByte,
    /// Completes a string literal whose first bytes are in the input.
    CompleteLiteral,
    /// Applies a mutation that keeps words whole.
    Words(words::WordMutation),
}

use Mutation::*;
use words::WordMutation::*;

/// Every mutation, with its weight.
#[rustfmt::skip]
pub(super) const MUTATIONS: [(Mutation, u8); 37] = [
    (FlipBit, 2), (SetByte, 3), (AdjustByte, 1), (InsertByte, 3), (SwapBytes, 1),
    (SetInteger, 1), (AdjustInteger, 1), (SetDecimal, 1),
    (Erase, 3), (Truncate, 1), (InsertRun, 1), (AppendRandom, 1), (OverwriteWithCopy, 1), (InsertCopy, 1),
    (Repeat, 1), (Rotate, 1), (AdjustBlock, 1),
    (InsertSplice, 3), (OverwriteWithSplice, 1), (SpliceTail, 1),
    (InsertToken, 2), (OverwriteWithToken, 1), (InsertLiteral, 1), (OverwriteWithLiteral, 1),
    (AppendByte, 1), (CompleteLiteral, 2),
    (Words(InsertWord), 1), (Words(ReplaceWord), 1), (Words(ReplaceWordWithToken), 1),
    (Words(InsertLiteralPhrase), 1), (Words(InsertPhrase), 1), (Words(ReplacePhrase), 1),
    (Words(ErasePhrase), 1), (Words(RepeatPhrase), 1),
    (Words(SpliceBetweenWords), 1), (Words(SpliceAfterWord), 1), (Words(Concatenate), 1),
];

/// Applies one mutation at a random position. An empty input gets random bytes instead.
#[inline(always)]
pub(super) fn apply(mutation: Mutation, mutant: &mut Mutant, random: &mut Random, sources: &MutationSources) {
    let length = mutant.len();
    if length == 0 {
        return append_random(mutant, random);
    }
    // The high half of the draw gives the position, and the low half is left for small choices.
    // `at` is the offset of a byte. `gap` is an offset to insert at, so it may equal the length.
    let bits = random.bits();
    let at = (((bits >> 32) * length as u64) >> 32) as usize;
    let gap = (((bits >> 32) * (length as u64 + 1)) >> 32) as usize;
    match mutation {
        FlipBit => mutant.bytes()[at] ^= 1 << (bits % 8),
        SetByte => mutant.bytes()[at] = any_byte(bits, mutant, sources),
        AdjustByte => mutant.bytes()[at] = mutant.bytes()[at].wrapping_add(small_step(bits) as u8),
        InsertByte => {
            let byte = any_byte(bits, mutant, sources);
            mutant.insert(gap, &[byte]);
        }
        SwapBytes => mutant.bytes().swap(at, (at + random.length(length)) % length),
        SetInteger => mutate_integer(mutant, at, bits, |_, width| boundary_value(random, width, length - at)),
        AdjustInteger => mutate_integer(mutant, at, bits, |value, _| adjust(value, random)),
        SetDecimal => mutate_decimal(mutant, at, random),
        Erase => mutant.erase(at, random.length(length - at)),
        Truncate => mutant.truncate(length - random.length(length)),
        InsertRun => {
            let byte = any_byte(bits, mutant, sources);
            mutant.open(gap, 1 + random.length(mutant.limit())).fill(byte);
        }
        AppendRandom => append_random(mutant, random),
        OverwriteWithCopy => {
            let to = random.below(length);
            mutant.bytes().copy_within(at..at + random.length(length - at.max(to)), to);
        }
        InsertCopy => insert_copy(mutant, at, random.length(length - at), random.below(length + 1)),
        Repeat => {
            let unit = random.length(length - at);
            let copies = random.length((mutant.limit() / unit).max(1));
            let added = mutant.open(at + unit, unit * copies).len();
            repeat_prefix(&mut mutant.bytes()[at..at + unit + added], unit);
        }
        Rotate => {
            let block = &mut mutant.bytes()[at..at + 1 + random.below(length - at)];
            let step = random.length(block.len());
            if bits & 1 == 0 { block.rotate_left(step) } else { block.rotate_right(step) }
        }
        AdjustBlock => {
            for byte in &mut mutant.bytes()[at..at + random.length(length - at)] {
                *byte = byte.wrapping_add(small_step(bits) as u8);
            }
        }
        InsertSplice | OverwriteWithSplice | SpliceTail => {
            let donor = sources.donor(random);
            if donor.is_empty() {
                return;
            }
            let start =
                if bits.is_multiple_of(SPLICE_FROM_START_ONE_IN) { 0 } else { random.below(donor.len()) };
            let rest = &donor[start..];
            let coin = bits & 4 == 0;
            match mutation {
                InsertSplice if coin => mutant.insert(gap, &rest[..1 + random.below(rest.len())]),
                InsertSplice => mutant.insert(gap, &rest[..random.length(rest.len())]),
                // In a format with a fixed layout, the same offset holds the same field in both inputs.
                OverwriteWithSplice if coin && start <= length => {
                    mutant.overwrite(start, &rest[..random.length(rest.len())])
                }
                OverwriteWithSplice => mutant.overwrite(at, &rest[..random.length(rest.len())]),
                _ => {
                    mutant.truncate(gap);
                    mutant.overwrite(gap, rest);
                }
            }
        }
        InsertToken | OverwriteWithToken => match sources.tokens.pick(random) {
            Some(token) if matches!(mutation, InsertToken) => mutant.insert(gap, token),
            Some(token) => mutant.overwrite(gap, token),
            None => mutant.bytes()[at] = bits as u8,
        },
        AppendByte => {
            let byte = any_byte(bits, mutant, sources);
            mutant.insert(length, &[byte]);
        }
        CompleteLiteral => complete_literal(mutant, at, bits, random, sources.tokens),
        InsertLiteral => mutant.insert(gap, sources.tokens.word(random).unwrap_or_default()),
        OverwriteWithLiteral => mutant.overwrite(gap, sources.tokens.word(random).unwrap_or_default()),
        Words(mutation) => words::apply(mutation, mutant, at, gap, random, sources),
    }
}

/// Chooses a small positive or negative amount, for a wrapping addition.
#[inline(always)]
fn small_step(bits: u64) -> u64 {
    let size = 1 + (((bits >> 4) % MAX_SMALL_STEP) >> ((bits >> 9) % SMALL_STEP_SHIFTS));
    if bits & 8 == 0 { size } else { size.wrapping_neg() }
}

/// Completes a literal whose first bytes are at `at`, or at the start of the word there. A comparison
/// that the target makes byte by byte is then passed in one step.
fn complete_literal(mutant: &mut Mutant, at: usize, bits: u64, random: &mut Random, tokens: &Tokens) {
    let bytes = mutant.bytes();
    let at = if bits & 1 == 0 { at } else { words::word_start(bytes, at) };
    let longest_prefix = (bytes.len() - at).min(1 + (bits as usize >> 1) % MAX_COMPLETED_PREFIX);
    for prefix in (1..=longest_prefix).rev() {
        if let Some(literal) = tokens.starting_with(&bytes[at..at + prefix], random) {
            if bits & 8 == 0 {
                mutant.replace(at, prefix, literal);
            } else {
                mutant.overwrite(at, literal);
            }
            return;
        }
    }
}

fn append_random(mutant: &mut Mutant, random: &mut Random) {
    let gap = mutant.open(mutant.len(), random.length(MAX_APPENDED_BYTES));
    for chunk in gap.chunks_mut(size_of::<u64>()) {
        chunk.copy_from_slice(&random.bits().to_le_bytes()[..chunk.len()]);
    }
}

/// Fills `block` with copies of its first `unit` bytes.
pub(super) fn repeat_prefix(block: &mut [u8], unit: usize) {
    let mut filled = unit;
    while filled < block.len() {
        let count = filled.min(block.len() - filled);
        block.copy_within(..count, filled);
        filled += count;
    }
}

/// Rewrites the integer at `at`, in a width and a byte order that `bits` chooses. `new_value` is
/// called with the old value and its width in bits.
#[inline(always)]
fn mutate_integer(mutant: &mut Mutant, at: usize, bits: u64, new_value: impl FnOnce(u64, u32) -> u64) {
    let bytes = mutant.bytes();
    let width = INTEGER_WIDTHS[bits as usize % INTEGER_WIDTHS.len()].min(bytes.len());
    let at = at.min(bytes.len() - width);
    let field = &mut bytes[at..at + width];
    let big_endian = bits & 8 == 0;
    let shift = |index: usize| 8 * if big_endian { width - 1 - index } else { index };
    let old =
        field.iter().enumerate().fold(0, |value, (index, &byte)| value | u64::from(byte) << shift(index));
    let new = new_value(old, 8 * width as u32);
    for (index, byte) in field.iter_mut().enumerate() {
        *byte = (new >> shift(index)) as u8;
    }
}

/// Chooses a value of `width` bits that programs often test for, like AFL's "interesting" values. It
/// is at or near zero, the sign bit, a power of two or ten, or the number of bytes that remain.
fn boundary_value(random: &mut Random, width: u32, remaining: usize) -> u64 {
    let bits = random.bits();
    let exponent = (bits >> 32) as u32 % width;
    let boundary = match bits % 8 {
        0 | 1 => 0,
        2 => 1 << (width - 1),
        3 | 4 => 1 << exponent,
        // 3/10 is just under log10(2), so this power of ten fits the width.
        5 => 10u64.pow(exponent * 3 / 10),
        _ => remaining as u64,
    };
    let offsets = [0, 0, 1u64.wrapping_neg(), small_step(bits >> 8)];
    boundary.wrapping_add(offsets[(bits >> 3) as usize % offsets.len()])
}

/// Doubles, halves or negates a value, or adds a small step, which may be scaled to the value's size.
fn adjust(value: u64, random: &mut Random) -> u64 {
    let bits = random.bits();
    match bits % 8 {
        0 => value.wrapping_mul(2),
        1 => value / 2,
        2 => value.wrapping_neg(),
        3 => value.wrapping_add(small_step(bits) << ((bits >> 32) % u64::from(value.max(2).ilog2()))),
        _ => value.wrapping_add(small_step(bits)),
    }
}

/// Changes the first decimal number soon after `at`. If there is none, inserts one at `at`.
fn mutate_decimal(mutant: &mut Mutant, at: usize, random: &mut Random) {
    let bytes = mutant.bytes();
    let start = at + bytes[at..].iter().take(DECIMAL_SEARCH_BYTES).position(u8::is_ascii_digit).unwrap_or(0);
    let digits =
        bytes[start..].iter().take(MAX_DECIMAL_DIGITS).take_while(|byte| byte.is_ascii_digit()).count();
    let old =
        bytes[start..start + digits].iter().fold(0, |value, digit| value * 10 + u64::from(digit - b'0'));
    let width = DECIMAL_WIDTHS[random.below(DECIMAL_WIDTHS.len())];
    let new = if digits > 0 && random.one_in(2) {
        adjust(old, random)
    } else {
        boundary_value(random, width, bytes.len())
    };
    mutant.replace(start, digits, itoa::Buffer::new().format(new as i64).as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    fn changed(parent: &[u8], limit: usize, stale: u8, change: impl FnOnce(&mut Mutant)) -> Vec<u8> {
        let mut buffer = vec![stale; limit];
        let mut mutant = Mutant::new(&mut buffer, parent);
        change(&mut mutant);
        mutant.bytes().to_vec()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_mutant_fits_its_buffer_and_depends_on_the_seed_alone(
            parent in vec(any::<u8>(), 0..40), donor in vec(any::<u8>(), 0..40), limit in 1..50usize, seed in any::<u64>(),
        ) {
            let tokens = Tokens::new(vec![b"a token longer than some buffers".to_vec()], vec![donor.repeat(2)]);
            let sources = MutationSources { donors: &[donor.into()], tokens: &tokens };
            let mutator = crate::mutate::HavocMutator::default();
            for seed in seed..seed.saturating_add(200) {
                let [one, other] = [0, 255].map(|stale| changed(&parent, limit, stale, |mutant| mutator.mutate(mutant, &mut Random::new(seed), &sources)));
                prop_assert!(one.len() <= limit);
                prop_assert_eq!(one, other);
            }
        }

        #[test]
        fn a_copied_block_arrives_whole_if_there_is_room(parent in vec(any::<u8>(), 1..20), picks in any::<[usize; 3]>()) {
            let from = picks[0] % parent.len();
            let to = picks[1] % (parent.len() + 1);
            let count = 1 + picks[2] % (parent.len() - from);
            let expected = [&parent[..to], &parent[from..from + count], &parent[to..]].concat();
            prop_assert_eq!(changed(&parent, 64, 0, |mutant| insert_copy(mutant, from, count, to)), expected);
        }
    }

    #[test]
    fn every_mutation_can_alter_an_input() {
        let tokens = Tokens::new(
            vec![b"token".to_vec()],
            b"01237;=deghitw".map(|first| vec![first, b'z', b'z']).into(),
        );
        let sources = MutationSources { donors: &[b"height=3;depth=12;width=0"[..].into()], tokens: &tokens };
        let parent = b"width=120;height=7";
        let random = &mut Random::new(1);
        for (mutation, _) in MUTATIONS {
            let altered = (0..100).filter(|_| {
                changed(parent, 64, 0, |mutant| apply(mutation, mutant, random, &sources)) != parent
            });
            assert!(altered.count() >= 50, "{mutation:?}");
        }
    }
}
