//! Turns a suspect into a bomb: shrinks its pattern, and replays it in fresh processes at growing sizes.

use super::blame::{Suspect, suspects};
use super::curve::{Curve, End};
use super::ladder::{Effort, climb};
use super::meter::{Counter, Meter};
use super::shrink::shrink;
use super::{Growth, Measurement, Order, Resource};
use crate::findings::place::Place;
use crate::keys::Keys;
use crate::pattern::Pattern;
use crate::target::Failure;
use anyhow::Result;

/// Some seconds. A long pattern whose every symbol counts would otherwise hold up the search for hours.
const SHRINKING_WORK: u64 = 1 << 31;
/// The most that a pattern may need to overflow the stack.
const DEEPEST: usize = 16 << 20;
/// Between quadratic and cubic.
pub const HIGH_ORDER: f64 = 2.5;

pub struct Bomb {
    pub growth: Growth,
    pub suspect: Suspect,
    /// The largest expansion that was run.
    pub input: Vec<u8>,
    /// How that run ended, if it overflowed the stack.
    pub failure: Option<Failure>,
}

/// What a pattern showed at a small cost.
pub struct Glance {
    pub pattern: Pattern,
    effort: Effort,
    curve: Curve,
    pub suspects: Vec<Suspect>,
}

impl Glance {
    pub fn near(meter: &mut Meter, pattern: &Pattern) -> Result<Glance> {
        Glance::with(meter, pattern, Effort::GLANCE)
    }

    pub fn gentle(meter: &mut Meter, pattern: &Pattern) -> Result<Glance> {
        Glance::with(meter, pattern, Effort::GLANCE.gently())
    }

    pub fn far(meter: &mut Meter, pattern: &Pattern) -> Result<Glance> {
        Glance::with(meter, pattern, Effort::FAR)
    }

    fn with(meter: &mut Meter, pattern: &Pattern, effort: Effort) -> Result<Glance> {
        let curve = climb(meter, pattern, effort)?;
        let suspects = suspects(&curve, &meter.executor.keys.lock().unwrap());
        let is_gentle = curve.readings.first().is_some_and(|first| first.rounds == 1);
        Ok(Glance {
            pattern: pattern.clone(),
            effort: if is_gentle { effort.gently() } else { effort },
            curve,
            suspects,
        })
    }

    pub fn order(&self, suspect: Suspect) -> f64 {
        self.curve.order(suspect.counter).map_or(1.0, Order::power)
    }

    /// An expansion that failed, and how.
    pub fn failure(&self) -> Option<(&Failure, Vec<u8>)> {
        failure_of(&self.curve, &self.pattern)
    }

    fn shows(&self, suspect: Suspect) -> bool {
        self.suspects.iter().any(|&other| suspect.covers(other))
    }

    fn is_explosive(&self, suspect: Suspect) -> bool {
        self.order(suspect) > HIGH_ORDER
    }

    /// The shortest pattern that still shows the suspect, in as high an order.
    fn shrunk(&self, meter: &mut Meter, suspect: Suspect, rewrites: bool) -> Result<Pattern> {
        let least_order = self.order(suspect).min(1e3) - 0.4;
        let enough = meter.work + SHRINKING_WORK;
        shrink(self.pattern.clone(), rewrites, |shorter| {
            let may_try = !meter.is_stopped() && meter.work < enough;
            let glance = may_try.then(|| Glance::with(meter, shorter, self.effort)).transpose()?;
            Ok(glance.map(|glance| glance.shows(suspect) && glance.order(suspect) >= least_order))
        })
    }
}

fn failure_of<'a>(curve: &'a Curve, pattern: &Pattern) -> Option<(&'a Failure, Vec<u8>)> {
    if let End::Failed { failure, rounds } = &curve.end {
        Some((failure, pattern.expand(*rounds)))
    } else {
        None
    }
}

pub enum Verdict {
    Proven(Bomb),
    /// A large expansion failed before its cost could prove anything.
    Failed(Failure, Vec<u8>),
    Unproven,
}

/// For a finding in a function, on a build that may have changed. Beside the verdict comes whether the
/// pattern still makes that function's cost outgrow the input, which a larger cost can keep from a proof.
pub fn prove_again(meter: &mut Meter, growth: &Growth, function: &str) -> Result<(Verdict, bool)> {
    let curve = climb_to_prove(meter, &growth.pattern, growth.resource, growth.order.power() > HIGH_ORDER)?;
    let keys = meter.executor.keys.lock().unwrap();
    let mut candidates = suspects(&curve, &keys);
    candidates.retain(|suspect| suspect.resource() == growth.resource);
    let still_grows = candidates.iter().any(|suspect| match suspect.counter {
        Counter::Stack => matches!(curve.end, End::Enough),
        _ => suspect.place(&keys).is_some_and(|place| place.location.function == function),
    });
    Ok((judge(&curve, &growth.pattern, growth.resource, &keys), still_grows))
}

