//! The findings so far, and which failures are worth a replay beside them.

use crate::event::Event;
use crate::finding::Finding;
use crate::signatures::Signatures;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::sync::Arc;
use wayfuzz_exec::Failure;

/// How many inputs are replayed for a finding that none has reproduced. One that failed only after others may
/// be followed by one that fails alone.
const MOST_FAILED_REPLAYS: u32 = 8;

/// The findings of the campaign, including those of earlier sessions.
pub struct KnownFindings {
    pub list: Vec<Finding>,
    /// The ids of those that have happened in this session.
    met: FxHashSet<String>,
    pub signatures: Signatures,
    failed_replays: FxHashMap<String, u32>,
}

impl KnownFindings {
    pub fn new(list: Vec<Finding>) -> KnownFindings {
        KnownFindings {
            list,
            met: FxHashSet::default(),
            signatures: Signatures::default(),
            failed_replays: FxHashMap::default(),
        }
    }

    pub fn get(&self, id: &str) -> Option<&Finding> {
        self.list.iter().find(|finding| finding.id == id)
    }

    /// The findings that have happened in this session.
    pub fn met(&self) -> impl Iterator<Item = &Finding> {
        self.list.iter().filter(|finding| self.met.contains(&finding.id))
    }

    /// Notes that a finding has happened. Returns an event if it is one of an earlier session that had not yet.
    pub fn meet(&mut self, now: &Finding, seed: Option<Arc<str>>) -> Option<Event> {
        if self.met.contains(&now.id) {
            return None;
        }
        let known = self.list.iter_mut().find(|finding| finding.id == now.id)?;
        self.met.insert(now.id.clone());
        // The target may have been rebuilt.
        known.location = now.location.clone();
        known.stack = now.stack.clone();
        Some(Event::FindingMetAgain(Finding { seed, ..known.clone() }))
    }

    /// Whether a failure with this id would be a new finding, or give a known one a better input.
    pub fn is_worth_a_replay(&self, id: &str, failure: &Failure, input: &[u8]) -> bool {
        let Some(known) = self.get(id) else { return true };
        // Replaying a hang takes the whole timeout, which a shorter input is not worth.
        let is_better = !failure.is_hang()
            && (failure.bytes(), Reverse(input.len())) > (known.problem.bytes(), Reverse(known.input_bytes));
        let may_replay = self.failed_replays.get(id).is_none_or(|&count| count < MOST_FAILED_REPLAYS);
        (is_better || !known.reproducible) && may_replay
    }

    /// Lists the finding, unless one with its id is as good. Returns the event that says so.
    pub fn record(&mut self, mut finding: Finding) -> Option<Event> {
        if !finding.reproducible {
            *self.failed_replays.entry(finding.id.clone()).or_default() += 1;
        }
        match self.list.iter_mut().find(|known| known.id == finding.id) {
            Some(known) if finding.is_better_than(known) => {
                finding.found_s = known.found_s;
                *known = finding.clone();
                Some(Event::BetterInput(finding))
            }
            Some(_) => None,
            None => {
                self.met.insert(finding.id.clone());
                self.list.push(finding.clone());
                Some(Event::Finding(finding))
            }
        }
    }
}
