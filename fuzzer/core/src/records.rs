//! A record is a part of an aggregate that one input is kept for: a maximum, a bucket or a bit.

use wayfuzz_protocol::reducer::{MapSpec, Reducer};

/// The number of a corpus entry. Later entries have greater numbers.
pub type EntryId = u64;

/// The name of a record.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordId {
    /// The key whose aggregate the record is a part of.
    pub key: u32,
    /// Which bucket or bit it is. A maximum or a minimum has only part 0.
    pub part: u32,
}

/// A record, with the entry that is kept for it.
pub struct Record {
    /// The entry that holds it.
    pub holder: EntryId,
    /// The length of the holder's input. A shorter input that matches the record takes it over.
    pub holder_length: u32,
    /// The value that another run has to match.
    pub value: u64,
    /// The number of the key's map.
    pub map: u32,
    /// How many waypoints have matched it. The fewer, the rarer it is.
    pub matches: u32,
    /// Whether the holder wrote it again when it was calibrated. A solved comparison does not, nor does
    /// code that runs once in a process. Mutating for the sake of such a record would be wasted.
    pub repeats: bool,
}

/// A record that a written value sets or matches.
pub struct Part {
    /// Which bucket or bit it is, as in `RecordId`.
    pub part: u32,
    /// The value that another run has to match.
    pub value: u64,
    /// Whether no earlier run reached it.
    pub is_new: bool,
}

/// Visits the records that a value sets or matches, given that it took an aggregate from `before` to `after`.
#[inline]
pub fn for_each_part(map: &MapSpec, value: u64, before: u64, after: u64, mut visit: impl FnMut(Part)) {
    let moved = before ^ after;
    let (mut bits, flip) = match map.reducer {
        Reducer::Max | Reducer::Min => return visit(Part { part: 0, value, is_new: moved != 0 }),
        Reducer::LogBucket => return visit(Part { part: value.max(1).ilog2(), value, is_new: moved != 0 }),
        // We cannot tell which values still count, so each one that moved the aggregate is a record.
        Reducer::Custom => {
            return visit(Part { part: (value ^ value >> 32) as u32, value, is_new: moved != 0 });
        }
        Reducer::BitUnion => (value, 0),
        Reducer::BitIntersect => (value ^ map.largest(), map.largest()),
    };
    while bits != 0 {
        let part = bits.trailing_zeros();
        visit(Part { part, value: 1 << part ^ flip, is_new: moved >> part & 1 != 0 });
        bits &= bits - 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::HashMap;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_holders_of_the_records_alone_rebuild_the_aggregate(values in proptest::collection::vec(1..=255u64, 1..20)) {
            for (reducer, first) in Reducer::BUILT_IN.into_iter().zip([0, 255, 0, 0, 255]) {
                let map = MapSpec { domain: String::new(), name: String::new(), keys: None, reducer, first, width: 1 };
                let mut aggregate = first;
                let mut holders = HashMap::new();
                for &value in &values {
                    let before = aggregate;
                    aggregate = reducer.reduce(before, value);
                    for_each_part(&map, value, before, aggregate, |part| {
                        assert!(reducer.matches(value, part.value));
                        if part.is_new {
                            holders.insert(part.part, value);
                        }
                    });
                }
                prop_assert_eq!(holders.values().fold(first, |sum, &value| reducer.reduce(sum, value)), aggregate);
            }
        }
    }
}
