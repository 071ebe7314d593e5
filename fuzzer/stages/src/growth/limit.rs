//! Finds where a limit in the target's code ends a cost's growth, and what the worst case then costs.

use super::blame::{Suspect, suspects};
use super::cost_runner::CostRunner;
use super::curve::{Curve, End, slope};
use super::reading::Reading;
use super::size_sweep::Effort;
use anyhow::Result;
use wayfuzz_core::growth::{LimitedGrowth, Resource};
use wayfuzz_core::keys::Keys;
use wayfuzz_core::location::Location;
use wayfuzz_core::pattern::Pattern;
use wayfuzz_core::roles::Counter;

/// Growth that ends below these counts, of bytes and of anything else, is not worth a word.
const LEAST_NOTED_BYTES: u64 = 1 << 23;
const LEAST_NOTED_COUNT: u64 = 1 << 16;
/// A cost has met no limit if its last step has a higher power than this.
const HIGHEST_LIMITED_POWER: f64 = 1.25;
/// A cost is still rising if the last step has multiplied it by this much.
const STILL_RISING: f64 = 1.2;
/// The worst case is looked for until it is known to within this part of its rounds.
const PRECISION_DIVISOR: usize = 64;

/// Looks in a curve that ends without growth for a cost of the resource that grew earlier.
pub fn find_limit(
    runner: &mut CostRunner,
    pattern: &Pattern,
    mut curve: Curve,
    resource: Resource,
) -> Result<Option<LimitedGrowth>> {
    if resource == Resource::Stack || runner.is_timed || matches!(curve.end, End::Failed { .. }) {
        return Ok(None);
    }
    let mut beyond = Vec::new();
    let suspect = loop {
        let Some(last) = curve.readings.pop() else { return Ok(None) };
        beyond.insert(0, last);
        let is_noted = |suspect: &Suspect| {
            let is_bytes = matches!(suspect.counter, Counter::Heap | Counter::Scanned);
            let least = if is_bytes { LEAST_NOTED_BYTES } else { LEAST_NOTED_COUNT };
            suspect.resource() == resource
                && curve.readings.last().is_some_and(|top| cost(*suspect, top) >= least)
        };
        if let Some(suspect) = suspects(&curve, &runner.keys.lock()).into_iter().find(is_noted) {
            break suspect;
        }
    };
    let Some(place) = suspect.place(&runner.keys.lock()) else { return Ok(None) };
    // The last step that still looked like growth may have passed the limit already.
    let mut readings = curve.readings.split_off(curve.readings.len() - 2);
    readings.append(&mut beyond);
    let [.., before_last, last] = &readings[..] else { return Ok(None) };
    if slope(before_last, last, |at| cost(suspect, at)) > HIGHEST_LIMITED_POWER {
        return Ok(None);
    }
    let is_linear_beyond = cost(suspect, last) as f64 > STILL_RISING * cost(suspect, before_last) as f64;
    let [below, above] = if is_linear_beyond {
        let last = readings.swap_remove(readings.len() - 1);
        [readings.swap_remove(0), last]
    } else {
        around_the_worst(runner, pattern, suspect, readings)?
    };
    let worst = if cost(suspect, &above) > cost(suspect, &below) { &above } else { &below };
    Ok(Some(LimitedGrowth {
        resource,
        limit: new_line(&below, &above, &place.location, is_linear_beyond, &runner.keys.lock()),
        location: place.location,
        pattern: pattern.clone(),
        worst: worst.measurement(suspect.counter),
        is_linear_beyond,
    }))
}

fn cost(suspect: Suspect, at: &Reading) -> u64 {
    // The key of growth in the heap is that of a site's requests.
    if suspect.counter == Counter::Heap {
        at.level(Counter::Heap)
    } else {
        at.count(suspect.counter, suspect.key)
    }
}

/// Bisects for the rounds at which a cost stops rising, and returns a reading on each side of them. The first of
/// `readings` is below that point, and the last is above it.
fn around_the_worst(
    runner: &mut CostRunner,
    pattern: &Pattern,
    suspect: Suspect,
    mut readings: Vec<Reading>,
) -> Result<[Reading; 2]> {
    let final_cost = readings.last().map_or(0, |last| cost(suspect, last));
    // Past a limit the cost either stays as it is, or drops because the input is refused.
    let is_past = |at: &Reading, below: &Reading| {
        cost(suspect, at) <= cost(suspect, below) || cost(suspect, at) == final_cost
    };
    let first_past = (1..readings.len()).find(|&index| is_past(&readings[index], &readings[index - 1]));
    let index = first_past.unwrap_or(readings.len() - 1);
    let mut above = readings.swap_remove(index);
    let mut below = readings.swap_remove(index - 1);
    let timeout = Effort::PAST_A_LIMIT.timeout(runner);
    while above.rounds - below.rounds > 1 + below.rounds / PRECISION_DIVISOR && !runner.is_stopped() {
        let (middle, failure) = runner.read(pattern, below.rounds.midpoint(above.rounds), timeout, false)?;
        if failure.is_some() {
            break;
        }
        if is_past(&middle, &below) { above = middle } else { below = middle }
    }
    Ok([below, above])
}

/// The line of an edge that only the run above the limit takes, in a function that both enter. One in the growing
/// function is preferred. Then a limit on each step is the edge that is taken most often, and any other the least.
fn new_line(
    below: &Reading,
    above: &Reading,
    growing: &Location,
    is_met_often: bool,
    keys: &Keys,
) -> Option<Location> {
    let has_run = |key| below.count(Counter::Edges, key) > 0;
    let new = above.counts(Counter::Edges).filter(|&(key, _)| !has_run(key) && has_run(keys.entry_of(key)));
    let lines = new
        .map(|(key, count)| (keys.location_of(key), count, key))
        .filter(|(at, ..)| at.line > 0 && keys.is_own_code(at));
    let best = lines.max_by_key(|(at, count, key)| {
        (at.is_in_function_of(growing), if is_met_often { *count } else { !count }, std::cmp::Reverse(*key))
    });
    best.map(|(at, ..)| at)
}
