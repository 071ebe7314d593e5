//! One worker's loop: take a turn, mutate, and run.

use super::canary::Canary;
use super::comparisons::Comparisons;
use super::corpus::Turn;
use super::grower::Grower;
use super::schedule::Cost;
use super::structured::Structures;
use super::{Search, seeds};
use crate::campaign::stats::Stats;
use crate::mutate::{Material, Mix, Mutant, Random, Recipe};
use crate::target::{Batch, Executor, Failure, Output, Watching};
use crate::technique::Technique;
use anyhow::Result;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};
use wayfuzz_protocol::channel::MAX_INPUT;
use wayfuzz_protocol::message::Detail;

/// Estimates for a repeatable search, which may not look at the clock.
pub(super) const COUNTED_TRACE: Cost = 20e3;
const COUNTED_FAILURE: Cost = 2e6;

/// A goal has this much room from the start. More would make every run slow before the code is explored.
const GOAL_LENGTH: usize = 256;
/// A mutant may always outgrow its parent by this much.
const HEADROOM: usize = 8;
/// Of turns. The others reach the code behind a failed check.
const REPAIR_PERCENT: usize = 60;

pub(super) struct Worker<'a> {
    pub search: &'a Search<'a>,
    pub executor: Executor<'a>,
    pub random: Random,
    batch: Batch,
    /// Mutants for coverage are no longer than this. It grows while nothing new is found.
    length_limit: usize,
    pub barren_runs: usize,
    pub hangs: u32,
    /// The inputs that it is running are another fuzzer's.
    pub is_importing: bool,
    /// Stands in for the cost of an input that is not traced.
    pub last_traced_cost: Option<Cost>,
    /// For coverage, and for goals.
    pub mixes: [Mix; 2],
    /// How each input of the batch was made, if by a mix.
    recipes: Vec<Option<Recipe>>,
    pub comparisons: Comparisons,
    pub structures: Structures,
    pub canary: Canary,
}

/// What a batch came to.
#[derive(Default)]
pub(super) struct Tally {
    pub runs: usize,
    failures: usize,
    /// The time that went into judging waypoints, which their domains pay for.
    judging: Cost,
}

pub fn work<'a>(search: &'a Search<'a>, number: usize) -> Result<()> {
    let mut executor =
        Executor::new(search.target, search.options.limits, search.keys, search.stop, Output::Usual)?;
    executor.prepare(false)?;
    let lengthens = Technique::Lengths.is_used() && !search.options.manner.any_length;
    let seed = search.options.seed.wrapping_add(number as u64);
    let random = Random::new(seed);
    let mut worker = Worker {
        search,
        executor,
        random,
        batch: Batch::default(),
        length_limit: if lengthens { 8 } else { search.options.max_len.max(8) },
        barren_runs: 0,
        hangs: 0,
        is_importing: false,
        last_traced_cost: None,
        mixes: Default::default(),
        recipes: Vec::new(),
        comparisons: Comparisons::default(),
        structures: Structures::default(),
        canary: Canary::default(),
    };
    worker.load_seeds(number == 0 && search.grammar.is_none())?;
    if !search.stop.load(Relaxed) {
        search.loaded.get_or_init(|| Stats::of(search));
    }
    let growing = search.growing.as_ref().filter(|_| worker.may_make_any_bytes());
    let (mut grower, mut owed) = (None, search.options.pattern_start);
    while !search.stop.load(Relaxed) {
        let is_catching_up = search.inbox.is_catching_up.load(Acquire);
        if let Some(mut parcel) = search.inbox.take() {
            let patterns = std::mem::take(&mut parcel.patterns);
            worker.open(parcel)?;
            if let Some(growing) = growing.filter(|_| !patterns.is_empty()) {
                Grower::kept_in(&mut grower, search, growing, seed)?.adopt(&patterns)?;
            }
            search.finish_parcel();
        } else if is_catching_up {
            std::thread::sleep(Duration::from_millis(1));
        } else if let Some(growing) = growing.filter(|_| owed > 0.0) {
            owed -= Grower::kept_in(&mut grower, search, growing, seed)?.take_turn()?;
        } else if let Some(cost) = worker.take_turn()? {
            owed += cost * search.options.pattern_share;
        } else {
            break;
        }
    }
    if search.options.manner.is_libfuzzers && !worker.executor.retire() {
        search.counts.failed_exits.fetch_add(1, Relaxed);
    }
    Ok(())
}

