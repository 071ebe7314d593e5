//! Inputs laid end to end, in the engine's own memory.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use wayfuzz_protocol::channel::{BASE_START, DELTA_OFFSET_BYTES, MAX_BATCH, MAX_INPUT};

/// A batch that fits in the second-level cache is still there when the target reads it.
const ENOUGH_BYTES: usize = 256 << 10;

/// A list of inputs that are run together, so that an executor is called once for many runs.
#[derive(Default)]
pub struct Batch {
    /// It is longer than what is in use, so that an input can be built in place.
    data: Vec<u8>,
    /// Where each input ends in `data`.
    ends: Vec<usize>,
    used: usize,
    /// If this is set, each item is a delta of it, and only `whole_input` gives the input that the item stands for.
    /// No executor gets such a batch unless it `takes_deltas`.
    base: Option<Arc<[u8]>>,
}

impl Batch {
    /// A batch of one input.
    pub fn of(input: &[u8]) -> Batch {
        Batch { data: input.to_vec(), ends: vec![input.len()], used: input.len(), base: None }
    }

    /// Removes all inputs, and keeps the memory for the next ones.
    pub fn clear(&mut self) {
        self.ends.clear();
        self.used = 0;
        self.base = None;
    }

    /// Removes all inputs, and makes it a batch of deltas of this one, which must fit in half the channel.
    #[doc(hidden)]
    pub fn start_deltas(&mut self, input: &Arc<[u8]>) {
        assert!((1..=MAX_INPUT - BASE_START).contains(&input.len()));
        self.clear();
        self.base = Some(input.clone());
    }

    /// Its base, if it is a batch of deltas.
    #[doc(hidden)]
    pub fn base(&self) -> Option<&Arc<[u8]>> {
        self.base.as_ref()
    }

    /// Adds a delta of some bytes of the input. `build` gets room for as many, and returns how many of them it has
    /// written. Any others stay as they are in the input.
    #[doc(hidden)]
    #[inline]
    pub fn push_delta(&mut self, bytes: Range<usize>, build: impl FnOnce(&mut [u8]) -> usize) {
        assert!(self.base.as_ref().is_some_and(|input| bytes.end <= input.len()));
        self.push_with(DELTA_OFFSET_BYTES + bytes.len(), |room| {
            let (offset, room) = room.split_at_mut(DELTA_OFFSET_BYTES);
            offset.copy_from_slice(&(bytes.start as u32).to_le_bytes());
            DELTA_OFFSET_BYTES + build(room)
        });
    }

