//! Turns a suspect into a bomb: shrinks its pattern, and runs it in fresh processes at growing sizes.

use super::blame::{Suspect, suspects};
use super::cost_runner::{CostRunner, Reading};
use super::curve::{Curve, End};
use super::probe::GrowthProbe;
use super::size_sweep::{Effort, sweep};
use anyhow::Result;
use std::sync::Mutex;
use wayfuzz_core::function_name::unqualified;
use wayfuzz_core::growth::{Growth, Measurement, Order, Resource};
use wayfuzz_core::keys::Keys;
use wayfuzz_core::location::Location;
use wayfuzz_core::pattern::Pattern;
use wayfuzz_core::roles::Counter;
use wayfuzz_engine::{Finding, Kind, MOST_FRAMES, Place, Places, Problem, id_at, legacy_id_at};
use wayfuzz_exec::Failure;

/// An order between quadratic and cubic. Above it, a cost may be out of bounds at a few hundred bytes.
pub const HIGH_ORDER: f64 = 2.5;
/// A probe that shows a higher order than this is treated as an exponential.
const NEARLY_EXPONENTIAL: f64 = 4.0;
/// The most bytes that a pattern may need to overflow the stack.
const DEEPEST_BYTES: usize = 16 << 20;
/// To see a bomb's stack, an expansion this many times its largest is interrupted. If that run ends too soon, or
/// is elsewhere at that moment, the next is tried.
const INTERRUPTED_FACTORS: [usize; 2] = [4, 16];

/// A pattern whose cost is proven to outgrow its size.
pub struct Bomb {
    /// The proof.
    pub growth: Growth,
    /// The largest expansion that was run.
    pub input: Vec<u8>,
    /// How that run ended, if it ran out of stack or memory.
    pub failure: Option<Failure>,
    suspect: Suspect,
}

/// What came of trying to prove a suspect.
#[allow(clippy::large_enum_variant)]
pub enum Verdict {
    /// The cost does outgrow the input.
    Proven(Bomb),
    /// This expansion failed before its cost could prove anything.
    Failed(Failure, Vec<u8>),
    /// The cost meets a limit, or another one is larger.
    Unproven,
}

/// Tries a finding's proof again, on a build that may have changed.
///
/// Beside the verdict comes whether the pattern still makes the cost of the finding's function outgrow the input.
/// A larger cost elsewhere can keep that from being proven.
pub fn prove_again(runner: &mut CostRunner, growth: &Growth, function: &str) -> Result<(Verdict, bool)> {
    let curve = sweep_to_prove(runner, &growth.pattern, growth.resource, growth.order.power())?;
    let keys = runner.keys.lock();
    let mut candidates = suspects(&curve, &keys);
    candidates.retain(|suspect| suspect.resource() == growth.resource);
    let still_grows = candidates.iter().any(|suspect| match suspect.counter {
        Counter::Stack => matches!(curve.end, End::Enough),
        _ => suspect.place(&keys).is_some_and(|place| place.location.function == function),
    });
    Ok((judge(&curve, &growth.pattern, growth.resource, &keys), still_grows))
}

fn sweep_to_prove(
    runner: &mut CostRunner,
    pattern: &Pattern,
    resource: Resource,
    order: f64,
) -> Result<Curve> {
    let mut effort = if order > HIGH_ORDER { Effort::PROOF.starting_at_one_round() } else { Effort::PROOF };
    effort.ends_at_heap = resource == Resource::Memory;
    if resource == Resource::Stack {
        effort = Effort { last_bytes: DEEPEST_BYTES, enough: 2 * effort.enough, ..effort };
    }
    sweep(runner, pattern, effort)
}

fn judge(curve: &Curve, pattern: &Pattern, resource: Resource, keys: &Keys) -> Verdict {
    let proven_order = |suspect: Suspect| match suspect.counter {
        Counter::Stack if curve.overflows() => Some(Order::Power(1.0)),
        counter if counter != Counter::Stack && curve.proves(counter) => curve.order(counter),
        _ => None,
    };
    let mut candidates = suspects(curve, keys).into_iter().filter(|suspect| suspect.resource() == resource);
    let failure = curve.failure(pattern);
    let Some((suspect, order)) = candidates.find_map(|suspect| Some((suspect, proven_order(suspect)?)))
    else {
        return failure.map_or(Verdict::Unproven, |(failure, input)| Verdict::Failed(failure.clone(), input));
    };
    let measure =
        |at: &Reading| Measurement { bytes: at.bytes, count: at.level(suspect.counter), seconds: at.seconds };
    let growth = Growth {
        resource,
        order,
        pattern: pattern.clone(),
        measured: curve.readings.iter().map(measure).collect(),
        costliest: None,
    };
    let (failure, input) = match failure {
        Some((failure, input)) => (Some(failure.clone()), input),
        None => (None, pattern.expand(curve.readings.last().map_or(1, |top| top.rounds))),
    };
    Verdict::Proven(Bomb { growth, suspect, input, failure })
}

