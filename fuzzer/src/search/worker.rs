//! One worker's loop: take a turn, mutate, run, and judge what was reported.

use super::Search;
use super::corpus::{Candidate, Turn};
use super::schedule::Cost;
use crate::keys::{Keys, Write};
use crate::mutate::{self, Material, Mutant, Random, replace};
use crate::target::{Batch, Executor, Failure, Outcome, Output, Watching};
use anyhow::{Context, Result};
use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use wayfuzz_domains::COVERAGE;
use wayfuzz_protocol::channel::{MATCHED, MAX_INPUT, REJECTED};
use wayfuzz_protocol::message::Detail;

/// Estimates for a repeatable search, which may not look at the clock.
const COUNTED_TRACE: Cost = 20e3;
const COUNTED_FAILURE: Cost = 2e6;

struct Worker<'a> {
    search: &'a Search<'a>,
    executor: Executor<'a>,
    random: Random,
    batch: Batch,
    /// Mutants for coverage are no longer than this. It grows while nothing new is found.
    length_limit: usize,
    barren_runs: usize,
}

/// What a batch came to.
#[derive(Default)]
struct Tally {
    runs: usize,
    failures: usize,
    /// The time that went into judging waypoints, which their domains pay for.
    judging: Cost,
}

pub fn work(search: &Search, number: usize) -> Result<()> {
    let executor =
        Executor::new(search.target, search.options.limits, search.keys, search.stop, Output::Discard)?;
    let random = Random::new(search.options.seed.wrapping_add(number as u64));
    let mut worker =
        Worker { search, executor, random, batch: Batch::default(), length_limit: 8, barren_runs: 0 };
    worker.load_seeds(number == 0)?;
    while !search.stop.load(Relaxed) && worker.take_turn()? {}
    Ok(())
}

