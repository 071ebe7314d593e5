//! The waypoints, and the records that each one holds. A waypoint that holds none is retired.

use super::records::{EntryId, Record, RecordId, for_each_part};
use super::schedule::{Cost, Lane, Schedule};
use crate::aim::{Chase, Lead};
use crate::growth::by_function::ByFunction;
use crate::keys::{Keys, Write};
use crate::mutate::{Random, Tokens};
use crate::technique::Technique;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use wayfuzz_protocol::channel::ParentRecord;
use wayfuzz_protocol::reducer::Reducer;

/// Bounds the corpus of a domain that keeps nearly every input. Coverage is bounded by the code.
pub const MAX_HOLDERS: usize = 8192;
const SHORTEST_TURN: Cost = 200e3;
const LONGEST_TURN: Cost = 3e6;
/// At least, since the cost of a trace is far above that of a run.
const AIMED_RUNS: f64 = 16.0;
const DONORS: usize = 32;
/// Beside the record for taking an edge at all.
const HIGHER_COUNT_WORTH: f64 = 0.1;

/// An entry's standing in one domain.
#[derive(Clone, Copy, Default)]
struct Standing {
    held: u32,
    spent: Cost,
    weight: f64,
    ticket: u64,
}

struct Entry {
    input: Arc<[u8]>,
    /// Includes records that have since gone to others.
    claims: Vec<RecordId>,
    standings: Vec<Standing>,
    /// Of running one mutant.
    cost: Cost,
    turns: u32,
    is_stored: bool,
    /// The latest of our own waypoints whose news it carries: itself, or one that it shortened.
    news: EntryId,
    /// Its place in `Corpus::living`.
    place: usize,
}

/// An input to be judged.
pub struct Candidate<'a> {
    pub input: &'a [u8],
    /// What it moved when it first ran, and all that it wrote when it was traced.
    pub moves: &'a [Write],
    pub writes: &'a [Write],
    pub cost: Cost,
    /// It matched this turn's records, and may take the parent's place.
    pub succeeds: Option<&'a Turn>,
    /// Another fuzzer found it.
    pub is_foreign: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Gain {
    Nothing,
    /// A key moved.
    Record,
    /// An edge was taken for the first time.
    Edge,
}

/// One batch's worth of work on one parent.
pub struct Turn {
    pub lane: Option<usize>,
    pub parent: Arc<[u8]>,
    pub donors: Vec<Arc<[u8]>>,
    pub tokens: Arc<Tokens>,
    pub records: Vec<ParentRecord>,
    pub runs: usize,
    pub cost: Cost,
    pub is_for_goal: bool,
    /// How many turns the parent has had.
    pub number: u32,
    /// Set if the parent was chosen for an aim.
    pub lead: Option<Lead>,
    entry: Option<EntryId>,
}

/// What the queue's folder has yet to learn.
#[derive(Default)]
pub struct Changes {
    pub added: Vec<Arc<[u8]>>,
    pub retired: Vec<Arc<[u8]>>,
}

pub struct Corpus {
    pub tokens: Arc<Tokens>,
    pub records: FxHashMap<RecordId, Record>,
    pub chase: Option<Chase>,
    /// The coverage keys that have been reached.
    edges: ByFunction,
    entries: FxHashMap<EntryId, Entry>,
    living: Vec<EntryId>,
    schedule: Schedule,
    next_id: EntryId,
    retired: Vec<Arc<[u8]>>,
}