/// Shrinks a probe's pattern for one of its suspects, and proves what is left if `is_wanted` still wants it.
pub fn shrink_and_prove(
    runner: &mut CostRunner,
    probe: &GrowthProbe,
    suspect: Suspect,
    is_wanted: impl Fn(&GrowthProbe, Suspect) -> bool,
) -> Result<Verdict> {
    // Most suspects meet a limit soon, and are not worth shrinking.
    let far = GrowthProbe::far(runner, &probe.pattern)?;
    if !far.shows(suspect) && far.failure().is_none() {
        return Ok(Verdict::Unproven);
    }
    let is_exponential = far.order(suspect).max(probe.order(suspect)) > NEARLY_EXPONENTIAL;
    // Shrinking at small sizes is quick, but may remove the part that gets past a limit. Then larger ones are tried.
    let efforts = if is_exponential {
        vec![Effort::NEAR.starting_at_one_round()]
    } else {
        vec![Effort::SLIGHT, Effort::NEAR, Effort::FAR]
    };
    for effort in efforts {
        let start = GrowthProbe::with(runner, &probe.pattern, effort)?;
        if !start.shows(suspect) {
            continue;
        }
        let mut pattern = start.shrunk(runner, suspect, true)?;
        if effort == Effort::SLIGHT {
            // A few rounds can hide growth that a shorter pattern has too.
            pattern = GrowthProbe::near(runner, &pattern)?.shrunk(runner, suspect, false)?;
        }
        let shrunk = GrowthProbe::with(runner, &pattern, if is_exponential { effort } else { Effort::FAR })?;
        if !shrunk.shows(suspect) && shrunk.failure().is_none() {
            continue;
        }
        // Another loop may be the slower one in any pattern that makes this one slow.
        let costliest = shrunk.suspects.iter().find(|other| other.resource() == suspect.resource());
        if !is_wanted(&shrunk, costliest.copied().unwrap_or(suspect)) {
            break;
        }
        let curve = sweep_to_prove(runner, &pattern, suspect.resource(), shrunk.order(suspect))?;
        let mut verdict = judge(&curve, &pattern, suspect.resource(), &runner.keys.lock());
        if let (Verdict::Proven(bomb), false) = (&mut verdict, is_exponential)
            && let Some((whole, short)) = far.largest_run(suspect).zip(shrunk.largest_run(suspect))
        {
            bomb.growth
                .keep_if_costliest(&probe.pattern, whole.times_as_costly_as(&short, bomb.growth.order));
        }
        return Ok(verdict);
    }
    Ok(Verdict::Unproven)
}

/// The id of a finding of growth in a resource at a place.
pub fn id_of_growth(resource: Resource, place: &Place, keys: &Keys) -> String {
    id_at(place, &label_of(resource), keys)
}

fn label_of(resource: Resource) -> String {
    format!("{} {}", Kind::Superlinear.name(), resource.name())
}

impl Bomb {
    /// The finding that it is. Where no key has a site in the user's code, its place comes from the stack of a run
    /// that overflowed or was interrupted.
    pub fn finding(&self, runner: &mut CostRunner, places: &Mutex<Places>) -> Result<Finding> {
        let place = self.suspect.place(&runner.keys.lock());
        let mut failure = self.failure.clone();
        let mut stack = Vec::new();
        for factor in INTERRUPTED_FACTORS {
            if failure.is_none() {
                let pattern = &self.growth.pattern;
                failure = runner.interrupt(&pattern.expand(pattern.rounds_in(factor * self.input.len())))?;
            }
            let Some(stopped) = &failure else { continue };
            stack = places.lock().unwrap().symbols.own_frames(stopped, &runner.keys.lock());
            let Some(Place { location, .. }) = &place else { break };
            stack = from_function(location, stack);
            if !stack.is_empty() {
                break;
            }
            failure = None;
        }
        let mut places = places.lock().unwrap();
        let keys = runner.keys.lock();
        let place = place.unwrap_or_else(|| Place {
            location: failure.map(|failure| places.symbols.locate(&failure, &keys)).unwrap_or_default(),
            is_exact: false,
            callers: Vec::new(),
        });
        let Growth { resource, order, .. } = self.growth;
        let mut finding = Finding::new(
            id_of_growth(resource, &place, &keys),
            Problem::Superlinear(self.growth.clone()),
            place.location.clone(),
            format!("{}  {order}", resource.name()),
        );
        finding.legacy_id = legacy_id_at(&place.location, place.is_exact, &label_of(resource));
        if !stack.is_empty() {
            finding.stack = stack.into_iter().take(MOST_FRAMES).collect();
        }
        finding.set_inputs(vec![self.input.clone()]);
        finding.failure = self.failure.clone();
        Ok(finding)
    }
}

/// A line, and the callers that its function has in a stack. It is empty if that function is not in the stack.
fn from_function(location: &Location, stack: Vec<Location>) -> Vec<Location> {
    let name = unqualified(&location.function);
    let mut frames: Vec<_> =
        stack.into_iter().skip_while(|frame| unqualified(&frame.function) != name).collect();
    if let Some(innermost) = frames.first_mut() {
        *innermost = location.clone();
    }
    frames
}
