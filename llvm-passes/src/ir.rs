//! Small helpers that read and change LLVM's IR.

use crate::shim::{self, Call};
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::module::{Linkage, Module};
use inkwell::types::BasicTypeEnum;
use inkwell::values::{BasicValue, FunctionValue, GlobalValue, InstructionValue};

pub fn instructions(function: FunctionValue<'_>) -> Vec<InstructionValue<'_>> {
    function.get_basic_block_iter().flat_map(|block| block.get_instructions()).collect()
}

pub fn calls(function: FunctionValue<'_>) -> impl Iterator<Item = Call<'_>> {
    instructions(function).into_iter().filter_map(Call::new)
}

pub fn function_of(instruction: InstructionValue<'_>) -> Option<FunctionValue<'_>> {
    instruction.get_parent()?.get_parent()
}

/// Makes an attribute that has no value, such as `noinline`.
pub fn attribute(module: &Module, name: &str) -> Attribute {
    module.get_context().create_enum_attribute(Attribute::get_named_enum_kind_id(name), 0)
}

pub fn has_attribute(function: FunctionValue, name: &str) -> bool {
    function.get_enum_attribute(AttributeLoc::Function, Attribute::get_named_enum_kind_id(name)).is_some()
}

/// Returns whether a function has a body in which hooks may safely run.
pub fn is_instrumentable(function: FunctionValue) -> bool {
    let opted_out =
        ["naked", "nosanitize_coverage", "disable_sanitizer_instrumentation", "presplitcoroutine"];
    // Sanitizers call these while they start, and an ifunc is resolved before relocation ends.
    let name = function.get_name().to_string_lossy();
    let runs_too_early = name.starts_with("__sanitizer_")
        || name.ends_with("san_default_options")
        || name.ends_with("san_default_suppressions");
    // rustc's glue to the allocator has no lines, and would be the site of every request.
    let is_rusts_glue = name.contains("__rust_") && shim::frames(function).is_empty();
    function.count_basic_blocks() > 0
        && !is_rusts_glue
        && function.get_linkage() != Linkage::AvailableExternally
        && !opted_out.iter().any(|name| has_attribute(function, name))
        && !runs_too_early
        && !shim::resolves_ifunc(function)
}

/// Marks an instruction so that sanitizers, and this pass, do not instrument it.
pub fn mark_nosanitize(module: &Module, instruction: InstructionValue) {
    let context = module.get_context();
    let marked = instruction.set_metadata(context.metadata_node(&[]), context.get_kind_id("nosanitize"));
    marked.expect("a node is valid metadata");
}

pub fn is_nosanitize(module: &Module, instruction: InstructionValue) -> bool {
    instruction.has_metadata()
        && instruction.get_metadata(module.get_context().get_kind_id("nosanitize")).is_some()
}

/// Adds a mark to the module as named metadata. Returns false if the module has the mark already.
pub fn mark_once(module: &Module, mark: &str) -> bool {
    module.get_global_metadata_size(mark) == 0
        && module.add_global_metadata(mark, &module.get_context().metadata_node(&[])).is_ok()
}

/// Returns the list of the processor's features that a function may use, such as `+sse,+sse2`.
pub fn target_features(function: FunctionValue) -> String {
    let features = function.get_string_attribute(AttributeLoc::Function, "target-features");
    features.map(|list| list.get_string_value().to_string_lossy().into_owned()).unwrap_or_default()
}

/// Lets a function use the `popcnt` instruction. An inlined hook is compiled with its caller's features,
/// and counting bits is slow without this one.
pub fn allow_popcnt(module: &Module, function: FunctionValue) {
    let features = target_features(function);
    if features.is_empty() {
        return;
    }
    let features = format!("{features},+popcnt");
    let attribute = module.get_context().create_string_attribute("target-features", &features);
    function.add_attribute(AttributeLoc::Function, attribute);
}

/// Adds a constant that is private to the module.
pub fn private_constant<'c>(module: &Module<'c>, name: &str, value: impl BasicValue<'c>) -> GlobalValue<'c> {
    let global = module.add_global(value.as_basic_value_enum().get_type(), None, name);
    global.set_initializer(&value);
    global.set_constant(true);
    global.set_linkage(Linkage::Private);
    global
}

/// Adds a variable that is private to the module, and starts as zero.
pub fn private_variable<'c>(module: &Module<'c>, name: &str, of: BasicTypeEnum<'c>) -> GlobalValue<'c> {
    let global = private_constant(module, name, of.const_zero());
    global.set_constant(false);
    global
}
