//! Ranks keys by how well a threshold on their values tells failing runs from passing ones.

use super::samples::{Samples, Values};
use rustc_hash::FxHashSet;
use serde::Serialize;
use wayfuzz_core::keys::{KeyName, Keys, rank};
use wayfuzz_core::roles::DomainRole;

/// A key with a lower score is not listed.
const LEAST_SCORE: f64 = 0.05;
/// The most source lines that are listed, and the most keys without a line.
const MOST_LISTED: usize = 50;

/// A threshold on a key's value.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Threshold {
    AtLeast(u64),
    /// For a map whose reducer seeks low values.
    AtMost(u64),
}

/// Something that is true of the finding's run, and more often of failing runs than of passing ones.
#[derive(Serialize)]
pub struct Difference {
    #[serde(flatten)]
    pub name: KeyName,
    pub domain: String,
    pub map: String,
    #[serde(flatten)]
    pub threshold: Threshold,
    /// The shares of the distinct failing and passing runs that meet the threshold.
    pub failing: f64,
    pub passing: f64,
    /// The first share less the second.
    pub score: f64,
    /// Whether the value is the number of times that an edge was taken.
    #[serde(skip)]
    pub counts_edge: bool,
}

/// The best difference of each source line, and that of each key that has no line. Both have the highest score first.
pub fn differences(samples: &Samples, keys: &Keys) -> (Vec<Difference>, Vec<Difference>) {
    let mut all = Vec::new();
    for (column, &(key, map)) in samples.keys.iter().enumerate() {
        let of_key = |runs: &[Values]| runs.iter().map(|values| values[column]).collect();
        let Some(split) = best_split(of_key(&samples.failing), of_key(&samples.passing)) else { continue };
        let map = &keys.maps[map];
        let value = rank(map.spec.reducer, split.least);
        all.push(Difference {
            name: keys.name_of(key),
            domain: map.spec.domain.clone(),
            map: map.spec.name.clone(),
            threshold: if value == split.least {
                Threshold::AtLeast(value)
            } else {
                Threshold::AtMost(value)
            },
            failing: split.failing,
            passing: split.passing,
            score: split.score(),
            counts_edge: map.role == DomainRole::Coverage,
        });
    }
    // Of keys that do equally well, an edge is the easiest to read.
    all.sort_by(|a, b| b.score.total_cmp(&a.score).then(b.counts_edge.cmp(&a.counts_edge)));
    let (mut lines, mut others): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|difference| matches!(difference.name, KeyName::Location(_)));
    let mut seen = FxHashSet::default();
    lines.retain(|difference| match &difference.name {
        KeyName::Location(at) => at.line > 0 && keys.is_own_code(at) && seen.insert(at.clone()),
        KeyName::Key(_) => false,
    });
    lines.truncate(MOST_LISTED);
    others.truncate(MOST_LISTED);
    (lines, others)
}

/// A value, and the shares of failing and passing runs that reach it.
#[derive(Debug, PartialEq)]
struct Split {
    least: u64,
    failing: f64,
    passing: f64,
}

impl Split {
    fn score(&self) -> f64 {
        self.failing - self.passing
    }
}

/// The threshold with the highest score among those that the first failing run meets, if any is worth listing.
///
/// Only lower bounds are tried. A failure cuts its run short, so low counts would point at whatever comes after it.
fn best_split(mut failing: Vec<u64>, mut passing: Vec<u64>) -> Option<Split> {
    let own = *failing.first()?;
    if passing.is_empty() {
        return None;
    }
    failing.sort_unstable();
    passing.sort_unstable();
    let share = |values: &[u64], least| {
        (values.len() - values.partition_point(|&value| value < least)) as f64 / values.len() as f64
    };
    let thresholds = failing.chunk_by(PartialEq::eq).map(|equal| equal[0]).take_while(|&least| least <= own);
    let splits = thresholds.map(|least| Split {
        least,
        failing: share(&failing, least),
        passing: share(&passing, least),
    });
    splits.filter(|split| split.score() >= LEAST_SCORE).min_by(|a, b| b.score().total_cmp(&a.score()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_threshold_lies_where_the_runs_part() {
        let split = best_split(vec![9, 5, 7, 1], vec![0, 1, 4, 8]);
        assert_eq!(split, Some(Split { least: 5, failing: 0.75, passing: 0.25 }));
    }

    #[test]
    fn a_threshold_must_hold_of_the_findings_own_run() {
        assert_eq!(best_split(vec![1, 9, 9, 9], vec![1, 1]), None);
    }

    #[test]
    fn lower_counts_in_failing_runs_are_no_evidence() {
        assert_eq!(best_split(vec![1, 2], vec![8, 9]), None);
    }
}
