//! Structure-aware mutation, for the sentences of a grammar and for the inputs of a generator.
//!
//! Both kinds of input have an [`Outline`], which is their parse tree. It is computed from the input's
//! bytes, by parsing them or by running the generator on them, so the corpus stores nothing else. The
//! module `edit` mutates whole nodes of that tree.

pub mod choices;
mod earley;
pub mod edit;
mod grammar;
mod nautilus;
mod outline;
mod rules;
mod trie;

pub use grammar::Grammar;
pub use outline::{Outline, Pool};
