//! The corpus of patterns. Every candidate expands to the same size, so the holder of a key's
//! maximum is the pattern with the most cost for each byte there.

use super::cost_runner::CostRunner;
use super::reading::Reading;
use anyhow::Result;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use wayfuzz_core::by_function::ByFunction;
use wayfuzz_core::keys::{Keys, Write};
use wayfuzz_core::mutate::Random;
use wayfuzz_core::pattern::{Pattern, pairings};
use wayfuzz_core::roles::Counter;
use wayfuzz_exec::{Batch, Failure, SharedKeys};
use wayfuzz_protocol::channel::Report;
use wayfuzz_protocol::reducer::Reducer;

/// The bytes that each candidate expands to: enough for a square to beat a line, and few enough to run quickly.
pub const EXPANDED_BYTES: usize = 224;
/// The most symbols of a candidate. The parts that are not repeated must not win by their own bytes.
pub const LONGEST_PATTERN: usize = 128;
/// After this many candidates the records are halved, and any candidate may be tried again.
const CANDIDATES_PER_EPOCH: usize = 250_000;
/// Two candidates are the same if so many rounds of them give the same bytes.
const IDENTIFYING_ROUNDS: usize = 3;
/// The work, in edges, that is counted for making and running a candidate.
const WORK_PER_CANDIDATE: u64 = 10_000;
/// The same for a candidate that hangs.
const WORK_PER_HANG: u64 = 1_000_000;
/// After a turn with a hang, the next one's candidates run so many at a time, until there are so many hangs. No more
/// than that of one batch's are probed.
const FEW_CANDIDATES: usize = 8;
const MOST_HANGS: usize = 3;
/// A parent is the one of this many drawn that has had the fewest turns.
const PARENT_DRAWS: usize = 2;
/// This many draws look for a mate in the parent's function, and one time in this many it comes from anywhere.
const MATE_DRAWS: usize = 4;
const STRANGER_ONE_IN: usize = 3;
/// This many draws look for a holder that has not been run at large sizes.
const SURVEY_DRAWS: usize = 16;
/// A candidate is promising if it has this many rounds, and a count of this much and of this much for each round.
const LEAST_PROMISING_ROUNDS: usize = 4;
const LEAST_PROMISING_COUNT: u64 = 16;
const LEAST_COUNT_PER_ROUND: u64 = 2;
/// Doubling its rounds must also raise that count this many times more than its size. The stack is a danger
/// even when it only keeps pace.
const PROMISING_RISE: f64 = 1.25;
const PROMISING_STACK_RISE: f64 = 0.7;
/// A holder's pairings are tried if one of its counts is at least this, and at least half its rounds.
const LEAST_PAIRED_COUNT: u64 = 4;

/// A pattern that holds the maximum of some key.
pub struct Holder {
    pub pattern: Pattern,
    /// An estimate of the edges that its run takes.
    pub work: u64,
    turns: AtomicU32,
    is_surveyed: AtomicBool,
    /// How many of its pairings have been tried. Only a pattern whose counts grow with its rounds has any.
    tried_pairings: Option<AtomicUsize>,
}

impl Holder {
    /// Up to `count` of its pairings that have not been tried.
    pub fn next_pairings(&self, count: usize) -> Vec<Pattern> {
        let Some(tried) = &self.tried_pairings else { return Vec::new() };
        pairings(&self.pattern).into_iter().skip(tried.fetch_add(count, Relaxed)).take(count).collect()
    }
}

/// The patterns that hold the maxima of the keys that count costs.
#[derive(Default)]
pub struct PatternCorpus {
    holders: FxHashMap<u32, Arc<Holder>>,
    keys: ByFunction,
    /// For each map, the key that has its highest count.
    hottest: BTreeMap<usize, u32>,
    /// Hashes of recent candidates. Short patterns have few variants, which come up again and again.
    tried: FxHashSet<u64>,
    /// Whether any of the last turn's candidates hung.
    has_just_hung: bool,
}

/// What came of a batch of candidates.
#[derive(Default)]
pub struct Results {
    pub runs: usize,
    /// Those that set a record which is well over twice that of half their rounds, or were too costly to finish.
    pub promising: Vec<Pattern>,
    /// The other failures, each with its expansion.
    pub failures: Vec<(Failure, Vec<u8>)>,
}

