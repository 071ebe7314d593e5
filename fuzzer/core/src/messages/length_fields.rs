//! Changes a message, and keeps the lengths in it true. A server drops a message with a wrong length unread.

use crate::mutate::Random;
use crate::pattern::{Field, fields_at};
use std::cmp::Reverse;
use std::ops::Range;

/// A message's own length is looked for in so many of its first bytes, and the lengths of its parts in so many.
const HEADER_BYTES: usize = 16;
const SEARCHED_BYTES: usize = 96;

/// A part of a message, and the fields before it that seem to count its bytes.
pub struct CountedPart {
    bytes: Range<usize>,
    /// They are in order, and do not overlap.
    fields: Vec<Field>,
}

impl CountedPart {
    /// Chooses what follows the message's own length, or else bytes that have their number just before them.
    pub fn choose(message: &[u8], random: &mut Random) -> Option<CountedPart> {
        let mut fields = fields_at(message, 0..message.len().min(SEARCHED_BYTES)).concat();
        let own = own_length(message, &fields);
        let start = own.as_ref().map_or(0, |field| field.bytes.end);
        fields.retain(|it| it.bytes.start >= start && it.bytes.end + it.value <= message.len());
        match random.pick(&fields) {
            Some(inner) if own.is_none() || random.one_in(2) => Some(CountedPart {
                bytes: inner.bytes.end..inner.bytes.end + inner.value,
                fields: own.into_iter().chain([inner.clone()]).collect(),
            }),
            _ => Some(CountedPart { bytes: start..message.len(), fields: vec![own?] }),
        }
    }

    /// Its bytes in the message that it was chosen from.
    pub fn of<'a>(&self, message: &'a [u8]) -> &'a [u8] {
        &message[self.bytes.clone()]
    }

    /// The same from its innermost length field on.
    pub fn with_its_length<'a>(&self, message: &'a [u8]) -> &'a [u8] {
        &message[self.fields.last().map_or(self.bytes.start, |field| field.bytes.start)..self.bytes.end]
    }

    /// Puts other bytes in its place.
    pub fn replace(self, message: &mut Vec<u8>, new: &[u8]) {
        let old_length = message.len();
        message.splice(self.bytes, new.iter().copied());
        for field in self.fields.into_iter().rev() {
            let value = (field.value + message.len()).saturating_sub(old_length);
            message.splice(field.bytes, field.encoding.bytes_of(value as u64));
        }
    }
}

/// The field that counts all bytes after it, or all of the message, or all after the rest of a header.
fn own_length(message: &[u8], fields: &[Field]) -> Option<Field> {
    let rank = |field: &Field| {
        let uncounted =
            message.len().checked_sub(field.value).filter(|_| field.bytes.start < HEADER_BYTES)?;
        let is_exact = uncounted == field.bytes.end || uncounted == 0;
        let is_plausible = is_exact || (field.bytes.len() > 1 && uncounted <= HEADER_BYTES);
        is_plausible.then_some((!is_exact, field.bytes.start, Reverse(field.bytes.len())))
    };
    fields.iter().filter_map(|field| Some((rank(field)?, field))).min_by_key(|it| it.0).map(|it| it.1.clone())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::BTreeSet;

    fn with_part_replaced(message: &[u8], new: &[u8], seed: u64) -> Option<Vec<u8>> {
        let mut changed = message.to_vec();
        CountedPart::choose(message, &mut Random::new(seed))?.replace(&mut changed, new);
        Some(changed)
    }

    #[test]
    fn the_lengths_around_a_changed_part_stay_true() {
        let made = |message: &[u8]| {
            BTreeSet::from_iter((0..50).flat_map(|it| with_part_replaced(message, b"longer", it)))
        };
        assert_eq!(
            made(b"T\x07\x00\x03one!!"),
            [b"T\x06longer".into(), b"T\x0a\x00\x06longer!!".into()].into()
        );
        assert!(made(b"\x08\x00\x00\x00body").contains(&b"\x0a\x00\x00\x00longer"[..]));
        assert!(made(b"USER anna").is_empty());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_part_that_is_put_back_changes_nothing(message in proptest::collection::vec(0..60u8, 0..60), seed: u64) {
            if let Some(part) = CountedPart::choose(&message, &mut Random::new(seed)) {
                prop_assert_eq!(with_part_replaced(&message, part.of(&message), seed), Some(message));
            }
        }
    }
}
