//! Reads values through LLVM's C API, where inkwell has no method or has one that panics on unusual types.

use inkwell::basic_block::BasicBlock;
use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::{LLVMBasicBlockRef, LLVMValueRef};
use inkwell::module::Module;
use inkwell::values::{
    AsValueRef, BasicValue, BasicValueEnum, FunctionValue, GlobalValue, InstructionValue, MetadataValue,
    PointerValue,
};

/// Wraps an instruction.
///
/// # Safety
/// `value` must be null, or an instruction that lives for `'c`.
pub(super) unsafe fn as_instruction<'c>(value: LLVMValueRef) -> Option<InstructionValue<'c>> {
    // SAFETY: the caller promises that a value which is not null is an instruction.
    if value.is_null() { None } else { Some(unsafe { InstructionValue::new(value) }) }
}

/// Wraps a global.
///
/// # Safety
/// `value` must be null, or a global that lives for `'c`.
pub(super) unsafe fn as_global<'c>(value: LLVMValueRef) -> Option<GlobalValue<'c>> {
    // SAFETY: the caller promises that a value which is not null is a global.
    if value.is_null() { None } else { Some(unsafe { GlobalValue::new(value) }) }
}

/// Wraps a value if its type is one that a C function can take.
///
/// # Safety
/// `value` must be a value that lives for `'c`.
unsafe fn as_basic_value<'c>(value: LLVMValueRef) -> Option<BasicValueEnum<'c>> {
    use inkwell::llvm_sys::LLVMTypeKind::*;
    // SAFETY: the caller promises a live value, and every value has a type.
    let kind = unsafe { LLVMGetTypeKind(LLVMTypeOf(value)) };
    let is_number =
        matches!(kind, LLVMIntegerTypeKind | LLVMFloatTypeKind | LLVMDoubleTypeKind | LLVMX86_FP80TypeKind);
    if !is_number && !matches!(kind, LLVMPointerTypeKind | LLVMStructTypeKind | LLVMVectorTypeKind) {
        return None;
    }
    // SAFETY: `BasicValueEnum` has a variant for each of the kinds just checked.
    Some(unsafe { BasicValueEnum::new(value) })
}

/// Reads an integer constant of at most 64 bits.
///
/// # Safety
/// `value` must be a live value.
unsafe fn as_small_constant(value: LLVMValueRef) -> Option<u64> {
    // SAFETY: the caller promises a live value, and the width is read only if it is an integer.
    let fits = unsafe {
        !LLVMIsAConstantInt(value).is_null() && LLVMGetIntTypeWidth(LLVMTypeOf(value)) <= u64::BITS
    };
    // SAFETY: the value was just checked to be an integer constant that fits.
    if fits { Some(unsafe { LLVMConstIntGetZExtValue(value) }) } else { None }
}

pub(super) fn is_variable(global: GlobalValue) -> bool {
    // SAFETY: the test takes any live value.
    !unsafe { LLVMIsAGlobalVariable(global.as_value_ref()) }.is_null()
}

pub(super) fn is_alias(global: GlobalValue) -> bool {
    // SAFETY: the test takes any live value.
    !unsafe { LLVMIsAGlobalAlias(global.as_value_ref()) }.is_null()
}

/// Deletes the function unless something refers to it. The caller must not use it afterwards.
pub fn delete_if_unused(function: FunctionValue) {
    if function.as_global_value().get_first_use().is_none() {
        // SAFETY: no IR refers to the function, and the caller gives up its handle.
        unsafe { function.delete() }
    }
}

/// Lists everything that uses a value, newest first: instructions, constants and aliases.
fn all_users(value: impl AsValueRef) -> Vec<LLVMValueRef> {
    let mut users = Vec::new();
    // SAFETY: every value has a list of uses, which may be empty.
    let mut next = unsafe { LLVMGetFirstUse(value.as_value_ref()) };
    while !next.is_null() {
        // SAFETY: `next` is a use on that list, and nothing changes the list during this loop.
        unsafe {
            users.push(LLVMGetUser(next));
            next = LLVMGetNextUse(next);
        }
    }
    users
}

