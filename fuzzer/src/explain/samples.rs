//! What failing and passing runs wrote at the keys that the finding's own run wrote.
//!
//! Other keys are left out. A failure cuts its run short, so all the code that would have come after it runs in
//! passing runs alone, and says nothing of the cause.

use rustc_hash::{FxHashMap, FxHashSet};
use std::hash::BuildHasher;

/// The most values that are kept for failing runs, and again for passing ones.
const MOST_VALUES: usize = 16 << 20;

/// One run's value at each key. A value is zero if the key was not written, and greater the more its reducer seeks it.
pub type Values = Vec<u64>;

/// The distinct runs so far.
pub struct Samples {
    /// The keys that the finding's run wrote, each with the number of its map.
    pub keys: Vec<(u32, usize)>,
    /// The first is the finding's own run.
    pub failing: Vec<Values>,
    pub passing: Vec<Values>,
    /// For each key, the nearest that a passing run has come to the finding's value from below.
    reached: Values,
    columns: FxHashMap<u32, usize>,
    hashes: FxHashSet<u64>,
}

impl Samples {
    /// Starts with no runs.
    pub fn new(keys: Vec<(u32, usize)>) -> Samples {
        let columns = keys.iter().enumerate().map(|(column, &(key, _))| (key, column)).collect();
        let reached = vec![0; keys.len()];
        Samples {
            keys,
            reached,
            failing: Vec::new(),
            passing: Vec::new(),
            columns,
            hashes: FxHashSet::default(),
        }
    }

    /// Puts a run's pairs of key and value in the order of `keys`.
    pub fn values_of(&self, writes: &[(u32, u64)]) -> Values {
        let mut values = vec![0; self.keys.len()];
        for (key, value) in writes {
            if let Some(&column) = self.columns.get(key) {
                values[column] = *value;
            }
        }
        values
    }

    /// Adds a run, unless it has one like it. Otherwise the changes that are easiest to make would outvote the rest.
    ///
    /// Returns whether its input is worth mutating: it fails in a new way, or passes with more of the finding's values.
    pub fn add(&mut self, values: Values, fails: bool) -> bool {
        let comes_closer = !fails && self.raise_reached(&values);
        let runs = if fails { &mut self.failing } else { &mut self.passing };
        let hash = rustc_hash::FxBuildHasher.hash_one((&values, fails));
        let is_added = runs.len() * values.len() < MOST_VALUES && self.hashes.insert(hash);
        if is_added {
            runs.push(values);
        }
        if fails { is_added } else { comes_closer }
    }

    fn raise_reached(&mut self, passing: &Values) -> bool {
        let mut has_risen = false;
        for ((reached, &value), &own) in self.reached.iter_mut().zip(passing).zip(&self.failing[0]) {
            has_risen |= value.min(own) > *reached;
            *reached = value.min(own).max(*reached);
        }
        has_risen
    }

    /// At how many keys a run differs from the finding's own.
    pub fn distance(&self, values: &Values) -> usize {
        self.failing.first().map_or(0, |own| own.iter().zip(values).filter(|(a, b)| a != b).count())
    }
}
