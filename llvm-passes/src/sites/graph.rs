//! Records the control-flow graph and the calls, and the functions that global variables hold.

use super::finder::Finder;
use crate::shim::{self, Call};
use crate::symbol::symbol;
use inkwell::IntPredicate;
use inkwell::basic_block::BasicBlock;
use inkwell::llvm_sys::prelude::LLVMBasicBlockRef;
use inkwell::module::Module;
use inkwell::values::{BasicValue, GlobalValue, InstructionOpcode, InstructionValue};
use std::collections::{BTreeSet, HashMap};
use wayfuzz_protocol::graph::{Block, Function, Graph, Link};
use wayfuzz_protocol::unit::Row;
use xxhash_rust::xxh3::xxh3_64;

/// The functions in which a run starts.
const ROOTS: [&[u8]; 2] = [b"main", b"LLVMFuzzerTestOneInput"];

/// Returns the hash of a function's type.
fn signature(function: inkwell::types::FunctionType) -> u64 {
    xxh3_64(function.print_to_string().to_bytes())
}

/// Adds a function to the graph. `blocks` are those that have a site, in order.
pub fn add_function<'c>(finder: &mut Finder<'_, 'c>, blocks: &[BasicBlock<'c>], graph: &mut Graph) {
    let function = finder.function;
    let entry = graph.blocks.len() as u32;
    if blocks.is_empty() {
        return;
    }
    let names = shim::aliases(function).into_iter().chain([function.as_global_value()]);
    graph.functions.push(Function {
        symbols: names.map(|name| symbol(finder.module, name)).collect(),
        signature: signature(function.get_type()),
        entry,
        is_root: ROOTS.contains(&function.get_name().to_bytes()),
    });
    let numbers: HashMap<_, _> = blocks.iter().map(BasicBlock::as_mut_ptr).zip(entry..).collect();
    for &block in blocks {
        let mut links = Vec::new();
        let mut branch = None;
        for instruction in block.get_instructions() {
            let call = Call::new(instruction);
            let callee = call.and_then(Call::named_callee);
            let wanted = |global: &GlobalValue| !global.get_name().to_bytes().starts_with(b"llvm.");
            links.extend(callee.filter(wanted).map(|callee| Link::Call(symbol(finder.module, callee))));
            if let Some(function) = call.and_then(Call::indirect_type) {
                links.push(Link::Indirect(signature(function)));
                branch = row(finder, instruction);
            }
            let mentioned =
                shim::function_operands(instruction).into_iter().filter(|&function| Some(function) != callee);
            links.extend(mentioned.map(|function| Link::Mention(symbol(finder.module, function))));
        }
        links.sort();
        links.dedup();
        let mut next: Vec<u32> =
            shim::successors(block).iter().filter_map(|next| numbers.get(next).copied()).collect();
        next.sort();
        next.dedup();
        if next.len() > 1
            && let Some(last) = block.get_terminator()
        {
            let condition = shim::operand(last, 0).and_then(|condition| condition.as_instruction_value());
            let is_test = |test: &InstructionValue| test.get_icmp_predicate().is_some();
            branch =
                condition.filter(is_test).and_then(|test| row(finder, test)).or_else(|| row(finder, last));
        }
        let number = |(value, to)| (value, numbers.get(&to).copied().unwrap_or(u32::MAX));
        let cases = cases(block).into_iter().map(number).collect();
        graph.blocks.push(Block { next, links, cases, values: produced_constants(block), branch });
    }
}

/// Returns each constant that a block's switch or test of equality looks for, with the block that it leads to.
fn cases(block: BasicBlock) -> Vec<(u64, LLVMBasicBlockRef)> {
    let Some(last) = block.get_terminator() else { return Vec::new() };
    let next = shim::successors(block);
    match (last.get_opcode(), &next[..]) {
        (InstructionOpcode::Switch, [_default, targets @ ..]) => {
            shim::case_values(last).into_iter().zip(targets.iter().copied()).collect()
        }
        (InstructionOpcode::Br, &[if_true, if_false]) => {
            Vec::from_iter(equality_case(last, if_true, if_false))
        }
        _ => Vec::new(),
    }
}

/// Returns the one case of a branch that tests for equality with a constant.
fn equality_case(
    branch: InstructionValue,
    if_true: LLVMBasicBlockRef,
    if_false: LLVMBasicBlockRef,
) -> Option<(u64, LLVMBasicBlockRef)> {
    let test = shim::operand(branch, 0)?.as_instruction_value()?;
    let if_equal = match test.get_icmp_predicate()? {
        IntPredicate::EQ => if_true,
        IntPredicate::NE => if_false,
        _ => return None,
    };
    Some((shim::constant_operand(test, 1)?, if_equal))
}

/// Returns the constants that a block returns, stores or passes on, which a case elsewhere may test for.
/// Zero and one are too common to mean anything.
fn produced_constants(block: BasicBlock) -> Vec<u64> {
    use InstructionOpcode::{Or, Return, Select, Store};
    let producers =
        block.get_instructions().filter(|at| matches!(at.get_opcode(), Or | Return | Select | Store));
    let own = producers
        .flat_map(|at| (0..at.get_num_operands()).filter_map(move |index| shim::constant_operand(at, index)));
    let all: BTreeSet<_> = own.chain(shim::phi_constants(block)).filter(|&value| value > 1).collect();
    Vec::from_iter(all)
}

/// Returns an instruction's source line, outside the standard library if it can.
fn row(finder: &mut Finder, instruction: InstructionValue) -> Option<Row> {
    shim::own_frame(instruction).map(|frame| finder.strings.row(frame))
}

/// Returns the symbols of the functions whose address is in a constant, such as a table of methods.
pub fn functions_in_constants(module: &Module) -> Vec<u64> {
    let functions = module.get_functions().filter(|&function| shim::is_in_a_constant(function));
    functions.map(|function| symbol(module, function.as_global_value())).collect()
}

/// Pairs each global variable with the functions and variables whose addresses its initial value has.
pub fn held_addresses(module: &Module) -> Vec<(u64, u64)> {
    let pairs_of = |variable: GlobalValue| {
        let held = shim::held_by(variable).into_iter();
        Vec::from_iter(held.map(|global| (symbol(module, variable), symbol(module, global))))
    };
    module.get_globals().flat_map(pairs_of).collect()
}

/// Pairs the number of each block with the global variables that it uses, of those that may hold addresses.
pub fn used_variables(module: &Module, blocks: &[BasicBlock]) -> Vec<(u32, u64)> {
    let mut uses = Vec::new();
    for (number, &block) in (0..).zip(blocks) {
        uses.extend(
            shim::variables_used_by(block).into_iter().map(|variable| (number, symbol(module, variable))),
        );
    }
    uses
}
