//! The channel: the memory that the engine shares with one runner, for a batch's inputs and results.
//!
//! A target may write over it, so any bytes are a valid `Channel`, and the engine bounds every count
//! that it reads.

pub use crate::batch_limits::{MAX_BATCH, MAX_INPUT};

use crate::choices::Choices;
use crate::data_flow::FlowLog;
use crate::unit::traits;
use core::sync::atomic::{AtomicU32, AtomicU64};

/// The most reports that a batch can leave.
pub const MAX_REPORTS: usize = 1 << 22;
/// The most records of its parent that a batch's runs are compared with.
pub const MAX_PARENT_RECORDS: usize = 1 << 12;
/// The most checksum sites that a batch can repair.
pub const MAX_CHECKSUMS: usize = 32;
/// The most pairs of strings in an operand log.
pub const MAX_STRINGS: usize = 1 << 11;
/// The most bytes that are kept of a string operand.
pub const MAX_OPERAND_BYTES: usize = 64;
/// The most forks by one process of the target and all that it starts. More are a finding. The runner is
/// replaced after a quarter as many.
pub const MAX_FORKS: u32 = 1024;
/// The size of ASan's quarantine under `engine_flag::HAS_SHORT_QUARANTINE`.
pub const SHORT_QUARANTINE_MB: u32 = 16;
/// The room for the descriptions of the units that one forked run loads.
const MAX_LATE_UNIT_BYTES: usize = 16 << 20;
/// The room for the text of one stack.
const MAX_STACK_BYTES: usize = 32 << 10;

/// Bytes that only the engine writes. A change in them shows that the target has written where it should
/// not.
pub type Guard = [u8; 1024];

/// The value of `Progress::current` between batches.
pub const IDLE: u32 = u32::MAX;
/// The `Report::key` that says that a run matched all of its parent's records.
pub const MATCHED_PARENT: u32 = u32::MAX;
/// The `Report::key` that says that the harness rejected the input. A batch with `Detail::Moves` does not
/// report that.
pub const REJECTED: u32 = u32::MAX - 1;
/// The `Report::key` whose value is a hash of the set of edges that the run took.
pub const PATH: u32 = u32::MAX - 2;

/// The layout of the shared memory.
#[repr(C)]
pub struct Channel {
    pub front_guard: Guard,
    pub progress: Progress,
    pub back_guard: Guard,
    /// The number of source lines that the campaign aims at.
    pub aims: u32,
    /// The stack at which the run crashed, or was sampled.
    pub stack: Stack,
    /// The stack of the request for `Progress::refused_bytes`.
    pub refused_stack: Stack,
    /// The units that a forked run loaded, for the fork server. Each is a `Declaration` and a
    /// `Placement`, encoded with postcard.
    pub late_units: [u8; MAX_LATE_UNIT_BYTES],
    /// The records that the batch's parent holds. `Request::parent_records` gives their number.
    pub parent_records: [ParentRecord; MAX_PARENT_RECORDS],
    /// The sites of the checksums to repair. `Request::checksums` gives their number.
    pub checksums: [u32; MAX_CHECKSUMS],
    /// The first integers at which a checksum failed in this run.
    pub failed_integers: IntegerOperands,
    /// The first strings at which a checksum failed in this run.
    pub failed_strings: StringOperands,
    /// What the observed site compared in this run: the first operands that differ, or else the last.
    pub observed: IntegerOperands,
    /// The integers of the operand log. In a batch that observes a site, it has `observed` for each
    /// input.
    pub integers: [IntegerOperands; MAX_BATCH],
    /// The strings of the operand log.
    pub strings: [StringOperands; MAX_STRINGS],
    /// The offset in `data` at which each input ends, and the next one starts.
    pub ends: [u32; MAX_BATCH],
    /// The bytes of the batch's inputs.
    pub data: [u8; MAX_INPUT],
    /// What the batch's runs wrote to their maps. `Progress::reports` gives the number.
    pub reports: [Report; MAX_REPORTS],
    /// What a generator is asked to do, and what it did.
    pub choices: Choices,
    /// What a run under `engine_flag::TRACES_DATA_FLOW` has recorded.
    pub data_flow: FlowLog,
}

