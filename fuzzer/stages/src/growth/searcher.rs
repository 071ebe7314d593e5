//! Makes candidate patterns, and has the promising ones examined.

use super::examiner::Examiner;
use super::first_guesses;
use super::pattern_corpus::{EXPANDED_BYTES, Holder, LONGEST_PATTERN, try_candidates};
use super::screen::screen;
use super::shapes::{Shapes, chains_in, has_keys, records_in};
use super::size_sweep::Effort;
use super::state::{GrowthState, LONGEST_EXAMPLE};
use super::surveyor::survey;
use super::unseen::UnseenTime;
use crate::operand_log::log_operands_of;
use anyhow::Result;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wayfuzz_core::mutate::{MutationSources, Random};
use wayfuzz_core::pattern::{self, Pattern, PatternSources, part_of};
use wayfuzz_engine::Context;
use wayfuzz_exec::SharedKeys;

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
/// So many of the patterns that a seed suggests are also run at large sizes.
const GUESSES_SURVEYED: usize = 6;
/// No more of them are probed once so many have shown something, which is then mostly the same.
const MOST_SHOWING_GUESSES: usize = 8;
/// The rounds at which records, chains of names and colliding keys are screened. A chain doubles its cost with each.
const RECORD_ROUNDS: usize = 24;
const CHAIN_ROUNDS: usize = 6;
const COLLISION_ROUNDS: usize = 31;
/// The tasks whose turns are long wait for this many turns, in which the plainest bombs are found.
const FIRST_TURNS: usize = 200;
/// This many draws look for a holder that has a counter.
const COUNTER_DRAWS: usize = 16;
/// One derived candidate in this many repeats what a regular expression does, if the target has any.
const REGEX_ONE_IN: usize = 3;
/// The work, in edges, that a repeatable search counts for a turn whose course depends on the clock.
const TIMED_TURN_WORK: f64 = 4e6;

/// A kind of turn.
#[derive(Clone, Copy)]
pub enum Task {
    /// Mutates and crosses the patterns in the corpus of patterns.
    Vary,
    /// Makes patterns from slices of the inputs in the search's corpus.
    Derive,
    /// Makes patterns from a growth seed.
    UseSeed,
    /// Probes a pattern at larger sizes than candidates are run at.
    ProbeFar,
    /// Runs a pattern at sizes of up to hundreds of kilobytes.
    Survey,
    /// Repeats or nests the records of an input.
    Records,
    /// Makes chains of the names in an input.
    Chains,
    /// Makes the keys of a pattern collide.
    Collisions,
    /// Searches by the time that no counter sees.
    UnseenTime,
}

/// One worker's part of the search for growth.
pub struct Searcher {
    state: Arc<GrowthState>,
    examiner: Examiner,
    shapes: Shapes,
    unseen: UnseenTime,
    /// It has numbers of its own, so that how much it does has no effect on mutation.
    random: Random,
    /// The growth seed in use, and how many more turns it gets.
    seed: Arc<[u8]>,
    seed_turns_left: usize,
    /// The process is to be replaced before the next candidates run.
    needs_restart: bool,
    /// How many of the repetitions in regular expressions have been tried as the whole input.
    tried_repetitions: usize,
    turns: usize,
}

impl Searcher {
    pub fn new(state: Arc<GrowthState>, keys: SharedKeys, context: &mut Context) -> Result<Searcher> {
        let mut random = Random::new(!context.random_seed());
        Ok(Searcher {
            examiner: Examiner::new(state.clone(), keys, context)?,
            state,
            shapes: Shapes::default(),
            unseen: UnseenTime::new(random.bits()),
            random,
            seed: Arc::default(),
            seed_turns_left: 0,
            needs_restart: false,
            tried_repetitions: 0,
            turns: 0,
        })
    }