    /// The input with an index, even in a batch of deltas.
    #[doc(hidden)]
    pub fn whole_input(&self, index: usize) -> Cow<'_, [u8]> {
        let Some(input) = &self.base else { return self.input(index).into() };
        let (offset, bytes) = self.input(index).split_first_chunk().expect("a delta starts with its offset");
        let mut whole = input.to_vec();
        whole[u32::from_le_bytes(*offset) as usize..][..bytes.len()].copy_from_slice(bytes);
        whole.into()
    }

    /// The number of inputs.
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether it has no input.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Whether it is as large as is good for speed. It still takes more inputs.
    #[inline]
    pub fn is_full(&self) -> bool {
        // A batch of deltas has to repay one copy of its input.
        let enough = ENOUGH_BYTES + self.base.as_ref().map_or(0, |input| input.len() / 2);
        self.used >= enough || self.ends.len() >= MAX_BATCH
    }

    /// Adds an input that is built in place: `build` gets `room` bytes, and returns how many of them are the input.
    #[doc(hidden)]
    #[inline]
    pub fn push_with(&mut self, room: usize, build: impl FnOnce(&mut [u8]) -> usize) {
        if self.data.len() < self.used + room {
            self.data.resize(self.used + room, 0);
        }
        self.used += build(&mut self.data[self.used..self.used + room]);
        self.ends.push(self.used);
    }

    /// Adds a copy of an input.
    #[inline]
    pub fn push(&mut self, input: &[u8]) {
        self.push_with(input.len(), |room| {
            room.copy_from_slice(input);
            room.len()
        });
    }

    /// The input with an index, which must be less than `len`.
    #[inline]
    pub fn input(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.data[start..self.ends[index]]
    }

    /// All inputs, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.inputs(0..self.len())
    }

    /// The inputs with some indexes.
    #[doc(hidden)]
    pub fn inputs(&self, indexes: Range<usize>) -> impl ExactSizeIterator<Item = &[u8]> {
        indexes.map(|index| self.input(index))
    }

    /// Replaces the inputs with as many of these as one call of an executor takes.
    #[doc(hidden)]
    pub fn refill<'a>(&mut self, inputs: impl IntoIterator<Item = &'a [u8]>) {
        self.clear();
        for input in inputs {
            if self.is_full() || self.used + input.len() > MAX_INPUT {
                break;
            }
            self.push(input);
        }
    }

    /// Does the same with some inputs of another batch. Its deltas become whole inputs, unless `keeps_deltas`.
    #[doc(hidden)]
    pub fn refill_from(&mut self, other: &Batch, indexes: Range<usize>, keeps_deltas: bool) {
        self.clear();
        if keeps_deltas {
            self.base = other.base.clone();
        }
        for index in indexes {
            let item = if keeps_deltas { other.input(index).into() } else { other.whole_input(index) };
            if self.is_full() || self.used + item.len() > self.most_bytes() {
                break;
            }
            self.push(&item);
        }
    }

    fn most_bytes(&self) -> usize {
        if self.base.is_some() { BASE_START } else { MAX_INPUT }
    }

    /// Cuts each input that is longer than this.
    #[doc(hidden)]
    pub fn cut_inputs_to(&mut self, max_len: usize) {
        if self.iter().any(|input| input.len() > max_len) {
            let whole = std::mem::take(self);
            whole.iter().for_each(|input| self.push(&input[..input.len().min(max_len)]));
        }
    }

    /// Whether one call of an executor can take all of it.
    #[doc(hidden)]
    pub fn fits_one_call(&self) -> bool {
        self.used <= self.most_bytes() && self.ends.len() <= MAX_BATCH
    }

    /// Makes every byte printable ASCII or white space.
    #[doc(hidden)]
    pub fn make_printable(&mut self) {
        for byte in &mut self.data[..self.used] {
            *byte = match *byte & 127 {
                printable @ (b'\t'..=b'\r' | b' '..=b'~') => printable,
                _ => b' ',
            };
        }
    }

    /// The memory that its inputs take.
    pub(crate) fn bytes(&self) -> usize {
        self.used + size_of_val(&self.ends[..])
    }

    /// Takes other bytes for inputs of the same lengths.
    pub(crate) fn rewrite(&mut self, bytes: &[u8]) {
        if self.base.is_none() {
            return self.data[..self.used].copy_from_slice(&bytes[..self.used]);
        }
        // The offsets stay ours, since the target may have written over its own.
        let mut start = 0;
        for &end in &self.ends {
            let delta = start + DELTA_OFFSET_BYTES..end;
            self.data[delta.clone()].copy_from_slice(&bytes[delta]);
            start = end;
        }
    }

    /// The bytes of all inputs, and where each one ends.
    pub(crate) fn parts(&self) -> (&[u8], &[usize]) {
        (&self.data[..self.used], &self.ends)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(wayfuzz_core::testing::seeded())]

        #[test]
        fn a_delta_changes_only_its_own_bytes_and_survives_a_refill(
            base in vec(any::<u8>(), 40),
            deltas in vec((0..32usize, vec(any::<u8>(), 0..8)), 1..6),
        ) {
            let mut batch = Batch::default();
            batch.start_deltas(&base.as_slice().into());
            let mut expected = Vec::new();
            for (offset, bytes) in &deltas {
                batch.push_delta(*offset..offset + 8, |room| {
                    room[..bytes.len()].copy_from_slice(bytes);
                    bytes.len()
                });
                expected.push([&base[..*offset], bytes, &base[offset + bytes.len()..]].concat());
            }
            for keeps_deltas in [false, true] {
                let mut rest = Batch::default();
                rest.refill_from(&batch, 1..batch.len(), keeps_deltas);
                prop_assert_eq!(rest.base().is_some(), keeps_deltas);
                let inputs = Vec::from_iter((0..rest.len()).map(|index| rest.whole_input(index).into_owned()));
                prop_assert_eq!(&inputs[..], &expected[1..]);
            }
        }
    }

    #[test]
    fn a_target_cannot_move_a_delta() {
        let mut batch = Batch::default();
        batch.start_deltas(&b"abcd".as_slice().into());
        batch.push_delta(1..3, |room| room.len());
        batch.rewrite(b"\xff\xff\xff\xffXY");
        assert_eq!(&*batch.whole_input(0), b"aXYd");
    }
}
