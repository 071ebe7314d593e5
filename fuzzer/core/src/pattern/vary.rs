//! Makes patterns from inputs, and mutates patterns.

use super::{Mark, Part, Pattern, Symbol, part_of};
use crate::mutate::{HavocMutator, Mutant, MutationSources, Random};
use std::ops::Range;
use std::sync::LazyLock;

/// The counters that a mutation inserts. A counter is as likely as it is frequent here.
#[rustfmt::skip]
const MARKS: [Mark; 12] = [
    Mark::Decimal, Mark::Decimal, Mark::Decimal, Mark::Letters, Mark::Letters, Mark::Letters, Mark::Lengthen,
    Mark::Lengthen, Mark::DecimalNext, Mark::DecimalDown, Mark::BigEndian16, Mark::LittleEndian16,
];
/// The parts that a mutation changes. The units matter most, so they are the most frequent.
#[rustfmt::skip]
const PLACES: [usize; 12] = [
    Pattern::PREFIX, Pattern::PREFIX,
    Pattern::FIRST_UNIT, Pattern::FIRST_UNIT, Pattern::FIRST_UNIT, Pattern::FIRST_UNIT, Pattern::FIRST_UNIT,
    Pattern::MIDDLE, Pattern::MIDDLE,
    Pattern::SECOND_UNIT, Pattern::SECOND_UNIT,
    Pattern::SUFFIX,
];
/// The numbers of mutations stacked on one pattern. A number is as likely as it is frequent here.
const STACK_SIZES: [usize; 8] = [1, 1, 1, 1, 2, 2, 2, 3];
/// The length in symbols of the longest slice that is copied, removed or made a unit.
const MAX_SLICE: usize = 48;
/// The length in symbols to which a mutated unit is cut.
const MAX_UNIT: usize = 2 * MAX_SLICE;
/// The length of the longest donor that is always copied whole.
const MAX_WHOLE_DONOR: usize = 8;
/// The length of the longest piece that a crossover takes in place of a whole unit.
const MAX_CROSSOVER_PIECE: usize = 3;
/// The numbers of bytes by which havoc may lengthen a part, one of which is drawn for each mutation.
const HAVOC_GROWTH: [usize; 4] = [1, 2, 4, 12];
/// One new pattern in this many has all of a short input as its unit.
const WHOLE_INPUT_ONE_IN: usize = 4;
/// One new pattern in this many has a second unit.
const SECOND_UNIT_ONE_IN: usize = 3;
/// One fixed part of a new pattern in this many is left out.
const EMPTY_PART_ONE_IN: usize = 4;
/// One new pattern in this many gets a counter.
const COUNTER_ONE_IN: usize = 6;
/// One crossover in this many puts the pattern's own unit first.
const OWN_UNIT_FIRST_ONE_IN: usize = 3;
/// One insertion in this many replaces the whole part.
const REPLACE_PART_ONE_IN: usize = 4;

/// A kind of mutation of a pattern.
#[derive(Clone, Copy)]
enum Mutation {
    /// Applies havoc to the bytes of a part.
    Havoc,
    /// Removes a slice of a part.
    Erase,
    /// Puts a counter in a part.
    InsertCounter,
    /// Moves symbols from one part to its neighbour.
    MoveBorder,
    /// Copies a slice of one part into another.
    CopySlice,
    /// Copies in a part of the other pattern.
    CopyFromOther,
    /// Copies in a slice of a corpus entry.
    CopyFromDonor,
    /// Joins the parts, and chooses the units again.
    ChooseUnits,
    /// Moves another part into the first unit. What costs little once may cost more in every round.
    MergeIntoUnit,
    /// Keeps one unit, and makes a slice of the rest a second one.
    AddUnit,
    /// Swaps the units, or puts a new unit before the only one.
    SwapUnits,
    /// Combines a unit with one of the other pattern.
    Crossover,
}

use Mutation::*;

/// The mutations to draw from. A mutation is as likely as it is frequent here.
#[rustfmt::skip]
const MUTATIONS: [Mutation; 36] = [
    Havoc, Havoc, Havoc, Havoc, Havoc, Havoc, Havoc, Erase, Erase, InsertCounter, InsertCounter,
    MoveBorder, MoveBorder, CopySlice, CopyFromOther, CopyFromOther, CopyFromDonor, CopyFromDonor,
    ChooseUnits, MergeIntoUnit, MergeIntoUnit, AddUnit, AddUnit, AddUnit, AddUnit, SwapUnits, Erase, Erase,
    Crossover, Crossover, Crossover, Crossover, Crossover, Crossover, Crossover, Crossover,
];

/// The data that the mutation of a pattern may copy from.
pub struct PatternSources<'a> {
    /// Corpus entries and tokens.
    pub sources: MutationSources<'a>,
    /// A second pattern, to cross with.
    pub other: &'a Pattern,
}

/// Draws one entry of a table.
fn choose<T: Copy, const N: usize>(table: &[T; N], random: &mut Random) -> T {
    table[random.below(N)]
}

