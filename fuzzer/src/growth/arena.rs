//! The search over patterns. Every candidate expands to the same size, so the holder of a key's
//! maximum is the pattern with the most cost for each byte there.

use super::meter::{Counter, Meter};
use crate::mutate::Random;
use crate::pattern::Pattern;
use crate::target::{Batch, Failure, Watching};
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};
use wayfuzz_protocol::message::Detail;

/// Large enough for a square to beat a line, and small enough to run quickly.
const SIZE: usize = 400;
/// The parts that are not repeated must not win by their own bytes.
pub const LONGEST_PATTERN: usize = 160;

pub struct Holder {
    pub pattern: Pattern,
    /// Of its costliest key.
    pub count: u64,
}

#[derive(Default)]
pub struct Arena {
    /// Each key's holder, and the count by which it holds it.
    records: Vec<(Arc<Holder>, u64)>,
    places: FxHashMap<u32, usize>,
}

/// What a batch of candidates came to.
#[derive(Default)]
pub struct Round {
    pub runs: usize,
    /// Those that set a record which is high for their number of rounds, or were too costly to finish.
    pub promising: Vec<Pattern>,
    pub failures: Vec<(Failure, Vec<u8>)>,
}

impl Arena {
    /// Chooses a key, and so its holder. Keys in loops are the likelier.
    pub fn pick(&self, random: &mut Random) -> Option<Arc<Holder>> {
        let [one, other] = [(); 2].map(|()| random.pick(&self.records));
        [one?, other?].into_iter().max_by_key(|(_, count)| (*count).min(32)).map(|(holder, _)| holder.clone())
    }

    fn hold(&mut self, key: u32, count: u64, holder: &Arc<Holder>) {
        let place = *self.places.entry(key).or_insert(self.records.len());
        match self.records.get_mut(place) {
            Some(record) => *record = (holder.clone(), count),
            None => self.records.push((holder.clone(), count)),
        }
    }
}

pub fn fits(pattern: &Pattern) -> bool {
    pattern.grows() && pattern.symbols() <= LONGEST_PATTERN
}

pub fn compete(arena: &Mutex<Arena>, meter: &mut Meter, candidates: &[Pattern]) -> Result<Round> {
    let rounds: Vec<_> = candidates.iter().map(|pattern| pattern.rounds_in(SIZE)).collect();
    let mut batch = Batch::default();
    for (pattern, &rounds) in candidates.iter().zip(&rounds) {
        batch.push(&pattern.expand(rounds));
    }
    meter.executor.limits.timeout = meter.brief;
    let outcome = meter.executor.run(&batch, Detail::Moves, &Watching::default())?;
    let mut round = Round { runs: outcome.ran, ..Round::default() };
    match outcome.failure {
        Some(Failure::Hang { .. }) => round.promising.push(candidates[outcome.ran - 1].clone()),
        Some(failure) => round.failures.push((failure, batch.input(outcome.ran - 1).to_vec())),
        None => {}
    }

    let (mut arena, mut keys) = (arena.lock().unwrap(), meter.executor.keys.lock().unwrap());
    for reports in outcome.reports.chunk_by(|a, b| a.input == b.input) {
        let (pattern, rounds) =
            (&candidates[reports[0].input as usize], rounds[reports[0].input as usize] as u64);
        let mut writes = keys.writes(reports);
        writes.retain(|write| matches!(keys.reduce(write), (before, after) if before != after));
        let mut is_promising = false;
        let mut count = 0;
        for write in &writes {
            let counter = Counter::of(&keys.maps[write.map].spec);
            is_promising |= counter.is_some() && write.value >= (2 * rounds).max(16);
            count = count.max(if matches!(counter, Some(Counter::Edges | Counter::WholeRun)) {
                write.value
            } else {
                0
            });
        }
        let holder = Arc::new(Holder { pattern: pattern.clone(), count });
        for write in &writes {
            let (_, after) = keys.reduce(write);
            keys.set_aggregate(write, after);
            arena.hold(write.key, write.value, &holder);
        }
        round.promising.extend(is_promising.then(|| pattern.clone()));
    }
    Ok(round)
}
