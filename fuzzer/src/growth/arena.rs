//! The search over patterns. Every candidate expands to the same size, so the holder of a key's
//! maximum is the pattern with the most cost for each byte there.

use super::by_function::ByFunction;
use super::meter::{Counter, Meter};
use crate::keys::{Keys, Write};
use crate::mutate::Random;
use crate::pattern::{Pattern, pairings};
use crate::target::{Batch, Failure, Watching};
use anyhow::Result;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use wayfuzz_protocol::channel::Report;
use wayfuzz_protocol::message::Detail;
use wayfuzz_protocol::reducer::Reducer;

/// Large enough for a square to beat a line, and small enough to run quickly.
pub const SIZE: usize = 224;
/// The parts that are not repeated must not win by their own bytes.
pub const LONGEST_PATTERN: usize = 128;
/// After this many candidates, the records are open to them all again.
const SEASON: usize = 250_000;

pub struct Holder {
    pub pattern: Pattern,
    /// Roughly the edges that its run takes.
    pub work: u64,
    turns: AtomicU32,
    /// How many of its pairings have been tried. Only a pattern whose records grow with its rounds has any.
    paired: Option<AtomicUsize>,
}

impl Holder {
    pub fn next_pairings(&self, count: usize) -> Vec<Pattern> {
        let Some(paired) = &self.paired else { return Vec::new() };
        pairings(&self.pattern).into_iter().skip(paired.fetch_add(count, Relaxed)).take(count).collect()
    }
}

#[derive(Default)]
pub struct Arena {
    holders: FxHashMap<u32, Arc<Holder>>,
    keys: ByFunction,
    /// Hashes of recent candidates. Short patterns have few variants, which come up again and again.
    tried: FxHashSet<u64>,
}

/// What a batch of candidates came to.
#[derive(Default)]
pub struct Round {
    pub runs: usize,
    /// Those that set a record which is well over twice that of half their rounds, or were too costly to finish.
    pub promising: Vec<Pattern>,
    pub failures: Vec<(Failure, Vec<u8>)>,
}

impl Arena {
    /// Chooses a key, and so its holder. One that has had few turns is the likelier. With it comes a
    /// mate, which most often holds another key of the same function.
    pub fn pick(&self, random: &mut Random) -> Option<[Arc<Holder>; 2]> {
        let draw = |_| {
            let function = self.keys.pick_function(random)?;
            Some((&self.holders[random.pick(function)?], function))
        };
        let (holder, function) =
            (0..2).filter_map(draw).min_by_key(|(holder, _)| holder.turns.load(Relaxed))?;
        holder.turns.fetch_add(1, Relaxed);
        let sibling = (0..4)
            .filter_map(|_| Some(&self.holders[random.pick(function)?]))
            .find(|other| !Arc::ptr_eq(other, holder));
        let stranger = &self.holders[&self.keys.pick(random)?];
        Some([holder, sibling.filter(|_| !random.one_in(3)).unwrap_or(stranger)].map(Arc::clone))
    }

    /// A holder whose growth ends at a larger size would otherwise keep out one that only equals it here.
    fn begin_a_season(&mut self, keys: &mut Keys) {
        self.tried.clear();
        let held: Vec<_> = self.holders.keys().map(|&key| Report { input: 0, key, value: 0 }).collect();
        for write in keys.writes(&held) {
            if keys.maps[write.map].spec.reducer == Reducer::Max {
                keys.set_aggregate(&write, keys.aggregate(write.key, write.map).div_ceil(2));
            }
        }
    }

    /// Keeps the candidates that fit, and are new.
    pub fn sift(&mut self, candidates: &mut Vec<Pattern>, keys: &Mutex<Keys>) {
        if self.tried.len() > SEASON {
            self.begin_a_season(&mut keys.lock().unwrap());
        }
        let mut is_new = |pattern: &Pattern| self.tried.insert(FxBuildHasher.hash_one(pattern.expand(3)));
        candidates
            .retain(|pattern| pattern.grows() && pattern.symbols() <= LONGEST_PATTERN && is_new(pattern));
    }

    /// Makes the pattern the holder of the keys that it moved.
    fn admit(&mut self, holder: Holder, writes: &[Write], keys: &mut Keys) {
        let holder = Arc::new(holder);
        for write in writes {
            keys.set_aggregate(write, keys.reduce(write).1);
            if self.holders.insert(write.key, holder.clone()).is_none() {
                self.keys.add(write.key, keys);
            }
        }
    }
}

pub fn compete(arena: &Mutex<Arena>, meter: &mut Meter, candidates: &[Pattern]) -> Result<Round> {
    let rounds: Vec<_> = candidates.iter().map(|pattern| pattern.rounds_in(SIZE)).collect();
    let mut batch = Batch::default();
    for (pattern, &rounds) in candidates.iter().zip(&rounds) {
        batch.push(&pattern.expand(rounds));
    }
    meter.executor.limits.timeout = meter.brief;
    let outcome = meter.executor.run(&mut batch, Detail::Moves, &Watching::default())?;
    let mut round = Round { runs: outcome.ran, ..Round::default() };
    match outcome.failure {
        Some(Failure::Hang { .. }) => round.promising.push(candidates[outcome.ran - 1].clone()),
        Some(failure) => round.failures.push((failure, batch.input(outcome.ran - 1).to_vec())),
        None => {}
    }

    for reports in outcome.reports.chunk_by(|a, b| a.input == b.input) {
        let (pattern, rounds) = (&candidates[reports[0].input as usize], rounds[reports[0].input as usize]);
        let keys = meter.executor.keys;
        let moves = moves_in(reports, &keys.lock().unwrap());
        if moves.is_empty() {
            continue;
        }
        let (half, _) = meter.read(pattern, rounds / 2, meter.brief, false)?;
        let longer = (pattern.bytes_at(rounds) - pattern.bytes_at(0)) as f64 / half.grown.max(1) as f64;
        let (mut arena, mut keys) = (arena.lock().unwrap(), keys.lock().unwrap());
        let outgrows = |write: &Write| {
            Counter::of(&keys.maps[write.map].spec).is_some_and(|counter| {
                let least = longer * if counter == Counter::Stack { 0.7 } else { 1.25 };
                write.value >= (2 * rounds as u64).max(16)
                    && write.value as f64 >= least * half.count(counter, write.key) as f64
            })
        };
        let is_promising = rounds >= 4 && moves.iter().any(outgrows);
        round.promising.extend(is_promising.then(|| pattern.clone()));
        let steps = moves.iter().filter(|write| {
            matches!(Counter::of(&keys.maps[write.map].spec), Some(Counter::Edges | Counter::WholeRun))
        });
        let work = (2 * half.work()).max(steps.map(|write| write.value).sum());
        let paired =
            moves.iter().any(|write| write.value >= (rounds as u64 / 2).max(4)).then(AtomicUsize::default);
        arena.admit(Holder { pattern: pattern.clone(), work, turns: 0.into(), paired }, &moves, &mut keys);
    }
    Ok(round)
}

/// An earlier candidate of the batch may have gone further.
fn moves_in(reports: &[Report], keys: &Keys) -> Vec<Write> {
    let mut writes = keys.writes(reports);
    writes.retain(|write| matches!(keys.reduce(write), (before, after) if before != after));
    writes
}
