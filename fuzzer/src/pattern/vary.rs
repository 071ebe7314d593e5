//! Makes patterns from inputs, and new patterns from old ones.

use super::{Mark, Part, Pattern, Symbol, part_of};
use crate::mutate::{Material, Mix, Mutant, Random};
use std::ops::Range;
use std::sync::LazyLock;

/// Each is as likely as its places here.
#[rustfmt::skip]
pub(super) const MARKS: [Mark; 12] = [
    Mark::Decimal, Mark::Decimal, Mark::Decimal, Mark::Letters, Mark::Letters, Mark::Letters, Mark::Lengthen,
    Mark::Lengthen, Mark::DecimalNext, Mark::DecimalDown, Mark::BigEndian16, Mark::LittleEndian16,
];
/// The units matter most.
const PLACES: [usize; 12] = [0, 0, 1, 1, 1, 1, 1, 2, 2, 3, 3, 4];
const LONGEST_UNIT: usize = 48;

/// What a change may copy from.
pub struct Stock<'a> {
    pub material: Material<'a>,
    pub other: &'a Pattern,
}

fn slice(length: usize, random: &mut Random) -> Range<usize> {
    if length == 0 {
        return 0..0;
    }
    let most = length.min(LONGEST_UNIT);
    let count = if random.one_in(2) { random.length(most) } else { 1 + random.below(most) };
    let start = random.below(length - count + 1);
    start..start + count
}

/// Takes one or two slices of the input as units.
pub fn derive(input: &[Symbol], random: &mut Random) -> Pattern {
    let first = if input.len() <= LONGEST_UNIT && random.one_in(4) {
        0..input.len()
    } else {
        slice(input.len(), random)
    };
    let rest = &input[first.end..];
    let second = if random.one_in(3) { slice(rest.len(), random) } else { 0..0 };
    let parts = [
        &input[..first.start],
        &input[first],
        &rest[..second.start],
        &rest[second.clone()],
        &rest[second.end..],
    ];
    let mut pattern = Pattern(parts.map(<[Symbol]>::to_vec));
    for place in [0, 2, 4] {
        if random.one_in(4) {
            pattern.0[place].clear();
        }
    }
    if random.one_in(6) {
        put_mark(&mut pattern.0[1], random);
    }
    pattern
}

pub fn vary(parent: &Pattern, stock: &Stock, random: &mut Random) -> Pattern {
    let mut pattern = parent.clone();
    for _ in 0..[1, 1, 1, 1, 2, 2, 2, 3][random.below(8)] {
        change(&mut pattern, stock, random);
    }
    for unit in [1, 3] {
        pattern.0[unit].truncate(2 * LONGEST_UNIT);
    }
    pattern
}

fn change(pattern: &mut Pattern, stock: &Stock, random: &mut Random) {
    let [place, source] = [(); 2].map(|()| PLACES[random.below(PLACES.len())]);
    let donor = |random: &mut Random| {
        random.pick(stock.material.donors).map_or(Vec::new(), |donor| {
            part_of(if donor.len() <= 8 { donor } else { &donor[slice(donor.len(), random)] })
        })
    };
    match random.below(36) {
        0..=6 => change_bytes(&mut pattern.0[place], &stock.material, random),
        7 | 8 | 26 | 27 => {
            let gone = slice(pattern.0[place].len(), random);
            pattern.0[place].drain(gone);
        }
        28.. => cross(pattern, stock.other, random),
        9 | 10 => put_mark(&mut pattern.0[place], random),
        11 | 12 => move_border(pattern, random.below(4), random),
        13 => {
            let copy = pattern.0[source][slice(pattern.0[source].len(), random)].to_vec();
            put(&mut pattern.0[place], copy, random);
        }
        14 | 15 => put(&mut pattern.0[place], stock.other.0[source].clone(), random),
        16 | 17 => put(&mut pattern.0[place], donor(random), random),
        // What a neighbour adds once may cost more when it comes every round.
        19 | 20 => {
            let taken = std::mem::take(&mut pattern.0[[0, 2, 3, 4][random.below(4)]]);
            put(&mut pattern.0[1], taken, random);
        }
        21..=24 => add_unit(pattern, random),
        18 => *pattern = derive(&pattern.0.concat(), random),
        // The second unit comes first, which makes room for a new one behind it.
        _ => {
            let [prefix, first, middle, second, suffix] = std::mem::take(&mut pattern.0);
            pattern.0 = if second.is_empty() && random.one_in(2) {
                [prefix, donor(random), Vec::new(), first, [middle, suffix].concat()]
            } else {
                [prefix, second, middle, first, suffix]
            };
        }
    }
}

