//! Solves for equal operands when an operand is computed from the input, and so does not occur in it.
//!
//! The solver sees only how each of some single-bit flips changes the operands. Each method assumes
//! one kind of arithmetic between the bits and the operands, and a run then shows whether it was right.

use wayfuzz_protocol::channel::IntegerOperands;

/// The most input bytes that can be solved for at once, because a set of flips is a `u128`.
pub const MOST_BYTES: usize = 16;

/// A set of flips, where bit `n` stands for the flip at index `n`.
type FlipSet = u128;

/// The effect on a comparison of flipping one bit of the input.
pub struct Flip {
    /// The offset of the byte in the input.
    pub at: usize,
    /// The bit that was flipped, where 0 is the least significant.
    pub bit: u8,
    /// The operands of the comparison after the flip.
    pub result: IntegerOperands,
}

/// Returns inputs that may make the two operands equal, at most one for each method. `pair` holds the
/// operands of the unchanged input.
pub fn solutions(input: &[u8], pair: &IntegerOperands, flips: &[Flip]) -> Vec<Vec<u8>> {
    let unused_bits = 64 - 8 * u32::from(pair.length.clamp(1, 8));
    // The difference `a - b`, sign-extended from the operands' width.
    let difference =
        |pair: &IntegerOperands| (pair.a.wrapping_sub(pair.b) << unused_bits) as i64 >> unused_bits;
    let xor_effects: Vec<_> =
        flips.iter().map(|flip| flip.result.a ^ flip.result.b ^ pair.a ^ pair.b).collect();
    let sum_effects: Vec<_> =
        flips.iter().map(|flip| difference(&flip.result).wrapping_sub(difference(pair))).collect();
    let flipped = |chosen: FlipSet| {
        let mut bytes = input.to_vec();
        for (index, flip) in flips.iter().enumerate() {
            if chosen >> index & 1 != 0 {
                bytes[flip.at] ^= 1 << flip.bit;
            }
        }
        bytes
    };
    let solutions = [
        solve_xor(&xor_effects, pair.a ^ pair.b).map(flipped),
        solve_wrapping_sum(&sum_effects, difference(pair), unused_bits).map(flipped),
        solve_weighted_sum(input, flips, &sum_effects, difference(pair), 0, u8::MAX),
        solve_weighted_sum(input, flips, &sum_effects, difference(pair), b'0', b'9'),
    ];
    solutions.into_iter().flatten().collect()
}

/// A row of the Gaussian elimination: a set of flips and their combined effect.
#[derive(Clone, Copy, Default)]
struct Row {
    effect: u64,
    flips: FlipSet,
}

/// Finds flips whose effects XOR to `wanted`, by Gaussian elimination over bits. This undoes shifts,
/// XORs and CRCs.
fn solve_xor(effects: &[u64], wanted: u64) -> Option<FlipSet> {
    // The row at index `n` is empty, or has `n` as the lowest set bit of its effect.
    let mut basis = [Row::default(); 64];
    let reduce = |basis: &[Row; 64], mut row: Row| {
        while let Some(pivot) = basis.get(row.effect.trailing_zeros() as usize)
            && pivot.effect != 0
        {
            row.effect ^= pivot.effect;
            row.flips ^= pivot.flips;
        }
        row
    };
    for (index, &effect) in effects.iter().enumerate() {
        let row = reduce(&basis, Row { effect, flips: 1 << index });
        if row.effect != 0 {
            basis[row.effect.trailing_zeros() as usize] = row;
        }
    }
    let rest = reduce(&basis, Row { effect: wanted, flips: 0 });
    if rest.effect == 0 { Some(rest.flips) } else { None }
}

/// Finds flips whose effects cancel `difference`, by clearing it from its lowest bit up. This undoes
/// sums and products that wrap around.
fn solve_wrapping_sum(effects: &[i64], mut difference: i64, unused_bits: u32) -> Option<FlipSet> {
    let mut chosen = 0;
    while difference << unused_bits != 0 {
        let index =
            effects.iter().position(|effect| effect.trailing_zeros() == difference.trailing_zeros())?;
        difference = difference.wrapping_add(effects[index]);
        chosen |= 1 << index;
    }
    Some(chosen)
}

/// Finds bytes in `low..=high` that cancel `difference`, assuming that each adds its value times a
/// constant. This undoes sums of bytes, and numbers in decimal digits.
fn solve_weighted_sum(
    input: &[u8],
    flips: &[Flip],
    effects: &[i64],
    difference: i64,
    low: u8,
    high: u8,
) -> Option<Vec<u8>> {
    // Flipping the lowest bit adds one to an even byte, and subtracts one from an odd byte.
    let mut slopes = Vec::new();
    for (flip, &effect) in flips.iter().zip(effects) {
        if flip.bit == 0 && effect != 0 {
            let sign = if input[flip.at] & 1 == 0 { 1 } else { -1 };
            slopes.push((flip.at, sign * i128::from(effect)));
        }
    }
    slopes.sort_by_key(|&(_, slope)| -slope.abs());
    let mut bytes = input.to_vec();
    let mut difference = i128::from(difference);
    // Start each byte at the end of its range that makes the difference least, so that every later
    // step adds to it. Then move each byte as far as helps, the steepest first.
    for &(at, slope) in &slopes {
        bytes[at] = if slope > 0 { low } else { high };
        difference += slope * (i128::from(bytes[at]) - i128::from(input[at]));
    }
    for &(at, slope) in &slopes {
        let steps = (-difference / slope.abs()).clamp(0, (high - low).into());
        bytes[at] = (i128::from(bytes[at]) + steps * slope.signum()) as u8;
        difference += steps * slope.abs();
    }
    if difference == 0 { Some(bytes) } else { None }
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
            let at = index / 8;
            let bit = index as u8 % 8;
            let mut input = start.to_vec();
            input[at] ^= 1 << bit;
            Flip { at, bit, result: compare(&input) }
        };
        let flips: Vec<_> = (0..8 * start.len()).map(flip).collect();
        solutions(start, &compare(start), &flips).iter().any(|input| !compare(input).differs())
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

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
