//! Finds the sites of each kind that some domain watches, and what their hooks are to be passed.

mod control;
mod graph;
mod heap;
mod instructions;
mod libc;

use crate::domain::Domain;
use crate::forwarding::Forwarding;
use crate::ir;
use crate::shim::{self, Call, Frame};
use inkwell::attributes::AttributeLoc;
use inkwell::module::Module;
use inkwell::values::{BasicValueEnum, FunctionValue, InstructionValue, IntValue};
use std::collections::{BTreeSet, HashMap};
use wayfuzz_protocol::unit::{CALL_PREFIX, Role, Row, SiteList, SiteTable, is_standard_library, traits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Source,
    Optimised,
}

impl Stage {
    fn of(kind: &str) -> Stage {
        let blurred = matches!(kind, "function" | "div" | "index") || kind.starts_with(CALL_PREFIX);
        if blurred { Stage::Source } else { Stage::Optimised }
    }
}

#[derive(Clone)]
pub enum Argument<'c> {
    /// Passed as it is. The hook declares its type.
    Exact(BasicValueEnum<'c>),
    /// An integer or a pointer, widened with zeros where the hook takes an integer.
    Unsigned(BasicValueEnum<'c>),
    Signed(BasicValueEnum<'c>),
    /// The exclusive-or of integers of one type, widened with zeros.
    Xor([IntValue<'c>; 3]),
    /// Zero also stands for a null pointer.
    Number(u64),
    Numbers(Vec<u64>),
}

#[derive(Clone, Copy)]
pub enum SiteOf {
    Own {
        index: u32,
        traits: u32,
    },
    /// The site that the function's caller noted.
    Caller,
}

/// A place where a hook is to be called.
pub struct Probe<'c> {
    pub event: &'static str,
    pub site: SiteOf,
    pub before: InstructionValue<'c>,
    pub arguments: Vec<Argument<'c>>,
}

/// The probes of one kind. `starts` has each function's first site, and then their number.
pub struct Probes<'c> {
    pub starts: Vec<u32>,
    pub probes: Vec<Probe<'c>>,
}

/// `lists` runs parallel to `table.lists`.
pub struct Found<'c> {
    pub table: SiteTable,
    pub lists: Vec<Probes<'c>>,
}

/// Gathers the sites of one kind, a function at a time.
struct Finder<'a, 'c> {
    module: &'a Module<'c>,
    function: FunctionValue<'c>,
    names: &'a mut Names,
    rows: &'a mut Vec<Row>,
    probes: &'a mut Vec<Probe<'c>>,
}

impl<'c> Finder<'_, 'c> {
    /// The function's instructions, but for those that a sanitizer or this pass added.
    fn instructions(&self) -> Vec<InstructionValue<'c>> {
        let mut instructions = ir::instructions(self.function);
        instructions.retain(|&instruction| !ir::is_hidden(self.module, instruction));
        instructions
    }

    /// Adds a site at the instruction's line, or else at the nearest line in its block. Where the standard
    /// library was inlined, that is the line of its caller.
    fn site(&mut self, at: InstructionValue<'c>, traits: u32) -> SiteOf {
        let later = std::iter::successors(Some(at), |instruction| instruction.get_next_instruction());
        let frame = later.take(16).find_map(|instruction| {
            let frames = shim::frames(instruction).into_iter().filter(|frame| frame.line > 0);
            frames.min_by_key(|frame| is_standard_library(&frame.file))
        });
        self.site_in(frame, traits)
    }

    fn site_in(&mut self, frame: Option<Frame>, traits: u32) -> SiteOf {
        let frame = frame.or_else(|| shim::frames(self.function).pop()).unwrap_or_else(|| Frame {
            file: self.module.get_source_file_name().to_string_lossy().into_owned(),
            line: 0,
            function: self.function.get_name().to_string_lossy().into_owned(),
        });
        self.rows.push(self.names.row(frame));
        SiteOf::Own { index: self.rows.len() as u32 - 1, traits }
    }

    fn probe(
        &mut self,
        event: &'static str,
        site: SiteOf,
        before: InstructionValue<'c>,
        arguments: Vec<Argument<'c>>,
    ) {
        self.probes.push(Probe { event, site, before, arguments });
    }
}

#[derive(Default)]
struct Names {
    strings: Vec<String>,
    numbers: HashMap<String, u32>,
}

