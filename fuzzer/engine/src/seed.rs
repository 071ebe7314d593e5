//! An input that a search starts from.

use std::sync::Arc;

type Read = dyn FnOnce(usize) -> Option<Vec<u8>> + Send;

/// An input that a search starts from. It is read only when its turn comes, since all seeds may not fit in memory.
pub struct Seed {
    pub(crate) length: u64,
    pub(crate) name: Option<Arc<str>>,
    pub(crate) read: Box<Read>,
}

impl Seed {
    /// A seed of some length. `read` returns at most so many of its first bytes, or `None` to skip it.
    pub fn new(length: u64, read: impl FnOnce(usize) -> Option<Vec<u8>> + Send + 'static) -> Seed {
        Seed { length, name: None, read: Box::new(read) }
    }

    /// Gives it the name by which its findings refer to it.
    pub fn named(self, name: &str) -> Seed {
        Seed { name: Some(name.into()), ..self }
    }
}
