//! The clang plugin. It names no domain: it finds sites, and calls whichever hooks the domains define.
//!
//! It runs twice on a module. Before the optimiser it handles the sites that optimising would
//! blur, such as a source function's entry. After it come the rest, and the hooks are inlined.

mod domain;
mod forwarding;
mod ir;
mod literals;
mod probe;
mod shim;
mod sites;
mod unit;

use anyhow::{Context, Result, ensure};
use domain::Domain;
use inkwell::llvm_sys::prelude::LLVMModuleRef;
use inkwell::module::Module;
use sites::Stage;
use std::ffi::{c_char, c_void};
use std::mem::ManuallyDrop;

/// The compiled domains, as a list of paths. The wrapper sets it.
const DOMAINS_VARIABLE: &str = "WAYFUZZ_BITCODE";

#[repr(C)]
struct PluginInfo {
    api_version: u32,
    name: *const c_char,
    version: *const c_char,
    register: unsafe extern "C" fn(*mut c_void),
    #[cfg(feature = "llvm22")]
    before_codegen: *const c_void,
}

#[unsafe(no_mangle)]
extern "C" fn llvmGetPassPluginInfo() -> PluginInfo {
    PluginInfo {
        api_version: if cfg!(feature = "llvm22") { 2 } else { 1 },
        name: c"wayfuzz".as_ptr(),
        version: c"1".as_ptr(),
        register: shim::wayfuzz_register_passes,
        #[cfg(feature = "llvm22")]
        before_codegen: std::ptr::null(),
    }
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_run_pass(module: LLVMModuleRef, optimised: bool) {
    // SAFETY: the shim passes a live module, which stays clang's to free.
    let module = ManuallyDrop::new(unsafe { Module::new(module) });
    if let Err(error) = instrument(&module, if optimised { Stage::Optimised } else { Stage::Source }) {
        shim::emit_error(&module, &format!("wayfuzz: {error:#}"));
    }
}

fn instrument(module: &Module, stage: Stage) -> Result<()> {
    // Bitcode that we have seen comes back under -save-temps and -emit-llvm.
    if !ir::mark_once(module, &format!("wayfuzz.{stage:?}")) {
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

    if stage == Stage::Source {
        forwarding::record(module, &functions)?;
        sites::keep_visible(module, &functions, &domains);
    }
    let found = sites::find(module, &functions, &domains, stage);
    if stage == Stage::Optimised || !found.lists.is_empty() {
        let unit = unit::Unit::emit(module, &functions, &domains, &found)?;
        probe::emit(module, &functions, &domains, &found, &unit)?;
    }
    if stage == Stage::Optimised {
        functions.iter().for_each(|&function| ir::allow_popcnt(module, function));
        functions.iter().copied().for_each(shim::remember_cpuid);
        domains.into_iter().try_for_each(|domain| domain.inline_into(module))?;
    }
    Ok(())
}
