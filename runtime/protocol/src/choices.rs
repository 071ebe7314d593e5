//! The part of the channel for a generator from `<wayfuzz/gen.h>`, which reads an input as a series
//! of choices.

use crate::batch_limits::{MAX_BATCH, MAX_INPUT};

const MAX_MARKS: usize = 1 << 14;
const MAX_SHOWN_BYTES: usize = 4 << 10;
/// Only this many of a run's draws are learned from.
const MAX_LEARNED_DRAWS: usize = 1 << 10;
const SCORE_SLOTS: usize = 1 << 19;
const SEEN_SLOTS: usize = 1 << 20;

/// The bits of `Choices::mode`, which say what the runtime is to do in this batch.
pub mod mode {
    /// Record where each choice and part is in the input.
    pub const MARK: u32 = 1;
    /// Record the generated value as text.
    pub const SHOW: u32 = 2;
    /// Redraw some choices of each input at random, as its `Redraw` says.
    pub const DRAW: u32 = 4;
    /// Favour the draws that have led to new valid inputs, and learn from this batch too.
    pub const LEARN: u32 = 8;
}

/// The values of `Mark::kind`. The header defines the first three too.
pub mod kind {
    /// A choice with no special meaning.
    pub const PLAIN: u32 = 0;
    /// A choice by `dsf_gen_length`.
    pub const LENGTH: u32 = 1;
    /// A choice by `dsf_gen_more`.
    pub const MORE: u32 = 2;
    /// The start of a `DSF_GEN_PART`.
    pub const ENTER: u32 = 3;
    /// The end of a `DSF_GEN_PART`.
    pub const LEAVE: u32 = 4;
}

/// The value of `Redraw::drawn_end` until the run has started its generator.
pub const NOT_DRAWN: u32 = u32::MAX;

/// What the engine asks of a generator in one batch, and the results.
#[repr(C)]
pub struct Choices {
    /// The bits from [`mode`] that apply to this batch.
    pub mode: u32,
    /// Non-zero once any run has started a generator.
    pub is_used: u32,
    /// The number of items in `marks`.
    pub marked: u32,
    /// The number of bytes in use in `shown`.
    pub shown_bytes: u32,
    /// The number of bytes in use in `drawn`.
    pub drawn_bytes: u32,
    /// What the runtime has learned. It is in shared memory because a forked run would otherwise lose it.
    pub learned: Learned,
    /// The last run's choices and parts, in order.
    pub marks: [Mark; MAX_MARKS],
    /// The generated value, as text.
    pub shown: [u8; MAX_SHOWN_BYTES],
    /// The choices to redraw in each input of the batch.
    pub redraws: [Redraw; MAX_BATCH],
    /// The new inputs that the redraws made. Each makes the same choices when it is run with no redraw.
    pub drawn: [u8; MAX_INPUT],
}

/// The place in the input of a choice, or of the start or end of a part.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    /// One of the values in [`kind`].
    pub kind: u32,
    /// A number for the choice's place in the source, or the hash of the part's name.
    pub label: u32,
    pub start: u32,
    pub end: u32,
}

/// The choices of one input that are to be drawn at random. They begin at the offset `start`, and last
/// until the part at `depth` ends. The generator then goes on reading the input at `end`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Redraw {
    pub seed: u64,
    pub start: u32,
    pub end: u32,
    pub depth: u32,
    /// The most choices to draw. Any after those are zero, which lets the part end.
    pub draws: u32,
    /// The most bytes in the new input.
    pub room: u32,
    /// Where the runtime has put the new input in `Choices::drawn`.
    pub drawn_start: u32,
    pub drawn_end: u32,
}

/// What the runtime has learned about which draws lead to new valid inputs.
#[repr(C)]
pub struct Learned {
    /// The number of items in `draws`.
    pub draw_count: u32,
    /// A hash of all of this run's choices.
    pub choices_hash: u64,
    /// This run's draws. Each is two indexes into `scores`: for its context, and for any context.
    pub draws: [[u32; 2]; MAX_LEARNED_DRAWS],
    /// How often a value has led to a new valid input, indexed by a hash of the value and its context.
    /// Zero means that nothing is known.
    pub scores: [u16; SCORE_SLOTS],
    /// The hashes of the choices of recent valid inputs.
    pub seen: [u32; SEEN_SLOTS],
}
