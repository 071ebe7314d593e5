//! A record is a part of an aggregate that one input is kept for: a maximum, a bucket or a bit.

use wayfuzz_protocol::reducer::{MapSpec, Reducer};

pub type EntryId = u64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordId {
    pub key: u32,
    pub part: u32,
}

pub struct Record {
    pub holder: EntryId,
    pub holder_length: u32,
    pub value: u64,
    pub map: u32,
    /// How many waypoints have matched it. The fewer, the rarer.
    pub matches: u32,
    /// The holder wrote it again when it was traced. A comparison that has come to rest does not,
    /// nor does code that runs once in a process. Mutating for their sake would be wasted.
    pub repeats: bool,
}

/// A record that a value has a claim to.
pub struct Part {
    pub part: u32,
    /// What another value has to match.
    pub value: u64,
    /// No earlier run reached it.
    pub is_new: bool,
}

/// The parts of a value that took an aggregate from `before` to `after`.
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
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_holders_of_the_records_alone_rebuild_the_aggregate(values in proptest::collection::vec(1..=255u64, 1..20)) {
            for (reducer, first) in Reducer::BUILT_IN.into_iter().zip([0, 255, 0, 0, 255]) {
                let map = MapSpec { domain: String::new(), name: String::new(), keys: None, reducer, first, width: 1 };
                let (mut aggregate, mut holders) = (first, HashMap::new());
                for &value in &values {
                    let before = std::mem::replace(&mut aggregate, 0);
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
