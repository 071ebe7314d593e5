//! The time and memory that a run may take.

use std::time::Duration;
use wayfuzz_protocol::message::Checks;

/// What makes a run fail, beside crashing.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// A run that takes longer is a hang.
    pub timeout: Duration,
    /// The limits on the heap and the other checks, which the target's runtime applies.
    pub checks: Checks,
    /// The bytes that the process may have in memory, by whatever means it got them.
    pub resident: Option<u64>,
    /// A run that is filling memory may go on past the timeout, to see whether it is an oom.
    pub gives_overtime: bool,
}

impl Limits {
    /// The timeout unless the user gives one.
    pub const DEFAULT_TIMEOUT_MS: u64 = 1000;
    /// The memory limit unless the user gives one.
    pub const DEFAULT_MEMORY_MB: u64 = 1024;

    /// A run in a sanitized build gets this many times the timeout.
    pub const SANITIZED_TIMEOUT_FACTOR: u32 = 5;

    /// Limits as the command line gives them, where zero is no limit.
    pub fn new(timeout_ms: u64, memory_mb: u64) -> Limits {
        let or_none = |limit: u64| if limit == 0 { u64::MAX } else { limit };
        let memory = or_none(memory_mb).saturating_mul(1 << 20);
        Limits {
            timeout: Duration::from_millis(or_none(timeout_ms)),
            checks: Checks { memory, request: memory, leaks: true, acts_as_libfuzzer: false },
            resident: None,
            gives_overtime: true,
        }
    }

    /// The limits for a sanitized build, which is slower.
    pub fn for_sanitized(self) -> Limits {
        Limits { timeout: self.timeout.saturating_mul(Limits::SANITIZED_TIMEOUT_FACTOR), ..self }
    }

    /// The limits for measuring costs. Those runs are made to take all that they can, so memory always has a limit.
    pub(crate) fn for_measuring(self) -> Limits {
        let bounded = |limit| if limit == u64::MAX { Limits::DEFAULT_MEMORY_MB << 20 } else { limit };
        let memory = bounded(self.checks.memory);
        let request = bounded(self.checks.request).min(memory);
        Limits {
            checks: Checks { memory, request, leaks: false, acts_as_libfuzzer: false },
            gives_overtime: false,
            ..Limits::default()
        }
    }
}

impl Default for Limits {
    fn default() -> Limits {
        Limits::new(Limits::DEFAULT_TIMEOUT_MS, Limits::DEFAULT_MEMORY_MB)
    }
}
