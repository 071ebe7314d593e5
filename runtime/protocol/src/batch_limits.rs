//! The limits on a batch, which give the sizes of arrays in several parts of the channel.

/// The most bytes in one input, and in all the inputs of a batch together.
pub const MAX_INPUT: usize = 64 << 20;
/// The most inputs in a batch.
pub const MAX_BATCH: usize = 1 << 14;
