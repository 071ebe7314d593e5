//! Turns a suspect into a bomb: shrinks its pattern, and runs it in fresh processes at growing sizes.

use super::blame::{Suspect, suspects};
use super::bomb::Bomb;
use super::cost_runner::CostRunner;
use super::curve::Curve;
use super::limit::find_limit;
use super::probe::GrowthProbe;
use super::reading::Reading;
use super::size_sweep::{Effort, sweep};
use anyhow::Result;
use wayfuzz_core::growth::{Evidence, Growth, LimitedGrowth, Measurement, Order, Resource};
use wayfuzz_core::pattern::{Pattern, widenings};
use wayfuzz_core::roles::Counter;
use wayfuzz_engine::is_in_the_entry;
use wayfuzz_exec::Failure;
use wayfuzz_protocol::channel::MAX_INPUT;

/// An order between quadratic and cubic. Above it, a cost may be out of bounds at a few hundred bytes.
pub const HIGH_ORDER: f64 = 2.5;
/// A probe that shows a higher order than this is treated as an exponential.
const NEARLY_EXPONENTIAL: f64 = 4.0;
/// Once growth is proven, an input this many times as long is tried, in case the target refuses it.
pub const BEYOND_FACTOR: usize = 4;

/// What came of trying to prove a suspect.
pub enum Verdict {
    /// The cost does outgrow the input.
    Proven(Box<Bomb>),
    /// This expansion failed before its cost could prove anything.
    Failed(Failure, Vec<u8>),
    /// The cost grows until it meets a limit.
    Limited(Box<LimitedGrowth>),
    /// The cost meets a limit while it is small, or another one is larger.
    Unproven,
}

/// Runs a pattern that is thought to have an order, in fresh processes. `level_from` is as in [`Effort`].
pub fn sweep_to_prove(
    runner: &mut CostRunner,
    pattern: &Pattern,
    resource: Resource,
    order: f64,
    level_from: usize,
) -> Result<Curve> {
    let is_steep = order > HIGH_ORDER || runner.is_timed;
    let mut effort = if is_steep { Effort::PROOF.starting_at_one_round() } else { Effort::PROOF };
    effort.ends_at_heap = resource == Resource::Memory;
    effort.ends_at_unseen_time = resource == Resource::Time && !runner.is_timed;
    effort.level_from = effort.level_from.max(level_from);
    if resource == Resource::Stack || runner.is_timed {
        effort.enough *= 2;
    }
    sweep(runner, pattern, effort)
}

