//! Safe forms of the functions in shim.cpp, and the few reads that inkwell lacks.
//!
//! SAFETY, for every block here: inkwell's types point at live LLVM objects, and each function
//! passes the kind of object that its C++ twin declares.

use inkwell::basic_block::BasicBlock;
use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::{LLVMBasicBlockRef, LLVMModuleRef, LLVMUseRef, LLVMValueRef};
use inkwell::module::Module;
use inkwell::values::{
    AsValueRef, BasicValueEnum, FunctionValue, GlobalValue, InstructionOpcode, InstructionValue, IntValue,
};
use std::collections::HashMap;
use std::ffi::c_void;
use std::path::Path;

#[repr(C)]
struct Text(*const u8, usize);

impl Text {
    fn of(text: &str) -> Text {
        Text(text.as_ptr(), text.len())
    }

    fn bytes(&self) -> &[u8] {
        if self.1 == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.0, self.1) } }
    }

    fn read(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }
}

#[repr(C)]
struct RawFrame {
    directory: Text,
    file: Text,
    function: Text,
    line: u32,
}

impl RawFrame {
    fn read(&self) -> Frame {
        let file = Path::new(&self.directory.read()).join(self.file.read()).to_string_lossy().into_owned();
        Frame { file, line: self.line, function: self.function.read() }
    }
}

/// By header: how deeply the loop is nested, its statement, and how many outer frames its branches share.
pub type Loops = HashMap<LLVMBasicBlockRef, (u32, Option<Frame>, usize)>;

type LoopSink = extern "C" fn(&mut Loops, LLVMBasicBlockRef, u32, Option<&RawFrame>, usize);
type LoopSizes = HashMap<LLVMBasicBlockRef, u32>;
type SizeSink = extern "C" fn(&mut LoopSizes, LLVMBasicBlockRef, u32);
type ValueSink = extern "C" fn(&mut Vec<LLVMValueRef>, LLVMValueRef);
type BytesSink = extern "C" fn(&mut Vec<Vec<u8>>, Text);
type FrameSink = extern "C" fn(&mut Vec<Frame>, &RawFrame);

#[allow(improper_ctypes, reason = "the shim only hands the vectors back to the sinks")]
unsafe extern "C" {
    pub fn wayfuzz_register_passes(builder: *mut c_void);
    fn wayfuzz_emit_error(module: LLVMModuleRef, message: Text);
    fn wayfuzz_frames(value: LLVMValueRef, sink: FrameSink, frames: &mut Vec<Frame>);
    fn wayfuzz_locate_like(added: LLVMValueRef, neighbour: LLVMValueRef);
    fn wayfuzz_resolves_ifunc(function: LLVMValueRef) -> bool;
    fn wayfuzz_may_allocate(call: LLVMValueRef) -> bool;
    fn wayfuzz_has_source_name(function: LLVMValueRef, name: Text) -> bool;
    fn wayfuzz_split_critical_edges(function: LLVMValueRef);
    fn wayfuzz_hoist_allocas(function: LLVMValueRef);
    fn wayfuzz_block_start(block: LLVMBasicBlockRef) -> LLVMValueRef;
    fn wayfuzz_after_call(call: LLVMValueRef) -> LLVMValueRef;
    fn wayfuzz_exits(function: LLVMValueRef, sink: ValueSink, values: &mut Vec<LLVMValueRef>);
    fn wayfuzz_keep_loops(function: LLVMValueRef);
    fn wayfuzz_loop_sizes(function: LLVMValueRef, sink: SizeSink, sizes: &mut LoopSizes);
    fn wayfuzz_loops(function: LLVMValueRef, sink: LoopSink, loops: &mut Loops);
    fn wayfuzz_accessed_bytes(access: LLVMValueRef) -> u64;
    fn wayfuzz_case_values(switch: LLVMValueRef, sink: ValueSink, values: &mut Vec<LLVMValueRef>);
    fn wayfuzz_byte_arrays(constant: LLVMValueRef, sink: BytesSink, arrays: &mut Vec<Vec<u8>>);
    fn wayfuzz_remember_cpuid(function: LLVMValueRef);
    fn wayfuzz_count_by_carry(function: LLVMValueRef);
    fn wayfuzz_inline_call(call: LLVMValueRef);
    fn wayfuzz_add_constructor(function: LLVMValueRef, priority: i32);
    fn wayfuzz_take_constructors(module: LLVMModuleRef, sink: ValueSink, values: &mut Vec<LLVMValueRef>);
    fn wayfuzz_conform(domain: LLVMModuleRef, target: LLVMModuleRef);
    fn wayfuzz_internalise(object: LLVMValueRef);
    fn wayfuzz_share_variable(variable: LLVMValueRef, target: LLVMModuleRef);
}

