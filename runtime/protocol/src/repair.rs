//! Repairs an input that failed a checksum. Where the input has one operand of the failed comparison,
//! which is the stored checksum, the other is written, which is the one that the target computed.

use crate::channel::{IntegerOperands, StringOperands};

/// The width in bytes that a checksum is first taken to have, unless its values need more.
const USUAL_WIDTH: usize = 4;
/// The width of a 16-bit checksum, which C widens before it compares.
const SHORT_WIDTH: usize = 2;

/// Replaces one integer with the other, in either byte order. Returns whether the input had either.
/// `choice` picks which byte order is tried first, and one of several places.
pub fn repair_integers(input: &mut [u8], pair: &IntegerOperands, choice: usize) -> bool {
    let needed = (pair.a | pair.b).max(1).ilog2() as usize / 8 + 1;
    let width = needed.next_power_of_two().max(usize::from(pair.length).min(USUAL_WIDTH));
    let mut repair_as = |width: usize| {
        let big_endian_first = choice.is_multiple_of(2);
        [big_endian_first, !big_endian_first].into_iter().any(|is_big_endian| {
            let encode = if is_big_endian { u64::to_be_bytes } else { u64::to_le_bytes };
            let field = if is_big_endian { size_of::<u64>() - width..size_of::<u64>() } else { 0..width };
            replace_either(input, &encode(pair.a)[field.clone()], &encode(pair.b)[field], choice / 2)
        })
    };
    let may_be_short = needed <= SHORT_WIDTH && width > SHORT_WIDTH;
    repair_as(width) || (may_be_short && repair_as(SHORT_WIDTH))
}

/// Replaces one string with the other. Returns whether the input had either. `choice` picks one of
/// several places.
pub fn repair_strings(input: &mut [u8], pair: &StringOperands, choice: usize) -> bool {
    let [a, b] = pair.sides();
    replace_either(input, a, b, choice)
}

fn replace_either(input: &mut [u8], a: &[u8], b: &[u8], choice: usize) -> bool {
    replace(input, a, b, choice) || replace(input, b, a, choice)
}

/// Overwrites one occurrence of `old` with `new`, which is as long. Returns whether there was one.
fn replace(input: &mut [u8], old: &[u8], new: &[u8], choice: usize) -> bool {
    let places = || {
        let windows = input.windows(old.len().max(1)).enumerate();
        // Testing the first byte saves a call of `memcmp` at most places.
        windows.filter(|(_, window)| window.first() == old.first() && *window == old).map(|(at, _)| at)
    };
    let Some(at) = choice.checked_rem(places().count()).and_then(|chosen| places().nth(chosen)) else {
        return false;
    };
    input[at..at + new.len()].copy_from_slice(new);
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_stored_sum_becomes_the_computed_one(
            stored in any::<u64>(), computed in any::<u64>(), width in prop::sample::select(&[2usize, 4, 8][..]),
            big_endian in any::<bool>(), swapped in any::<bool>(), choice in 0..9usize,
        ) {
            let [stored, computed] = [stored, computed].map(|sum| (sum | 1 << 63) >> (64 - 8 * width));
            let file = |sum: u64| {
                let field = if big_endian { sum.to_be_bytes()[8 - width..].to_vec() } else { sum.to_le_bytes()[..width].to_vec() };
                [b"head", &field[..], b"tail"].concat()
            };
            prop_assume!(stored as u8 != (stored >> 8) as u8 && stored as u8 >= 128 && computed as u8 >= 128 || width > 2);
            let a = if swapped { stored } else { computed };
            let b = if swapped { computed } else { stored };
            let mut input = file(stored);
            let pair = IntegerOperands { a, b, length: 8, ..IntegerOperands::default() };
            prop_assert!(repair_integers(&mut input, &pair, choice));
            prop_assert_eq!(input, file(computed));
        }
    }
}
