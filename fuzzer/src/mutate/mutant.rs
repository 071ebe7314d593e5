//! An input that is being changed in place, within a fixed room.

pub struct Mutant<'a> {
    room: &'a mut [u8],
    length: usize,
}

impl<'a> Mutant<'a> {
    /// The parent is cut to fit.
    #[inline(always)]
    pub fn new(room: &'a mut [u8], parent: &[u8]) -> Self {
        let length = parent.len().min(room.len());
        room[..length].copy_from_slice(&parent[..length]);
        Mutant { room, length }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.length
    }

    #[inline(always)]
    pub fn limit(&self) -> usize {
        self.room.len()
    }

    #[inline(always)]
    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.room[..self.length]
    }

    #[inline(always)]
    pub fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }

    #[inline(always)]
    pub fn erase(&mut self, at: usize, count: usize) {
        self.room.copy_within(at + count..self.length, at);
        self.length -= count;
    }

    /// Opens a gap for the caller to fill. What no longer fits falls off the end, so that an input at
    /// the limit can still change its shape.
    #[inline(always)]
    pub fn open(&mut self, at: usize, count: usize) -> &mut [u8] {
        let end = (at + count).min(self.room.len());
        let kept = (self.length - at).min(self.room.len() - end);
        self.room.copy_within(at..at + kept, end);
        self.length = end + kept;
        &mut self.room[at..end]
    }

    #[inline(always)]
    pub fn insert(&mut self, at: usize, bytes: &[u8]) {
        let gap = self.open(at, bytes.len());
        gap.copy_from_slice(&bytes[..gap.len()]);
    }

    /// Lengthens the input if the bytes run past its end.
    #[inline(always)]
    pub fn overwrite(&mut self, at: usize, bytes: &[u8]) {
        let end = (at + bytes.len()).min(self.room.len());
        self.room[at..end].copy_from_slice(&bytes[..end - at]);
        self.length = self.length.max(end);
    }

    pub fn replace(&mut self, at: usize, count: usize, bytes: &[u8]) {
        if count == bytes.len() {
            self.overwrite(at, bytes);
        } else {
            self.erase(at, count);
            self.insert(at, bytes);
        }
    }
}
