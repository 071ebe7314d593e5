//! Tracks a run's use of the heap, enforces the memory limits, and calls the domains' heap hooks.
//! heap.c calls in here before and after each allocation, and at each `free`.

use crate::channel::{channel, progress};
use crate::shared::field;
use crate::support::has_threads;
use crate::sync::AppendOnly;
use crate::{death, heap_blocks, quarantine, run_state, stack};
use core::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};
use wayfuzz_protocol::message::Checks;

/// A process whose runs have leaked more than this in all is replaced.
const MAX_LEAKED_BYTES: i64 = 256 << 20;
/// A run that keeps this much is taken to have built a table on its first use, which a new process would only build
/// again. That holds for so many runs of a process, and until they have together kept what one run may allocate.
const SMALLEST_TABLE_BYTES: i64 = 4 << 20;
const MOST_TABLES: u64 = 16;
/// No sanitizer's allocator grants a larger request.
const LARGEST_SANITIZER_BLOCK: u64 = 1 << 40;

unsafe extern "C" {
    pub safe fn wayfuzz_has_sanitizer_heap() -> bool;
}

type Hook = extern "C" fn(bytes: u64);

static ALLOC_HOOKS: AppendOnly<Hook> = AppendOnly::new();
static FREE_HOOKS: AppendOnly<Hook> = AppendOnly::new();
static NEW_BLOCK_HOOKS: AppendOnly<extern "C" fn(address: usize, bytes: u64)> = AppendOnly::new();
static FREE_BLOCK_HOOKS: AppendOnly<extern "C" fn(address: usize)> = AppendOnly::new();
/// The most bytes that a run may have allocated at one time.
static TOTAL_LIMIT: AtomicU64 = AtomicU64::new(u64::MAX);
/// The most bytes that a run may ask for in one request.
static REQUEST_LIMIT: AtomicU64 = AtomicU64::new(u64::MAX);
static ACTS_AS_LIBFUZZER: AtomicBool = AtomicBool::new(false);
/// The bytes allocated less those freed, in this run. What earlier runs leaked is not this input's fault.
static LIVE_BYTES: AtomicI64 = AtomicI64::new(0);
/// The sum of `LIVE_BYTES` over the earlier runs of this process, but for those that built tables.
static LEAKED_BYTES: AtomicI64 = AtomicI64::new(0);
/// How many runs have built tables, and how many bytes they kept.
static TABLES: AtomicU64 = AtomicU64::new(0);
static TABLE_BYTES: AtomicU64 = AtomicU64::new(0);

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_on_alloc(hook: Hook) {
    ALLOC_HOOKS.push(hook);
}

#[unsafe(no_mangle)]
pub extern "C" fn wayfuzz_on_free(hook: Hook) {
    FREE_HOOKS.push(hook);
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_on_new_block(hook: extern "C" fn(usize, u64)) {
    NEW_BLOCK_HOOKS.push(hook);
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_on_free_block(hook: extern "C" fn(usize)) {
    FREE_BLOCK_HOOKS.push(hook);
}

pub fn set_limits(checks: &Checks) {
    TOTAL_LIMIT.store(checks.memory, Relaxed);
    REQUEST_LIMIT.store(checks.request, Relaxed);
    ACTS_AS_LIBFUZZER.store(checks.acts_as_libfuzzer, Relaxed);
}

/// Whether the last run allocated more than it freed.
pub fn has_kept_memory() -> bool {
    LIVE_BYTES.load(Relaxed) > 0
}

#[inline(always)]
pub fn start_run() {
    count_kept_bytes();
    heap_blocks::clear();
}

/// Whether the process is to be replaced. It is called between runs.
pub fn has_leaked_too_much() -> bool {
    count_kept_bytes();
    LEAKED_BYTES.load(Relaxed) > MAX_LEAKED_BYTES
}

/// Counts what the last run kept as a table, or else as leaked.
#[inline(always)]
fn count_kept_bytes() {
    let kept = LIVE_BYTES.load(Relaxed);
    LIVE_BYTES.store(0, Relaxed);
    if kept < SMALLEST_TABLE_BYTES || !count_as_table(kept as u64) {
        LEAKED_BYTES.store(LEAKED_BYTES.load(Relaxed) + kept, Relaxed);
    }
}

#[cold]
fn count_as_table(bytes: u64) -> bool {
    TABLES.fetch_add(1, Relaxed) < MOST_TABLES
        && TABLE_BYTES.fetch_add(bytes, Relaxed) + bytes <= TOTAL_LIMIT.load(Relaxed)
}

#[inline(always)]
fn add_live_bytes(bytes: i64) {
    if has_threads() {
        LIVE_BYTES.fetch_add(bytes, Relaxed);
    } else {
        // A load and a store are much cheaper than an atomic addition.
        LIVE_BYTES.store(LIVE_BYTES.load(Relaxed) + bytes, Relaxed);
    }
}

/// Whether heap.c is to report what is allocated and freed, which it does only during a run.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_heap_is_watched() -> bool {
    run_state::is_running()
}

/// Takes note of a request before the allocator sees it, and returns whether the limits allow it.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_heap_request(bytes: u64) -> bool {
    ALLOC_HOOKS.iter().for_each(|hook| hook(bytes));
    let total = bytes.saturating_add(LIVE_BYTES.load(Relaxed).max(0) as u64);
    let total_limit = TOTAL_LIMIT.load(Relaxed);
    let request_limit = REQUEST_LIMIT.load(Relaxed);
    // A user who allows one request to be larger than the total knows that not all its pages will be
    // written, so the total is then not checked here.
    if bytes > request_limit || (total > total_limit && request_limit <= total_limit) {
        let is_total = bytes <= request_limit;
        let acts_as_libfuzzer = ACTS_AS_LIBFUZZER.load(Relaxed);
        // libFuzzer never hears of such a request: the sanitizer reports it, or returns null if it is told to.
        if acts_as_libfuzzer && bytes > LARGEST_SANITIZER_BLOCK && wayfuzz_has_sanitizer_heap() {
            return true;
        }
        record_refusal(if is_total { total } else { bytes }, is_total);
        if acts_as_libfuzzer {
            // What the target did with a null pointer would be reported in place of the oom.
            death::fail();
        }
        return false;
    }
    true
}

/// Leaves the run's largest refused request in the channel, with its stack.
#[cold]
fn record_refusal(bytes: u64, is_total: bool) {
    if progress().refused_bytes.fetch_max(bytes, Relaxed) < bytes {
        progress().refused_in_sum.store(is_total.into(), Relaxed);
        stack::capture(field!(channel(), refused_stack), None);
    }
}

/// Takes note of a request's result. `address` is zero if it failed, and `usable` is the size that
/// the allocator set aside.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_heap_grant(address: usize, bytes: u64, usable: u64) {
    add_live_bytes(usable as i64);
    if address != 0 {
        NEW_BLOCK_HOOKS.iter().for_each(|hook| hook(address, bytes));
    }
    if FREE_HOOKS.is_empty() {
        return;
    }
    if address == 0 {
        // The allocation hooks have already counted these bytes.
        FREE_HOOKS.iter().for_each(|hook| hook(bytes));
    } else {
        heap_blocks::insert(address, bytes);
    }
}

/// Takes note of a block that is about to be freed.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_heap_release(address: usize, usable: u64) {
    add_live_bytes(-(usable as i64));
    quarantine::count_freed(usable);
    FREE_BLOCK_HOOKS.iter().for_each(|hook| hook(address));
    if let Some(bytes) = heap_blocks::remove(address) {
        FREE_HOOKS.iter().for_each(|hook| hook(bytes));
    }
}
