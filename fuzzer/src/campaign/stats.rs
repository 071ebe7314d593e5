//! `stats.json`: the campaign's figures over all its sessions.

use super::forecast::Forecast;
use crate::text::{count, grouped};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::SystemTime;
use wayfuzz_core::growth::LimitedGrowth;
use wayfuzz_engine::{DomainSnapshot, MapSnapshot};

/// The contents of `stats.json`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stats {
    pub execs: u64,
    pub valid_execs: u64,
    /// The inputs that also ran in the builds of `--sanitized`.
    pub sanitized_execs: u64,
    /// The patterns that were tried, which are not among the `execs`.
    pub patterns: u64,
    pub elapsed_s: f64,
    /// The speed of the latest session.
    pub execs_per_s: f64,
    pub waypoints: usize,
    pub waypoint_bytes: usize,
    /// How many inputs the latest session offered to the corpus, including those that were retired.
    pub admitted: u64,
    pub crashes: usize,
    pub hangs: usize,
    pub ooms: usize,
    pub superlinear: usize,
    pub leaks: usize,
    pub limits: usize,
    /// These three are seconds into the campaign. Here an oom, a leak or a limit is a crash too, and a bomb is a hang.
    pub last_waypoint_s: u64,
    pub last_crash_s: Option<u64>,
    pub last_hang_s: Option<u64>,
    pub aims: usize,
    pub aims_reached: usize,
    pub domains: BTreeMap<String, DomainStats>,
    /// What twice the time is expected to bring.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Forecast>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync: Option<Traffic>,
    /// What kept the latest session from really looking, a sentence for each cause.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub blind_spots: Vec<String>,
    /// The growth that the latest search saw end at a limit in the target's code.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<LimitedGrowth>,
    /// Each node's figures, if these are those of a whole store.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeStats>,
}

/// What the latest session exchanged with other fuzzers.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    pub store: String,
    pub sent: u64,
    pub received: u64,
    pub taken: u64,
    pub requests: u64,
    /// The processor time of sync, including that of running what was received.
    pub time_s: f64,
}

impl std::fmt::Display for Traffic {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [sent, received, taken] = [self.sent, self.received, self.taken].map(grouped);
        write!(
            f,
            "sync: sent {sent}, and took {taken} of {received}, in {}",
            count(self.requests as usize, "request")
        )
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeStats {
    pub name: String,
    pub execs: u64,
    pub elapsed_s: f64,
    pub edges: usize,
    pub findings: usize,
    /// When it last wrote to the store, in Unix time.
    pub heard_at: u64,
    pub has_ended: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DomainStats {
    /// The inputs that hold one of its records now.
    pub waypoints: usize,
    /// The inputs that moved one of its keys, and the time that it was given, in the latest session.
    pub moves: u64,
    pub time_s: f64,
    pub maps: Vec<MapStats>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct MapStats {
    pub name: String,
    pub reducer: String,
    pub keys: usize,
    pub keys_moved: usize,
    pub best: Option<u64>,
}

impl MapStats {
    /// The best value, where the reducer seeks one.
    pub fn extreme(&self) -> Option<u64> {
        if ["max", "min"].contains(&self.reducer.as_str()) { self.best } else { None }
    }
}

impl Stats {
    /// The lines that say that the latest session may have missed bugs, if it may.
    pub fn blind_spot_warning(&self) -> Option<String> {
        if self.blind_spots.is_empty() {
            return None;
        }
        Some(format!("warning: the latest run may have missed bugs:\n  {}", self.blind_spots.join("\n  ")))
    }

    /// The lines that `show` prints for the nodes of a store, if these are its figures.
    pub fn node_table(&self) -> Option<String> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let row = |node: &NodeStats| {
            format!(
                "\n  {}: {} runs in {:.0} s, {}, {}; {} {} s ago",
                node.name,
                grouped(node.execs),
                node.elapsed_s,
                count(node.edges, "edge"),
                count(node.findings, "finding"),
                if node.has_ended { "ended" } else { "last heard" },
                grouped(now.saturating_sub(node.heard_at))
            )
        };
        if self.nodes.is_empty() {
            return None;
        }
        Some(count(self.nodes.len(), "node") + &self.nodes.iter().map(row).collect::<String>())
    }

    /// The forecast in words, if there is one.
    pub fn forecast_sentence(&self) -> Option<String> {
        self.forecast.map(|forecast| forecast.sentence(self.edges_reached()))
    }

    pub fn findings(&self) -> usize {
        self.crashes + self.hangs + self.ooms + self.superlinear + self.leaks + self.limits
    }

    fn coverage(&self) -> Option<&MapStats> {
        self.domains.get(wayfuzz_domains::COVERAGE)?.maps.first()
    }

    pub fn edges_reached(&self) -> usize {
        self.coverage().map_or(0, |map| map.keys_moved)
    }

    pub fn all_edges(&self) -> usize {
        self.coverage().map_or(0, |map| map.keys)
    }
}

impl DomainStats {
    pub fn of(domain: &DomainSnapshot) -> DomainStats {
        let map = |map: &MapSnapshot| MapStats {
            name: map.name.clone(),
            reducer: map.reducer.name().into(),
            keys: map.keys,
            keys_moved: map.moved,
            best: map.best,
        };
        DomainStats {
            waypoints: domain.holders,
            moves: domain.moves,
            time_s: domain.spent / 1e9,
            maps: domain.maps.iter().map(map).collect(),
        }
    }
}
