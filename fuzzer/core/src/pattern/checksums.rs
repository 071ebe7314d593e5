//! Finds the checksums in an input, by computing those of its stretches and looking for them beside each.

use super::draft::Draft;
use super::mark::{Algorithm, Checksum, Mark};
use super::parts::Symbol;
use std::ops::Range;

/// In an input of up to this length, a checksum's span may start anywhere. In a longer one it has to start within
/// so many bytes that the work stays the same.
const LONGEST_SEARCHED_WHOLE: usize = 384;
const FEWEST_STARTS: usize = 16;
/// A checksum that comes before its span is within this many bytes of it.
const HEADER_BYTES: usize = 16;
/// Some of an input's many short stretches have any small sum by chance.
const SHORTEST_SPAN: usize = 4;
const MOST_CHECKSUMS: usize = 64;

/// A checksum that an input has, and that is right.
#[derive(Clone, Debug, PartialEq)]
pub struct FoundChecksum {
    field: Range<usize>,
    covered: Range<usize>,
    checksum: Checksum,
    /// Whether its value is too large to be there by chance.
    pub(super) is_certain: bool,
}

/// Finds the checksums that follow their span at once, or that come shortly before it.
///
/// One that is too small to be beyond chance is believed if it is among `compared`, the values that the target was
/// seen to compare with themselves, or if it covers the input up to its end.
pub fn checksums_in(input: &[u8], compared: &[u64]) -> Vec<FoundChecksum> {
    checksums_from(input, 0..input.len(), compared)
}

/// The same for the spans that start at some offsets.
pub(super) fn checksums_from(
    input: &[u8],
    starts: impl Iterator<Item = usize> + Clone,
    compared: &[u64],
) -> Vec<FoundChecksum> {
    let most_starts = (LONGEST_SEARCHED_WHOLE.pow(2) / input.len().max(1)).max(FEWEST_STARTS);
    let mut found = Vec::new();
    for algorithm in Algorithm::ALL {
        for start in starts.clone().take(most_starts) {
            let mut sum = algorithm.of_nothing();
            // The two low bytes have to be there in either byte order, and testing for them saves nearly all the work.
            let header = start.saturating_sub(HEADER_BYTES)..start;
            let mut in_header = [false; 256];
            input[header.clone()].iter().for_each(|&byte| in_header[usize::from(byte)] = true);
            for end in start + 1..=input.len() {
                sum = algorithm.add(sum, input[end - 1]);
                let [low, second, ..] = sum.to_le_bytes();
                let after = &input[end..input.len().min(end + 4)];
                let is_after = after.contains(&low) && (after.len() == 1 || after.contains(&second));
                let is_before =
                    in_header[usize::from(low)] && (after.is_empty() || in_header[usize::from(second)]);
                let before = if is_before { header.clone() } else { 0..0 };
                if end - start < SHORTEST_SPAN || (!is_after && before.is_empty()) {
                    continue;
                }
                let fields = before.chain([end]);
                found.extend(
                    fields.filter_map(|at| checksum_at(input, at, start..end, algorithm, sum, compared)),
                );
            }
        }
    }
    // Of the readings of one field, the widest is the least likely to be chance. Inner spans come first.
    found.sort_by_key(|it| (std::cmp::Reverse(it.field.len()), it.covered.len()));
    let mut distinct: Vec<FoundChecksum> = Vec::new();
    for next in found {
        let overlaps =
            |other: &FoundChecksum| other.field.start < next.field.end && next.field.start < other.field.end;
        if distinct.len() < MOST_CHECKSUMS && !distinct.iter().any(overlaps) {
            distinct.push(next);
        }
    }
    distinct
}

/// The checksum that starts at an offset, if `sum` is there and is to be believed.
fn checksum_at(
    input: &[u8],
    at: usize,
    covered: Range<usize>,
    algorithm: Algorithm,
    sum: u32,
    compared: &[u64],
) -> Option<FoundChecksum> {
    let forms = [4, 2, 1].into_iter().flat_map(|width| [(width, true), (width, false)]);
    forms.map(|(width, is_big_endian)| Checksum { algorithm, width, is_big_endian, span: 0 }).find_map(
        |checksum| {
            let field = at..at + usize::from(checksum.width);
            let value = u64::from(sum) & ((1 << (8 * field.len())) - 1);
            let byte = |index: usize| {
                (value >> (8 * if checksum.is_big_endian { field.len() - 1 - index } else { index })) as u8
            };
            let is_there = input.get(field.clone())?.iter().enumerate().all(|(index, &it)| it == byte(index));
            let is_simple = matches!(algorithm, Algorithm::Sum | Algorithm::Xor);
            let is_whole = covered.start <= HEADER_BYTES && covered.end.max(field.end) == input.len();
            let is_believed = (value > u16::MAX.into() && !is_simple)
                || (value > u8::MAX.into() && compared.contains(&value))
                || (is_simple && is_whole && (at == covered.end || field.end == covered.start));
            let is_outside = at == covered.end || field.end <= covered.start;
            (is_there && is_believed && is_outside).then(|| FoundChecksum {
                field,
                covered: covered.clone(),
                checksum,
                is_certain: value > u8::MAX.into(),
            })
        },
    )
}

impl FoundChecksum {
    /// Has each expansion compute it anew, if a unit has it or its span has a part of one.
    pub(super) fn tie(&self, draft: &mut Draft) {
        let Range { start, end } = self.covered;
        let own_unit = draft.units.iter().find(|unit| unit.has(&self.field));
        let is_within_a_unit = own_unit.is_some_and(|unit| unit.has(&self.covered));
        if (own_unit.is_some() && !is_within_a_unit) || !draft.is_free(&self.field) {
            return;
        }
        let span = draft.new_span();
        let [first, last] = [Mark::Start(span), Mark::End(span)].map(Symbol::Mark);
        draft.replace(
            self.field.clone(),
            vec![Symbol::Mark(Mark::Checksum(Checksum { span, ..self.checksum }))],
        );
        if is_within_a_unit {
            draft.insert_before(start, vec![first]);
            draft.insert_after(end, vec![last]);
        } else {
            draft.insert_outside_units(start, first, true);
            draft.insert_outside_units(end, last, false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::draft::Unit;
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_checksum_before_or_after_its_span_is_right_in_every_expansion(
            algorithm in proptest::sample::select(&Algorithm::ALL[..]), is_first in any::<bool>(), unit in "[a-z]{5,9}",
        ) {
            prop_assume!(algorithm != Algorithm::Xor);
            let file = |rounds: usize| {
                let body = format!("<{}>", unit.repeat(rounds)).into_bytes();
                let sum = algorithm.of(&body).to_le_bytes();
                if is_first { [b"HEAD", &sum[..], &body, b"tail"].concat() } else { [b"HEAD", &body[..], &sum, b"tail"].concat() }
            };
            let input = file(1);
            let start = if is_first { 9 } else { 5 };
            let mut draft = Draft::new(&input, vec![Unit::once(start..start + unit.len())]);
            let compared = algorithm.of(&input[start - 1..start + unit.len() + 1]).into();
            checksums_in(&input, &[compared]).iter().filter(|found| found.is_certain).for_each(|found| found.tie(&mut draft));
            prop_assert!(draft.finish().expand(700) == file(700), "{}", draft.finish());
        }
    }
}
