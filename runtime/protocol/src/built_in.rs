//! The maps of the built-in domains, for targets that have no C++ domain compiled in: a harness in Python, and a
//! program with no source. The declarations are those of `domains/`, so the keys of instrumented code can join them.

use crate::reducer::Reducer::{self, LogBucket, Max, Min};
use core::ffi::CStr;

/// The number of keys by which a domain asks for a key for each site: `DSF_PER_SITE`.
pub const PER_SITE: u64 = u64::MAX;
const MOST_AIMS: u64 = 256;

/// The declaration of a map.
pub struct MapDeclaration {
    pub domain: &'static CStr,
    pub name: &'static CStr,
    pub keys: u64,
    pub reducer: Reducer,
    /// The size of a value.
    pub bytes: usize,
    /// The name of its cost, or an empty one.
    pub cost: &'static CStr,
}

impl MapDeclaration {
    /// Whether its domain is coverage, or has one of these names.
    pub fn is_among(&self, domains: &[alloc::string::String]) -> bool {
        self.domain == EDGES.domain || domains.iter().any(|name| name.as_bytes() == self.domain.to_bytes())
    }

    /// Whether its domain has a hook on edges, which a cost has to say.
    pub fn has_edge_hook(&self) -> bool {
        self.domain != PEAK_LIVE.domain
    }
}

const fn by_site(
    domain: &'static CStr,
    name: &'static CStr,
    reducer: Reducer,
    bytes: usize,
) -> MapDeclaration {
    MapDeclaration { domain, name, keys: PER_SITE, reducer, bytes, cost: c"" }
}

const fn cost(domain: &'static CStr, name: &'static CStr, keys: u64, cost: &'static CStr) -> MapDeclaration {
    MapDeclaration { keys, cost, ..by_site(domain, name, Max, 8) }
}

pub const EDGES: MapDeclaration = by_site(c"coverage", c"edges", LogBucket, 1);
pub const INTEGER_BITS: MapDeclaration = by_site(c"cmp", c"integer_bits", Max, 1);
pub const STRING_BITS: MapDeclaration = by_site(c"cmp", c"string_bits", Max, 2);
pub const FLOAT_CLOSENESS: MapDeclaration = by_site(c"cmp", c"float_closeness", Max, 2);
/// Which parts of each regular expression a match has got to.
pub const REGEX_STEPS: MapDeclaration = by_site(c"cmp", c"regex_steps", Max, 1);
pub const TIMES_TAKEN: MapDeclaration =
    MapDeclaration { bytes: 4, ..cost(c"perf", c"times_taken", PER_SITE, c"time") };
pub const BYTES_SCANNED: MapDeclaration = cost(c"perf", c"bytes_scanned", PER_SITE, c"time");
pub const STACK_BYTES: MapDeclaration = cost(c"perf", c"stack_bytes", 1, c"stack");
/// A cost that nothing writes. The search for growth then finds all of a run's time unseen, and goes by the clock.
pub const UNCOUNTED_TIME: MapDeclaration = cost(c"perf", c"time", 1, c"time");
pub const WHOLE_COST: MapDeclaration = cost(c"slow", c"cost", 1, c"time");
pub const LARGEST_REQUEST: MapDeclaration = by_site(c"mem", c"largest_request", Max, 8);
pub const TOTAL_REQUESTED: MapDeclaration = cost(c"mem", c"total_requested", PER_SITE, c"memory");
pub const PEAK_LIVE: MapDeclaration = cost(c"mem", c"peak_live", 1, c"memory");
pub const VALID_EDGES: MapDeclaration = by_site(c"valid", c"edges", LogBucket, 1);
pub const DIFF_EDGES: MapDeclaration = by_site(c"diff", c"edges", LogBucket, 1);
pub const DISTANCE: MapDeclaration =
    MapDeclaration { keys: MOST_AIMS, ..by_site(c"near", c"distance", Min, 1) };