/// The counters and status of the current batch, which the engine may read while it runs.
#[repr(C, align(64))]
pub struct Progress {
    /// The number of the input that is running, by which the engine knows what crashed or hangs.
    pub current: AtomicU32,
    /// The id of the process that runs it.
    pub pid: AtomicU32,
    /// The number of items in `Channel::reports`.
    pub reports: AtomicU32,
    /// The number of items in `Channel::integers`.
    pub integers: AtomicU32,
    /// The number of items in `Channel::strings`.
    pub strings: AtomicU32,
    /// The largest heap request of this run that went past the memory limit.
    pub refused_bytes: AtomicU64,
    /// Non-zero if `refused_bytes` is the sum of many requests, each of them within the limit.
    pub refused_in_sum: AtomicU32,
    /// Why the run is dying, as one of the values in [`cause`].
    pub cause: AtomicU32,
    /// The number of forks that count towards `MAX_FORKS`.
    pub forks: AtomicU32,
    /// The number of bytes in use in `Channel::late_units`.
    pub late_bytes: AtomicU32,
    /// Non-zero if the forked run that has just ended was invalid.
    pub invalid: AtomicU32,
    /// What the runtime tells the engine of itself, as bits from [`runner_flag`].
    pub runner_flags: AtomicU32,
    /// What the engine asks of the runtime, as bits from [`engine_flag`].
    pub engine_flags: AtomicU32,
    /// How many messages a server has been sent in this run. Each takes some time that is not the server's.
    pub messages: AtomicU32,
}

// Targets that are already built have the fields after `Progress` at fixed offsets.
const _: () = assert!(size_of::<Progress>() == 64);

/// The bits of `Progress::runner_flags`. A runtime that is older than a bit leaves it at zero, so the
/// engine uses nothing that the runtime lacks.
pub mod runner_flag {
    /// The runner understands `ToRunner::RunDeltas`.
    pub const TAKES_DELTAS: u32 = 1;
    /// The fork server has other threads, which its forked runs lack.
    pub const LOSES_THREADS: u32 = 2;
    /// The runner was forked at `__AFL_INIT`, by a process that sends `ToEngine::Ended` once it is gone.
    pub const HAS_LOOP_SERVER: u32 = 4;
    /// The last input has run, and the program is in its code after `__AFL_LOOP`.
    pub const IS_PAST_LOOP: u32 = 8;
    /// The target has ASan's fake stack, and heeds `SKIPS_FAKE_STACK`.
    pub const HAS_FAKE_STACK: u32 = 16;
    /// The process has gone on after a crash, so its state may be damaged.
    pub const HAS_SURVIVED: u32 = 32;
    /// The target is a harness with a sanitizer's heap, and heeds `HAS_SHORT_QUARANTINE`.
    pub const WATCHES_QUARANTINE: u32 = 64;
    /// The last run has freed so much that the short quarantine may have let a block of that run go.
    pub const HAS_OUTGROWN_QUARANTINE: u32 = 128;
    /// The harness is in Python.
    pub const IS_PYTHON: u32 = 256;
    /// The target is a server that gets its inputs over TCP, or over UDP.
    pub const SERVES_TCP: u32 = 512;
    pub const SERVES_UDP: u32 = 1024;
    /// It has bound its port for the other protocol too.
    pub const HAS_BOTH_TRANSPORTS: u32 = 2048;
    /// The server's own process has exited in some run.
    pub const SERVER_HAS_EXITED: u32 = 4096;
    /// A program with no source has started another in some run.
    pub const STARTS_PROGRAMS: u32 = 8192;
}

/// The bits of `Progress::engine_flags`. An engine that is older than a bit leaves it at zero.
pub mod engine_flag {
    /// The engine understands `ToEngine::Ended`.
    pub const ALLOWS_LOOP_SERVER: u32 = 1;
    /// Each run is to include the program's constructors, since they start threads.
    pub const FORKS_EARLY: u32 = 2;
    /// An `__AFL_LOOP` is to end after the last input of this batch.
    pub const ENDS_LOOP: u32 = 4;
    /// A harness is to have a loop server.
    pub const FORKS_HARNESS: u32 = 8;
    /// A crash in this batch is to end only its run where that is possible, and not the process.
    pub const SURVIVES_CRASHES: u32 = 16;
    /// This batch is to run without the fake stack, by which ASan sees the use of a local after its function returned.
    pub const SKIPS_FAKE_STACK: u32 = 32;
    /// Each run of this batch is to report its `PATH`.
    pub const REPORTS_PATHS: u32 = 64;
    /// The comparisons that have been seen to run many times in a run are to have their hooks off in this batch.
    pub const SKIPS_BUSY_SITES: u32 = 128;
    /// ASan keeps only `SHORT_QUARANTINE_MB` of freed blocks from being used again.
    pub const HAS_SHORT_QUARANTINE: u32 = 256;
    /// This batch is to keep the nearest operands of some sites, as the module `nearest` describes.
    pub const FINDS_NEAREST: u32 = 512;
    /// What the program writes as it starts is to count as a part of its first run.
    pub const REPORTS_START_UP: u32 = 1024;
    /// A program with no source is to run this batch without any probe.
    pub const SKIPS_PROBES: u32 = 2048;
    /// The run of this batch, which has `Detail::Operands`, is to record its data flow in place of its operands.
    pub const TRACES_DATA_FLOW: u32 = 4096;
    /// The bits that are set anew for each batch.
    pub const OF_A_BATCH: u32 = ENDS_LOOP
        | SURVIVES_CRASHES
        | SKIPS_FAKE_STACK
        | REPORTS_PATHS
        | SKIPS_BUSY_SITES
        | FINDS_NEAREST
        | SKIPS_PROBES
        | TRACES_DATA_FLOW;
}