    pub fn take_turn(&mut self, task: Task, context: &mut Context) -> Result<()> {
        self.needs_restart |= context.has_state_drift() && self.random.one_in(TURNS_PER_PROCESS);
        let (donors, tokens) = context.read_corpus(|corpus| {
            let mut donors = corpus.draw_donors(&mut self.random);
            for donor in donors.iter_mut().skip(PLAIN_DONORS) {
                *donor = corpus.draw_by_edge(&mut self.random).unwrap_or(donor.clone());
            }
            (donors, corpus.tokens.clone())
        });
        let sources = MutationSources { donors: &donors, tokens: &tokens };
        // Where much of the work is unseen, the counts are a poor guide.
        let favours_time =
            self.unseen.is_common() && !context.options().is_repeatable && self.random.one_in(2);
        self.turns += 1;
        if self.try_first_guesses(context)? {
            return Ok(());
        }
        match task {
            Task::Survey | Task::Collisions | Task::UnseenTime if self.turns < FIRST_TURNS => {
                self.vary(sources, context)
            }
            Task::UseSeed if self.use_seed(context)? => Ok(()),
            Task::Derive | Task::UseSeed => self.derive(&donors, context),
            Task::ProbeFar => self.probe_far(&donors, context),
            Task::Survey if self.survey(context)? => Ok(()),
            Task::Records if self.repeat_records(&donors, context)? => Ok(()),
            Task::Chains if self.chain_names(&donors, context)? => Ok(()),
            Task::Collisions if self.collide_keys(context)? => Ok(()),
            Task::UnseenTime if self.examiner.counts_time() => self.search_by_time(sources, context),
            _ if favours_time => self.search_by_time(sources, context),
            _ => self.vary(sources, context),
        }
    }

    /// Returns false if there is no guess that has not been tried.
    fn try_first_guesses(&mut self, context: &mut Context) -> Result<bool> {
        let keys = context.launcher().keys().lock();
        let mut guesses =
            Vec::from_iter(keys.regex_repetitions[self.tried_repetitions..].iter().map(first_guesses::alone));
        guesses.truncate(CANDIDATES);
        self.tried_repetitions += guesses.len();
        if self.turns == 1 && keys.has_python() {
            guesses.extend(first_guesses::nested_brackets());
        }
        drop(keys);
        if guesses.is_empty() {
            return Ok(false);
        }
        self.try_candidates(guesses, context).map(|()| true)
    }

    /// Proves a pattern that is said to be a bomb.
    pub fn prove_imported(&mut self, pattern: &Pattern, context: &mut Context) -> Result<()> {
        for effort in [Effort::NEAR, Effort::NEAR.starting_at_one_round(), Effort::FAR] {
            if !self.examiner.probe(effort, pattern, context)?.suspects.is_empty() {
                return Ok(());
            }
        }
        survey(&mut self.examiner, pattern, context).map(drop)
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
        let longest = self.examiner.runner(context).scaled(LONGEST_PATTERN);
        let keys = context.launcher().keys().lock();
        let random = &mut self.random;
        let mut candidate = || {
            let input = random.pick(inputs)?;
            if !keys.regex_repetitions.is_empty() && random.one_in(REGEX_ONE_IN) {
                return Some(first_guesses::inside(random.pick(&keys.regex_repetitions)?, input, random));
            }
            let length = input.len().min(longest);
            let start = if random.one_in(2) { 0 } else { random.below(input.len() - length + 1) };
            Some(pattern::derive(&part_of(&input[start..start + length]), random))
        };
        let mut candidates = self.state.take_offers(CANDIDATES);
        candidates.extend((candidates.len()..CANDIDATES).filter_map(|_| candidate()));
        drop(keys);
        self.try_candidates(candidates, context)
    }

