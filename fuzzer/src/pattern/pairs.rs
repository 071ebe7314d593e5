//! Lists the ways in which a pattern's fixed bytes can grow with its unit. A loop over all the units
//! is linear while its trigger comes once, and quadratic when that comes every round.

use super::{Part, Pattern};

/// In a longer stretch, no single symbol is likely to matter.
const MOST_SINGLES: usize = 16;

/// The likeliest first.
pub fn pairings(pattern: &Pattern) -> Vec<Pattern> {
    let (mut wholes, mut singles) = (Vec::new(), Vec::new());
    for kept in [1, 3].into_iter().filter(|&kept| !pattern.0[kept].is_empty()) {
        let (before, unit, after) =
            (&pattern.0[..kept].concat(), &pattern.0[kept], &pattern.0[kept + 1..].concat());
        let with = |parts: [&[_]; 5]| Pattern(parts.map(Part::from));
        if !after.is_empty() {
            wholes.push(with([before, unit, &[], after, &[]]));
            wholes.push(with([before, &[&unit[..], after].concat(), &[], &[], &[]]));
        }
        if !before.is_empty() {
            wholes.push(with([&[], before, &[], unit, after]));
            wholes.push(with([&[], &[before, &unit[..]].concat(), after, &[], &[]]));
        }
        for at in (0..before.len()).rev().take(MOST_SINGLES) {
            singles.push(with([&before[..at], &before[at..=at], &before[at + 1..], unit, after]));
        }
        for at in (0..after.len()).take(MOST_SINGLES) {
            singles.push(with([before, unit, &after[..at], &after[at..=at], &after[at + 1..]]));
        }
    }
    [wholes, singles].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pattern::tests::any_pattern;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_has_the_same_symbols_in_the_same_order(pattern in any_pattern()) {
            prop_assert!(pairings(&pattern).iter().all(|other| other.grows() && other.0.concat() == pattern.0.concat()));
        }
    }
}
