//! Decides which inputs the corpus keeps, and which records each takes from older entries.

use super::entries::{Corpus, Entry, LaneState};
use crate::keys::{Keys, Write};
use crate::lengths::LARGE;
use crate::records::{EntryId, Record, RecordId, for_each_part};
use crate::roles::{Counter, DomainRole};
use crate::schedule::Cost;
use crate::turn::Turn;
use wayfuzz_protocol::reducer::Reducer;

/// Once the corpus has this many bytes, a large input is kept only for a new edge or for a goal.
const ROOMY_CORPUS_BYTES: usize = 256 << 20;

/// An input that is offered to the corpus.
pub struct Candidate<'a> {
    /// Its bytes.
    pub input: &'a [u8],
    /// The writes that moved a key when it first ran.
    pub moves: &'a [Write],
    /// All that it wrote when it was calibrated.
    pub writes: &'a [Write],
    /// The expected cost of running one of its mutants.
    pub cost_per_run: Cost,
    /// Set if it matched all the records of this turn's parent. It then takes them even if it is no shorter.
    pub replaces: Option<&'a Turn>,
    /// Whether another fuzzer found it.
    pub is_imported: bool,
}

/// What an input added to the aggregates.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Gain {
    /// It moved no key, though it may have been kept for being shorter.
    Nothing,
    /// It moved a key.
    Record,
    /// It took an edge that no run had taken.
    Edge,
}

/// What a candidate has won, while its writes are folded in.
struct Winnings {
    id: EntryId,
    claims: Vec<RecordId>,
    lanes: Vec<LaneState>,
    /// For each lane, whether the candidate moved one of its keys.
    moved: Vec<bool>,
    /// Each entry that lost a record, with the record's lane.
    losers: Vec<(EntryId, usize)>,
    has_new_edge: bool,
}

impl Corpus {
    fn add_lanes(&mut self, keys: &Keys) {
        for (number, domain) in keys.domains.iter().enumerate().skip(self.schedule.lanes.len()) {
            let counts_heap =
                keys.maps.iter().any(|map| map.domain == number && map.counter == Some(Counter::Heap));
            self.schedule.add_lane(domain.role, counts_heap);
        }
    }

    /// The lane to charge for calibrating an input with these moves. There is none if an earlier input has
    /// made the same moves, or if each domain that it moves has overspent.
    pub fn lane_to_charge(&mut self, moves: &[Write], keys: &Keys) -> Option<usize> {
        self.add_lanes(keys);
        let schedule = &mut self.schedule;
        let lanes = moves.iter().filter(|write| keys.moves(write)).map(|write| keys.maps[write.map].domain);
        let lane = lanes.max_by_key(|&lane| {
            (!schedule.has_overspent(lane), schedule.lanes[lane].role == DomainRole::Coverage)
        })?;
        if schedule.has_overspent(lane) {
            schedule.lanes[lane].passed_over += 1;
            return None;
        }
        Some(lane)
    }

    /// Whether an input of some length and with these moves is too large to keep for them. If so, they are folded
    /// into the aggregates, so that no later run reports them.
    pub fn passes_over_large(&self, length: usize, moves: &[Write], keys: &mut Keys) -> bool {
        if length <= LARGE
            || self.bytes < ROOMY_CORPUS_BYTES
            || moves.iter().any(|write| keys.is_major_move(write))
        {
            return false;
        }
        moves.iter().for_each(|write| keys.set_aggregate(write, keys.reduce(write).1));
        true
    }

    /// Folds the candidate into the aggregates, and keeps it if it then holds a record. It takes the records
    /// that it sets, and those that it matches with fewer bytes.
    pub fn admit(&mut self, candidate: &Candidate, keys: &mut Keys) -> Gain {
        self.add_lanes(keys);
        let mut won = Winnings {
            id: self.next_id,
            claims: Vec::new(),
            lanes: vec![LaneState::default(); keys.domains.len()],
            moved: vec![false; keys.domains.len()],
            losers: Vec::new(),
            has_new_edge: false,
        };
        self.next_id += 1;
        for write in candidate.writes {
            self.fold(write, true, candidate, &mut won, keys);
        }
        for write in candidate.moves {
            // Under a custom reducer the first run's result came from an older aggregate.
            let is_outdated = keys.maps[write.map].spec.reducer == Reducer::Custom
                && candidate.writes.iter().any(|calibrated| calibrated.key == write.key);
            if !is_outdated {
                self.fold(write, false, candidate, &mut won, keys);
            }
        }
        if won.claims.is_empty() {
            return Gain::Nothing;
        }
        let gain = match (won.has_new_edge, won.moved.contains(&true)) {
            (true, _) => Gain::Edge,
            (_, true) => Gain::Record,
            _ => Gain::Nothing,
        };
        self.add_entry(candidate, won, keys);
        gain
    }

