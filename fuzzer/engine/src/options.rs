//! The settings of one search.

use crate::accepted::Accepted;
use crate::finding::{Finding, Kind};
use std::time::{Duration, Instant};
use wayfuzz_core::mutate::fresh_seed;
use wayfuzz_protocol::channel::MAX_INPUT;

/// The settings of one search.
#[derive(Clone)]
pub struct Options {
    /// When the search counts as begun.
    pub began: Instant,
    /// The seconds that the campaign had run before that.
    pub earlier_seconds: f64,
    /// It stops after this long.
    pub time: Option<Duration>,
    /// It stops after this many runs.
    pub runs: Option<u64>,
    /// The number of workers, each of which is a thread with an executor.
    pub workers: usize,
    /// The longest input that it makes.
    pub max_len: usize,
    /// The seed of the first worker's random numbers.
    pub random_seed: u64,
    /// Costs are counted and not timed, so that the same seed gives the same corpus.
    pub is_repeatable: bool,
    /// The kinds of finding that end the search, as `Finding::plain_kind` gives them.
    pub stops_at: Vec<Kind>,
    /// The findings that do not end it, whatever their kind.
    pub accepted: Accepted,
    /// The empty input is run before the seeds.
    pub runs_empty_input: bool,
    /// Mutants have only printable ASCII and white space.
    pub only_ascii: bool,
    /// Proven growth whose input does not fail never ends the search by itself. An observer may still end it.
    pub leaves_growth_to_observers: bool,
    /// A seed longer than `max_len` is run whole once, to see whether it fails, before it is cut.
    pub runs_long_seeds_whole: bool,
    /// An input that leaks, or runs out of memory, may still become a waypoint.
    pub keeps_failing_inputs: bool,
    /// At the end each target gets to exit in its own way, and is not killed.
    pub lets_target_exit: bool,
}

impl Options {
    /// The longest input that a search makes unless it is told otherwise.
    pub const DEFAULT_MAX_LEN: usize = 4096;
    /// The most that `max_len` may be. It is half the channel, so that a batch always has room for one more input.
    pub const LONGEST_MUTANT: usize = MAX_INPUT / 2;
    /// The most that `workers` may be.
    pub const MOST_WORKERS: usize = 1024;

    /// Whether a finding ends the search.
    pub(crate) fn ends_at(&self, finding: &Finding) -> bool {
        let is_left_to_observers = self.leaves_growth_to_observers
            && finding.failure.is_none()
            && finding.problem.growth().is_some();
        !is_left_to_observers
            && self.stops_at.contains(&finding.plain_kind())
            && !self.accepted.has(&finding.id, &finding.legacy_id)
    }
}

impl Default for Options {
    fn default() -> Options {
        Options {
            began: Instant::now(),
            earlier_seconds: 0.0,
            time: None,
            runs: None,
            workers: 1,
            max_len: Options::DEFAULT_MAX_LEN,
            // Short enough to type again.
            random_seed: fresh_seed() >> 32,
            is_repeatable: false,
            stops_at: Vec::new(),
            accepted: Accepted::default(),
            runs_empty_input: true,
            only_ascii: false,
            leaves_growth_to_observers: false,
            runs_long_seeds_whole: true,
            keeps_failing_inputs: true,
            lets_target_exit: false,
        }
    }
}
