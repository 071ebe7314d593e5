//! The corpus's entries, and what can be read from them.

use crate::by_function::ByFunction;
use crate::keys::Keys;
use crate::mutate::{Random, Tokens};
use crate::records::{EntryId, Record, RecordId};
use crate::schedule::{Cost, DomainLane, DomainSchedule};
use crate::technique::Technique;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// How many inputs a turn is given to splice from.
const DONORS: usize = 32;
/// Coverage counts are bytes, so each edge has this many buckets.
const COVERAGE_BUCKETS: u32 = 8;

/// An entry's state in one domain's lane.
#[derive(Clone, Copy, Default)]
pub(super) struct LaneState {
    /// How many of the domain's records it holds.
    pub held: u32,
    pub spent: Cost,
    pub weight: f64,
    /// Its latest place in the lane's queue.
    pub ticket: u64,
}

/// A waypoint in the corpus.
pub(super) struct Entry {
    pub input: Arc<[u8]>,
    /// The records that it has held, including some that have since gone to others.
    pub claims: Vec<RecordId>,
    /// One for each domain that was known when it was admitted.
    pub lanes: Vec<LaneState>,
    pub cost_per_run: Cost,
    pub turns: u32,
    /// Whether `take_changes` has handed it out.
    pub is_stored: bool,
    /// The id of the newest local discovery that this entry stands for: itself, or one that it shortened.
    /// Sync exports by it.
    pub discovery: EntryId,
    /// Whether it was the first to take some edge.
    pub has_new_edge: bool,
    /// Its index in `Corpus::ids`.
    pub index: usize,
}

/// An input that can be mutated.
#[derive(Clone)]
pub struct Parent {
    /// Its bytes.
    pub input: Arc<[u8]>,
    /// The expected cost of running one of its mutants.
    pub cost_per_run: Cost,
}

/// How the corpus has changed since that was last asked.
#[derive(Default)]
pub struct Changes {
    /// The inputs that are new.
    pub added: Vec<Arc<[u8]>>,
    /// The inputs that were handed out earlier, and hold no record any more.
    pub retired: Vec<Arc<[u8]>>,
}

/// The inputs that hold records, and the schedule by which they are mutated.
pub struct Corpus {
    /// The dictionary, the target's literals, and the strings that it has compared inputs with.
    pub tokens: Arc<Tokens>,
    /// Every record that has a holder.
    pub records: FxHashMap<RecordId, Record>,
    /// The most bytes that a run may have on the heap.
    pub(super) memory_limit: u64,
    /// The coverage keys that have been reached.
    pub(super) edges: ByFunction,
    pub(super) entries: FxHashMap<EntryId, Entry>,
    /// The keys of `entries`, to draw from.
    pub(super) ids: Vec<EntryId>,
    pub(super) schedule: DomainSchedule,
    pub(super) next_id: EntryId,
    /// The sum of the lengths of the entries.
    pub(super) bytes: usize,
    retired: Vec<Arc<[u8]>>,
    /// How many site tables the literals in `tokens` come from.
    literal_tables: usize,
}

impl Corpus {
    /// An empty corpus, whose mutants will quote these tokens.
    pub fn new(tokens: Tokens) -> Corpus {
        Corpus {
            tokens: tokens.into(),
            records: FxHashMap::default(),
            memory_limit: u64::MAX,
            edges: ByFunction::default(),
            entries: FxHashMap::default(),
            ids: Vec::new(),
            schedule: DomainSchedule::default(),
            next_id: 0,
            bytes: 0,
            retired: Vec::new(),
            literal_tables: 0,
        }
    }

    /// The same corpus, for runs that fail past so many bytes of heap.
    pub fn with_memory_limit(self, memory_limit: u64) -> Corpus {
        Corpus { memory_limit, ..self }
    }

