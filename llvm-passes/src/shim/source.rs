//! The source locations and loops that the shim reports.

use inkwell::llvm_sys::prelude::LLVMBasicBlockRef;
use std::collections::HashMap;

/// A source location. An instruction that was inlined has one for each level of the call.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub file: String,
    pub line: u32,
    pub column: u32,
    pub function: String,
}

/// A natural loop of a function.
pub struct Loop {
    /// How deeply the loop is nested, from 1.
    pub depth: u32,
    /// The location of its `for`, `while` or `do`, if it has one.
    pub statement: Option<Frame>,
    /// How many frames, counted from the outermost, all of its branches share.
    pub shared_frames: usize,
}

/// A function's loops, by their header block.
pub type Loops = HashMap<LLVMBasicBlockRef, Loop>;

/// For each block in a loop, the number of blocks in the innermost loop that holds it.
pub type LoopSizes = HashMap<LLVMBasicBlockRef, u32>;
