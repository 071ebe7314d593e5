//! An input that a search starts from.

type Read = dyn FnOnce(usize) -> Option<Vec<u8>> + Send;

/// An input that a search starts from. It is read only when its turn comes, since all seeds may not fit in memory.
pub struct Seed {
    pub(crate) length: u64,
    pub(crate) read: Box<Read>,
}

impl Seed {
    /// A seed of some length. `read` returns at most so many of its first bytes, or `None` to skip it.
    pub fn new(length: u64, read: impl FnOnce(usize) -> Option<Vec<u8>> + Send + 'static) -> Seed {
        Seed { length, read: Box::new(read) }
    }
}