/// Returns the instructions that use a value, newest first.
pub fn users<'c>(value: impl AsValueRef + 'c) -> Vec<InstructionValue<'c>> {
    // SAFETY: a user is a live value, and the cast gives null unless it is an instruction.
    all_users(value)
        .into_iter()
        .filter_map(|user| unsafe { as_instruction(LLVMIsAInstruction(user)) })
        .collect()
}

/// Returns the aliases of a function.
pub fn aliases(function: FunctionValue<'_>) -> Vec<GlobalValue<'_>> {
    // SAFETY: a user is a live value, and the cast gives null unless it is an alias, which is a global.
    all_users(function)
        .into_iter()
        .filter_map(|user| unsafe { as_global(LLVMIsAGlobalAlias(user)) })
        .collect()
}

/// Returns whether a constant, such as a table of methods, holds the function's address.
pub fn is_in_a_constant(function: FunctionValue) -> bool {
    // SAFETY: a user is a live value, and both tests take any value.
    let is_constant =
        |user| unsafe { !LLVMIsAConstant(user).is_null() && LLVMIsAGlobalAlias(user).is_null() };
    all_users(function).into_iter().any(is_constant)
}

fn raw_operand(user: InstructionValue, index: u32) -> Option<LLVMValueRef> {
    if index >= user.get_num_operands() {
        return None;
    }
    // SAFETY: the index was just checked to be in range.
    Some(unsafe { LLVMGetOperand(user.as_value_ref(), index) })
}

/// Returns an operand if its type is one that a C function can take.
pub fn operand(user: InstructionValue<'_>, index: u32) -> Option<BasicValueEnum<'_>> {
    let operand = raw_operand(user, index)?;
    // SAFETY: an operand lives as long as the instruction that uses it.
    unsafe { as_basic_value(operand) }
}

/// Returns an operand if it is an integer or a pointer.
pub fn scalar_operand(user: InstructionValue<'_>, index: u32) -> Option<BasicValueEnum<'_>> {
    operand(user, index).filter(|value| value.is_int_value() || value.is_pointer_value())
}

/// Returns an operand if it is an integer constant of at most 64 bits.
pub fn constant_operand(user: InstructionValue, index: u32) -> Option<u64> {
    let operand = raw_operand(user, index)?;
    // SAFETY: an operand lives as long as the instruction that uses it.
    unsafe { as_small_constant(operand) }
}

/// Returns whether a value is a constant of any kind, such as a number or the address of a global.
pub fn is_constant(value: BasicValueEnum) -> bool {
    // SAFETY: the test takes any live value.
    unsafe { LLVMIsConstant(value.as_value_ref()) != 0 }
}

/// Returns an integer constant of at most 64 bits, or zero for a null pointer.
pub fn integer_or_null(value: BasicValueEnum) -> Option<u64> {
    if value.is_pointer_value() && value.into_pointer_value().is_null() {
        return Some(0);
    }
    // SAFETY: the value is live, since it is borrowed from its context.
    unsafe { as_small_constant(value.as_value_ref()) }
}

/// Returns an element of a vector, if that is constant.
pub fn constant_element(vector: BasicValueEnum<'_>, index: u32) -> Option<BasicValueEnum<'_>> {
    let vector = Some(vector).filter(|&vector| vector.is_vector_value() && is_constant(vector))?;
    // SAFETY: the value was just checked to be a constant vector. An index past its end gives null.
    unsafe {
        let element = LLVMGetAggregateElement(vector.as_value_ref(), index);
        if element.is_null() { None } else { as_basic_value(element) }
    }
}

/// Returns a function's parameters, up to the first whose type a C function cannot take.
pub fn parameters(function: FunctionValue<'_>) -> Vec<BasicValueEnum<'_>> {
    // SAFETY: every index is below the count of parameters, each of which lives as long as the function.
    (0..function.count_params())
        .map_while(|index| unsafe { as_basic_value(LLVMGetParam(function.as_value_ref(), index)) })
        .collect()
}

/// Makes a string of metadata from bytes, which need not be text.
pub fn metadata_bytes<'c>(module: &Module<'c>, bytes: &[u8]) -> MetadataValue<'c> {
    let context = module.get_context().raw();
    // SAFETY: LLVM copies the bytes during the call, and the result is metadata of the module's context.
    unsafe {
        MetadataValue::new(LLVMMetadataAsValue(
            context,
            LLVMMDStringInContext2(context, bytes.as_ptr().cast(), bytes.len()),
        ))
    }
}

/// Returns the operands that are functions.
pub fn function_operands(user: InstructionValue<'_>) -> Vec<GlobalValue<'_>> {
    let operands = (0..user.get_num_operands()).filter_map(|index| raw_operand(user, index));
    // SAFETY: an operand is a live value, and the cast gives null unless it is a function, which is a global.
    operands.filter_map(|operand| unsafe { as_global(LLVMIsAFunction(operand)) }).collect()
}

/// Returns an instruction's result if its type is one that a C function can take.
pub fn result(instruction: InstructionValue<'_>) -> Option<BasicValueEnum<'_>> {
    // SAFETY: in LLVM, an instruction is itself the value of its result.
    unsafe { as_basic_value(instruction.as_value_ref()) }
}

/// Returns the text of the constant C string that a pointer points at.
pub fn constant_string(pointer: BasicValueEnum) -> Option<String> {
    // SAFETY: the cast takes any live value, and gives null unless it is a global variable.
    let global = unsafe { as_global(LLVMIsAGlobalVariable(pointer.as_value_ref())) }?;
    let BasicValueEnum::ArrayValue(array) = global.get_initializer()? else { return None };
    Some(String::from_utf8_lossy(array.as_const_string()?).trim_end_matches('\0').to_owned())
}

/// Returns the address `offset` bytes into `base`, as a constant.
pub fn byte_offset(base: GlobalValue<'_>, offset: u32) -> PointerValue<'_> {
    let context = base.as_pointer_value().get_type().get_context();
    let offset = context.i64_type().const_int(offset.into(), false);
    // SAFETY: LLVM needs the indexes to fit the element type, and one index always fits `i8`.
    unsafe { base.as_pointer_value().const_in_bounds_gep(context.i8_type(), &[offset]) }
}

/// Returns the constants that a block with one successor gives to that successor's phi nodes.
pub fn phi_constants(block: BasicBlock) -> Vec<u64> {
    let [next] = successors(block)[..] else { return Vec::new() };
    let mut constants = Vec::new();
    // SAFETY: a successor is a live block, and the cast gives null unless its first instruction is a phi.
    let mut phi = unsafe { LLVMIsAPHINode(LLVMGetFirstInstruction(next)) };
    while !phi.is_null() {
        // SAFETY: `phi` is a phi node, and every index is below its count of incoming values.
        let constant = unsafe {
            (0..LLVMCountIncoming(phi))
                .find(|&index| LLVMGetIncomingBlock(phi, index) == block.as_mut_ptr())
                .and_then(|index| as_small_constant(LLVMGetIncomingValue(phi, index)))
        };
        constants.extend(constant);
        // SAFETY: `phi` is in a block, and the cast gives null unless the next instruction is a phi too.
        phi = unsafe { LLVMIsAPHINode(LLVMGetNextInstruction(phi)) };
    }
    constants
}

/// Returns the blocks that a block may branch to, in the order of its terminator.
pub fn successors(block: BasicBlock) -> Vec<LLVMBasicBlockRef> {
    let Some(last) = block.get_terminator().map(|last| last.as_value_ref()) else { return Vec::new() };
    // SAFETY: `last` is a terminator, and every index is below its count of successors.
    unsafe { (0..LLVMGetNumSuccessors(last)).map(|index| LLVMGetSuccessor(last, index)).collect() }
}

/// Returns whether a value is a constant vector whose elements are not all the same.
pub fn is_varied_constant_vector(value: BasicValueEnum) -> bool {
    let BasicValueEnum::VectorValue(vector) = value else { return false };
    // SAFETY: the cast takes any live value, and gives null unless it is a vector of constant numbers.
    if unsafe { LLVMIsAConstantDataVector(vector.as_value_ref()) }.is_null() {
        return false;
    }
    // SAFETY: it was just checked to be such a vector, and every index is below its size.
    let element = |index| unsafe { LLVMGetAggregateElement(vector.as_value_ref(), index) };
    (1..vector.get_type().get_size()).any(|index| element(index) != element(0))
}
