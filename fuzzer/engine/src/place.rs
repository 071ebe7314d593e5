//! Where a finding is, and the id that follows from that.

use crate::finding::summarise;
use anyhow::Result;
use rustc_hash::FxHashMap;
use wayfuzz_core::location::Location;
use wayfuzz_core::roles::Counter;
use wayfuzz_exec::sources::read_source;
use wayfuzz_exec::symbols::Symbols;
use wayfuzz_exec::{Failure, Launcher};
use wayfuzz_protocol::message::Detail;

const ID_DIGITS: usize = 8;

/// The place in the source that a finding is known by.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Place {
    /// The line.
    pub location: Location,
    /// Whether the line is the cause itself. Otherwise it is any line of the function, and only the function counts.
    pub is_exact: bool,
}

impl Place {
    /// The id of a finding here: a hash of `label`, which names the kind, and of what stays the same when lines
    /// move, which is the function and the text of the line.
    pub fn id(&self, label: &str) -> String {
        let location = &self.location;
        let line = if self.is_exact {
            line_text(location).unwrap_or(location.line.to_string())
        } else {
            String::new()
        };
        let identity = [label, location.file_name(), &location.function, &line].join("\n");
        sha1_smol::Sha1::from(identity).digest().to_string()[..ID_DIGITS].to_owned()
    }
}

/// The line without its spaces, and how many earlier lines read the same.
fn line_text(location: &Location) -> Option<String> {
    let mut lines = read_source(location)?;
    if lines.len() < location.line as usize {
        return None;
    }
    lines.truncate(location.line as usize);
    lines.iter_mut().for_each(|line| line.retain(|letter| !letter.is_whitespace()));
    let line = lines.pop()?;
    Some(format!("{line} {}", lines.iter().filter(|earlier| **earlier == line).count()))
}

/// Finds the places of failures, and remembers what that took.
#[derive(Default)]
pub struct Places {
    /// The target's debug information.
    pub symbols: Symbols,
    /// For the line at which the sum of many requests passed the limit, the line that had asked for the most.
    heaviest: FxHashMap<Location, Location>,
}

impl Places {
    /// The line that a failure's stack blames. A crash that left no stack is known by how it ended instead.
    pub fn locate(&mut self, failure: &Failure, launcher: &Launcher) -> Location {
        let location = self.symbols.locate(failure, &launcher.keys().lock());
        if location == Location::default() && matches!(failure, Failure::Crash { .. }) {
            return Location { function: format!("an unknown place ({})", summarise(failure)), ..location };
        }
        location
    }

    /// The place of an input's failure. It may run the input again.
    pub fn of(&mut self, failure: &Failure, input: &[u8], launcher: &Launcher) -> Result<Place> {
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
        Ok(Place { location, is_exact: !in_sum && !failure.is_hang() })
    }
}

/// The line that asks the heap for the most bytes in the input's run.
fn heaviest_site(input: &[u8], launcher: &Launcher) -> Result<Option<Location>> {
    let outcome = launcher.replayer()?.run_one(input, Detail::Writes)?;
    let keys = launcher.keys().lock();
    let mut writes = keys.writes(&outcome.reports);
    writes.retain(|write| keys.maps[write.map].counter == Some(Counter::Requested));
    Ok(writes.iter().max_by_key(|write| write.value).map(|write| keys.location_of(write.key)))
}
