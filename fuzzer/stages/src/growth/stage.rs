//! The growth stage: it makes candidate patterns, probes the promising ones, and proves suspects.

use super::blame::Suspect;
use super::cost_runner::CostRunner;
use super::pattern_corpus::{EXPANDED_BYTES, Holder, LONGEST_PATTERN, try_candidates};
use super::probe::GrowthProbe;
use super::proof::{Bomb, HIGH_ORDER, Verdict, id_of_growth, shrink_and_prove};
use super::state::{GrowthState, Sighting};
use crate::inbox::Inbox;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use wayfuzz_core::growth::{Growth, Order, Resource};
use wayfuzz_core::mutate::{MutationSources, Random};
use wayfuzz_core::pattern::{self, Pattern, PatternSources, part_of};
use wayfuzz_core::roles::Counter;
use wayfuzz_core::schedule::Lane;
use wayfuzz_engine::{Context, EvaluateOptions, Notice, Problem, Purpose, Search, Stage};
use wayfuzz_exec::{Batch, Failure, RunOptions, SharedKeys};

/// The candidates of a turn, and the parents that they are varied from.
const CANDIDATES: usize = 96;
const PARENTS: usize = 16;
/// The work, in edges, that the variants of one parent may take in a turn.
const WORK_PER_PARENT: u64 = 50_000;
/// How many turns take slices of each growth seed.
const TURNS_PER_SEED: usize = 24;
/// How many slices of a long input are probed in a turn, and the longest seed that has them probed.
const SLICES_PROBED: usize = 8;
const LONGEST_PROBED_SEED: usize = 64 << 10;
/// So many of a turn's donors are any inputs of the corpus. The rest are the shortest inputs for some edges.
const PLAIN_DONORS: usize = 4;
/// In a target whose state drifts, the process is replaced once in about this many turns.
const TURNS_PER_PROCESS: usize = 128;
/// A known bomb is proven again for a pattern whose order is this much higher, or that is shorter and at most this much lower.
const HIGHER_ORDER_BY: f64 = 0.7;
const SAME_ORDER_WITHIN: f64 = 0.2;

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

/// A kind of turn.
#[derive(Clone, Copy)]
enum Task {
    /// Mutates and crosses the patterns in the corpus of patterns.
    Vary,
    /// Makes patterns from slices of the inputs in the search's corpus.
    Derive,
    /// Makes patterns from a growth seed.
    UseSeed,
    /// Probes a pattern at larger sizes than candidates are run at.
    ProbeFar,
}

const TASKS: [Task; 4] = [Task::Vary, Task::Derive, Task::UseSeed, Task::ProbeFar];
const TASK_WEIGHTS: [f64; 4] = [8.0, 1.5, 2.5, 0.5];

type Probe = fn(&mut CostRunner, &Pattern) -> Result<GrowthProbe>;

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
        let lane = if self.is_favoured {
            Lane::new(FAVOURED_SHARE).with_head_start(FAVOURED_HEAD_START)
        } else if keys.counts(Counter::Edges) || keys.counts(Counter::WholeRun) {
            Lane::new(SHARE).with_head_start(HEAD_START)
        } else {
            Lane::new(MEMORY_SHARE).with_head_start(MEMORY_HEAD_START)
        };
        lane.with_tasks(&TASK_WEIGHTS)
    }

    fn has_work(&self, context: &Context) -> bool {
        context.cost_launcher().is_some() && context.may_make_any_bytes()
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
            Notice::Seed(seed) => self.state.add_seed(seed),
            Notice::Finding(finding) if matches!(finding.problem, Problem::Hang | Problem::Oom { .. }) => {
                self.state.add_seed(finding.input());
            }
            _ => {}
        }
    }
}

/// One worker's part of the search for growth.
struct Searcher {
    state: Arc<GrowthState>,
    /// The keys that count costs.
    keys: SharedKeys,
    probe_timeout: Duration,
    /// It has numbers of its own, so that how much it does has no effect on mutation.
    random: Random,
    /// The growth seed in use, and how many more turns it gets.
    seed: Arc<[u8]>,
    seed_turns_left: usize,
    /// The id that each suspect would have as a finding, if that is known before a proof.
    ids: FxHashMap<Suspect, Option<String>>,
    /// The process is to be replaced before the next candidates run.
    needs_restart: bool,
}

impl Searcher {
    fn new(state: Arc<GrowthState>, keys: SharedKeys, context: &mut Context) -> Result<Searcher> {
        Ok(Searcher {
            state,
            probe_timeout: CostRunner::new(context, keys.clone())?.probe_timeout,
            keys,
            random: Random::new(!context.random_seed()),
            seed: Arc::default(),
            seed_turns_left: 0,
            ids: FxHashMap::default(),
            needs_restart: false,
        })
    }

