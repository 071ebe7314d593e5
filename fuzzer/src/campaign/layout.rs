//! The names of the files and folders in a campaign.

pub use crate::seeds::QUEUE;
use std::path::Path;
use wayfuzz_engine::Kind;

pub const MANIFEST: &str = "campaign.json";
pub const FINDINGS: &str = "findings.json";
pub const STATS: &str = "stats.json";
pub const GRAMMAR: &str = "grammar.json";
pub const RECORDS: &str = "records.json";
pub const PROGRESS: &str = "progress.jsonl";
/// How far the campaign has read its sync store.
pub const BOOKMARK: &str = "sync.json";
/// It has a folder for each finding that needs earlier inputs.
pub const EARLIER: &str = "earlier";
/// It has the inputs that reached an aim which no input of the corpus is known to reach.
pub const AIMS: &str = "aims";
/// The end of the name of a finding's first input, which stays when a worse one is found.
pub const FIRST: &str = "-first";

/// The folder that has the inputs of a kind of finding.
pub fn folder_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Crash | Kind::Leak | Kind::Limit => "crashes",
        Kind::Hang => "hangs",
        Kind::Oom => "ooms",
        Kind::Superlinear => "bombs",
    }
}

/// Whether a folder has a campaign's manifest.
pub fn is_campaign(folder: &Path) -> bool {
    folder.join(MANIFEST).exists()
}
