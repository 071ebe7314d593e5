//! Estimates how many new edges twice the time would bring, from how the edges have grown so far.

use crate::text::count;
use serde::{Deserialize, Serialize};

/// The weights of the edges that the last doubling of the time brought, and of those that the ones before did.
/// docs/benchmarks.md has the error that they give.
const WEIGHTS: [f64; 3] = [0.5, 0.2, 0.1];
/// A few runs that find nothing show little. The estimate is at least this many over the runs, as a share of the edges.
const RUNS_TO_DOUBT: f64 = 100.0;
/// There is no estimate from fewer seconds than this.
const FEWEST_SECONDS: f64 = 2.0;
/// A session that starts with less than this share of the last one's edges is taken to be of another build.
const SAME_BUILD_SHARE: f64 = 0.95;
/// Coverage is still growing if the estimate is this percentage of the edges, and has levelled off below the next.
const GROWING_PERCENT: f64 = 5.0;
pub const PLATEAU_PERCENT: f64 = 1.0;

/// What more fuzzing is expected to bring.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Forecast {
    /// The extra time, which is as long as the campaign has had on this build.
    pub seconds: f64,
    pub new_edges: usize,
}

impl Forecast {
    /// Whether it expects fewer new edges than a percentage of those that have been reached.
    pub fn is_below(&self, percent: f64, edges: usize) -> bool {
        100.0 * (self.new_edges as f64) < percent * edges as f64
    }

    /// The estimate in words, for a campaign that has reached so many edges.
    pub fn sentence(&self, edges: usize) -> String {
        let verdict = match (self.is_below(PLATEAU_PERCENT, edges), self.is_below(GROWING_PERCENT, edges)) {
            (true, _) => "coverage has levelled off",
            (_, true) => "coverage is slowing down",
            _ => "coverage is still growing",
        };
        let gain = match self.new_edges {
            0 => "would probably bring no new edges".into(),
            new_edges => format!("would bring about {}", count(new_edges, "new edge")),
        };
        format!("{verdict}: twice the time, or {:.0} s more, {gain}", self.seconds)
    }
}

/// How many edges a campaign had reached at some moments. The first is when the seeds had run.
#[derive(Default)]
pub struct EdgeHistory(Vec<Point>);

#[derive(Clone, Copy)]
struct Point {
    seconds: f64,
    edges: f64,
}

impl EdgeHistory {
    pub fn add(&mut self, seconds: f64, edges: usize) {
        let edges = edges as f64;
        let last =
            self.0.last().filter(|last| seconds >= last.seconds && edges >= SAME_BUILD_SHARE * last.edges);
        // A resumed campaign lacks the edges that only its failures took, which is no loss that time would make up for.
        let edges = last.map_or(edges, |last| last.edges.max(edges));
        if last.is_none() {
            self.0.clear();
        }
        self.0.push(Point { seconds, edges });
    }

    /// The estimate at a moment after all that have been added.
    pub fn forecast(&self, seconds: f64, edges: usize, runs: u64) -> Option<Forecast> {
        let (first, last) = self.0.first().zip(self.0.last())?;
        let span = seconds - first.seconds;
        if span < FEWEST_SECONDS || last.edges == 0.0 || (edges as f64) < SAME_BUILD_SHARE * last.edges {
            return None;
        }
        let now = Point { seconds, edges: last.edges.max(edges as f64) };
        let levels = [1.0, 2.0, 4.0, 8.0].map(|part| self.edges_at(first.seconds + span / part, now));
        let gains = levels.windows(2).zip(WEIGHTS).map(|(pair, weight)| weight * (pair[0] - pair[1]));
        let new_edges = gains.sum::<f64>().max(now.edges * (RUNS_TO_DOUBT / runs as f64).min(1.0));
        Some(Forecast { seconds: span, new_edges: new_edges.round() as usize })
    }

    /// Interpolates the edges at a moment between the first point and `now`.
    fn edges_at(&self, seconds: f64, now: Point) -> f64 {
        if seconds >= now.seconds {
            return now.edges;
        }
        let index = self.0.partition_point(|point| point.seconds <= seconds);
        let (before, after) = (self.0[index - 1], self.0.get(index).copied().unwrap_or(now));
        before.edges
            + (after.edges - before.edges) * (seconds - before.seconds) / (after.seconds - before.seconds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MANY_RUNS: u64 = 1 << 30;

    /// A history with a point for each second up to 64.
    fn history(edges_at: impl Fn(f64) -> f64) -> EdgeHistory {
        let mut history = EdgeHistory::default();
        (0..=64).map(f64::from).for_each(|seconds| history.add(seconds, edges_at(seconds) as usize));
        history
    }

    #[test]
    fn steady_doublings_are_expected_to_go_on_and_a_flat_line_to_stay_flat() {
        let growing = history(|seconds| 1000.0 + 200.0 * seconds.max(1.0).log2())
            .forecast(64.0, 2200, MANY_RUNS)
            .unwrap();
        assert!((120..=220).contains(&growing.new_edges), "{growing:?}");
        assert!(
            growing.sentence(2200).starts_with("coverage is still growing: twice the time, or 64 s more")
        );
        let flat =
            history(|seconds| 1000.0 + 100.0 * seconds.min(8.0)).forecast(64.0, 1800, MANY_RUNS).unwrap();
        assert!(flat.new_edges == 0 && flat.sentence(1800).starts_with("coverage has levelled off"));
    }

    #[test]
    fn a_flat_line_of_few_runs_is_no_plateau() {
        let estimate = |runs| history(|_| 1000.0).forecast(64.0, 1000, runs).unwrap();
        assert!(!estimate(5000).is_below(PLATEAU_PERCENT, 1000) && estimate(0).new_edges == 1000);
    }

    #[test]
    fn a_resumed_campaign_keeps_its_history_unless_it_has_lost_many_edges() {
        let mut history = history(|seconds| 1000.0 + 10.0 * seconds);
        history.add(65.0, 1630);
        assert!(
            history
                .forecast(66.0, 1630, MANY_RUNS)
                .is_some_and(|forecast| forecast.seconds == 66.0 && forecast.new_edges > 100)
        );
        history.add(67.0, 500);
        assert!(history.forecast(68.0, 500, MANY_RUNS).is_none());
        assert_eq!(history.forecast(77.0, 500, MANY_RUNS).unwrap().seconds, 10.0);
    }
}
