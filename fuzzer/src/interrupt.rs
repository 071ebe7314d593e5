//! Ctrl-C and SIGTERM.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Set by a signal, and by a search that is over.
pub static STOP: AtomicBool = AtomicBool::new(false);

/// Set by a signal alone. Whoever sent it may not wait for long.
pub static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn stop_on_signals() {
    // It fails only if this has been called before.
    let _ = ctrlc::set_handler(|| [&IS_INTERRUPTED, &STOP].iter().for_each(|flag| flag.store(true, Relaxed)));
}
