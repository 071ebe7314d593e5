//! Patterns, which describe families of ever longer inputs.
//!
//! A pattern is `P + U × n + M + V × n + … + S`: parts that come once, with a unit between each two. Its
//! expansion for `n` rounds has `n` copies of each unit. Besides bytes, a part has marks: numbers, lengths and
//! checksums that are worked out in each expansion. The search for complexity bugs mutates patterns instead of
//! inputs, because a cost can then be measured at several sizes.

mod checksums;
mod collisions;
mod draft;
mod encoding;
mod expand;
mod fields;
mod infer;
mod json;
mod mark;
mod notation;
mod pairs;
mod parts;
mod records;
mod references;
mod repetitions;
mod siblings;
mod vary;
mod widen;

pub use checksums::{FoundChecksum, checksums_in};
pub use collisions::{colliding_blocks, common_colliding_blocks, multiplier_of};
pub use encoding::Encoding;
pub use expand::MAX_EXPANSION;
pub(crate) use fields::fields_at;
pub use fields::{Field, fields_in};
pub use infer::infer;
pub use mark::{Algorithm, Blocks, Checksum, Mark, Number};
pub use pairs::{byte_pairings, pairings};
pub use parts::{Part, Pattern, Symbol, is_unit, part_of};
pub use records::{Layout, repeat_record};
pub use references::chain_references;
pub use siblings::{with_a_unit_enclosed, with_other_bytes};
pub use vary::{PatternSources, derive, repeat_addition, vary};
pub use widen::widenings;