impl PatternCorpus {
    /// Draws a parent, and a mate to cross it with, which most often holds another key of the same function.
    pub fn pick(&self, random: &mut Random) -> Option<[Arc<Holder>; 2]> {
        let draw = |_| {
            let function = self.keys.pick_function(random)?;
            Some((&self.holders[random.pick(function)?], function))
        };
        let (parent, function) =
            (0..PARENT_DRAWS).filter_map(draw).min_by_key(|(holder, _)| holder.turns.load(Relaxed))?;
        parent.turns.fetch_add(1, Relaxed);
        let sibling = (0..MATE_DRAWS)
            .filter_map(|_| Some(&self.holders[random.pick(function)?]))
            .find(|other| !Arc::ptr_eq(other, parent));
        let stranger = &self.holders[&self.keys.pick(random)?];
        let mate = match sibling {
            Some(sibling) if !random.one_in(STRANGER_ONE_IN) => sibling,
            _ => stranger,
        };
        Some([parent.clone(), mate.clone()])
    }

    /// Draws a holder that has not been run at large sizes, and marks it as run. Those that hold a map's highest
    /// count are the likeliest.
    pub fn pick_to_survey(&self, random: &mut Random) -> Option<Arc<Holder>> {
        let hottest =
            if random.one_in(2) { Vec::from_iter(self.hottest.values().copied()) } else { Vec::new() };
        let others = (0..SURVEY_DRAWS).filter_map(|_| self.keys.pick(random));
        let mut holders = hottest.into_iter().chain(others).filter_map(|key| self.holders.get(&key));
        holders.find(|holder| !holder.is_surveyed.swap(true, Relaxed)).cloned()
    }

    /// Halves the records. A holder whose growth ends at a larger size would otherwise keep out, for ever, one
    /// that only equals it at this size.
    fn begin_epoch(&mut self, keys: &mut Keys) {
        self.tried.clear();
        let held: Vec<_> = self.holders.keys().map(|&key| Report { input: 0, key, value: 0 }).collect();
        for write in keys.writes(&held) {
            if keys.maps[write.map].spec.reducer == Reducer::Max {
                keys.set_aggregate(&write, keys.aggregate(write.key, write.map).div_ceil(2));
            }
        }
    }

    /// Keeps the candidates that grow and are new, and marks them as tried.
    fn keep_untried(&mut self, candidates: &mut Vec<Pattern>, keys: &SharedKeys) {
        if self.tried.len() > CANDIDATES_PER_EPOCH {
            self.begin_epoch(&mut keys.lock());
        }
        let mut is_new =
            |pattern: &Pattern| self.tried.insert(FxBuildHasher.hash_one(pattern.expand(IDENTIFYING_ROUNDS)));
        candidates.retain(|pattern| pattern.grows() && is_new(pattern));
    }

    /// Makes the pattern the holder of the keys that it moved.
    fn admit(&mut self, holder: Holder, moves: &[Write], keys: &mut Keys) {
        let holder = Arc::new(holder);
        for write in moves {
            let (_, after) = keys.reduce(write);
            keys.set_aggregate(write, after);
            self.hottest.extend(keys.maps[write.map].best_key.map(|key| (write.map, key)));
            if self.holders.insert(write.key, holder.clone()).is_none() {
                self.keys.add(write.key, keys);
            }
        }
    }
}

/// Runs every candidate that has not been tried, and admits those that move a key.
/// If `restarts` is set, the target is restarted first.
pub fn try_candidates(
    corpus: &Mutex<PatternCorpus>,
    runner: &mut CostRunner,
    mut candidates: Vec<Pattern>,
    restarts: bool,
) -> Result<Results> {
    candidates.retain(|pattern| pattern.symbols() <= runner.scaled(LONGEST_PATTERN));
    corpus.lock().unwrap().keep_untried(&mut candidates, &runner.keys);
    let mut results = Results::default();
    let mut hangs = 0;
    let at_once = if corpus.lock().unwrap().has_just_hung { FEW_CANDIDATES } else { usize::MAX };
    for candidates in candidates.chunks(at_once) {
        if hangs < MOST_HANGS {
            hangs += try_batch(corpus, runner, candidates, restarts && results.runs == 0, &mut results)?;
        }
    }
    corpus.lock().unwrap().has_just_hung = hangs > 0;
    Ok(results)
}

