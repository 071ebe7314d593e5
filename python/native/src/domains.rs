//! The built-in domains, for Python.

use crate::cpython::PyThreadState_Get;
use crate::object::{Global, global};
use crate::runtime::*;
use wayfuzz_protocol::built_in::*;

/// The bytes of stack that a frame of Python counts for.
const BYTES_PER_FRAME: u64 = 128;
/// libc handles about this many bytes in the time that an edge takes.
const BYTES_PER_EDGE: u64 = 16;
/// The distance of an edge that is near no aim.
const FAR: u8 = 255;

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

/// Whether a map's domain is on.
pub fn is_on(map: &MapDeclaration) -> bool {
    map.is_among(CHOSEN.get())
}

fn declare_if_on(map: &MapDeclaration) -> Option<Map> {
    if !is_on(map) {
        return None;
    }
    let (domain, name, bits) = (map.domain.as_ptr(), map.name.as_ptr(), 8 * map.bytes as i32);
    // SAFETY: all three names are C strings.
    unsafe {
        let declared = wayfuzz_domain_map_new(domain, name, map.keys, map.reducer as i32, 0, bits, None);
        if !map.cost.is_empty() {
            wayfuzz_domain_map_cost(declared, map.cost.as_ptr(), map.has_edge_hook());
        }
        Some(declared)
    }
}

/// Declares coverage and the domains with these names. Other names may be those of an extension's domains.
pub fn declare(names: Vec<String>) {
    CHOSEN.set(names.leak());
    let comparisons = [INTEGER_BITS, STRING_BITS, FLOAT_CLOSENESS, REGEX_STEPS];
    let others = [EDGES, TIMES_TAKEN, BYTES_SCANNED, LARGEST_REQUEST, TOTAL_REQUESTED, DIFF_EDGES];
    others.iter().chain(&comparisons).for_each(|map| _ = declare_if_on(map));
    STACK_MAP.set(declare_if_on(&STACK_BYTES));
    WHOLE_COST_MAP.set(declare_if_on(&WHOLE_COST));
    PEAK_MAP.set(declare_if_on(&PEAK_LIVE));
    VALID_MAP.set(declare_if_on(&VALID_EDGES));
    DISTANCE_MAP.set(declare_if_on(&DISTANCE));
}

/// Whether any domain but coverage has work to do at an edge.
pub fn watch_edges() -> bool {
    [TIMES_TAKEN, WHOLE_COST, PEAK_LIVE, VALID_EDGES, DIFF_EDGES, DISTANCE].iter().any(is_on)
}

/// Whether any domain has work to do in a regular expression.
pub fn watch_regexes() -> bool {
    [TIMES_TAKEN, WHOLE_COST, REGEX_STEPS].iter().any(is_on)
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
