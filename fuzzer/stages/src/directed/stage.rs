//! The directed stage: it gives the turns of the domain of distances to the parents that are nearest to an aim.

use super::lines::AimWarnings;
use super::progress::AimProgress;
use super::scheduler::{DirectedPick, DirectedScheduler};
use super::spec::AimSpecs;
use anyhow::Result;
use std::sync::{Arc, Mutex, MutexGuard};
use wayfuzz_core::corpus::Corpus;
use wayfuzz_core::keys::Keys;
use wayfuzz_core::mutate::Random;
use wayfuzz_core::roles::DomainRole;
use wayfuzz_core::schedule::{Cost, LONGEST_TURN, SHORTEST_TURN};
use wayfuzz_core::turn::Turn;
use wayfuzz_engine::{Context, Evaluation, Notice, Stage};

/// A turn has at least this many runs, since logging its parent's operands costs far more than a run does.
const LEAST_RUNS: f64 = 16.0;
/// One turn in this many goes to the input that has come closest to passing a blocking comparison.
const CLOSEST_ONE_IN: usize = 3;
/// That input counts as having had fewer turns than this, so that its operands are logged now and then.
const CLOSEST_TURNS: usize = 16;
/// One turn in this many gets the longer mutants of a goal.
const GOAL_ONE_IN: usize = 4;

/// A directed search, which all workers share. Whoever also needs the keys locks them first.
#[derive(Clone)]
pub struct Directed(Arc<Mutex<DirectedScheduler>>);

impl Directed {
    /// Finds the aims' code, and gives the target its distances to it. The lines of the keys' patch are aims too.
    /// Returns `None` if there is nothing to aim at.
    pub fn new(specs: &AimSpecs, keys: &mut Keys, warnings: &mut AimWarnings) -> Result<Option<Directed>> {
        let scheduler = DirectedScheduler::new(specs, keys, warnings)?;
        Ok(if keys.aims == 0 { None } else { Some(Directed(Arc::new(Mutex::new(scheduler)))) })
    }

    /// The stage of one worker.
    pub fn stage(&self) -> impl Stage + use<> {
        DirectedStage { directed: self.clone(), pick: None }
    }

    /// How many aims there are.
    pub fn aims(&self) -> usize {
        self.scheduler().aims.len()
    }

    /// The names of the aims that this session has reached, in that order.
    pub fn reached(&self) -> Vec<String> {
        let scheduler = self.scheduler();
        scheduler.reached.iter().map(|&aim| scheduler.aims[aim].code.name.clone()).collect()
    }

    /// The names of the aims that no path leads to from where a run starts.
    pub fn without_a_path(&self) -> Vec<String> {
        self.scheduler().aims.iter().filter(|aim| !aim.has_path).map(|aim| aim.code.name.clone()).collect()
    }

    /// How far the search has come with each aim.
    pub fn progress(&self, keys: &Keys) -> Vec<AimProgress> {
        self.scheduler().progress(keys)
    }

    fn scheduler(&self) -> MutexGuard<'_, DirectedScheduler> {
        self.0.lock().unwrap()
    }
}

struct DirectedStage {
    directed: Directed,
    /// What the current turn was chosen for, if this stage chose its parent.
    pick: Option<DirectedPick>,
}

impl Stage for DirectedStage {
    fn follows_writes(&self) -> bool {
        true
    }

    fn on_notice(&mut self, notice: &Notice, context: &mut Context) {
        let keys = context.launcher().keys().lock();
        let mut scheduler = self.directed.scheduler();
        match notice {
            Notice::Calibrated { parent, writes } => {
                scheduler.note_reached(&parent.input, writes, &[], &keys, context.seconds());
                scheduler.add_parent(parent, writes);
            }
            Notice::FailedRun { input, writes, stack } => {
                scheduler.note_reached(input, writes, stack, &keys, context.seconds())
            }
            Notice::Seed(_) | Notice::Finding(_) | Notice::EarlierFinding(_) | Notice::BetterInput(_) => {}
        }
    }

    /// The scheduler of aims knows more than the map of distances does, so it takes nearly all of that domain's turns.
    fn choose_parent(&mut self, turn: &mut Turn, corpus: &mut Corpus, keys: &Keys, random: &mut Random) {
        let Some(lane) = turn.lane.filter(|&lane| keys.domains[lane].role == DomainRole::Distance) else {
            return;
        };
        let mut scheduler = self.directed.scheduler();
        corpus.set_weight(lane, scheduler.weight());
        let Some(mut pick) = scheduler.pick(keys, random) else { return };
        if let Some(closest) = pick.blocking_key.and_then(|key| corpus.holder_of(key))
            && random.one_in(CLOSEST_ONE_IN)
        {
            pick.parent = closest;
            pick.turns = random.below(CLOSEST_TURNS) as u32;
        }
        let time = (SHORTEST_TURN * f64::from(1 + pick.turns).sqrt()).min(LONGEST_TURN);
        turn.parent = pick.parent.input.clone();
        turn.cost_per_run = pick.parent.cost_per_run;
        turn.number = pick.turns;
        turn.runs = (time / turn.cost_per_run).ceil().max(LEAST_RUNS) as usize;
        turn.is_for_goal = random.one_in(GOAL_ONE_IN);
        turn.records.clear();
        turn.blocking_sites = Some(pick.blocking_sites.clone());
        if let Some(hints) = pick.hints.take() {
            turn.tokens = hints;
        }
        self.pick = Some(pick);
    }

    fn end_turn(&mut self, _: &Turn, _: &Evaluation, cost: Cost, _: &mut Context) {
        if let Some(pick) = self.pick.take() {
            self.directed.scheduler().charge(&pick, cost);
        }
    }
}
