//! IJON's annotations, as maps of the domain `annotations`: what `<wayfuzz/ijon.h>` calls.
//!
//! IJON mixes its state into every edge. Ours are not hashed, so when the state changes the edges
//! that were taken since the last change are found by comparison, and noted under the old state.

use crate::maps::{self, Map};
use crate::support::{Global, zeroed_pages};
use crate::units::UNITS;
use crate::{link, run, stack};
use core::ffi::{CStr, c_int};
use wayfuzz_protocol::kernel::{BLOCK, Block};
use wayfuzz_protocol::reducer::Reducer;

const MARKS: u64 = 1 << 16;
const SLOTS: u64 = 1 << 12;
/// Room for 64 million edges. Only the pages in use take memory.
const SNAPSHOT_BLOCKS: usize = 1 << 21;
const STACK_DEPTH: usize = 16;

struct Ijon {
    marks: &'static Map,
    maxima: &'static Map,
    minima: &'static Map,
    /// The coverage cells as they were at the last change, if there was one in this run.
    snapshot: &'static mut [Block],
    has_snapshot: bool,
    state: u32,
    /// The last four bytes pushed, which are part of `state`.
    history: u32,
    is_muted: bool,
}

static IJON: Global<Option<Ijon>> = Global::new(None);

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_ijon_start() {
    if IJON.get().is_some() || link::get().is_none() {
        return;
    }
    let map = |name: &CStr, keys, reducer: Reducer, bits| {
        maps::wayfuzz_map_new(name.as_ptr(), keys, reducer as c_int, 0, bits)
    };
    *IJON.get() = Some(Ijon {
        marks: map(c"ijon_marks", MARKS, Reducer::LogBucket, 8),
        maxima: map(c"ijon_max", SLOTS, Reducer::Max, 64),
        minima: map(c"ijon_min", SLOTS, Reducer::Min, 64),
        // SAFETY: the pages are that large, and never unmapped.
        snapshot: unsafe {
            core::slice::from_raw_parts_mut(zeroed_pages(SNAPSHOT_BLOCKS * BLOCK).cast(), SNAPSHOT_BLOCKS)
        },
        has_snapshot: false,
        state: 0,
        history: 0,
        is_muted: false,
    });
    stack::load_unwinder();
    run::wayfuzz_on_run_start(start_run);
    run::wayfuzz_on_run_end(end_run);
}

extern "C" fn start_run() {
    if let Some(ijon) = IJON.get() {
        (ijon.has_snapshot, ijon.state, ijon.history, ijon.is_muted) = (false, 0, 0, false);
    }
}

extern "C" fn end_run() {
    if let Some(ijon) = IJON.get().as_mut().filter(|ijon| ijon.state != 0 || ijon.is_muted) {
        ijon.settle_edges();
    }
}

/// `action` is a `wayfuzz_ijon_action`.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_ijon_act(action: c_int, key: u32, value: u64) {
    let Some(ijon) = IJON.get().as_mut().filter(|_| run::is_running()) else { return };
    let mark = u64::from(key ^ ijon.state);
    match action {
        0 => maps::wayfuzz_map_bit(ijon.marks, mark, 1),
        1 => maps::wayfuzz_map_inc(ijon.marks, mark, 1),
        2 => maps::wayfuzz_map_max(ijon.maxima, key.into(), value),
        3 => maps::wayfuzz_map_min(ijon.minima, key.into(), value),
        4 => ijon.change(ijon.state ^ key, ijon.history),
        5 => {
            let history = ijon.history << 8 | key & 0xff;
            ijon.change(ijon.state ^ ijon.history ^ history, history);
        }
        6 => ijon.change(0, 0),
        _ => {
            ijon.settle_edges();
            ijon.is_muted = key == 0;
        }
    }
}

impl Ijon {
    fn change(&mut self, state: u32, history: u32) {
        self.settle_edges();
        (self.state, self.history) = (state, history);
    }

    /// Notes the edges since the last change under the state, or forgets them if feedback is off.
    fn settle_edges(&mut self) {
        let spans = UNITS.get().array_spans.iter().filter(|span| span.map.spec.domain == "coverage");
        // SAFETY: a span covers mapped cells.
        let blocks = spans
            .flat_map(|span| unsafe { core::slice::from_raw_parts_mut(span.cells, span.blocks as usize) });
        for (index, (cells, before)) in blocks.zip(self.snapshot.iter_mut()).enumerate() {
            if cells == before {
                continue;
            }
            if self.has_snapshot && self.is_muted {
                *cells = *before;
            } else if self.has_snapshot && self.state != 0 {
                for edge in (0..BLOCK).filter(|&edge| cells.0[edge] > before.0[edge]) {
                    let pair = ((index * BLOCK + edge) as u64) << 32 | u64::from(self.state);
                    maps::wayfuzz_map_bit(self.marks, xxhash_rust::xxh3::xxh3_64(&pair.to_le_bytes()), 1);
                }
            }
            *before = *cells;
        }
        self.has_snapshot = true;
    }
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_ijon_hash_stack() -> u32 {
    let mut frames = [core::ptr::null_mut(); STACK_DEPTH];
    // SAFETY: the buffer has room for that many frames.
    unsafe { libc::backtrace(frames.as_mut_ptr(), STACK_DEPTH as c_int) };
    // A page's offset is the same wherever the program was loaded.
    frames.iter().fold(0u32, |hash, frame| (hash ^ frame.addr() as u32 & 0xfff).wrapping_mul(0x9e37_79b1))
}
