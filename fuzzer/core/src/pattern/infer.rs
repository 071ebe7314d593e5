//! Guesses the patterns that a long input may be an expansion of, from the repetitions in it.

use super::checksums::{FoundChecksum, checksums_from};
use super::draft::{Draft, Unit};
use super::fields::{Field, SLACK, fields_at};
use super::mark::Number;
use super::parts::Pattern;
use super::repetitions::{Column, Repetition, readings_of};

/// The number of bytes that are read at each end of the input. The middle of a longer one is skipped.
const BYTES_AT_EACH_END: usize = 512 << 10;
/// No more guesses are made once they have this many symbols in all, as they soon do if most of a long input is unique.
const MOST_SYMBOLS: usize = 1 << 21;
/// Of the bytes that no repetition has, so many are tried as the start of a field, and of a checksum's span.
const MOST_HEADER_BYTES: usize = 1024;
const MOST_CHECKSUM_STARTS: usize = 96;
/// Only so many of the longest repetitions are tried alone and in pairs.
const MOST_PAIRED: usize = 4;
/// A count may differ from the rounds by this much, since the first record or the last is often special.
const COUNT_SLACK: usize = 2;
/// A unit may have up to this many times the rounds of another that it has to keep pace with.
const HIGHEST_RATE: usize = 4;

/// What the numbers that differ between a unit's copies are taken for.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    /// Those that could be are nested lengths, or offsets of what follows the unit.
    Sizes,
    /// Each keeps its first value and its step.
    Counters,
    /// Each only has to differ, and counts from zero.
    Distinct,
}

/// Returns patterns whose expansions resemble `input`, the likeliest first. It returns none if the input repeats nothing.
pub fn infer(input: &[u8]) -> Vec<Pattern> {
    let head_end = BYTES_AT_EACH_END.min(input.len());
    let tail_start = input.len().saturating_sub(BYTES_AT_EACH_END).max(head_end);
    let input = [&input[..head_end], &input[tail_start..]].concat();
    let readings = readings_of(&input);
    let is_repeated =
        |at: &usize| readings.iter().flatten().any(|it| (it.unit.first.end..it.unit.end).contains(at));
    let wants_checksums = readings.iter().any(|it| !it.is_empty());
    let starts = (0..if wants_checksums { input.len() } else { 0 }).filter(|at| !is_repeated(at));
    let mut checksums = checksums_from(&input, starts.take(MOST_CHECKSUM_STARTS), &[]);
    checksums.retain(|checksum| checksum.is_certain);
    let mut guesses = Guesses::default();
    for repetitions in readings {
        for meaning in [Meaning::Sizes, Meaning::Counters, Meaning::Distinct] {
            add_patterns(&input, &repetitions, meaning, &checksums, &mut guesses);
            if repetitions.iter().all(|repetition| repetition.columns.is_empty()) {
                break;
            }
        }
    }
    guesses.patterns
}

/// The distinct patterns so far.
#[derive(Default)]
struct Guesses {
    patterns: Vec<Pattern>,
    /// The symbols of all that were made, also of those that were made twice.
    symbols: usize,
}

impl Guesses {
    fn add(&mut self, make: impl FnOnce() -> Pattern) {
        if self.symbols < MOST_SYMBOLS {
            let pattern = make();
            self.symbols += pattern.symbols();
            if pattern.grows() && !self.patterns.contains(&pattern) {
                self.patterns.push(pattern);
            }
        }
    }
}

/// Adds patterns with all the repetitions as units, with each of the longest alone, and with each pair of those.
fn add_patterns(
    input: &[u8],
    repetitions: &[Repetition],
    meaning: Meaning,
    checksums: &[FoundChecksum],
    guesses: &mut Guesses,
) {
    let mut longest = Vec::from_iter(0..repetitions.len());
    longest.sort_by_key(|&index| {
        repetitions[index].unit.first.end as isize - repetitions[index].unit.end as isize
    });
    let mut choices = vec![longest.clone()];
    // The other repetitions may be chance, and then have to stay as they are.
    choices.extend((1..longest.len()).map(|count| longest[..count].to_vec()));
    for mut choice in choices.into_iter().filter(|choice| !choice.is_empty()) {
        choice.sort_unstable();
        let chosen = Vec::from_iter(choice.iter().map(|&index| repetitions[index].clone()));
        add_with_fields(input, &in_step(chosen), meaning, checksums, guesses);
    }
    // Or they are needless, and one round of each will do.
    longest.truncate(MOST_PAIRED);
    let with_units = |units: [usize; 2]| {
        let mut pattern = draft_of(input, repetitions, meaning).finish();
        for index in (0..repetitions.len()).filter(|index| !units.contains(index)) {
            let once = std::mem::take(pattern.part_mut(2 * index + 1));
            pattern.part_mut(2 * index).extend(once);
        }
        pattern.tidy()
    };
    for (rank, &first) in longest.iter().enumerate() {
        longest[rank..].iter().for_each(|&second| guesses.add(|| with_units([first, second])));
    }
}

