//! `progress.jsonl`: each domain's figures over time, a line for each moment.

use super::stats::Stats;
use super::{Campaign, Stored};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const FILE: &str = "progress.jsonl";

#[derive(Serialize, Deserialize)]
pub struct Moment {
    pub elapsed_s: f64,
    /// Such as `perf.times_taken: best` or `coverage.edges: keys`.
    pub figures: BTreeMap<String, u64>,
}

impl Campaign {
    pub fn log_progress(&self, stats: &Stats) -> Result<()> {
        let mut figures = BTreeMap::new();
        for (domain, map) in
            stats.domains.iter().flat_map(|(name, domain)| domain.maps.iter().map(move |map| (name, map)))
        {
            // The best of `cmp` is soon all the bits of some comparison.
            let best = map.extreme().filter(|_| domain != wayfuzz_domains::DEFAULT);
            let (figure, value) = best.map_or(("keys", map.keys_moved as u64), |best| ("best", best));
            figures.extend((map.keys_moved > 0).then(|| (format!("{domain}.{}: {figure}", map.name), value)));
        }
        self.log(&Moment { elapsed_s: stats.elapsed_s, figures })
    }

    pub fn log(&self, moment: &Moment) -> Result<()> {
        self.append(FILE, &(serde_json::to_string(moment)? + "\n"))
    }
}

impl Stored {
    /// A line that a kill cut short is left out.
    pub fn progress(&self) -> Vec<Moment> {
        let log = std::fs::read_to_string(self.folder.join(FILE)).unwrap_or_default();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}
