//! Reducers, and the declaration of a map.

use alloc::{format, string::String};
use serde::{Deserialize, Serialize};

/// The function that folds each run's value into a key's aggregate. The numbers are those of
/// `<wayfuzz.h>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reducer {
    /// Keeps the largest value.
    Max = 0,
    /// Keeps the smallest value.
    Min = 1,
    /// Keeps a bit for each power of two that a value has been rounded down to, much like AFL's hit
    /// counts.
    LogBucket = 2,
    /// Keeps the bits that any value has had.
    BitUnion = 3,
    /// Keeps the bits that every value has had.
    BitIntersect = 4,
    /// A function in the target, which the engine cannot call.
    #[doc(hidden)]
    Custom = 5,
}

// Users of the library name reducers, and need none of this.
#[doc(hidden)]
impl Reducer {
    /// All reducers but `Custom`, in the order of their numbers.
    pub const BUILT_IN: [Reducer; 5] =
        [Self::Max, Self::Min, Self::LogBucket, Self::BitUnion, Self::BitIntersect];

    /// Returns the aggregate after a run that wrote `value`. For `Custom`, `value` is the aggregate that
    /// the target's function returned.
    #[inline]
    pub fn reduce(self, aggregate: u64, value: u64) -> u64 {
        match self {
            Self::Max => aggregate.max(value),
            Self::Min => aggregate.min(value),
            Self::LogBucket => aggregate | value.checked_ilog2().map_or(0, |bucket| 1 << bucket),
            Self::BitUnion => aggregate | value,
            Self::BitIntersect => aggregate & value,
            Self::Custom => value,
        }
    }

    /// Whether a written zero differs from no write. Each value is then followed in its cell by a mark of
    /// the same width, which a write sets.
    #[inline]
    pub fn marks_writes(self) -> bool {
        matches!(self, Self::Min | Self::BitIntersect | Self::Custom)
    }

    /// Whether a run that wrote `value` adds to the aggregate all that a run that wrote `record` does.
    #[inline]
    pub fn matches(self, value: u64, record: u64) -> bool {
        match self {
            Self::Max => value >= record,
            Self::Min => value <= record,
            Self::LogBucket => value.checked_ilog2() == record.checked_ilog2(),
            Self::BitUnion => record & !value == 0,
            Self::BitIntersect => value & !record == 0,
            Self::Custom => value == record,
        }
    }

    /// Whether it moves an aggregate only downwards.
    #[inline]
    pub fn seeks_less(self) -> bool {
        matches!(self, Self::Min | Self::BitIntersect)
    }

    /// The name that users see.
    pub fn name(self) -> &'static str {
        ["max", "min", "log_bucket", "bit_union", "bit_intersect", "custom"][self as usize]
    }
}

/// The declaration of a map, as `DSF_NEW` gives it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MapSpec {
    pub domain: String,
    pub name: String,
    /// The number of integer keys, or `None` for a map with a key for each site.
    pub keys: Option<u32>,
    pub reducer: Reducer,
    /// Each key's aggregate before any run.
    pub first: u64,
    /// The number of bytes in a value: 1, 2, 4 or 8.
    pub width: u8,
}

impl MapSpec {
    /// The name by which users know the map, which is `DOMAIN.MAP`.
    pub fn full_name(&self) -> String {
        format!("{}.{}", self.domain, self.name)
    }

    /// Whether a value is past a limit, in the direction that the reducer seeks.
    pub fn is_past(&self, value: u64, limit: u64) -> bool {
        if self.reducer.seeks_less() { value < limit } else { value > limit }
    }

    /// Refuses a limit that no value of the map can be past.
    pub fn check_limit(&self, limit: u64) -> Result<(), String> {
        let (name, largest) = (self.full_name(), self.largest());
        match self.reducer.seeks_less() {
            true if limit == 0 => {
                Err(format!("{name} seeks small values, and none is below the limit 0: give a higher limit"))
            }
            false if limit >= largest => Err(format!(
                "the values of {name} stop at {largest}, so none is past the limit {limit}: give a lower limit, or the map more bits"
            )),
            _ => Ok(()),
        }
    }

    /// The number of bytes from one cell to the next.
    #[inline]
    pub fn stride(&self) -> usize {
        usize::from(self.width) << u8::from(self.reducer.marks_writes())
    }

    /// The largest value that a cell can hold.
    #[inline]
    pub fn largest(&self) -> u64 {
        u64::MAX >> (64 - 8 * u32::from(self.width))
    }

    /// Returns the value in a cell of `stride` bytes, if the run wrote one.
    #[inline]
    pub fn written(&self, cell: &[u8]) -> Option<u64> {
        let (value, mark) = cell.split_at(self.width.into());
        let value = read_value(value);
        let is_marked = mark.first().is_some_and(|&mark| mark != 0);
        if value != 0 || is_marked { Some(value) } else { None }
    }
}

/// Reads a cell or an aggregate of 1, 2, 4 or 8 bytes.
#[inline]
pub fn read_value(bytes: &[u8]) -> u64 {
    match *bytes {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes.try_into().map_or(0, u64::from_le_bytes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn value() -> impl Strategy<Value = u64> {
        (any::<u64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn reducers_are_idempotent_and_ignore_order(start in value(), a in value(), b in value()) {
            for reducer in Reducer::BUILT_IN {
                let once = reducer.reduce(start, a);
                prop_assert_eq!(reducer.reduce(once, a), once);
                prop_assert_eq!(reducer.reduce(once, b), reducer.reduce(reducer.reduce(start, b), a));
            }
        }

        #[test]
        fn a_value_that_matches_a_record_makes_it_redundant(start in value(), a in 0..16u64, b in 0..16u64) {
            for reducer in Reducer::BUILT_IN.into_iter().filter(|reducer| reducer.matches(a, b)) {
                let aggregate = reducer.reduce(start, a);
                prop_assert_eq!(reducer.reduce(aggregate, b), aggregate);
            }
        }
    }

    #[test]
    fn log_buckets_are_the_floor_of_log_two() {
        let buckets = [0, 1, 2, 3, 4, 255, u64::MAX].map(|value| Reducer::LogBucket.reduce(0, value));
        assert_eq!(buckets, [0, 1, 2, 2, 4, 128, 1 << 63]);
    }
}