/// Gives the repetitions the same rounds, where one has a few more than the shortest or a multiple of its rounds.
/// The target may insist on that difference.
fn in_step(mut repetitions: Vec<Repetition>) -> Vec<Repetition> {
    let fewest = repetitions.iter().map(|repetition| repetition.rounds).min().unwrap_or(1);
    for Repetition { unit, rounds, columns } in &mut repetitions {
        let rate = *rounds / fewest;
        if columns.is_empty() && rate <= HIGHEST_RATE && *rounds % fewest <= COUNT_SLACK {
            let (start, period) = (unit.first.start, rate * unit.first.len());
            *unit = Unit { first: start..start + period, end: start + fewest * period };
            *rounds = fewest;
        }
    }
    repetitions
}

fn draft_of<'a>(input: &'a [u8], repetitions: &[Repetition], meaning: Meaning) -> Draft<'a> {
    let mut draft = Draft::new(input, repetitions.iter().map(|repetition| repetition.unit.clone()).collect());
    for Repetition { unit, rounds, columns } in repetitions {
        for Column { field, step } in columns {
            let up = Number::counter(field.encoding);
            let may_be_size = meaning == Meaning::Sizes && field.value <= input.len() + SLACK;
            match *step {
                _ if meaning == Meaning::Distinct => draft.replace(field.bytes.clone(), vec![up.into()]),
                ..0 if may_be_size && field.may_cover(unit) => field.tie_as_length(&mut draft),
                ..0 => field.tie(
                    &mut draft,
                    Number::countdown(field.encoding).times(step.saturating_neg()),
                    *rounds,
                ),
                _ if may_be_size && field.value >= unit.end - unit.first.start => field.tie(
                    &mut draft,
                    Number { per_total: unit.first.len() as i32, ..up.times(*step) },
                    *rounds,
                ),
                _ => field.tie(&mut draft, up.times(*step.max(&1)), *rounds),
            }
        }
    }
    draft
}

/// Adds the pattern of some repetitions, and one for each style in which numbers outside them seem to depend on them.
fn add_with_fields(
    input: &[u8],
    repetitions: &[Repetition],
    meaning: Meaning,
    checksums: &[FoundChecksum],
    guesses: &mut Guesses,
) {
    let mut plain = draft_of(input, repetitions, meaning);
    checksums.iter().for_each(|checksum| checksum.tie(&mut plain));
    let is_outside =
        |at: &usize| !repetitions.iter().any(|it| (it.unit.first.start..it.unit.end).contains(at));
    let offsets = Vec::from_iter((0..input.len()).filter(is_outside).take(MOST_HEADER_BYTES));
    let tied = |fields: Vec<Field>| {
        let mut draft = plain.clone();
        fields.iter().for_each(|field| tie_outside(field, repetitions, &mut draft));
        draft.finish()
    };
    fields_at(input, offsets.into_iter()).into_iter().for_each(|fields| guesses.add(|| tied(fields)));
    guesses.add(|| plain.finish());
}

/// Makes a field outside the repetitions a count, a length or a size, if its value fits one.
fn tie_outside(field: &Field, repetitions: &[Repetition], draft: &mut Draft) {
    let slack = if field.looks_like_a_number() { COUNT_SLACK } else { 0 };
    let counter = Number::counter(field.encoding);
    let covers =
        |it: &Repetition| field.may_cover(&it.unit) && field.value >= it.unit.end - it.unit.first.start;
    let is_size_of = |it: &&Repetition| {
        let size = it.unit.end - it.unit.first.start;
        field.bytes.start >= it.unit.end && (size..=it.unit.end + slack).contains(&field.value)
    };
    if let Some(counted) = repetitions.iter().find(|it| it.rounds.abs_diff(field.value) <= slack) {
        field.tie(draft, counter, counted.rounds);
    } else if !field.looks_like_a_number() && field.reach() != draft.input.len() {
        // A printable byte is a length only if it fits exactly.
    } else if repetitions.iter().any(covers) {
        field.tie_as_length(draft);
    } else if let Some(measured) = repetitions.iter().find(is_size_of) {
        field.tie(draft, counter.times(measured.unit.first.len() as i32), measured.rounds);
    }
}

