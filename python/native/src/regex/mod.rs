//! Sees inside regular expressions. Before `re` matches one, a **model** of it does the same work, step for step, and
//! counts it. A match then has coverage and a cost, as other code has.
//!
//! The result is always `re`'s own. A model that ever disagrees with it is not used again.

mod letters;
mod matcher;
mod methods;
mod model;

pub use methods::{is_modelled, load, next_match, watch};
