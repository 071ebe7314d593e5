//! Safe access to what inkwell lacks. This file wraps the functions in shim.cpp, `values` wraps LLVM's
//! C API, and `call`, `addresses` and `lines` have both for their subjects.

mod addresses;
mod call;
mod ffi;
mod lines;
mod source;
mod values;

pub use addresses::*;
pub use call::Call;
pub use ffi::wayfuzz_register_passes;
pub use lines::*;
pub use source::{Frame, Loop, LoopSizes, Loops};
pub use values::*;

use ffi::{RawFrame, Text, collect_values};
use inkwell::basic_block::BasicBlock;
use inkwell::llvm_sys::prelude::LLVMBasicBlockRef;
use inkwell::module::Module;
use inkwell::values::{
    AsValueRef, BasicValueEnum, CallSiteValue, FunctionValue, GlobalValue, InstructionOpcode,
    InstructionValue, IntValue, PointerValue,
};

/// Returns the arrays of bytes in a variable's initial value, including those inside structures.
pub fn byte_arrays(variable: GlobalValue) -> Vec<Vec<u8>> {
    extern "C" fn push(arrays: &mut Vec<Vec<u8>>, array: Text) {
        arrays.push(array.bytes().to_vec());
    }
    assert!(is_variable(variable));
    let mut arrays = Vec::new();
    // SAFETY: the global was just checked to be a variable, and the sink copies each array.
    unsafe { ffi::wayfuzz_byte_arrays(variable.as_value_ref(), push, &mut arrays) };
    arrays
}

/// Gives a function its traced copy. `cells` has an instruction of each block that has a coverage cell, and that cell.
pub fn add_traced_copy(function: FunctionValue, cells: Vec<(InstructionValue, PointerValue)>) {
    assert!(cells.iter().all(|(_, cell)| cell.is_const()));
    let (starts, cells): (Vec<_>, Vec<_>) =
        cells.iter().map(|(start, cell)| (start.as_value_ref(), cell.as_value_ref())).unzip();
    // SAFETY: both arrays have this length, and the cells are constants. The shim frees nothing of the function itself.
    unsafe {
        ffi::wayfuzz_add_traced_copy(function.as_value_ref(), starts.as_ptr(), cells.as_ptr(), cells.len())
    }
}

/// Makes each `cpuid` run once in a thread. In a virtual machine it traps, and takes longer than most runs.
pub fn cache_cpuid(function: FunctionValue) {
    // SAFETY: the shim takes any function. It moves instructions, but frees none.
    unsafe { ffi::wayfuzz_cache_cpuid(function.as_value_ref()) }
}

/// Replaces each saturating increment with a compare and an add with carry. Hold none of the function's
/// instructions across this call.
pub fn lower_saturating_increments(function: FunctionValue) {
    // SAFETY: the shim takes any function. It frees the increments, which no caller holds.
    unsafe { ffi::wayfuzz_lower_saturating_increments(function.as_value_ref()) }
}

/// Reports an error through clang, which fails the compilation.
pub fn emit_error(module: &Module, message: &str) {
    // SAFETY: LLVM reads the message only during the call, while it is borrowed.
    unsafe { ffi::wayfuzz_emit_error(module.as_mut_ptr(), Text::of(message)) }
}

/// Gives a new instruction its neighbour's source location, or else its function's.
pub fn copy_location(added: InstructionValue, neighbour: InstructionValue) {
    assert!(added.get_parent().is_some());
    // SAFETY: both are instructions, and `added` is in a block, through which the shim finds its function.
    unsafe { ffi::wayfuzz_copy_location(added.as_value_ref(), neighbour.as_value_ref()) }
}

/// Returns whether the function is the resolver of an ifunc.
pub fn resolves_ifunc(function: FunctionValue) -> bool {
    // SAFETY: the shim only reads the function's module, and inkwell makes no function outside one.
    unsafe { ffi::wayfuzz_resolves_ifunc(function.as_value_ref()) }
}

