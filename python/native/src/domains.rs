//! The built-in domains, for Python. Their maps have the declarations of those in `domains/`, so the keys of a C
//! extension join them.

use crate::cpython::PyThreadState_Get;
use crate::object::{Global, global};
use crate::runtime::*;
use std::ffi::CStr;
use wayfuzz_protocol::reducer::Reducer::{self, LogBucket, Max, Min};

/// The bytes of stack that a frame of Python counts for.
const BYTES_PER_FRAME: u64 = 128;
/// libc handles about this many bytes in the time that an edge takes.
const BYTES_PER_EDGE: u64 = 16;
const MOST_AIMS: u64 = 256;
/// The distance of an edge that is near no aim.
const FAR: u8 = 255;

/// The declaration of a map.
pub struct MapDeclaration {
    pub domain: &'static CStr,
    pub name: &'static CStr,
    keys: u64,
    reducer: Reducer,
    pub bytes: usize,
    /// The name of its cost, or an empty one.
    cost: &'static CStr,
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
const STACK_BYTES: MapDeclaration = cost(c"perf", c"stack_bytes", 1, c"stack");
const WHOLE_COST: MapDeclaration = cost(c"slow", c"cost", 1, c"time");
pub const LARGEST_REQUEST: MapDeclaration = by_site(c"mem", c"largest_request", Max, 8);
pub const TOTAL_REQUESTED: MapDeclaration = cost(c"mem", c"total_requested", PER_SITE, c"memory");
const PEAK_LIVE: MapDeclaration = cost(c"mem", c"peak_live", 1, c"memory");
pub const VALID_EDGES: MapDeclaration = by_site(c"valid", c"edges", LogBucket, 1);
pub const DIFF_EDGES: MapDeclaration = by_site(c"diff", c"edges", LogBucket, 1);
pub const DISTANCE: MapDeclaration =
    MapDeclaration { keys: MOST_AIMS, ..by_site(c"near", c"distance", Min, 1) };

/// The names of the domains that are on, beside coverage.
static CHOSEN: Global<&[String]> = global(&[]);
/// The maps that are written as a run ends.
static STACK_MAP: Global<Option<Map>> = global(None);
static WHOLE_COST_MAP: Global<Option<Map>> = global(None);
static PEAK_MAP: Global<Option<Map>> = global(None);
static VALID_MAP: Global<Option<Map>> = global(None);
static DISTANCE_MAP: Global<Option<Map>> = global(None);

/// Where a thread's state has the number of frames that it may still enter.
pub static DEPTH_OFFSET: Global<Option<usize>> = global(None);

// What the current run has done.
pub static STEPS: Global<u64> = global(0);
pub static SCANNED: Global<u64> = global(0);
pub static PEAK: Global<u64> = global(0);
pub static HAS_REACHED_CHANGE: Global<bool> = global(false);
static FRAMES_LEFT_AT_START: Global<i32> = global(0);
static FEWEST_FRAMES_LEFT: Global<i32> = global(0);

impl MapDeclaration {
    pub fn is_on(&self) -> bool {
        self.domain == EDGES.domain
            || CHOSEN.get().iter().any(|name| name.as_bytes() == self.domain.to_bytes())
    }

    fn declare(&self) -> Option<Map> {
        if !self.is_on() {
            return None;
        }
        let (domain, name, bits) = (self.domain.as_ptr(), self.name.as_ptr(), 8 * self.bytes as i32);
        // SAFETY: all three names are C strings.
        unsafe {
            let map = wayfuzz_domain_map_new(domain, name, self.keys, self.reducer as i32, 0, bits, None);
            if !self.cost.is_empty() {
                wayfuzz_domain_map_cost(map, self.cost.as_ptr(), self.domain != PEAK_LIVE.domain);
            }
            Some(map)
        }
    }
}

/// Declares coverage and the domains with these names. Other names may be those of an extension's domains.
pub fn declare(names: Vec<String>) {
    CHOSEN.set(names.leak());
    let comparisons = [INTEGER_BITS, STRING_BITS, FLOAT_CLOSENESS, REGEX_STEPS];
    let others = [EDGES, TIMES_TAKEN, BYTES_SCANNED, LARGEST_REQUEST, TOTAL_REQUESTED, DIFF_EDGES];
    others.iter().chain(&comparisons).for_each(|map| _ = map.declare());
    STACK_MAP.set(STACK_BYTES.declare());
    WHOLE_COST_MAP.set(WHOLE_COST.declare());
    PEAK_MAP.set(PEAK_LIVE.declare());
    VALID_MAP.set(VALID_EDGES.declare());
    DISTANCE_MAP.set(DISTANCE.declare());
}

/// Whether any domain but coverage has work to do at an edge.
pub fn watch_edges() -> bool {
    [TIMES_TAKEN, WHOLE_COST, PEAK_LIVE, VALID_EDGES, DIFF_EDGES, DISTANCE].iter().any(MapDeclaration::is_on)
}

/// Whether any domain has work to do in a regular expression.
pub fn watch_regexes() -> bool {
    [TIMES_TAKEN, WHOLE_COST, REGEX_STEPS].iter().any(MapDeclaration::is_on)
}

fn frames_left() -> i32 {
    // SAFETY: the package has found an `int` at that offset.
    DEPTH_OFFSET.get().map_or(0, |offset| unsafe { PyThreadState_Get().add(offset).cast::<i32>().read() })
}

/// Notes how deep the stack is, as a function is entered.
pub fn note_depth() {
    FEWEST_FRAMES_LEFT.set(FEWEST_FRAMES_LEFT.get().min(frames_left()));
}

/// Notes an edge's aim and distance, as the engine has stored them.
pub fn note_distance(stored: u16) {
    let [distance, aim] = (stored ^ u16::from(FAR)).to_le_bytes();
    if let Some(map) = DISTANCE_MAP.get().filter(|_| distance != FAR) {
        wayfuzz_map_min(map, aim.into(), distance.into());
    }
}

pub fn start_run() {
    [&STEPS, &SCANNED, &PEAK].into_iter().for_each(|count| count.set(0));
    HAS_REACHED_CHANGE.set(false);
    FRAMES_LEFT_AT_START.set(frames_left());
    FEWEST_FRAMES_LEFT.set(FRAMES_LEFT_AT_START.get());
}

/// Writes what is known only now. An extension's hooks have run before it, so it adds to what they have set.
pub extern "C" fn end_run() {
    let depth = u64::from(FRAMES_LEFT_AT_START.get().abs_diff(FEWEST_FRAMES_LEFT.get()));
    STACK_MAP.get().inspect(|&map| wayfuzz_map_inc(map, 0, depth * BYTES_PER_FRAME));
    WHOLE_COST_MAP
        .get()
        .inspect(|&map| wayfuzz_map_inc(map, 0, STEPS.get() + SCANNED.get() / BYTES_PER_EDGE));
    PEAK_MAP.get().inspect(|&map| wayfuzz_map_max(map, 0, PEAK.get()));
    if let Some(map) = VALID_MAP.get().filter(|_| wayfuzz_run_valid() == 0) {
        wayfuzz_map_discard(map);
    }
}
