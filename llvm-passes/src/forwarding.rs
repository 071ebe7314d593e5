//! Finds allocation wrappers, such as `xmalloc`, by what they do: a call takes a size that comes
//! from the function's own parameters, and the function returns that call's pointer.
//!
//! Such a call is a forwarding call. It is recorded by source line before the optimiser runs, so that they
//! are still known after a wrapper has been inlined, and in a stack trace.

use crate::ir;
use crate::shim::{self, Call, Frame};
use anyhow::Result;
use inkwell::module::Module;
use inkwell::values::{BasicValue, BasicValueEnum, FunctionValue, InstructionOpcode as Opcode};
use std::collections::{BTreeSet, HashSet};
use wayfuzz_protocol::unit::is_standard_library;

/// The name of the metadata that carries the lines from the first phase to the second.
const METADATA: &str = "wayfuzz.forwarding";

/// The source lines of a module's forwarding calls.
pub struct ForwardingLines {
    /// The number and the file of each line.
    lines: BTreeSet<(u32, String)>,
}

impl ForwardingLines {
    /// Reads the lines that [`record`] left in the module.
    pub fn read(module: &Module) -> ForwardingLines {
        let line = |node: inkwell::values::MetadataValue| {
            let text = node.get_node_values()?.first()?.into_metadata_value();
            let text = String::from_utf8_lossy(text.get_string_value()?).into_owned();
            let (line, file) = text.split_once(' ')?;
            Some((line.parse().ok()?, file.to_owned()))
        };
        ForwardingLines { lines: module.get_global_metadata(METADATA).into_iter().filter_map(line).collect() }
    }

    /// Returns whether a call at this frame forwards. Every call in the standard library counts as doing so.
    pub fn contains(&self, frame: &Frame) -> bool {
        is_standard_library(&frame.file) || self.lines.contains(&(frame.line, frame.file.clone()))
    }

    pub fn lines(&self) -> impl Iterator<Item = Frame> {
        self.lines.iter().map(|(line, file)| Frame { file: file.clone(), line: *line, ..Frame::default() })
    }
}

/// Records the line of each forwarding call in the module's metadata.
pub fn record(module: &Module, functions: &[FunctionValue]) -> Result<()> {
    let context = module.get_context();
    for call in functions.iter().flat_map(|&function| forwarding_calls(function)) {
        if let Some(frame) = shim::frames(call.instruction()).first() {
            let text = context.metadata_string(&format!("{} {}", frame.line, frame.file));
            module.add_global_metadata(METADATA, &context.metadata_node(&[text.into()]))?;
        }
    }
    Ok(())
}

fn forwarding_calls(function: FunctionValue<'_>) -> Vec<Call<'_>> {
    let exits = function.get_basic_block_iter().filter_map(|block| block.get_terminator());
    let returned =
        exits.filter(|exit| exit.get_opcode() == Opcode::Return).filter_map(|exit| shim::operand(exit, 0));
    let pointers = origins(returned.filter(|value| value.is_pointer_value()).collect());
    let mut calls: Vec<_> = ir::calls(function)
        .filter(|call| shim::result(call.instruction()).is_some_and(|result| pointers.contains(&result)))
        .collect();
    calls.retain(|call| {
        let sizes = call.arguments().into_iter().filter(|argument| argument.is_int_value()).collect();
        origins(sizes).iter().any(|origin| origin.is_int_value() && is_parameter(*origin))
    });
    calls
}

/// Returns whether an integer is a parameter, which is all that it can be if not computed or constant.
fn is_parameter(value: BasicValueEnum) -> bool {
    value.as_instruction_value().is_none() && !value.into_int_value().is_const()
}

/// Returns all that the values are computed from, through arithmetic and local variables.
fn origins(mut pending: Vec<BasicValueEnum<'_>>) -> HashSet<BasicValueEnum<'_>> {
    let mut seen = HashSet::new();
    while let Some(value) = pending.pop() {
        if !seen.insert(value) {
            continue;
        }
        let Some(instruction) = value.as_instruction_value() else { continue };
        match instruction.get_opcode() {
            Opcode::Load => {
                let variable =
                    shim::operand(instruction, 0).and_then(|address| address.as_instruction_value());
                let variable = variable.filter(|variable| variable.get_opcode() == Opcode::Alloca);
                let stores = variable.map(shim::users).unwrap_or_default().into_iter();
                pending.extend(
                    stores.filter(|s| s.get_opcode() == Opcode::Store).filter_map(|s| shim::operand(s, 0)),
                );
            }
            Opcode::Call | Opcode::Invoke if Call::new(instruction).is_some_and(Call::may_allocate) => {}
            _ => pending
                .extend((0..instruction.get_num_operands()).filter_map(|at| shim::operand(instruction, at))),
        }
    }
    seen
}
