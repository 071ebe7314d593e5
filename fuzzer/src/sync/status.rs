//! The reports that a node writes to the store: its statistics, its records and its findings' inputs.
//!
//! They are for commands such as `wayfuzz report`. Other nodes do not read them.

use super::{Store, pack};
use crate::campaign::progress::Moment;
use crate::campaign::records::Records;
use crate::campaign::stats::Stats;
use crate::campaign::{LiveCampaign, StoredFinding};
use crate::files::input_name;
use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::time::{Duration, SystemTime};
use wayfuzz_engine::Search;
use wayfuzz_stages::Parcel;

/// The name of the object that holds the first node's manifest. Later nodes check against it that they
/// fuzz the same program.
pub const PROGRAM: &str = "program.json";
/// The shortest time between two periodic reports.
const MIN_INTERVAL: Duration = Duration::from_secs(5);
/// The longest time between two periodic reports.
const MAX_INTERVAL: Duration = Duration::from_secs(600);
/// Within those limits, the time until the next report is this multiple of the session's age.
const INTERVAL_PER_AGE: u32 = 3;
/// The number of hex digits of an input's hash that go in the name of a finding's object.
const HASH_DIGITS: usize = 8;

/// The summary of one session of a node, which is stored as `nodes/STREAM.json`.
#[derive(Serialize, Deserialize)]
pub struct Status {
    /// The name of the node, `HOST:FOLDER`, which all its sessions share.
    pub name: String,
    /// The time of this report, in seconds since the Unix epoch.
    pub heard_at: u64,
    /// Whether this is the session's last report.
    pub has_ended: bool,
    /// The statistics. The counts are of this session alone, so that sessions can be added up.
    pub stats: Stats,
    /// The node's findings. The `input` of each is the name of an object under `findings/`.
    pub findings: Vec<StoredFinding>,
}

/// The rest of a session's report, which is stored as `records/STREAM.json`. It is kept apart from the
/// [`Status`] because it is too large to write again for each new finding.
#[derive(Default, Serialize, Deserialize)]
pub struct Details {
    /// The best value of each key, and the state of each aim.
    pub records: Records,
    /// The campaign's figures over time.
    pub progress: Vec<Moment>,
}

/// The writer of one session's reports, which remembers what it has uploaded and when the next is due.
#[derive(Default)]
pub struct Reporter {
    /// For the path in the campaign of each uploaded finding's input, its name in the store.
    uploaded: FxHashMap<String, String>,
    /// Whether a finding has been uploaded that the stored status does not list yet.
    has_unlisted_finding: bool,
    /// The session's age at which the next periodic report is due.
    next_report: Duration,
}

impl Reporter {
    /// Writes whatever is due. A new finding is reported at once, and so is the end of the session.
    /// Other reports come less often as the session gets older.
    pub fn report(
        &mut self,
        store: &Store,
        stream: &str,
        search: &Search,
        live: &LiveCampaign,
        has_ended: bool,
    ) -> Result<()> {
        let campaign = &live.campaign;
        let elapsed = search.elapsed();
        let mut findings = live.findings();
        for finding in &mut findings {
            if !self.uploaded.contains_key(&finding.input) {
                // The file is gone if a better input has just replaced it.
                let Some(mut inputs) = campaign.stored.what_is_left_of(finding) else { continue };
                let input = inputs.pop().unwrap_or_default();
                let name = format!("{}-{}", finding.id, &input_name(&input)[..HASH_DIGITS]);
                if !inputs.is_empty() {
                    store.put(
                        &format!("findings/{name}.earlier"),
                        pack::encode(&Parcel { inputs, ..Parcel::default() })?,
                    )?;
                }
                store.put(&format!("findings/{name}"), input)?;
                self.uploaded.insert(finding.input.clone(), name);
                self.has_unlisted_finding = true;
            }
            finding.input = self.uploaded[&finding.input].clone();
        }
        let is_due = has_ended || elapsed >= self.next_report;
        if is_due || self.has_unlisted_finding {
            let earlier = &campaign.earlier;
            let mut stats = live.stats(&search.snapshot());
            stats.execs -= earlier.execs;
            stats.valid_execs -= earlier.valid_execs;
            stats.sanitized_execs -= earlier.sanitized_execs;
            stats.patterns -= earlier.patterns;
            stats.elapsed_s -= earlier.elapsed_s;
            let folder = std::path::absolute(campaign.folder())?;
            let name =
                format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), folder.display());
            let heard_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
            let status = Status { name, heard_at, has_ended, stats, findings };
            store.put(&format!("nodes/{stream}.json"), serde_json::to_vec(&status)?)?;
            self.has_unlisted_finding = false;
        }
        if is_due {
            let details = Details {
                records: campaign.stored.records().unwrap_or_default(),
                progress: campaign.stored.progress(),
            };
            store.put(&format!("records/{stream}.json"), serde_json::to_vec(&details)?)?;
            self.next_report = elapsed + (INTERVAL_PER_AGE * elapsed).clamp(MIN_INTERVAL, MAX_INTERVAL);
        }
        Ok(())
    }
}
