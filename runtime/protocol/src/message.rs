//! The messages on the socket between the engine and a runner, and how the engine starts one.
//!
//! A message is a 32-bit length, and then a value encoded with postcard. The runner sends first, and
//! from then on each side sends one message and waits for the other's.

use crate::{reducer::MapSpec, unit::Layout};
use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};

/// The environment variable that the engine sets to the protocol's version in a target that it starts.
pub const VERSION_VARIABLE: &core::ffi::CStr = c"WAYFUZZ_PROTOCOL";
/// The environment variable with the file that `@@` stands for. Without it, a program's input is its
/// standard input.
pub const INPUT_VARIABLE: &core::ffi::CStr = c"WAYFUZZ_INPUT";
/// The environment variable that lists, with commas, the domains that a Python harness is to have.
pub const DOMAINS_VARIABLE: &core::ffi::CStr = c"WAYFUZZ_DOMAINS";
/// The program name with which a harness starts the engine that is embedded in it.
pub const ENGINE_NAME: &core::ffi::CStr = c"wayfuzz-engine";
/// The embedded engine's first argument when it is only to report a replay's failure. After it come a
/// word for the failure, a number that goes with that word, the stack, and the harness's own arguments.
pub const EXPLAIN_FLAG: &core::ffi::CStr = c"--explain";
/// The environment variable that makes a harness replay. It is for a harness whose arguments name files
/// only once its `LLVMFuzzerInitialize` has rewritten them.
pub const REPLAY_VARIABLE: &core::ffi::CStr = c"WAYFUZZ_REPLAY";

/// The descriptor of the socket. The descriptors that a target inherits are above those that programs
/// expect to get.
pub const SOCKET_FD: i32 = 200;
/// The descriptor of the channel.
pub const CHANNEL_FD: i32 = 201;
/// The descriptor of the cell space.
pub const CELLS_FD: i32 = 202;
/// The descriptor of the aggregate space, which a target can only read.
pub const AGGREGATES_FD: i32 = 203;
/// The descriptor of a pipe that is never read. While any process of the target has it open, the engine's
/// death kills them all.
pub const LIFELINE_FD: i32 = 204;
/// The descriptors of the library that is preloaded into a program with no source, and of its plan of probes.
pub const BINARY_LIBRARY_FD: i32 = 205;
pub const PLAN_FD: i32 = 206;
/// The descriptor of the library that is preloaded into a server.
pub const NETWORK_LIBRARY_FD: i32 = 207;
/// The first of the descriptors that the runtime opens in a server. network.c keeps all up to 219 from being closed.
pub const FIRST_CLIENT_FD: i32 = 208;
/// The environment variable with a server's port. `/tcp` or `/udp` may follow the number.
pub const PORT_VARIABLE: &core::ffi::CStr = c"WAYFUZZ_PORT";

/// The fewest stacks that the engine asks for of a run that hangs.
pub const FEWEST_HANG_SAMPLES: usize = 24;
/// The variable that is `1` if a stack overflow is to leave its outermost frames too, which takes long.
pub const OUTER_FRAMES_VARIABLE: &core::ffi::CStr = c"WAYFUZZ_OUTER_FRAMES";

/// The signal that asks a runner for its stack. It is SIGURG, which a process with no handler ignores.
pub const SAMPLE_SIGNAL: i32 = 23;

/// The most bytes in a message.
pub const MAX_MESSAGE: usize = 1 << 30;

/// A message from a runner to the engine.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToEngine<'a> {
    /// The target cannot be fuzzed, for this reason. This stays the first variant in every version.
    Refuse(String),
    /// The unit with this id was loaded, at start-up or during a batch. The answer is `Place` or
    /// `Describe`.
    Load { unit: u64 },
    /// A unit that the engine did not know. The answer is `Place`.
    Description { unit: Declaration, site_table: &'a [u8] },
    /// The runner has started, and waits for work.
    Ready(TargetInfo),
    /// The runner has finished a batch, and waits for work.
    Done(Done),
    /// A custom mutator has called `LLVMFuzzerMutate`, and has `room` bytes for the result. The answer is
    /// `Mutated`.
    Mutate { bytes: &'a [u8], room: u32 },
    /// The inputs that a custom mutator made. The runner then waits for work.
    Mutants(Vec<Vec<u8>>),
    /// The runner that a loop server forked has ended, with this wait status. The answer is `Fork`.
    Ended { status: i32 },
}

/// What a runner tells the engine about the target, once it has started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TargetInfo {
    /// Whether the target has a `main` of its own, and so is no libFuzzer harness.
    pub has_main: bool,
    /// Whether the harness has `LLVMFuzzerCustomMutator`.
    pub has_custom_mutator: bool,
    /// Whether the harness has `LLVMFuzzerCustomCrossOver`.
    pub has_custom_crossover: bool,
    /// A harness's arguments, as `LLVMFuzzerInitialize` left them.
    pub arguments: Vec<Vec<u8>>,
    /// The folder that the target is in by now. The engine looks that up itself.
    #[serde(skip)]
    pub directory: Vec<u8>,
    /// Whether the harness is in Python. The engine reads this and the next from the runner's flags.
    #[serde(skip)]
    pub is_python: bool,
    /// Whether a harness's heap is a sanitizer's.
    #[serde(skip)]
    pub has_sanitizer_heap: bool,
    /// The protocol of the port at which a server gets its inputs.
    #[serde(skip)]
    pub transport: Option<Transport>,
    /// Whether a server has bound that port for the other protocol too.
    #[serde(skip)]
    pub has_both_transports: bool,
}