/// Draws a short range within `0..length`. It is empty only if `length` is zero.
fn random_slice(length: usize, random: &mut Random) -> Range<usize> {
    if length == 0 {
        return 0..0;
    }
    let max = length.min(MAX_SLICE);
    let count = if random.one_in(2) { random.length(max) } else { 1 + random.below(max) };
    let start = random.below(length - count + 1);
    start..start + count
}

/// Makes a pattern from an input, with one or two random slices of it as the units.
pub fn derive(input: &[Symbol], random: &mut Random) -> Pattern {
    let first = if input.len() <= MAX_SLICE && random.one_in(WHOLE_INPUT_ONE_IN) {
        0..input.len()
    } else {
        random_slice(input.len(), random)
    };
    let rest = &input[first.end..];
    let second = if random.one_in(SECOND_UNIT_ONE_IN) { random_slice(rest.len(), random) } else { 0..0 };
    let parts = [
        &input[..first.start],
        &input[first],
        &rest[..second.start],
        &rest[second.clone()],
        &rest[second.end..],
    ];
    let mut pattern = Pattern(parts.map(<[Symbol]>::to_vec));
    for place in [Pattern::PREFIX, Pattern::MIDDLE, Pattern::SUFFIX] {
        if random.one_in(EMPTY_PART_ONE_IN) {
            pattern.part_mut(place).clear();
        }
    }
    if random.one_in(COUNTER_ONE_IN) {
        insert_counter(pattern.part_mut(Pattern::FIRST_UNIT), random);
    }
    pattern
}

/// Returns a mutant of `parent`. It may have lost its units, so check [`Pattern::grows`] before use.
pub fn vary(parent: &Pattern, pattern_sources: &PatternSources, random: &mut Random) -> Pattern {
    let mut pattern = parent.clone();
    for _ in 0..choose(&STACK_SIZES, random) {
        mutate(&mut pattern, pattern_sources, random);
    }
    for unit in Pattern::UNITS {
        pattern.part_mut(unit).truncate(MAX_UNIT);
    }
    pattern
}

fn mutate(pattern: &mut Pattern, pattern_sources: &PatternSources, random: &mut Random) {
    let place = choose(&PLACES, random);
    let source = choose(&PLACES, random);
    match choose(&MUTATIONS, random) {
        Havoc => havoc(pattern.part_mut(place), &pattern_sources.sources, random),
        Erase => {
            let erased = random_slice(pattern.part(place).len(), random);
            pattern.part_mut(place).drain(erased);
        }
        InsertCounter => insert_counter(pattern.part_mut(place), random),
        MoveBorder => move_border(pattern, random.below(Pattern::SUFFIX), random),
        CopySlice => {
            let source = pattern.part(source);
            let copy = source[random_slice(source.len(), random)].to_vec();
            insert(pattern.part_mut(place), copy, random);
        }
        CopyFromOther => insert(pattern.part_mut(place), pattern_sources.other.part(source).to_vec(), random),
        CopyFromDonor => {
            insert(pattern.part_mut(place), donor_slice(&pattern_sources.sources, random), random)
        }
        ChooseUnits => *pattern = derive(&pattern.joined(), random),
        MergeIntoUnit => {
            let others = [Pattern::PREFIX, Pattern::MIDDLE, Pattern::SECOND_UNIT, Pattern::SUFFIX];
            let taken = std::mem::take(pattern.part_mut(choose(&others, random)));
            insert(pattern.part_mut(Pattern::FIRST_UNIT), taken, random);
        }
        AddUnit => add_unit(pattern, random),
        SwapUnits => {
            let Pattern([prefix, first, middle, second, suffix]) = std::mem::take(pattern);
            *pattern = Pattern(if second.is_empty() && random.one_in(2) {
                [
                    prefix,
                    donor_slice(&pattern_sources.sources, random),
                    Vec::new(),
                    first,
                    [middle, suffix].concat(),
                ]
            } else {
                [prefix, second, middle, first, suffix]
            });
        }
        Crossover => crossover(pattern, pattern_sources.other, random),
    }
}

/// Returns a slice of a random corpus entry, or all of a very short one.
fn donor_slice(sources: &MutationSources, random: &mut Random) -> Part {
    match random.pick(sources.donors) {
        None => Vec::new(),
        Some(donor) if donor.len() <= MAX_WHOLE_DONOR => part_of(donor),
        Some(donor) => part_of(&donor[random_slice(donor.len(), random)]),
    }
}

/// Keeps one unit, and also repeats a slice of what comes before or after it. Two parts that each have
/// a linear cost may have a quadratic one together, which shows only when both grow.
fn add_unit(pattern: &mut Pattern, random: &mut Random) {
    let kept = if pattern.part(Pattern::SECOND_UNIT).is_empty() || random.one_in(2) {
        Pattern::FIRST_UNIT
    } else {
        Pattern::SECOND_UNIT
    };
    let before = pattern.before(kept);
    let unit = pattern.part(kept).to_vec();
    let after = pattern.after(kept);
    let is_before = random.below(before.len() + after.len()) < before.len();
    let side = if is_before { &before } else { &after };
    let range = if side.is_empty() || random.one_in(2) {
        random_slice(side.len(), random)
    } else {
        let at = random.below(side.len());
        at..at + 1
    };
    let left = side[..range.start].to_vec();
    let right = side[range.end..].to_vec();
    let new = side[range].to_vec();
    *pattern =
        Pattern(if is_before { [left, new, right, unit, after] } else { [before, unit, left, new, right] });
}

