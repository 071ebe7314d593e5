//! Makes patterns from inputs, and mutates patterns.

use super::encoding::Encoding::{self, *};
use super::mark::{Mark, Number};
use super::parts::{Part, Pattern, Symbol, is_unit, part_of};
use crate::mutate::{HavocMutator, Mutant, MutationSources, Random};
use std::ops::Range;
use std::sync::LazyLock;

/// The counters that a mutation inserts. A counter is as likely as it is frequent here. Other encodings are
/// reached by widening these.
#[rustfmt::skip]
const MARKS: [Mark; 12] = [
    counter(Decimal), counter(Decimal), counter(Decimal), counter(Letters), counter(Letters), counter(Letters),
    Mark::Lengthen, Mark::Lengthen, Mark::Number(Number::counter(Decimal).plus(1)),
    Mark::Number(Number::countdown(Decimal)), counter(BigEndian(2)), counter(LittleEndian(2)),
];
/// The steps that a mutation gives a counter. Multiples of a power of two collide in many a hash table.
const STEPS: [i32; 6] = [2, 4, 8, 256, 1 << 12, 1 << 16];
/// The most units of a mutated pattern.
const MAX_UNITS: usize = 8;
/// One pattern in this many gets a further unit, or has a number changed, in place of the usual mutations.
const FURTHER_UNIT_ONE_IN: usize = 12;
const CHANGE_NUMBER_ONE_IN: usize = 6;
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

const fn counter(encoding: Encoding) -> Mark {
    Mark::Number(Number::counter(encoding))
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
    let mut pattern = Pattern::new(parts.map(<[Symbol]>::to_vec));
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

/// Makes a pattern whose unit is what a mutant has added to its parent. If the mutant wraps a part of the parent, the
/// two sides are two units. Returns `None` if it has changed anything else.
pub fn repeat_addition(parent: &[u8], mutant: &[u8]) -> Option<Pattern> {
    let added = mutant.len().checked_sub(parent.len()).filter(|added| (1..=MAX_UNIT).contains(added))?;
    let start = parent.iter().zip(mutant).take_while(|(a, b)| a == b).count();
    let same_end = parent[start..].iter().rev().zip(mutant.iter().rev()).take_while(|(a, b)| a == b).count();
    let inner = &parent[start..parent.len() - same_end];
    let opener = (0..=added).rfind(|&opener| mutant[start + opener..].starts_with(inner))?;
    let borders =
        [0, start, start + opener, start + opener + inner.len(), mutant.len() - same_end, mutant.len()];
    Some(Pattern::new(borders.windows(2).map(|part| part_of(&mutant[part[0]..part[1]]))))
}

/// Returns a mutant of `parent`. It may have lost its units, so check [`Pattern::grows`] before use.
pub fn vary(parent: &Pattern, pattern_sources: &PatternSources, random: &mut Random) -> Pattern {
    if (2..MAX_UNITS).contains(&parent.units().count()) && random.one_in(FURTHER_UNIT_ONE_IN) {
        let place = 2 * random.below(parent.places().len().div_ceil(2));
        return parent.with_unit(place, random_slice(parent.part(place).len(), random));
    }
    let numbers = parent.all_symbols().filter_map(Symbol::number).count();
    if numbers > 0 && random.one_in(CHANGE_NUMBER_ONE_IN) {
        return change_number(parent, random.below(numbers), random);
    }
    // The mutations work on two neighbouring units, and the parts around them.
    let mut parts = parent.places().to_vec();
    let start = 2 * random.below((parts.len() - Pattern::FEWEST_PLACES) / 2 + 1);
    let mut window = Pattern::new(parts.drain(start..start + Pattern::FEWEST_PLACES));
    for _ in 0..choose(&STACK_SIZES, random) {
        mutate(&mut window, pattern_sources, random);
    }
    parts.splice(start..start, five_parts(&mut window));
    parts
        .iter_mut()
        .enumerate()
        .filter(|&(place, _)| is_unit(place))
        .for_each(|(_, unit)| unit.truncate(MAX_UNIT));
    Pattern::new(parts)
}

/// Takes the parts out of a pattern of two units.
fn five_parts(pattern: &mut Pattern) -> [Part; Pattern::FEWEST_PLACES] {
    std::array::from_fn(|place| std::mem::take(pattern.part_mut(place)))
}

/// Changes the number with an index among the pattern's numbers: its direction, its step or its constant.
fn change_number(pattern: &Pattern, index: usize, random: &mut Random) -> Pattern {
    let mut indexes = 0..;
    pattern.map(|_, symbol| match symbol.number() {
        Some(number) if indexes.next() == Some(index) => Symbol::from(match random.below(5) {
            0 | 1 if number.per_round < 0 => {
                Number { per_round: number.per_round.saturating_neg(), per_total: 0, ..number }
            }
            0 | 1 => Number { per_round: -number.per_round, per_total: number.per_round, ..number },
            2 => number.times(choose(&STEPS, random)),
            3 => number.plus(1),
            _ => number.plus(-1),
        }),
        _ => symbol,
    })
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
            let [prefix, first, middle, second, suffix] = five_parts(pattern);
            *pattern = Pattern::new(if second.is_empty() && random.one_in(2) {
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
    *pattern = Pattern::new(if is_before {
        [left, new, right, unit, after]
    } else {
        [before, unit, left, new, right]
    });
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
    let [prefix, _, middle, _, suffix] = five_parts(pattern);
    let tail = [middle, suffix].concat();
    *pattern = Pattern::new(if random.one_in(2) {
        [prefix, first, Vec::new(), second, tail]
    } else {
        [prefix, [first, second].concat(), tail, Vec::new(), Vec::new()]
    });
}

/// Returns a copy of one of the first two units. It is empty only if both are.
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
    let width = Symbol::Mark(mark).number().and_then(|number| number.encoding.fixed_width()).unwrap_or(1);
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
    let bytes: Vec<u8> = part[start..].iter().map_while(Symbol::byte).collect();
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

    #[test]
    fn what_a_mutant_adds_or_wraps_is_repeated() {
        let thrice = |mutant: &[u8]| repeat_addition(b"<a;b>", mutant).map(|pattern| pattern.expand(3));
        assert_eq!(thrice(b"<a;c;b>").unwrap(), b"<a;c;c;c;b>");
        assert_eq!(thrice(b"<(a;b)>").unwrap(), b"<(((a;b)))>");
        assert_eq!(thrice(b"<x;y;z>"), None);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn variants_have_bounded_units_and_mostly_differ(parent in any_pattern(), other in any_pattern(), seed in any::<u64>()) {
            let tokens = Tokens::new(Vec::new(), Vec::new());
            let random = &mut Random::new(seed);
            let pattern_sources = PatternSources { sources: MutationSources { donors: &[b"a donor of some length"[..].into()], tokens: &tokens }, other: &other };
            let variants: Vec<_> = (0..50).map(|_| vary(&parent, &pattern_sources, random)).collect();
            prop_assert!(variants.iter().all(|variant| variant.units().all(|(_, unit)| unit.len() <= MAX_UNIT)));
            prop_assert!(variants.iter().filter(|variant| **variant != parent).count() > 25);
        }
    }
}
