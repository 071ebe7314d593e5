//! Writes down the flow of control and the calls, from which the engine works out distances.

use super::Finder;
use crate::shim::{self, Call};
use inkwell::IntPredicate;
use inkwell::basic_block::BasicBlock;
use inkwell::llvm_sys::prelude::LLVMBasicBlockRef;
use inkwell::module::{Linkage, Module};
use inkwell::values::{BasicValue, GlobalValue, InstructionOpcode, InstructionValue};
use std::collections::{BTreeSet, HashMap};
use wayfuzz_protocol::graph::{Block, Function, Graph, Link};
use wayfuzz_protocol::unit::{Row, is_standard_library};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

const ROOTS: [&[u8]; 2] = [b"main", b"LLVMFuzzerTestOneInput"];

fn symbol(module: &Module, global: GlobalValue) -> u64 {
    let is_local = matches!(global.get_linkage(), Linkage::Internal | Linkage::Private);
    let scope = if is_local { xxh3_64(module.get_source_file_name().to_bytes()) } else { 0 };
    xxh3_64_with_seed(global.get_name().to_bytes(), scope)
}

fn signature(function: inkwell::types::FunctionType) -> u64 {
    xxh3_64(function.print_to_string().to_bytes())
}

/// `blocks` are those that have a site, in order.
pub fn add_function<'c>(finder: &mut Finder<'_, 'c>, blocks: &[BasicBlock<'c>], graph: &mut Graph) {
    let (function, entry) = (finder.function, graph.blocks.len() as u32);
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
        let (mut links, mut branch) = (Vec::new(), None);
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
        if let Some(last) = block.get_terminator().filter(|_| next.len() > 1) {
            let condition = shim::operand(last, 0).and_then(|condition| condition.as_instruction_value());
            let is_test = |test: &InstructionValue| test.get_icmp_predicate().is_some();
            branch =
                condition.filter(is_test).and_then(|test| row(finder, test)).or_else(|| row(finder, last));
        }
        let number = |(value, to)| (value, numbers.get(&to).copied().unwrap_or(u32::MAX));
        let cases = cases(block).into_iter().map(number).collect();
        graph.blocks.push(Block { next, links, cases, values: values(block), branch });
    }
}

fn cases(block: BasicBlock) -> Vec<(u64, LLVMBasicBlockRef)> {
    let (Some(last), next) = (block.get_terminator(), shim::successors(block)) else { return Vec::new() };
    if last.get_opcode() == InstructionOpcode::Switch {
        return shim::case_values(last).into_iter().zip(next.into_iter().skip(1)).collect();
    }
    let equality = || {
        let test = shim::operand(last, 0)?.as_instruction_value()?;
        let side = [IntPredicate::EQ, IntPredicate::NE]
            .iter()
            .position(|&own| test.get_icmp_predicate() == Some(own))?;
        Some((shim::constant_operand(test, 1)?, next[side]))
    };
    (next.len() == 2 && last.get_opcode() == InstructionOpcode::Br)
        .then(equality)
        .flatten()
        .into_iter()
        .collect()
}

fn values(block: BasicBlock) -> Vec<u64> {
    use InstructionOpcode::{Or, Return, Select, Store};
    let giving =
        block.get_instructions().filter(|at| matches!(at.get_opcode(), Or | Return | Select | Store));
    let own = giving
        .flat_map(|at| (0..at.get_num_operands()).filter_map(move |index| shim::constant_operand(at, index)));
    let all: BTreeSet<_> = own.chain(shim::constants_passed_on(block)).filter(|&value| value > 1).collect();
    Vec::from_iter(all)
}

fn row(finder: &mut Finder, instruction: InstructionValue) -> Option<Row> {
    let frames = shim::frames(instruction).into_iter().filter(|frame| frame.line > 0);
    frames.min_by_key(|frame| is_standard_library(&frame.file)).map(|frame| finder.names.row(frame))
}

pub fn tabled(module: &Module) -> Vec<u64> {
    let functions = module.get_functions().filter(|&function| shim::is_in_a_constant(function));
    functions.map(|function| symbol(module, function.as_global_value())).collect()
}
