//! The flags that end a search: its own, and the one that Ctrl-C sets for the whole program.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Stops every search in this program. A handler of Ctrl-C or SIGTERM calls it.
pub fn interrupt() {
    IS_INTERRUPTED.store(true, Relaxed);
}

/// Whether `interrupt` has been called. Whoever sent the signal may not wait for long.
pub fn is_interrupted() -> bool {
    IS_INTERRUPTED.load(Relaxed)
}

/// A flag that tells the executors of one search to give up. Its clones are the same flag.
#[derive(Clone, Default)]
pub struct Stop {
    is_set: Arc<AtomicBool>,
    ignores_interrupts: bool,
}

impl Stop {
    /// A flag that an interrupt does not set, for work that has to finish.
    pub fn ignoring_interrupts() -> Stop {
        Stop { ignores_interrupts: true, ..Stop::default() }
    }

    /// Sets the flag, for good.
    pub fn set(&self) {
        self.is_set.store(true, Relaxed);
    }

    /// Whether the flag has been set, or the program has been interrupted.
    #[inline]
    pub fn is_set(&self) -> bool {
        self.is_set.load(Relaxed) || (is_interrupted() && !self.ignores_interrupts)
    }
}
