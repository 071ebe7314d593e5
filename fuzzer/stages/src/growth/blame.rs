//! Names the place that is to blame for growth, in a way that does not depend on the pattern.
//!
//! A slow loop makes all that it calls grow with it. So the blame goes to the outermost growing loop
//! of a function whose own calls do not outgrow the input. If that function is a helper, such as a linear
//! search, it goes on to the loop that calls the helper.

use super::curve::Curve;
use super::reading::{Reading, hash_of_keys};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use wayfuzz_core::growth::Resource;
use wayfuzz_core::keys::Keys;
use wayfuzz_core::location::Location;
use wayfuzz_core::roles::Counter;
use wayfuzz_engine::{Place, is_in_a_helper};
use wayfuzz_protocol::unit::is_standard_library;

/// libc handles about this many bytes in the time of one round of a loop, which is several edges.
const BYTES_PER_ROUND: u64 = 128;
/// A helper's work is repeated by a loop that is at most this many calls away, and that goes round at least this often.
const MOST_CALLERS: usize = 4;
const LEAST_REPEATS: u64 = 16;

/// A cost that seems to outgrow the input, and the key that stands for its cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Suspect {
    pub(super) counter: Counter,
    pub(super) key: u32,
    /// It is set if the key starts each round of a loop.
    nesting: Option<Nesting>,
    resource: Resource,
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
            resource: resource_of(counter, keys),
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
        self.resource
    }

    /// Its place in the source. It is `None` where only the stack of a large run can tell.
    pub(super) fn place(self, keys: &Keys) -> Option<Place> {
        let statement = match self.counter {
            Counter::WholeRun | Counter::Stack => return None,
            Counter::Edges => keys.loop_at(self.key).and_then(|(_, statement)| statement),
            Counter::Declared(map) if keys.location_of(self.key) == Location::default() => {
                // A run may be far too quick to interrupt, whatever it counts.
                let location = Location { function: keys.maps[map].spec.full_name(), ..Location::default() };
                return Some(Place::in_function(location));
            }
            _ => Some(keys.location_of(self.key)),
        };
        let place = statement.map_or_else(|| Place::in_function(keys.location_of(self.key)), Place::exact);
        if is_standard_library(&place.location.file) { None } else { Some(place) }
    }

    /// Whether its work is all that a short function does, so that a caller may be to blame. `at` is its line, or
    /// for work in the standard library the line that calls that.
    pub(super) fn is_a_helpers(self, at: &Location, top: &Reading, keys: &Keys) -> bool {
        let own_loops = usize::from(self.nesting.is_some() && self.place(keys).is_some());
        let is_repeated = match self.nesting {
            Some(Nesting { function, depth }) => {
                depth > 1 || top.count(Counter::Edges, function) >= LEAST_REPEATS
            }
            None => self.counter == Counter::Scanned,
        };
        is_repeated
            && loops_in(at, 1, top, keys, self.nesting.map(|it| it.function)) == own_loops
            && is_in_a_helper(at, keys)
    }

    /// A hash of the edges elsewhere that are taken about as often as the suspect's function is called. It tells
    /// two callers of one helper apart without a stack.
    pub(super) fn likely_caller(self, top: &Reading, keys: &Keys) -> u64 {
        let Some(Nesting { function, .. }) = self.nesting else { return 0 };
        let calls = top.count(Counter::Edges, function);
        let is_alike =
            |&(key, count): &(u32, u64)| count.abs_diff(calls) <= 1 && keys.entry_of(key) != function;
        hash_of_keys(top.counts(Counter::Edges).filter(is_alike))
    }
}

/// What a counter's cost uses up.
pub fn resource_of(counter: Counter, keys: &Keys) -> Resource {
    match counter {
        Counter::Heap | Counter::Requested => Resource::Memory,
        Counter::Stack => Resource::Stack,
        Counter::Edges | Counter::Scanned | Counter::WholeRun => Resource::Time,
        Counter::Declared(map) => Resource::named(keys.maps[map].resource.as_deref().unwrap_or_default()),
    }
}

/// How many loops of a line's function in the source have gone round at least so many times in a run.
/// If `entry` is set, only the function's copy inside the compiled function with that entry counts.
fn loops_in(function: &Location, least_rounds: u64, top: &Reading, keys: &Keys, entry: Option<u32>) -> usize {
    let is_wanted =
        |&(key, count): &(u32, u64)| count >= least_rounds && entry.is_none_or(|it| it == keys.entry_of(key));
    let loops = top.counts(Counter::Edges).filter(is_wanted).filter_map(|(key, _)| keys.loop_at(key));
    let own = |(depth, statement): (u32, Option<Location>)| {
        statement.filter(|at| at.shares_function_with(function)).map(|at| (at.line, depth))
    };
    BTreeSet::from_iter(loops.filter_map(own)).len()
}

/// The call by which a loop repeats the work of the helper that a stack starts with, if there is such a loop. If a
/// longer function lies between the two, its call says more than the loop's does.
pub fn repeating_call(stack: &[Location], top: &Reading, keys: &Keys) -> Option<Location> {
    let (helper, callers) = stack.split_first()?;
    let callers = callers.iter().take(MOST_CALLERS).take_while(|caller| !caller.shares_function_with(helper));
    let callers = Vec::from_iter(callers);
    let repeats = callers.iter().position(|caller| loops_in(caller, LEAST_REPEATS, top, keys, None) > 0)?;
    let longer = callers[..repeats].iter().find(|caller| !is_in_a_helper(caller, keys));
    Some((*longer.unwrap_or(&callers[repeats])).clone())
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
    let declared = top.costs().filter(|counter| matches!(counter, Counter::Declared(_)));
    let mut all: Vec<_> = by_counter
        .into_iter()
        .chain(declared.map(|counter| (counter, growing(counter))))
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
