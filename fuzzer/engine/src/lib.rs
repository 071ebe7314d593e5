//! The search itself: the `Fuzzer` builder, its workers, `Context::evaluate`, triage and events.
//!
//! This crate knows no stage and no file format. It is internal: programs use the crate `wayfuzz`.

mod accepted;
mod adaptive_timeout;
mod admission;
mod clock;
mod clues;
mod context;
mod cores;
mod deferred_replays;
mod describe;
mod earlier;
mod error_class;
mod evaluate;
mod evaluation;
mod event;
mod failed_runs;
mod finding;
mod finding_id;
mod fuzzer;
mod known_findings;
mod leak_checks;
mod notice;
mod observer;
mod options;
mod path_filter;
mod place;
mod printed;
mod sanitized;
mod search;
mod seed;
mod severity;
mod shared;
mod shortcuts;
mod signatures;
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
pub use clock::COUNTED_RUN;
pub use clues::{Clues, is_in_a_helper, is_in_the_entry, stack_after};
pub use context::Context;
pub use describe::{MOST_FRAMES, Signature};
pub use error_class::{Access, ErrorClass};
pub use evaluation::{EvaluateOptions, Evaluation, Purpose};
pub use event::Event;
pub use finding::{Finding, Kind, Problem, summarise};
pub use finding_id::{id_at, legacy_id_at};
pub use fuzzer::Fuzzer;
pub use notice::Notice;
pub use observer::Observer;
pub use options::Options;
pub use place::{Place, Places};
pub use printed::summary_in;
pub use search::{HeldRecord, Search};
pub use seed::Seed;
pub use severity::{Diagnosis, Severity};
pub use snapshot::{DomainSnapshot, MapSnapshot, Snapshot};
pub use stage::{Mutants, Stage, Waypoint};
