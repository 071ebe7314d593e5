//! The byte-level mutators: havoc, dictionary tokens, and the two ways to pass a comparison.
//!
//! All randomness comes from a [`Random`], so the same seed gives the same mutants.

mod floats;
mod havoc;
mod mutant;
mod mutator;
mod pieces;
mod random;
pub mod replace;
pub mod solve;
mod sources;
mod stretch;
mod tokens;
mod words;

pub use mutant::Mutant;
pub use mutator::HavocMutator;
pub use pieces::insert_pieces;
pub use random::{Random, fresh_seed};
pub use sources::MutationSources;
pub use stretch::{FEWEST_STRETCHED_BYTES, MOST_STRETCHED_BYTES, fill_to_round_size, stretch};
pub use tokens::Tokens;
