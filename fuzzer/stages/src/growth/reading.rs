//! What one expansion of a pattern cost.

use rustc_hash::FxHashMap;
use wayfuzz_core::growth::Measurement;
use wayfuzz_core::pattern::Pattern;
use wayfuzz_core::roles::Counter;
use xxhash_rust::xxh3::xxh3_64;

/// libc handles about this many bytes in the time that an edge takes.
const BYTES_PER_EDGE: u64 = 16;
/// An edge is among the hottest if it has this part of the highest count.
const HOTTEST_DIVISOR: u64 = 16;
/// No edge takes longer than this on average, even with a sanitizer and misses of the cache.
const MOST_SECONDS_PER_EDGE: f64 = 15e-9;
/// Making an input and handing it over takes at most this long for each byte.
const MOST_SECONDS_PER_BYTE: f64 = 10e-9;

/// A hash of the keys that have some counts, in whatever order.
pub fn hash_of_keys(counts: impl Iterator<Item = (u32, u64)>) -> u64 {
    counts.fold(0, |hash, (key, _)| hash.wrapping_add(xxh3_64(&key.to_le_bytes())))
}

/// The counts of one counter in a run.
#[derive(Clone, Default)]
struct Tally {
    counts: FxHashMap<u32, u64>,
    total: u64,
    highest: u64,
}

/// The size of one expansion, and the counts of its run.
#[derive(Clone, Default)]
pub struct Reading {
    /// How many times the pattern's units were repeated.
    pub rounds: usize,
    /// The size of the expansion.
    pub bytes: usize,
    /// The bytes that the rounds added.
    pub grown: usize,
    pub seconds: f64,
    /// How many more edges of native code would take as long as its interpreted ones.
    pub interpreting: u64,
    /// They are in the order of their counters.
    tallies: Vec<(Counter, Tally)>,
}

impl Reading {
    /// A reading with no counts yet.
    pub fn of(pattern: &Pattern, rounds: usize, bytes: usize) -> Reading {
        Reading {
            rounds,
            bytes,
            grown: bytes.saturating_sub(pattern.bytes_at(0)).max(1),
            ..Reading::default()
        }
    }

    fn tally(&self, counter: Counter) -> Option<&Tally> {
        self.tallies.iter().find(|(own, _)| *own == counter).map(|(_, tally)| tally)
    }

    /// The counters whose growth is measured by a power of the size. The stack's is not, and requests only say
    /// where the heap went.
    pub fn costs(&self) -> impl Iterator<Item = Counter> {
        let counters = self.tallies.iter().map(|&(counter, _)| counter);
        counters.filter(|counter| !matches!(counter, Counter::Stack | Counter::Requested))
    }

    /// Each key of the counter that the run wrote, with its count.
    pub fn counts(&self, counter: Counter) -> impl Iterator<Item = (u32, u64)> {
        self.tally(counter).into_iter().flat_map(|tally| &tally.counts).map(|(&key, &count)| (key, count))
    }

    pub fn count(&self, counter: Counter, key: u32) -> u64 {
        self.tally(counter).and_then(|tally| tally.counts.get(&key)).copied().unwrap_or(0)
    }

    /// The key of the counter that has the highest count.
    pub fn hottest(&self, counter: Counter) -> Option<u32> {
        self.counts(counter).max_by_key(|&(key, count)| (count, key)).map(|(key, _)| key)
    }

    /// Whether an edge is taken often enough to be a large cost of its own, once the hottest has been mended.
    pub fn is_among_the_hottest(&self, key: u32) -> bool {
        self.count(Counter::Edges, key) >= self.level(Counter::Edges) / HOTTEST_DIVISOR
    }

    pub fn add(&mut self, counter: Counter, key: u32, count: u64) {
        let index = self.tallies.binary_search_by_key(&counter, |&(own, _)| own).unwrap_or_else(|index| {
            self.tallies.insert(index, (counter, Tally::default()));
            index
        });
        let tally = &mut self.tallies[index].1;
        // A run that died has its cells read as well as reported, so a key may come twice.
        if tally.counts.insert(key, count).is_none() {
            tally.total = tally.total.saturating_add(count);
            tally.highest = tally.highest.max(count);
        }
    }

    fn total(&self, counter: Counter) -> u64 {
        self.tally(counter).map_or(0, |tally| tally.total)
    }

    /// The counter's figure for the whole run: its highest count, or for scanned bytes their sum.
    pub fn level(&self, counter: Counter) -> u64 {
        self.tally(counter)
            .map_or(0, |tally| if counter == Counter::Scanned { tally.total } else { tally.highest })
    }

    /// An estimate of the run's time, in edges of native code.
    pub fn work(&self) -> u64 {
        self.steps().saturating_add(self.interpreting)
    }

    /// How many edges of native code take as long as one of the run's, on average.
    pub fn edge_weight(&self) -> u64 {
        1 + self.interpreting / self.total(Counter::Edges).max(1)
    }

    /// The run's edges, in whatever language, and their equivalent for the bytes that it has scanned.
    pub fn steps(&self) -> u64 {
        let edges = self.total(Counter::Edges).max(self.total(Counter::WholeRun));
        edges.saturating_add(self.total(Counter::Scanned) / BYTES_PER_EDGE)
    }

    /// The part of the run's time that its counts cannot account for, such as that in a library with no instrumentation.
    pub fn unseen_seconds(&self) -> f64 {
        let seen = self.work() as f64 * MOST_SECONDS_PER_EDGE + self.bytes as f64 * MOST_SECONDS_PER_BYTE;
        (self.seconds - seen).max(0.0)
    }

    /// Whether its counts account for less than half of its time.
    pub fn is_mostly_unseen(&self) -> bool {
        self.unseen_seconds() > self.seconds / 2.0
    }

    /// A hash of the set of edges that the run took.
    pub fn path(&self) -> u64 {
        hash_of_keys(self.counts(Counter::Edges))
    }

    /// The run as a finding records it.
    pub fn measurement(&self, counter: Counter) -> Measurement {
        Measurement { bytes: self.bytes, count: self.level(counter), seconds: self.seconds }
    }
}
