//! What has been learned of how a target starts. All its executors share that.

use crate::failure::{Failure, Stack};
use crate::port::Port;
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

/// This many hangs are tried again with the program's threads. Each true hang then costs a second timeout.
const MOST_HANGS_TRIED: u32 = 3;

/// The reasons why runs go without a check for leaks.
#[derive(Clone, Copy, PartialEq)]
pub enum UncheckedLeaks {
    /// So many runs have leaked that checking each would leave no time for the search.
    TooMany,
    /// LeakSanitizer dies where it may not attach to threads, as in many a container.
    CheckFails,
}

/// The ways in which a target's start-up has turned out to need care.
#[derive(Default)]
pub struct StartUp {
    pub(crate) is_exclusive: AtomicBool,
    /// Whether the fork server stops before the constructors, since they start threads.
    pub(crate) forks_early: AtomicBool,
    /// Whether a fork server has had other threads, which its runs lack.
    pub(crate) has_threads_at_fork: AtomicBool,
    /// How many hangs have been tried with those threads, and the stacks of the crashes that have.
    hangs_tried: AtomicU32,
    crashes_tried: Mutex<HashSet<Stack>>,
    /// The inputs whose first run in a process sets something up, and passes the timeout. Each new process runs them.
    pub(crate) warm_ups: Mutex<Vec<Vec<u8>>>,
    pub(crate) search_time: OnceLock<Duration>,
    pub(crate) awaited_port: OnceLock<Port>,
    pub(crate) has_server_exited: AtomicBool,
    pub(crate) starts_programs: AtomicBool,
    pub(crate) unchecked_leaks: OnceLock<UncheckedLeaks>,
}

impl StartUp {
    /// Whether only one process of the target can live at a time, as when it takes a lock or a port.
    pub fn is_exclusive(&self) -> bool {
        self.is_exclusive.load(Relaxed)
    }

    /// The port at which some run has waited for a client, in a target that is not fuzzed as a server.
    pub fn awaited_port(&self) -> Option<Port> {
        self.awaited_port.get().copied()
    }

    /// Whether some input has made a server exit.
    pub fn has_server_exited(&self) -> bool {
        self.has_server_exited.load(Relaxed)
    }

    /// Whether a program with no source has started another.
    pub fn starts_programs(&self) -> bool {
        self.starts_programs.load(Relaxed)
    }

    /// Why some executor has stopped checking for leaks, if one has.
    pub fn unchecked_leaks(&self) -> Option<UncheckedLeaks> {
        self.unchecked_leaks.get().copied()
    }

    /// Whether forked runs lack threads that the program started, because starting them in each run would be slow.
    pub fn loses_threads(&self) -> bool {
        self.has_threads_at_fork.load(Relaxed) && !self.forks_early.load(Relaxed)
    }

    /// Whether to find out if a run has failed only for lack of those threads. It is done once for each crash.
    pub(crate) fn is_worth_trying_with_threads(&self, failure: &Failure) -> bool {
        if failure.is_hang() {
            self.hangs_tried.fetch_add(1, Relaxed) < MOST_HANGS_TRIED
        } else {
            self.crashes_tried.lock().unwrap().insert(failure.stack().clone())
        }
    }

    /// Tells the executors how long the search is. They spend only a part of that on waiting for a slow first run.
    pub fn set_search_time(&self, time: Duration) {
        let _ = self.search_time.set(time);
    }
}
