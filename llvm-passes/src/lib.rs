//! The clang plugin, which instruments a module. It names no domain: it finds sites, and calls whichever hooks
//! the domains define.
//!
//! It runs twice on a module. Before the optimiser it handles the sites that optimising would
//! remove or move, such as a source function's entry. After it come the rest, and the hooks are inlined.

#![deny(clippy::undocumented_unsafe_blocks)]

mod data_flow;
mod domain;
mod expression;
mod forwarding;
mod hook_calls;
mod ir;
mod literals;
mod shim;
mod sites;
mod source_lines;
mod source_table;
mod string_table;
mod symbol;
mod target_hooks;
mod unit;

use anyhow::{Context, Result, ensure};
use domain::Domain;
use inkwell::llvm_sys::prelude::LLVMModuleRef;
use inkwell::module::Module;
use sites::Phase;
use std::ffi::{c_char, c_void};
use std::mem::ManuallyDrop;

/// The environment variable in which the wrapper lists the paths of the compiled domains.
const DOMAINS_VARIABLE: &str = "WAYFUZZ_BITCODE";

/// The version of LLVM's interface for plugins.
const PLUGIN_API_VERSION: u32 = if cfg!(feature = "llvm22") { 2 } else { 1 };

/// The description of a plugin, with the layout of LLVM's `PassPluginLibraryInfo`.
#[repr(C)]
struct PluginInfo {
    api_version: u32,
    name: *const c_char,
    version: *const c_char,
    register: unsafe extern "C" fn(*mut c_void),
    #[cfg(feature = "llvm22")]
    before_codegen: *const c_void,
}

/// The entry point that LLVM looks up when it loads the plugin.
#[unsafe(no_mangle)]
extern "C" fn llvmGetPassPluginInfo() -> PluginInfo {
    PluginInfo {
        api_version: PLUGIN_API_VERSION,
        name: c"wayfuzz".as_ptr(),
        version: c"1".as_ptr(),
        register: shim::wayfuzz_register_passes,
        #[cfg(feature = "llvm22")]
        before_codegen: std::ptr::null(),
    }
}

/// Runs one phase on a module. The pass in shim.cpp calls it.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_run_pass(module: LLVMModuleRef, optimised: bool) {
    // SAFETY: the shim passes a live module, which stays clang's to free.
    let module = ManuallyDrop::new(unsafe { Module::new(module) });
    if let Err(error) = instrument(&module, if optimised { Phase::Optimised } else { Phase::Source }) {
        shim::emit_error(&module, &format!("wayfuzz: {error:#}"));
    }
}

fn instrument(module: &Module, phase: Phase) -> Result<()> {
    // Under -save-temps and -emit-llvm, bitcode that is already instrumented comes through again.
    if !ir::mark_once(module, &format!("wayfuzz.{phase:?}")) {
        return Ok(());
    }
    let triple = module.get_triple();
    let triple = triple.as_str().to_string_lossy();
    ensure!(triple.starts_with("x86_64"), "only x86-64 can be instrumented, not {triple}: build for x86-64");

    let paths = std::env::var_os(DOMAINS_VARIABLE).with_context(|| {
        format!("{DOMAINS_VARIABLE} is not set: compile with wayfuzz-cc, or see `wayfuzz paths`")
    })?;
    let domains: Vec<Domain> =
        std::env::split_paths(&paths).map(|path| Domain::load(&path, module)).collect::<Result<_>>()?;
    let functions: Vec<_> =
        module.get_functions().filter(|&function| ir::is_instrumentable(function)).collect();

    let wants_data_flow = domains.iter().any(|domain| domain.wants_data_flow);
    if phase == Phase::Source {
        if wants_data_flow {
            data_flow::keep_calls_after_start(module, &functions);
        }
        forwarding::record(module, &functions)?;
        source_table::record(module, &functions)?;
        sites::restrict_optimiser(module, &functions, &domains);
    }
    let sites = sites::find(module, &functions, &domains, phase);
    if phase == Phase::Optimised || !sites.calls.is_empty() {
        let unit = unit::Unit::emit(module, &functions, &domains, &sites)?;
        if wants_data_flow {
            data_flow::add_traced_copies(&functions, &sites, &unit);
        }
        hook_calls::emit(module, &functions, &domains, &sites, &unit)?;
    }
    if phase == Phase::Optimised {
        functions.iter().for_each(|&function| ir::allow_popcnt(module, function));
        functions.iter().copied().for_each(shim::cache_cpuid);
        domains.into_iter().try_for_each(|domain| domain.inline_into(module))?;
        shim::finish_stubs(module);
        // This comes last, since a hook is left without instrumentation by its own name.
        target_hooks::rename(module);
    }
    Ok(())
}