fn gather(list: impl FnOnce(ValueSink, &mut Vec<LLVMValueRef>)) -> impl Iterator<Item = LLVMValueRef> {
    extern "C" fn push(values: &mut Vec<LLVMValueRef>, value: LLVMValueRef) {
        values.push(value);
    }
    let mut values = Vec::new();
    list(push, &mut values);
    values.into_iter()
}

fn instruction<'c>(value: LLVMValueRef) -> Option<InstructionValue<'c>> {
    (!value.is_null()).then(|| unsafe { InstructionValue::new(value) })
}

#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub file: String,
    pub line: u32,
    pub function: String,
}

/// The source lines of an instruction, through inlined calls and innermost first, or of a function.
pub fn frames(value: impl AsValueRef) -> Vec<Frame> {
    extern "C" fn push(frames: &mut Vec<Frame>, raw: &RawFrame) {
        frames.push(raw.read());
    }
    let mut frames = Vec::new();
    unsafe { wayfuzz_frames(value.as_value_ref(), push, &mut frames) };
    frames
}

/// The arrays of bytes that a variable starts with, also those inside structures.
pub fn byte_arrays(variable: GlobalValue) -> Vec<Vec<u8>> {
    extern "C" fn push(arrays: &mut Vec<Vec<u8>>, array: Text) {
        arrays.push(array.bytes().to_vec());
    }
    let mut arrays = Vec::new();
    unsafe { wayfuzz_byte_arrays(variable.as_value_ref(), push, &mut arrays) };
    arrays
}

/// Each `cpuid` is to run once in a thread. In a virtual machine it traps, and takes longer than most runs.
pub fn remember_cpuid(function: FunctionValue) {
    unsafe { wayfuzz_remember_cpuid(function.as_value_ref()) }
}

pub fn count_by_carry(function: FunctionValue) {
    unsafe { wayfuzz_count_by_carry(function.as_value_ref()) }
}

pub fn emit_error(module: &Module, message: &str) {
    unsafe { wayfuzz_emit_error(module.as_mut_ptr(), Text::of(message)) }
}

pub fn locate_like(added: InstructionValue, neighbour: InstructionValue) {
    unsafe { wayfuzz_locate_like(added.as_value_ref(), neighbour.as_value_ref()) }
}

pub fn resolves_ifunc(function: FunctionValue) -> bool {
    unsafe { wayfuzz_resolves_ifunc(function.as_value_ref()) }
}

/// Compares the name without its namespaces and parameters.
pub fn has_source_name(function: FunctionValue, name: &str) -> bool {
    unsafe { wayfuzz_has_source_name(function.as_value_ref(), Text::of(name)) }
}

pub fn split_critical_edges(function: FunctionValue) {
    unsafe { wayfuzz_split_critical_edges(function.as_value_ref()) }
}

pub fn hoist_allocas(function: FunctionValue) {
    unsafe { wayfuzz_hoist_allocas(function.as_value_ref()) }
}

