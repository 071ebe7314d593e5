//! What a worker makes of a parent's comparisons: replacements, tokens, checksums to mend, and solutions.

use super::corpus::Turn;
use super::worker::Worker;
use crate::mutate::solve::{self, Flip};
use crate::mutate::{Mutant, replace};
use crate::target::{Batch, Operands, Watching};
use crate::technique::Technique;
use anyhow::Result;
use memchr::memmem;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::{Integers, MAX_CHECKSUMS};
use wayfuzz_protocol::message::Detail;
use wayfuzz_protocol::unit::traits;

/// Experiments get one run in this many, after a first allowance.
const RUNS_PER_EXPERIMENT: u64 = 50;
const ALLOWANCE: u64 = 2000;
/// The bytes that are flipped to see whether they reach a comparison.
const MOST_PROBES: usize = 256;

#[derive(Default)]
pub struct Comparisons {
    /// The sites that compare a value in the input with one computed from the input.
    checksums: Vec<u32>,
    /// How often each site might have been experimented on, as a checksum or to be solved.
    chances: FxHashMap<(u32, bool), u32>,
    runs: u64,
}

impl Comparisons {
    /// Takes ever fewer of a site's chances.
    fn takes_chance(&mut self, site: u32, to_solve: bool) -> bool {
        let chances = self.chances.entry((site, to_solve)).or_default();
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
        self.learn_tokens(turn, &operands);
        if Technique::Checksums.is_used() {
            self.learn_checksum(turn, &operands)?;
        }
        let budget = ALLOWANCE
            + self.search.counts.runs.load(Relaxed)
                / RUNS_PER_EXPERIMENT
                / self.search.options.workers as u64;
        if self.comparisons.runs < budget && Technique::Solving.is_used() {
            self.solve_one(turn, &operands)?.iter().take(runs).for_each(|solution| batch.push(solution));
        }
        let wanted = if Technique::Replacement.is_used() { runs - batch.len() } else { 0 };
        for replacement in replace::propose(parent, operands, wanted, &mut self.random) {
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

    /// None for a slow parent, since an input and its repairs share one time limit.
    pub(super) fn checksums_for(&self, turn: &Turn) -> Vec<u32> {
        let is_quick = turn.cost < self.search.options.limits.timeout.as_nanos() as f64 / 100.0;
        if is_quick { self.comparisons.checksums.clone() } else { Vec::new() }
    }

    fn learn_tokens(&mut self, turn: &Turn, operands: &Operands) {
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
                && known.takes_chance(site, false)
        };
        let Some((site, at)) = passed.find(is_due) else { return Ok(()) };
        let nearby = at.saturating_sub(16)..parent.len().min(at + 16);
        let flips = self.observe(turn, site, nearby.flat_map(|at| [(at, 0), (at, 1), (at, 4)]))?;
        let failed = flips.iter().map(|flip| flip.result).filter(Integers::differs);
        let (lefts, rights): (FxHashSet<_>, FxHashSet<_>) = failed.map(|pair| (pair.a, pair.b)).unzip();
        if lefts.len().min(rights.len()) > 3 {
            self.comparisons.checksums.push(site);
        }
        Ok(())
    }

    /// Inputs that may pass a wide comparison which no run has passed.
    fn solve_one(&mut self, turn: &Turn, operands: &Operands) -> Result<Vec<Vec<u8>>> {
        let parent = &turn.parent[..];
        let is_hard = |pair: &&Integers| {
            let is_wide = pair.b > 0xff && (pair.has(traits::CONSTANT) || pair.a > 0xff);
            is_wide && pair.differs() && pair.is_equality() && pair.is_solved == 0 && !pair.has(traits::CASE)
        };
        // The last comparisons are the likeliest to have ended the run.
        let mut hard = operands.integers.iter().rev().filter(is_hard);
        let Some(site) =
            hard.find(|pair| self.comparisons.takes_chance(pair.site, true)).map(|pair| pair.site)
        else {
            return Ok(Vec::new());
        };
        let pair =
            operands.integers.iter().find(|pair| pair.site == site && pair.differs()).expect("found above");
        let has_effect =
            |flip: &Flip| flip.result.length > 0 && (flip.result.a, flip.result.b) != (pair.a, pair.b);
        let first = self.random.below(parent.len().saturating_sub(MOST_PROBES) + 1);
        let probes = self.observe(turn, site, (first..parent.len()).take(MOST_PROBES).map(|at| (at, 0)))?;
        let mut places: Vec<_> = probes.into_iter().filter(has_effect).map(|flip| flip.at).collect();
        self.random.keep(&mut places, solve::MOST_BYTES);
        let mut flips =
            self.observe(turn, site, places.iter().flat_map(|&at| (0..8).map(move |bit| (at, bit))))?;
        flips.retain(has_effect);
        Ok(solve::solutions(parent, pair, &flips))
    }

    /// What a site compares once each of some bits is flipped.
    fn observe(
        &mut self,
        turn: &Turn,
        site: u32,
        bits: impl Iterator<Item = (usize, u8)>,
    ) -> Result<Vec<Flip>> {
        let parent = &turn.parent[..];
        let (mut batch, mut flipped) = (Batch::default(), Vec::new());
        for (at, bit) in bits {
            if batch.is_full() {
                break;
            }
            flipped.push((at, bit));
            batch.push_with(parent.len(), |room| {
                room.copy_from_slice(parent);
                room[at] ^= 1 << bit;
                room.len()
            });
        }
        if flipped.is_empty() {
            return Ok(Vec::new());
        }
        let watching =
            Watching { checksums: self.checksums_for(turn), observed: Some(site), ..Watching::default() };
        let outcome = self.executor.run(&batch, Detail::Moves, &watching)?;
        outcome.repaired.iter().for_each(|bytes| batch.rewrite(bytes));
        self.comparisons.runs += outcome.ran as u64;
        self.judge(&batch, &outcome, None)?;
        if let Some(failure) = &outcome.failure {
            self.triage(failure, batch.input(outcome.ran - 1))?;
        }
        let results = flipped.into_iter().zip(outcome.operands.integers);
        Ok(results.map(|((at, bit), result)| Flip { at, bit, result }).collect())
    }
}
