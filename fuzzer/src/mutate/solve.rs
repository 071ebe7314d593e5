//! Makes two operands equal, knowing only what flipping each of some bits of the input does to them.
//!
//! Each method supposes one kind of arithmetic between the bits and the operands. A run then shows
//! whether it was right.

use wayfuzz_protocol::channel::IntegerOperands;

/// A set of flips is a `u128`.
pub const MOST_BYTES: usize = 16;

pub struct Flip {
    pub at: usize,
    pub bit: u8,
    pub result: IntegerOperands,
}

/// `pair` is what the unchanged input compares.
pub fn solutions(input: &[u8], pair: &IntegerOperands, flips: &[Flip]) -> Vec<Vec<u8>> {
    let unused = 64 - 8 * u32::from(pair.length.clamp(1, 8));
    let gap = |pair: &IntegerOperands| (pair.a.wrapping_sub(pair.b) << unused) as i64 >> unused;
    let by_xor: Vec<_> = flips.iter().map(|flip| flip.result.a ^ flip.result.b ^ pair.a ^ pair.b).collect();
    let by_sum: Vec<_> = flips.iter().map(|flip| gap(&flip.result).wrapping_sub(gap(pair))).collect();
    let flipped = |chosen: u128| {
        let mut bytes = input.to_vec();
        let chosen = flips.iter().enumerate().filter(|(index, _)| chosen >> index & 1 != 0);
        chosen.for_each(|(_, flip)| bytes[flip.at] ^= 1 << flip.bit);
        bytes
    };
    let subsets = [eliminate(&by_xor, pair.a ^ pair.b), lift(&by_sum, gap(pair), unused)];
    let mut found: Vec<_> = subsets.into_iter().flatten().map(flipped).collect();
    found.extend(
        [false, true]
            .into_iter()
            .filter_map(|in_digits| descend(input, flips, &by_sum, gap(pair), in_digits)),
    );
    found
}

/// Shifts, exclusive-ors and CRCs: Gaussian elimination over bits.
fn eliminate(effects: &[u64], wanted: u64) -> Option<u128> {
    let mut basis = [(0u64, 0u128); 64];
    let reduce = |basis: &[(u64, u128); 64], mut value: u64, mut chosen: u128| {
        while let Some(&(row, flips)) = basis.get(value.trailing_zeros() as usize).filter(|row| row.0 != 0) {
            (value, chosen) = (value ^ row, chosen ^ flips);
        }
        (value, chosen)
    };
    for (index, &effect) in effects.iter().enumerate() {
        let row = reduce(&basis, effect, 1 << index);
        basis.get_mut(row.0.trailing_zeros() as usize).into_iter().for_each(|slot| *slot = row);
    }
    let (left, chosen) = reduce(&basis, wanted, 0);
    (left == 0).then_some(chosen)
}

/// Sums and products that wrap: clears the gap from its lowest bit up.
fn lift(effects: &[i64], mut gap: i64, unused: u32) -> Option<u128> {
    let mut chosen = 0;
    while gap << unused != 0 {
        let index = effects.iter().position(|effect| effect.trailing_zeros() == gap.trailing_zeros())?;
        (gap, chosen) = (gap.wrapping_add(effects[index]), chosen | 1 << index);
    }
    Some(chosen)
}

/// Sums of bytes and numbers in digits: moves each byte as far as helps, the weightiest first.
fn descend(input: &[u8], flips: &[Flip], effects: &[i64], gap: i64, in_digits: bool) -> Option<Vec<u8>> {
    let slope = |(flip, &effect): (&Flip, &i64)| {
        (flip.at, i128::from(effect) * (1 - 2 * i128::from(input[flip.at] & 1)))
    };
    let slopes = flips.iter().zip(effects).filter(|&(flip, &effect)| flip.bit == 0 && effect != 0).map(slope);
    let mut slopes: Vec<_> = slopes.collect();
    slopes.sort_by_key(|&(_, slope)| -slope.abs());
    let (low, high) = if in_digits { (b'0', b'9') } else { (0, 255) };
    let (mut bytes, mut gap) = (input.to_vec(), i128::from(gap));
    // With every byte at the end of its range that makes the gap least, each has only to add to it.
    for &(at, slope) in &slopes {
        bytes[at] = if slope > 0 { low } else { high };
        gap += slope * (i128::from(bytes[at]) - i128::from(input[at]));
    }
    for &(at, slope) in &slopes {
        let steps = (-gap / slope.abs()).clamp(0, (high - low).into());
        bytes[at] = (i128::from(bytes[at]) + steps * slope.signum()) as u8;
        gap += steps * slope.abs();
    }
    (gap == 0).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn is_solved(start: &[u8], answer: &[u8], derive: impl Fn(&[u8]) -> u32) -> bool {
        let compare = |input: &[u8]| IntegerOperands {
            a: derive(input).into(),
            b: derive(answer).into(),
            length: 4,
            ..IntegerOperands::default()
        };
        let flip = |index: usize| {
            let (at, bit, mut input) = (index / 8, index as u8 % 8, start.to_vec());
            input[at] ^= 1 << bit;
            Flip { at, bit, result: compare(&input) }
        };
        let flips: Vec<_> = (0..8 * start.len()).map(flip).collect();
        solutions(start, &compare(start), &flips).iter().any(|input| !compare(input).differs())
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn products_shifts_and_sums_are_undone(start in any::<[u8; 4]>(), answer in any::<[u8; 4]>(), factor in any::<u32>()) {
            let word = |bytes: &[u8]| u32::from_be_bytes(bytes.try_into().unwrap());
            prop_assert!(is_solved(&start, &answer, |bytes| word(bytes).wrapping_mul(factor).wrapping_add(77)));
            prop_assert!(is_solved(&start, &answer, |bytes| word(bytes).rotate_left(7) ^ word(bytes) >> 3 ^ factor));
            prop_assert!(is_solved(&start, &answer, |bytes| bytes.iter().map(|&byte| u32::from(byte)).sum()));
        }

        #[test]
        fn a_number_in_digits_is_found_though_other_bytes_end_it(start in "[0-9]{7}", answer in "[0-9]{7}") {
            let number = |bytes: &[u8]| str::from_utf8(bytes).ok().and_then(|text| text.parse().ok()).unwrap_or(0u32);
            prop_assert!(is_solved(start.as_bytes(), answer.as_bytes(), |bytes| 3 * number(bytes) + 1));
        }
    }
}
