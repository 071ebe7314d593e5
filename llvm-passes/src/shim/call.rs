//! One type for the two instructions that call a function.

use super::ffi;
use super::values::{as_global, as_instruction, operand};
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::LLVMValueRef;
use inkwell::types::FunctionType;
use inkwell::values::{
    AsValueRef, BasicValueEnum, CallSiteValue, FunctionValue, GlobalValue, InstructionOpcode,
    InstructionValue,
};

/// An instruction that is known to be a `call` or an `invoke`, both of which are a `CallBase` to LLVM.
#[derive(Clone, Copy)]
pub struct Call<'c> {
    instruction: InstructionValue<'c>,
}

impl<'c> Call<'c> {
    /// Returns `None` for any other instruction.
    pub fn new(instruction: InstructionValue<'c>) -> Option<Self> {
        match instruction.get_opcode() {
            InstructionOpcode::Call | InstructionOpcode::Invoke => Some(Call { instruction }),
            _ => None,
        }
    }

    pub fn instruction(self) -> InstructionValue<'c> {
        self.instruction
    }

    fn raw(self) -> LLVMValueRef {
        self.instruction.as_value_ref()
    }

    fn called_value(self) -> LLVMValueRef {
        // SAFETY: every `CallBase` has a called value.
        unsafe { LLVMGetCalledValue(self.raw()) }
    }

    fn call_site(self) -> CallSiteValue<'c> {
        // SAFETY: inkwell's call sites are calls and invokes, which is what `new` admits.
        unsafe { CallSiteValue::new(self.raw()) }
    }

    /// Returns the function that is called, if the call is direct.
    pub fn callee(self) -> Option<FunctionValue<'c>> {
        // SAFETY: the cast gives a function or null, and inkwell turns null into `None`.
        unsafe { FunctionValue::new(LLVMIsAFunction(self.called_value())) }
    }

    /// Returns the function or the alias that is called.
    pub fn named_callee(self) -> Option<GlobalValue<'c>> {
        // SAFETY: the cast gives a global or null.
        unsafe { as_global(LLVMIsAGlobalValue(self.called_value())) }
    }

    /// Returns the type of the function that is called, if the call goes through a pointer.
    pub fn indirect_type(self) -> Option<FunctionType<'c>> {
        // SAFETY: the test takes any live value.
        let is_assembly = !unsafe { LLVMIsAInlineAsm(self.called_value()) }.is_null();
        if is_assembly || self.named_callee().is_some() {
            return None;
        }
        // SAFETY: every `CallBase` records a function type.
        Some(unsafe { FunctionType::new(LLVMGetCalledFunctionType(self.raw())) })
    }

    /// Returns the callee's symbol, which is empty unless the call is direct.
    pub fn callee_name(self) -> String {
        self.callee().map(|callee| callee.get_name().to_string_lossy().into_owned()).unwrap_or_default()
    }

    /// Returns the arguments, up to the first whose type a C function cannot take.
    pub fn arguments(self) -> Vec<BasicValueEnum<'c>> {
        // SAFETY: every `CallBase` has a count of arguments.
        let count = unsafe { LLVMGetNumArgOperands(self.raw()) };
        (0..count).map_while(|index| operand(self.instruction, index)).collect()
    }

    /// Returns whether the call may reach the allocator, as far as its attributes tell.
    pub fn may_allocate(self) -> bool {
        // SAFETY: the shim takes a `CallBase`, and only reads it.
        unsafe { ffi::wayfuzz_may_allocate(self.raw()) }
    }

    /// Returns the instruction before which code goes that is to run when the call returns. A `musttail` call
    /// has none.
    pub fn after(self) -> Option<InstructionValue<'c>> {
        // SAFETY: the shim takes a `CallBase`, and returns an instruction of the same function or null.
        unsafe { as_instruction(ffi::wayfuzz_after_call(self.raw())) }
    }

    pub fn add_attribute(self, attribute: Attribute) {
        self.call_site().add_attribute(AttributeLoc::Function, attribute);
    }

    pub fn has_attribute(self, name: &str) -> bool {
        let kind = Attribute::get_named_enum_kind_id(name);
        self.call_site().get_enum_attribute(AttributeLoc::Function, kind).is_some()
    }

    /// Replaces the call with the callee's body. The caller must not use the call afterwards.
    pub fn inline(self) {
        // SAFETY: the shim takes a `CallBase`. It frees the call, whose handle the caller gives up.
        unsafe { ffi::wayfuzz_inline_call(self.raw()) }
    }
}
