//! Makes patterns that repeat or nest a record of an input, and keep the input's lengths, counts and checksums right.
//!
//! What each field means is a guess. Most guesses are wrong, and the target shows which are right by doing more work.

use super::checksums::FoundChecksum;
use super::draft::{Draft, Unit};
use super::encoding::Encoding;
use super::fields::Field;
use super::mark::Number;
use super::parts::Pattern;
use crate::mutate::Random;
use std::ops::Range;

/// The numbers of bytes, such as a type's, that a record may have before its field. A number is as likely as it is
/// frequent here.
const LEADS: [usize; 12] = [0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 4, 4];
/// The same for those that a header has after its length, or that a record has beyond what its length counts.
const TRAILS: [usize; 12] = [0, 0, 0, 0, 1, 1, 2, 3, 4, 4, 4, 8];
/// A record may end where the field this many after its own begins.
const MOST_FIELDS_PER_RECORD: usize = 4;
/// The length of the longest unit that is any slice.
const LONGEST_SLICE: usize = 32;
/// One pattern in this many has a second unit.
const SECOND_UNIT_ONE_IN: usize = 3;
/// A field that looks like a number and covers a unit is left alone one time in this many.
const IGNORED_LENGTH_ONE_IN: usize = 6;

/// What is known of an input's numbers.
pub struct Layout {
    /// The input.
    pub input: Vec<u8>,
    /// The fields that may be counts, lengths or offsets: a list for each style of encoding, and none is empty.
    pub styles: Vec<Vec<Field>>,
    /// Its checksums.
    pub checksums: Vec<FoundChecksum>,
}

/// Returns a random pattern whose expansion for one round is the input.
pub fn repeat_record(layout: &Layout, random: &mut Random) -> Pattern {
    let fields = choose_style(&layout.styles, random);
    let length = layout.input.len();
    let mut units = vec![choose_record(fields, length, random)];
    if random.one_in(SECOND_UNIT_ONE_IN) {
        let second = match fields.iter().find(|field| units[0].contains(&field.bytes.start)) {
            Some(field) if random.one_in(2) => choose_closer(field, length, random),
            _ => choose_record(fields, length, random),
        };
        if second.start >= units[0].end || second.end <= units[0].start {
            units.push(second);
        }
    }
    units.retain(|unit| !unit.is_empty());
    units.sort_by_key(|unit| unit.start);
    let mut draft = Draft::new(&layout.input, units.into_iter().map(Unit::once).collect());
    for checksum in &layout.checksums {
        if checksum.is_certain || random.one_in(2) {
            checksum.tie(&mut draft);
        }
    }
    let is_in_a_unit = |field: &&Field| draft.units.iter().any(|unit| unit.has(&field.bytes));
    let (inside, outside): (Vec<_>, Vec<_>) = fields.iter().partition(is_in_a_unit);
    tie_outside(&outside, &mut draft, random);
    tie_inside(&inside, &mut draft, random);
    draft.finish()
}

/// Chooses a style. Of two that are drawn, that in which more bytes look like numbers is likelier to be the format's.
fn choose_style<'a>(styles: &'a [Vec<Field>], random: &mut Random) -> &'a [Field] {
    let evidence = |fields: &&Vec<Field>| -> usize {
        fields.iter().filter(|field| field.looks_like_a_number()).map(|field| field.bytes.len()).sum()
    };
    let drawn = [random.pick(styles), random.pick(styles)];
    drawn.into_iter().flatten().max_by_key(evidence).map_or(&[], Vec::as_slice)
}

/// The index of a random field, which is most often one that looks like a number.
fn choose_field(fields: &[&Field], random: &mut Random) -> Option<usize> {
    let drawn = [(); 3].map(|()| random.below(fields.len()));
    let is_likely = |&index: &usize| fields.get(index).is_some_and(|field| field.looks_like_a_number());
    drawn.into_iter().find(is_likely).or((!fields.is_empty()).then_some(drawn[0]))
}

fn choose_record(fields: &[Field], length: usize, random: &mut Random) -> Range<usize> {
    let any_start = random.below(length);
    let any_slice = any_start..length.min(any_start + random.length(LONGEST_SLICE));
    let Some(index) = choose_field(&Vec::from_iter(fields), random) else { return any_slice };
    let field = &fields[index];
    let lead = LEADS[random.below(LEADS.len())].min(field.bytes.start);
    let trail = TRAILS[random.below(TRAILS.len())];
    let later = fields.get(index + random.length(MOST_FIELDS_PER_RECORD));
    let start = field.bytes.start - lead;
    let end = match (random.below(8), later) {
        // The next record of a table, or the header of the first one inside, has its field in the same place.
        (0..=2, Some(later)) => later.bytes.start - lead,
        // A header alone.
        (0..=3, _) => field.bytes.end + trail,
        // A whole record, whose length counts what follows it, or the header too.
        (4, _) => field.reach() + trail,
        (5, _) => start + field.value,
        _ => return any_slice,
    };
    start..end.clamp(start, length)
}

/// Chooses the bytes that end what a length measures, or that follow that.
fn choose_closer(field: &Field, length: usize, random: &mut Random) -> Range<usize> {
    let width = 1 + TRAILS[random.below(TRAILS.len())];
    let start = (field.reach() + random.below(2)).saturating_sub(random.below(2) * width).min(length);
    start..length.min(start + width)
}

