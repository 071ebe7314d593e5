//! Makes new inputs from old ones.

pub mod dictionary;
mod havoc;
mod mutant;
mod random;
pub mod replace;
mod tokens;

pub use havoc::{Material, havoc};
pub use mutant::Mutant;
pub use random::Random;
pub use tokens::Tokens;
