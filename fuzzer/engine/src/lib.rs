//! The search itself: the `Fuzzer` builder, its workers, `Context::evaluate`, triage and events.
//!
//! This crate knows no stage and no file format. It is internal: programs use the crate `wayfuzz`.

mod accepted;
mod adaptive_timeout;
mod admission;
mod clock;
mod context;
mod cores;
mod earlier;
mod evaluate;
mod evaluation;
mod event;
mod finding;
mod fuzzer;
mod known_findings;
mod notice;
mod observer;
mod options;
mod place;
mod printed;
mod search;
mod seed;
mod shared;
mod snapshot;
mod stage;
mod state_drift_check;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
mod triage;
mod worker;

pub use accepted::Accepted;
pub use context::Context;
pub use evaluation::{EvaluateOptions, Evaluation, Purpose};
pub use event::Event;
pub use finding::{Finding, Kind, Problem, summarise};
pub use fuzzer::Fuzzer;
pub use notice::Notice;
pub use observer::Observer;
pub use options::Options;
pub use place::{Place, Places};
pub use search::{HeldRecord, Search};
pub use seed::Seed;
pub use snapshot::{DomainSnapshot, MapSnapshot, Snapshot};
pub use stage::{Mutants, Stage, Waypoint};