    fn runner<'a>(&self, context: &'a mut Context) -> CostRunner<'a> {
        let is_hurried = !context.options().is_repeatable;
        let mut runner = CostRunner::with_timeout(context, self.keys.clone(), self.probe_timeout);
        runner.is_hurried = is_hurried;
        runner
    }

    fn take_turn(&mut self, task: Task, context: &mut Context) -> Result<()> {
        self.needs_restart |= context.has_state_drift() && self.random.one_in(TURNS_PER_PROCESS);
        let (donors, tokens) = context.read_corpus(|corpus| {
            let mut donors = corpus.draw_donors(&mut self.random);
            for donor in donors.iter_mut().skip(PLAIN_DONORS) {
                *donor = corpus.draw_by_edge(&mut self.random).unwrap_or(donor.clone());
            }
            (donors, corpus.tokens.clone())
        });
        match task {
            Task::Vary => self.vary(MutationSources { donors: &donors, tokens: &tokens }, context),
            Task::UseSeed if self.use_seed(context)? => Ok(()),
            Task::Derive | Task::UseSeed => self.derive(&donors, context),
            Task::ProbeFar => self.probe_far(&donors, context),
        }
    }

    /// Proves a pattern that is said to be a bomb.
    fn prove_imported(&mut self, pattern: &Pattern, context: &mut Context) -> Result<()> {
        for probe in [GrowthProbe::near, GrowthProbe::from_one_round, GrowthProbe::far] {
            if !self.probe_and_examine(probe, pattern, context)?.suspects.is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn pick(&mut self) -> Option<[Arc<Holder>; 2]> {
        self.state.corpus.lock().unwrap().pick(&mut self.random)
    }

    fn vary(&mut self, sources: MutationSources, context: &mut Context) -> Result<()> {
        let mut candidates = Vec::new();
        for _ in 0..PARENTS {
            let Some([parent, mate]) = self.pick() else { break };
            let pattern_sources = PatternSources { sources, other: &mate.pattern };
            // A costly parent gets few variants, and one that is too costly for one gets it seldom.
            let work = WORK_PER_PARENT.saturating_add(self.random.below(parent.work as usize) as u64);
            let count = ((work / parent.work.max(1)) as usize).min(CANDIDATES / PARENTS);
            let pairings = parent.next_pairings(count);
            let variants = (pairings.len() / 2..count)
                .map(|_| pattern::vary(&parent.pattern, &pattern_sources, &mut self.random));
            candidates.extend(variants.chain(pairings));
        }
        self.try_candidates(candidates, context)
    }

    fn derive(&mut self, inputs: &[Arc<[u8]>], context: &mut Context) -> Result<()> {
        let random = &mut self.random;
        let mut candidate = || {
            let input = random.pick(inputs)?;
            let length = input.len().min(LONGEST_PATTERN);
            let start = if random.one_in(2) { 0 } else { random.below(input.len() - length + 1) };
            Some(pattern::derive(&part_of(&input[start..start + length]), random))
        };
        let mut candidates = self.state.take_offers(CANDIDATES);
        candidates.extend((candidates.len()..CANDIDATES).filter_map(|_| candidate()));
        self.try_candidates(candidates, context)
    }

    /// Returns false if there is no growth seed.
    fn use_seed(&mut self, context: &mut Context) -> Result<bool> {
        if self.seed_turns_left == 0 {
            let Some(seed) = self.state.take_seed() else { return Ok(false) };
            let guesses = pattern::infer(&seed);
            for guess in &guesses {
                self.probe_and_examine(GrowthProbe::near, guess, context)?;
            }
            self.try_candidates(guesses, context)?;
            self.seed = seed;
            self.seed_turns_left = TURNS_PER_SEED;
        }
        self.seed_turns_left -= 1;
        let seed = self.seed.clone();
        self.derive(std::slice::from_ref(&seed), context)?;
        if seed.len() > LONGEST_PATTERN && seed.len() < LONGEST_PROBED_SEED {
            self.probe_slices(&seed, context)?;
        }
        Ok(true)
    }

    /// Probes patterns that repeat a slice of the whole input. A long input is too long to be a candidate, but all
    /// of it may be needed to reach the code.
    fn probe_slices(&mut self, input: &[u8], context: &mut Context) -> Result<()> {
        let symbols = part_of(input);
        for _ in 0..SLICES_PROBED {
            let pattern = pattern::derive(&symbols, &mut self.random);
            self.probe_and_examine(GrowthProbe::near, &pattern, context)?;
        }
        Ok(())
    }

    fn probe_far(&mut self, inputs: &[Arc<[u8]>], context: &mut Context) -> Result<()> {
        if let Some(long) = inputs.iter().find(|input| input.len() > LONGEST_PATTERN)
            && self.random.one_in(2)
        {
            return self.probe_slices(long, context);
        }
        let Some([holder, _]) = self.pick() else { return Ok(()) };
        let near = self.probe_and_examine(GrowthProbe::near, &holder.pattern, context)?;
        if near.suspects.is_empty() && near.failure().is_none() {
            self.probe_and_examine(GrowthProbe::far, &holder.pattern, context)?;
        }
        Ok(())
    }

    fn try_candidates(&mut self, candidates: Vec<Pattern>, context: &mut Context) -> Result<()> {
        let restarts = std::mem::take(&mut self.needs_restart);
        let results = try_candidates(&self.state.corpus, &mut self.runner(context), candidates, restarts)?;
        self.state.patterns_tried.fetch_add(results.runs as u64, Relaxed);
        for (failure, input) in &results.failures {
            self.report_exhaustion(failure, input, context)?;
        }
        for pattern in &results.promising {
            self.probe_and_examine(GrowthProbe::near, pattern, context)?;
            // A counter that only stood in for some byte may reach a value that the target refuses.
            let frozen = pattern.without_counters(pattern.rounds_in(EXPANDED_BYTES));
            if frozen != *pattern && frozen.grows() {
                self.probe_and_examine(GrowthProbe::near, &frozen, context)?;
            }
        }
        Ok(())
    }

    fn probe_and_examine(
        &mut self,
        probe: Probe,
        pattern: &Pattern,
        context: &mut Context,
    ) -> Result<GrowthProbe> {
        let probe = probe(&mut self.runner(context), pattern)?;
        self.examine(&probe, context)?;
        Ok(probe)
    }

    /// Tries to prove those of a probe's suspects that are wanted and due.
    fn examine(&mut self, probe: &GrowthProbe, context: &mut Context) -> Result<()> {
        let search = context.search();
        let keys = self.keys.clone();
        let id_of = |suspect: Suspect| {
            let keys = keys.lock();
            suspect.place(&keys).map(|place| id_of_growth(suspect.resource(), &place, &keys))
        };
        for (index, &suspect) in probe.suspects.iter().enumerate() {
            let is_hidden =
                probe.suspects[..index].iter().any(|other| other.resource() == suspect.resource());
            let steepness = [HIGH_ORDER, f64::MAX].partition_point(|&step| step < probe.order(suspect));
            let id = self.ids.entry(suspect).or_insert_with(|| id_of(suspect));
            if !is_wanted(&search, id.as_deref(), probe, suspect)
                || !self.state.is_due(Sighting::Suspect { suspect, is_hidden, steepness })
            {
                continue;
            }
            let began = context.clock();
            let is_still_wanted = |shrunk: &GrowthProbe, suspect| {
                is_wanted(&search, id_of(suspect).as_deref(), shrunk, suspect)
            };
            match shrink_and_prove(&mut self.runner(context), probe, suspect, is_still_wanted)? {
                Verdict::Proven(bomb) if self.report(&bomb, context)? => {
                    // Proving a bomb is what the search is for, so it is charged to nobody.
                    context.refund_since(began);
                    self.look_for_exponential(&bomb.growth, context)?;
                }
                Verdict::Failed(failure, input) => self.report_exhaustion(&failure, &input, context)?,
                Verdict::Proven(_) | Verdict::Unproven => {}
            }
        }
        if probe.suspects.iter().all(|suspect| suspect.resource() == Resource::Stack)
            && let Some((failure, input)) = probe.failure()
        {
            self.report_exhaustion(failure, &input, context)?;
        }
        Ok(())
    }

    /// Returns whether the bomb is a new finding, or a better pattern for a known one.
    fn report(&self, bomb: &Bomb, context: &mut Context) -> Result<bool> {
        let search = context.search();
        let finding = bomb.finding(&mut self.runner(context), search.places())?;
        context.report(finding)
    }

    /// Tries the pairings of a pattern with a high power. That is often an exponential, of which one part has not
    /// been repeated yet.
    fn look_for_exponential(&mut self, growth: &Growth, context: &mut Context) -> Result<()> {
        if !matches!(growth.order, Order::Power(power) if power > HIGH_ORDER) {
            return Ok(());
        }
        for pattern in pattern::pairings(&growth.pattern) {
            let probe = GrowthProbe::from_one_round(&mut self.runner(context), &pattern)?;
            if probe.suspects.iter().any(|&suspect| probe.order(suspect).is_infinite()) {
                return self.examine(&probe, context);
            }
        }
        Ok(())
    }

    /// Reports an expansion that ran out of time or memory without proving any growth. Crashes have been triaged already.
    fn report_exhaustion(&self, failure: &Failure, input: &[u8], context: &mut Context) -> Result<()> {
        match failure {
            Failure::Oom { .. } => context.report_failure(failure, input),
            // It has only passed our timeout, so it is run under the user's.
            Failure::Hang { .. } if self.state.is_due(Sighting::Hang) => {
                let options = EvaluateOptions::new(Purpose::Sequence, RunOptions::default());
                context.evaluate(&mut Batch::of(input), options).map(drop)
            }
            _ => Ok(()),
        }
    }
}

/// Whether the suspect is no finding yet, or the probe's pattern is shorter or of a higher order than the finding's.
fn is_wanted(search: &Search, id: Option<&str>, probe: &GrowthProbe, suspect: Suspect) -> bool {
    let finding = id.and_then(|id| search.finding(id));
    let Some(known) = finding.as_ref().and_then(|finding| finding.problem.growth()) else { return true };
    let order = probe.order(suspect);
    order > known.order.power() + HIGHER_ORDER_BY
        || (order >= known.order.power() - SAME_ORDER_WITHIN
            && probe.pattern.symbols() < known.pattern.symbols())
}
