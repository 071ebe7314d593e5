//! Renames a target's definitions of the sanitizers' hooks that the runtime defines too.
//!
//! Both would be strong symbols, and the link would fail. The runtime's hook calls the renamed one.

use inkwell::module::Module;

/// The hooks that runtime/c/sanitizers.c defines, without their leading underscores.
const SHARED_HOOKS: [&str; 1] = ["sanitizer_on_print"];

/// Gives each definition of a hook `__NAME` the name `wayfuzz_target_NAME`.
pub fn rename(module: &Module) {
    for hook in SHARED_HOOKS {
        if let Some(function) = module.get_function(&format!("__{hook}"))
            && function.count_basic_blocks() > 0
        {
            function.as_global_value().set_name(&format!("wayfuzz_target_{hook}"));
        }
    }
}
