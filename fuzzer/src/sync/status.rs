//! What a node says of itself, for people: `nodes/STREAM.json`, `records/STREAM.json` and its findings' inputs.

use super::{Store, pack};
use crate::campaign::input_name;
use crate::campaign::progress::Moment;
use crate::campaign::records::Records;
use crate::campaign::stats::Stats;
use crate::findings::Finding;
use crate::search::{Parcel, Search};
use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::time::{Duration, SystemTime};

/// The manifest of the first node, by which the others know that they fuzz the same program.
pub const PROGRAM: &str = "program.json";
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub name: String,
    pub heard_at: u64,
    pub has_ended: bool,
    /// Of this session alone, so that sessions add up.
    pub stats: Stats,
    /// Each one's `input` is the name of an object under `findings/`.
    pub findings: Vec<Finding>,
}

/// Too large to write for each finding.
#[derive(Default, Serialize, Deserialize)]
pub struct Details {
    pub records: Records,
    pub progress: Vec<Moment>,
}

#[derive(Default)]
pub struct Reporter {
    /// For each path of a finding's input in the campaign, its name in the store.
    uploaded: FxHashMap<String, String>,
    is_stale: bool,
    due: Duration,
}

impl Reporter {
    /// Ever less often, but at once for a finding.
    pub fn report(&mut self, store: &Store, stream: &str, search: &Search, has_ended: bool) -> Result<()> {
        let (campaign, elapsed) = (search.campaign, search.began.elapsed());
        let mut findings = search.findings.lock().unwrap().list.clone();
        for finding in &mut findings {
            if !self.uploaded.contains_key(&finding.input) {
                // A better input may have just replaced it.
                let Some(mut inputs) = campaign.stored.what_is_left_of(finding) else { continue };
                let input = inputs.pop().unwrap_or_default();
                let name = format!("{}-{}", finding.id, &input_name(&input)[..8]);
                if !inputs.is_empty() {
                    store.put(
                        &format!("findings/{name}.earlier"),
                        pack::encode(&Parcel { inputs, ..Parcel::default() })?,
                    )?;
                }
                store.put(&format!("findings/{name}"), input)?;
                self.uploaded.insert(finding.input.clone(), name);
                self.is_stale = true;
            }
            finding.input = self.uploaded[&finding.input].clone();
        }
        let is_due = has_ended || elapsed >= self.due;
        if is_due || self.is_stale {
            let (mut stats, earlier) = (Stats::of(search), &campaign.earlier);
            stats.execs -= earlier.execs;
            stats.valid_execs -= earlier.valid_execs;
            stats.patterns -= earlier.patterns;
            stats.elapsed_s -= earlier.elapsed_s;
            let folder = std::path::absolute(campaign.folder())?;
            let name =
                format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), folder.display());
            let heard_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
            let status = Status { name, heard_at, has_ended, stats, findings };
            store.put(&format!("nodes/{stream}.json"), serde_json::to_vec(&status)?)?;
            self.is_stale = false;
        }
        if is_due {
            let details = Details {
                records: campaign.stored.records().unwrap_or_default(),
                progress: campaign.stored.progress(),
            };
            store.put(&format!("records/{stream}.json"), serde_json::to_vec(&details)?)?;
            self.due = elapsed + (3 * elapsed).clamp(Duration::from_secs(5), LONGEST_SILENCE);
        }
        Ok(())
    }
}
