//! Names the place that is to blame for growth, in a way that does not depend on the pattern.
//!
//! A slow loop makes all that it calls grow with it. So the blame goes to the outermost growing loop
//! of a function whose own calls do not outgrow the input.

use super::Resource;
use super::curve::Curve;
use super::meter::Counter;
use crate::findings::place::Place;
use crate::keys::Keys;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use wayfuzz_protocol::unit::is_standard_library;

/// libc handles about this many bytes in the time of one round of a loop, which is several edges.
const BYTES_PER_ROUND: u64 = 128;

/// A cost that seems to outgrow the input, and the key that stands for its cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Suspect {
    pub counter: Counter,
    pub key: u32,
    /// For a loop, its function's entry and its depth there.
    nest: Option<(u32, u32)>,
}

impl Suspect {
    fn new(counter: Counter, key: u32, keys: &Keys) -> Suspect {
        let found = (counter == Counter::Edges).then(|| keys.loop_at(key)).flatten();
        Suspect { counter, key, nest: found.map(|(depth, _)| (keys.entry_of(key), depth)) }
    }

    /// Whether the other's growth may be this one's, seen with another pattern.
    pub fn covers(self, other: Suspect) -> bool {
        let is_inside =
            self.nest.zip(other.nest).is_some_and(|(outer, inner)| outer.0 == inner.0 && outer.1 < inner.1);
        // Which function recurses is only a guess until the stack overflows.
        self == other || is_inside || [self.counter, other.counter] == [Counter::Stack; 2]
    }

    pub fn resource(self) -> Resource {
        match self.counter {
            Counter::Heap | Counter::Requested => Resource::Memory,
            Counter::Stack => Resource::Stack,
            Counter::Edges | Counter::Scanned | Counter::WholeRun => Resource::Time,
        }
    }

    /// `None` where only the stack of a large run can tell.
    pub fn place(self, keys: &Keys) -> Option<Place> {
        let statement = match self.counter {
            Counter::WholeRun | Counter::Stack => return None,
            Counter::Edges => keys.loop_at(self.key).and_then(|(_, statement)| statement),
            _ => Some(keys.location_of(self.key)),
        };
        let place = Place {
            is_exact: statement.is_some(),
            location: statement.unwrap_or_else(|| keys.location_of(self.key)),
        };
        (!is_standard_library(&place.location.file)).then_some(place)
    }
}

/// For each resource, the costliest first.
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
        (Counter::Stack, Vec::from_iter(curve.deepens().then(recursion).flatten())),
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

/// `growing` has the hottest edge first, and so does the result have its function.
fn slow_loops(growing: &[u32], keys: &Keys) -> Vec<u32> {
    let mut functions: BTreeMap<u32, Vec<(usize, u32)>> = BTreeMap::new();
    growing
        .iter()
        .enumerate()
        .for_each(|(rank, &key)| functions.entry(keys.entry_of(key)).or_default().push((rank, key)));
    let mut causes = Vec::new();
    for (entry, edges) in functions.iter().filter(|(entry, edges)| edges.iter().all(|edge| edge.1 != **entry))
    {
        let depth = |key| keys.loop_at(key).map(|(depth, _)| depth);
        let outermost = edges.iter().filter_map(|edge| depth(edge.1)).min();
        causes.extend(edges.iter().filter(|edge| outermost.is_some() && depth(edge.1) == outermost));
        causes.extend(outermost.is_none().then_some((edges[0].0, *entry)));
    }
    causes.sort_unstable();
    // Otherwise it is recursion that grows.
    let recursion = growing.first().filter(|_| causes.is_empty()).map(|&key| keys.entry_of(key));
    causes.into_iter().map(|(_, key)| key).chain(recursion).collect()
}