impl Corpus {
    pub fn new(tokens: Tokens, chase: Option<Chase>) -> Corpus {
        let (records, entries, schedule) = Default::default();
        Corpus {
            tokens: tokens.into(),
            records,
            chase,
            entries,
            edges: ByFunction::default(),
            living: Vec::new(),
            schedule,
            next_id: 0,
            retired: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.living.len()
    }

    pub fn bytes(&self) -> usize {
        self.entries.values().map(|entry| entry.input.len()).sum()
    }

    /// How many waypoints it has ever had.
    pub fn admitted(&self) -> u64 {
        self.next_id
    }

    pub fn lanes(&self) -> &[Lane] {
        &self.schedule.lanes
    }

    pub fn input_of(&self, record: &Record) -> &Arc<[u8]> {
        &self.entries[&record.holder].input
    }

    fn add_lanes(&mut self, keys: &Keys) {
        keys.domains[self.schedule.lanes.len()..]
            .iter()
            .for_each(|domain| self.schedule.add_lane(&domain.name));
    }

    /// The lane to charge for a look at the input, if it still moves a key of a domain that can pay.
    pub fn sponsor(&mut self, moves: &[Write], keys: &Keys) -> Option<usize> {
        self.add_lanes(keys);
        let moving =
            moves.iter().filter(|write| matches!(keys.reduce(write), (before, after) if before != after));
        let lanes = moving.map(|write| keys.maps[write.map].domain);
        let lane = lanes
            .max_by_key(|&lane| (!self.schedule.is_overdrawn(lane), self.schedule.lanes[lane].is_coverage))?;
        let is_overdrawn = self.schedule.is_overdrawn(lane);
        self.schedule.lanes[lane].passed_over += u64::from(is_overdrawn);
        (!is_overdrawn).then_some(lane)
    }

    /// Folds the candidate into the aggregates, and keeps it if it then holds a record. It takes
    /// those that it sets, and those that it matches with fewer bytes.
    pub fn admit(&mut self, candidate: &Candidate, keys: &mut Keys) -> Gain {
        self.add_lanes(keys);
        let (id, length) = (self.next_id, candidate.input.len() as u32);
        self.next_id += 1;
        self.chase
            .iter_mut()
            .for_each(|chase| chase.follow(candidate.input, candidate.cost, candidate.writes));
        let predecessor = candidate.succeeds.and_then(|turn| turn.entry);
        let mut standings = vec![Standing::default(); keys.domains.len()];
        let mut moved = vec![false; standings.len()];
        let (mut claims, mut losers, mut is_novel) = (Vec::new(), Vec::new(), false);

        let traced = candidate.writes.iter().map(|write| (write, true));
        for (write, repeats) in traced.chain(candidate.moves.iter().map(|write| (write, false))) {
            let (before, after) = keys.reduce(write);
            let (spec, lane) = (&keys.maps[write.map].spec, keys.maps[write.map].domain);
            if !repeats
                && spec.reducer == Reducer::Custom
                && candidate.writes.iter().any(|traced| traced.key == write.key)
            {
                // The first run's result is from an older aggregate.
                continue;
            }
            for_each_part(spec, write.value, before, after, |part| {
                let record_id = RecordId { key: write.key, part: part.part };
                let mut matches = 1;
                if !part.is_new {
                    let rival = self.records.get_mut(&record_id);
                    let Some(rival) =
                        rival.filter(|rival| repeats && spec.reducer.matches(write.value, rival.value))
                    else {
                        return;
                    };
                    rival.matches += 1;
                    matches = rival.matches;
                    if length >= rival.holder_length + u32::from(predecessor == Some(rival.holder)) {
                        return;
                    }
                }
                let record = Record {
                    holder: id,
                    holder_length: length,
                    value: part.value,
                    map: write.map as u32,
                    matches,
                    repeats,
                };
                let loser = self.records.insert(record_id, record).map(|old| old.holder);
                if loser != Some(id) {
                    claims.push(record_id);
                    standings[lane].held += 1;
                    losers.extend(loser.map(|loser| (loser, lane)));
                }
            });
            if before != after {
                moved[lane] = true;
                if before == 0 && self.schedule.lanes[lane].is_coverage {
                    self.edges.add(write.key, keys);
                    is_novel = true;
                }
                keys.set_aggregate(write, after);
            }
        }
        if claims.is_empty() {
            return Gain::Nothing;
        }

        let mut entry = Entry {
            input: candidate.input.into(),
            claims,
            standings,
            cost: candidate.cost,
            turns: 0,
            is_stored: false,
            news: match moved.contains(&true) && !candidate.is_foreign {
                true => id,
                false => losers.iter().map(|(loser, _)| self.entries[loser].news).max().unwrap_or(0),
            },
            place: self.living.len(),
        };
        // An input that only repeats others' records in fewer bytes carries on where they left off.
        for &(loser, lane) in losers.iter().filter(|(_, lane)| !moved[*lane]) {
            let (loser, standing) = (&self.entries[&loser], &mut entry.standings[lane]);
            standing.spent = standing.spent.max(loser.standings[lane].spent);
            entry.turns = if moved.contains(&true) { 0 } else { entry.turns.max(loser.turns) };
        }
        let lanes: Vec<_> = (0..moved.len()).filter(|&lane| entry.standings[lane].held > 0).collect();
        self.entries.insert(id, entry);
        self.living.push(id);
        losers.into_iter().for_each(|(loser, lane)| self.lose(loser, lane, 1));
        for lane in lanes {
            self.schedule.lanes[lane].holders += 1;
            self.schedule.lanes[lane].waypoints += u64::from(moved[lane]);
            self.reweigh(id, lane, keys);
            self.enqueue(id, lane);
            if self.schedule.lanes[lane].holders > MAX_HOLDERS && !self.schedule.lanes[lane].is_coverage {
                self.evict_from(lane, keys);
            }
        }
        match (is_novel, moved.contains(&true)) {
            (true, _) => Gain::Edge,
            (_, true) => Gain::Record,
            _ => Gain::Nothing,
        }
    }

    fn lose(&mut self, id: EntryId, lane: usize, records: u32) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        entry.standings[lane].held -= records;
        self.schedule.lanes[lane].holders -= usize::from(entry.standings[lane].held == 0);
        if entry.standings.iter().all(|standing| standing.held == 0) {
            let entry = self.entries.remove(&id).expect("found above");
            self.living.swap_remove(entry.place);
            if let Some(moved) = self.living.get(entry.place).and_then(|id| self.entries.get_mut(id)) {
                moved.place = entry.place;
            }
            self.retired.extend(entry.is_stored.then_some(entry.input));
        }
    }

