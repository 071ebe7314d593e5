//! Reads the source locations of instructions, blocks and functions.

use super::ffi::{self, BlockLines, RawFrame};
use super::source::Frame;
use inkwell::llvm_sys::prelude::LLVMBasicBlockRef;
use inkwell::values::{AsValueRef, FunctionValue, InstructionValue};
use wayfuzz_protocol::unit::is_standard_library;

/// A value that has source locations: an instruction or a function.
pub trait Located: AsValueRef {}
impl Located for InstructionValue<'_> {}
impl Located for FunctionValue<'_> {}

extern "C" fn push_frame(frames: &mut Vec<Frame>, raw: &RawFrame) {
    frames.push(raw.read());
}

/// Returns the source locations of an instruction, innermost first, or that of a function's definition.
pub fn frames(value: impl Located) -> Vec<Frame> {
    let mut frames = Vec::new();
    // SAFETY: `Located` admits only instructions and functions, the two kinds that the shim casts to.
    unsafe { ffi::wayfuzz_frames(value.as_value_ref(), push_frame, &mut frames) };
    frames
}

/// Returns an instruction's innermost source line, outside the standard library if it can.
pub fn own_frame(instruction: InstructionValue) -> Option<Frame> {
    let frames = frames(instruction).into_iter().filter(|frame| frame.line > 0);
    frames.min_by_key(|frame| is_standard_library(&frame.file))
}

/// Returns an instruction's line and column in the function that has it, or zeros.
pub fn line_and_column(instruction: InstructionValue) -> (u32, u32) {
    let mut column = 0;
    // SAFETY: the value is an instruction, as the shim expects.
    let line = unsafe { ffi::wayfuzz_outermost_line(instruction.as_value_ref(), &mut column) };
    (line, column)
}

/// Returns a frame for each source line that has an instruction in the function.
pub fn distinct_lines(function: FunctionValue) -> Vec<Frame> {
    let mut frames = Vec::new();
    // SAFETY: the value is a function, as the shim expects.
    unsafe { ffi::wayfuzz_distinct_lines(function.as_value_ref(), push_frame, &mut frames) };
    frames
}

/// Returns the lines of each of a function's blocks, without those of which a block only computes a value early.
pub fn lines_of_blocks(function: FunctionValue) -> BlockLines {
    extern "C" fn push(lines: &mut BlockLines, block: LLVMBasicBlockRef, raw: &RawFrame) {
        lines.entry(block).or_default().push(raw.read());
    }
    let mut lines = BlockLines::new();
    // SAFETY: the value is a function, as the shim expects, and the sink copies each frame.
    unsafe { ffi::wayfuzz_lines_of_blocks(function.as_value_ref(), push, &mut lines) };
    lines
}

/// Returns the definition of a function and then of each that was inlined in it, with the line that opens its body.
pub fn source_functions(function: FunctionValue) -> Vec<(Frame, u32)> {
    extern "C" fn push(found: &mut Vec<(Frame, u32)>, raw: &RawFrame, body_line: u32) {
        found.push((raw.read(), body_line));
    }
    let mut found = Vec::new();
    // SAFETY: the value is a function, as the shim expects, and the sink copies each frame.
    unsafe { ffi::wayfuzz_source_functions(function.as_value_ref(), push, &mut found) };
    found
}