/// Keeps one unit, and repeats a slice of what comes before or after it too. Two parts that are each
/// linear alone multiply only when both grow.
fn add_unit(pattern: &mut Pattern, random: &mut Random) {
    let kept = if pattern.0[3].is_empty() || random.one_in(2) { 1 } else { 3 };
    let (before, unit, after) =
        (pattern.0[..kept].concat(), pattern.0[kept].clone(), pattern.0[kept + 1..].concat());
    let is_before = random.below(before.len() + after.len()) < before.len();
    let side = if is_before { &before } else { &after };
    let at = if side.is_empty() || random.one_in(2) {
        slice(side.len(), random)
    } else {
        let at = random.below(side.len());
        at..at + 1
    };
    let [left, new, right] = [&side[..at.start], &side[at.clone()], &side[at.end..]].map(<[Symbol]>::to_vec);
    pattern.0 = if is_before { [left, new, right, unit, after] } else { [before, unit, left, new, right] };
}

/// One unit may build up what the other one walks over.
fn cross(pattern: &mut Pattern, other: &Pattern, random: &mut Random) {
    let unit_of = |pattern: &Pattern, random: &mut Random| {
        let place =
            if pattern.0[3].is_empty() || (!pattern.0[1].is_empty() && random.one_in(2)) { 1 } else { 3 };
        pattern.0[place].clone()
    };
    let (own, mut new) = (unit_of(pattern, random), unit_of(other, random));
    if random.one_in(2) {
        let start = if random.one_in(2) { 0 } else { random.below(new.len().max(1)) };
        new = new.into_iter().skip(start).take(1 + random.below(3)).collect();
    }
    let [first, second] = if random.one_in(3) { [own, new] } else { [new, own] };
    let [prefix, _, middle, _, suffix] = std::mem::take(&mut pattern.0);
    let tail = [middle, suffix].concat();
    pattern.0 = if random.one_in(2) {
        [prefix, first, Vec::new(), second, tail]
    } else {
        [prefix, [first, second].concat(), tail, Vec::new(), Vec::new()]
    };
}

/// In place of the part, at one of its ends, or within it.
fn put(part: &mut Part, symbols: Part, random: &mut Random) {
    let at = [0, part.len(), random.below(part.len() + 1)][random.below(3)];
    part.splice(if random.one_in(4) { 0..part.len() } else { at..at }, symbols);
}

fn put_mark(part: &mut Part, random: &mut Random) {
    let at = random.below(part.len() + 1);
    let mark = MARKS[random.below(MARKS.len())];
    let width = if matches!(mark, Mark::BigEndian16 | Mark::LittleEndian16) { 2 } else { 1 };
    part.splice(at..(at + width * random.below(2)).min(part.len()), [Symbol::Mark(mark)]);
}

fn move_border(pattern: &mut Pattern, left: usize, random: &mut Random) {
    let mut both = pattern.0[left..left + 2].concat();
    let (border, step) = (pattern.0[left].len(), random.length(both.len().max(1)));
    pattern.0[left + 1] = both.split_off(if random.one_in(2) {
        border.saturating_sub(step)
    } else {
        (border + step).min(both.len())
    });
    pattern.0[left] = both;
}

/// Mutates one run of bytes between marks.
fn change_bytes(part: &mut Part, material: &Material, random: &mut Random) {
    let is_mark = |symbol: &Symbol| matches!(symbol, Symbol::Mark(_));
    let at = random.below(part.len() + 1);
    let start = part[..at].iter().rposition(is_mark).map_or(0, |mark| mark + 1);
    let byte = |symbol: &Symbol| if let Symbol::Byte(byte) = *symbol { Some(byte) } else { None };
    let bytes: Vec<u8> = part[start..].iter().map_while(byte).collect();
    let mut room = vec![0; bytes.len() + [1, 2, 4, 12][random.below(4)]];
    let mut mutant = Mutant::new(&mut room, &bytes);
    static MIX: LazyLock<Mix> = LazyLock::new(Mix::of_bytes);
    MIX.mutate(&mut mutant, random, material);
    part.splice(start..start + bytes.len(), part_of(mutant.bytes()));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutate::Tokens;
    use crate::pattern::tests::any_pattern;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn variants_have_bounded_units_and_mostly_differ(parent in any_pattern(), other in any_pattern(), seed in any::<u64>()) {
            let (tokens, random) = (Tokens::new(Vec::new(), Vec::new()), &mut Random::new(seed));
            let stock = Stock { material: Material { donors: &[b"a donor of some length"[..].into()], tokens: &tokens }, other: &other };
            let variants: Vec<_> = (0..50).map(|_| vary(&parent, &stock, random)).collect();
            prop_assert!(variants.iter().all(|variant| variant.0[1].len().max(variant.0[3].len()) <= 2 * LONGEST_UNIT));
            prop_assert!(variants.iter().filter(|variant| **variant != parent).count() > 25);
        }
    }
}
