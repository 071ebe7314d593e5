//! The two shortcuts that make mutants cheaper to run, and the care that keeps them from changing any finding.
//!
//! Once crashes are common, a harness's process survives them. And most mutants run without ASan's fake stack, while
//! seeds, waypoints and replays have it. A new failure that came by either is run again in a new process, without them.

use crate::triage::Triage;
use anyhow::Result;
use wayfuzz_core::technique::Technique;
use wayfuzz_exec::{Batch, Executor, Failure, Outcome, RunOptions};

/// Processes survive crashes once this many have died. Each false alarm doubles the number, and starts the count again.
const DEATHS_BEFORE_SURVIVING: u64 = 8;
const MOST_DOUBLINGS: u32 = 32;
/// One false alarm is forgotten for each so many crashes that are survived without another. A few come in any target
/// that reads memory which it has not set, and they would otherwise end survival for good.
const SURVIVALS_PER_FORGOTTEN_ALARM: u64 = 64;
/// A process that has survived a crash is replaced after this many batches, since its state may hide other bugs.
/// They take about a second. Under ASan, a new process spends some 20 ms on its first use of pages.
const MOST_BATCHES_AFTER_A_CRASH: u32 = 2048;
/// One batch in this many that could do without it has the fake stack.
const FAKE_STACK_ONE_IN: u64 = 16;

/// The shortcuts of one executor.
#[derive(Default)]
pub struct Shortcuts {
    /// The crashes since the last false alarm.
    crashes: u64,
    /// How often a process that had survived a crash then did what a new one does not.
    false_alarms: u32,
    batches_after_a_crash: u32,
    /// How many batches could have done without the fake stack.
    batches: u64,
    /// Whether the target has an error that only the fake stack shows. It may then have more.
    needs_fake_stack: bool,
}

impl Shortcuts {
    /// Lets the process survive a crash in the next batch, if crashes are common.
    pub fn allow_survival(&self, options: &mut RunOptions) {
        let deaths = DEATHS_BEFORE_SURVIVING << self.false_alarms.min(MOST_DOUBLINGS);
        options.survives_crashes = self.crashes >= deaths && Technique::Survival.is_used();
    }

    /// Lets the next batch run without the fake stack, unless it is one of the few that have it.
    pub fn allow_real_stack(&mut self, options: &mut RunOptions) {
        self.batches += 1;
        options.skips_fake_stack = !self.batches.is_multiple_of(FAKE_STACK_ONE_IN)
            && !self.needs_fake_stack
            && Technique::RealStack.is_used();
    }

    /// Whether the last run was in a process that had survived a crash.
    pub fn is_after_a_crash(&self) -> bool {
        self.batches_after_a_crash > 0
    }

    /// Notes that a process which had survived a crash has done what a new one does not.
    pub fn count_false_alarm(&mut self) {
        self.false_alarms += 1;
        self.crashes = 0;
    }

    /// Takes the outcome of a batch, and returns it with a failure that can be believed, or with none.
    pub fn confirm(
        &mut self,
        mut outcome: Outcome,
        batch: &Batch,
        options: &RunOptions,
        executor: &mut dyn Executor,
        triage: Triage,
    ) -> Result<Outcome> {
        self.batches_after_a_crash = if outcome.follows_a_crash { self.batches_after_a_crash + 1 } else { 0 };
        outcome.needs_restart |= self.batches_after_a_crash >= MOST_BATCHES_AFTER_A_CRASH;
        let Some(failure) = &outcome.failure else { return Ok(outcome) };
        let is_crash = matches!(failure, Failure::Crash { .. });
        self.crashes += u64::from(is_crash);
        if is_crash && options.survives_crashes && self.crashes.is_multiple_of(SURVIVALS_PER_FORGOTTEN_ALARM)
        {
            self.false_alarms = self.false_alarms.saturating_sub(1);
        }
        self.needs_fake_stack |= needs_fake_stack(failure);
        let is_doubtful = outcome.follows_a_crash || (is_crash && outcome.took_a_shortcut);
        if !is_doubtful {
            return Ok(outcome);
        }
        let input = batch.whole_input(outcome.ran - 1);
        if triage.is_known(failure, &input)? {
            return Ok(outcome);
        }
        executor.restart()?;
        self.batches_after_a_crash = 0;
        let again = executor.run(&mut Batch::of(&input), &options.for_one_input())?;
        self.needs_fake_stack |= again.failure.as_ref().is_some_and(needs_fake_stack);
        if again.failure.is_none() {
            if outcome.follows_a_crash {
                self.count_false_alarm();
            } else if !failure.is_stack_overflow() {
                // Without the fake stack, frames are larger. Any other crash is real, and needs the runs before it.
                return Ok(outcome);
            }
        }
        Ok(outcome.with_last_run(again))
    }
}

fn needs_fake_stack(failure: &Failure) -> bool {
    failure.noted("asan") == Some("stack-use-after-return")
}