impl Worker<'_> {
    /// Otherwise the harness counts on inputs that its own mutator made, or that are printable.
    pub fn may_make_any_bytes(&self) -> bool {
        !self.executor.greeting.has_custom_mutator && !self.search.options.manner.only_ascii
    }

    fn load_seeds(&mut self, with_empty_input: bool) -> Result<()> {
        let (max_len, manner) = (self.search.options.max_len, self.search.options.manner);
        if with_empty_input && (self.search.options.runs != Some(0) || manner.is_libfuzzers) {
            self.run_seed(&[])?;
        }
        while !self.search.stop.load(Relaxed) {
            let Some(next) = self.search.seeds.lock().unwrap().pop() else { break };
            let is_run_whole = !manner.is_libfuzzers && next.bytes <= MAX_INPUT as u64;
            let Some(mut seed) = seeds::read(&next.path, if is_run_whole { MAX_INPUT } else { max_len })
            else {
                continue;
            };
            self.search.add_lead(&seed);
            // Only the whole of a long seed can show that it fails.
            if seed.len() > max_len
                && let Some(failure) = self.executor.run_one(&seed, Detail::Operands)?.failure
            {
                self.triage(&failure, &seed)?;
            }
            seed.truncate(max_len);
            self.length_limit = self.length_limit.max(seed.len());
            self.run_seed(&seed)?;
        }
        Ok(())
    }

    fn run_seed(&mut self, seed: &[u8]) -> Result<()> {
        self.search.claim_runs(1);
        self.run_batch(&mut Batch::of(seed), None, None).map(drop)
    }

    /// Returns its cost, or `None` once the runs are used up.
    fn take_turn(&mut self) -> Result<Option<Cost>> {
        let began = Instant::now();
        let search = self.search;
        let turn = {
            let mut corpus = search.corpus.lock().unwrap();
            corpus.next_turn(&search.keys.lock().unwrap(), &mut self.random)
        };
        let runs = search.claim_runs(turn.runs);
        if runs == 0 {
            return Ok(None);
        }
        self.check_process(&turn)?;
        let mut batch = std::mem::take(&mut self.batch);
        batch.clear();
        self.recipes.clear();
        // A parent's first turn, and ever rarer later ones, go to its comparisons.
        let compares = (turn.number + 1).is_power_of_two() && turn.number != 1;
        let holes = self.fill_by_structure(&mut batch, &turn, runs, compares)?;
        let is_filled = holes.is_some() || batch.len() >= runs || batch.is_full();
        if batch.len() == 0 {
            self.fill_from_harness(&mut batch, &turn, runs, compares)?;
        }
        if !self.executor.greeting.has_custom_mutator && !is_filled {
            if compares {
                self.fill_from_comparisons(&mut batch, &turn, runs)?;
            }
            self.recipes.resize(batch.len(), None);
            self.fill_with_havoc(&mut batch, &turn, runs);
        } else if batch.len() == 0 {
            // The mutator declined, and the runs that were asked for must still come to an end.
            batch.push(&turn.parent);
        }
        if search.options.manner.only_ascii {
            batch.make_printable();
        }
        let mutated = Instant::now();
        let tally = self.run_batch(&mut batch, Some(&turn), holes)?;
        self.batch = batch;
        search.release_runs(turn.runs - tally.runs);
        self.lengthen_if_barren(tally.runs);

        let (cost, cost_per_run) = if search.options.repeatable {
            (turn.cost * runs as f64 + COUNTED_FAILURE * tally.failures as f64, None)
        } else {
            let running = (mutated.elapsed().as_nanos() as f64 - tally.judging).max(1.0);
            ((mutated - began).as_nanos() as f64 + running, Some(running / tally.runs.max(1) as f64))
        };
        search.corpus.lock().unwrap().end_turn(&turn, cost, cost_per_run);
        Ok(Some(cost))
    }

    fn lengthen_if_barren(&mut self, runs: usize) {
        let step = self.length_limit.ilog2() as usize;
        self.barren_runs += runs;
        if self.barren_runs > 200 * step {
            self.length_limit =
                (self.length_limit + self.barren_runs / 200).min(self.search.options.max_len.max(8));
            self.barren_runs = 0;
        }
    }

    fn fill_with_havoc(&mut self, batch: &mut Batch, turn: &Turn, runs: usize) {
        let max_len = self.search.options.max_len;
        let limit =
            if turn.is_for_goal { (2 * self.length_limit).max(GOAL_LENGTH) } else { self.length_limit };
        let room = limit.max(turn.parent.len() + HEADROOM).min(max_len);
        let material = Material { donors: &turn.donors, tokens: &turn.tokens };
        let mix = &mut self.mixes[usize::from(turn.is_for_goal)];
        mix.start_batch(runs.saturating_sub(batch.len()), &mut self.random);
        while batch.len() < runs && !batch.is_full() {
            batch.push_with(room, |room| {
                let mut mutant = Mutant::new(room, &turn.parent);
                self.recipes.push(Some(mix.mutate(&mut mutant, &mut self.random, &material)));
                mutant.len()
            });
        }
    }

    /// Credits the changes that made an input of the batch.
    pub fn reward(&mut self, index: usize, turn: &Turn) {
        if let Some(&Some(recipe)) = self.recipes.get(index) {
            self.mixes[usize::from(turn.is_for_goal)].reward(recipe);
        }
    }

    fn watching(&mut self, turn: &Turn) -> Watching {
        let mut watching = Watching::default();
        if !turn.records.is_empty() && Technique::Trimming.is_used() {
            // A goal also drifts among inputs that are as good, which is how it crosses a plateau.
            watching.records = turn.records.clone();
            watching.shorter_than = turn.parent.len() + usize::from(turn.is_for_goal);
        }
        if self.random.below(100) < REPAIR_PERCENT {
            watching.checksums = self.checksums_for(turn);
        }
        watching
    }

    /// Goes on after an input that fails, but not once so much has moved that the rest is stale.
    pub fn run_batch(
        &mut self,
        batch: &mut Batch,
        turn: Option<&Turn>,
        holes: Option<Watching>,
    ) -> Result<Tally> {
        let watching = holes.or_else(|| turn.map(|turn| self.watching(turn))).unwrap_or_default();
        let mut tally = Tally::default();
        loop {
            let outcome = self.executor.run(batch, Detail::Moves, &watching)?;
            tally.runs += outcome.ran;
            self.search.count(&outcome, batch);
            tally.judging += self.judge(batch, &outcome, turn)?;
            let Some(failure) = &outcome.failure else { return Ok(tally) };
            self.triage(failure, batch.input(outcome.ran - 1))?;
            tally.failures += 1;
            batch.advance(outcome.ran);
            self.recipes.drain(..outcome.ran.min(self.recipes.len()));
            let is_costly = matches!(failure, Failure::Hang { .. }) || tally.failures >= 8;
            if batch.len() == 0 || is_costly || self.search.stop.load(Relaxed) {
                return Ok(tally);
            }
        }
    }
}
