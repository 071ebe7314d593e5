//! Inputs laid end to end, in the engine's own memory.

use wayfuzz_protocol::channel::{MAX_BATCH, MAX_INPUT};

/// A batch that fits in the second-level cache is still there when the target reads it.
const ENOUGH_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Batch {
    /// Longer than what is in use, so that an input can be built in place.
    data: Vec<u8>,
    ends: Vec<u32>,
    used: usize,
}

impl Batch {
    pub fn of(input: &[u8]) -> Batch {
        Batch { data: input.to_vec(), ends: vec![input.len() as u32], used: input.len() }
    }

    pub fn clear(&mut self) {
        self.ends.clear();
        self.used = 0;
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_full(&self) -> bool {
        self.used >= ENOUGH_BYTES || self.ends.len() >= MAX_BATCH
    }

    /// `build` gets `room` bytes, and returns how many of them are the input.
    #[inline]
    pub fn push_with(&mut self, room: usize, build: impl FnOnce(&mut [u8]) -> usize) {
        if self.data.len() < self.used + room {
            self.data.resize(self.used + room, 0);
        }
        self.used += build(&mut self.data[self.used..self.used + room]);
        self.ends.push(self.used as u32);
    }

    pub fn push(&mut self, input: &[u8]) {
        self.push_with(input.len(), |room| {
            room.copy_from_slice(input);
            room.len()
        });
    }

    /// Takes inputs from the start of the list while it has room.
    pub fn fill(&mut self, inputs: &[impl AsRef<[u8]>]) {
        for input in inputs.iter().map(AsRef::as_ref) {
            if self.is_full() || self.used + input.len() > MAX_INPUT {
                break;
            }
            self.push(input);
        }
    }

    pub fn bytes(&self) -> usize {
        self.used + size_of_val(&self.ends[..])
    }

    pub fn input(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.data[start as usize..self.ends[index] as usize]
    }

    /// As libFuzzer's `-only_ascii` does.
    pub fn make_printable(&mut self) {
        for byte in &mut self.data[..self.used] {
            *byte =
                Some(*byte & 127).filter(|byte| matches!(byte, b'\t'..=b'\r' | b' '..=b'~')).unwrap_or(b' ');
        }
    }

    /// Takes other bytes for the same inputs.
    pub(super) fn rewrite(&mut self, bytes: &[u8]) {
        self.data[..self.used].copy_from_slice(&bytes[..self.used]);
    }

    /// Forgets the first `count` inputs.
    pub fn advance(&mut self, count: usize) {
        let gone = self.ends.drain(..count).next_back().unwrap_or(0);
        self.data.copy_within(gone as usize..self.used, 0);
        self.used -= gone as usize;
        self.ends.iter_mut().for_each(|end| *end -= gone);
    }

    pub(super) fn parts(&self) -> (&[u8], &[u32]) {
        (&self.data[..self.used], &self.ends)
    }
}
