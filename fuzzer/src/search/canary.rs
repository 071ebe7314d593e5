//! Replaces a process that an input has spoiled, say by setting a global limit under which every later run gives up.
//!
//! Now and then a parent is run as it is, to see that it still takes the edges that it was kept for.

use super::corpus::Turn;
use super::worker::Worker;
use crate::target::{Batch, Watching};
use anyhow::Result;
use std::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::MATCHED;
use wayfuzz_protocol::message::Detail;

const TURNS_BETWEEN: u32 = 32;
/// A target that never repeats itself would otherwise be restarted for nothing, all the time.
const MOST_FALSE_ALARMS: u32 = 6;

#[derive(Default)]
pub struct Canary {
    turns: u32,
    false_alarms: u32,
}

impl Worker<'_> {
    pub(super) fn check_process(&mut self, turn: &Turn) -> Result<()> {
        self.canary.turns += 1;
        let is_due = self.canary.turns >= TURNS_BETWEEN << self.canary.false_alarms;
        let is_coverage = |lane: usize| self.search.corpus.lock().unwrap().lanes()[lane].is_coverage;
        if !is_due
            || turn.records.is_empty()
            || self.search.target.forks
            || !turn.lane.is_some_and(is_coverage)
        {
            return Ok(());
        }
        self.canary.turns = 0;
        if !self.repeats(turn)? {
            self.executor.prepare(true)?;
            let was_spoiled = self.repeats(turn)?;
            // The parent itself may be what spoils it.
            self.executor.prepare(was_spoiled)?;
            self.search.counts.was_spoiled.fetch_or(was_spoiled, Relaxed);
            self.canary.false_alarms =
                if was_spoiled { 0 } else { MOST_FALSE_ALARMS.min(self.canary.false_alarms + 1) };
        }
        Ok(())
    }

    fn repeats(&mut self, turn: &Turn) -> Result<bool> {
        let watching = Watching {
            records: turn.records.clone(),
            shorter_than: turn.parent.len() + 1,
            ..Watching::default()
        };
        let outcome = self.executor.run(&mut Batch::of(&turn.parent), Detail::Moves, &watching)?;
        if let Some(failure) = &outcome.failure {
            self.triage(failure, &turn.parent)?;
        }
        Ok(outcome.failure.is_some() || outcome.reports.iter().any(|report| report.key == MATCHED))
    }
}