/// The first instruction before which code may go.
pub fn block_start(block: BasicBlock<'_>) -> Option<InstructionValue<'_>> {
    instruction(unsafe { wayfuzz_block_start(block.as_mut_ptr()) })
}

/// Replaces the calls that may unwind, so call it before holding on to any instruction.
pub fn exits(function: FunctionValue<'_>) -> Vec<InstructionValue<'_>> {
    gather(|sink, values| unsafe { wayfuzz_exits(function.as_value_ref(), sink, values) })
        .filter_map(instruction)
        .collect()
}

pub fn loops(function: FunctionValue) -> Loops {
    extern "C" fn insert(
        loops: &mut Loops,
        header: LLVMBasicBlockRef,
        depth: u32,
        statement: Option<&RawFrame>,
        frames: usize,
    ) {
        loops.insert(header, (depth, statement.map(RawFrame::read), frames));
    }
    let mut loops = Loops::new();
    unsafe { wayfuzz_loops(function.as_value_ref(), insert, &mut loops) };
    loops
}

/// For each block in a loop, how many blocks the innermost such loop has.
pub fn loop_sizes(function: FunctionValue) -> LoopSizes {
    extern "C" fn insert(sizes: &mut LoopSizes, block: LLVMBasicBlockRef, size: u32) {
        sizes.insert(block, size);
    }
    let mut sizes = LoopSizes::new();
    unsafe { wayfuzz_loop_sizes(function.as_value_ref(), insert, &mut sizes) };
    sizes
}

pub fn keep_loops(function: FunctionValue) {
    unsafe { wayfuzz_keep_loops(function.as_value_ref()) }
}

pub fn accessed_bytes(access: InstructionValue) -> u64 {
    assert!(matches!(access.get_opcode(), InstructionOpcode::Load | InstructionOpcode::Store));
    unsafe { wayfuzz_accessed_bytes(access.as_value_ref()) }
}

pub fn case_values(switch: InstructionValue) -> Vec<u64> {
    assert_eq!(switch.get_opcode(), InstructionOpcode::Switch);
    gather(|sink, values| unsafe { wayfuzz_case_values(switch.as_value_ref(), sink, values) })
        .filter_map(|value| unsafe { IntValue::new(value) }.get_zero_extended_constant())
        .collect()
}

pub fn add_constructor(function: FunctionValue, priority: i32) {
    unsafe { wayfuzz_add_constructor(function.as_value_ref(), priority) }
}

pub fn take_constructors<'c>(module: &Module<'c>) -> Vec<FunctionValue<'c>> {
    gather(|sink, values| unsafe { wayfuzz_take_constructors(module.as_mut_ptr(), sink, values) })
        .filter_map(|value| unsafe { FunctionValue::new(value) })
        .collect()
}

pub fn conform(domain: &Module, target: &Module) {
    unsafe { wayfuzz_conform(domain.as_mut_ptr(), target.as_mut_ptr()) }
}

pub fn internalise(object: GlobalValue) {
    unsafe { wayfuzz_internalise(object.as_value_ref()) }
}

pub fn share_variable(variable: GlobalValue, target: &Module) {
    unsafe { wayfuzz_share_variable(variable.as_value_ref(), target.as_mut_ptr()) }
}

/// Deletes the function unless something refers to it.
pub fn delete_if_unused(function: FunctionValue) {
    if inkwell::values::BasicValue::get_first_use(&function.as_global_value()).is_none() {
        unsafe { function.delete() }
    }
}

/// The instructions that use a value.
pub fn users<'c>(value: impl AsValueRef + 'c) -> Vec<InstructionValue<'c>> {
    all_users(value).filter_map(|user| instruction(unsafe { LLVMIsAInstruction(user) })).collect()
}

