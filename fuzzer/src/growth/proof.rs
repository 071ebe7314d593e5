//! Turns a suspect into a bomb: shrinks its pattern, and replays it in fresh processes at growing sizes.

use super::blame::{Suspect, suspects};
use super::curve::{Curve, End};
use super::ladder::{Effort, climb};
use super::meter::{Counter, Meter};
use super::shrink::shrink;
use super::{Growth, Measurement, Order, Resource};
use crate::findings::place::Place;
use crate::pattern::Pattern;
use crate::target::Failure;
use anyhow::Result;

/// The most that a pattern may need to overflow the stack.
const DEEPEST: usize = 16 << 20;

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

    /// The shortest pattern that still shows the suspect, in as high an order.
    pub fn shrunk(&self, meter: &mut Meter, suspect: Suspect) -> Result<Glance> {
        let least_order = self.order(suspect).min(1e3) - 0.35;
        let pattern = shrink(self.pattern.clone(), |shorter| {
            if meter.is_stopped() {
                return Ok(false);
            }
            let glance = Glance::with(meter, shorter, self.effort)?;
            let is_same = |other: &Suspect| {
                *other == suspect || [other.counter, suspect.counter] == [Counter::Stack; 2]
            };
            Ok(glance.suspects.iter().any(is_same) && glance.order(suspect) >= least_order)
        })?;
        Glance::with(meter, &pattern, self.effort)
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

/// For a finding, on a build that may have changed.
pub fn prove_again(meter: &mut Meter, growth: &Growth) -> Result<Verdict> {
    prove(meter, &growth.pattern, growth.resource, growth.order.power() > 2.5)
}

/// `is_explosive` if the cost may be out of bounds at a few hundred bytes.
fn prove(meter: &mut Meter, pattern: &Pattern, resource: Resource, is_explosive: bool) -> Result<Verdict> {
    let mut effort = if is_explosive { Effort::PROOF.gently() } else { Effort::PROOF };
    if resource == Resource::Stack {
        effort = Effort { last: DEEPEST, enough: 2 * effort.enough, ..effort };
    }
    let curve = climb(meter, pattern, effort)?;
    let mut candidates = suspects(&curve, &meter.executor.keys.lock().unwrap());
    candidates.retain(|suspect| suspect.resource() == resource);
    // Of a loop's edges and libc's bytes, the one that took the time.
    let time = |suspect: &Suspect| {
        curve.readings.last().map_or(0, |top| {
            top.level(suspect.counter) / if suspect.counter == Counter::Scanned { 256 } else { 1 }
        })
    };
    candidates.sort_by_key(|suspect| std::cmp::Reverse(time(suspect)));
    let order_of = |suspect: Suspect| match suspect.counter {
        Counter::Stack => curve.overflows().then_some(Order::Power(1.0)),
        counter => curve.order(counter).filter(|_| curve.proves(counter)),
    };
    let failure = failure_of(&curve, pattern);
    let Some((suspect, order)) =
        candidates.into_iter().find_map(|suspect| Some((suspect, order_of(suspect)?)))
    else {
        return Ok(
            failure.map_or(Verdict::Unproven, |(failure, input)| Verdict::Failed(failure.clone(), input))
        );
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
    Ok(Verdict::Proven(Bomb { growth, suspect, input, failure }))
}

/// Shrinks the pattern for the suspect, and proves what is left.
pub fn shrink_and_prove(
    meter: &mut Meter,
    glance: &Glance,
    suspect: Suspect,
    is_wanted: impl Fn(&Glance, Suspect) -> bool,
) -> Result<Verdict> {
    let attempt = |meter: &mut Meter, glance: &Glance| {
        prove(
            meter,
            &glance.pattern,
            suspect.resource(),
            glance.effort.first == 0 || glance.order(suspect) > 2.5,
        )
    };
    let shrunk = glance.shrunk(meter, suspect)?;
    // Another loop may be the slower one in any pattern that makes this one slow.
    let costliest = shrunk.suspects.iter().find(|other| other.counter == suspect.counter);
    if !costliest.is_some_and(|&costliest| is_wanted(&shrunk, costliest)) {
        return Ok(Verdict::Unproven);
    }
    let verdict = attempt(meter, &shrunk)?;
    if !matches!(verdict, Verdict::Unproven)
        || shrunk.pattern == glance.pattern
        || glance.effort.last >= Effort::FAR.last
    {
        return Ok(verdict);
    }
    // What was taken away may be what gets past a limit that small sizes do not meet.
    let far = Glance::far(meter, &glance.pattern)?;
    if far.suspects.contains(&suspect) {
        shrink_and_prove(meter, &far, suspect, is_wanted)
    } else {
        Ok(verdict)
    }
}

impl Bomb {
    /// Where no key has a site, the stack of a run that overflowed, or was interrupted, gives the place.
    pub fn place(
        &self,
        meter: &mut Meter,
        locate: impl FnOnce(&Failure) -> crate::keys::Location,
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
