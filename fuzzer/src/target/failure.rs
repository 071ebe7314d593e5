//! How a run can fail.

/// Stacks are as the runtime wrote them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Failure {
    Crash {
        status: i32,
        cause: u32,
        stack: String,
    },
    Hang {
        samples: Vec<String>,
    },
    /// `in_sum` if no one request was past the limit.
    Oom {
        bytes: u64,
        in_sum: bool,
        stack: String,
    },
    /// The stack is that of the allocation.
    Leak {
        stack: String,
    },
}

impl Failure {
    /// What an oom asked for.
    pub fn bytes(&self) -> Option<u64> {
        if let Failure::Oom { bytes, .. } = self { Some(*bytes) } else { None }
    }

    pub fn stack(&self) -> &str {
        match self {
            Failure::Crash { stack, .. } | Failure::Oom { stack, .. } | Failure::Leak { stack } => stack,
            Failure::Hang { samples } => samples.first().map_or("", String::as_str),
        }
    }

    /// Whether the input is of no use as a waypoint.
    pub fn is_dead_end(&self) -> bool {
        matches!(self, Failure::Crash { .. } | Failure::Hang { .. })
    }
}
