//! What a domain or a map means to the search. The engine asks for roles, and never for names.

use std::collections::BTreeSet;
use wayfuzz_protocol::map_rule::DeclaredCost;
use wayfuzz_protocol::reducer::MapSpec;

/// What a domain is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DomainRole {
    /// It counts edges. It gets a full share of the time, and its holders are never evicted.
    Coverage,
    /// It measures how near comparisons came to passing. It only helps coverage, so it gets a small share.
    Comparisons,
    /// It measures how near a run came to a memory error. It gets a small share too.
    Errors,
    /// It holds the maps that the target declares in its own source.
    Annotations,
    /// It measures the distance to each aim.
    Distance,
    /// It counts the edges of valid inputs.
    Validity,
    /// It is any other goal of the user's.
    Goal,
}

impl DomainRole {
    /// Whether the user chose the domain for its own sake. Goals divide one share of the time among them.
    pub fn is_goal(self) -> bool {
        !matches!(self, DomainRole::Coverage | DomainRole::Comparisons | DomainRole::Errors)
    }
}

/// A cost that a map counts. The search for growth reads these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Counter {
    /// The times that each edge was taken.
    Edges,
    /// The bytes that each call into libc scanned.
    Scanned,
    /// The cost of the whole run in edges, as one key with no site.
    WholeRun,
    /// The most bytes that were live on the heap at once.
    Heap,
    /// The most bytes of stack in use.
    Stack,
    /// The bytes that each site asked the heap for. It says where the heap went, but not how much was live.
    Requested,
    /// Any other cost that the target has declared. It has the number of its map in `Keys::maps`, and its values are in
    /// a unit that only the user knows.
    Declared(usize),
}

/// All that a target has declared of one map.
pub struct MapShape<'a> {
    /// Its declaration.
    pub spec: &'a MapSpec,
    /// Its `DSF_COST`, if it has one.
    pub cost: Option<&'a DeclaredCost>,
    /// The kinds of site that its keys are at. A map with integer keys has none.
    pub site_kinds: &'a BTreeSet<String>,
}

/// The cost that a map counts.
#[derive(Clone, Debug, PartialEq)]
pub struct MapCost {
    /// The name that findings give it.
    pub resource: String,
    /// How its values are to be read.
    pub counter: Counter,
}

/// The functions that give each domain and map its role, as a target declares them.
#[derive(Clone, Copy)]
pub struct Roles {
    /// Gives the role of the domain with a name.
    pub of_domain: fn(&str) -> DomainRole,
    /// Given all maps and the number of one, gives the cost that it counts, if it counts one.
    pub of_map: fn(&[MapShape], usize) -> Option<MapCost>,
}
