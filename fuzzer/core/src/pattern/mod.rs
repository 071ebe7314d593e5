//! Patterns, which describe families of ever longer inputs.
//!
//! A pattern is `P + U × n + M + V × n + S`: a prefix, a unit, a middle, a second unit and a suffix. Its
//! expansion for `n` rounds has `n` copies of each unit. The search for complexity bugs mutates patterns
//! instead of inputs, because a cost can then be measured at several sizes.

mod infer;
mod notation;
mod pairs;
mod parts;
mod vary;

pub use infer::infer;
pub use pairs::pairings;
pub use parts::{MAX_EXPANSION, Mark, Part, Pattern, Symbol, is_unit, part_of};
pub use vary::{PatternSources, derive, vary};
