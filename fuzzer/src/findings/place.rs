//! Where a finding is, and the id that follows from that.

use super::stack::Symbols;
use crate::growth::meter::Counter;
use crate::location::Location;
use crate::target::{Executor, Failure};
use anyhow::Result;
use rustc_hash::FxHashMap;
use wayfuzz_protocol::message::Detail;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Place {
    pub location: Location,
    /// The line is the cause itself. Otherwise it is any line of the function, which alone counts.
    pub is_exact: bool,
}

impl Place {
    /// A hash of what stays the same when lines move: the function, and the text of the line.
    pub fn id(&self, label: &str) -> String {
        let Place { location, is_exact } = self;
        let line = is_exact.then(|| line_text(location).unwrap_or(location.line.to_string()));
        let identity =
            [label, location.file_name(), &location.function, &line.unwrap_or_default()].join("\n");
        sha1_smol::Sha1::from(identity).digest().to_string()[..8].to_owned()
    }
}

/// The line without its spaces, and how many earlier lines read the same.
fn line_text(location: &Location) -> Option<String> {
    let mut lines = location.source()?;
    lines.truncate(location.line as usize);
    lines.iter_mut().for_each(|line| line.retain(|letter| !letter.is_whitespace()));
    let line = (lines.len() == location.line as usize).then(|| lines.pop())??;
    Some(format!("{line} {}", lines.iter().filter(|earlier| **earlier == line).count()))
}

#[derive(Default)]
pub struct Places {
    pub symbols: Symbols,
    /// For the line at which many requests passed the limit, the line that had asked for the most.
    heaviest: FxHashMap<Location, Location>,
}

impl Places {
    pub fn of(&mut self, failure: &Failure, input: &[u8], executor: &Executor) -> Result<Place> {
        let mut location = self.symbols.locate(failure, &executor.keys.lock().unwrap());
        let in_sum = matches!(failure, Failure::Oom { in_sum: true, .. });
        if in_sum && executor.keys.lock().unwrap().is_on(wayfuzz_domains::MEM) {
            if !self.heaviest.contains_key(&location) {
                let heaviest = heaviest_site(input, executor)?.unwrap_or(location.clone());
                self.heaviest.insert(location.clone(), heaviest);
            }
            location = self.heaviest[&location].clone();
        }
        Ok(Place { location, is_exact: !in_sum && !matches!(failure, Failure::Hang { .. }) })
    }
}

fn heaviest_site(input: &[u8], executor: &Executor) -> Result<Option<Location>> {
    let outcome = executor.capturing()?.run_one(input, Detail::Writes)?;
    let keys = executor.keys.lock().unwrap();
    let mut writes = keys.writes(&outcome.reports);
    writes.retain(|write| Counter::of(&keys.maps[write.map].spec) == Some(Counter::Requested));
    Ok(writes.iter().max_by_key(|write| write.value).map(|write| keys.location_of(write.key)))
}
