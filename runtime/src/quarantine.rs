//! Tells the engine when a run frees too much for the short quarantine that it has given ASan.
//!
//! ASan sees a use after free only while the block is in its quarantine. The usual one is so large that a process
//! spends much of its life on new pages. A short one sees the same in any run that does not fill it.

use crate::channel::{has_engine_flag, set_runner_flag};
use core::sync::atomic::{AtomicI64, Ordering::Relaxed};
use wayfuzz_protocol::channel::{SHORT_QUARANTINE_MB, engine_flag, runner_flag};

/// What a run may free. ASan empties its quarantine in batches, so not all of it can be counted on.
const SAFE_BYTES: i64 = (SHORT_QUARANTINE_MB as i64) << 19;

/// What the current run may still free. Threads may lose an update, for which the other half of the quarantine allows.
static BYTES_LEFT: AtomicI64 = AtomicI64::new(i64::MAX);

/// Tells the engine that this process would notice.
pub fn offer() {
    set_runner_flag(runner_flag::WATCHES_QUARANTINE);
}

pub fn start_run() {
    if has_engine_flag(engine_flag::HAS_SHORT_QUARANTINE) {
        BYTES_LEFT.store(SAFE_BYTES, Relaxed);
    }
}

#[inline(always)]
pub fn count_freed(bytes: u64) {
    BYTES_LEFT.store(BYTES_LEFT.load(Relaxed).saturating_sub_unsigned(bytes), Relaxed);
    if is_outgrown() {
        set_runner_flag(runner_flag::HAS_OUTGROWN_QUARANTINE);
    }
}

/// Whether the run has freed too much, so that the process is to be replaced.
#[inline(always)]
pub fn is_outgrown() -> bool {
    BYTES_LEFT.load(Relaxed) < 0
}
