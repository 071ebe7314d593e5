//! The observer of `run --until-plateau`, which ends the search once little more coverage is expected.

use crate::campaign::LiveCampaign;
use anyhow::Result;
use std::sync::Arc;
use std::time::Duration;
use wayfuzz_engine::{Event, Observer, Search};

/// A session gets this long after its seeds have run, since it may have been given a new dictionary or other options.
const SHORTEST_SEARCH: Duration = Duration::from_secs(10);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct PlateauStop {
    live: Arc<LiveCampaign>,
    /// The search ends once twice the time is expected to bring less than this percentage of new edges.
    percent: f64,
    /// The time into the search at which it last looked.
    checked: Duration,
    pub has_stopped: bool,
}

impl PlateauStop {
    pub fn new(live: Arc<LiveCampaign>, percent: f64) -> PlateauStop {
        PlateauStop { live, percent, checked: Duration::ZERO, has_stopped: false }
    }
}

impl Observer for PlateauStop {
    fn on_event(&mut self, event: &Event, search: &Search) -> Result<()> {
        let elapsed = search.elapsed();
        let has_searched = search.loaded().is_some_and(|loaded| elapsed >= loaded.elapsed + SHORTEST_SEARCH);
        if matches!(event, Event::Tick) && has_searched && elapsed >= self.checked + CHECK_INTERVAL {
            self.checked = elapsed;
            let stats = self.live.stats(&search.snapshot());
            if stats.forecast.is_some_and(|forecast| forecast.is_below(self.percent, stats.edges_reached())) {
                self.has_stopped = true;
                search.stop();
            }
        }
        Ok(())
    }
}

/// Parses the value of `--until-plateau`.
pub fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|number| *number > 0.0 && *number <= 100.0).ok_or("give a percentage above 0, up to 100")
}
