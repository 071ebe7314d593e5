//! Whether this process is a fork server, a run that was forked from one, or neither.

use crate::support::process_id;
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// The fork server's process id, or zero if runs are not forked.
static SERVER: AtomicI32 = AtomicI32::new(0);

/// Makes this process the fork server. Returns false if there already is one.
pub fn become_server() -> bool {
    SERVER.compare_exchange(0, process_id(), Relaxed, Relaxed).is_ok()
}

/// Whether this process is a fork server, or was forked from one.
pub fn has_server() -> bool {
    SERVER.load(Relaxed) != 0
}

pub fn is_server() -> bool {
    SERVER.load(Relaxed) == process_id()
}

/// Whether this process is a forked run itself, and not a child of one.
pub fn is_child_of_server() -> bool {
    // SAFETY: `getppid` takes no arguments, and cannot fail.
    SERVER.load(Relaxed) == unsafe { libc::getppid() }
}

pub fn is_forked_run() -> bool {
    has_server() && !is_server()
}
