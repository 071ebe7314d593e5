//! What a domain or a map means to the search. The engine asks for roles, and never for names.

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
}

impl Counter {
    /// The number of variants, for arrays with an element for each.
    pub const COUNT: usize = Counter::Requested as usize + 1;
}

/// The functions that give each domain and map its role, as a target declares them.
#[derive(Clone, Copy)]
pub struct Roles {
    /// Gives the role of the domain with a name.
    pub of_domain: fn(&str) -> DomainRole,
    /// Gives the cost that a map counts, if it counts one.
    pub of_map: fn(&MapSpec) -> Option<Counter>,
}
