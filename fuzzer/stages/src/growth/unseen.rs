//! Searches for patterns by the time that no counter sees, such as that in a library with no instrumentation.
//!
//! Edges say nothing of such work, so these patterns have a small corpus of their own: the slowest so far.

use super::cost_runner::CostRunner;
use anyhow::Result;
use wayfuzz_core::mutate::{MutationSources, Random};
use wayfuzz_core::pattern::{self, Pattern, PatternSources, part_of};
use wayfuzz_exec::Failure;

/// The bytes that each candidate expands to. A square then takes milliseconds, and a line microseconds.
const EXPANDED_BYTES: usize = 4096;
const CANDIDATES: usize = 24;
/// How many of the slowest patterns are kept.
const KEPT: usize = 16;
/// The most symbols of a candidate.
const LONGEST_PATTERN: usize = 256;
/// Less time than this is noise. From the second on, a pattern is worth a closer look.
const LEAST_SECONDS: f64 = 30e-6;
const PROMISING_SECONDS: f64 = 300e-6;
/// Unseen work is common if one run in this many has some.
const OFTEN_ONE_IN: usize = 5;
/// Once a pattern has been looked at, another has to take this many times as long, or else be this seldom.
const PROMISING_RISE: f64 = 1.5;
const LOOK_AGAIN_ONE_IN: usize = 64;

/// One worker's slowest patterns.
pub struct UnseenTime {
    /// Each with its seconds, the slowest first.
    slowest: Vec<(f64, Pattern)>,
    /// The most seconds of any pattern that has been returned as promising.
    record: f64,
    runs: usize,
    runs_with_unseen_time: usize,
    /// What is drawn here depends on the clock, so it has numbers of its own.
    random: Random,
}

impl UnseenTime {
    pub fn new(seed: u64) -> UnseenTime {
        UnseenTime {
            slowest: Vec::new(),
            record: 0.0,
            runs: 0,
            runs_with_unseen_time: 0,
            random: Random::new(seed),
        }
    }

    /// Whether the target often does work that no counter sees. A busy machine makes only a few runs look so.
    pub fn is_common(&self) -> bool {
        self.runs_with_unseen_time * OFTEN_ONE_IN > self.runs.max(CANDIDATES)
    }

    /// Times some new patterns. Returns one that is promising, as soon as there is one.
    pub fn take_turn(
        &mut self,
        sources: MutationSources,
        runner: &mut CostRunner,
    ) -> Result<Option<Pattern>> {
        for _ in 0..CANDIDATES {
            let Some(candidate) = self.candidate(sources) else { continue };
            let (mut seconds, has_failed) = unseen_seconds(&candidate, runner)?;
            self.runs += 1;
            self.runs_with_unseen_time += usize::from(seconds >= LEAST_SECONDS);
            if has_failed && seconds < PROMISING_SECONDS {
                // Each failure takes a new process, and more are likely.
                break;
            }
            let least_kept = self.slowest.get(KEPT - 1).map_or(LEAST_SECONDS, |(seconds, _)| *seconds);
            if seconds < least_kept.min(PROMISING_SECONDS) {
                continue;
            }
            // The machine may only have been busy.
            seconds = seconds.min(unseen_seconds(&candidate, runner)?.0);
            if seconds >= least_kept {
                self.slowest.insert(
                    self.slowest.partition_point(|(other, _)| *other > seconds),
                    (seconds, candidate.clone()),
                );
                self.slowest.truncate(KEPT);
            }
            if seconds >= PROMISING_SECONDS
                && (seconds >= PROMISING_RISE * self.record || self.random.one_in(LOOK_AGAIN_ONE_IN))
            {
                self.record = self.record.max(seconds);
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }

    /// Forgets the slowest patterns, once they have led to a bomb. They would take up all the time.
    pub fn start_afresh(&mut self) {
        self.slowest.clear();
    }

    fn candidate(&mut self, sources: MutationSources) -> Option<Pattern> {
        let random = &mut self.random;
        let candidate = match random.pick(&self.slowest).zip(random.pick(&self.slowest)) {
            Some(((_, parent), (_, other))) if !random.one_in(3) => {
                pattern::vary(parent, &PatternSources { sources, other }, random)
            }
            _ => {
                let donor = random
                    .pick(sources.donors)
                    .map_or(&[][..], |donor| &donor[..donor.len().min(LONGEST_PATTERN)]);
                let derived = pattern::derive(&part_of(donor), random);
                // The corpus has few inputs if the target shows few edges.
                if random.one_in(2) {
                    derived
                } else {
                    pattern::vary(&derived, &PatternSources { sources, other: &derived }, random)
                }
            }
        };
        (candidate.grows() && candidate.symbols() <= LONGEST_PATTERN).then_some(candidate)
    }
}

/// The seconds of a run that no counter sees, and whether it failed.
fn unseen_seconds(pattern: &Pattern, runner: &mut CostRunner) -> Result<(f64, bool)> {
    let (reading, failure) =
        runner.read(pattern, pattern.rounds_in(EXPANDED_BYTES), runner.probe_timeout(), false)?;
    let is_telling = failure.as_ref().is_none_or(Failure::is_hang) && reading.is_mostly_unseen();
    let seconds = if is_telling { reading.unseen_seconds() - runner.short_run.as_secs_f64() } else { 0.0 };
    Ok((seconds, failure.is_some()))
}
