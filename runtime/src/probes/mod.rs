//! Probes a program that has no source, in which the runtime is a preloaded library.
//!
//! The fork server's code has a probe only at the edges that no input has taken, so a run that finds nothing new is as
//! quick as the plain program. A run that has to report more sets more probes in its own copy of the code.

mod arming;
mod code;
mod comparisons;
mod heap_sites;
mod load;
mod module;
mod traps;

pub use arming::{Arming, remove_all};
pub use load::is_blind;
pub use traps::handle_trap;
