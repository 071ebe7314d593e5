//! Tries a finding's proof again, on a build that may have changed. A doubt never counts as a fix.

use super::blame::{Suspect, suspects};
use super::cost_runner::CostRunner;
use super::curve::{Curve, EXPLOSIVE, End, slope};
use super::proof::{BEYOND_FACTOR, Verdict, judge, sweep_to_prove};
use super::reading::Reading;
use anyhow::Result;
use wayfuzz_core::growth::{Evidence, Growth, Resource};
use wayfuzz_core::keys::Keys;
use wayfuzz_core::roles::Counter;
use wayfuzz_exec::Failure;

/// Returns the verdict on a finding's growth, and whether the pattern still makes the cost of one of the finding's
/// functions outgrow the input. A larger cost elsewhere, or a threshold, can keep that from being proven.
pub fn prove_again(runner: &mut CostRunner, growth: &Growth, functions: &[&str]) -> Result<(Verdict, bool)> {
    let Growth { resource, order, ref pattern, .. } = *growth;
    runner.is_timed = growth.is_timed();
    // A larger buffer or threshold only puts growth off, so the sweep does not end for lack of it.
    let level_from = if resource == Resource::Stack { 0 } else { usize::MAX };
    let mut curve = sweep_to_prove(runner, pattern, resource, order.power(), level_from)?;
    let proven_bytes = growth.measured.last().map_or(0, |top| top.bytes);
    if let End::Failed { failure: Failure::Oom { .. }, reading } = &curve.end
        && resource != Resource::Memory
        && reading.bytes > BEYOND_FACTOR * proven_bytes
    {
        // Any target needs much memory for such an input.
        curve.end = End::Largest;
    }
    let keys = runner.keys.lock();
    let is_own = |suspect: &Suspect| {
        suspect.resource() == resource
            && suspect.place(&keys).is_some_and(|place| functions.contains(&place.location.function.as_str()))
    };
    let own = suspects(&curve, &keys).into_iter().find(is_own);
    let is_in_doubt = match resource {
        Resource::Stack => curve.deepens() && matches!(curve.end, End::Enough),
        Resource::Time if runner.is_timed => curve.seems_to_grow_in_time(),
        Resource::Time => has_leapt(&curve, functions, &keys),
        Resource::Memory | Resource::Declared(_) => false,
    };
    drop(keys);
    let still_grows = own.is_some() || is_in_doubt;
    let is_unseen = resource == Resource::Time
        && !runner.is_timed
        && curve.readings.last().is_some_and(Reading::is_mostly_unseen);
    match judge(runner, curve, pattern, resource, own)? {
        Verdict::Limited(_) if is_in_doubt && own.is_none() => Ok((Verdict::Unproven, true)),
        // The slow code may only have lost its instrumentation.
        Verdict::Unproven if is_unseen && !still_grows => {
            prove_again(runner, &Growth { proven_by: Evidence::ProcessorTime, ..growth.clone() }, functions)
        }
        verdict => Ok((verdict, still_grows)),
    }
}

/// Whether the last step made one of the functions far costlier. Past a threshold, there may be time for only that step.
fn has_leapt(curve: &Curve, functions: &[&str], keys: &Keys) -> bool {
    let [.., low, high] = &curve.readings[..] else { return false };
    high.hottest(Counter::Edges).is_some_and(|key| {
        functions.contains(&keys.location_of(key).function.as_str())
            && slope(low, high, |at| at.count(Counter::Edges, key)) > EXPLOSIVE
    })
}
