//! The campaign folder. Every file in it appears whole or not at all.
//!
//! `Stored` reads one, `Campaign` writes one, and `Saver` keeps one in step with a search.

mod afl;
pub mod aims;
mod exhaustion;
mod finding;
mod finding_text;
mod folder;
pub mod forecast;
mod format_1;
mod groups;
pub mod layout;
mod live;
mod manifest;
pub mod notes;
pub mod progress;
pub mod queue;
pub mod records;
mod recover;
mod sanitizer;
mod saver;
pub mod stats;
mod stored;

#[cfg(any(fuzzing, test))]
pub use finding::FindingsFile;
pub use finding::{StoredFinding, count_kinds};
pub use folder::Campaign;
pub use groups::{Group, counted, in_groups, other_headlines, other_titles, worst_first};
pub use live::LiveCampaign;
pub use manifest::{FORMAT, Manifest, Settings};
pub use recover::unlisted_failures;
pub use sanitizer::Sanitizer;
pub use saver::Saver;
pub use stored::Stored;
