//! `progress.jsonl`: each domain's figures over time, a line for each moment.

use super::forecast::Forecast;
use super::stats::Stats;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// One line of `progress.jsonl`.
#[derive(Serialize, Deserialize)]
pub struct Moment {
    pub elapsed_s: f64,
    /// A figure for each map, under a name such as `perf.times_taken: best` or `coverage.edges: keys`.
    pub figures: BTreeMap<String, u64>,
    /// What twice the time was expected to bring then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Forecast>,
}

impl Moment {
    pub fn of(stats: &Stats) -> Moment {
        let mut figures = BTreeMap::new();
        for (domain, maps) in stats.domains.iter().map(|(name, domain)| (name, &domain.maps)) {
            for map in maps.iter().filter(|map| map.keys_moved > 0) {
                let (figure, value) = match map.extreme() {
                    // The best of `cmp` is soon all the bits of some comparison, which says nothing.
                    Some(best) if domain != wayfuzz_domains::DEFAULT => ("best", best),
                    _ => ("keys", map.keys_moved as u64),
                };
                figures.insert(format!("{domain}.{}: {figure}", map.name), value);
            }
        }
        Moment { elapsed_s: stats.elapsed_s, figures, forecast: stats.forecast }
    }

    /// How many edges had been reached.
    pub fn edges(&self) -> usize {
        let coverage =
            self.figures.iter().find(|(name, _)| name.split('.').next() == Some(wayfuzz_domains::COVERAGE));
        coverage.map_or(0, |(_, &edges)| edges as usize)
    }
}