/// Judges a proof's curve. The costliest suspect is blamed, unless `wanted` is a loop that is proven beside it.
pub fn judge(
    runner: &mut CostRunner,
    mut curve: Curve,
    pattern: &Pattern,
    resource: Resource,
    wanted: Option<Suspect>,
) -> Result<Verdict> {
    let proven_order = |suspect: Suspect| match suspect.counter {
        _ if runner.is_timed => curve.timed_order(),
        Counter::Stack if curve.overflows() => Some(Order::Power(1.0)),
        counter if counter != Counter::Stack && curve.proves(counter) => curve.order(counter),
        _ => None,
    };
    let candidates = suspects(&curve, &runner.keys.lock());
    let mut candidates = candidates.into_iter().filter(|suspect| suspect.resource() == resource);
    let failure = curve.failure(pattern).map(|(failure, input)| (failure.clone(), input));
    let costliest = candidates.find_map(|suspect| Some((suspect, proven_order(suspect)?)));
    let is_beside = |wanted: &Suspect| {
        wanted.counter == Counter::Edges
            && costliest.is_some_and(|(other, _)| !wanted.covers(other))
            && curve.proves_beside(wanted.key)
    };
    let beside = wanted.filter(is_beside).and_then(|own| Some((own, curve.order_of(own.counter, own.key)?)));
    let Some((suspect, order)) = beside.or(costliest) else {
        return Ok(match failure {
            Some((failure, input)) => Verdict::Failed(failure, input),
            // Some other cost may have met a limit, but this one is still growing.
            None if wanted.is_some() => Verdict::Unproven,
            None => verdict_of(find_limit(runner, pattern, curve, resource)?),
        });
    };
    let measure = |at: &Reading| match beside {
        Some(_) => {
            Measurement { count: at.count(suspect.counter, suspect.key), ..at.measurement(suspect.counter) }
        }
        None => at.measurement(suspect.counter),
    };
    let growth = Growth {
        resource,
        order,
        pattern: pattern.clone(),
        measured: curve.readings.iter().map(measure).collect(),
        costliest: None,
        proven_by: if runner.is_timed { Evidence::ProcessorTime } else { Evidence::Counts },
    };
    let heap_grows_too = resource != Resource::Memory && curve.order(Counter::Heap).is_some();
    let top = curve.readings.last().cloned().unwrap_or_default();
    if failure.is_none() && !runner.is_timed {
        let rounds = pattern.rounds_in(MAX_INPUT.min(BEYOND_FACTOR * top.bytes));
        let (beyond, failure) = runner.read(pattern, rounds, runner.probe_timeout(), false)?;
        if failure.is_none()
            && rounds > top.rounds
            && beyond.level(suspect.counter) <= top.level(suspect.counter)
        {
            curve.readings.push(beyond);
            let limited = find_limit(runner, pattern, curve, resource)?;
            if let Some(limited) = limited.filter(|limited| makes_it_harmless(limited, runner)) {
                return Ok(Verdict::Limited(limited.into()));
            }
        }
    }
    let (failure, input) = match failure {
        Some((failure, input)) => (Some(failure), input),
        None => (None, pattern.expand(top.rounds.max(1))),
    };
    Ok(Verdict::Proven(Bomb { growth, suspect, input, failure, top, heap_grows_too }.into()))
}

fn verdict_of(limited: Option<LimitedGrowth>) -> Verdict {
    limited.map_or(Verdict::Unproven, |limited| Verdict::Limited(limited.into()))
}

/// Whether a limit keeps a proven cost within the user's own. A harness's limit protects no other user of its library.
fn makes_it_harmless(limited: &LimitedGrowth, runner: &CostRunner) -> bool {
    let is_the_harnesses =
        limited.limit.as_ref().is_some_and(is_in_the_entry) && !is_in_the_entry(&limited.location);
    let limits = runner.limits();
    let fits = limited.resource != Resource::Memory || limited.worst.count < limits.checks.memory;
    fits && limited.worst.seconds < limits.timeout.as_secs_f64() && !is_the_harnesses
}

/// Looks for the limit that a suspect has met at a small size. The pattern is shrunk if `is_wanted` wants the result.
pub fn find_early_limit(
    runner: &mut CostRunner,
    probe: &GrowthProbe,
    suspect: Suspect,
    is_wanted: impl Fn(&LimitedGrowth) -> bool,
) -> Result<Option<LimitedGrowth>> {
    let limit_of = |runner: &mut CostRunner, pattern: &Pattern| {
        let curve = sweep(runner, pattern, Effort::PAST_A_LIMIT)?;
        find_limit(runner, pattern, curve, suspect.resource())
    };
    let Some(limited) = limit_of(runner, &probe.pattern)?.filter(is_wanted) else { return Ok(None) };
    let shrunk = probe.shrunk(runner, suspect, true, probe.order(suspect))?;
    Ok(limit_of(runner, &shrunk)?.filter(|shorter| shorter.is_like(&limited)).or(Some(limited)))
}

/// Runs a probe's pattern at larger sizes, to see that the suspect does not meet a limit soon, as most do. If it does,
/// that may only be a field that was taken for a narrower one. Returns the probe that still shows it.
fn still_shown(
    runner: &mut CostRunner,
    probe: &GrowthProbe,
    suspect: Suspect,
) -> Result<Option<GrowthProbe>> {
    let effort = if probe.effort.last_bytes > Effort::FAR.last_bytes { probe.effort } else { Effort::FAR };
    for (index, pattern) in [probe.pattern.clone()].into_iter().chain(widenings(&probe.pattern)).enumerate() {
        let far = GrowthProbe::with(runner, &pattern, effort)?;
        if far.shows(suspect) || (index == 0 && far.failure().is_some()) {
            return Ok(Some(far));
        }
    }
    Ok(None)
}

