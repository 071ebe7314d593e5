//! What a worker makes of a parent's comparisons: replacements, tokens, checksums to mend, and solutions.

use super::corpus::Turn;
use super::schedule::Cost;
use super::worker::Worker;
use crate::mutate::solve::{self, Flip};
use crate::mutate::{Mutant, replace};
use crate::target::{Batch, Operands, Watching};
use crate::technique::Technique;
use anyhow::Result;
use memchr::memmem;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::{IntegerOperands, MAX_CHECKSUMS};
use wayfuzz_protocol::message::Detail;
use wayfuzz_protocol::unit::traits;

/// Experiments get one run in this many, after a first allowance.
const RUNS_PER_EXPERIMENT: u64 = 50;
const ALLOWED_RUNS: u64 = 2000;
const ALLOWED_COST: Cost = 500e6;
/// Up to this many bytes are flipped one by one, to see which reach a comparison. More are first flipped in blocks.
const MOST_PROBES: usize = 256;
const BLOCKS: usize = 64;

#[derive(PartialEq, Eq, Hash)]
enum Experiment {
    Checksum,
    Solving,
    /// Solving for an aim, from an operand with so many leading zeros.
    Aimed(u32),
}

#[derive(Default)]
pub struct Comparisons {
    /// The sites that compare a value in the input with one computed from the input.
    checksums: Vec<u32>,
    /// How often each site might have been experimented on.
    chances: FxHashMap<(u32, Experiment), u32>,
    runs: u64,
}

impl Comparisons {
    /// Takes ever fewer of a site's chances.
    fn takes_chance(&mut self, site: u32, experiment: Experiment) -> bool {
        let chances = self.chances.entry((site, experiment)).or_default();
        *chances += 1;
        chances.is_power_of_two() && chances.ilog2().is_multiple_of(2)
    }
}

