//! How a run can fail.

use wayfuzz_core::keys::{Keys, PassedLimit};
use wayfuzz_core::location::Location;
use wayfuzz_protocol::channel::{Report, cause};

/// The calls that were in progress at some moment of a run, the innermost first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Stack {
    /// As the native runtime writes it: on each line an address in hex, a space, and the file that it is in.
    Addresses(String),
    /// From an executor that knows the source lines itself.
    Frames(Vec<Location>),
}

static NO_STACK: Stack = Stack::Frames(Vec::new());

impl Stack {
    /// Whether it has no frame.
    pub fn is_empty(&self) -> bool {
        match self {
            Stack::Addresses(text) => text.is_empty(),
            Stack::Frames(frames) => frames.is_empty(),
        }
    }
}

/// How one run failed. Triage turns failures into findings, one for each place in the source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Failure {
    /// `status` is the process's wait status, and `cause` is one of the protocol's. `message` is set by an
    /// executor that has words of its own for the crash. `note` is the runtime's line about the error, if it left one.
    #[doc(hidden)]
    Crash { status: i32, cause: u32, stack: Stack, message: Option<String>, note: Option<String> },
    /// `samples` are stacks that were taken after the timeout.
    #[doc(hidden)]
    Hang { samples: Vec<Stack> },
    /// `in_sum` is set if no one request was past the limit.
    #[doc(hidden)]
    Oom { bytes: u64, in_sum: bool, stack: Stack },
    /// The stack is that of the allocation.
    #[doc(hidden)]
    Leak { stack: Stack },
    /// The run ended, with a key past its map's limit. The stack has only the key's place.
    #[doc(hidden)]
    Limit { passed: PassedLimit, stack: Stack },
}

impl Failure {
    /// A crash with a message of one line. The stack has the innermost frame first, and that is the finding's place.
    /// Without a stack, the message stands in for the place.
    pub fn crash(message: impl Into<String>, mut stack: Vec<Location>) -> Failure {
        let message = message.into();
        if stack.is_empty() {
            stack.push(Location { function: message.clone(), ..Location::default() });
        }
        Failure::Crash {
            status: 0,
            cause: cause::NONE,
            stack: Stack::Frames(stack),
            message: Some(message),
            note: None,
        }
    }

    /// A run that was given up at its timeout, with the stack that it had then.
    pub fn hang(stack: Vec<Location>) -> Failure {
        Failure::Hang { samples: vec![Stack::Frames(stack)] }
    }

    /// The failure of a run with these reports, if one of them is past a limit.
    #[doc(hidden)]
    pub fn past_limit(reports: &[Report], keys: &Keys) -> Option<Failure> {
        let (passed, place) = keys.passed_limit(reports)?;
        Some(Failure::Limit { passed, stack: Stack::Frames(vec![place]) })
    }

    /// The bytes that an oom asked for.
    #[doc(hidden)]
    pub fn bytes(&self) -> Option<u64> {
        if let Failure::Oom { bytes, .. } = self { Some(*bytes) } else { None }
    }

    /// The value that a crash's note gives for a name.
    #[doc(hidden)]
    pub fn noted(&self, name: &str) -> Option<&str> {
        let Failure::Crash { note: Some(note), .. } = self else { return None };
        note.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    }

    /// Whether it is an error of ASan's that damages memory in a build without ASan: a bad write, or a bad `free`.
    #[doc(hidden)]
    pub fn damages_memory(&self) -> bool {
        self.noted("asan").is_some_and(|error| {
            self.noted("access") == Some("write") || ["double-free", "bad-free"].contains(&error)
        })
    }

    /// Its stack, or a hang's first.
    #[doc(hidden)]
    pub fn stack(&self) -> &Stack {
        match self {
            Failure::Crash { stack, .. }
            | Failure::Oom { stack, .. }
            | Failure::Leak { stack }
            | Failure::Limit { stack, .. } => stack,
            Failure::Hang { samples } => samples.first().unwrap_or(&NO_STACK),
        }
    }

    /// Whether the run never reached its end, which makes the input useless as a waypoint.
    #[doc(hidden)]
    pub fn cuts_run_short(&self) -> bool {
        matches!(self, Failure::Crash { .. } | Failure::Hang { .. })
    }

    #[doc(hidden)]
    pub fn is_hang(&self) -> bool {
        matches!(self, Failure::Hang { .. })
    }

    #[doc(hidden)]
    pub fn is_stack_overflow(&self) -> bool {
        matches!(self, Failure::Crash { cause: cause::STACK_OVERFLOW, .. })
    }
}