#[cfg(test)]
mod tests {
    use super::super::Algorithm;
    use super::*;
    use proptest::prelude::*;

    /// Whether the family's input for 20 gives a pattern that has its input for 300.
    fn is_inferred(family: impl Fn(usize) -> Vec<u8>) -> bool {
        let wanted = family(300);
        infer(&family(20)).iter().any(|pattern| pattern.expand_to(wanted.len()) == wanted)
    }

    #[test]
    fn numbered_keys_become_a_counter() {
        let input = format!("{{{}}}", (5..300).map(|number| format!("k{number}=v,")).collect::<String>());
        assert!(infer(input.as_bytes()).iter().any(|pattern| pattern.expand(2) == b"{k0=v,k1=v,}"));
    }

    #[test]
    fn each_definition_names_the_one_before_and_the_last_is_used() {
        let definitions = |n| String::from_iter((0..n).map(|i| format!("v{}=v{i}+v{i};", i + 1)));
        assert!(is_inferred(|n| format!("v0=x;{}print v{n}", definitions(n)).into_bytes()));
    }

    #[test]
    fn three_units_keep_their_rates() {
        assert!(is_inferred(
            |n| format!("{}\n{}\n{}", "a".repeat(n + 1), "-".repeat(2 * n), "bc".repeat(n)).into()
        ));
    }

    #[test]
    fn a_table_keeps_its_count_and_its_falling_column() {
        assert!(is_inferred(|n| {
            let rows = (0..n as u32).flat_map(|i| [&b"row"[..], &(n as u32 - i).to_le_bytes()].concat());
            [&b"TABLE"[..], &(n as u32).to_le_bytes(), &Vec::from_iter(rows)].concat()
        }));
    }

    #[test]
    fn a_long_table_of_high_ids_keeps_its_count_and_its_checksum() {
        let file = |n: u32| {
            let rows = (0..n).flat_map(|i| [&b"row"[..], &(0x9000_0000 + i).to_be_bytes()].concat());
            let body = [&n.to_be_bytes()[..], &Vec::from_iter(rows)].concat();
            [&body[..], &Algorithm::Adler32.of(&body).to_be_bytes()].concat()
        };
        assert!(infer(&file(10_000)).iter().any(|pattern| pattern.expand(3) == file(3)));
    }

    #[test]
    fn nested_lengths_are_seen_in_bytes_and_in_digits() {
        let wrap =
            |inner: Vec<u8>, _| [&(inner.len() as u16).to_be_bytes()[..], b"nested record:", &inner].concat();
        assert!(is_inferred(|n| (0..n).fold(b"!".to_vec(), wrap)));
        assert!(is_inferred(|n| (0..n)
            .fold("x".to_owned(), |inner, _| format!("{}:{inner},", inner.len()))
            .into()));
    }

    #[test]
    fn a_chunk_keeps_its_length_and_its_checksum() {
        assert!(is_inferred(|n| {
            let body = format!("DATA{}", "xyz".repeat(n)).into_bytes();
            [&(3 * n as u32).to_be_bytes()[..], &body, &Algorithm::Crc32.of(&body).to_be_bytes()].concat()
        }));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_nested_input_gives_back_its_family(open in "[a-c]{1,4}", close in "[x-z]{1,4}", rounds in 20..90usize) {
            let input = format!("<{}|{}>", open.repeat(rounds), close.repeat(rounds));
            let fits = |pattern: &Pattern| {
                let text = String::from_utf8_lossy(&pattern.expand(240)).into_owned();
                text.starts_with(&format!("<{}", open.repeat(50))) && text.ends_with(&format!("{}>", close.repeat(50)))
            };
            prop_assert!(infer(input.as_bytes()).iter().any(fits));
        }

        #[test]
        fn every_guess_grows(input in "[ab1\0-\x03]{0,200}") {
            prop_assert!(infer(input.as_bytes()).iter().all(Pattern::grows));
        }
    }
}
