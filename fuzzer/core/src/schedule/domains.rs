//! Shares mutation's time out: first among domains, then among the holders of a domain's records.
//!
//! At both levels the turn goes to whoever has had the least time for their weight. A new holder
//! has had none, so keys that moved lately come first, and a slow input gets fewer runs.

use super::cost::Cost;
use crate::records::EntryId;
use crate::roles::DomainRole;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The weight of a domain that only helps coverage, where coverage has 1.
const HELPER_WEIGHT: f64 = 0.15;
/// The part of its share that a domain which follows coverage has just after a new edge. It has all of it once
/// coverage has had this long for each edge that it has reached, and has found no more.
const LEAST_FOLLOWING_PART: f64 = 0.1;
const STALL_PER_EDGE: Cost = 20e6;
/// How far ahead of its share a domain may get before the inputs that move its keys are passed over.
const MOST_OVERSPENT: Cost = 100e6;
/// A domain is noisy if it has had this many times more inputs passed over than kept.
const NOISY_RATIO: u64 = 2;
/// A queue is cleared of stale places once it has this many places for each holder, and this many more.
const PLACES_PER_HOLDER: usize = 4;
const SPARE_PLACES: usize = 64;

/// An entry's place in a lane's queue. The greatest goes first: the lowest priority, and then the newest entry.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    priority: Reverse<u64>,
    entry: EntryId,
    /// The place is stale unless this is the entry's latest ticket.
    ticket: u64,
}

/// One domain's share of mutation's time.
pub struct DomainLane {
    /// What the domain is for.
    pub role: DomainRole,
    /// How many inputs have been kept for moving one of its keys.
    pub waypoints: u64,
    /// How many inputs moved one of its keys while it had overspent, and so were not kept.
    pub passed_over: u64,
    /// How many entries hold one of its records now.
    pub holders: usize,
    /// The time that it has been charged.
    pub spent: Cost,
    /// Its share, where coverage has 1.
    pub weight: f64,
    /// Whether the domain counts the heap. It then follows coverage: it gets only a part of its share while that is
    /// growing, since most large requests are one field away from an input that reaches their site.
    pub counts_heap: bool,
    /// `spent` over `weight`, moved up while the lane has no holder to run.
    position: Cost,
    queue: BinaryHeap<Place>,
}

/// The lanes of all domains.
#[derive(Default)]
pub struct DomainSchedule {
    /// A lane for each domain, with the domain's own number.
    pub lanes: Vec<DomainLane>,
    /// The position of the lane that had the last turn.
    now: Cost,
    tickets: u64,
    /// The edges that have been reached, and the time that coverage has had since the last of them.
    edges: usize,
    since_new_edge: Cost,
}

impl DomainSchedule {
    /// Adds the lane of the next domain.
    pub fn add_lane(&mut self, role: DomainRole, counts_heap: bool) {
        self.lanes.push(DomainLane {
            role,
            waypoints: 0,
            passed_over: 0,
            holders: 0,
            spent: 0.0,
            weight: 0.0,
            counts_heap,
            position: self.now,
            queue: BinaryHeap::new(),
        });
        // Goals have one share among them, so coverage keeps nearly half however many there are.
        let goals = self.lanes.iter().filter(|lane| lane.role.is_goal()).count() as f64;
        for lane in &mut self.lanes {
            lane.weight = match lane.role {
                DomainRole::Coverage => 1.0,
                DomainRole::Comparisons | DomainRole::Errors => HELPER_WEIGHT,
                _ => 1.0 / goals,
            };
        }
    }

    /// Queues an entry in a lane. Returns a ticket, by which `next` tells this place from the entry's older ones.
    pub fn enqueue(&mut self, lane: usize, entry: EntryId, priority: f64) -> u64 {
        self.tickets += 1;
        let place = Place { priority: Reverse(priority.to_bits()), entry, ticket: self.tickets };
        self.lanes[lane].queue.push(place);
        self.tickets
    }

