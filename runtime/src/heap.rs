//! The run's accounts with the heap. heap.c reports each request, grant and release here.

use crate::link::channel;
use crate::support::Global;
use crate::{blocks, run, stack};
use alloc::vec::Vec;
use core::sync::atomic::{AtomicI64, Ordering::Relaxed};

type Hooks = Global<Vec<extern "C" fn(bytes: u64)>>;

static ALLOC_HOOKS: Hooks = Global::new(Vec::new());
static FREE_HOOKS: Hooks = Global::new(Vec::new());
/// For all that is live, and for one request.
static LIMITS: Global<(u64, u64)> = Global::new((u64::MAX, u64::MAX));
/// Granted less released, in this run. What earlier runs leaked is not this input's fault.
static LIVE: AtomicI64 = AtomicI64::new(0);
static LEAKED: Global<i64> = Global::new(0);

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_on_alloc(hook: extern "C" fn(u64)) {
    ALLOC_HOOKS.get().push(hook);
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_on_free(hook: extern "C" fn(u64)) {
    FREE_HOOKS.get().push(hook);
}

pub fn set_limits(in_all: u64, at_once: u64) {
    *LIMITS.get() = (in_all, at_once);
}

pub fn has_kept_memory() -> bool {
    LIVE.load(Relaxed) > 0
}

#[inline(always)]
pub fn start_run() {
    *LEAKED.get() += LIVE.load(Relaxed);
    LIVE.store(0, Relaxed);
    blocks::forget_all();
}

pub fn is_bloated() -> bool {
    const TOLERATED: i64 = 256 << 20;
    *LEAKED.get() + LIVE.load(Relaxed) > TOLERATED
}

#[inline(always)]
fn add_live(bytes: i64) {
    if crate::support::has_threads() {
        LIVE.fetch_add(bytes, Relaxed);
    } else {
        LIVE.store(LIVE.load(Relaxed) + bytes, Relaxed);
    }
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_heap_is_watched() -> bool {
    run::is_running()
}

/// Returns whether the request is within the memory limit.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_heap_request(bytes: u64) -> bool {
    ALLOC_HOOKS.get().iter().for_each(|hook| hook(bytes));
    let total = bytes.saturating_add(LIVE.load(Relaxed).max(0) as u64);
    let (in_all, at_once) = *LIMITS.get();
    // Whoever allows one request more than the total knows that its pages will not all be written.
    if bytes > at_once || (total > in_all && at_once <= in_all) {
        let in_sum = bytes <= at_once;
        record_refusal(if in_sum { total } else { bytes }, in_sum);
        return false;
    }
    true
}

#[cold]
fn record_refusal(bytes: u64, in_sum: bool) {
    if channel().progress.refused_bytes.fetch_max(bytes, Relaxed) < bytes {
        channel().progress.refused_in_sum.store(in_sum.into(), Relaxed);
        stack::capture(&mut channel().refused_stack, None);
    }
}

/// Follows every request. `block` is zero if it failed, and `usable` is what the allocator set aside.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_heap_grant(block: usize, bytes: u64, usable: u64) {
    add_live(usable as i64);
    if FREE_HOOKS.get().is_empty() {
        return;
    }
    if block == 0 {
        FREE_HOOKS.get().iter().for_each(|hook| hook(bytes));
    } else {
        blocks::insert(block, bytes);
    }
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_heap_release(block: usize, usable: u64) {
    add_live(-(usable as i64));
    if let Some(bytes) = blocks::remove(block) {
        FREE_HOOKS.get().iter().for_each(|hook| hook(bytes));
    }
}