/// Makes some of the fields outside the units lengths, counts and offsets.
fn tie_outside(fields: &[&Field], draft: &mut Draft, random: &mut Random) {
    let Some(unit) = random.pick(&draft.units).cloned() else { return };
    let counter = Number::counter(Encoding::Decimal);
    // A count cannot be of more records than the input has room for.
    let mut counts = fields.to_vec();
    counts.retain(|field| field.value <= 1 + draft.input.len() / unit.first.len());
    for _ in 0..[0, 0, 1, 1, 1, 2][random.below(6)] {
        choose_field(&counts, random).inspect(|&index| counts[index].tie(draft, counter, 1));
    }
    let added_bytes: usize = draft.units.iter().map(|unit| unit.first.len()).sum();
    // A field after the units may give their size, or the offset of what follows them.
    let mut trailers = fields.to_vec();
    trailers.retain(|field| field.bytes.start >= unit.end && field.value >= unit.first.len());
    for _ in 0..[0, 0, 0, 1, 2][random.below(5)] {
        let offset = counter.times(added_bytes as i32);
        choose_field(&trailers, random).inspect(|&index| trailers[index].tie(draft, offset, 1));
    }
    let mut lengths = fields.to_vec();
    lengths.retain(|field| draft.units.iter().any(|unit| field.may_cover(unit)));
    let doubtful = if random.one_in(2) { random.pick(&lengths).copied() } else { None };
    for field in lengths {
        let is_likely = field.looks_like_a_number() || field.reach() == draft.input.len();
        if doubtful == Some(field) || (is_likely && !random.one_in(IGNORED_LENGTH_ONE_IN)) {
            field.tie_as_length(draft);
        }
    }
}

/// Makes some of the fields in the units nested lengths, or counters.
fn tie_inside(fields: &[&Field], draft: &mut Draft, random: &mut Random) {
    let Some(chosen) = choose_field(fields, random).map(|index| fields[index]) else { return };
    let record_bytes =
        draft.units.iter().find(|unit| unit.has(&chosen.bytes)).map_or(1, |unit| unit.first.len());
    let step = if random.one_in(3) { record_bytes as i32 } else { 1 };
    let [up, down] = [Number::counter, Number::countdown].map(|number| number(Encoding::Decimal).times(step));
    // An offset in a table also moves as the table gets longer.
    let offset = Number { per_total: record_bytes as i32, ..up };
    let role = [None, None, None, Some(up), Some(up), Some(down), Some(offset)][random.below(7)];
    // A record's id and those of its children count up together, and so do the lengths of nested headers.
    let together = random.below(4);
    for &field in fields {
        let is_tied = match together {
            0 => field.looks_like_a_number(),
            1 => field.value == chosen.value,
            _ => field == chosen,
        };
        match role {
            Some(number) if is_tied => field.tie(draft, number, 1),
            None if is_tied && together < 3 => field.tie_as_length(draft),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{checksums_in, fields_in};
    use super::*;
    use proptest::prelude::*;

    fn layout_of(input: &[u8]) -> Layout {
        Layout { input: input.to_vec(), styles: fields_in(input), checksums: checksums_in(input, &[]) }
    }

    /// Whether some guess from the family's input for 1 has an expansion that is its input for 300.
    fn is_guessed(family: impl Fn(usize) -> Vec<u8>) -> bool {
        let (layout, wanted) = (layout_of(&family(1)), family(300));
        let random = &mut Random::new(1);
        (0..20_000).any(|_| repeat_record(&layout, random).expand(300) == wanted)
    }

    #[test]
    fn headers_are_nested_in_each_encoding_of_their_length() {
        for encoding in [Encoding::BigEndian(4), Encoding::LittleEndian(2), Encoding::Leb128, Encoding::Ber] {
            let wrap =
                |inner: Vec<u8>, _| [&b"\xf0"[..], &encoding.bytes_of(inner.len() as u64), &inner].concat();
            assert!(is_guessed(|depth| (0..depth).fold(b"\xfe\xfe".to_vec(), wrap)), "{encoding}");
        }
    }

    #[test]
    fn lengths_in_digits_are_nested_with_their_closers() {
        let wrap = |inner: String, _| format!("{}:{inner},", inner.len());
        assert!(is_guessed(|depth| (0..depth).fold("xyz".to_owned(), wrap).into_bytes()));
    }

    #[test]
    fn a_table_keeps_its_size_its_count_and_its_checksum() {
        assert!(is_guessed(|rows| {
            let table = Vec::from_iter(
                (1..=rows as u16).flat_map(|id| [&b"\xf1\xf2"[..], &id.to_le_bytes()].concat()),
            );
            let body = [&b"\xfe"[..], &(rows as u16).to_le_bytes(), &table].concat();
            let sum = super::super::Algorithm::Crc32.of(&body).to_le_bytes();
            [&b"\xfd"[..], &(body.len() as u32).to_le_bytes(), &body, &sum].concat()
        }));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn one_round_gives_the_input_back(input in proptest::collection::vec(0..40u8, 1..40), seed in any::<u64>()) {
            let layout = Layout { checksums: Vec::new(), ..layout_of(&input) };
            let random = &mut Random::new(seed);
            for pattern in (0..20).map(|_| repeat_record(&layout, random)) {
                prop_assert_eq!(pattern.expand(1), &input[..], "{}", pattern);
            }
        }
    }
}
