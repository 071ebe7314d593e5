//! Turns a failure into a new finding, or a better input for a known one.

use super::place::{Place, Places};
use super::{Finding, Kind, earlier};
use crate::campaign::Campaign;
use crate::location::Location;
use crate::target::{Executor, Failure};
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::sync::Mutex;
use wayfuzz_protocol::message::Detail;

/// An input that failed only after others may be joined by one that fails alone.
const REPLAYS_OF_A_DOUBTFUL_FINDING: u32 = 8;

pub struct Findings {
    pub list: Vec<Finding>,
    /// The findings that this session met, in order.
    pub met: Vec<usize>,
    ids: FxHashMap<(Kind, Place), String>,
    failed_replays: FxHashMap<String, u32>,
}

/// A failure that is worth the time of a replay.
pub struct Unconfirmed {
    id: String,
    location: Location,
    /// The finding is known, and can be replayed.
    is_explained: bool,
}

impl Findings {
    pub fn new(list: Vec<Finding>) -> Findings {
        Findings { list, met: Vec::new(), ids: FxHashMap::default(), failed_replays: FxHashMap::default() }
    }

    /// `None` if the finding is known and has as good an input.
    pub fn consider(&mut self, failure: &Failure, place: Place, input: &[u8]) -> Option<Unconfirmed> {
        let kind = Kind::of(failure);
        let id = self.ids.entry((kind, place.clone())).or_insert_with(|| place.id(kind.name())).clone();
        let location = place.location;
        let Some(index) = self.list.iter().position(|finding| finding.id == id) else {
            return Some(Unconfirmed { id, location, is_explained: false });
        };
        if !self.met.contains(&index) {
            // The target may have been rebuilt.
            self.list[index].location = location.clone();
            self.met.push(index);
        }
        let known = &self.list[index];
        let is_worse = kind != Kind::Hang
            && (failure.bytes(), Reverse(input.len())) > (known.bytes, Reverse(known.input_bytes));
        let may_replay =
            self.failed_replays.get(&id).is_none_or(|&count| count < REPLAYS_OF_A_DOUBTFUL_FINDING);
        let is_explained = known.can_be_replayed();
        ((is_worse || !known.reproducible) && may_replay).then_some(Unconfirmed {
            id,
            location,
            is_explained,
        })
    }

    /// The last of the inputs is the one that fails. They are on disk before the finding is listed, and the list
    /// is before anyone hears of it. Returns whether it was new or better.
    pub fn record(
        &mut self,
        mut finding: Finding,
        inputs: &[impl AsRef<[u8]>],
        campaign: &Campaign,
    ) -> Result<bool> {
        let index = self.list.iter().position(|known| known.id == finding.id);
        if !finding.reproducible {
            *self.failed_replays.entry(finding.id.clone()).or_default() += 1;
        }
        if let Some(known) = index.map(|index| &self.list[index]) {
            let gains_history = inputs.len() > 1 && !known.can_be_replayed();
            if known.rank() >= finding.rank() && !gains_history {
                return Ok(false);
            }
            finding.found_s = known.found_s;
        }
        campaign.save_failure(&mut finding, inputs, index.is_none())?;
        let mut list = self.list.clone();
        let replaced = match index {
            Some(index) => Some(std::mem::replace(&mut list[index], finding)),
            None => {
                list.push(finding);
                None
            }
        };
        campaign.save_findings(&list)?;
        self.met.extend(self.list.len()..list.len());
        self.list = list;
        if let Some(old) = replaced.filter(|old| self.list.iter().all(|finding| finding.input != old.input)) {
            campaign.drop_failure(&old);
        }
        Ok(true)
    }
}

impl Unconfirmed {
    /// Runs the input in a fresh process. Also returns the inputs to save, of which it is the last.
    pub fn replay(
        self,
        failure: &Failure,
        input: &[u8],
        executor: &Executor,
        places: &Mutex<Places>,
        found_s: f64,
    ) -> Result<(Finding, Vec<Vec<u8>>)> {
        let mut fresh = executor.capturing()?;
        let again =
            fresh.run_one(input, Detail::Moves)?.failure.filter(|again| Kind::of(again) == Kind::of(failure));
        let kind = Kind::of(failure);
        let place = again.map(|again| places.lock().unwrap().of(&again, input, executor)).transpose()?;
        let mut finding = Finding {
            id: self.id,
            kind,
            reproducible: place.is_some_and(|place| !place.is_exact || place.location == self.location),
            location: self.location,
            earlier: None,
            generated: None,
            input: String::new(),
            input_bytes: input.len(),
            bytes: None,
            ratio: None,
            growth: None,
            summary: String::new(),
            found_s,
            failure: Some(failure.clone()),
        };
        finding.set_request(failure);
        let mut inputs = Vec::new();
        if kind == Kind::Crash && !finding.reproducible && !self.is_explained {
            let is_the_same = |again: &Failure| {
                let mut places = places.lock().unwrap();
                Kind::of(again) == kind
                    && places.symbols.locate(again, &executor.keys.lock().unwrap()) == finding.location
            };
            inputs = earlier::needed_for(input, executor, is_the_same)?;
        }
        inputs.push(input.to_vec());
        if inputs.len() > 1 {
            fresh = executor.capturing()?;
            fresh.run_in_order(&inputs)?;
        }
        if let Some(verdict) = verdict(&fresh.captured()).filter(|_| kind == Kind::Crash) {
            finding.summary = verdict;
        }
        Ok((finding, inputs))
    }
}

/// "AddressSanitizer: heap-buffer-overflow", UBSan's sentence, or the message of a panic in Rust.
fn verdict(printed: &str) -> Option<String> {
    let mut from_panic =
        printed.lines().skip_while(|line| !(line.starts_with("thread '") && line.contains(" panicked at ")));
    let panic = from_panic.nth(1).map(|message| format!("panic: {message:.200}"));
    let undefined = printed.lines().find_map(|line| line.split_once(" runtime error: "));
    let undefined = undefined.map(|(_, sentence)| format!("UndefinedBehaviorSanitizer: {sentence}"));
    let summary = printed.lines().find_map(|line| line.strip_prefix("SUMMARY: "));
    undefined.or(panic).or(summary.map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" ")))
}
