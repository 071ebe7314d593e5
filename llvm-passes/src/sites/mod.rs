//! Finds the sites of each kind that some domain watches, and what their hooks are to be passed.

mod arithmetic;
mod arrays;
mod branches;
mod comparisons;
mod control;
mod finder;
mod graph;
mod heap;
mod hook_call;
mod instructions;
mod libc;

pub use hook_call::{Argument, HookCall, SiteRef};

use crate::domain::Domain;
use crate::forwarding::ForwardingLines;
use crate::ir;
use crate::shim::{self, Call};
use crate::string_table::StringTable;
use finder::Finder;
use inkwell::attributes::AttributeLoc;
use inkwell::module::Module;
use inkwell::values::FunctionValue;
use std::collections::BTreeSet;
use wayfuzz_protocol::branch_table::BranchTable;
use wayfuzz_protocol::unit::{CALL_PREFIX, SiteList, SiteTable};

/// One of the plugin's two runs on a module. The names of the variants go into the module's metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The run before the optimiser.
    Source,
    /// The run after the optimiser.
    Optimised,
}

impl Phase {
    /// Returns the phase that finds this kind of site.
    fn of(kind: &str) -> Phase {
        let optimiser_moves_it =
            matches!(kind, "function" | "div" | "index" | "arithmetic") || kind.starts_with(CALL_PREFIX);
        if optimiser_moves_it { Phase::Source } else { Phase::Optimised }
    }
}

/// The hook calls for one kind of site.
pub struct KindCalls<'c> {
    /// The index of each function's first site, and then the number of sites.
    pub starts: Vec<u32>,
    pub hook_calls: Vec<HookCall<'c>>,
}

/// The sites that one phase found in a module.
pub struct Sites<'c> {
    pub table: SiteTable,
    /// The hook calls for each of `table.lists`, in the same order.
    pub calls: Vec<KindCalls<'c>>,
    /// What decides each branch, if this phase found the edges.
    pub branches: Option<BranchTable>,
}

/// Finds the sites of this phase for every kind that some domain watches.
pub fn find<'c>(
    module: &Module<'c>,
    functions: &[FunctionValue<'c>],
    domains: &[Domain],
    phase: Phase,
) -> Sites<'c> {
    let kinds: BTreeSet<&str> =
        domains.iter().flat_map(Domain::kinds).filter(|kind| Phase::of(kind) == phase).collect();
    // These two reshape the function, so they go before anything holds on to its instructions.
    let mut kinds = Vec::from_iter(kinds);
    kinds.sort_by_key(|kind| !matches!(*kind, "edge" | "function"));

    let forwarding = ForwardingLines::read(module);
    let wrappers =
        if kinds.contains(&"heap") { heap::wrappers(functions, &forwarding) } else { Default::default() };
    let has_edges = kinds.contains(&"edge");
    let mut all_blocks = Vec::new();
    let mut strings = StringTable::default();
    let mut sites = Sites { table: SiteTable::default(), calls: Vec::new(), branches: None };
    for kind in kinds {
        let mut rows = Vec::new();
        let mut hook_calls = Vec::new();
        let mut starts = vec![0];
        for &function in functions {
            shim::hoist_allocas(function);
            let finder = &mut Finder {
                module,
                function,
                strings: &mut strings,
                rows: &mut rows,
                hook_calls: &mut hook_calls,
            };
            match kind {
                "edge" => {
                    let blocks = control::edges(finder, &mut sites.table.edge_lines, &mut sites.table.loops);
                    graph::add_function(finder, &blocks, &mut sites.table.graph);
                    all_blocks.extend(blocks);
                }
                "function" => control::entry_and_exits(finder),
                "cmp" => comparisons::integers(finder),
                "fcmp" => comparisons::floats(finder),
                "load" | "store" => instructions::accesses(finder, kind == "store"),
                "access" => arrays::accesses(finder),
                "table" => arrays::tables(finder),
                "arithmetic" => arithmetic::operations(finder),
                "div" => instructions::divisions(finder),
                "index" => instructions::indexes(finder),
                "memcmp" => {
                    libc::comparisons(finder);
                    comparisons::wide_values(finder);
                }
                "scan" => libc::scans(finder),
                "heap" => heap::calls(finder, &forwarding, &wrappers),
                _ => control::calls_of(finder, kind.strip_prefix(CALL_PREFIX).unwrap_or(kind)),
            }
            starts.push(rows.len() as u32);
        }
        sites.table.lists.push(SiteList { kind: kind.to_owned(), rows });
        sites.calls.push(KindCalls { starts, hook_calls });
    }
    sites.table.forwarding = forwarding.lines().map(|frame| strings.row(frame)).collect();
    if has_edges {
        sites.table.graph.tabled = graph::functions_in_constants(module);
        let kinds = sites.table.lists.iter().map(|list| list.kind.as_str());
        let calls = kinds.zip(sites.calls.iter().map(|calls| &calls.hook_calls[..]));
        sites.branches = Some(BranchTable {
            branches: branches::find(&all_blocks, calls, &mut strings),
            uses: graph::used_variables(module, &all_blocks),
            holds: graph::held_addresses(module),
        });
    }
    sites.table.strings = strings.strings;
    if phase == Phase::Optimised {
        sites.table.literals = crate::literals::of(module);
    }
    sites
}

/// Stops the optimiser from hiding a comparison, or distorting a count, that a domain will watch.
pub fn restrict_optimiser(module: &Module, functions: &[FunctionValue], domains: &[Domain]) {
    let counts = |domain: &Domain| ["edge", "load", "store"].iter().any(|kind| domain.watches(kind));
    let exact_counts = domains.iter().any(|domain| counts(domain) && !domain.accepts_rough_counts);
    let string_comparisons = domains.iter().any(|domain| domain.watches("memcmp"));
    for &function in functions {
        if !ir::has_attribute(function, "optnone") {
            function.add_attribute(AttributeLoc::Function, ir::attribute(module, "optforfuzzing"));
        }
        if exact_counts {
            shim::disable_loop_transforms(function);
        }
        if string_comparisons {
            for call in ir::calls(function).filter(|&call| libc::is_comparison(call)) {
                call.add_attribute(ir::attribute(module, "nobuiltin"));
            }
        }
        // Two aborts or panics that were merged into one would have no line.
        let never_returns =
            |call: &Call| call.callee().is_some_and(|callee| ir::has_attribute(callee, "noreturn"));
        ir::calls(function)
            .filter(never_returns)
            .for_each(|call| call.add_attribute(ir::attribute(module, "nomerge")));
    }
}
