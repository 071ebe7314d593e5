//! Puts off the replays of runs that a shortened timeout has cut off.
//!
//! Each such replay may take the whole timeout, and a target with one hang often has many. Replayed at once, they
//! would take most of a search's first minute, in which it finds the most.

use std::collections::VecDeque;
use std::time::Duration;
use wayfuzz_core::schedule::Cost;
use wayfuzz_exec::Failure;

/// When more runs than this are waiting, the oldest is replayed whatever that costs.
const MOST_WAITING: usize = 64;

/// A run that a shortened timeout has cut off.
pub struct CutShort {
    pub input: Vec<u8>,
    pub failure: Failure,
    /// The timeout that it had.
    pub timeout: Duration,
}

/// The runs of one worker that wait for a replay with the full timeout.
#[derive(Default)]
pub struct DeferredReplays {
    waiting: VecDeque<CutShort>,
    /// The time that hangs have taken beyond their share.
    debt: Cost,
}

impl DeferredReplays {
    pub fn push(&mut self, run: CutShort) {
        self.waiting.push_back(run);
    }

    /// Takes the oldest run, if its replay is due.
    pub fn take_due(&mut self) -> Option<CutShort> {
        if self.debt <= 0.0 || self.waiting.len() > MOST_WAITING { self.take() } else { None }
    }

    /// Takes the oldest run, whether it is due or not.
    pub fn take(&mut self) -> Option<CutShort> {
        self.waiting.pop_front()
    }

    /// Notes the time that it took to show whether a run hangs.
    pub fn charge(&mut self, cost: Cost) {
        self.debt += cost;
    }

    /// Gives replays their part of the time of a turn of mutation. The part is whole once coverage has stalled, and
    /// then no replay has to wait.
    pub fn credit(&mut self, cost: Cost, following_part: f64) {
        self.debt = if following_part < 1.0 { (self.debt - cost * following_part).max(0.0) } else { 0.0 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(number: u8) -> CutShort {
        CutShort {
            input: vec![number],
            failure: Failure::Hang { samples: Vec::new() },
            timeout: Duration::ZERO,
        }
    }

    #[test]
    fn a_replay_waits_until_earlier_ones_are_paid_for() {
        let mut replays = DeferredReplays::default();
        replays.credit(1e12, 0.5);
        replays.charge(1e9);
        replays.push(run(1));
        replays.credit(1e9, 0.5);
        assert!(replays.take_due().is_none());
        replays.credit(1e9, 0.5);
        assert_eq!(replays.take_due().unwrap().input, [1]);
    }

    #[test]
    fn no_replay_waits_once_coverage_has_stalled() {
        let mut replays = DeferredReplays::default();
        replays.charge(1e9);
        replays.push(run(1));
        replays.credit(1.0, 1.0);
        assert_eq!(replays.take_due().unwrap().input, [1]);
    }

    #[test]
    fn the_oldest_is_due_once_too_many_wait() {
        let mut replays = DeferredReplays::default();
        replays.charge(1e9);
        (0..=MOST_WAITING).for_each(|number| replays.push(run(number as u8)));
        assert_eq!(replays.take_due().unwrap().input, [0]);
        assert!(replays.take_due().is_none());
    }
}
