//! Lists the ways to repeat a pattern's fixed symbols along with its unit.
//!
//! Suppose that some token makes the target loop over all the units that it has read. The cost is
//! linear while that token comes once, and quadratic when it is repeated too.

use super::parts::{Part, Pattern, is_unit, part_of};

/// The number of symbols on each side of a unit that are each tried as a second unit. In a longer
/// stretch, no single symbol is likely to matter.
const MAX_SINGLE_SYMBOLS: usize = 16;
/// The length of the longest slice that is tried as a further unit beside two or more.
const LONGEST_FURTHER_UNIT: usize = 3;
/// So many different bytes at each end of an input are paired.
const MAX_PAIRED_BYTES: usize = 4;

/// Returns patterns that keep one unit of `pattern`, and also repeat what comes before or after it.
/// Those that repeat a whole side are the likeliest to cost more, and come first. Those that repeat a
/// single symbol follow. A pattern of several units, which may only be valid together, also gets one more.
pub fn pairings(pattern: &Pattern) -> Vec<Pattern> {
    let mut whole_sides = Vec::new();
    let mut single_symbols = Vec::new();
    for (place, unit) in pattern.units() {
        let before = &pattern.before(place);
        let after = &pattern.after(place);
        let with = |parts: [&[_]; 5]| Pattern::new(parts.map(Part::from));
        if !after.is_empty() {
            whole_sides.push(with([before, unit, &[], after, &[]]));
            whole_sides.push(with([before, &[unit, after].concat(), &[], &[], &[]]));
        }
        if !before.is_empty() {
            whole_sides.push(with([&[], before, &[], unit, after]));
            whole_sides.push(with([&[], &[before, unit].concat(), after, &[], &[]]));
        }
        for at in (0..before.len()).rev().take(MAX_SINGLE_SYMBOLS) {
            single_symbols.push(with([&before[..at], &before[at..=at], &before[at + 1..], unit, after]));
        }
        for at in (0..after.len()).take(MAX_SINGLE_SYMBOLS) {
            single_symbols.push(with([before, unit, &after[..at], &after[at..=at], &after[at + 1..]]));
        }
    }
    let further = if pattern.units().count() > 1 { with_a_further_unit(pattern) } else { Vec::new() };
    // A unit that is only a `Mark::Lengthen` adds nothing once no byte precedes it.
    whole_sides.into_iter().chain(single_symbols).chain(further).filter(Pattern::grows).collect()
}

/// Returns patterns that repeat one byte near an input's start, and one near its end.
pub fn byte_pairings(input: &[u8]) -> Vec<Pattern> {
    let half = input.len() / 2;
    let firsts = (0..half).filter(|&at| !input[..at].contains(&input[at])).take(MAX_PAIRED_BYTES);
    let lasts =
        (half..input.len()).rev().filter(|&at| !input[at + 1..].contains(&input[at])).take(MAX_PAIRED_BYTES);
    let lasts = Vec::from_iter(lasts);
    let pair = |first: usize, last: usize| {
        let borders = [0, first, first + 1, last, last + 1, input.len()];
        Pattern::new(borders.windows(2).map(|part| part_of(&input[part[0]..part[1]])))
    };
    firsts.flat_map(|first| lasts.iter().map(move |&last| pair(first, last))).collect()
}

/// The patterns that also repeat one of the parts that come once, or a few symbols at one of its ends.
fn with_a_further_unit(pattern: &Pattern) -> Vec<Pattern> {
    let mut all = Vec::new();
    for (place, part) in pattern.parts().filter(|&(place, _)| !is_unit(place)) {
        let whole = part.len();
        all.push(pattern.with_unit(place, 0..whole));
        for length in 1..whole.min(LONGEST_FURTHER_UNIT + 1) {
            all.extend([0..length, whole - length..whole].map(|slice| pattern.with_unit(place, slice)));
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::any_pattern;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn one_round_of_two_bytes_is_the_input(input in "[abc]{2,20}") {
            let pairs = byte_pairings(input.as_bytes());
            prop_assert!(!pairs.is_empty() && pairs.iter().all(|pair| pair.units().count() == 2 && pair.expand(1) == input.as_bytes()));
        }

        #[test]
        fn each_has_the_same_symbols_in_the_same_order(pattern in any_pattern()) {
            prop_assert!(pairings(&pattern).iter().all(|other| other.grows() && other.joined() == pattern.joined()));
        }
    }
}