/// Returns whether the function has this name in the source, without its namespaces and parameters.
pub fn has_source_name(function: FunctionValue, name: &str) -> bool {
    // SAFETY: the shim reads the name only during the call, while it is borrowed.
    unsafe { ffi::wayfuzz_has_source_name(function.as_value_ref(), Text::of(name)) }
}

/// Puts a new block on each edge that leaves a block with several exits for one with several entries.
pub fn split_critical_edges(function: FunctionValue) {
    // SAFETY: the shim needs a terminator in every block, which the IR that a pass is given has.
    unsafe { ffi::wayfuzz_split_critical_edges(function.as_value_ref()) }
}

/// Moves the static `alloca`s to the start of the entry block, ahead of any hook.
pub fn hoist_allocas(function: FunctionValue) {
    assert!(has_body(function));
    // SAFETY: the function has an entry block, within which the shim only moves instructions.
    unsafe { ffi::wayfuzz_hoist_allocas(function.as_value_ref()) }
}

/// Returns the first instruction of a block before which code may go.
pub fn block_start(block: BasicBlock<'_>) -> Option<InstructionValue<'_>> {
    // SAFETY: the shim takes any block, and returns one of its instructions or null.
    unsafe { as_instruction(ffi::wayfuzz_block_start(block.as_mut_ptr())) }
}

/// Returns the instructions that leave a function, by return or by unwinding. It replaces the calls that may
/// unwind, so hold none of the function's instructions across it.
pub fn exits(function: FunctionValue<'_>) -> Vec<InstructionValue<'_>> {
    // SAFETY: the shim takes any function. It frees the calls that it replaces, which no caller holds.
    let exits =
        collect_values(|sink, values| unsafe { ffi::wayfuzz_exits(function.as_value_ref(), sink, values) });
    // SAFETY: the shim lists instructions that are still in the function.
    exits.filter_map(|exit| unsafe { as_instruction(exit) }).collect()
}

/// Finds a function's loops.
pub fn loops(function: FunctionValue) -> Loops {
    extern "C" fn insert(
        loops: &mut Loops,
        header: LLVMBasicBlockRef,
        depth: u32,
        statement: Option<&RawFrame>,
        shared_frames: usize,
    ) {
        loops.insert(header, Loop { depth, statement: statement.map(RawFrame::read), shared_frames });
    }
    assert!(has_body(function));
    let mut loops = Loops::new();
    // SAFETY: the function has the body that a dominator tree needs, and the sink copies each frame.
    unsafe { ffi::wayfuzz_loops(function.as_value_ref(), insert, &mut loops) };
    loops
}

/// Measures the innermost loop around each block of a function.
pub fn loop_sizes(function: FunctionValue) -> LoopSizes {
    extern "C" fn insert(sizes: &mut LoopSizes, block: LLVMBasicBlockRef, size: u32) {
        sizes.insert(block, size);
    }
    assert!(has_body(function));
    let mut sizes = LoopSizes::new();
    // SAFETY: the function has the body that a dominator tree needs, and the shim changes nothing.
    unsafe { ffi::wayfuzz_loop_sizes(function.as_value_ref(), insert, &mut sizes) };
    sizes
}

/// Stops the optimiser from unrolling or vectorising a function's loops.
pub fn disable_loop_transforms(function: FunctionValue) {
    assert!(has_body(function));
    // SAFETY: the function has the body that a dominator tree needs, and the shim only adds metadata.
    unsafe { ffi::wayfuzz_disable_loop_transforms(function.as_value_ref()) }
}

/// Returns the number of bytes that a load or a store touches.
pub fn accessed_bytes(access: InstructionValue) -> u64 {
    assert!(matches!(access.get_opcode(), InstructionOpcode::Load | InstructionOpcode::Store));
    // SAFETY: the instruction was just checked to be a load or a store.
    unsafe { ffi::wayfuzz_accessed_bytes(access.as_value_ref()) }
}

/// Returns the constant variable that a pointer leads into, and its size in bytes.
pub fn constant_at(pointer: BasicValueEnum<'_>) -> Option<(GlobalValue<'_>, u64)> {
    let mut bytes = 0;
    // SAFETY: the shim takes any value, and returns a global variable of its module or null.
    let variable =
        unsafe { values::as_global(ffi::wayfuzz_constant_at(pointer.as_value_ref(), &mut bytes)) }?;
    Some((variable, bytes))
}

/// Replaces the call of a comparison's hook by one piece of assembly, which makes it only if the site's gate is open.
/// That adds no block to the function, and spills no register. The assembly is put in after the sanitizers' passes.
/// The caller must not use the call afterwards.
pub fn call_if_open(call: CallSiteValue, gate: PointerValue) {
    assert_eq!(call.count_arguments(), 5);
    // SAFETY: it is a direct call with the five arguments of such a hook, and its handle is given up. A gate is a constant.
    unsafe { ffi::wayfuzz_call_if_open(call.as_value_ref(), gate.as_value_ref()) }
}

/// Completes the functions through which [`call_if_open`] calls hooks. The domains have to be linked in first.
pub fn finish_stubs(module: &Module) {
    // SAFETY: the shim takes any module. It changes only the functions that it made itself.
    unsafe { ffi::wayfuzz_finish_stubs(module.as_mut_ptr()) }
}

/// Returns the constants of a switch's cases, in order.
pub fn cases(switch: InstructionValue<'_>) -> Vec<IntValue<'_>> {
    assert_eq!(switch.get_opcode(), InstructionOpcode::Switch);
    // SAFETY: the instruction was just checked to be a switch.
    let cases = collect_values(|sink, values| unsafe {
        ffi::wayfuzz_case_values(switch.as_value_ref(), sink, values)
    });
    // SAFETY: the value of a case is always an integer constant.
    cases.map(|value| unsafe { IntValue::new(value) }).collect()
}

/// Returns the same as numbers, or none if they are too wide.
pub fn case_values(switch: InstructionValue) -> Vec<u64> {
    cases(switch).into_iter().filter_map(IntValue::get_zero_extended_constant).collect()
}

/// Makes a function run when its module is loaded. A lower priority runs earlier.
pub fn add_constructor(function: FunctionValue, priority: i32) {
    // SAFETY: the shim replaces the module's list of constructors, to which no caller holds a handle.
    unsafe { ffi::wayfuzz_add_constructor(function.as_value_ref(), priority) }
}

/// Removes a module's list of constructors, and returns the functions that were on it.
pub fn take_constructors<'c>(module: &Module<'c>) -> Vec<FunctionValue<'c>> {
    // SAFETY: the shim frees only the list, to which no caller holds a handle.
    let constructors = collect_values(|sink, values| unsafe {
        ffi::wayfuzz_take_constructors(module.as_mut_ptr(), sink, values)
    });
    // SAFETY: each entry of the list names a function, which stays in the module.
    constructors.filter_map(|value| unsafe { FunctionValue::new(value) }).collect()
}

/// Gives a domain the target's triple and layout and drops its flags, so that linking changes none of these.
pub fn adopt_target_settings(domain: &Module, target: &Module) {
    // SAFETY: both modules are borrowed, and the shim frees only named metadata, for which inkwell has no
    // handle.
    unsafe { ffi::wayfuzz_adopt_target_settings(domain.as_mut_ptr(), target.as_mut_ptr()) }
}

/// Makes a function or a variable private to its module.
pub fn internalise(object: GlobalValue) {
    assert!(!is_alias(object));
    // SAFETY: every global but an alias is a `GlobalObject`, which the shim takes.
    unsafe { ffi::wayfuzz_internalise(object.as_value_ref()) }
}

/// Lets the linker and the loader merge the copies of a variable that every object file has.
pub fn share_variable(variable: GlobalValue, target: &Module) {
    assert!(is_variable(variable));
    // SAFETY: the global was just checked to be a variable, and the target is only read.
    unsafe { ffi::wayfuzz_share_variable(variable.as_value_ref(), target.as_mut_ptr()) }
}

fn has_body(function: FunctionValue) -> bool {
    function.get_first_basic_block().is_some()
}
