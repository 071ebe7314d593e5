//! A short size sweep, which shows cheaply whether a pattern is worth a proof.

use super::blame::{Suspect, suspects};
use super::cost_runner::CostRunner;
use super::curve::Curve;
use super::shrink::shrink;
use super::size_sweep::{Effort, sweep};
use anyhow::Result;
use wayfuzz_core::growth::{Measurement, Order};
use wayfuzz_core::pattern::Pattern;
use wayfuzz_exec::Failure;

/// The work, in edges, that shrinking one pattern may take, which is some seconds. A long pattern whose every
/// symbol counts would otherwise hold up the search for hours.
const SHRINKING_WORK: u64 = 1 << 31;
/// A shorter pattern may have an order this much lower, which is within the noise of a probe.
const ORDER_TOLERANCE: f64 = 0.4;
/// A power that only an exponential passes.
const BEYOND_ANY_POWER: f64 = 1e3;

/// What a pattern showed at small sizes.
pub struct GrowthProbe {
    /// The pattern.
    pub pattern: Pattern,
    /// The costs that seem to outgrow the input. For each resource, the costliest is first.
    pub suspects: Vec<Suspect>,
    effort: Effort,
    curve: Curve,
}

impl GrowthProbe {
    /// Runs the pattern at sizes up to 1 kB.
    pub fn near(runner: &mut CostRunner, pattern: &Pattern) -> Result<GrowthProbe> {
        GrowthProbe::with(runner, pattern, Effort::NEAR)
    }

    /// Runs it at sizes from one round up to 1 kB.
    pub fn from_one_round(runner: &mut CostRunner, pattern: &Pattern) -> Result<GrowthProbe> {
        GrowthProbe::with(runner, pattern, Effort::NEAR.starting_at_one_round())
    }

    /// Runs it at sizes from 1 kB to 8 kB.
    pub fn far(runner: &mut CostRunner, pattern: &Pattern) -> Result<GrowthProbe> {
        GrowthProbe::with(runner, pattern, Effort::FAR)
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
        let top = self.curve.readings.last()?;
        Some(Measurement { bytes: top.bytes, count: top.level(suspect.counter), seconds: top.seconds })
    }

    /// How an expansion failed, if one did, and that expansion.
    pub(super) fn failure(&self) -> Option<(&Failure, Vec<u8>)> {
        self.curve.failure(&self.pattern)
    }

    pub(super) fn shows(&self, suspect: Suspect) -> bool {
        self.suspects.iter().any(|&other| suspect.covers(other))
    }

    /// The shortest pattern that still shows the suspect, in as high an order.
    pub(super) fn shrunk(
        &self,
        runner: &mut CostRunner,
        suspect: Suspect,
        rewrites: bool,
    ) -> Result<Pattern> {
        let least_order = self.order(suspect).min(BEYOND_ANY_POWER) - ORDER_TOLERANCE;
        let most_work = runner.work.saturating_add(SHRINKING_WORK);
        shrink(self.pattern.clone(), rewrites, |shorter| {
            if runner.is_stopped() || runner.work >= most_work {
                return Ok(None);
            }
            let probe = GrowthProbe::with(runner, shorter, self.effort)?;
            Ok(Some(probe.shows(suspect) && probe.order(suspect) >= least_order))
        })
    }
}