/// The protocol of a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Tcp,
    Udp,
}

/// A unit's layout, with the maps that its cells belong to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Declaration {
    pub layout: Layout,
    /// The map of each array, if the array holds cells.
    pub maps: Vec<Option<MapSpec>>,
}

/// A message from the engine to a runner.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToRunner {
    /// The engine does not know the unit that was loaded. The answer is `Description`.
    Describe,
    /// The place of the unit that was loaded.
    Place(Placement),
    /// Run a batch. The answer is `Done`.
    Run(Request),
    /// Call the custom mutator. The answer is `Mutants`.
    Mutate(MutateRequest),
    /// The result of `LLVMFuzzerMutate`.
    Mutated(Vec<u8>),
    /// Exit as a program does, running its exit handlers and flushing its files. The exit code is 1 if a
    /// check finds a leak.
    Exit { checks_leaks: bool },
    /// Run a batch of deltas. Each is applied alone to the `length` bytes at `BASE_START`, which
    /// are those of the last batch unless `is_new`. The answer is `Done`.
    RunDeltas { request: Request, length: u32, is_new: bool },
    /// Fork another runner, which then sends `Ready`.
    Fork,
}

/// A request for mutants from a harness's custom mutator. It may make fewer than were asked for, if they
/// are long.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MutateRequest {
    pub parent: Vec<u8>,
    /// The second input of each crossover.
    pub donor: Vec<u8>,
    pub crossovers: u32,
    pub mutations: u32,
    /// The most bytes in a mutant.
    pub room: u32,
    pub seed: u32,
}

/// The place that the engine has given a unit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Placement {
    /// The unit's offset in the cell space.
    pub base: u32,
    /// Whether each array's domain is on.
    pub enabled: Vec<bool>,
}

/// A request to run the batch that is in the channel.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Request {
    /// The number of inputs.
    pub inputs: u32,
    pub detail: Detail,
    /// The number of items in `Channel::parent_records`.
    pub parent_records: u32,
    /// An input shorter than this is reported as `MATCHED_PARENT` if its run matches all of the parent's
    /// records.
    pub shorter_than: u32,
    pub checks: Checks,
    /// The number of items in `Channel::checksums`. An input that fails one of them is repaired in the
    /// channel, and run again.
    pub checksums: u32,
    /// A site whose operands are reported for each run. Strings are reported as their hashes.
    pub observed: Option<u32>,
}

/// What makes a run fail, besides dying and taking too long.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Checks {
    /// The most bytes that a run may have allocated at one time.
    pub memory: u64,
    /// The most bytes that it may ask for in one request.
    pub request: u64,
    /// Whether LeakSanitizer is asked after a run that kept memory.
    pub leaks: bool,
    /// Whether libFuzzer's rules hold: a harness may not write to its input, and a request that is past a limit
    /// ends the run.
    pub acts_as_libfuzzer: bool,
}

/// What each run reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Detail {
    /// The keys whose aggregates it moves.
    Moves,
    /// The keys that it wrote. The hooks of solved sites stay off.
    Writes,
    /// The operand log, which has the first operands that each site offers. No keys are reported.
    Operands,
    /// The keys that it wrote, with the hooks of solved sites turned on too.
    Everything,
}

/// The results of a batch. A batch ends early after a run that failed, or when it has many reports.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Done {
    /// The number of inputs that ran.
    pub ran: u32,
    /// How many of them were invalid or rejected.
    pub invalid: u32,
    /// The wait status of the last run, if it crashed and the runner is still there.
    pub crash: Option<i32>,
    /// Whether the process is to be replaced, as when its runs have leaked or forked much, or its
    /// `__AFL_LOOP` is over.
    pub needs_restart: bool,
    /// The process's peak resident memory, in megabytes.
    pub resident_mb: u32,
}