    /// The lane and the entry whose turn it is. The entry leaves the queue.
    ///
    /// `has_ticket` says whether an entry still holds a record in a lane, with that ticket as its latest.
    pub fn next(&mut self, has_ticket: impl Fn(usize, EntryId, u64) -> bool) -> Option<(usize, EntryId)> {
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            let is_current = |place: &Place| has_ticket(index, place.entry, place.ticket);
            if lane.queue.len() > PLACES_PER_HOLDER * lane.holders + SPARE_PLACES {
                lane.queue.retain(is_current);
            }
            while lane.queue.peek().is_some_and(|place| !is_current(place)) {
                lane.queue.pop();
            }
            lane.position = lane.position.max(self.now);
        }
        let waiting = self.lanes.iter_mut().enumerate().filter(|(_, lane)| !lane.queue.is_empty());
        let (index, lane) = waiting.min_by(|(_, a), (_, b)| a.position.total_cmp(&b.position))?;
        self.now = lane.position;
        lane.queue.pop().map(|place| (index, place.entry))
    }

    /// Charges a lane for some time. A negative cost refunds it.
    pub fn charge(&mut self, lane: usize, cost: Cost) {
        let weight = self.weight_of(lane);
        let lane = &mut self.lanes[lane];
        lane.spent += cost;
        if lane.role == DomainRole::Coverage {
            self.since_new_edge += cost;
        }
        // A domain that nearly every run moves says little about which inputs are better.
        let is_noisy = lane.passed_over > NOISY_RATIO * lane.waypoints;
        lane.position += cost / if is_noisy { weight.min(HELPER_WEIGHT) } else { weight };
    }

    /// Notes that an edge has been reached for the first time.
    pub fn count_new_edge(&mut self) {
        self.edges += 1;
        self.since_new_edge = 0.0;
    }

    /// The part of its share that work which follows coverage gets now. A large program takes longer to stall.
    pub fn following_part(&self) -> f64 {
        if self.edges == 0 {
            return 1.0;
        }
        (self.since_new_edge / (STALL_PER_EDGE * self.edges as f64)).clamp(LEAST_FOLLOWING_PART, 1.0)
    }

    fn weight_of(&self, lane: usize) -> f64 {
        let lane = &self.lanes[lane];
        if lane.counts_heap { lane.weight * self.following_part() } else { lane.weight }
    }

    /// Whether a lane is far ahead of its share. Without this limit, calibrating the waypoints of a domain that
    /// nearly every run moves would take the other domains' time too.
    pub fn has_overspent(&self, lane: usize) -> bool {
        let weight = self.weight_of(lane);
        let lane = &self.lanes[lane];
        lane.role != DomainRole::Coverage && (lane.position - self.now) * weight > MOST_OVERSPENT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time that coverage and a domain of the heap get in so many turns of a millisecond.
    fn share_out(schedule: &mut DomainSchedule, turns: usize) -> [Cost; 2] {
        let mut spent = [0.0; 2];
        for _ in 0..turns {
            let (lane, entry) = schedule.next(|_, _, _| true).unwrap();
            schedule.charge(lane, 1e6);
            schedule.enqueue(lane, entry, 1.0);
            spent[lane] += 1e6;
        }
        spent
    }

    #[test]
    fn the_heap_has_a_small_share_after_a_new_edge_and_a_full_one_once_coverage_stalls() {
        let mut schedule = DomainSchedule::default();
        schedule.add_lane(DomainRole::Coverage, false);
        schedule.add_lane(DomainRole::Goal, true);
        (0..2).for_each(|lane| _ = schedule.enqueue(lane, 0, 0.0));
        assert_eq!(share_out(&mut schedule, 100), [50e6, 50e6]);
        for _ in 0..2 {
            (0..100).for_each(|_| schedule.count_new_edge());
            assert!(share_out(&mut schedule, 110)[1] <= 11e6);
            share_out(&mut schedule, 10_000);
            assert_eq!(share_out(&mut schedule, 100), [50e6, 50e6]);
        }
    }

    #[test]
    fn coverage_keeps_its_share_beside_a_domain_with_many_holders() {
        let mut schedule = DomainSchedule::default();
        schedule.add_lane(DomainRole::Coverage, false);
        schedule.add_lane(DomainRole::Goal, false);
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