    /// Forgets the lane's records of one of its oldest holders. Their aggregates stay.
    fn evict_from(&mut self, lane: usize, keys: &Keys) {
        let holds =
            |id: &&EntryId| self.entries[id].standings.get(lane).is_some_and(|standing| standing.held > 0);
        let (before, after) =
            self.living.split_at((self.next_id as usize).wrapping_mul(7919) % self.living.len());
        let Some(&id) = after.iter().chain(before).filter(holds).take(8).min() else { return };
        for claim in &self.entries[&id].claims {
            if self
                .records
                .get(claim)
                .is_some_and(|record| record.holder == id && keys.maps[record.map as usize].domain == lane)
            {
                self.records.remove(claim);
            }
        }
        self.lose(id, lane, self.entries[&id].standings[lane].held);
    }

    /// Works out the entry's weight in a lane, and returns the records that give it.
    fn reweigh(&mut self, id: EntryId, lane: usize, keys: &Keys) -> Vec<ParentRecord> {
        let Some(entry) = self.entries.get_mut(&id) else { return Vec::new() };
        let (mut watches, mut rarity, mut height) = (Vec::new(), 0.0, 0.0f64);
        entry.claims.retain(|claim| {
            let Some(record) = self.records.get(claim).filter(|record| record.holder == id) else {
                return false;
            };
            let map = &keys.maps[record.map as usize];
            if map.domain == lane && record.repeats {
                watches.push(ParentRecord { key: claim.key, value: record.value });
                let is_higher_count = self.schedule.lanes[lane].is_coverage
                    && keys.aggregate(claim.key, record.map as usize).trailing_zeros() < claim.part;
                rarity +=
                    if is_higher_count { HIGHER_COUNT_WORTH } else { 1.0 } / f64::from(record.matches).sqrt();
                if let (Reducer::Max, Some(best)) = (map.spec.reducer, map.best) {
                    height = height.max(record.value as f64 / best as f64);
                }
            }
            true
        });
        entry.claims.shrink_to(2 * entry.claims.len());
        // A goal's worst case lies beyond the values that are nearest the top of their map.
        let pull = if self.schedule.lanes[lane].is_goal { 1.0 + 30.0 * height * height } else { 1.0 };
        entry.standings[lane].weight =
            pull * if Technique::Rarity.is_used() { rarity.sqrt() } else { rarity.ceil().min(1.0) };
        watches
    }

    fn enqueue(&mut self, id: EntryId, lane: usize) {
        let Some(standing) = self.entries.get_mut(&id).map(|entry| &mut entry.standings[lane]) else {
            return;
        };
        if standing.held > 0 && standing.weight > 0.0 {
            standing.ticket =
                self.schedule.enqueue(lane, id, (standing.spent + SHORTEST_TURN) / standing.weight);
        }
    }

    /// Some inputs at random, and the tokens.
    pub fn material(&self, random: &mut Random) -> (Vec<Arc<[u8]>>, Arc<Tokens>) {
        let donors = (0..DONORS).filter_map(|_| random.pick(&self.living));
        (donors.map(|id| self.entries[id].input.clone()).collect(), self.tokens.clone())
    }

    /// The shortest input that reaches an edge, drawn at random.
    pub fn witness(&self, random: &mut Random) -> Option<Arc<[u8]>> {
        self.shortest_holder(self.edges.pick(random)?).cloned()
    }

    /// For a key of coverage.
    pub fn shortest_holder(&self, key: u32) -> Option<&Arc<[u8]>> {
        let buckets = (0..8).filter_map(|part| self.records.get(&RecordId { key, part }));
        buckets.min_by_key(|record| record.holder_length).map(|record| self.input_of(record))
    }

