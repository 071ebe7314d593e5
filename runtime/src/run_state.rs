//! Whether a run is in progress. Signal handlers and heap tracking ignore what happens between runs.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_RUNNING: AtomicBool = AtomicBool::new(false);
static IS_MUTATING: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn is_running() -> bool {
    IS_RUNNING.load(Relaxed)
}

#[inline(always)]
pub fn set_running(is_running: bool) {
    IS_RUNNING.store(is_running, Relaxed);
}

/// Whether the engine is waiting for a custom mutator's mutants.
pub fn is_mutating() -> bool {
    IS_MUTATING.load(Relaxed)
}

pub fn set_mutating(is_mutating: bool) {
    IS_MUTATING.store(is_mutating, Relaxed);
}

/// Whether the target is working on an input, so that its death would be a finding.
pub fn has_input() -> bool {
    is_running() || is_mutating()
}
