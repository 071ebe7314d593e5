//! The observer that writes a search's findings, waypoints, records and figures to its campaign, as it goes.

use super::aims::{self, AimRecord};
use super::layout::{AIMS, QUEUE, RECORDS};
use super::live::LiveCampaign;
use super::queue::Queue;
use super::records::Records;
use crate::files::{cannot_write, input_name};
use anyhow::{Context, Result};
use std::sync::Arc;
use std::time::{Duration, Instant};
use wayfuzz_engine::{Event, HeldRecord, Observer, Search};
use wayfuzz_exec::sources::Sources;
use wayfuzz_stages::directed::AimProgress;

const SAVE_INTERVAL: Duration = Duration::from_secs(2);
/// After the records are saved, they wait this many times as long as that took. A large target has megabytes of them.
const RECORDS_WAIT_FACTOR: u32 = 100;
/// Each line of the progress log comes this many times as late as the last, so that a long campaign's log stays short.
const LOG_SPACING: f64 = 1.1;

/// Keeps a campaign folder in step with a search. It goes before the other observers, so that a finding is on disk
/// before anyone hears of it.
pub struct Saver {
    live: Arc<LiveCampaign>,
    queue: Queue,
    /// These three are times into the search.
    saved: Duration,
    records_due: Duration,
    logged: Duration,
    /// How far earlier sessions had come with their aims.
    earlier_aims: Vec<AimRecord>,
    /// How many aims had been reached at the last save.
    aims_reached: usize,
}

impl Observer for Saver {
    fn on_event(&mut self, event: &Event, search: &Search) -> Result<()> {
        match event {
            Event::Finding(finding) | Event::BetterInput(finding) => self.live.record(finding),
            Event::FindingMetAgain(finding) => {
                self.live.relocate(finding);
                Ok(())
            }
            Event::Tick => self.tick(search),
            Event::Finished => self.save(search, true).and(self.log_progress(search)),
            _ => Ok(()),
        }
    }
}

impl Saver {
    pub fn new(live: Arc<LiveCampaign>, queue: Queue) -> Saver {
        #[derive(Default, serde::Deserialize)]
        struct OnlyAims {
            aims: Vec<AimRecord>,
        }
        let earlier_aims =
            live.campaign.stored.json::<OnlyAims>(RECORDS).ok().flatten().unwrap_or_default().aims;
        Saver {
            live,
            queue,
            saved: Duration::ZERO,
            records_due: Duration::ZERO,
            logged: Duration::ZERO,
            earlier_aims,
            aims_reached: 0,
        }
    }

    fn tick(&mut self, search: &Search) -> Result<()> {
        let elapsed = search.elapsed();
        if elapsed >= self.logged.mul_f64(LOG_SPACING) && search.waiting_seeds().is_empty() {
            self.log_progress(search)?;
        }
        let aims_reached = self.live.stages.directed.as_ref().map_or(0, |directed| directed.reached().len());
        if aims_reached != self.aims_reached || elapsed >= self.saved + SAVE_INTERVAL {
            self.aims_reached = aims_reached;
            self.save(search, false)?;
        }
        Ok(())
    }

    fn log_progress(&mut self, search: &Search) -> Result<()> {
        self.logged = search.elapsed();
        self.live.log_progress(&search.snapshot())
    }

    fn save(&mut self, search: &Search, is_last: bool) -> Result<()> {
        let began = Instant::now();
        let campaign = &self.live.campaign;
        // Until the queue has been run again, the last session's records are the better ones.
        let has_all_records = search.waiting_seeds().is_empty() || campaign.earlier.execs == 0;
        if has_all_records && (is_last || search.elapsed() >= self.records_due) {
            // The aims come first, so that each input which they name is among the changes.
            let aims = self.aims(search, is_last)?;
            let (changes, held) = search.take_changes_and_records();
            self.queue.update(&changes.added, &changes.retired)?;
            campaign.save_records(&Records { aims, ..records_of(search, &held) })?;
            self.records_due = search.elapsed() + RECORDS_WAIT_FACTOR * began.elapsed();
        } else {
            let changes = search.take_changes();
            self.queue.update(&changes.added, &changes.retired)?;
        }
        if is_last {
            campaign.save_findings(&self.live.findings())?;
        }
        self.saved = search.elapsed();
        campaign.save_stats(&self.live.stats(&search.snapshot()))
    }

    fn aims(&self, search: &Search, is_last: bool) -> Result<Vec<AimRecord>> {
        let Some(directed) = &self.live.stages.directed else { return Ok(self.earlier_aims.clone()) };
        let progress = directed.progress(&search.launcher().keys().lock());
        let mut obstacles = if is_last { aims::obstacles(&progress, search)? } else { Default::default() };
        let mut sources = Sources::default();
        let record = |(index, progress): (usize, AimProgress)| {
            let input = match progress.coverage_key.and_then(|key| search.shortest_holder(key)) {
                Some(holder) => Some(format!("{QUEUE}/{}", input_name(&holder))),
                None => {
                    progress.first_input.as_deref().map(|input| self.keep_for_an_aim(input)).transpose()?
                }
            };
            Ok(AimRecord::new(progress, input, obstacles.remove(&index), &self.earlier_aims, &mut sources))
        };
        progress.into_iter().enumerate().map(record).collect()
    }

    /// Saves an input that reached an aim, and returns its path. A finding's file would not do, since a better input
    /// may replace it, and need not pass the aim.
    fn keep_for_an_aim(&self, input: &[u8]) -> Result<String> {
        let campaign = &self.live.campaign;
        let name = format!("{AIMS}/{}", input_name(input));
        if !campaign.folder().join(&name).exists() {
            let folder = campaign.folder().join(AIMS);
            std::fs::create_dir_all(&folder).with_context(|| cannot_write(&folder))?;
            campaign.save(&name, input)?;
        }
        Ok(name)
    }
}

fn records_of(search: &Search, held: &[HeldRecord]) -> Records {
    Records::of_holders(held, &search.launcher().keys().lock())
}