    pub fn next_turn(&mut self, keys: &Keys, random: &mut Random) -> Turn {
        let entries = &self.entries;
        let has_ticket = |lane: usize, id, ticket| {
            entries.get(&id).is_some_and(|entry: &Entry| {
                entry.standings[lane].ticket == ticket && entry.standings[lane].held > 0
            })
        };
        let chosen = self.schedule.next(has_ticket);
        let records = chosen.map(|(lane, id)| self.reweigh(id, lane, keys)).unwrap_or_default();
        let (donors, tokens) = self.material(random);
        let mut turn = Turn {
            lane: chosen.map(|(lane, _)| lane),
            parent: Arc::default(),
            donors,
            tokens,
            records,
            runs: 64,
            cost: SHORTEST_TURN / 64.0,
            is_for_goal: chosen.is_some_and(|(lane, _)| self.schedule.lanes[lane].is_goal),
            number: 0,
            lead: None,
            entry: chosen.map(|(_, id)| id).or_else(|| random.pick(&self.living).copied()),
        };
        if let Some(entry) = turn.entry.and_then(|id| self.entries.get_mut(&id)) {
            let spent = turn.lane.map_or(0.0, |lane| entry.standings[lane].spent);
            turn.runs = ((spent / 4.0).clamp(SHORTEST_TURN, LONGEST_TURN) / entry.cost).ceil() as usize;
            (turn.parent, turn.cost, turn.number) = (entry.input.clone(), entry.cost, entry.turns);
            entry.turns += 1;
        }
        self.aim(&mut turn, keys, random);
        // Charged in advance, so that another worker takes another entry.
        self.charge(&turn, turn.expected_cost());
        turn
    }

    /// Most of the turns of `near` go to the chase, which knows more than its map does.
    fn aim(&mut self, turn: &mut Turn, keys: &Keys, random: &mut Random) {
        let lane = turn.lane.filter(|&lane| keys.domains[lane].name == wayfuzz_domains::NEAR);
        let Some((lane, chase)) = lane.zip(self.chase.as_mut()) else { return };
        self.schedule.lanes[lane].weight = chase.urgency();
        if let Some(mut lead) = chase.next_lead(keys, random) {
            let closest = lead.closest.and_then(|key| self.records.get(&RecordId { key, part: 0 }));
            if let Some(holder) =
                closest.filter(|_| random.one_in(3)).and_then(|record| self.entries.get(&record.holder))
            {
                (lead.parent, lead.cost, lead.turns) =
                    (holder.input.clone(), holder.cost, random.below(16) as u32);
            }
            let time = (SHORTEST_TURN * f64::from(1 + lead.turns).sqrt()).min(LONGEST_TURN);
            (turn.parent, turn.cost, turn.number) = (lead.parent.clone(), lead.cost, lead.turns);
            (turn.runs, turn.is_for_goal) =
                ((time / lead.cost).ceil().max(AIMED_RUNS) as usize, random.one_in(4));
            if let Some(hints) = lead.hints.take() {
                turn.tokens = hints;
            }
            (turn.records, turn.lead) = (Vec::new(), Some(lead));
        }
    }

    fn charge(&mut self, turn: &Turn, cost: Cost) {
        let Some((lane, id)) = turn.lane.zip(turn.entry) else { return };
        self.schedule.charge(lane, cost);
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.standings[lane].spent = (entry.standings[lane].spent + cost).max(0.0);
        }
        self.enqueue(id, lane);
    }

    pub fn charge_lane(&mut self, lane: usize, cost: Cost) {
        self.schedule.charge(lane, cost);
    }

    /// `cost_per_run` is what the turn's mutants took, where it was measured.
    pub fn end_turn(&mut self, turn: &Turn, cost: Cost, cost_per_run: Option<Cost>) {
        if let Some((chase, lead)) = self.chase.as_mut().zip(turn.lead.as_ref()) {
            chase.charge(lead, cost);
        } else if let Some((entry, measured)) =
            turn.entry.and_then(|id| self.entries.get_mut(&id)).zip(cost_per_run)
        {
            entry.cost = (entry.cost + measured) / 2.0;
        }
        self.charge(turn, cost - turn.expected_cost());
    }

    /// The holders of what we have found since `admitted` had this value. From zero, it is every waypoint.
    pub fn news_since(&self, admitted: u64) -> Vec<Arc<[u8]>> {
        self.entries
            .values()
            .filter(|entry| entry.news >= admitted)
            .map(|entry| entry.input.clone())
            .collect()
    }

    pub fn take_changes(&mut self) -> Changes {
        let fresh = self.entries.values_mut().filter_map(|entry| {
            (!std::mem::replace(&mut entry.is_stored, true)).then(|| entry.input.clone())
        });
        Changes { added: fresh.collect(), retired: std::mem::take(&mut self.retired) }
    }
}

impl Turn {
    fn expected_cost(&self) -> Cost {
        self.cost * self.runs as f64
    }
}
