//! Gives each function a traced copy, if a domain has `DSF_DATA_FLOW`. The C++ files in data_flow/ make it.

use crate::shim;
use crate::sites::{SiteRef, Sites};
use crate::unit::Unit;
use inkwell::values::FunctionValue;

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