/// Shrinks a probe's pattern for one of its suspects, and proves what is left if `is_wanted` still wants it.
pub fn shrink_and_prove(
    runner: &mut CostRunner,
    probe: &GrowthProbe,
    suspect: Suspect,
    mut is_wanted: impl FnMut(&GrowthProbe, Suspect) -> bool,
) -> Result<Verdict> {
    let Some(far) = still_shown(runner, probe, suspect)? else { return Ok(Verdict::Unproven) };
    let is_exponential = far.order(suspect).max(probe.order(suspect)) > NEARLY_EXPONENTIAL;
    // The digits of a counter can make a cost look a little steeper than it is.
    let order =
        if is_exponential || !far.shows(suspect) { f64::INFINITY } else { far.order(suspect).round() };
    let is_late = far.effort.last_bytes > Effort::FAR.last_bytes;
    // Shrinking at small sizes is quick, but may remove the part that gets past a limit. Then larger ones are tried.
    let efforts = match (is_late, is_exponential) {
        (true, _) => vec![far.effort],
        (_, true) => vec![Effort::NEAR.starting_at_one_round()],
        _ => vec![Effort::SLIGHT, Effort::NEAR, Effort::FAR],
    };
    for effort in efforts {
        let start = GrowthProbe::with(runner, &far.pattern, effort)?;
        if !start.shows(suspect) {
            continue;
        }
        let mut pattern = start.shrunk(runner, suspect, !runner.is_timed, order)?;
        if effort == Effort::SLIGHT {
            // A few rounds can hide growth that a shorter pattern has too.
            pattern = GrowthProbe::near(runner, &pattern)?.shrunk(runner, suspect, false, order)?;
        }
        let shrunk = GrowthProbe::with(
            runner,
            &pattern,
            if is_exponential || is_late { effort } else { Effort::FAR },
        )?;
        if !shrunk.shows(suspect) && shrunk.failure().is_none() {
            continue;
        }
        // Another loop may be the slower one in any pattern that makes this one slow.
        let costliest = shrunk.suspects.iter().find(|other| other.resource() == suspect.resource());
        if !is_wanted(&shrunk, costliest.copied().unwrap_or(suspect)) {
            break;
        }
        let mut verdict = prove(runner, &shrunk, suspect)?;
        if let (Verdict::Proven(bomb), false) = (&mut verdict, is_exponential || runner.is_timed)
            && let Some((whole, short)) = far.largest_run(suspect).zip(shrunk.largest_run(suspect))
        {
            bomb.growth.keep_if_costliest(&far.pattern, whole.times_as_costly_as(&short, bomb.growth.order));
        }
        return Ok(verdict);
    }
    Ok(Verdict::Unproven)
}

/// Proves a probe's pattern, or else another reading of its numbers. One of 16 bits may wrap only at a proof's sizes.
fn prove(runner: &mut CostRunner, probe: &GrowthProbe, suspect: Suspect) -> Result<Verdict> {
    let level_from = probe.top().map_or(0, |top| top.grown);
    let verdict_on = |runner: &mut CostRunner, pattern: &Pattern| {
        let curve = sweep_to_prove(runner, pattern, suspect.resource(), probe.order(suspect), level_from)?;
        judge(runner, curve, pattern, suspect.resource(), None)
    };
    let verdict = verdict_on(runner, &probe.pattern)?;
    if matches!(verdict, Verdict::Proven(_)) {
        return Ok(verdict);
    }
    for wider in widenings(&probe.pattern) {
        if GrowthProbe::with(runner, &wider, probe.effort)?.shows(suspect)
            && let proven @ Verdict::Proven(_) = verdict_on(runner, &wider)?
        {
            return Ok(proven);
        }
    }
    Ok(verdict)
}