/// Runs some candidates in one batch, and adds what comes of them to the results. Returns how many hung.
fn try_batch(
    corpus: &Mutex<PatternCorpus>,
    runner: &mut CostRunner,
    candidates: &[Pattern],
    restarts: bool,
    results: &mut Results,
) -> Result<usize> {
    let mut batch = Batch::default();
    candidates.iter().for_each(|pattern| batch.push(&pattern.expand_to(runner.scaled(EXPANDED_BYTES))));
    let evaluation = runner.run_small(&mut batch, restarts)?;
    runner.count_work(WORK_PER_CANDIDATE * evaluation.runs as u64);
    results.runs += evaluation.runs;
    let mut hung = Vec::new();
    for (index, failure) in evaluation.failures {
        if failure.is_hang() {
            hung.push(&candidates[index]);
        } else {
            results.failures.push((failure, batch.input(index).to_vec()));
        }
    }
    runner.count_work(WORK_PER_HANG * hung.len() as u64);
    // Those that hang together mostly have one cause, and each takes many more hangs to probe. A counter makes a cost erratic.
    hung.sort_by_key(|pattern| {
        (pattern.all_symbols().any(|symbol| symbol.byte().is_none()), pattern.symbols())
    });
    results.promising.extend(hung.iter().take(MOST_HANGS).copied().cloned());
    for reports in evaluation.reports.chunk_by(|a, b| a.input == b.input) {
        let pattern = &candidates[reports[0].input as usize];
        let moves = moves_in(reports, &runner.keys.lock());
        if moves.is_empty() {
            continue;
        }
        let rounds = pattern.rounds_in(runner.scaled(EXPANDED_BYTES));
        let (half, _) = runner.read(pattern, rounds / 2, runner.probe_timeout(), false)?;
        let mut corpus = corpus.lock().unwrap();
        let mut keys = runner.keys.lock();
        if is_promising(pattern, rounds, &moves, &half, &keys) {
            results.promising.push(pattern.clone());
        }
        let holder = holder_of(pattern, rounds, &moves, &half, &keys);
        corpus.admit(holder, &moves, &mut keys);
    }
    Ok(hung.len())
}

/// The reports that still move a key. An earlier candidate of the batch may have gone further.
fn moves_in(reports: &[Report], keys: &Keys) -> Vec<Write> {
    let mut writes = keys.writes(reports);
    writes.retain(|write| keys.moves(write));
    writes
}

/// Whether doubling the rounds, from the reading `half`, has more than doubled a count that the pattern moved.
fn is_promising(pattern: &Pattern, rounds: usize, moves: &[Write], half: &Reading, keys: &Keys) -> bool {
    let size_ratio =
        pattern.bytes_at(rounds).saturating_sub(pattern.bytes_at(0)) as f64 / half.grown.max(1) as f64;
    let outgrows = |write: &Write| {
        let Some(counter) = keys.maps[write.map].counter else { return false };
        let rise = if counter == Counter::Stack { PROMISING_STACK_RISE } else { PROMISING_RISE };
        write.value >= (LEAST_COUNT_PER_ROUND * rounds as u64).max(LEAST_PROMISING_COUNT)
            && write.value as f64 >= size_ratio * rise * half.count(counter, write.key) as f64
    };
    rounds >= LEAST_PROMISING_ROUNDS && moves.iter().any(outgrows)
}

fn holder_of(pattern: &Pattern, rounds: usize, moves: &[Write], half: &Reading, keys: &Keys) -> Holder {
    let counts_edges =
        |write: &&Write| matches!(keys.maps[write.map].counter, Some(Counter::Edges | Counter::WholeRun));
    let edges = moves.iter().filter(counts_edges).map(|write| write.value).fold(0, u64::saturating_add);
    let grows_with_rounds =
        moves.iter().any(|write| write.value >= (rounds as u64 / 2).max(LEAST_PAIRED_COUNT));
    Holder {
        pattern: pattern.clone(),
        work: half.work().saturating_mul(2).max(edges),
        turns: AtomicU32::new(0),
        is_surveyed: AtomicBool::new(false),
        tried_pairings: if grows_with_rounds { Some(AtomicUsize::new(0)) } else { None },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wayfuzz_core::pattern::part_of;
    use wayfuzz_engine::testing::{finding_lines, run_script};
    use wayfuzz_exec::fake::{Fake, FakeMap, crash_at, line};

    #[test]
    fn the_candidates_after_one_that_fails_are_still_run() {
        let fake =
            Fake::new([FakeMap::Sites("perf", "times_taken", Reducer::Max, 256)], |run| match run.input {
                [b'!', ..] => Err(crash_at(1)),
                [b'~', ..] => Err(Failure::hang(vec![line(2)])),
                [first, ..] => {
                    run.set(0, usize::from(*first), 1);
                    Ok(())
                }
                [] => Ok(()),
            });
        let search = run_script(fake.launcher(), |context| {
            let repeating = |unit: u8| Pattern::new([&b""[..], &[unit]].map(part_of));
            let keys = context.cost_launcher().unwrap().keys().clone();
            let mut runner = CostRunner::new(context, keys).unwrap();
            let corpus = Mutex::default();
            let results =
                try_candidates(&corpus, &mut runner, b"a!b~c".map(repeating).into(), false).unwrap();
            assert_eq!((results.runs, results.promising), (5, vec![repeating(b'~')]));
            let mut held = Vec::from_iter(
                corpus.lock().unwrap().holders.values().map(|holder| holder.pattern.expand(1)),
            );
            held.sort();
            assert_eq!(held, [b"a", b"b", b"c"]);
        });
        assert_eq!(finding_lines(&search), [1]);
    }
}