/// Where in `Channel::data` the input lies that the deltas of a batch change.
pub const BASE_START: usize = MAX_INPUT / 2;
/// A delta is an offset in this many little-endian bytes, and then the bytes to write there.
pub const DELTA_OFFSET_BYTES: usize = size_of::<u32>();

/// The values of `Progress::cause`, which a dying run sets to say what is ending it.
pub mod cause {
    /// The run is not dying, or did not learn why.
    pub const NONE: u32 = 0;
    /// The run got a fatal signal.
    pub const SIGNAL: u32 = 1;
    /// The run faulted near its stack pointer.
    pub const STACK_OVERFLOW: u32 = 2;
    /// A sanitizer reported an error.
    pub const SANITIZER: u32 = 3;
    /// A harness called `exit`.
    pub const EXIT: u32 = 4;
    /// The run leaked. The stack is that of the allocation, or is empty if LeakSanitizer cannot work
    /// here.
    pub const LEAK: u32 = 5;
    /// A harness wrote to its input.
    pub const CHANGED_INPUT: u32 = 6;
    /// The target forked more than `MAX_FORKS` times.
    pub const FORKS: u32 = 7;
    /// The target wrote over a `Guard`. Only the engine uses this value.
    pub const WILD_WRITE: u32 = 8;
    /// The run got a fatal signal after it wrote over a return address.
    pub const SMASHED_STACK: u32 = 9;
    /// A harness in Python raised an exception.
    pub const EXCEPTION: u32 = 10;
}

/// A stack as text, with one frame to a line, innermost first. A frame is an address in hex, a space, and
/// the file that the address is in, or else starts with `SOURCE_FRAME_MARK`. An empty line stands for frames that are left out.
#[repr(C)]
pub struct Stack {
    /// The number of bytes in use in `text`.
    pub length: AtomicU32,
    pub text: [u8; MAX_STACK_BYTES],
}

/// A value that a run left at a key. `Request::detail` says which keys are reported. A key that moved
/// under a custom reducer is followed by a second report, which has the new aggregate, and the offset of
/// the cell's mark as its key.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Report {
    /// The input's number in its batch.
    pub input: u32,
    pub key: u32,
    pub value: u64,
}

/// A record that the batch's parent holds.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ParentRecord {
    pub key: u32,
    pub value: u64,
}

/// The operands of a comparison of integers.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct IntegerOperands {
    pub a: u64,
    pub b: u64,
    /// The key of the comparison's gate.
    pub site: u32,
    /// The number of bytes in each operand. Zero means that no comparison ran.
    pub length: u8,
    /// The site's bits from [`traits`].
    pub traits: u8,
    /// Non-zero if the site's gate was marked as solved.
    pub is_solved: u8,
}

impl IntegerOperands {
    /// Whether the operands are unequal.
    pub fn differs(&self) -> bool {
        self.a != self.b
    }

    /// Whether the site has any of these [`traits`].
    pub fn has(&self, wanted: u32) -> bool {
        u32::from(self.traits) & wanted != 0
    }

    /// Whether the comparison is `==` or `!=`.
    pub fn is_equality(&self) -> bool {
        matches!(u32::from(self.traits) & traits::PREDICATE, traits::EQUAL | traits::NOT_EQUAL)
    }
}

/// The operands of a comparison of strings or memory.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct StringOperands {
    /// The key of the comparison's gate.
    pub site: u32,
    /// The number of bytes in use in each operand.
    pub length: u8,
    pub a: [u8; MAX_OPERAND_BYTES],
    pub b: [u8; MAX_OPERAND_BYTES],
}

impl StringOperands {
    /// Returns the bytes in use of both operands.
    pub fn sides(&self) -> [&[u8]; 2] {
        [&self.a, &self.b].map(|bytes| &bytes[..usize::from(self.length).min(MAX_OPERAND_BYTES)])
    }

    /// Whether the operands are unequal.
    pub fn differs(&self) -> bool {
        let [a, b] = self.sides();
        a.iter().zip(b).any(|(a, b)| a != b)
    }
}

/// What starts the line of a `Stack` on which a dying run says what it knows of its error, as words of the form
/// `name=value`. The names are `signal`, `asan`, `exception`, `access` and `address`.
pub const NOTE_MARK: &str = "#";
/// What starts a line of a `Stack` that names its source itself. After it come a line's number, a function and a
/// file, with tabs between them.
pub const SOURCE_FRAME_MARK: &str = "@";
