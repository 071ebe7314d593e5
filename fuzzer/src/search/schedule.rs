//! Shares time out: first among domains, then among the holders of a domain's records.
//!
//! At both levels the turn goes to whoever has had the least time for their weight. A new holder
//! has had none, so keys that moved lately come first, and a slow input gets fewer runs.

use super::records::EntryId;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use wayfuzz_domains::{COVERAGE, DEFAULT};

/// Nanoseconds, measured or estimated.
pub type Cost = f64;

/// The default domain is there to help coverage. Any other is a goal that the user asked for.
const HELPER_WEIGHT: f64 = 0.15;
/// How far ahead of its share a domain may get before its waypoints are passed over.
const OVERDRAFT: Cost = 100e6;

#[derive(Default)]
pub struct Lane {
    pub waypoints: u64,
    /// Inputs that moved a key while the lane was overdrawn.
    pub passed_over: u64,
    pub holders: usize,
    pub spent: Cost,
    pub is_coverage: bool,
    /// Makes inputs longer sooner. Coverage gains by trying the short ones first.
    pub is_goal: bool,
    pub weight: f64,
    /// `spent` over `weight`, moved up while the lane has nobody to run.
    position: Cost,
    /// Priority, then the newest first, then the ticket that an entry must still have.
    queue: BinaryHeap<(Reverse<u64>, EntryId, u64)>,
}

#[derive(Default)]
pub struct Schedule {
    pub lanes: Vec<Lane>,
    now: Cost,
    tickets: u64,
}

impl Schedule {
    pub fn add_lane(&mut self, domain: &str) {
        let (is_coverage, is_goal) = (domain == COVERAGE, ![COVERAGE, DEFAULT].contains(&domain));
        self.lanes.push(Lane { is_coverage, is_goal, position: self.now, ..Lane::default() });
        // Goals have one share among them, so coverage keeps nearly half however many there are.
        let goals = self.lanes.iter().filter(|lane| lane.is_goal).count() as f64;
        for lane in &mut self.lanes {
            lane.weight = match (lane.is_coverage, lane.is_goal) {
                (true, _) => 1.0,
                (_, true) => 1.0 / goals,
                _ => HELPER_WEIGHT,
            };
        }
    }

    /// Returns the ticket that makes this place the entry's only one.
    pub fn enqueue(&mut self, lane: usize, entry: EntryId, priority: f64) -> u64 {
        self.tickets += 1;
        self.lanes[lane].queue.push((Reverse(priority.to_bits()), entry, self.tickets));
        self.tickets
    }

    /// The lane and entry whose turn it is. The entry leaves the queue.
    pub fn next(&mut self, has_ticket: impl Fn(usize, EntryId, u64) -> bool) -> Option<(usize, EntryId)> {
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            if lane.queue.len() > 4 * lane.holders + 64 {
                lane.queue.retain(|&(_, entry, ticket)| has_ticket(index, entry, ticket));
            }
            while lane.queue.peek().is_some_and(|&(_, entry, ticket)| !has_ticket(index, entry, ticket)) {
                lane.queue.pop();
            }
            lane.position = lane.position.max(self.now);
        }
        let waiting = self.lanes.iter_mut().enumerate().filter(|(_, lane)| !lane.queue.is_empty());
        let (index, lane) = waiting.min_by(|(_, a), (_, b)| a.position.total_cmp(&b.position))?;
        self.now = lane.position;
        lane.queue.pop().map(|(_, entry, _)| (index, entry))
    }

    pub fn charge(&mut self, lane: usize, cost: Cost) {
        let lane = &mut self.lanes[lane];
        lane.spent += cost;
        // A domain that nearly every run moves says little about which inputs are better.
        let is_chatty = lane.passed_over > 2 * lane.waypoints;
        lane.position += cost / if is_chatty { lane.weight.min(HELPER_WEIGHT) } else { lane.weight };
    }

    /// A domain that nearly every run moves would otherwise take the other domains' turns too.
    pub fn is_overdrawn(&self, lane: usize) -> bool {
        let lane = &self.lanes[lane];
        !lane.is_coverage && (lane.position - self.now) * lane.weight > OVERDRAFT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coverage_keeps_its_share_beside_a_domain_with_many_holders() {
        let mut schedule = Schedule::default();
        [COVERAGE, "chatty"].into_iter().for_each(|domain| schedule.add_lane(domain));
        schedule.enqueue(0, 0, 0.0);
        (1..1000).for_each(|entry| _ = schedule.enqueue(1, entry, 0.0));
        for _ in 0..400 {
            let (lane, entry) = schedule.next(|_, _, _| true).unwrap();
            schedule.charge(lane, [1.0, 3.0][lane]);
            schedule.enqueue(lane, entry, 1.0);
        }
        assert_eq!([schedule.lanes[0].spent, schedule.lanes[1].spent], [300.0, 300.0]);
    }
}
