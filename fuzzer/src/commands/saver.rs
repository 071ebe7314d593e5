//! Writes a search's waypoints, records and figures to its campaign, as it goes.

use crate::aim::AimRecord;
use crate::campaign::RECORDS;
use crate::campaign::queue::Queue;
use crate::campaign::records::Records;
use crate::campaign::stats::Stats;
use crate::search::Search;
use anyhow::Result;
use std::time::{Duration, Instant};

const SAVE_INTERVAL: Duration = Duration::from_secs(2);

pub struct Saver<'a> {
    search: &'a Search<'a>,
    queue: Queue,
    saved: Instant,
    records_due: Instant,
    logged: Duration,
    earlier_aims: Vec<AimRecord>,
    arrivals: usize,
}

impl<'a> Saver<'a> {
    pub fn new(search: &'a Search<'a>, queue: Queue) -> Self {
        #[derive(Default, serde::Deserialize)]
        struct OnlyAims {
            aims: Vec<AimRecord>,
        }
        let earlier_aims =
            search.campaign.stored.json::<OnlyAims>(RECORDS).ok().flatten().unwrap_or_default().aims;
        Saver {
            search,
            queue,
            saved: search.began,
            records_due: search.began,
            logged: Duration::ZERO,
            earlier_aims,
            arrivals: 0,
        }
    }

    /// Also as soon as an aim has been reached.
    pub fn is_due(&mut self) -> bool {
        let arrivals =
            self.search.corpus.lock().unwrap().chase.as_ref().map_or(0, |chase| chase.arrivals.len());
        std::mem::replace(&mut self.arrivals, arrivals) != arrivals || self.saved.elapsed() >= SAVE_INTERVAL
    }

    /// Ever less often, so that a long campaign's log stays short.
    pub fn log_progress(&mut self, is_last: bool) -> Result<()> {
        let elapsed = self.search.began.elapsed();
        if !is_last && (elapsed < self.logged.mul_f64(1.1) || !self.search.seeds.lock().unwrap().is_empty()) {
            return Ok(());
        }
        self.logged = elapsed;
        self.search.campaign.log_progress(&Stats::of(self.search))
    }

    pub fn save(&mut self, is_last: bool) -> Result<()> {
        let (search, began) = (self.search, Instant::now());
        let has_loaded = search.seeds.lock().unwrap().is_empty();
        let (changes, records) = {
            let mut corpus = search.corpus.lock().unwrap();
            // Until the queue has been replayed, the last session's records are the better ones.
            let is_due =
                (is_last || began >= self.records_due) && (has_loaded || search.campaign.earlier.execs == 0);
            (
                corpus.take_changes(),
                is_due.then(|| Records::of(&corpus, &search.keys.lock().unwrap(), &self.earlier_aims)),
            )
        };
        self.queue.update(&changes.added, &changes.retired)?;
        if let Some(records) = records {
            search.campaign.save_records(&records)?;
            // A large target has megabytes of them, and saving is to take a hundredth of the time.
            self.records_due = began + 100 * began.elapsed();
        }
        if is_last {
            search.campaign.save_findings(&search.findings.lock().unwrap().list)?;
        }
        self.saved = Instant::now();
        search.campaign.save_stats(&Stats::of(search))
    }
}
