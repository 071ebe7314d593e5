//! Names the place that is to blame for growth, in a way that does not depend on the pattern.
//!
//! A slow loop makes all that it calls grow with it. So the blame goes to the outermost growing loop
//! of a function whose own calls do not outgrow the input.

use super::curve::Curve;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use wayfuzz_core::growth::Resource;
use wayfuzz_core::keys::Keys;
use wayfuzz_core::roles::Counter;
use wayfuzz_engine::Place;
use wayfuzz_protocol::unit::is_standard_library;

/// libc handles about this many bytes in the time of one round of a loop, which is several edges.
const BYTES_PER_ROUND: u64 = 128;

/// A cost that seems to outgrow the input, and the key that stands for its cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Suspect {
    pub(super) counter: Counter,
    key: u32,
    /// It is set if the key starts each round of a loop.
    nesting: Option<Nesting>,
}

/// Where a loop is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Nesting {
    /// The key of its function's entry.
    function: u32,
    depth: u32,
}

impl Suspect {
    fn new(counter: Counter, key: u32, keys: &Keys) -> Suspect {
        let found = if counter == Counter::Edges { keys.loop_at(key) } else { None };
        Suspect {
            counter,
            key,
            nesting: found.map(|(depth, _)| Nesting { function: keys.entry_of(key), depth }),
        }
    }

    /// Whether the other's growth may be this one's, seen with another pattern.
    pub(super) fn covers(self, other: Suspect) -> bool {
        let nestings = self.nesting.zip(other.nesting);
        let is_inside = nestings
            .is_some_and(|(outer, inner)| outer.function == inner.function && outer.depth < inner.depth);
        // Which function recurses is only a guess until the stack overflows.
        self == other || is_inside || [self.counter, other.counter] == [Counter::Stack; 2]
    }

    /// What its cost uses up.
    pub fn resource(self) -> Resource {
        match self.counter {
            Counter::Heap | Counter::Requested => Resource::Memory,
            Counter::Stack => Resource::Stack,
            Counter::Edges | Counter::Scanned | Counter::WholeRun | Counter::Declared(_) => Resource::Time,
        }
    }

    /// Its place in the source. It is `None` where only the stack of a large run can tell.
    pub(super) fn place(self, keys: &Keys) -> Option<Place> {
        let statement = match self.counter {
            Counter::WholeRun | Counter::Stack => return None,
            Counter::Edges => keys.loop_at(self.key).and_then(|(_, statement)| statement),
            _ => Some(keys.location_of(self.key)),
        };
        let place = Place {
            is_exact: statement.is_some(),
            location: statement.unwrap_or_else(|| keys.location_of(self.key)),
            callers: Vec::new(),
        };
        if is_standard_library(&place.location.file) { None } else { Some(place) }
    }
}

/// The costs that outgrow the input in a curve. For each resource, the costliest is first.
pub fn suspects(curve: &Curve, keys: &Keys) -> Vec<Suspect> {
    let Some(top) = curve.readings.last() else { return Vec::new() };
    let growing = |counter| {
        let mut growing: Vec<_> = top.counts(counter).filter(|&(key, _)| curve.grows(counter, key)).collect();
        growing.sort_unstable_by_key(|&(key, count)| (Reverse(count), key));
        growing.into_iter().map(|(key, _)| key).collect::<Vec<_>>()
    };
    let heap = if growing(Counter::Heap).is_empty() { Vec::new() } else { growing(Counter::Requested) };
    let recursion = || {
        let entries = top.counts(Counter::Edges).filter(|&(key, _)| keys.entry_of(key) == key);
        entries.max_by_key(|&(key, count)| (count, key)).map(|(key, _)| key)
    };
    let by_counter = [
        (Counter::Edges, slow_loops(&growing(Counter::Edges), keys)),
        (Counter::Scanned, growing(Counter::Scanned)),
        (Counter::WholeRun, growing(Counter::WholeRun)),
        (Counter::Heap, heap),
        (Counter::Stack, if curve.deepens() { Vec::from_iter(recursion()) } else { Vec::new() }),
    ];
    let mut all: Vec<_> = by_counter
        .into_iter()
        .flat_map(|(counter, found)| found.into_iter().map(move |key| Suspect::new(counter, key, keys)))
        .collect();
    let in_libc = all.iter().any(|suspect| suspect.counter == Counter::Scanned)
        && top.level(Counter::Scanned) / BYTES_PER_ROUND > top.level(Counter::Edges);
    all.sort_by_key(|suspect| !(in_libc && suspect.counter == Counter::Scanned));
    all
}

/// An edge that outgrows the input, with its place in the order of their counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RankedEdge {
    rank: usize,
    key: u32,
}

/// The keys of the loops that make some edges outgrow the input. Both lists have the hottest first.
fn slow_loops(growing: &[u32], keys: &Keys) -> Vec<u32> {
    let mut functions: BTreeMap<u32, Vec<RankedEdge>> = BTreeMap::new();
    for (rank, &key) in growing.iter().enumerate() {
        functions.entry(keys.entry_of(key)).or_default().push(RankedEdge { rank, key });
    }
    // A function whose own calls outgrow the input is only a victim of its caller.
    functions.retain(|&entry, edges| edges.iter().all(|edge| edge.key != entry));
    let depth = |edge: &RankedEdge| keys.loop_at(edge.key).map(|(depth, _)| depth);
    let mut causes = Vec::new();
    for (entry, edges) in functions {
        match edges.iter().filter_map(depth).min() {
            Some(outermost) => causes.extend(edges.iter().filter(|edge| depth(edge) == Some(outermost))),
            None => causes.push(RankedEdge { key: entry, ..edges[0] }),
        }
    }
    if causes.is_empty() {
        // Then it is recursion that grows.
        return Vec::from_iter(growing.first().map(|&key| keys.entry_of(key)));
    }
    causes.sort_unstable();
    causes.into_iter().map(|edge| edge.key).collect()
}