/// `is_explosive` if the cost may be out of bounds at a few hundred bytes.
fn climb_to_prove(
    meter: &mut Meter,
    pattern: &Pattern,
    resource: Resource,
    is_explosive: bool,
) -> Result<Curve> {
    let mut effort = if is_explosive { Effort::PROOF.gently() } else { Effort::PROOF };
    effort.ends_at_heap = resource == Resource::Memory;
    if resource == Resource::Stack {
        effort = Effort { last: DEEPEST, enough: 2 * effort.enough, ..effort };
    }
    climb(meter, pattern, effort)
}

fn judge(curve: &Curve, pattern: &Pattern, resource: Resource, keys: &Keys) -> Verdict {
    let mut candidates = suspects(curve, keys);
    candidates.retain(|suspect| suspect.resource() == resource);
    let order_of = |suspect: Suspect| match suspect.counter {
        Counter::Stack => curve.overflows().then_some(Order::Power(1.0)),
        counter => curve.order(counter).filter(|_| curve.proves(counter)),
    };
    let failure = failure_of(curve, pattern);
    let Some((suspect, order)) =
        candidates.into_iter().find_map(|suspect| Some((suspect, order_of(suspect)?)))
    else {
        return failure.map_or(Verdict::Unproven, |(failure, input)| Verdict::Failed(failure.clone(), input));
    };
    let measure = |at: &super::meter::Reading| Measurement {
        bytes: at.bytes,
        count: at.level(suspect.counter),
        seconds: at.seconds,
    };
    let growth = Growth {
        resource,
        order,
        pattern: pattern.clone(),
        measured: curve.readings.iter().map(measure).collect(),
    };
    let (failure, input) = match failure {
        Some((failure, input)) => (Some(failure.clone()), input),
        None => (None, pattern.expand(curve.readings.last().map_or(1, |top| top.rounds))),
    };
    Verdict::Proven(Bomb { growth, suspect, input, failure })
}

/// Shrinks the pattern for the suspect, and proves what is left if it is still wanted.
pub fn shrink_and_prove(
    meter: &mut Meter,
    glance: &Glance,
    suspect: Suspect,
    is_wanted: impl Fn(&Glance, Suspect) -> bool,
) -> Result<Verdict> {
    // Most suspects meet a limit soon, and are not worth shrinking.
    let far = Glance::far(meter, &glance.pattern)?;
    if !far.shows(suspect) && far.failure().is_none() {
        return Ok(Verdict::Unproven);
    }
    // Small sizes are quick, but what they can do without may be what gets past a limit.
    let is_exponential = far.order(suspect).max(glance.order(suspect)) > 4.0;
    let efforts = if is_exponential {
        vec![Effort::GLANCE.gently()]
    } else {
        vec![Effort::SLIGHT, Effort::GLANCE, Effort::FAR]
    };
    for effort in &efforts {
        let start = Glance::with(meter, &glance.pattern, *effort)?;
        if !start.shows(suspect) {
            continue;
        }
        let mut pattern = start.shrunk(meter, suspect, true)?;
        if *effort == Effort::SLIGHT {
            // A few rounds can hide growth that a shorter pattern has too.
            pattern = Glance::with(meter, &pattern, Effort::GLANCE)?.shrunk(meter, suspect, false)?;
        }
        let shrunk = Glance::with(meter, &pattern, if is_exponential { *effort } else { Effort::FAR })?;
        if !shrunk.shows(suspect) && shrunk.failure().is_none() {
            continue;
        }
        // Another loop may be the slower one in any pattern that makes this one slow.
        let costliest = shrunk.suspects.iter().find(|other| other.resource() == suspect.resource());
        if !is_wanted(&shrunk, costliest.copied().unwrap_or(suspect)) {
            break;
        }
        let curve = climb_to_prove(meter, &pattern, suspect.resource(), shrunk.is_explosive(suspect))?;
        return Ok(judge(&curve, &pattern, suspect.resource(), &meter.executor.keys.lock().unwrap()));
    }
    Ok(Verdict::Unproven)
}

impl Bomb {
    /// Where no key has a site in the user's code, the stack of a run that overflowed, or was interrupted, gives the place.
    pub fn place(
        &self,
        meter: &mut Meter,
        locate: impl FnOnce(&Failure) -> crate::location::Location,
    ) -> Result<Place> {
        if let Some(place) = self.suspect.place(&meter.executor.keys.lock().unwrap()) {
            return Ok(place);
        }
        let mut failure = self.failure.clone();
        if failure.is_none() {
            let pattern = &self.growth.pattern;
            let (mut sampler, longer) =
                (meter.executor.capturing()?, pattern.expand(pattern.rounds_in(4 * self.input.len())));
            sampler.limits.timeout = meter.brief;
            failure = sampler.run_one(&longer, wayfuzz_protocol::message::Detail::Moves)?.failure;
        }
        Ok(Place { location: failure.as_ref().map(locate).unwrap_or_default(), is_exact: false })
    }
}
