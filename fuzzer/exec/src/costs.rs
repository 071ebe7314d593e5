//! Works out how a map that counts a cost is to be read, from the cost's name and the map's shape.
//!
//! The search for growth knows the units of time, of the heap and of the stack, and blames each with the help of
//! another map. A map is read so only if its domain has all that this takes. Any other cost is `Counter::Declared`.

use wayfuzz_core::roles::{Counter, MapCost, MapShape};

const TIME: &str = "time";
const MEMORY: &str = "memory";
const STACK: &str = "stack";

/// The costs of targets that were built before `DSF_COST` existed. They declare none, and have to keep working.
const UNDECLARED: [(&str, &str, Counter); 6] = [
    ("perf.times_taken", TIME, Counter::Edges),
    ("perf.bytes_scanned", TIME, Counter::Scanned),
    ("perf.stack_bytes", STACK, Counter::Stack),
    ("slow.cost", TIME, Counter::WholeRun),
    ("mem.peak_live", MEMORY, Counter::Heap),
    ("mem.total_requested", MEMORY, Counter::Requested),
];

/// The cost that the map with a number counts, if it counts one.
pub fn of_map(maps: &[MapShape], number: usize) -> Option<MapCost> {
    let map = &maps[number];
    let Some(cost) = map.cost else {
        let name = map.spec.full_name();
        let &(_, resource, counter) = UNDECLARED.iter().find(|(known, _, _)| *known == name)?;
        return Some(MapCost { resource: resource.into(), counter });
    };
    let in_domain = maps.iter().filter(|other| other.spec.domain == map.spec.domain);
    let shapes = Vec::from_iter(in_domain.filter_map(counter_by_shape));
    let has_one = |counter| shapes.iter().filter(|&&shape| shape == counter).count() == 1;
    let is_whole = |&counter: &Counter| has_one(counter) && needs(counter).iter().copied().all(has_one);
    let counter = counter_by_shape(map).filter(is_whole).unwrap_or(Counter::Declared(number));
    Some(MapCost { resource: cost.resource.clone(), counter })
}

/// The counter that a map has the name and the shape of.
fn counter_by_shape(map: &MapShape) -> Option<Counter> {
    let cost = map.cost?;
    let site_kinds = Vec::from_iter(map.site_kinds.iter().map(String::as_str));
    Some(match (cost.resource.as_str(), &site_kinds[..], map.spec.keys) {
        (TIME, ["edge"], _) => Counter::Edges,
        (TIME, ["scan"], _) => Counter::Scanned,
        (TIME, [], Some(1)) if cost.has_edge_hook => Counter::WholeRun,
        (MEMORY, ["heap"], _) => Counter::Requested,
        (MEMORY, [], Some(1)) => Counter::Heap,
        (STACK, [], Some(1)) => Counter::Stack,
        _ => return None,
    })
}

/// The counters beside which one has its meaning.
fn needs(counter: Counter) -> &'static [Counter] {
    match counter {
        // Only the two together are all of a run's work, and its edges say which function recurses.
        Counter::Edges | Counter::Scanned | Counter::Stack => &[Counter::Edges, Counter::Scanned],
        // One says that the heap grows, and the other says where.
        Counter::Heap | Counter::Requested => &[Counter::Heap, Counter::Requested],
        Counter::WholeRun | Counter::Declared(_) => &[],
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Counter::{Declared, Edges, Heap, Requested, Scanned, Stack, WholeRun};
    use std::collections::BTreeSet;
    use wayfuzz_protocol::map_rule::DeclaredCost;
    use wayfuzz_protocol::reducer::{MapSpec, Reducer};

    fn spec(domain: &str, name: &str, keys: Option<u32>) -> MapSpec {
        MapSpec { domain: domain.into(), name: name.into(), keys, reducer: Reducer::Max, first: 0, width: 8 }
    }

    /// The counters of one domain's maps. Each is given by its resource, and its kind of site unless it has one key.
    fn counters(has_edge_hook: bool, maps: &[(&str, Option<&str>)]) -> Vec<Counter> {
        let parts = Vec::from_iter(maps.iter().map(|&(resource, sites)| {
            let keys = if sites.is_some() { None } else { Some(1) };
            let cost = DeclaredCost { resource: resource.into(), has_edge_hook };
            (spec("mine", resource, keys), cost, BTreeSet::from_iter(sites.map(String::from)))
        }));
        let shapes =
            parts.iter().map(|(spec, cost, site_kinds)| MapShape { spec, cost: Some(cost), site_kinds });
        let shapes = Vec::from_iter(shapes);
        (0..shapes.len()).map(|number| of_map(&shapes, number).unwrap().counter).collect()
    }

    #[test]
    fn a_domain_of_any_name_that_has_a_built_in_ones_maps_is_read_as_that_one() {
        let maps = [(TIME, Some("edge")), (TIME, Some("scan")), (STACK, None)];
        assert_eq!(counters(true, &maps), [Edges, Scanned, Stack]);
        assert_eq!(counters(true, &[(TIME, None)]), [WholeRun]);
        assert_eq!(counters(false, &[(MEMORY, Some("heap")), (MEMORY, None)]), [Requested, Heap]);
    }

    #[test]
    fn a_cost_that_would_be_misread_is_a_declared_one() {
        for resource in [TIME, MEMORY, STACK, "mine.output"] {
            for sites in [None, Some("edge"), Some("scan"), Some("heap"), Some("call_write")] {
                assert_eq!(counters(false, &[(resource, sites)]), [Declared(0)], "{resource} {sites:?}");
            }
        }
        assert_eq!(counters(true, &[(TIME, None), (TIME, None)]), [Declared(0), Declared(1)]);
    }

    #[test]
    fn only_the_maps_of_earlier_targets_are_costs_without_saying_so() {
        let cost_of = |domain, name| {
            of_map(
                &[MapShape { spec: &spec(domain, name, Some(1)), cost: None, site_kinds: &BTreeSet::new() }],
                0,
            )
        };
        assert_eq!(cost_of("mem", "peak_live"), Some(MapCost { resource: MEMORY.into(), counter: Heap }));
        assert_eq!(cost_of("mine", "peak_live"), None);
    }
}