    /// Returns false if there is no growth seed.
    fn use_seed(&mut self, context: &mut Context) -> Result<bool> {
        if self.seed_turns_left == 0 {
            let Some(seed) = self.state.take_seed() else { return Ok(false) };
            let guesses = pattern::infer(&seed);
            let mut showing = 0;
            for guess in &guesses {
                if showing < MOST_SHOWING_GUESSES {
                    showing += usize::from(self.examiner.follow_up(guess, context)?);
                }
            }
            for guess in guesses.iter().take(GUESSES_SURVEYED) {
                survey(&mut self.examiner, guess, context)?;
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
            self.examiner.probe(Effort::NEAR, &pattern, context)?;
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
        if !self.examiner.probe(Effort::NEAR, &holder.pattern, context)?.shows_anything() {
            self.examiner.probe(Effort::FAR, &holder.pattern, context)?;
        }
        Ok(())
    }

    /// Returns false if every holder that was drawn has been surveyed.
    fn survey(&mut self, context: &mut Context) -> Result<bool> {
        let Some(holder) = self.state.corpus.lock().unwrap().pick_to_survey(&mut self.random) else {
            return Ok(false);
        };
        survey(&mut self.examiner, &holder.pattern, context).map(|_| true)
    }

    /// One of the user's seeds, or an input of the corpus.
    fn pick_example(&mut self, donors: &[Arc<[u8]>]) -> Option<Arc<[u8]>> {
        let seed = if self.random.one_in(3) { None } else { self.state.pick_example(&mut self.random) };
        seed.or_else(|| self.random.pick(donors).filter(|donor| donor.len() <= LONGEST_EXAMPLE).cloned())
    }

    /// Returns false if the input that was drawn has no fields.
    fn repeat_records(&mut self, donors: &[Arc<[u8]>], context: &mut Context) -> Result<bool> {
        let Some(input) = self.pick_example(donors) else { return Ok(false) };
        let layout = match self.shapes.layout(&input) {
            Some(layout) => layout,
            None => {
                let compared =
                    Vec::from_iter(log_operands_of(&input, context)?.integers.iter().map(|it| [it.a, it.b]));
                self.shapes.learn_layout(&input, &compared, &mut self.examiner.runner(context))?
            }
        };
        let guesses = records_in(&layout, &mut self.random);
        self.screen(&guesses, RECORD_ROUNDS, context)?;
        // Most valid guesses are linear. As holders they can still be varied into a bomb, or surveyed.
        let has_any = !guesses.is_empty();
        self.try_candidates(guesses, context).map(|()| has_any)
    }

    /// Returns false if the input that was drawn has no names.
    fn chain_names(&mut self, donors: &[Arc<[u8]>], context: &mut Context) -> Result<bool> {
        let Some(input) = self.pick_example(donors) else { return Ok(false) };
        let guesses = chains_in(&input, &mut self.random);
        self.screen(&guesses, CHAIN_ROUNDS, context).map(|()| !guesses.is_empty())
    }

    /// Returns false if no holder that was drawn has keys that are still to be tried.
    fn collide_keys(&mut self, context: &mut Context) -> Result<bool> {
        let mut holders = Vec::from_iter((0..COUNTER_DRAWS).filter_map(|_| self.pick()).flatten());
        // In a short pattern, a counter is the likeliest to be there for the sake of distinct keys.
        holders.sort_by_key(|holder| holder.pattern.symbols());
        for holder in holders {
            if !has_keys(&holder.pattern, COLLISION_ROUNDS, &mut self.examiner.runner(context))? {
                continue;
            }
            let guesses = self.shapes.collisions_in(&holder.pattern, &mut self.random, context)?;
            if !guesses.is_empty() {
                return self.screen(&guesses, COLLISION_ROUNDS, context).map(|()| true);
            }
        }
        Ok(false)
    }

    fn screen(&mut self, guesses: &[Pattern], rounds: usize, context: &mut Context) -> Result<()> {
        self.state.patterns_tried.fetch_add(guesses.len() as u64, Relaxed);
        for pattern in screen(&mut self.examiner.runner(context), guesses, rounds)? {
            // A long unit has too few rounds in a small probe.
            if !self.examiner.follow_up(&pattern, context)? {
                self.examiner.probe(Effort::FAR, &pattern, context)?;
            }
        }
        Ok(())
    }

    fn search_by_time(&mut self, sources: MutationSources, context: &mut Context) -> Result<()> {
        let began = context.clock();
        if let Some(pattern) = self.unseen.take_turn(sources, &mut self.examiner.runner(context))?
            && survey(&mut self.examiner, &pattern, context)?
        {
            self.unseen.start_afresh();
        }
        if context.options().is_repeatable {
            context.refund_since(began);
            context.count_work(TIMED_TURN_WORK);
        }
        Ok(())
    }

    fn try_candidates(&mut self, candidates: Vec<Pattern>, context: &mut Context) -> Result<()> {
        let restarts = std::mem::take(&mut self.needs_restart);
        let results =
            try_candidates(&self.state.corpus, &mut self.examiner.runner(context), candidates, restarts)?;
        self.state.patterns_tried.fetch_add(results.runs as u64, Relaxed);
        for (failure, input) in &results.failures {
            self.examiner.report_exhaustion(failure, input, context)?;
        }
        for pattern in &results.promising {
            self.examiner.follow_up(pattern, context)?;
            // A counter that only stood in for some byte may reach a value that the target refuses.
            let bytes = self.examiner.runner(context).scaled(EXPANDED_BYTES);
            let frozen = pattern.without_counters(pattern.rounds_in(bytes));
            if frozen != *pattern && frozen.grows() {
                self.examiner.probe(Effort::NEAR, &frozen, context)?;
            }
        }
        Ok(())
    }
}
