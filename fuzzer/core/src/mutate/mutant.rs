//! The edits that every mutation is built from.

/// An input that is being mutated in place, in a buffer of fixed size.
///
/// No edit fails for lack of space: bytes that do not fit are dropped from the end. An offset beyond
/// the input's length is a bug in the caller, and may panic.
pub struct Mutant<'a> {
    buffer: &'a mut [u8],
    length: usize,
}

impl<'a> Mutant<'a> {
    /// Copies `parent` into `buffer`, and truncates it if it does not fit.
    #[inline(always)]
    pub fn new(buffer: &'a mut [u8], parent: &[u8]) -> Self {
        let length = parent.len().min(buffer.len());
        buffer[..length].copy_from_slice(&parent[..length]);
        Mutant { buffer, length }
    }

    /// Returns the current length of the input.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.length
    }

    /// Returns whether the input has no bytes.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Returns the greatest length that the input can reach.
    #[inline(always)]
    pub fn limit(&self) -> usize {
        self.buffer.len()
    }

    /// Returns the current bytes of the input.
    #[inline(always)]
    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.buffer[..self.length]
    }

    /// Shortens the input to `length` bytes, if it is longer.
    #[inline(always)]
    pub fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }

    /// Removes `count` bytes, starting at `at`.
    #[inline(always)]
    pub fn erase(&mut self, at: usize, count: usize) {
        self.buffer.copy_within(at + count..self.length, at);
        self.length -= count;
    }

    /// Inserts up to `count` bytes at `at`, and returns them for the caller to fill. Bytes that do not
    /// fit are dropped from the end, so that an input at the size limit can still take insertions.
    #[inline(always)]
    pub fn open(&mut self, at: usize, count: usize) -> &mut [u8] {
        let end = (at + count).min(self.buffer.len());
        let kept = (self.length - at).min(self.buffer.len() - end);
        self.buffer.copy_within(at..at + kept, end);
        self.length = end + kept;
        &mut self.buffer[at..end]
    }

    /// Inserts `bytes` at `at`.
    #[inline(always)]
    pub fn insert(&mut self, at: usize, bytes: &[u8]) {
        let gap = self.open(at, bytes.len());
        gap.copy_from_slice(&bytes[..gap.len()]);
    }

    /// Writes `bytes` at `at`, and lengthens the input if they run past its end.
    #[inline(always)]
    pub fn overwrite(&mut self, at: usize, bytes: &[u8]) {
        let end = (at + bytes.len()).min(self.buffer.len());
        self.buffer[at..end].copy_from_slice(&bytes[..end - at]);
        self.length = self.length.max(end);
    }

    /// Replaces the `count` bytes at `at` with `bytes`, which may have another length.
    pub fn replace(&mut self, at: usize, count: usize, bytes: &[u8]) {
        if count == bytes.len() {
            self.overwrite(at, bytes);
        } else {
            self.erase(at, count);
            self.insert(at, bytes);
        }
    }
}
