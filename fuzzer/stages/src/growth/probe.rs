//! A short size sweep, which shows cheaply whether a pattern is worth a proof.

use super::blame::{Suspect, suspects};
use super::cost_runner::CostRunner;
use super::curve::{Curve, End};
use super::reading::Reading;
use super::shrink::shrink;
use super::size_sweep::{Effort, sweep};
use anyhow::Result;
use wayfuzz_core::growth::{Growth, Measurement, Order};
use wayfuzz_core::pattern::Pattern;
use wayfuzz_exec::Failure;

/// The work, in edges, that shrinking one pattern may take, which is some seconds. A long pattern whose every
/// symbol counts would otherwise hold up the search for hours.
const SHRINKING_WORK: u64 = 1 << 31;
/// A shorter pattern may have an order this much lower, which is within the noise of a probe.
const ORDER_TOLERANCE: f64 = 0.4;
/// A power that only an exponential passes.
const BEYOND_ANY_POWER: f64 = 1e3;
/// Times are too noisy to tell higher orders apart in a probe.
const HIGHEST_TIMED_ORDER: f64 = 4.0;
/// On a busy machine one late run bends a curve of times. So a shorter pattern that does not seem to grow gets this
/// many probes, as long as it is slow within this many times the size at which the longer one is.
const TIMED_TRIES: usize = 6;
const SLOW_SIZE_FACTOR: usize = 8;

/// What a pattern showed at small sizes.
pub struct GrowthProbe {
    /// The pattern.
    pub pattern: Pattern,
    /// The costs that seem to outgrow the input. For each resource, the costliest is first.
    pub suspects: Vec<Suspect>,
    pub(super) effort: Effort,
    curve: Curve,
}

impl GrowthProbe {
    /// Runs the pattern at sizes up to 1 kB.
    pub(super) fn near(runner: &mut CostRunner, pattern: &Pattern) -> Result<GrowthProbe> {
        GrowthProbe::with(runner, pattern, Effort::NEAR)
    }

    /// Runs a finding's pattern in each way that may show its growth.
    pub fn like(runner: &mut CostRunner, growth: &Growth) -> Result<Vec<GrowthProbe>> {
        runner.is_timed = growth.is_timed();
        let efforts = match runner.is_timed {
            true => vec![Effort::TIMED],
            false => [&[Effort::NEAR, Effort::FAR][..], &Effort::PAST_BUFFERS].concat(),
        };
        let proven_bytes = growth.measured.last().map_or(0, |top| top.bytes);
        let wanted = efforts
            .into_iter()
            .filter(|effort| effort.first_bytes <= proven_bytes.max(Effort::FAR.first_bytes));
        wanted.map(|effort| GrowthProbe::with(runner, &growth.pattern, effort)).collect()
    }

    pub(super) fn with(runner: &mut CostRunner, pattern: &Pattern, effort: Effort) -> Result<GrowthProbe> {
        let curve = sweep(runner, pattern, effort)?;
        let started_at_one_round = curve.readings.first().is_some_and(|first| first.rounds == 1);
        Ok(GrowthProbe {
            pattern: pattern.clone(),
            suspects: suspects(&curve, &runner.keys.lock()),
            effort: if started_at_one_round { effort.starting_at_one_round() } else { effort },
            curve,
        })
    }

    /// The power of the size by which the suspect's counter grows.
    pub(super) fn order(&self, suspect: Suspect) -> f64 {
        self.curve.order(suspect.counter).map_or(1.0, Order::power)
    }

    /// The suspect's cost in the largest expansion that was run.
    pub(super) fn largest_run(&self, suspect: Suspect) -> Option<Measurement> {
        self.top().map(|top| top.measurement(suspect.counter))
    }

    /// The readings of the expansions that did not fail, the smallest first.
    pub(super) fn readings(&self) -> &[Reading] {
        &self.curve.readings
    }

    /// The reading of the largest expansion that did not fail.
    pub(super) fn top(&self) -> Option<&Reading> {
        self.curve.readings.last()
    }

    /// How an expansion failed, if one did, and that expansion.
    pub(super) fn failure(&self) -> Option<(&Failure, Vec<u8>)> {
        self.curve.failure(&self.pattern)
    }

    /// The reading of an expansion that hung in work which no counter sees, if one did.
    pub(super) fn unseen_hang(&self) -> Option<&Reading> {
        match &self.curve.end {
            End::Failed { failure, reading } if failure.is_hang() && reading.is_mostly_unseen() => {
                Some(reading)
            }
            _ => None,
        }
    }

    /// Whether any cost seems to outgrow the input, or an expansion has failed.
    pub(super) fn shows_anything(&self) -> bool {
        !self.suspects.is_empty() || matches!(self.curve.end, End::Failed { .. })
    }

    /// Whether a costlier suspect of the same resource comes with it.
    pub(super) fn hides(&self, suspect: Suspect) -> bool {
        self.suspects
            .iter()
            .find(|other| other.resource() == suspect.resource())
            .is_some_and(|first| !suspect.covers(*first))
    }

    pub(super) fn shows(&self, suspect: Suspect) -> bool {
        self.suspects.iter().any(|&other| suspect.covers(other))
    }

    /// The shortest pattern that still shows the suspect, in as high an order as here, or as `order`.
    pub(super) fn shrunk(
        &self,
        runner: &mut CostRunner,
        suspect: Suspect,
        rewrites: bool,
        order: f64,
    ) -> Result<Pattern> {
        let highest = if runner.is_timed { HIGHEST_TIMED_ORDER } else { BEYOND_ANY_POWER };
        let least_order = self.order(suspect).min(order).min(highest) - ORDER_TOLERANCE;
        let most_work = runner.work.saturating_add(SHRINKING_WORK);
        shrink(self.pattern.clone(), rewrites, |shorter| {
            if runner.is_stopped() || runner.work >= most_work {
                return Ok(None);
            }
            for _ in 0..if runner.is_timed { TIMED_TRIES } else { 1 } {
                let probe = GrowthProbe::with(runner, shorter, self.effort)?;
                if probe.shows(suspect) && probe.order(suspect) >= least_order {
                    return Ok(Some(true));
                }
                if !probe.is_about_as_slow_as(self) {
                    break;
                }
            }
            Ok(Some(false))
        })
    }

    /// Whether its sweep had enough at no more than a few times the size at which another's did.
    fn is_about_as_slow_as(&self, other: &GrowthProbe) -> bool {
        let size = |probe: &GrowthProbe| probe.top().map_or(0, |top| top.grown);
        matches!(self.curve.end, End::Enough) && size(self) <= SLOW_SIZE_FACTOR * size(other)
    }
}
