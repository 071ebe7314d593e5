//! The plan by which the runtime probes a program that has no source. The engine makes it from the program's files.
//!
//! A probe is one changed byte of code, which makes the processor trap. Offsets count from the start of a module's code.

use crate::unit::Layout;
use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};

/// The instruction `int3`.
pub const BREAKPOINT: u8 = 0xcc;
/// What starts the line of a `Stack` in a program that has no instrumentation.
pub const BINARY_FRAME_MARK: &str = "*";

#[derive(Default, Serialize, Deserialize)]
pub struct Plan {
    /// The names of the domains to declare, beside coverage.
    pub domains: Vec<String>,
    /// The program, and then its libraries. A program that cannot be probed has one with no code.
    pub modules: Vec<ModulePlan>,
    /// If this is set, the process is only a fork server, and each run executes this program.
    pub blind_program: Option<String>,
}

/// The probes of a program or of a shared library.
#[derive(Serialize, Deserialize)]
pub struct ModulePlan {
    /// The path of a library. The program has none.
    pub library: Option<String>,
    /// The address of the code in the file, its length, and a hash of it.
    pub code_start: u64,
    pub code_bytes: u32,
    pub code_hash: u64,
    /// The edge sites, in the order of their cells.
    pub edges: Vec<EdgeProbe>,
    /// The comparison sites, in the order of their cells and of their offsets.
    pub comparisons: Vec<ComparisonProbe>,
    /// The return address of each heap site, in order. One more site stands for the requests of all other code.
    pub calls: Vec<u32>,
    pub layout: Layout,
    pub site_table: Vec<u8>,
}

/// The probe of a basic block, or of a conditional jump that is taken.
///
/// A block starts with a breakpoint. A jump is led astray instead, to a byte inside another instruction that is no
/// valid instruction by itself. It then costs nothing while it is not taken.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct EdgeProbe {
    /// The byte that is changed, with its value in the file and its value as a probe.
    pub at: u32,
    pub original: u8,
    pub armed: u8,
    /// Where the processor traps, and where the program goes on.
    pub trap: u32,
    pub resume: u32,
}

/// A breakpoint on an instruction that compares, or that calls a function which does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ComparisonProbe {
    pub at: u32,
    pub original: u8,
    pub compared: Compared,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Compared {
    /// `traits` are the site's.
    Integers { a: Operand, b: Operand, bytes: u8, traits: u8 },
    /// The arguments are those of `memcmp`.
    Memory,
    /// Those of `strcmp`.
    Strings,
    /// Those of `strncmp`.
    Prefixes,
    /// Those of `strstr`.
    StringSearch,
    /// Those of `memmem`.
    MemorySearch,
}

/// Where an instruction has an integer. Registers have the numbers of their encoding, from 0 for `rax` to 15.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operand {
    Constant(u64),
    Register(u8),
    /// The second byte of a register, such as `ah`.
    HighByte(u8),
    /// The memory at an address of the module's file.
    Global(u64),
    Memory {
        base: Option<u8>,
        index: Option<u8>,
        scale: u8,
        displacement: u64,
    },
}
