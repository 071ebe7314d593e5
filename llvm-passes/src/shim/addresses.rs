//! Finds what a pointer points at, and which addresses code and data refer to.

use super::ffi::{self, Text, collect_values};
use super::values::{as_global, as_instruction, is_variable};
use inkwell::basic_block::BasicBlock;
use inkwell::llvm_sys::core::{LLVMIsAAllocaInst, LLVMIsAGlobalVariable};
use inkwell::values::{AsValueRef, BasicValueEnum, GlobalValue, InstructionValue};

/// What a pointer points at. An element of an array at a constant index counts as that array.
pub enum Address<'c> {
    Global(GlobalValue<'c>),
    /// The variable of this `alloca`.
    Local(InstructionValue<'c>),
    /// A field of a structure whose type has this name.
    Field {
        structure: String,
        index: usize,
    },
}

/// Returns what a pointer points at, if it is a variable or a field.
pub fn address(pointer: BasicValueEnum<'_>) -> Option<Address<'_>> {
    let mut structure = Text::of("");
    let mut field = 0;
    // SAFETY: the shim takes any value, and returns a live one. A type's name lives as long as its context.
    let base = unsafe { ffi::wayfuzz_address_base(pointer.as_value_ref(), &mut structure, &mut field) };
    if !structure.bytes().is_empty() {
        return Some(Address::Field { structure: structure.read(), index: field as usize });
    }
    // SAFETY: each cast takes any live value, and gives null unless it is of that kind.
    let (global, local) =
        unsafe { (as_global(LLVMIsAGlobalVariable(base)), as_instruction(LLVMIsAAllocaInst(base))) };
    global.map(Address::Global).or(local.map(Address::Local))
}

/// Returns the functions in a variable's initial value, and the variables there that may hold addresses too.
pub fn held_by(variable: GlobalValue<'_>) -> Vec<GlobalValue<'_>> {
    assert!(is_variable(variable));
    // SAFETY: the global was just checked to be a variable.
    let held =
        collect_values(|sink, values| unsafe { ffi::wayfuzz_held_by(variable.as_value_ref(), sink, values) });
    // SAFETY: the shim lists globals of the variable's module.
    held.filter_map(|global| unsafe { as_global(global) }).collect()
}

/// Returns the global variables that a block uses, of those that may hold addresses.
pub fn variables_used_by(block: BasicBlock<'_>) -> Vec<GlobalValue<'_>> {
    // SAFETY: the shim takes any block, and changes nothing.
    let used = collect_values(|sink, values| unsafe {
        ffi::wayfuzz_variables_used_by(block.as_mut_ptr(), sink, values)
    });
    // SAFETY: the shim lists globals of the block's module.
    used.filter_map(|global| unsafe { as_global(global) }).collect()
}