    /// Keeps an input for good, although it holds no record. That is for the seeds of a target that gives no feedback.
    pub fn keep(&mut self, input: &[u8], cost_per_run: Cost) {
        let (id, index) = (self.next_id, self.ids.len());
        let (claims, lanes) = Default::default();
        let entry = Entry {
            input: input.into(),
            claims,
            lanes,
            cost_per_run,
            turns: 0,
            is_stored: false,
            discovery: id,
            has_new_edge: false,
            index,
        };
        self.next_id += 1;
        self.bytes += input.len();
        self.entries.insert(id, entry);
        self.ids.push(id);
    }

    /// Folds in one write. `repeats` says whether it comes from the calibration.
    #[inline]
    fn fold(
        &mut self,
        write: &Write,
        repeats: bool,
        candidate: &Candidate,
        won: &mut Winnings,
        keys: &mut Keys,
    ) {
        let (before, after) = keys.reduce(write);
        let map = &keys.maps[write.map];
        let lane = map.domain;
        let length = candidate.input.len() as u32;
        let parent = candidate.replaces.and_then(|turn| turn.entry);
        for_each_part(&map.spec, write.value, before, after, |part| {
            let record_id = RecordId { key: write.key, part: part.part };
            let mut matches = 1;
            if !part.is_new {
                let Some(old) = self.records.get_mut(&record_id) else { return };
                if !repeats || !map.spec.reducer.matches(write.value, old.value) {
                    return;
                }
                old.matches += 1;
                matches = old.matches;
                if length >= old.holder_length + u32::from(parent == Some(old.holder)) {
                    return;
                }
            }
            let record = Record {
                holder: won.id,
                holder_length: length,
                value: part.value,
                map: write.map as u32,
                matches,
                repeats,
            };
            let loser = self.records.insert(record_id, record).map(|old| old.holder);
            if loser != Some(won.id) {
                won.claims.push(record_id);
                won.lanes[lane].held += 1;
                won.losers.extend(loser.map(|loser| (loser, lane)));
            }
        });
        if before != after {
            won.moved[lane] = true;
            if before == 0 && map.role == DomainRole::Coverage {
                self.edges.add(write.key, keys);
                self.schedule.count_new_edge();
                won.has_new_edge = true;
            }
            keys.set_aggregate(write, after);
        }
    }

    fn add_entry(&mut self, candidate: &Candidate, won: Winnings, keys: &Keys) {
        let Winnings { id, claims, lanes, moved, losers, has_new_edge } = won;
        let has_moved = moved.contains(&true);
        let discovery = if has_moved && !candidate.is_imported {
            id
        } else {
            losers.iter().map(|(loser, _)| self.entries[loser].discovery).max().unwrap_or(0)
        };
        let mut entry = Entry {
            input: candidate.input.into(),
            claims,
            lanes,
            cost_per_run: candidate.cost_per_run,
            turns: 0,
            is_stored: false,
            discovery,
            has_new_edge,
            index: self.ids.len(),
        };
        // An input that only repeats others' records in fewer bytes carries on where they left off.
        for &(loser, lane) in losers.iter().filter(|(_, lane)| !moved[*lane]) {
            let loser = &self.entries[&loser];
            entry.lanes[lane].spent = entry.lanes[lane].spent.max(loser.lanes[lane].spent);
            if !has_moved {
                entry.turns = entry.turns.max(loser.turns);
            }
        }
        let lanes: Vec<_> = (0..moved.len()).filter(|&lane| entry.lanes[lane].held > 0).collect();
        self.bytes += entry.input.len();
        self.entries.insert(id, entry);
        self.ids.push(id);
        for (loser, lane) in losers {
            self.lose_records(loser, lane, 1);
        }
        for lane in lanes {
            self.schedule.lanes[lane].holders += 1;
            self.schedule.lanes[lane].waypoints += u64::from(moved[lane]);
            self.reweigh(id, lane, keys);
            self.enqueue(id, lane);
            self.evict_if_full(lane, keys);
        }
    }
}
