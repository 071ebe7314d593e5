//! Watches what some comparisons are given: by the inputs, and by mutants that have one byte changed.

use super::replay::Input;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::cmp::Ordering;
use std::time::{Duration, Instant};
use wayfuzz_exec::{Batch, Executor, Launcher, Outcome, RunOptions, is_interrupted};
use wayfuzz_protocol::channel::{IntegerOperands, StringOperands};
use wayfuzz_protocol::message::Detail;
use wayfuzz_protocol::nearest::INTEGER_SLOTS;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The most mutants that are made of one input.
const MOST_MUTANTS: usize = 300;
/// What a byte is exclusive-ored with: first all its bits, and then one at a time.
const CHANGES: [u8; 9] = [0xff, 0x01, 0x02, 0x04, 0x08, 0x10, 0x20, 0x40, 0x80];

/// The operands of one comparison in one run.
#[derive(Clone, Copy)]
pub enum Pair {
    Integers(IntegerOperands),
    Strings(StringOperands),
}

impl Pair {
    /// How the first operand compares with the second. Strings that differ count as less.
    pub fn order(&self) -> Ordering {
        match self {
            Pair::Integers(pair) => pair.order(),
            Pair::Strings(pair) if pair.differs() => Ordering::Less,
            Pair::Strings(_) => Ordering::Equal,
        }
    }

    pub fn gap(&self) -> u128 {
        match self {
            Pair::Integers(pair) => pair.gap(),
            Pair::Strings(pair) => pair.gap(),
        }
    }

    /// The bytes of both operands. An integer's lowest comes first.
    pub fn sides(&self) -> [Vec<u8>; 2] {
        match self {
            Pair::Integers(pair) => {
                [pair.a, pair.b].map(|side| side.to_le_bytes().into_iter().take(pair.length.into()).collect())
            }
            Pair::Strings(pair) => pair.sides().map(Vec::from),
        }
    }
}

/// What one comparison has been given.
#[derive(Default)]
pub struct Seen {
    /// For each order of the operands, the nearest that an input gave, and that input's index.
    pub nearest: Vec<(Pair, usize)>,
    /// For each operand, whether it has differed between two runs.
    pub varies: [bool; 2],
    /// The hash of each operand's values in the first run that compared them.
    first_run: Option<[u64; 2]>,
}

impl Seen {
    /// Takes in the nearest pairs of one run, which is that of a mutant if it has no `input`.
    fn add(&mut self, pairs: &[Pair], input: Option<usize>) {
        let hash =
            |side: usize| pairs.iter().fold(0, |hash, pair| xxh3_64_with_seed(&pair.sides()[side], hash));
        let hashes = [0, 1].map(hash);
        let first = *self.first_run.get_or_insert(hashes);
        self.varies = [0, 1].map(|side| self.varies[side] || hashes[side] != first[side]);
        let Some(input) = input else { return };
        for &pair in pairs {
            match self.nearest.iter_mut().find(|(known, _)| known.order() == pair.order()) {
                Some(known) if pair.gap() < known.0.gap() => *known = (pair, input),
                Some(_) => {}
                None => self.nearest.push((pair, input)),
            }
        }
    }
}

/// Runs inputs, and keeps what some comparisons are given.
pub struct OperandWatcher {
    /// What each site that has run was given, by its number in an operand log.
    pub seen: FxHashMap<u32, Seen>,
    executor: Box<dyn Executor>,
    sites: Vec<u32>,
}

impl OperandWatcher {
    pub fn new(mut sites: Vec<u32>, launcher: &Launcher) -> Result<OperandWatcher> {
        sites.sort_unstable();
        sites.dedup();
        Ok(OperandWatcher { seen: FxHashMap::default(), executor: launcher.for_coverage()?, sites })
    }

    /// Runs the inputs in order, for at most some time.
    pub fn run_inputs(&mut self, inputs: &[Input], time: Duration) -> Result<()> {
        let began = Instant::now();
        for (index, input) in inputs.iter().enumerate() {
            if self.sites.is_empty() || began.elapsed() > time || is_interrupted() {
                break;
            }
            input.read().map(|bytes| self.run(&bytes, Detail::Operands, Some(index))).transpose()?;
        }
        Ok(())
    }

    /// Runs mutants of an input for at most some time. `on_key` is told of each key that one of them writes.
    pub fn run_mutants(&mut self, input: &[u8], time: Duration, mut on_key: impl FnMut(u32)) -> Result<()> {
        let began = Instant::now();
        for mutant in mutants(input).take_while(|_| began.elapsed() < time && !is_interrupted()) {
            self.run(&mutant, Detail::Writes, None)?.reports.iter().for_each(|report| on_key(report.key));
        }
        Ok(())
    }

    fn run(&mut self, bytes: &[u8], detail: Detail, input: Option<usize>) -> Result<Outcome> {
        let mut options = RunOptions::reporting(detail);
        options.nearest_sites = self.sites.clone();
        options.skips_overtime = true;
        let outcome = self.executor.run(&mut Batch::of(bytes), &options)?;
        let slots = outcome.operands.integers.chunks(INTEGER_SLOTS).zip(&outcome.operands.strings);
        for (&site, (integers, strings)) in self.sites.iter().zip(slots) {
            let integers = integers.iter().filter(|pair| pair.length > 0).copied().map(Pair::Integers);
            let pairs =
                Vec::from_iter(integers.chain((strings.length > 0).then_some(Pair::Strings(*strings))));
            // A run that was repeated in a new process has logged the operands of every site instead.
            if !pairs.is_empty() && strings.site == site {
                self.seen.entry(site).or_default().add(&pairs, input);
            }
        }
        Ok(outcome)
    }
}

/// The input one byte longer, one byte shorter, and with single bytes changed. Those of a long one are spread over it.
fn mutants(input: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let resized = [[input, b"A"].concat(), input[..input.len().saturating_sub(1)].to_vec()];
    let step = input.len().div_ceil(MOST_MUTANTS / 2).max(1);
    let places = (0..step).flat_map(move |start| {
        CHANGES
            .into_iter()
            .flat_map(move |change| (start..input.len()).step_by(step).map(move |at| (at, change)))
    });
    let changed = places.map(|(at, change)| [&input[..at], &[input[at] ^ change], &input[at + 1..]].concat());
    resized.into_iter().chain(changed).take(MOST_MUTANTS)
}