/// An operand that is an integer or a pointer. inkwell panics on some of the other types.
pub fn scalar_operand(user: InstructionValue<'_>, index: u32) -> Option<BasicValueEnum<'_>> {
    operand(user, index).filter(|value| value.is_int_value() || value.is_pointer_value())
}

/// An operand of any type that a C function can take.
pub fn operand(user: InstructionValue<'_>, index: u32) -> Option<BasicValueEnum<'_>> {
    (index < user.get_num_operands()).then(|| basic(unsafe { LLVMGetOperand(user.as_value_ref(), index) }))?
}

pub fn result(instruction: InstructionValue<'_>) -> Option<BasicValueEnum<'_>> {
    basic(instruction.as_value_ref())
}

fn basic<'c>(value: LLVMValueRef) -> Option<BasicValueEnum<'c>> {
    use inkwell::llvm_sys::LLVMTypeKind::*;
    let kind = unsafe { LLVMGetTypeKind(LLVMTypeOf(value)) };
    let number =
        matches!(kind, LLVMIntegerTypeKind | LLVMFloatTypeKind | LLVMDoubleTypeKind | LLVMX86_FP80TypeKind);
    let other = matches!(kind, LLVMPointerTypeKind | LLVMStructTypeKind | LLVMVectorTypeKind);
    (number || other).then(|| unsafe { BasicValueEnum::new(value) })
}

/// The text of a pointer to a constant C string.
pub fn constant_string(pointer: BasicValueEnum) -> Option<String> {
    let global = unsafe { LLVMIsAGlobalVariable(pointer.as_value_ref()) };
    let global = (!global.is_null()).then(|| unsafe { GlobalValue::new(global) })?;
    let BasicValueEnum::ArrayValue(array) = global.get_initializer()? else { return None };
    Some(String::from_utf8_lossy(array.as_const_string()?).trim_end_matches('\0').to_owned())
}

/// `base` plus `offset` bytes, as a constant.
pub fn byte_offset(base: GlobalValue<'_>, offset: u32) -> inkwell::values::PointerValue<'_> {
    let context = base.as_pointer_value().get_type().get_context();
    let offset = context.i64_type().const_int(offset.into(), false);
    unsafe { base.as_pointer_value().const_in_bounds_gep(context.i8_type(), &[offset]) }
}

fn all_users(value: impl AsValueRef) -> impl Iterator<Item = LLVMValueRef> {
    let present = |next: LLVMUseRef| (!next.is_null()).then_some(next);
    let uses =
        std::iter::successors(present(unsafe { LLVMGetFirstUse(value.as_value_ref()) }), move |&last| {
            present(unsafe { LLVMGetNextUse(last) })
        });
    uses.map(|one| unsafe { LLVMGetUser(one) })
}

fn global<'c>(value: LLVMValueRef) -> Option<GlobalValue<'c>> {
    (!value.is_null()).then(|| unsafe { GlobalValue::new(value) })
}

pub fn aliases(function: FunctionValue<'_>) -> Vec<GlobalValue<'_>> {
    all_users(function).filter_map(|user| global(unsafe { LLVMIsAGlobalAlias(user) })).collect()
}

pub fn is_in_a_constant(function: FunctionValue) -> bool {
    all_users(function)
        .any(|user| unsafe { !LLVMIsAConstant(user).is_null() && LLVMIsAGlobalAlias(user).is_null() })
}

pub fn function_operands(user: InstructionValue<'_>) -> Vec<GlobalValue<'_>> {
    let operands =
        (0..user.get_num_operands()).map(|index| unsafe { LLVMGetOperand(user.as_value_ref(), index) });
    operands.filter_map(|operand| global(unsafe { LLVMIsAFunction(operand) })).collect()
}

fn small_constant(value: LLVMValueRef) -> Option<u64> {
    let is_small =
        || unsafe { !LLVMIsAConstantInt(value).is_null() && LLVMGetIntTypeWidth(LLVMTypeOf(value)) <= 64 };
    is_small().then(|| unsafe { LLVMConstIntGetZExtValue(value) })
}

pub fn constant_operand(user: InstructionValue, index: u32) -> Option<u64> {
    small_constant(unsafe { LLVMGetOperand(user.as_value_ref(), index) })
}

/// Those that the phis of its only successor take from it.
pub fn constants_passed_on(block: BasicBlock) -> Vec<u64> {
    let [next] = successors(block)[..] else { return Vec::new() };
    let phi = |value| Some(unsafe { LLVMIsAPHINode(value) }).filter(|phi| !phi.is_null());
    let phis = std::iter::successors(phi(unsafe { LLVMGetFirstInstruction(next) }), |&last| {
        phi(unsafe { LLVMGetNextInstruction(last) })
    });
    let taken = |phi| unsafe {
        let index = (0..LLVMCountIncoming(phi))
            .find(|&index| LLVMGetIncomingBlock(phi, index) == block.as_mut_ptr())?;
        small_constant(LLVMGetIncomingValue(phi, index))
    };
    phis.filter_map(taken).collect()
}

pub fn successors(block: BasicBlock) -> Vec<LLVMBasicBlockRef> {
    let Some(last) = block.get_terminator().map(|last| last.as_value_ref()) else { return Vec::new() };
    unsafe { (0..LLVMGetNumSuccessors(last)).map(|index| LLVMGetSuccessor(last, index)).collect() }
}

/// A `call` or an `invoke`.
#[derive(Clone, Copy)]
pub struct Call<'c>(InstructionValue<'c>);

impl<'c> Call<'c> {
    pub fn new(instruction: InstructionValue<'c>) -> Option<Self> {
        let opcode = instruction.get_opcode();
        matches!(opcode, InstructionOpcode::Call | InstructionOpcode::Invoke).then_some(Call(instruction))
    }

    pub fn instruction(self) -> InstructionValue<'c> {
        self.0
    }

    pub fn callee(self) -> Option<FunctionValue<'c>> {
        unsafe { FunctionValue::new(LLVMIsAFunction(LLVMGetCalledValue(self.0.as_value_ref()))) }
    }

    /// A function, or an alias of one.
    pub fn named_callee(self) -> Option<GlobalValue<'c>> {
        global(unsafe { LLVMIsAGlobalValue(LLVMGetCalledValue(self.0.as_value_ref())) })
    }

    pub fn indirect_type(self) -> Option<inkwell::types::FunctionType<'c>> {
        let call = self.0.as_value_ref();
        let is_indirect =
            self.named_callee().is_none() && unsafe { LLVMIsAInlineAsm(LLVMGetCalledValue(call)) }.is_null();
        is_indirect.then(|| unsafe { inkwell::types::FunctionType::new(LLVMGetCalledFunctionType(call)) })
    }

    pub fn callee_name(self) -> String {
        self.callee().map(|callee| callee.get_name().to_string_lossy().into_owned()).unwrap_or_default()
    }

    pub fn arguments(self) -> Vec<BasicValueEnum<'c>> {
        let count = unsafe { LLVMGetNumArgOperands(self.0.as_value_ref()) };
        (0..count).map_while(|index| operand(self.0, index)).collect()
    }

    pub fn may_allocate(self) -> bool {
        unsafe { wayfuzz_may_allocate(self.0.as_value_ref()) }
    }

    /// Where code goes that is to run when the call returns. A `musttail` call has no such place.
    pub fn after(self) -> Option<InstructionValue<'c>> {
        instruction(unsafe { wayfuzz_after_call(self.0.as_value_ref()) })
    }

    pub fn add_attribute(self, attribute: inkwell::attributes::Attribute) {
        let call = unsafe { inkwell::values::CallSiteValue::new(self.0.as_value_ref()) };
        call.add_attribute(inkwell::attributes::AttributeLoc::Function, attribute);
    }

    pub fn has_attribute(self, name: &str) -> bool {
        let call = unsafe { inkwell::values::CallSiteValue::new(self.0.as_value_ref()) };
        let kind = inkwell::attributes::Attribute::get_named_enum_kind_id(name);
        call.get_enum_attribute(inkwell::attributes::AttributeLoc::Function, kind).is_some()
    }

    pub fn inline(self) {
        unsafe { wayfuzz_inline_call(self.0.as_value_ref()) }
    }
}
