//! Gives each function a traced copy, if a domain has `DSF_DATA_FLOW`. The C++ files in data_flow/ make it.

use crate::sites::{SiteRef, Sites};
use crate::unit::Unit;
use crate::{ir, shim};
use inkwell::module::Module;
use inkwell::values::FunctionValue;

/// What `__AFL_LOOP` and `__AFL_INIT` call.
const STARTS_OF_RUNS: [&str; 2] = ["wayfuzz_afl_loop", "wayfuzz_afl_init"];

/// Keeps calls out of line in a function in which runs start. It was entered before the run, so its own code is never traced.
pub fn keep_calls_after_start(module: &Module, functions: &[FunctionValue]) {
    for &function in functions {
        if ir::calls(function).any(|call| STARTS_OF_RUNS.contains(&call.callee_name().as_str())) {
            let may_stay = |callee| !ir::has_attribute(callee, "alwaysinline");
            ir::calls(function)
                .filter(|call| call.callee().is_some_and(may_stay))
                .for_each(|call| call.add_attribute(ir::attribute(module, "noinline")));
        }
    }
}

/// Adds the copies. It comes before the hooks of this phase, which a copy does not call.
pub fn add_traced_copies<'c>(functions: &[FunctionValue<'c>], sites: &Sites<'c>, unit: &Unit<'c>) {
    let Some(list) = sites.table.lists.iter().position(|list| list.kind == "edge") else { return };
    let edges = &sites.calls[list];
    for (&function, range) in functions.iter().zip(edges.starts.windows(2)) {
        let cells = edges.hook_calls[range[0] as usize..range[1] as usize].iter().filter_map(|call| {
            let SiteRef::Own { index, .. } = call.site else { return None };
            Some((call.before, unit.coverage_cell(index)?))
        });
        shim::add_traced_copy(function, cells.collect());
    }
}