impl Worker<'_> {
    pub(super) fn fill_from_comparisons(
        &mut self,
        batch: &mut Batch,
        turn: &Turn,
        runs: usize,
    ) -> Result<()> {
        let (parent, max_len) = (&turn.parent[..], self.search.options.max_len);
        let operands = self.executor.run_one(parent, Detail::Operands)?.operands;
        let blocks_the_way = |site| turn.lead.as_ref().is_some_and(|lead| lead.gates.contains(&site));
        let blocking = Operands {
            integers: operands.integers.iter().copied().filter(|pair| blocks_the_way(pair.site)).collect(),
            strings: operands.strings.iter().copied().filter(|pair| blocks_the_way(pair.site)).collect(),
        };
        self.learn_tokens(turn, &operands);
        if self.may_mend(turn) && Technique::Checksums.is_used() {
            self.learn_checksum(turn, &operands)?;
        }
        if self.may_make_any_bytes()
            && Technique::Solving.is_used()
            && let Some(pair) = self.choose_to_solve(turn, &blocking.integers, &operands.integers)
        {
            let solutions = self.solve(turn, &pair)?;
            solutions.iter().take(runs - batch.len()).for_each(|solution| batch.push(solution));
        }
        let wanted = if Technique::Replacement.is_used() { runs - batch.len() } else { 0 };
        let mut replacements = if turn.lead.is_some() {
            replace::propose(parent, blocking, wanted, &mut self.random)
        } else {
            Vec::new()
        };
        replacements.extend(replace::propose(
            parent,
            operands,
            wanted - replacements.len(),
            &mut self.random,
        ));
        for replacement in replacements {
            if !batch.is_full() {
                batch.push_with(max_len, |room| {
                    let mut mutant = Mutant::new(room, parent);
                    replacement.apply(&mut mutant);
                    mutant.len()
                });
            }
        }
        Ok(())
    }

    fn can_afford_to_solve(&self, turn: &Turn) -> bool {
        let own_runs = self.search.counts.runs.load(Relaxed) / self.search.options.workers as u64;
        // Not at once, since many a comparison soon falls to a cheaper method.
        let allowance = ALLOWED_RUNS.min((ALLOWED_COST / turn.cost) as u64).min(own_runs / 10);
        self.comparisons.runs + MOST_PROBES as u64 <= allowance + own_runs / RUNS_PER_EXPERIMENT
    }

    /// Not for a slow parent, since an input and its repairs share one time limit.
    fn may_mend(&self, turn: &Turn) -> bool {
        self.may_make_any_bytes() && turn.cost < self.search.options.limits.timeout.as_nanos() as f64 / 100.0
    }

    pub(super) fn checksums_for(&self, turn: &Turn) -> Vec<u32> {
        if self.may_mend(turn) { self.comparisons.checksums.clone() } else { Vec::new() }
    }

    pub(super) fn learn_tokens(&mut self, turn: &Turn, operands: &Operands) {
        let tokens = replace::constants(&turn.parent, operands).take(64);
        for token in tokens.filter(|token| !turn.tokens.knows(token)) {
            Arc::make_mut(&mut self.search.corpus.lock().unwrap().tokens).learn(token, &mut self.random);
        }
    }

    /// A checksum is a comparison that the parent passes with a value that it holds once, and of which
    /// both sides change with the bytes nearby.
    fn learn_checksum(&mut self, turn: &Turn, operands: &Operands) -> Result<()> {
        let parent = &turn.parent[..];
        let only_place = |bytes: &[u8]| match memmem::find_iter(parent, bytes).take(2).collect::<Vec<_>>()[..]
        {
            [at] => Some(at),
            _ => None,
        };
        let integers =
            operands.integers.iter().filter(|pair| !pair.differs() && pair.is_equality() && pair.a > 0xff);
        let integers = integers.filter_map(|pair| {
            let width = pair.a.ilog2() as usize / 8 + 1;
            let at = only_place(&pair.a.to_le_bytes()[..width])
                .or_else(|| only_place(&pair.a.to_be_bytes()[8 - width..]));
            Some((pair.site, at?))
        });
        let strings = operands.strings.iter().filter(|pair| !pair.differs() && pair.length >= 4);
        let mut passed =
            integers.chain(strings.filter_map(|pair| Some((pair.site, only_place(pair.sides()[0])?))));
        let has_failed = |site: u32| {
            operands.integers.iter().any(|pair| pair.site == site && pair.differs())
                || operands.strings.iter().any(|pair| pair.site == site && pair.differs())
        };
        let known = &mut self.comparisons;
        let is_due = |&(site, _): &(u32, usize)| {
            known.checksums.len() < MAX_CHECKSUMS
                && !known.checksums.contains(&site)
                && !has_failed(site)
                && known.takes_chance(site, Experiment::Checksum)
        };
        let Some((site, at)) = passed.find(is_due) else { return Ok(()) };
        let nearby = at.saturating_sub(16)..parent.len().min(at + 16);
        let flips = self.flip_bits(turn, site, nearby.flat_map(|at| [(at, 0), (at, 1), (at, 4)]))?;
        let failed = flips.iter().map(|flip| flip.result).filter(IntegerOperands::differs);
        let (lefts, rights): (FxHashSet<_>, FxHashSet<_>) = failed.map(|pair| (pair.a, pair.b)).unzip();
        if lefts.len().min(rights.len()) > 3 {
            self.comparisons.checksums.push(site);
        }
        Ok(())
    }

    /// A wide comparison which no run has passed.
    fn choose_to_solve(
        &mut self,
        turn: &Turn,
        blocking: &[IntegerOperands],
        all: &[IntegerOperands],
    ) -> Option<IntegerOperands> {
        let is_hard = |pair: &&IntegerOperands| {
            let is_wide = pair.b > 0xff && (pair.has(traits::CONSTANT) || pair.a > 0xff);
            is_wide && pair.differs() && pair.is_equality() && pair.is_solved == 0
        };
        // Only a site's first failure can be observed.
        let first_at = |site| all.iter().find(|pair| pair.site == site && pair.differs()).copied();
        // Values of another magnitude may come by another sum, so an aim's comparison has chances for each.
        let mut in_the_way = blocking.iter().filter(is_hard).filter_map(|pair| first_at(pair.site));
        let known = &mut self.comparisons;
        let aimed =
            in_the_way.find(|pair| known.takes_chance(pair.site, Experiment::Aimed(pair.a.leading_zeros())));
        if aimed.is_some() || !self.can_afford_to_solve(turn) {
            return aimed;
        }
        // The last comparisons are the likeliest to have ended the run.
        let mut hard = all.iter().rev().filter(is_hard).filter(|pair| !pair.has(traits::CASE));
        first_at(hard.find(|pair| self.comparisons.takes_chance(pair.site, Experiment::Solving))?.site)
    }

    /// Inputs that may pass the comparison.
    fn solve(&mut self, turn: &Turn, pair: &IntegerOperands) -> Result<Vec<Vec<u8>>> {
        let (parent, site) = (&turn.parent[..], pair.site);
        let places = self.bytes_that_reach(turn, pair)?;
        let bits = places.iter().flat_map(|&at| (0..8).map(move |bit| (at, bit)));
        let mut flips = self.flip_bits(turn, site, bits)?;
        flips.retain(|flip| is_changed(&flip.result, pair));
        Ok(solve::solutions(parent, pair, &flips))
    }

    /// Some of the bytes that change what a site compares.
    fn bytes_that_reach(&mut self, turn: &Turn, pair: &IntegerOperands) -> Result<Vec<usize>> {
        let mut spans = Vec::from_iter(Some(0..turn.parent.len()));
        loop {
            let bytes: usize = spans.iter().map(Range::len).sum();
            let step = if bytes <= MOST_PROBES { 1 } else { bytes.div_ceil(BLOCKS) };
            let split = |span: Range<usize>| {
                span.clone().step_by(step).map(move |at| (at..span.end.min(at + step), 0))
            };
            let blocks: Vec<_> = spans.into_iter().flat_map(split).collect();
            let results = self.observe(turn, pair.site, &blocks)?;
            let those = |wanted: &dyn Fn(&IntegerOperands) -> bool| -> Vec<Range<usize>> {
                let chosen = blocks.iter().zip(&results).filter(|(_, result)| wanted(result));
                chosen.map(|((block, _), _)| block.clone()).collect()
            };
            spans = those(&|result| is_changed(result, pair));
            self.random.keep(&mut spans, solve::MOST_BYTES);
            if step == 1 {
                return Ok(spans.into_iter().map(|span| span.start).collect());
            }
            // A block that turns the run away from the site may hold its bytes too.
            let mut diverting = those(&|result| result.length == 0);
            self.random.keep(&mut diverting, solve::MOST_BYTES - spans.len());
            spans.extend(diverting);
        }
    }

    fn flip_bits(
        &mut self,
        turn: &Turn,
        site: u32,
        bits: impl Iterator<Item = (usize, u8)>,
    ) -> Result<Vec<Flip>> {
        let bytes: Vec<_> = bits.map(|(at, bit)| (at..at + 1, bit)).collect();
        let results = self.observe(turn, site, &bytes)?;
        Ok(bytes
            .into_iter()
            .zip(results)
            .map(|((byte, bit), result)| Flip { at: byte.start, bit, result })
            .collect())
    }

    /// What a site compares once a bit is flipped in each byte of a block, for each block until a run fails.
    fn observe(
        &mut self,
        turn: &Turn,
        site: u32,
        blocks: &[(Range<usize>, u8)],
    ) -> Result<Vec<IntegerOperands>> {
        let watching =
            Watching { checksums: self.checksums_for(turn), observed: Some(site), ..Watching::default() };
        let granted = self.search.claim_runs(blocks.len());
        let (mut batch, mut results) = (Batch::default(), Vec::new());
        while results.len() < granted && !self.search.stop.load(Relaxed) {
            batch.clear();
            for (block, bit) in &blocks[results.len()..granted] {
                if batch.is_full() {
                    break;
                }
                batch.push_with(turn.parent.len(), |room| {
                    room.copy_from_slice(&turn.parent);
                    room[block.clone()].iter_mut().for_each(|byte| *byte ^= 1 << bit);
                    room.len()
                });
            }
            let outcome = self.executor.run(&mut batch, Detail::Moves, &watching)?;
            self.search.count(&outcome, &batch);
            self.judge(&batch, &outcome, None)?;
            let observed =
                outcome.operands.integers.into_iter().chain(std::iter::repeat(IntegerOperands::default()));
            results.extend(observed.take(outcome.ran));
            if let Some(failure) = &outcome.failure {
                self.triage(failure, batch.input(outcome.ran - 1))?;
                break;
            }
        }
        // An aim pays for its own, out of its share of the time.
        self.comparisons.runs += if turn.lead.is_some() { 0 } else { results.len() as u64 };
        self.search.release_runs(blocks.len() - results.len());
        Ok(results)
    }
}

/// A run that did not reach the site has a result of no length.
fn is_changed(result: &IntegerOperands, pair: &IntegerOperands) -> bool {
    result.length > 0 && (result.a, result.b) != (pair.a, pair.b)
}
