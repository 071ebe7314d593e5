//! Where a finding is: the line that is to blame, and its callers.

use crate::clues::{is_in_a_helper, is_in_the_entry};
use crate::finding::summarise;
use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use wayfuzz_core::location::Location;
use wayfuzz_core::roles::Counter;
use wayfuzz_exec::symbols::Symbols;
use wayfuzz_exec::{Failure, Launcher, Stack};
use wayfuzz_protocol::message::Detail;

/// How many callers a finding is known by. Two bugs behind more helpers than this are one finding. With more, one
/// bug would be a finding for each way to reach it.
const MOST_CALLERS: usize = 4;

/// The most stacks of crashes whose places are remembered. A recursion can give one bug any number of them.
const MOST_KNOWN_STACKS: usize = 4096;

/// The place in the source that a finding is known by.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Place {
    /// The line.
    pub location: Location,
    /// Whether the line is the cause itself. Otherwise it is any line of the function, and only the function counts.
    pub is_exact: bool,
    /// The calls that led there, the innermost first.
    pub callers: Vec<Location>,
    /// The regular expression that is slow there. One line may match many.
    pub expression: Option<String>,
}

impl Place {
    /// A line that is the cause itself, whoever has called it.
    pub fn exact(location: Location) -> Place {
        Place { location, is_exact: true, callers: Vec::new(), expression: None }
    }

    /// The function of a line, whoever has called it.
    pub fn in_function(location: Location) -> Place {
        Place { is_exact: false, ..Place::exact(location) }
    }

    /// Whether it is in the function of a line, or in one that was called from there.
    pub(crate) fn is_within(&self, line: &Location) -> bool {
        let mut frames = [&self.location].into_iter().chain(&self.callers);
        frames.any(|frame| frame.is_in_function_of(line))
    }
}

/// Finds the places of failures, and remembers what that took.
#[derive(Default)]
pub struct Places {
    /// The target's debug information.
    pub symbols: Symbols,
    /// For the line at which the sum of many requests passed the limit, the line that had asked for the most.
    heaviest: FxHashMap<Location, Location>,
    /// The places of recent crashes, by their causes and stacks. A common crash comes thousands of times in a second.
    of_crashes: FxHashMap<(u32, String), Place>,
}

impl Places {
    /// The line that a failure's stack blames. A crash that left no stack is known by how it ended instead.
    pub fn locate(&mut self, failure: &Failure, launcher: &Launcher) -> Location {
        let location = self.symbols.locate(failure, &launcher.keys().lock());
        if location == Location::default() && matches!(failure, Failure::Crash { .. }) {
            return Location { function: format!("an unknown place ({})", summarise(failure)), ..location };
        }
        if is_of_one_allocation(failure) {
            self.past_the_harness(location, failure, launcher)
        } else {
            location
        }
    }

    /// The line of an allocation. A size may be passed on all the way from the harness, whose one call would then
    /// stand for every allocation. So if the stack goes on from there, it is the innermost line outside a helper.
    fn past_the_harness(&mut self, location: Location, failure: &Failure, launcher: &Launcher) -> Location {
        if !is_in_the_entry(&location) {
            return location;
        }
        let keys = launcher.keys().lock();
        let frames = self.symbols.own_frames(failure, &keys);
        let inner = &frames[..frames.iter().position(|frame| *frame == location).unwrap_or(0)];
        inner
            .iter()
            .find(|frame| frame.line > 0 && !is_in_a_helper(frame, &keys))
            .cloned()
            .unwrap_or(location)
    }

    /// The place of an input's failure. It may run the input again.
    pub fn of(&mut self, failure: &Failure, input: &[u8], launcher: &Launcher) -> Result<Place> {
        let crash = match failure {
            Failure::Crash { cause, stack: Stack::Addresses(stack), .. } if !failure.is_stack_overflow() => {
                (*cause, stack.clone())
            }
            _ => return self.find(failure, input, launcher),
        };
        if let Some(place) = self.of_crashes.get(&crash) {
            return Ok(place.clone());
        }
        let place = self.find(failure, input, launcher)?;
        if self.of_crashes.len() == MOST_KNOWN_STACKS {
            self.of_crashes.clear();
        }
        // Without a line, the place may say how the run ended, which the stack does not.
        if place.location.line > 0 {
            self.of_crashes.insert(crash, place.clone());
        }
        Ok(place)
    }

    fn find(&mut self, failure: &Failure, input: &[u8], launcher: &Launcher) -> Result<Place> {
        if let Some((expression, inside)) = self.symbols.slow_expression(failure) {
            return Ok(Place {
                expression: Some(expression),
                ..Place::exact(self.locate(&inside, launcher))
            });
        }
        let mut location = self.locate(failure, launcher);
        if self.symbols.overflows_in_a_library(failure)
            && let Some(again) = launcher.replayer()?.run_one(input, Detail::Moves)?.failure
            && again.is_stack_overflow()
        {
            location = self.locate(&again, launcher);
        }
        let in_sum = matches!(failure, Failure::Oom { in_sum: true, .. });
        if in_sum && launcher.keys().lock().counts(Counter::Requested) {
            if !self.heaviest.contains_key(&location) {
                let heaviest = heaviest_site(input, launcher)?.unwrap_or(location.clone());
                self.heaviest.insert(location.clone(), heaviest);
            }
            location = self.heaviest[&location].clone();
        }
        if in_sum {
            location = self.past_the_harness(location, failure, launcher);
        }
        let callers = if in_sum || failure.is_stack_overflow() {
            Vec::new()
        } else {
            callers_of(
                &location,
                self.symbols.own_frames(failure, &launcher.keys().lock()),
                failure.is_hang(),
            )
        };
        Ok(Place { location, is_exact: !in_sum && !failure.is_hang(), callers, expression: None })
    }
}

pub(crate) fn is_of_one_allocation(failure: &Failure) -> bool {
    matches!(failure, Failure::Oom { in_sum: false, .. } | Failure::Leak { .. })
}

/// The callers of a line in a stack, up to where a recursion begins: its depth says nothing of the bug.
fn callers_of(location: &Location, stack: Vec<Location>, is_hang: bool) -> Vec<Location> {
    let is_here =
        |frame: &Location| frame.function == location.function && (is_hang || frame.line == location.line);
    let Some(start) = stack.iter().position(is_here) else { return Vec::new() };
    let mut functions = FxHashSet::default();
    let distinct =
        stack[start..].iter().take_while(|frame| functions.insert((&frame.file, &frame.function))).count();
    // A hang in a recursion is sampled at any point of it.
    if is_hang && start + distinct < stack.len() {
        return Vec::new();
    }
    stack[start + 1..start + distinct].iter().take(MOST_CALLERS).cloned().collect()
}

/// The line that asks the heap for the most bytes in the input's run.
fn heaviest_site(input: &[u8], launcher: &Launcher) -> Result<Option<Location>> {
    let outcome = launcher.replayer()?.run_one(input, Detail::Writes)?;
    let keys = launcher.keys().lock();
    let mut writes = keys.writes(&outcome.reports);
    writes.retain(|write| keys.maps[write.map].counter == Some(Counter::Requested));
    Ok(writes.iter().max_by_key(|write| write.value).map(|write| keys.location_of(write.key)))
}
