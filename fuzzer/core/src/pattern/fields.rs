//! Finds the numbers in an input that may be counts, lengths or offsets, and makes them follow a pattern's rounds.

use super::draft::{Draft, Unit};
use super::encoding::Encoding::{self, *};
use super::mark::{Mark, Number};
use super::parts::Symbol;
use std::ops::Range;

/// A length may count this many bytes more or fewer than lie between its field and the end of what it measures:
/// the field itself, a type, a trailer.
pub(super) const SLACK: usize = 16;

/// The encodings that go together in one format, the widest first. A field of 64 bits is taken for one of 32 and
/// some zeros, which no input can tell from it.
pub(super) const STYLES: [&[Encoding]; 7] = [
    &[BigEndian(4), BigEndian(3), BigEndian(2), BigEndian(1)],
    &[LittleEndian(4), LittleEndian(3), LittleEndian(2), LittleEndian(1)],
    &[Decimal],
    &[Hex],
    &[Leb128],
    &[Vlq],
    &[Ber],
];

/// A number in an input.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// Where it is.
    pub bytes: Range<usize>,
    /// How it is written.
    pub encoding: Encoding,
    /// Its value.
    pub value: usize,
}

/// The numbers of an input that are from 1 to about its length. There is one list for each style of encoding that
/// has any, and its fields are in order. They may overlap.
pub fn fields_in(input: &[u8]) -> Vec<Vec<Field>> {
    fields_at(input, 0..input.len())
}

/// The same for those that start at some offsets.
pub(crate) fn fields_at(input: &[u8], offsets: impl Iterator<Item = usize> + Clone) -> Vec<Vec<Field>> {
    let in_style = |style: &[Encoding]| {
        let mut fields: Vec<Field> = Vec::new();
        for at in offsets.clone() {
            let Some(field) = style.iter().find_map(|&encoding| field_at(input, at, encoding)) else {
                continue;
            };
            // A narrower reading of the same number adds nothing.
            if fields.last().is_none_or(|last| last.bytes.end < field.bytes.end) {
                fields.push(field);
            }
        }
        fields
    };
    STYLES.into_iter().map(in_style).filter(|fields| !fields.is_empty()).collect()
}

fn field_at(input: &[u8], at: usize, encoding: Encoding) -> Option<Field> {
    let follows_a_digit = input[..at].last().is_some_and(|byte| match encoding {
        Decimal => byte.is_ascii_digit(),
        Hex => byte.is_ascii_hexdigit(),
        _ => false,
    });
    // Zeros that pad a number stay literal bytes.
    if follows_a_digit && input[at - 1] != b'0' {
        return None;
    }
    let (value, width) = encoding.read(&input[at..input.len().min(at + SLACK)])?;
    let is_plausible = (1..=(input.len() + SLACK) as u64).contains(&value);
    is_plausible.then(|| Field { bytes: at..at + width, encoding, value: value as usize })
}

impl Field {
    /// Whether its spelling alone says that it is a number. One printable byte may be anything.
    pub fn looks_like_a_number(&self) -> bool {
        self.encoding == Decimal
            || (self.bytes.len() > 1 && self.encoding != Hex)
            || self.value < usize::from(b'\t')
    }

    /// The offset of the byte that has its lowest bits.
    pub fn low_byte(&self) -> usize {
        if matches!(self.encoding, LittleEndian(_) | Leb128) { self.bytes.start } else { self.bytes.end - 1 }
    }

    /// Where what it measures ends, give or take [`SLACK`], if it is a length.
    pub(super) fn reach(&self) -> usize {
        self.bytes.end + self.value
    }

    /// Whether, as a length, it counts the unit's last byte, and starts before the unit or in it.
    pub(super) fn may_cover(&self, unit: &Unit) -> bool {
        let slack = if unit.has(&self.bytes) { 0 } else { self.bytes.len().max(SLACK / 4) };
        self.bytes.end <= unit.first.end && self.reach() + slack >= unit.end
    }

    /// Replaces it with a number, whose constant is chosen so that the field keeps its value in round 0 of `rounds`.
    /// Outside the units, the counter is `rounds` too.
    pub(super) fn tie(&self, draft: &mut Draft, number: Number, rounds: usize) {
        let is_in_a_unit = draft.units.iter().any(|unit| unit.has(&self.bytes));
        let constant = self.value as i128 - number.at(if is_in_a_unit { 0 } else { rounds }, rounds);
        let number = Number { encoding: self.encoding, ..number }.plus(constant as i32);
        draft.replace(self.bytes.clone(), vec![number.into()]);
    }

    /// Replaces it with a length that grows with the units that it covers. If it is in a unit itself, each copy
    /// of that then lies inside the one before.
    pub(super) fn tie_as_length(&self, draft: &mut Draft) {
        let Some(last) = draft.units.iter().rfind(|unit| self.may_cover(unit)).cloned() else { return };
        if !draft.is_free(&self.bytes) {
            return;
        }
        let span = draft.new_span();
        let mark = Symbol::Mark(Mark::End(span));
        let is_in_a_unit = draft.units.iter().any(|unit| unit.has(&self.bytes));
        let is_closer = |unit: &&Unit| {
            unit.first.start >= self.bytes.end
                && (unit.first.start..unit.end + SLACK).contains(&(self.reach() + SLACK / 4))
        };
        let end = match draft.units.iter().find(is_closer).cloned() {
            // The outermost copy of the field pairs with the last copy of the unit that closes it.
            Some(closer) if is_in_a_unit => {
                draft.insert_before(closer.first.start, vec![mark]);
                closer.end - closer.first.len()
            }
            _ if self.reach() + SLACK >= draft.input.len()
                && last.end == draft.units[draft.units.len() - 1].end =>
            {
                draft.input.len()
            }
            _ => {
                let next = draft.units.iter().map(|unit| unit.first.start).find(|&start| start >= last.end);
                let end = self.reach().clamp(last.end, next.unwrap_or(draft.input.len()));
                draft.insert_outside_units(end, mark, false)
            }
        };
        let constant = self.reach() as i64 - end as i64;
        draft.replace(
            self.bytes.clone(),
            vec![Number::length(self.encoding, span).plus(constant as i32).into()],
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_field_is_read_as_wide_as_its_zeros_allow() {
        let values = |fields: &Vec<Field>| {
            Vec::from_iter(fields.iter().map(|it| (it.encoding, it.bytes.start, it.value)))
        };
        let styles = fields_in(b"\xff\0\0\0\x05\xff12\xff");
        assert_eq!(values(&styles[0]), [(BigEndian(4), 1, 5)]);
        assert_eq!(values(&styles[1]), [(LittleEndian(1), 4, 5)]);
        assert_eq!(values(&styles[2]), [(Decimal, 6, 12)]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_length_keeps_its_value_in_one_round(input in proptest::collection::vec(0..24u8, 8..40), start in 0..6usize, gap in 0..3usize) {
            let units = vec![Unit::once(start..start + 1), Unit::once(start + 1 + gap..8.max(start + 2 + gap).min(input.len()))];
            prop_assume!(!units[1].first.is_empty());
            for field in fields_in(&input).concat() {
                let mut draft = Draft::new(&input, units.clone());
                field.tie_as_length(&mut draft);
                prop_assert_eq!(draft.finish().expand(1), &input[..], "{}", draft.finish());
            }
        }
    }
}
