//! Mends an input that failed a checksum: what the target computed goes where the input has what it read.

use crate::channel::{IntegerOperands, StringOperands};

/// `turn` chooses among several places. Returns whether the input had either operand.
pub fn repair_integers(input: &mut [u8], pair: &IntegerOperands, turn: usize) -> bool {
    let needed = (pair.a | pair.b).max(1).ilog2() as usize / 8 + 1;
    let width = needed.next_power_of_two().max(usize::from(pair.length).min(4));
    let encode = |value: u64, big_endian: bool| {
        if big_endian { (value << (64 - 8 * width)).to_be_bytes() } else { value.to_le_bytes() }
    };
    // A 16-bit sum is widened before it is compared.
    let widths = [width, 2].into_iter().take(if needed <= 2 && width > 2 { 2 } else { 1 });
    widths.into_iter().any(|used| {
        [turn & 1 == 0, turn & 1 != 0].into_iter().any(|big_endian| {
            let [a, b] = [pair.a, pair.b].map(|value| encode(value, big_endian));
            let field = if big_endian { width - used..width } else { 0..used };
            swap(input, &a[field.clone()], &b[field], turn / 2)
        })
    })
}

pub fn repair_strings(input: &mut [u8], pair: &StringOperands, turn: usize) -> bool {
    let [a, b] = pair.sides();
    swap(input, a, b, turn)
}

fn swap(input: &mut [u8], a: &[u8], b: &[u8], turn: usize) -> bool {
    [(a, b), (b, a)].into_iter().any(|(found, wanted)| {
        let places = || {
            let windows = input.windows(found.len().max(1)).enumerate();
            windows
                .filter(|(_, window)| window.first() == found.first() && *window == found)
                .map(|(at, _)| at)
        };
        let Some(at) = turn.checked_rem(places().count()).and_then(|chosen| places().nth(chosen)) else {
            return false;
        };
        input[at..at + wanted.len()].copy_from_slice(wanted);
        true
    })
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
            big_endian in any::<bool>(), swapped in any::<bool>(), turn in 0..9usize,
        ) {
            let [stored, computed] = [stored, computed].map(|sum| (sum | 1 << 63) >> (64 - 8 * width));
            let file = |sum: u64| {
                let field = if big_endian { sum.to_be_bytes()[8 - width..].to_vec() } else { sum.to_le_bytes()[..width].to_vec() };
                [b"head", &field[..], b"tail"].concat()
            };
            prop_assume!(stored as u8 != (stored >> 8) as u8 && stored as u8 >= 128 && computed as u8 >= 128 || width > 2);
            let (a, b) = if swapped { (stored, computed) } else { (computed, stored) };
            let mut input = file(stored);
            let pair = IntegerOperands { a, b, length: 8, ..IntegerOperands::default() };
            prop_assert!(repair_integers(&mut input, &pair, turn));
            prop_assert_eq!(input, file(computed));
        }
    }
}
