//! The declarations of the functions in shim.cpp, gated_call.cpp and data_flow/, and the types that are passed to and from them.

use super::source::{Frame, LoopSizes, Loops};
use inkwell::llvm_sys::prelude::{LLVMBasicBlockRef, LLVMModuleRef, LLVMValueRef};
use std::ffi::c_void;
use std::marker::PhantomData;
use std::path::Path;

/// A borrowed string of bytes, with the layout of `Text` in shim.cpp.
#[repr(C)]
pub struct Text<'a> {
    start: *const u8,
    length: usize,
    borrow: PhantomData<&'a [u8]>,
}

impl<'a> Text<'a> {
    pub fn of(text: &'a str) -> Self {
        Text { start: text.as_ptr(), length: text.len(), borrow: PhantomData }
    }

    pub fn bytes(&self) -> &[u8] {
        // LLVM's empty strings may have a null pointer, which a slice may not.
        if self.length == 0 {
            return &[];
        }
        // SAFETY: the bytes belong to a `str` that is still borrowed, or to an LLVM string that outlives the
        // callback which was given this `Text`.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }

    pub fn read(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }
}

/// A source location, with the layout of `Frame` in shim.cpp.
#[repr(C)]
pub struct RawFrame<'a> {
    directory: Text<'a>,
    file: Text<'a>,
    function: Text<'a>,
    line: u32,
    column: u32,
}

impl RawFrame<'_> {
    pub fn read(&self) -> Frame {
        let file = Path::new(&self.directory.read()).join(self.file.read()).to_string_lossy().into_owned();
        Frame { file, line: self.line, column: self.column, function: self.function.read() }
    }
}

/// The source lines of each block of a function.
pub type BlockLines = std::collections::HashMap<LLVMBasicBlockRef, Vec<Frame>>;

// A sink is a callback that shim.cpp calls once for each result, with the collection that it was given.
// The shim keeps neither after it returns.
type LoopSink = extern "C" fn(&mut Loops, LLVMBasicBlockRef, u32, Option<&RawFrame>, usize);
type SizeSink = extern "C" fn(&mut LoopSizes, LLVMBasicBlockRef, u32);
pub type ValueSink = extern "C" fn(&mut Vec<LLVMValueRef>, LLVMValueRef);
type BytesSink = extern "C" fn(&mut Vec<Vec<u8>>, Text);
type FunctionSink = extern "C" fn(&mut Vec<(Frame, u32)>, &RawFrame, u32);
type BlockLineSink = extern "C" fn(&mut BlockLines, LLVMBasicBlockRef, &RawFrame);
type FrameSink = extern "C" fn(&mut Vec<Frame>, &RawFrame);

/// Collects the values that a function of the shim passes to its sink.
pub fn collect_values(
    list: impl FnOnce(ValueSink, &mut Vec<LLVMValueRef>),
) -> impl Iterator<Item = LLVMValueRef> {
    extern "C" fn push(values: &mut Vec<LLVMValueRef>, value: LLVMValueRef) {
        values.push(value);
    }
    let mut values = Vec::new();
    list(push, &mut values);
    values.into_iter()
}

#[allow(improper_ctypes, reason = "the shim only hands the collections back to the sinks")]
unsafe extern "C" {
    pub fn wayfuzz_register_passes(builder: *mut c_void);
    pub fn wayfuzz_emit_error(module: LLVMModuleRef, message: Text);
    pub fn wayfuzz_frames(value: LLVMValueRef, sink: FrameSink, frames: &mut Vec<Frame>);
    pub fn wayfuzz_distinct_lines(function: LLVMValueRef, sink: FrameSink, frames: &mut Vec<Frame>);
    pub fn wayfuzz_lines_of_blocks(function: LLVMValueRef, sink: BlockLineSink, lines: &mut BlockLines);
    pub fn wayfuzz_source_functions(
        function: LLVMValueRef,
        sink: FunctionSink,
        found: &mut Vec<(Frame, u32)>,
    );
    pub fn wayfuzz_outermost_line(instruction: LLVMValueRef, column: &mut u32) -> u32;
    pub fn wayfuzz_address_base(pointer: LLVMValueRef, structure: &mut Text, field: &mut u32)
    -> LLVMValueRef;
    pub fn wayfuzz_held_by(variable: LLVMValueRef, sink: ValueSink, values: &mut Vec<LLVMValueRef>);
    pub fn wayfuzz_variables_used_by(
        block: LLVMBasicBlockRef,
        sink: ValueSink,
        values: &mut Vec<LLVMValueRef>,
    );
    pub fn wayfuzz_copy_location(added: LLVMValueRef, neighbour: LLVMValueRef);
    pub fn wayfuzz_resolves_ifunc(function: LLVMValueRef) -> bool;
    pub fn wayfuzz_may_allocate(call: LLVMValueRef) -> bool;
    pub fn wayfuzz_has_source_name(function: LLVMValueRef, name: Text) -> bool;
    pub fn wayfuzz_split_critical_edges(function: LLVMValueRef);
    pub fn wayfuzz_hoist_allocas(function: LLVMValueRef);
    pub fn wayfuzz_block_start(block: LLVMBasicBlockRef) -> LLVMValueRef;
    pub fn wayfuzz_after_call(call: LLVMValueRef) -> LLVMValueRef;
    pub fn wayfuzz_exits(function: LLVMValueRef, sink: ValueSink, values: &mut Vec<LLVMValueRef>);
    pub fn wayfuzz_disable_loop_transforms(function: LLVMValueRef);
    pub fn wayfuzz_loop_sizes(function: LLVMValueRef, sink: SizeSink, sizes: &mut LoopSizes);
    pub fn wayfuzz_loops(function: LLVMValueRef, sink: LoopSink, loops: &mut Loops);
    pub fn wayfuzz_accessed_bytes(access: LLVMValueRef) -> u64;
    pub fn wayfuzz_constant_at(pointer: LLVMValueRef, bytes: &mut u64) -> LLVMValueRef;
    pub fn wayfuzz_case_values(switch: LLVMValueRef, sink: ValueSink, values: &mut Vec<LLVMValueRef>);
    pub fn wayfuzz_byte_arrays(constant: LLVMValueRef, sink: BytesSink, arrays: &mut Vec<Vec<u8>>);
    pub fn wayfuzz_add_traced_copy(
        function: LLVMValueRef,
        starts: *const LLVMValueRef,
        cells: *const LLVMValueRef,
        count: usize,
    );
    pub fn wayfuzz_cache_cpuid(function: LLVMValueRef);
    pub fn wayfuzz_lower_saturating_increments(function: LLVMValueRef);
    pub fn wayfuzz_call_if_open(call: LLVMValueRef, gate: LLVMValueRef);
    pub fn wayfuzz_finish_stubs(module: LLVMModuleRef);
    pub fn wayfuzz_inline_call(call: LLVMValueRef);
    pub fn wayfuzz_add_constructor(function: LLVMValueRef, priority: i32);
    pub fn wayfuzz_take_constructors(module: LLVMModuleRef, sink: ValueSink, values: &mut Vec<LLVMValueRef>);
    pub fn wayfuzz_adopt_target_settings(domain: LLVMModuleRef, target: LLVMModuleRef);
    pub fn wayfuzz_internalise(object: LLVMValueRef);
    pub fn wayfuzz_share_variable(variable: LLVMValueRef, target: LLVMModuleRef);
}
