//! The part of the channel that serves a generator of `<wayfuzz/gen.h>`.

use crate::channel::{MAX_BATCH, MAX_INPUT};

/// Bits of `Choices::mode`: what the runtime is to do in this batch.
pub mod mode {
    pub const MARK: u32 = 1;
    pub const SHOW: u32 = 2;
    /// Each input has a hole.
    pub const DRAW: u32 = 4;
    /// Draws follow, and add to, what has led to new valid inputs.
    pub const LEARN: u32 = 8;
}

/// Values of `Mark::kind`. The header has the first three too.
pub mod kind {
    pub const PLAIN: u32 = 0;
    pub const LENGTH: u32 = 1;
    pub const MORE: u32 = 2;
    pub const ENTER: u32 = 3;
    pub const LEAVE: u32 = 4;
}

/// `Redraw::drawn_end` of a run that never started its generator.
pub const NOT_DRAWN: u32 = u32::MAX;

#[repr(C)]
pub struct Choices {
    pub mode: u32,
    /// Non-zero once any run has started a generator.
    pub is_used: u32,
    pub marked: u32,
    pub shown_bytes: u32,
    pub drawn_bytes: u32,
    /// What was learned is shared too, since a forked run would lose it.
    pub memory: Memory,
    pub marks: [Mark; 1 << 14],
    /// The generated value, as text.
    pub shown: [u8; 1 << 12],
    pub redraws: [Redraw; MAX_BATCH],
    /// For each input with a hole, one that makes the same choices with none.
    pub drawn: [u8; MAX_INPUT],
}

/// A choice, or the border of a part.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub kind: u32,
    /// The choice's place in the source, or the hash of the part's name.
    pub label: u32,
    pub start: u32,
    pub end: u32,
}

/// From `start`, choices are drawn afresh until the part at `depth` ends. They are then read again, from `end`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Redraw {
    pub seed: u64,
    pub start: u32,
    pub end: u32,
    pub depth: u32,
    /// After so many draws each is zero, which lets the part end.
    pub draws: u32,
    /// The most bytes of the whole input.
    pub room: u32,
    pub drawn_start: u32,
    pub drawn_end: u32,
}

#[repr(C)]
pub struct Memory {
    /// This run's draws, each as two places in `worth`, and the hash of all its choices.
    pub steps: u32,
    pub hash: u64,
    pub trail: [[u32; 2]; 1 << 10],
    /// By the hash of a context and a value: how often that led to a new valid input. Zero is unknown.
    pub worth: [u16; 1 << 19],
    /// The hashes of recent valid inputs.
    pub seen: [u32; 1 << 20],
}
