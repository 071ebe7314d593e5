//! Plans turns of mutation: weighs each entry by its records, and charges it for the time that it takes.

use super::entries::Corpus;
use crate::keys::Keys;
use crate::mutate::Random;
use crate::records::EntryId;
use crate::roles::DomainRole;
use crate::schedule::{Cost, LONGEST_TURN, SHORTEST_TURN};
use crate::technique::Technique;
use crate::turn::Turn;
use std::sync::Arc;
use wayfuzz_protocol::channel::ParentRecord;
use wayfuzz_protocol::reducer::Reducer;

/// What the record for taking an edge more often is worth, where that for taking it at all is worth 1.
const HIGHER_COUNT_WORTH: f64 = 0.1;
/// How much more weight a goal gives the holder of a map's maximum. A worse case most likely lies beyond that one.
const MAXIMUM_BONUS: f64 = 30.0;
/// A turn lasts this part of the time that its parent has had so far, so old parents get fewer and longer turns.
const TURN_GROWTH: f64 = 0.25;
/// The runs of a turn while the corpus is empty.
const RUNS_WITHOUT_A_PARENT: usize = 64;

impl Corpus {
    /// Works out the entry's weight in a lane, and returns the records that give it.
    pub(super) fn reweigh(&mut self, id: EntryId, lane: usize, keys: &Keys) -> Vec<ParentRecord> {
        let Some(entry) = self.entries.get_mut(&id) else { return Vec::new() };
        let role = self.schedule.lanes[lane].role;
        // A request that is past the limit is a finding already, and the sites that are not need the time.
        let ceiling = if self.schedule.lanes[lane].counts_heap { self.memory_limit } else { u64::MAX };
        let mut records = Vec::new();
        let mut rarity = 0.0;
        let mut share_of_maximum = 0.0f64;
        entry.claims.retain(|claim| {
            let Some(record) = self.records.get(claim).filter(|record| record.holder == id) else {
                return false;
            };
            let map = &keys.maps[record.map as usize];
            if map.domain == lane && record.repeats {
                records.push(ParentRecord { key: claim.key, value: record.value });
                let is_higher_count = role == DomainRole::Coverage
                    && keys.aggregate(claim.key, record.map as usize).trailing_zeros() < claim.part;
                let worth = if is_higher_count { HIGHER_COUNT_WORTH } else { 1.0 };
                rarity += worth / f64::from(record.matches).sqrt();
                if let (Reducer::Max, Some(best)) = (map.spec.reducer, map.best)
                    && record.value <= ceiling
                {
                    share_of_maximum = share_of_maximum.max(record.value as f64 / best.min(ceiling) as f64);
                }
            }
            true
        });
        entry.claims.shrink_to(2 * entry.claims.len());
        let bonus = if role.is_goal() { MAXIMUM_BONUS * share_of_maximum * share_of_maximum } else { 0.0 };
        let worth = if Technique::Rarity.is_used() { rarity.sqrt() } else { rarity.ceil().min(1.0) };
        entry.lanes[lane].weight = (1.0 + bonus) * worth;
        records
    }

    pub(super) fn enqueue(&mut self, id: EntryId, lane: usize) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        let state = &mut entry.lanes[lane];
        if state.held > 0 && state.weight > 0.0 {
            state.ticket = self.schedule.enqueue(lane, id, (state.spent + SHORTEST_TURN) / state.weight);
        }
    }

    /// Chooses the next parent. The caller may change the plan, and then calls `begin_turn`.
    pub fn plan_turn(&mut self, keys: &Keys, random: &mut Random) -> Turn {
        self.take_new_literals(keys);
        let chosen = self.schedule.next(|lane, id, ticket| {
            let state = self.entries.get(&id).map(|entry| &entry.lanes[lane]);
            state.is_some_and(|state| state.ticket == ticket && state.held > 0)
        });
        let records = chosen.map(|(lane, id)| self.reweigh(id, lane, keys)).unwrap_or_default();
        let mut turn = Turn {
            lane: chosen.map(|(lane, _)| lane),
            parent: Arc::default(),
            donors: self.draw_donors(random),
            tokens: self.tokens.clone(),
            records,
            runs: RUNS_WITHOUT_A_PARENT,
            cost_per_run: SHORTEST_TURN / RUNS_WITHOUT_A_PARENT as f64,
            is_for_goal: chosen.is_some_and(|(lane, _)| self.schedule.lanes[lane].role.is_goal()),
            number: 0,
            blocking_sites: None,
            entry: chosen.map(|(_, id)| id).or_else(|| random.pick(&self.ids).copied()),
        };
        if let Some(entry) = turn.entry.and_then(|id| self.entries.get_mut(&id)) {
            let spent = turn.lane.map_or(0.0, |lane| entry.lanes[lane].spent);
            let time = (spent * TURN_GROWTH).clamp(SHORTEST_TURN, LONGEST_TURN);
            turn.runs = (time / entry.cost_per_run).ceil() as usize;
            turn.parent = entry.input.clone();
            turn.cost_per_run = entry.cost_per_run;
            turn.number = entry.turns;
            entry.turns += 1;
        }
        turn
    }

    /// Charges the turn's expected cost in advance, so that another worker takes another entry meanwhile.
    pub fn begin_turn(&mut self, turn: &Turn) {
        self.charge_turn(turn, turn.expected_cost());
    }

    /// Corrects the charge to what the turn really cost. `cost_per_run` is what its mutants took, if that was measured.
    pub fn end_turn(&mut self, turn: &Turn, cost: Cost, cost_per_run: Option<Cost>) {
        let is_own_parent = turn.blocking_sites.is_none();
        if is_own_parent
            && let Some(measured) = cost_per_run
            && let Some(entry) = turn.entry.and_then(|id| self.entries.get_mut(&id))
        {
            entry.cost_per_run = (entry.cost_per_run + measured) / 2.0;
        }
        self.charge_turn(turn, cost - turn.expected_cost());
    }

    fn charge_turn(&mut self, turn: &Turn, cost: Cost) {
        let Some((lane, id)) = turn.lane.zip(turn.entry) else { return };
        self.schedule.charge(lane, cost);
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.lanes[lane].spent = (entry.lanes[lane].spent + cost).max(0.0);
        }
        self.enqueue(id, lane);
    }

    /// Charges a domain for work outside its turns, such as calibrating its waypoints.
    pub fn charge_lane(&mut self, lane: usize, cost: Cost) {
        self.schedule.charge(lane, cost);
    }

    /// The part of its share that work which follows coverage gets now, from a tenth to all of it.
    pub fn following_part(&self) -> f64 {
        self.schedule.following_part()
    }

    /// Changes a domain's share of the time, where coverage has 1.
    pub fn set_weight(&mut self, lane: usize, weight: f64) {
        self.schedule.lanes[lane].weight = weight;
    }
}