    /// Adds to the tokens the literals of the units that have been loaded since the last call.
    pub fn take_new_literals(&mut self, keys: &Keys) {
        if self.literal_tables != keys.site_tables() && Technique::Literals.is_used() {
            self.literal_tables = keys.site_tables();
            Arc::make_mut(&mut self.tokens).set_literals(keys.literals());
        }
    }

    /// The inputs of all entries.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = &Arc<[u8]>> {
        self.entries.values().map(|entry| &entry.input)
    }

    /// How many inputs have ever been offered to it. The next entry gets this number as its id.
    pub fn admitted(&self) -> EntryId {
        self.next_id
    }

    /// The inputs of the entries from an id on, the oldest first, each with its `has_new_edge`.
    pub fn admitted_since(&self, first: EntryId) -> Vec<(Arc<[u8]>, bool)> {
        let entries = (first..self.next_id).filter_map(|id| self.entries.get(&id));
        entries.map(|entry| (entry.input.clone(), entry.has_new_edge)).collect()
    }

    /// The inputs that stand for what was found here, and not imported, from an id on. From zero, it is every input.
    pub fn discoveries_since(&self, first: EntryId) -> Vec<Arc<[u8]>> {
        let recent = self.entries.values().filter(|entry| entry.discovery >= first);
        recent.map(|entry| entry.input.clone()).collect()
    }

    /// The lane of each domain, by the domain's number. A domain has none until an input has moved some key.
    pub fn lanes(&self) -> &[DomainLane] {
        &self.schedule.lanes
    }

    /// The input that holds a record.
    pub fn input_of(&self, record: &Record) -> &Arc<[u8]> {
        &self.entries[&record.holder].input
    }

    /// The holder of a key's maximum or minimum.
    pub fn holder_of(&self, key: u32) -> Option<Parent> {
        let entry = self.entries.get(&self.records.get(&RecordId { key, part: 0 })?.holder)?;
        Some(Parent { input: entry.input.clone(), cost_per_run: entry.cost_per_run })
    }

    /// The shortest input that holds a record of a coverage key.
    pub fn shortest_holder(&self, key: u32) -> Option<&Arc<[u8]>> {
        let buckets = (0..COVERAGE_BUCKETS).filter_map(|part| self.records.get(&RecordId { key, part }));
        buckets.min_by_key(|record| record.holder_length).map(|record| self.input_of(record))
    }

    /// Draws some inputs to splice from.
    pub fn draw_donors(&self, random: &mut Random) -> Vec<Arc<[u8]>> {
        let donors = (0..DONORS).filter_map(|_| random.pick(&self.ids));
        donors.map(|id| self.entries[id].input.clone()).collect()
    }

    /// Draws an edge, with each function about as likely as any other, and returns the shortest input that takes it.
    pub fn draw_by_edge(&self, random: &mut Random) -> Option<Arc<[u8]>> {
        self.shortest_holder(self.edges.pick(random)?).cloned()
    }

    /// What has changed since the last call, for whoever mirrors the corpus.
    pub fn take_changes(&mut self) -> Changes {
        let mut added = Vec::new();
        for entry in self.entries.values_mut().filter(|entry| !entry.is_stored) {
            entry.is_stored = true;
            added.push(entry.input.clone());
        }
        Changes { added, retired: std::mem::take(&mut self.retired) }
    }

    /// Takes some of a lane's records from an entry, and retires the entry if it then holds none at all.
    pub(super) fn lose_records(&mut self, id: EntryId, lane: usize, count: u32) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        entry.lanes[lane].held -= count;
        self.schedule.lanes[lane].holders -= usize::from(entry.lanes[lane].held == 0);
        if entry.lanes.iter().all(|state| state.held == 0) {
            let entry = self.entries.remove(&id).expect("it was found above");
            self.bytes -= entry.input.len();
            self.ids.swap_remove(entry.index);
            if let Some(moved) = self.ids.get(entry.index).and_then(|id| self.entries.get_mut(id)) {
                moved.index = entry.index;
            }
            if entry.is_stored {
                self.retired.push(entry.input);
            }
        }
    }
}
