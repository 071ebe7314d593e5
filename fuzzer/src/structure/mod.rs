//! Inputs that have parts: the sentences of a `grammar`, or the `choices` of a generator.
//!
//! Either gives an `outline` of an input, from its bytes alone. `edit` changes whole parts of it.

pub mod choices;
mod earley;
pub mod edit;
mod grammar;
mod nautilus;
mod outline;

pub use grammar::Grammar;
pub use outline::{Outline, Pool};
