//! The growth stage: when it gets a turn, and what it is told.

use super::searcher::{Searcher, Task, Task::*};
use super::state::GrowthState;
use crate::inbox::Inbox;
use anyhow::Result;
use std::sync::Arc;
use wayfuzz_core::roles::Counter;
use wayfuzz_core::schedule::Lane;
use wayfuzz_engine::{Context, Notice, Problem, Stage};

/// The stage's share of the time beside mutation, and its head start in seconds. It starts late, so that mutation
/// can first gather something to repeat.
const SHARE: f64 = 1.3;
const HEAD_START: f64 = -0.1;
/// The same if only memory is counted. Most allocation bombs are one field, which mutation finds.
const MEMORY_SHARE: f64 = 0.25;
const MEMORY_HEAD_START: f64 = -0.25;
/// The same if the user has asked for growth above all.
const FAVOURED_SHARE: f64 = 4.0;
const FAVOURED_HEAD_START: f64 = 1.0;

/// The tasks, and their weights. One that has nothing to do varies patterns instead.
const TASKS: [Task; 9] = [Vary, Derive, UseSeed, ProbeFar, Survey, Records, Chains, Collisions, UnseenTime];
const TASK_WEIGHTS: [f64; 9] = [8.0, 1.5, 2.5, 0.5, 1.0, 1.0, 0.4, 0.5, 0.3];

/// The stage that searches for complexity bombs. It is idle unless some domain counts a cost.
pub struct GrowthStage {
    state: Arc<GrowthState>,
    inbox: Arc<Inbox>,
    is_favoured: bool,
    /// It is made at the first turn, since that starts another process.
    searcher: Option<Searcher>,
}

impl GrowthStage {
    pub fn new(state: Arc<GrowthState>, inbox: Arc<Inbox>, is_favoured: bool) -> GrowthStage {
        GrowthStage { state, inbox, is_favoured, searcher: None }
    }

    /// Returns `None` if the target gives the stage nothing to do.
    fn searcher(&mut self, context: &mut Context) -> Result<Option<&mut Searcher>> {
        if self.searcher.is_none()
            && self.has_work(context)
            && let Some(launcher) = context.cost_launcher()
        {
            let began = context.clock();
            self.searcher = Some(Searcher::new(self.state.clone(), launcher.keys().clone(), context)?);
            context.refund_since(began);
        }
        Ok(self.searcher.as_mut())
    }
}

impl Stage for GrowthStage {
    fn lane(&self, context: &Context) -> Lane {
        let keys = context.launcher().keys().lock();
        let is_memory = |counter| matches!(counter, Counter::Heap | Counter::Requested);
        let lane = if self.is_favoured {
            Lane::new(FAVOURED_SHARE).with_head_start(FAVOURED_HEAD_START)
        } else if keys.maps.iter().filter_map(|map| map.counter).all(is_memory) {
            Lane::new(MEMORY_SHARE).with_head_start(MEMORY_HEAD_START).following_coverage()
        } else {
            Lane::new(SHARE).with_head_start(HEAD_START)
        };
        lane.with_tasks(&TASK_WEIGHTS)
    }

    fn has_work(&self, context: &Context) -> bool {
        context.cost_launcher().is_some() && !context.options().only_ascii
    }

    fn is_urgent(&self, _: &Context) -> bool {
        self.inbox.pending() > 0 && !self.inbox.patterns.lock().unwrap().is_empty()
    }

    fn take_turn(&mut self, context: &mut Context) -> Result<()> {
        if let Some(task) = context.task() {
            return self
                .searcher(context)?
                .map_or(Ok(()), |searcher| searcher.take_turn(TASKS[task], context));
        }
        let Some(patterns) = self.inbox.patterns.lock().unwrap().pop_front() else { return Ok(()) };
        if let Some(searcher) = self.searcher(context)? {
            patterns.iter().try_for_each(|pattern| searcher.prove_imported(pattern, context))?;
        }
        self.inbox.finish_parcel(context.is_stopped());
        Ok(())
    }

    fn on_notice(&mut self, notice: &Notice, context: &mut Context) {
        match notice {
            _ if !self.has_work(context) => {}
            Notice::Seed(seed) => {
                self.state.add_seed(seed);
                self.state.add_example(seed);
            }
            Notice::Finding(finding)
                if matches!(finding.problem, Problem::Hang | Problem::Oom { .. })
                    && finding.amplification.is_none() =>
            {
                self.state.add_seed(finding.input());
            }
            _ => {}
        }
    }
}