impl Names {
    fn number(&mut self, text: String) -> u32 {
        *self.numbers.entry(text).or_insert_with_key(|text| {
            self.strings.push(text.clone());
            self.strings.len() as u32 - 1
        })
    }

    fn row(&mut self, frame: Frame) -> Row {
        Row { file: self.number(frame.file), line: frame.line, function: self.number(frame.function) }
    }
}

pub fn find<'c>(
    module: &Module<'c>,
    functions: &[FunctionValue<'c>],
    domains: &[Domain],
    stage: Stage,
) -> Found<'c> {
    let kinds: BTreeSet<&str> =
        domains.iter().flat_map(Domain::kinds).filter(|kind| Stage::of(kind) == stage).collect();
    // These two reshape the function, so they go before anything holds on to its instructions.
    let mut kinds = Vec::from_iter(kinds);
    kinds.sort_by_key(|kind| !matches!(*kind, "edge" | "function"));

    let forwarding = Forwarding::read(module);
    let wrappers =
        if kinds.contains(&"heap") { heap::wrappers(functions, &forwarding) } else { Default::default() };
    let asks = |role| domains.iter().flat_map(|domain| &domain.slots).any(|slot| slot.role == role);
    let wants_graph = stage == Stage::Optimised && asks(Role::Distance);
    let wants_lines = wants_graph || asks(Role::Changed);
    let mut names = Names::default();
    let mut found = Found { table: SiteTable::default(), lists: Vec::new() };
    for kind in kinds {
        let (mut rows, mut probes, mut starts) = (Vec::new(), Vec::new(), vec![0]);
        for &function in functions {
            shim::hoist_allocas(function);
            let finder =
                &mut Finder { module, function, names: &mut names, rows: &mut rows, probes: &mut probes };
            match kind {
                "edge" => {
                    let lines = wants_lines.then_some(&mut found.table.edge_lines);
                    let blocks = control::edges(finder, lines, &mut found.table.loops);
                    if wants_graph {
                        graph::add_function(finder, &blocks, &mut found.table.graph);
                    }
                }
                "function" => control::entry_and_exits(finder),
                "cmp" => instructions::comparisons(finder),
                "load" | "store" => instructions::accesses(finder, kind == "store"),
                "div" => instructions::divisions(finder),
                "index" => instructions::indexes(finder),
                "memcmp" => libc::comparisons(finder),
                "scan" => libc::scans(finder),
                "heap" => heap::calls(finder, &forwarding, &wrappers),
                _ => control::calls_of(finder, kind.strip_prefix(CALL_PREFIX).unwrap_or(kind)),
            }
            starts.push(rows.len() as u32);
        }
        found.table.lists.push(SiteList { kind: kind.to_owned(), rows });
        found.lists.push(Probes { starts, probes });
    }
    found.table.forwarding = forwarding.lines().map(|frame| names.row(frame)).collect();
    if wants_graph {
        found.table.graph.tabled = graph::tabled(module);
    }
    found.table.strings = names.strings;
    if stage == Stage::Optimised {
        found.table.literals = crate::literals::of(module);
    }
    found
}

/// Stops the optimiser from hiding a comparison, or distorting a count, that a domain will watch.
pub fn keep_visible(module: &Module, functions: &[FunctionValue], domains: &[Domain]) {
    let counts = |domain: &Domain| ["edge", "load", "store"].iter().any(|kind| domain.watches(kind));
    let exact_counts = domains.iter().any(|domain| counts(domain) && !domain.accepts_rough_counts);
    let string_comparisons = domains.iter().any(|domain| domain.watches("memcmp"));
    for &function in functions {
        if !ir::has_attribute(function, "optnone") {
            function.add_attribute(AttributeLoc::Function, ir::attribute(module, "optforfuzzing"));
        }
        if exact_counts {
            shim::keep_loops(function);
        }
        for call in ir::calls(function).filter(|&call| string_comparisons && libc::compares(call)) {
            call.add_attribute(ir::attribute(module, "nobuiltin"));
        }
        // Two aborts or panics that were merged into one would have no line.
        let ends = |call: &Call| call.callee().is_some_and(|callee| ir::has_attribute(callee, "noreturn"));
        ir::calls(function)
            .filter(ends)
            .for_each(|call| call.add_attribute(ir::attribute(module, "nomerge")));
    }
}