/// Combines a unit of `pattern` with a unit of `other`, as two units or as one. One of them may build
/// up a data structure that the other makes the target walk over.
fn crossover(pattern: &mut Pattern, other: &Pattern, random: &mut Random) {
    let own = random_unit(pattern, random);
    let mut new = random_unit(other, random);
    if random.one_in(2) {
        let start = if random.one_in(2) { 0 } else { random.below(new.len().max(1)) };
        new = new.into_iter().skip(start).take(1 + random.below(MAX_CROSSOVER_PIECE)).collect();
    }
    let [first, second] = if random.one_in(OWN_UNIT_FIRST_ONE_IN) { [own, new] } else { [new, own] };
    let Pattern([prefix, _, middle, _, suffix]) = std::mem::take(pattern);
    let tail = [middle, suffix].concat();
    *pattern = Pattern(if random.one_in(2) {
        [prefix, first, Vec::new(), second, tail]
    } else {
        [prefix, [first, second].concat(), tail, Vec::new(), Vec::new()]
    });
}

/// Returns a copy of one of the units. It is empty only if both are.
fn random_unit(pattern: &Pattern, random: &mut Random) -> Part {
    let first = pattern.part(Pattern::FIRST_UNIT);
    let second = pattern.part(Pattern::SECOND_UNIT);
    if second.is_empty() || (!first.is_empty() && random.one_in(2)) {
        first.to_vec()
    } else {
        second.to_vec()
    }
}

/// Puts `symbols` at one end of the part, at a random offset in it, or in place of all of it.
fn insert(part: &mut Part, symbols: Part, random: &mut Random) {
    let offsets = [0, part.len(), random.below(part.len() + 1)];
    let at = choose(&offsets, random);
    part.splice(if random.one_in(REPLACE_PART_ONE_IN) { 0..part.len() } else { at..at }, symbols);
}

/// Puts a counter at a random offset. Half of the time it overwrites as many symbols as it has bytes.
fn insert_counter(part: &mut Part, random: &mut Random) {
    let at = random.below(part.len() + 1);
    let mark = choose(&MARKS, random);
    let width = if matches!(mark, Mark::BigEndian16 | Mark::LittleEndian16) { 2 } else { 1 };
    let overwritten = choose(&[0, width], random);
    part.splice(at..(at + overwritten).min(part.len()), [Symbol::Mark(mark)]);
}

/// Moves the border between the part at the place `left` and the next one.
fn move_border(pattern: &mut Pattern, left: usize, random: &mut Random) {
    let mut both = [pattern.part(left), pattern.part(left + 1)].concat();
    let old = pattern.part(left).len();
    let step = random.length(both.len().max(1));
    let new = if random.one_in(2) { old.saturating_sub(step) } else { (old + step).min(both.len()) };
    *pattern.part_mut(left + 1) = both.split_off(new);
    *pattern.part_mut(left) = both;
}

/// Applies havoc to one run of literal bytes between counters.
fn havoc(part: &mut Part, sources: &MutationSources, random: &mut Random) {
    static MIX: LazyLock<HavocMutator> = LazyLock::new(HavocMutator::of_bytes);
    let is_mark = |symbol: &Symbol| matches!(symbol, Symbol::Mark(_));
    let at = random.below(part.len() + 1);
    let start = part[..at].iter().rposition(is_mark).map_or(0, |mark| mark + 1);
    let byte = |symbol: &Symbol| if let Symbol::Byte(byte) = *symbol { Some(byte) } else { None };
    let bytes: Vec<u8> = part[start..].iter().map_while(byte).collect();
    let mut buffer = vec![0; bytes.len() + choose(&HAVOC_GROWTH, random)];
    let mut mutant = Mutant::new(&mut buffer, &bytes);
    MIX.mutate(&mut mutant, random, sources);
    part.splice(start..start + bytes.len(), part_of(mutant.bytes()));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutate::Tokens;
    use crate::testing::any_pattern;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn variants_have_bounded_units_and_mostly_differ(parent in any_pattern(), other in any_pattern(), seed in any::<u64>()) {
            let tokens = Tokens::new(Vec::new(), Vec::new());
            let random = &mut Random::new(seed);
            let pattern_sources = PatternSources { sources: MutationSources { donors: &[b"a donor of some length"[..].into()], tokens: &tokens }, other: &other };
            let variants: Vec<_> = (0..50).map(|_| vary(&parent, &pattern_sources, random)).collect();
            prop_assert!(variants.iter().all(|variant| Pattern::UNITS.iter().all(|&unit| variant.part(unit).len() <= MAX_UNIT)));
            prop_assert!(variants.iter().filter(|variant| **variant != parent).count() > 25);
        }
    }
}
