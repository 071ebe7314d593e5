//! Whether a run is in progress. Signal handlers and heap tracking ignore what happens between runs.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_RUNNING: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn is_running() -> bool {
    IS_RUNNING.load(Relaxed)
}

#[inline(always)]
pub fn set_running(is_running: bool) {
    IS_RUNNING.store(is_running, Relaxed);
}
