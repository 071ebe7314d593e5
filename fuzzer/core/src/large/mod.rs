//! Large inputs: which of their bytes matter, and the shorter inputs that may do as well.

mod byte_weights;
mod cuts;
mod survey;

pub use byte_weights::ByteWeights;
pub use cuts::{cut_count, cuts};
pub use survey::{Effect, Survey};
