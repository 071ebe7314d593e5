//! Implements IJON's annotations for `<wayfuzz/ijon.h>`, as maps of the domain `annotations`.
//!
//! IJON mixes its state into the hash of every edge. Our edges are not hashed. So when the state
//! changes, we compare the coverage cells with a snapshot to find the edges that were taken since
//! the last change, and record each of them together with the old state.

use crate::maps::Map;
use crate::shared::{Bytes, Shared};
use crate::support::zeroed_pages;
use crate::sync::{AtomicRef, leak};
use crate::{link, map_abi, run, run_state, stack, units};
use core::ffi::{CStr, c_int};
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use wayfuzz_protocol::kernel::{BLOCK, Block};
use wayfuzz_protocol::reducer::Reducer;
use wayfuzz_protocol::unit::PAGE;

/// The number of keys in `ijon_marks`.
const MARK_KEYS: u64 = 1 << 16;
/// The number of keys in each of `ijon_max` and `ijon_min`.
const EXTREME_KEYS: u64 = 1 << 12;
/// The most edges that the snapshot has room for. Only the pages in use take memory.
const MAX_EDGES: usize = 64 << 20;
/// How many frames `ijon_hashstack` looks at.
const HASHED_FRAMES: usize = 16;
/// A prime near 2^32 divided by the golden ratio.
const HASH_MULTIPLIER: u32 = 0x9e37_79b1;

/// The values of the header's `wayfuzz_ijon_action`. Any other turns feedback on or off.
mod action {
    use core::ffi::c_int;

    pub const SET: c_int = 0;
    pub const INC: c_int = 1;
    pub const MAX: c_int = 2;
    pub const MIN: c_int = 3;
    pub const XOR_STATE: c_int = 4;
    pub const PUSH_STATE: c_int = 5;
    pub const RESET_STATE: c_int = 6;
}

/// The memory of IJON's annotations, which only a target that uses them gets.
struct Ijon {
    marks: &'static Map,
    maxima: &'static Map,
    minima: &'static Map,
    /// The coverage cells as they were at the last change of state.
    snapshot: &'static [Shared<Block>],
}

static IJON: AtomicRef<Ijon> = AtomicRef::empty();
/// Whether the snapshot was taken in this run.
static HAS_SNAPSHOT: AtomicBool = AtomicBool::new(false);
static STATE: AtomicU32 = AtomicU32::new(0);
/// The last four bytes given to `ijon_push_state`, which are mixed into `STATE`.
static PUSHED_BYTES: AtomicU32 = AtomicU32::new(0);
static IS_FEEDBACK_OFF: AtomicBool = AtomicBool::new(false);

/// Declares IJON's maps. A constructor calls it in each file that uses an annotation.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_ijon_start() {
    if IJON.get().is_some() || link::get().is_none() {
        return;
    }
    let declare = |name: &CStr, keys, reducer: Reducer, bits| {
        // SAFETY: the name comes from a `CStr`.
        unsafe { map_abi::wayfuzz_map_new(name.as_ptr(), keys, reducer as c_int, 0, bits) }
    };
    IJON.set(leak(Ijon {
        marks: declare(c"ijon_marks", MARK_KEYS, Reducer::LogBucket, 8),
        maxima: declare(c"ijon_max", EXTREME_KEYS, Reducer::Max, 64),
        minima: declare(c"ijon_min", EXTREME_KEYS, Reducer::Min, 64),
        snapshot: zeroed_pages(MAX_EDGES, libc::MAP_PRIVATE).cast(),
    }));
    stack::load_unwinder();
    run::wayfuzz_on_run_start(start_run);
    run::wayfuzz_on_run_end(end_run);
}

extern "C" fn start_run() {
    HAS_SNAPSHOT.store(false, Relaxed);
    STATE.store(0, Relaxed);
    PUSHED_BYTES.store(0, Relaxed);
    IS_FEEDBACK_OFF.store(false, Relaxed);
}

extern "C" fn end_run() {
    if let Some(ijon) = IJON.get()
        && (STATE.load(Relaxed) != 0 || IS_FEEDBACK_OFF.load(Relaxed))
    {
        ijon.record_edges();
    }
}

/// Carries out one annotation. `action` is a `wayfuzz_ijon_action`.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_ijon_act(action: c_int, key: u32, value: u64) {
    let Some(ijon) = IJON.get() else { return };
    if !run_state::is_running() {
        return;
    }
    let state = STATE.load(Relaxed);
    let pushed = PUSHED_BYTES.load(Relaxed);
    match action {
        action::SET => map_abi::wayfuzz_map_bit(ijon.marks, (key ^ state).into(), 1),
        action::INC => map_abi::wayfuzz_map_inc(ijon.marks, (key ^ state).into(), 1),
        action::MAX => map_abi::wayfuzz_map_max(ijon.maxima, key.into(), value),
        action::MIN => map_abi::wayfuzz_map_min(ijon.minima, key.into(), value),
        action::XOR_STATE => ijon.change_state(state ^ key, pushed),
        action::PUSH_STATE => {
            let new_pushed = pushed << 8 | key & 0xff;
            ijon.change_state(state ^ pushed ^ new_pushed, new_pushed);
        }
        action::RESET_STATE => ijon.change_state(0, 0),
        _ => {
            ijon.record_edges();
            IS_FEEDBACK_OFF.store(key == 0, Relaxed);
        }
    }
}

impl Ijon {
    fn change_state(&self, state: u32, pushed_bytes: u32) {
        self.record_edges();
        STATE.store(state, Relaxed);
        PUSHED_BYTES.store(pushed_bytes, Relaxed);
    }

    /// Records the edges taken since the snapshot under the current state, or undoes them if
    /// feedback is off. It then brings the snapshot up to date.
    fn record_edges(&self) {
        let has_snapshot = HAS_SNAPSHOT.load(Relaxed);
        let is_feedback_off = IS_FEEDBACK_OFF.load(Relaxed);
        let state = STATE.load(Relaxed);
        let arrays = units::all().flat_map(|unit| &unit.cell_arrays);
        let coverage = arrays.filter(|array| array.map.spec.domain == "coverage");
        let blocks = coverage.flat_map(|array| array.cells.cast::<Block>());
        for (index, (cells, snapshot)) in blocks.zip(self.snapshot).enumerate() {
            let now = cells.get();
            let before = snapshot.get();
            if now == before {
                continue;
            }
            if has_snapshot && is_feedback_off {
                cells.set(before);
                continue;
            }
            if has_snapshot && state != 0 {
                for edge in (0..BLOCK).filter(|&edge| now.bytes[edge] > before.bytes[edge]) {
                    let pair = ((index * BLOCK + edge) as u64) << 32 | u64::from(state);
                    map_abi::wayfuzz_map_bit(self.marks, xxhash_rust::xxh3::xxh3_64(&pair.to_le_bytes()), 1);
                }
            }
            snapshot.set(now);
        }
        HAS_SNAPSHOT.store(true, Relaxed);
    }
}

/// Implements `ijon_hashstack`.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_ijon_hash_stack() -> u32 {
    let mut frames = [core::ptr::null_mut(); HASHED_FRAMES];
    // SAFETY: `frames` has room for `HASHED_FRAMES` addresses.
    unsafe { libc::backtrace(frames.as_mut_ptr(), HASHED_FRAMES as c_int) };
    // An address's offset in its page is the same wherever the program was loaded.
    let offsets = frames.iter().map(|frame| (frame.addr() % PAGE) as u32);
    offsets.fold(0, |hash, offset| (hash ^ offset).wrapping_mul(HASH_MULTIPLIER))
}
