//! Messages on the socket between the engine and a runner: a 32-bit length, then postcard.
//! The runner speaks first, and then the two take turns.

use crate::{reducer::MapSpec, unit::Layout};
use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};

/// Set in a target that the engine starts: the protocol's version.
pub const VERSION_VARIABLE: &core::ffi::CStr = c"WAYFUZZ_PROTOCOL";
/// The file that `@@` stands for. Without it, a program's input is its standard input.
pub const INPUT_VARIABLE: &core::ffi::CStr = c"WAYFUZZ_INPUT";
/// The name under which a harness starts the engine that it carries.
pub const ENGINE_NAME: &core::ffi::CStr = c"wayfuzz-engine";
/// The embedded engine's first argument when it is only to report a replay's failure. A word
/// for the failure follows, a number that goes with it, the stack, and the harness's arguments.
pub const EXPLAIN_FLAG: &core::ffi::CStr = c"--explain";
/// Makes a harness replay, where only its `LLVMFuzzerInitialize` could tell that it was given files.
pub const REPLAY_VARIABLE: &core::ffi::CStr = c"WAYFUZZ_REPLAY";

/// Inherited descriptors, above those that programs expect to get.
pub const SOCKET_FD: i32 = 200;
pub const CHANNEL_FD: i32 = 201;
pub const CELLS_FD: i32 = 202;
pub const AGGREGATES_FD: i32 = 203;
/// Never read. While any process of the target has it open, the engine's death kills them all.
pub const LIFELINE_FD: i32 = 204;

/// SIGURG, which asks a runner for its stack. A process that has no handler ignores it.
pub const SAMPLE_SIGNAL: i32 = 23;

pub const MAX_MESSAGE: usize = 1 << 30;

#[derive(Debug, Serialize, Deserialize)]
pub enum ToEngine<'a> {
    /// The target cannot be fuzzed, and why. It stays the first variant in every version.
    Refuse(String),
    /// A unit was loaded, at start-up or during a run. Answered by `Place` or `Describe`.
    Load {
        unit: u64,
    },
    /// Answered by `Place`.
    Description {
        unit: Declaration,
        site_table: &'a [u8],
    },
    Ready(TargetInfo),
    Done(Done),
    /// A call of `LLVMFuzzerMutate`. Answered by `Mutated`.
    Mutate {
        bytes: &'a [u8],
        room: u32,
    },
    Mutants(Vec<Vec<u8>>),
}

/// What a runner says of itself, once it has started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TargetInfo {
    pub has_main: bool,
    /// The harness has `LLVMFuzzerCustomMutator`.
    pub has_custom_mutator: bool,
    /// The harness has `LLVMFuzzerCustomCrossOver`.
    pub has_custom_crossover: bool,
    /// A harness's, as `LLVMFuzzerInitialize` left them.
    pub arguments: Vec<Vec<u8>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Declaration {
    pub layout: Layout,
    /// For each array, its map if it holds cells.
    pub maps: Vec<Option<MapSpec>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToRunner {
    Describe,
    Place(Placement),
    Run(Request),
    /// Answered by `Mutants`.
    Mutate(MutateRequest),
    Mutated(Vec<u8>),
    /// Exit as a program does, with its handlers run and its files written. The code is 1 if it has leaked.
    Exit {
        checks_leaks: bool,
    },
}

/// Work for a harness's own mutator. It may deliver fewer mutants, if they are long.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MutateRequest {
    pub parent: Vec<u8>,
    pub donor: Vec<u8>,
    pub crossovers: u32,
    pub mutations: u32,
    pub room: u32,
    pub seed: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Placement {
    pub base: u32,
    /// For each array, whether its domain is on.
    pub enabled: Vec<bool>,
}

/// Run the first `inputs` inputs of the channel.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Request {
    pub inputs: u32,
    pub detail: Detail,
    /// Report a run shorter than `shorter_than` that matches the first `watched` watches.
    pub parent_records: u32,
    pub shorter_than: u32,
    pub checks: Checks,
    /// How many of the channel's checksums apply. An input that fails one is mended in the channel, and run again.
    pub checksums: u32,
    /// Each run leaves what this site compared. Strings are left as their hashes.
    pub observed: Option<u32>,
}

/// What makes a run fail, beside dying and taking too long.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Checks {
    /// The most bytes that it may have live, and that it may ask for at once.
    pub memory: u64,
    pub request: u64,
    pub leaks: bool,
    pub changed_input: bool,
}

/// What each run reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Detail {
    /// The keys that it moved.
    Moves,
    /// The keys that it wrote. Sites that rest stay at rest.
    Writes,
    /// The first operands that each site offers, and no keys.
    Operands,
    /// The keys that it wrote, with no site at rest.
    Everything,
}

/// A batch ends early after a run that failed, or when many reports wait.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Done {
    pub ran: u32,
    pub invalid: u32,
    /// The wait status of the last run, if it was forked and crashed.
    pub crash: Option<i32>,
    /// The process is to be replaced: its runs have leaked much, or its `__AFL_LOOP` is over.
    pub needs_restart: bool,
    /// The most that the process has had in memory.
    pub resident_mb: u32,
}
