//! The passing inputs that are most like the failing one.

use super::hex::hex;
use serde::Serialize;

/// How many candidates are kept, in case the best do not pass in a fresh process.
const CANDIDATES: usize = 8;

/// A passing input, as one replacement in the failing one.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Nearest {
    /// Where the two inputs start to differ.
    pub offset: usize,
    /// The bytes that the failing input has there.
    #[serde(serialize_with = "hex")]
    pub old: Vec<u8>,
    /// The bytes that the passing input has in their place.
    #[serde(serialize_with = "hex")]
    pub new: Vec<u8>,
    /// The whole passing input.
    #[serde(serialize_with = "hex")]
    pub input: Vec<u8>,
}

/// The nearest passing inputs so far, the best first.
#[derive(Default)]
pub struct Candidates(Vec<((usize, usize), Nearest)>);

impl Candidates {
    /// Considers a passing input. Of two that replace as many bytes, the one whose run differs at fewer keys is nearer.
    pub fn offer(&mut self, failing: &[u8], passing: &[u8], differing_keys: usize) {
        let offset = failing.iter().zip(passing).take_while(|(a, b)| a == b).count();
        let (old, new) = (&failing[offset..], &passing[offset..]);
        let same_end = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
        let (old, new) = (&old[..old.len() - same_end], &new[..new.len() - same_end]);
        let distance = (old.len().max(new.len()), differing_keys);
        let place = self.0.partition_point(|(other, _)| *other <= distance);
        if place < CANDIDATES {
            let nearest = Nearest { offset, old: old.to_vec(), new: new.to_vec(), input: passing.to_vec() };
            self.0.insert(place, (distance, nearest));
            self.0.truncate(CANDIDATES);
        }
    }

    /// Where each differs from the failing input.
    pub fn offsets(&self) -> Vec<usize> {
        self.0.iter().map(|(_, nearest)| nearest.offset).collect()
    }

    /// Removes them all, and returns them in order.
    pub fn take(&mut self) -> Vec<Nearest> {
        self.0.drain(..).map(|(_, nearest)| nearest).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    #[test]
    fn fewer_bytes_count_first_and_then_fewer_keys() {
        let mut candidates = Candidates::default();
        for (passing, keys) in [("xbcx", 1), ("abxd", 9), ("acd", 5)] {
            candidates.offer(b"abcd", passing.as_bytes(), keys);
        }
        let inputs: Vec<_> = candidates.take().into_iter().map(|nearest| nearest.input).collect();
        assert_eq!(inputs, [&b"acd"[..], b"abxd", b"xbcx"]);
    }

    proptest! {
        #![proptest_config(wayfuzz_core::testing::seeded())]

        #[test]
        fn the_replacement_makes_the_passing_input(failing in vec(0..3u8, 0..8), passing in vec(0..3u8, 0..8)) {
            let mut candidates = Candidates::default();
            candidates.offer(&failing, &passing, 0);
            let Nearest { offset, old, new, .. } = candidates.take().remove(0);
            prop_assert_eq!([&failing[..offset], &new, &failing[offset + old.len()..]].concat(), passing);
        }
    }
}
