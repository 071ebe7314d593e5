//! Repeats a few bytes of an input in place: far more often than havoc would, or just so often that a buffer is full.

use super::havoc::repeat_prefix;
use super::tokens::is_word_byte;
use super::{Mutant, Random};

/// The room that an input needs to be stretched.
pub const FEWEST_STRETCHED_BYTES: usize = 128;
/// The most bytes that are added. Few fixed buffers are larger.
pub const MOST_STRETCHED_BYTES: usize = 8192;
/// The most bytes that are repeated.
const LONGEST_UNIT: usize = 16;
/// The sizes that buffers often have, or grow through. The small ones are likelier, and cheaper to try.
const ROUND_SIZES: [usize; 16] = [8, 10, 16, 16, 32, 32, 64, 64, 100, 100, 128, 256, 512, 1000, 1024, 4096];
/// A part is made up to this many bytes shorter than such a size, for a terminator and the like, or one byte longer.
const MOST_SPARE_BYTES: usize = 2;

/// Repeats one byte, or a few, until the input is much longer. What follows them stays, so the input is as valid as it
/// was. It does nothing to an input that is empty or has too little room.
pub fn stretch(mutant: &mut Mutant, random: &mut Random) {
    let length = mutant.len();
    let room = MOST_STRETCHED_BYTES.min(mutant.limit() - length);
    if length == 0 || room < FEWEST_STRETCHED_BYTES {
        return;
    }
    let at = random.below(length);
    let unit = if random.one_in(2) { 1 } else { 1 + random.below(LONGEST_UNIT.min(length - at)) };
    // Each doubling is as likely as any other, since a parser may refuse what is far past the size that it allows.
    let most = room >> random.below((room / FEWEST_STRETCHED_BYTES).ilog2() as usize + 1);
    let added = (most - random.below(most / 2)) / unit * unit;
    mutant.open(at + unit, added);
    repeat_prefix(&mut mutant.bytes()[at..at + unit + added], unit);
}

/// Repeats one byte until its word, its line or the whole input is about as long as a round size. An error by one
/// shows only in a buffer that is full. It does nothing if the part is longer already, or there is too little room.
pub fn fill_to_round_size(mutant: &mut Mutant, random: &mut Random) {
    if mutant.is_empty() {
        return;
    }
    let at = random.below(mutant.len());
    let parts: [fn(u8) -> bool; 3] = [is_word_byte, |byte| byte != b'\n', |_| true];
    let is_inside = parts[random.below(parts.len())];
    let (before, after) = mutant.bytes().split_at(at);
    let count = |bytes: &mut dyn Iterator<Item = &u8>| bytes.take_while(|&&byte| is_inside(byte)).count();
    let (length, byte) = (count(&mut before.iter().rev()) + count(&mut after.iter()), after[0]);
    let larger = &ROUND_SIZES[ROUND_SIZES.partition_point(|&size| size < length)..];
    let Some(&size) = random.pick(larger) else { return };
    let added = (size + 1 - random.below(MOST_SPARE_BYTES + 2)).saturating_sub(length);
    if is_inside(byte) && added <= mutant.limit() - mutant.len() {
        mutant.open(at, added).fill(byte);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_filled_input_has_a_part_of_about_a_round_size(parent in "[ab \n]{0,30}", limit in 30..5000usize, seed: u64) {
            let mut buffer = vec![0; limit];
            let mut mutant = Mutant::new(&mut buffer, parent.as_bytes());
            fill_to_round_size(&mut mutant, &mut Random::new(seed));
            let text = String::from_utf8(mutant.bytes().to_vec()).unwrap();
            let mut parts = text.split([' ', '\n']).chain(text.split('\n')).chain([&text[..]]);
            let is_round = |part: &str| ROUND_SIZES.iter().any(|size| (size - 2..=size + 1).contains(&part.len()));
            prop_assert!(text == parent || parts.any(is_round));
            let [mut kept, mut original] = [&text, &parent].map(|text| text.as_bytes().to_vec());
            kept.dedup();
            original.dedup();
            prop_assert_eq!(kept, original);
        }

        #[test]
        fn a_stretched_input_is_its_parent_with_a_unit_repeated(
            parent in vec(any::<u8>(), 0..40), limit in 40..20_000usize, seed: u64,
        ) {
            let mut buffer = vec![0; limit];
            let mut mutant = Mutant::new(&mut buffer, &parent);
            stretch(&mut mutant, &mut Random::new(seed));
            let added = mutant.len() - parent.len();
            let has_room = !parent.is_empty() && limit - parent.len() >= FEWEST_STRETCHED_BYTES;
            prop_assert_eq!(added > FEWEST_STRETCHED_BYTES / 2 - LONGEST_UNIT, has_room);
            let mut units = (1..=parent.len()).flat_map(|end| (0..end).map(move |start| start..end));
            let is_repeated = |unit: std::ops::Range<usize>| {
                let copies = parent[unit.clone()].repeat(added / unit.len());
                [&parent[..unit.end], &copies, &parent[unit.end..]].concat() == mutant.bytes()
            };
            prop_assert!(parent.is_empty() || units.any(is_repeated));
        }
    }
}
