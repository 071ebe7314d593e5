//! Lists the ways to repeat a pattern's fixed symbols along with its unit.
//!
//! Suppose that some token makes the target loop over all the units that it has read. The cost is
//! linear while that token comes once, and quadratic when it is repeated too.

use super::parts::{Part, Pattern, is_unit};

/// The number of symbols on each side of a unit that are each tried as a second unit. In a longer
/// stretch, no single symbol is likely to matter.
const MAX_SINGLE_SYMBOLS: usize = 16;
/// The length of the longest slice that is tried as a further unit beside two or more.
const LONGEST_FURTHER_UNIT: usize = 3;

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
        fn each_has_the_same_symbols_in_the_same_order(pattern in any_pattern()) {
            prop_assert!(pairings(&pattern).iter().all(|other| other.grows() && other.joined() == pattern.joined()));
        }
    }
}
