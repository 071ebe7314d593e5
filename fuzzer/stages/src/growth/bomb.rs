//! A proven pattern, and the finding that it makes.

use super::blame::{Suspect, repeating_call};
use super::cost_runner::CostRunner;
use super::reading::Reading;
use anyhow::Result;
use std::sync::Mutex;
use std::time::Duration;
use wayfuzz_core::function_name::unqualified;
use wayfuzz_core::growth::{Growth, Resource};
use wayfuzz_core::keys::Keys;
use wayfuzz_core::location::Location;
use wayfuzz_core::pattern::{Blocks, Mark, Pattern, Symbol};
use wayfuzz_engine::{Finding, Kind, MOST_FRAMES, Place, Places, Problem, id_at, legacy_id_at};
use wayfuzz_exec::Failure;
use wayfuzz_protocol::channel::MAX_INPUT;

/// To see a bomb's stack, an expansion that is some times its largest is interrupted: at once, or after some times as
/// long as that one took. If the run ends too soon, or is elsewhere at that moment, the next of these is tried.
/// The last is for a pattern that stops being slow at larger sizes, where its counter makes a word with a meaning.
const INTERRUPTIONS: [(usize, f64); 5] = [(4, 0.0), (2, 1.5), (16, 0.0), (2, 3.0), (1, 0.3)];

/// A pattern whose cost is proven to outgrow its size.
pub struct Bomb {
    /// The proof.
    pub growth: Growth,
    /// The largest expansion that was run.
    pub input: Vec<u8>,
    /// How that run ended, if it ran out of stack or memory.
    pub failure: Option<Failure>,
    pub(super) suspect: Suspect,
    /// The reading of the largest expansion that did not fail.
    pub(super) top: Reading,
    /// Whether the proof of another resource has seen the heap outgrow the input as well.
    pub(super) heap_grows_too: bool,
}

/// The id of a finding of growth in a resource at a place.
pub fn id_of_growth(resource: Resource, place: &Place, keys: &Keys) -> String {
    id_at(place, &label_of(resource), keys)
}

/// The blocks that a pattern's colliding keys are made of, if it has such keys.
pub fn colliding_blocks_in(pattern: &Pattern) -> Option<Blocks> {
    pattern.all_symbols().find_map(|symbol| match symbol {
        Symbol::Mark(Mark::Bits(blocks)) => Some(*blocks),
        _ => None,
    })
}

fn label_of(resource: Resource) -> String {
    format!("{} {}", Kind::Superlinear.name(), resource.name())
}

impl Bomb {
    /// The finding that it is. Where no key has a site in the user's code, its place comes from the stack of a run
    /// that overflowed or was interrupted.
    pub fn finding(&self, runner: &mut CostRunner, places: &Mutex<Places>) -> Result<Finding> {
        let Growth { resource, order, ref pattern, .. } = self.growth;
        let cause = Cause { suspect: self.suspect, pattern, top: &self.top };
        let Blamed { place, own_place, stack } =
            cause.blame(runner, places, self.input.len(), self.failure.clone())?;
        let keys = runner.keys.lock();
        let by_time = if self.growth.is_timed() { " by processor time" } else { "" };
        let mut finding = Finding::new(
            id_of_growth(resource, &place, &keys),
            Problem::Superlinear(self.growth.clone()),
            place.location,
            format!("{}  {order}{by_time}", resource.name()),
        );
        finding.expression = place.expression;
        finding.legacy_id = legacy_id_at(&own_place.location, own_place.is_exact, &label_of(resource));
        if !stack.is_empty() {
            finding.stack = stack.into_iter().take(MOST_FRAMES).collect();
        }
        finding.set_inputs(vec![self.input.clone()]);
        finding.failure = self.failure.clone();
        Ok(finding)
    }
}

/// A suspect, with the pattern that makes it grow, and a reading of that pattern.
pub struct Cause<'a> {
    pub suspect: Suspect,
    pub pattern: &'a Pattern,
    pub top: &'a Reading,
}

/// Where growth is to blame.
pub struct Blamed {
    pub place: Place,
    /// Where the work is done, which differs if that is in a helper.
    own_place: Place,
    stack: Vec<Location>,
}

impl Cause<'_> {
    /// `bytes` is a size at which the pattern is slow. `failure` is set if a run has left a stack already.
    pub fn blame(
        &self,
        runner: &mut CostRunner,
        places: &Mutex<Places>,
        bytes: usize,
        failure: Option<Failure>,
    ) -> Result<Blamed> {
        let own_place = self.suspect.place(&runner.keys.lock());
        let (own_place, stack) =
            locate(runner, places, self.pattern, (bytes, self.top.seconds), own_place, failure)?;
        let keys = runner.keys.lock();
        // A walk along one chain of a hash table is the table's fault, whoever calls it.
        let blames_a_caller = self.suspect.resource() == Resource::Time
            && colliding_blocks_in(self.pattern).is_none()
            && own_place.expression.is_none()
            && self.suspect.is_a_helpers(&own_place.location, self.top, &keys);
        let call = if blames_a_caller {
            repeating_call(&from_function(&own_place.location, &stack), self.top, &keys)
        } else {
            None
        };
        let place = call.map_or(own_place.clone(), Place::exact);
        Ok(Blamed { place, own_place, stack })
    }
}

/// The place where a pattern is slow, and the stack that leads there. It takes about `seconds` at `bytes`.
/// `place` is set if a key has told it already.
fn locate(
    runner: &mut CostRunner,
    places: &Mutex<Places>,
    pattern: &Pattern,
    (bytes, seconds): (usize, f64),
    place: Option<Place>,
    mut failure: Option<Failure>,
) -> Result<(Place, Vec<Location>)> {
    for (factor, wait) in INTERRUPTIONS {
        if failure.is_none() {
            failure = runner.interrupt(
                &pattern.expand_to(MAX_INPUT.min(factor * bytes)),
                Duration::from_secs_f64(wait * seconds),
            )?;
        }
        let Some(stopped) = failure.take() else { continue };
        let symbols = &mut places.lock().unwrap().symbols;
        let keys = runner.keys.lock();
        let Some(place) = &place else {
            let (expression, inside) = symbols.slow_expression(&stopped).unzip();
            let stopped = inside.unwrap_or(stopped);
            let location = symbols.locate(&stopped, &keys);
            let place = Place { is_exact: expression.is_some(), expression, ..Place::exact(location) };
            return Ok((place, symbols.own_frames(&stopped, &keys)));
        };
        // A run that was interrupted has several stacks, and only some may be in the loop.
        let moments = match stopped {
            Failure::Hang { samples } => {
                samples.into_iter().map(|sample| Failure::Hang { samples: vec![sample] }).collect()
            }
            other => vec![other],
        };
        let mut stacks =
            moments.iter().map(|moment| from_function(&place.location, &symbols.own_frames(moment, &keys)));
        if let Some(stack) = stacks.find(|stack| !stack.is_empty()) {
            return Ok((place.clone(), stack));
        }
    }
    Ok((place.unwrap_or(Place::in_function(Location::default())), Vec::new()))
}

/// A line, and the callers that its function has in a stack. It is empty if that function is not in the stack.
fn from_function(location: &Location, stack: &[Location]) -> Vec<Location> {
    let name = unqualified(&location.function);
    let mut frames =
        Vec::from_iter(stack.iter().skip_while(|frame| unqualified(&frame.function) != name).cloned());
    if let Some(innermost) = frames.first_mut() {
        *innermost = location.clone();
    }
    frames
}
