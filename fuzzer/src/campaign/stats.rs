//! `stats.json`: the campaign's figures over all its sessions.

use crate::findings::Kind;
use crate::keys::{Keys, Map};
use crate::search::Search;
use crate::text::{count, grouped};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stats {
    pub execs: u64,
    pub valid_execs: u64,
    /// The patterns that were tried, which are not among the `execs`.
    pub patterns: u64,
    pub elapsed_s: f64,
    /// In the latest session.
    pub execs_per_s: f64,
    pub waypoints: usize,
    pub waypoint_bytes: usize,
    /// In the latest session, with those that were retired.
    pub admitted: u64,
    pub crashes: usize,
    pub hangs: usize,
    pub ooms: usize,
    pub superlinear: usize,
    pub leaks: usize,
    /// Seconds into the campaign. Here an oom or a leak is a crash too, and a bomb is a hang.
    pub last_waypoint_s: u64,
    pub last_crash_s: Option<u64>,
    pub last_hang_s: Option<u64>,
    pub aims: usize,
    pub aims_reached: usize,
    pub domains: BTreeMap<String, DomainStats>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync: Option<Traffic>,
    /// In the view of a store.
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
    /// The processor's, with that of running what was received.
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
    /// Unix time.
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
        self.best.filter(|_| ["max", "min"].contains(&self.reducer.as_str()))
    }
}

impl Stats {
    pub fn of(search: &Search) -> Stats {
        let findings = search.findings.lock().unwrap();
        let (corpus, keys) = (search.corpus.lock().unwrap(), search.keys.lock().unwrap());
        let [crashes, hangs, ooms, superlinear, leaks] = Kind::count(&findings.list);
        let (earlier, seconds, runs) = (
            &search.campaign.earlier,
            search.began.elapsed().as_secs_f64(),
            search.counts.runs.load(Relaxed),
        );
        let domain = |index: usize| {
            let (waypoints, moves, spent) = corpus
                .lanes()
                .get(index)
                .map_or((0, 0, 0.0), |lane| (lane.holders, lane.waypoints, lane.spent));
            DomainStats { waypoints, moves, time_s: spent / 1e9, maps: maps_of(&keys, index) }
        };
        let last_of = |kinds: &[Kind]| {
            let found = findings.list.iter().filter(|finding| kinds.contains(&finding.kind));
            found.map(|finding| finding.found_s as u64).max()
        };
        let (aims_reached, aims) = corpus.chase.as_ref().map(|chase| chase.score()).unwrap_or_default();
        let enabled = keys.domains.iter().enumerate().filter(|(_, domain)| domain.enabled);
        Stats {
            execs: earlier.execs + runs,
            valid_execs: earlier.valid_execs + runs.saturating_sub(search.counts.invalid.load(Relaxed)),
            patterns: earlier.patterns + search.counts.patterns.load(Relaxed),
            elapsed_s: earlier.elapsed_s + seconds,
            execs_per_s: runs as f64 / seconds,
            waypoints: corpus.len(),
            crashes,
            hangs,
            ooms,
            superlinear,
            leaks,
            waypoint_bytes: corpus.bytes(),
            admitted: corpus.admitted(),
            last_waypoint_s: search.counts.last_waypoint_s.load(Relaxed),
            last_crash_s: last_of(&[Kind::Crash, Kind::Oom, Kind::Leak]),
            last_hang_s: last_of(&[Kind::Hang, Kind::Superlinear]),
            domains: enabled.map(|(index, info)| (info.name.clone(), domain(index))).collect(),
            sync: search.counts.traffic.lock().unwrap().clone().map(|traffic| Traffic {
                taken: search.inbox.taken.load(Relaxed),
                time_s: traffic.time_s + search.inbox.nanoseconds.load(Relaxed) as f64 / 1e9,
                ..traffic
            }),
            nodes: Vec::new(),
            aims,
            aims_reached,
        }
    }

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
        (!self.nodes.is_empty())
            .then(|| count(self.nodes.len(), "node") + &self.nodes.iter().map(row).collect::<String>())
    }

    pub fn findings(&self) -> usize {
        self.crashes + self.hangs + self.ooms + self.superlinear + self.leaks
    }

    /// The edges reached, and the edges in all.
    pub fn edges(&self) -> (usize, usize) {
        let map = self.domains.get(wayfuzz_domains::COVERAGE).and_then(|domain| domain.maps.first());
        map.map_or((0, 0), |map| (map.keys_moved, map.keys))
    }
}

fn maps_of(keys: &Keys, domain: usize) -> Vec<MapStats> {
    let stats = |map: &Map| MapStats {
        name: map.spec.name.clone(),
        reducer: map.spec.reducer.name().into(),
        keys: map.keys,
        keys_moved: map.moved,
        best: map.best,
    };
    keys.maps.iter().filter(|map| map.domain == domain).map(stats).collect()
}
