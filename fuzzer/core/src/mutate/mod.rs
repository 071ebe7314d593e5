//! The byte-level mutators: havoc, dictionary tokens, and the two ways to pass a comparison.
//!
//! All randomness comes from a [`Random`], so the same seed gives the same mutants.

mod havoc;
mod material;
mod mix;
mod mutant;
mod random;
pub mod replace;
pub mod solve;
mod tokens;
mod words;

pub use material::Material;
pub use mix::{Mix, Recipe};
pub use mutant::Mutant;
pub use random::{Random, fresh_seed};
pub use tokens::Tokens;