impl Worker<'_> {
    fn load_seeds(&mut self, with_empty_input: bool) -> Result<()> {
        let max_len = self.search.options.max_len;
        if with_empty_input && self.search.options.runs != Some(0) {
            self.run_seed(&[])?;
        }
        while !self.search.stop.load(Relaxed) {
            let Some(path) = self.search.seeds.lock().unwrap().pop() else { break };
            let mut seed = Vec::new();
            let read = std::fs::File::open(&path)
                .and_then(|file| file.take(MAX_INPUT as u64).read_to_end(&mut seed));
            read.with_context(|| format!("cannot read the seed {path:?}; check its permissions"))?;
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
        self.run_batch(&mut Batch::of(seed), None).map(drop)
    }

    /// Returns false once the runs are used up.
    fn take_turn(&mut self) -> Result<bool> {
        let began = Instant::now();
        let search = self.search;
        let turn = {
            let mut corpus = search.corpus.lock().unwrap();
            corpus.next_turn(&search.keys.lock().unwrap(), &mut self.random)
        };
        let runs = search.claim_runs(turn.runs);
        if runs == 0 {
            return Ok(false);
        }
        let mut batch = std::mem::take(&mut self.batch);
        batch.clear();
        // A parent's first turn, and ever rarer later ones, go to its comparisons.
        if (turn.number + 1).is_power_of_two() && turn.number != 1 {
            self.fill_with_replacements(&mut batch, &turn, runs)?;
        }
        self.fill_with_havoc(&mut batch, &turn, runs);
        let mutated = Instant::now();
        let tally = self.run_batch(&mut batch, Some(&turn))?;
        self.batch = batch;
        search.release_runs(turn.runs - tally.runs);
        self.lengthen_if_barren(tally.runs);

        let (cost, cost_per_run) = if search.options.repeatable {
            (turn.cost * tally.runs as f64 + COUNTED_FAILURE * tally.failures as f64, None)
        } else {
            let running = (mutated.elapsed().as_nanos() as f64 - tally.judging).max(1.0);
            ((mutated - began).as_nanos() as f64 + running, Some(running / tally.runs.max(1) as f64))
        };
        search.corpus.lock().unwrap().end_turn(&turn, cost, cost_per_run);
        Ok(true)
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
        let room = if turn.is_for_goal {
            max_len
        } else {
            self.length_limit.max(turn.parent.len() + 4).min(max_len)
        };
        let material = Material { donors: &turn.donors, tokens: &turn.tokens };
        while batch.len() < runs && !batch.is_full() {
            batch.push_with(room, |room| {
                let mut mutant = Mutant::new(room, &turn.parent);
                mutate::havoc(&mut mutant, &mut self.random, &material);
                mutant.len()
            });
        }
    }

    fn fill_with_replacements(&mut self, batch: &mut Batch, turn: &Turn, runs: usize) -> Result<()> {
        let operands = self.executor.run_one(&turn.parent, Detail::Operands)?.operands;
        let mut tokens: Vec<Vec<u8>> =
            replace::constants(&turn.parent, &operands).take(64).map(<[u8]>::to_vec).collect();
        let replacements = replace::propose(&turn.parent, operands, runs, &mut self.random);
        for replacement in &replacements {
            if batch.is_full() {
                break;
            }
            batch.push_with(self.search.options.max_len, |room| {
                let mut mutant = Mutant::new(room, &turn.parent);
                replacement.apply(&mut mutant);
                mutant.len()
            });
        }
        tokens.retain(|token| !turn.tokens.knows(token));
        self.learn(tokens.iter().map(Vec::as_slice));
        Ok(())
    }

    fn learn<'t>(&mut self, tokens: impl Iterator<Item = &'t [u8]>) {
        let mut corpus = self.search.corpus.lock().unwrap();
        tokens.for_each(|token| Arc::make_mut(&mut corpus.tokens).learn(token, &mut self.random));
    }

    /// Goes on after an input that fails, but not once so much has moved that the rest is stale.
    fn run_batch(&mut self, batch: &mut Batch, turn: Option<&Turn>) -> Result<Tally> {
        let mut watching = Watching::default();
        if let Some(turn) = turn.filter(|turn| !turn.records.is_empty()) {
            // A goal also drifts among inputs that are as good, which is how it crosses a plateau.
            watching = Watching {
                records: turn.records.clone(),
                shorter_than: turn.parent.len() + usize::from(turn.is_for_goal),
            };
        }
        let mut tally = Tally::default();
        loop {
            let outcome = self.executor.run(batch, Detail::Moves, &watching)?;
            tally.runs += outcome.ran;
            self.search.counts.runs.fetch_add(outcome.ran as u64, Relaxed);
            self.search.counts.invalid.fetch_add(outcome.invalid as u64, Relaxed);
            tally.judging += self.judge(batch, &outcome, turn)?;
            let Some(failure) = &outcome.failure else { return Ok(tally) };
            self.triage(failure, batch.input(outcome.ran - 1))?;
            tally.failures += 1;
            batch.advance(outcome.ran);
            let is_costly = matches!(failure, Failure::Hang { .. }) || tally.failures >= 8;
            if batch.len() == 0 || is_costly || self.search.stop.load(Relaxed) {
                return Ok(tally);
            }
        }
    }

    /// Returns the time that other lanes were charged.
    fn judge(&mut self, batch: &Batch, outcome: &Outcome, turn: Option<&Turn>) -> Result<Cost> {
        let search = self.search;
        let is_dead_end = matches!(outcome.failure, Some(Failure::Crash { .. } | Failure::Hang { .. }));
        let usable = outcome.ran - usize::from(is_dead_end);
        let (mut charged, mut successor) = (0.0, None::<&[u8]>);
        for reports in outcome
            .reports
            .chunk_by(|a, b| a.input == b.input)
            .filter(|reports| (reports[0].input as usize) < usable)
        {
            let input = batch.input(reports[0].input as usize);
            if reports[0].key == MATCHED {
                let is_better = |best: &[u8]| {
                    input.len() < best.len()
                        || (input.len() == best.len() && turn.is_some_and(|turn| *best == *turn.parent))
                };
                successor = successor.filter(|best| !is_better(best)).or(Some(input));
                if reports.len() == 1 {
                    continue;
                }
            }
            let (moves, sponsor) = {
                let (mut corpus, keys) = (search.corpus.lock().unwrap(), search.keys.lock().unwrap());
                let moves = keys.writes(reports);
                let sponsor = corpus.sponsor(&moves, &keys);
                (moves, sponsor)
            };
            let Some(lane) = sponsor else { continue };
            let began = Instant::now();
            self.examine(input, &moves, None)?;
            let cost =
                if search.options.repeatable { COUNTED_TRACE } else { began.elapsed().as_nanos() as f64 };
            let mut corpus = search.corpus.lock().unwrap();
            if turn.is_some() {
                corpus.charge_lane(lane, cost);
            }
            if corpus.lanes()[lane].is_coverage {
                self.barren_runs = 0;
            }
            charged += cost;
        }
        if let Some(input) = successor.filter(|input| turn.is_some_and(|turn| **input != *turn.parent)) {
            self.examine(input, &[], turn)?;
        }
        Ok(charged)
    }

    /// Runs the input again for all that it writes, and offers it to the corpus.
    fn examine(&mut self, input: &[u8], moves: &[Write], succeeds: Option<&Turn>) -> Result<()> {
        let began = Instant::now();
        let trace = self.executor.run_one(input, Detail::Writes)?;
        let took = began.elapsed().as_nanos() as f64;
        if let Some(failure) = &trace.failure {
            self.triage(failure, input)?;
        }
        let is_dead_end = matches!(trace.failure, Some(Failure::Crash { .. } | Failure::Hang { .. }));
        if is_dead_end || trace.reports.iter().any(|report| report.key == REJECTED) {
            return Ok(());
        }
        let (mut corpus, mut keys) = (self.search.corpus.lock().unwrap(), self.search.keys.lock().unwrap());
        let writes = keys.writes(&trace.reports);
        // A trace costs far more than a run, so this only bounds the first turn.
        let cost =
            if self.search.options.repeatable { counted_cost(input, &writes, &keys) } else { took / 4.0 };
        corpus.admit(&Candidate { input, moves, writes: &writes, cost, succeeds }, &mut keys);
        Ok(())
    }

    fn triage(&mut self, failure: &Failure, input: &[u8]) -> Result<()> {
        let search = self.search;
        let location = search.symbols.lock().unwrap().locate(failure, &search.keys.lock().unwrap());
        let suspect = search.findings.lock().unwrap().consider(failure, location, input);
        if let Some(suspect) = suspect {
            let found_s = search.campaign.earlier.elapsed_s + search.began.elapsed().as_secs_f64();
            let finding = suspect.replay(failure, input, &self.executor, &search.symbols, found_s)?;
            search.findings.lock().unwrap().record(finding, input, search.campaign)?;
        }
        search.stop.fetch_or(search.options.stop_on_finding, Relaxed);
        Ok(())
    }
}

/// Roughly the nanoseconds of a run, from the edges that it took.
fn counted_cost(input: &[u8], writes: &[Write], keys: &Keys) -> Cost {
    let edges =
        writes.iter().filter(|write| keys.maps[write.map].spec.domain == COVERAGE).map(|write| write.value);
    200.0 + input.len() as f64 + 2.0 * edges.sum::<u64>() as f64
}
