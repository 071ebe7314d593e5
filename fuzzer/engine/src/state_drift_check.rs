//! Restarts a target whose state has drifted, as when an input sets a global limit under which every later run gives up.
//!
//! Now and then a parent is run as it is, to see that it still takes the edges that it was kept for.

use crate::context::Context;
use crate::evaluation::{EvaluateOptions, Purpose};
use anyhow::Result;
use std::sync::atomic::Ordering::Relaxed;
use wayfuzz_core::roles::DomainRole;
use wayfuzz_core::turn::Turn;
use wayfuzz_exec::{Batch, RunOptions};
use wayfuzz_protocol::channel::MATCHED_PARENT;

const TURNS_BETWEEN_CHECKS: u32 = 32;
/// The same in a process that has survived a crash.
const TURNS_AFTER_A_CRASH: u32 = 4;
/// Each false alarm doubles that number, up to this many times. A target that never repeats itself would
/// otherwise be restarted for nothing, all the time.
const MOST_DOUBLINGS: u32 = 6;

/// When one worker's next check is due.
#[derive(Default)]
pub struct StateDriftCheck {
    turns: u32,
    doublings: u32,
}

impl StateDriftCheck {
    /// Checks the target with the turn's parent, if a check is due and the parent was kept for coverage.
    pub fn before_turn(&mut self, turn: &Turn, context: &mut Context) -> Result<()> {
        self.turns = self.turns.saturating_add(1);
        let is_after_a_crash = context.shortcuts.is_after_a_crash();
        let between_checks = if is_after_a_crash { TURNS_AFTER_A_CRASH } else { TURNS_BETWEEN_CHECKS };
        // A program with a `main` is forked for each run, so it has no state to drift.
        if self.turns < between_checks << self.doublings
            || turn.records.is_empty()
            || context.target_info().has_main
        {
            return Ok(());
        }
        let role = context.read_corpus(|corpus| turn.lane.map(|lane| corpus.lanes()[lane].role));
        if role != Some(DomainRole::Coverage) {
            return Ok(());
        }
        self.turns = 0;
        if repeats_records(turn, context)? {
            return Ok(());
        }
        context.executor.restart()?;
        if repeats_records(turn, context)? {
            // The parent itself may be what changes the state.
            context.executor.restart()?;
            if is_after_a_crash {
                context.shortcuts.count_false_alarm();
            } else {
                context.shared.counts.has_state_drift.store(true, Relaxed);
            }
            self.doublings = 0;
        } else {
            self.doublings = MOST_DOUBLINGS.min(self.doublings + 1);
        }
        Ok(())
    }
}

fn repeats_records(turn: &Turn, context: &mut Context) -> Result<bool> {
    let mut options = RunOptions::default();
    options.parent_records = turn.records.clone();
    options.shorter_than = turn.parent.len() + 1;
    let evaluation =
        context.evaluate(&mut Batch::of(&turn.parent), EvaluateOptions::new(Purpose::Rerun, options))?;
    Ok(!evaluation.failures.is_empty()
        || evaluation.reports.iter().any(|report| report.key == MATCHED_PARENT))
}
