//! The memory that the engine shares with one runner. Any bytes are a valid `Channel`, since a
//! target may write over it: the engine bounds every count that it reads.

use crate::choices::Choices;
use crate::unit::traits;
use core::sync::atomic::{AtomicU32, AtomicU64};

pub const MAX_INPUT: usize = 64 << 20;
pub const MAX_BATCH: usize = 1 << 14;
pub const MAX_REPORTS: usize = 1 << 22;
pub const MAX_PARENT_RECORDS: usize = 1 << 12;
pub const MAX_CHECKSUMS: usize = 32;
pub const MAX_STRINGS: usize = 1 << 11;
pub const MAX_OPERAND_BYTES: usize = 64;
/// In one process of the target and all that it starts. The runner is replaced at a quarter of them.
pub const MAX_FORKS: u32 = 1024;

/// Only the engine writes it, so a change shows that the target has written where it should not.
pub type Guard = [u8; 1024];

/// `Progress::current` between batches.
pub const IDLE: u32 = u32::MAX;
/// `Report::key` of a run that matched every watch.
pub const MATCHED: u32 = u32::MAX;
/// `Report::key` of a traced run that the harness rejected.
pub const REJECTED: u32 = u32::MAX - 1;

#[repr(C)]
pub struct Channel {
    pub front_guard: Guard,
    pub progress: Progress,
    pub back_guard: Guard,
    /// How many lines are aimed at.
    pub aims: u32,
    /// Where the run crashed, or was when it was sampled.
    pub stack: Stack,
    /// Where the run asked for `Progress::refused_bytes`.
    pub refused_stack: Stack,
    /// The units that a forked run loaded, for its parent: `Declaration` and `Placement`, in postcard.
    pub late_units: [u8; 1 << 24],
    pub parent_records: [ParentRecord; MAX_PARENT_RECORDS],
    /// Their sites.
    pub checksums: [u32; MAX_CHECKSUMS],
    /// The first operands of this run at which a checksum failed.
    pub failed_integers: IntegerOperands,
    pub failed_strings: StringOperands,
    /// What the observed site compared in this run: the first operands that differ, or else the last.
    pub observed: IntegerOperands,
    /// A traced run's operands, or `observed` for each input of a batch.
    pub integers: [IntegerOperands; MAX_BATCH],
    pub strings: [StringOperands; MAX_STRINGS],
    /// Where each input ends in `data`; the next one starts there.
    pub ends: [u32; MAX_BATCH],
    pub data: [u8; MAX_INPUT],
    pub reports: [Report; MAX_REPORTS],
    pub choices: Choices,
}

#[repr(C, align(64))]
pub struct Progress {
    /// The input that is running, which tells the engine what crashed or hangs.
    pub current: AtomicU32,
    /// The process that runs it.
    pub pid: AtomicU32,
    pub reports: AtomicU32,
    pub integers: AtomicU32,
    pub strings: AtomicU32,
    /// The largest heap request of this run that went past the memory limit.
    pub refused_bytes: AtomicU64,
    /// Non-zero if that is the sum of many requests, each within the limit.
    pub refused_in_sum: AtomicU32,
    pub cause: AtomicU32,
    pub forks: AtomicU32,
    pub late_bytes: AtomicU32,
    pub invalid: AtomicU32,
}

/// Values of `Progress::cause`: what a dying run knew of its end.
pub mod cause {
    pub const NONE: u32 = 0;
    pub const SIGNAL: u32 = 1;
    pub const STACK_OVERFLOW: u32 = 2;
    pub const SANITIZER: u32 = 3;
    pub const EXIT: u32 = 4;
    /// The stack is that of the allocation, or is empty if LeakSanitizer cannot work here.
    pub const LEAK: u32 = 5;
    pub const CHANGED_INPUT: u32 = 6;
    pub const FORKS: u32 = 7;
    /// The engine's own verdict, when a guard has changed.
    pub const WILD_WRITE: u32 = 8;
}

/// One frame a line, innermost first: an address in hex, a space, and the file that it is in.
#[repr(C)]
pub struct Stack {
    pub length: AtomicU32,
    pub text: [u8; 1 << 15],
}

/// A key that a run moved, or in a traced run wrote. A key that moved under a custom reducer
/// is followed by a report of its new aggregate, with the offset of the key's mark.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Report {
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

/// The operands of a comparison. `site` is its gate's key, and a `length` of zero means that none ran.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct IntegerOperands {
    pub a: u64,
    pub b: u64,
    pub site: u32,
    pub length: u8,
    pub traits: u8,
    pub is_solved: u8,
}

impl IntegerOperands {
    pub fn differs(&self) -> bool {
        self.a != self.b
    }

    pub fn has(&self, wanted: u32) -> bool {
        u32::from(self.traits) & wanted != 0
    }

    pub fn is_equality(&self) -> bool {
        u32::from(self.traits) & traits::PREDICATE < 2
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct StringOperands {
    pub site: u32,
    pub length: u8,
    pub a: [u8; MAX_OPERAND_BYTES],
    pub b: [u8; MAX_OPERAND_BYTES],
}

impl StringOperands {
    pub fn sides(&self) -> [&[u8]; 2] {
        [&self.a, &self.b].map(|bytes| &bytes[..usize::from(self.length).min(MAX_OPERAND_BYTES)])
    }

    pub fn differs(&self) -> bool {
        let [a, b] = self.sides();
        a.iter().zip(b).any(|(a, b)| a != b)
    }
}
