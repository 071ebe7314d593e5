//! The lengths at which inputs are treated as large.

/// An input is large if it is longer than this. Havoc would then seldom hit the bytes that matter.
pub const LARGE: usize = 8192;
/// The length to which a large input is cut, where a piece of it has to stand for it.
pub const CUT_LENGTH: usize = 4096;
