//! The domain `mem` for a program with no source. A request's site is the call in a probed module that led to it.

use super::module::{MODULES, Module};
use crate::maps::Map;
use crate::sync::AtomicRef;
use crate::{heap, map_abi};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wayfuzz_protocol::unit::PAGE;

/// `operator new`, `strdup` and the like have frames of at most this many words between the call and the allocator.
const SEARCHED_WORDS: usize = 16;

static PEAK_LIVE: AtomicRef<Map> = AtomicRef::empty();
/// Each run is forked, so it starts at zero.
static LIVE_BYTES: AtomicU64 = AtomicU64::new(0);

pub fn start_counting(peak_live: &'static Map) {
    PEAK_LIVE.set(peak_live);
    heap::wayfuzz_on_free(on_free);
}

extern "C" fn on_free(bytes: u64) {
    LIVE_BYTES.fetch_sub(bytes, Relaxed);
}

/// Counts a request. binary.c calls it, with the place on the stack of the allocator's return address.
///
/// # Safety
/// `return_slot` must be on the caller's stack.
#[unsafe(no_mangle)]
unsafe extern "C" fn wayfuzz_count_request(bytes: u64, return_slot: *const usize) {
    let Some(peak_live) = PEAK_LIVE.get().filter(|_| crate::run_state::is_running()) else { return };
    map_abi::wayfuzz_map_max(peak_live, 0, LIVE_BYTES.fetch_add(bytes, Relaxed).wrapping_add(bytes));
    let words = SEARCHED_WORDS.min((PAGE - return_slot.addr() % PAGE) / size_of::<usize>());
    let site_of = |word: usize| {
        let (module, offset) = Module::at(word)?;
        Some((module, module.calls.binary_search(&offset).ok()?))
    };
    // SAFETY: the words are in the page of the caller's slot.
    let site = (0..words).find_map(|index| site_of(unsafe { return_slot.add(index).read_volatile() }));
    let elsewhere = || MODULES.iter().next().map(|program| (program, program.calls.len()));
    if let Some((module, site)) = site.or_else(elsewhere)
        && let (Some(largest), Some(total)) =
            (module.largest_request.get(site), module.total_requested.get(site))
    {
        largest.set(largest.get().max(bytes));
        total.set(total.get().saturating_add(bytes));
    }
}
