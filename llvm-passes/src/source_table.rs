//! Lists a module's functions before the optimiser runs, with what each calls, assigns and tests.

use crate::expression::{Expressions, is_comparison};
use crate::ir;
use crate::shim::{self, Call};
use crate::string_table::StringTable;
use crate::symbol::{is_local, source_symbol};
use anyhow::Result;
use inkwell::module::Module;
use inkwell::values::{BasicValue, FunctionValue, InstructionOpcode as Opcode, InstructionValue};
use std::collections::HashSet;
use wayfuzz_protocol::source_table::{
    Assignment, Body, Condition, Expression, Form, Read, SourceFunction, SourceTable,
};
use wayfuzz_protocol::unit::is_standard_library;

/// The name of the metadata that carries the table from the first phase to the second.
const METADATA: &str = "wayfuzz.source";

/// Leaves the table in the module's metadata.
pub fn record<'c>(module: &Module<'c>, functions: &[FunctionValue<'c>]) -> Result<()> {
    let mut strings = StringTable::default();
    let mut listed = Vec::new();
    let mut inlined = HashSet::new();
    for &function in functions {
        for (index, (frame, body_line)) in shim::source_functions(function).into_iter().enumerate() {
            if frame.line == 0 || is_standard_library(&frame.file) {
                continue;
            }
            let definition = strings.row(frame);
            if index == 0 {
                listed.push(SourceFunction { definition, body_line, body: Some(body_of(module, function)) });
            } else if inlined.insert((definition.file, definition.line, definition.function)) {
                listed.push(SourceFunction { definition, body_line, body: None });
            }
        }
    }
    let table = SourceTable { strings: strings.strings, functions: listed };
    let bytes = shim::metadata_bytes(module, &postcard::to_allocvec(&table)?);
    Ok(module.add_global_metadata(METADATA, &module.get_context().metadata_node(&[bytes.into()]))?)
}

/// Returns the table that [`record`] left in the module, in the format of postcard.
pub fn read(module: &Module) -> Result<Vec<u8>> {
    let node = module.get_global_metadata(METADATA).pop();
    let text = node.and_then(|node| Some(node.get_node_values()?.first()?.into_metadata_value()));
    match text.as_ref().and_then(|text| text.get_string_value()) {
        Some(bytes) => Ok(bytes.to_vec()),
        None => Ok(postcard::to_allocvec(&SourceTable::default())?),
    }
}

fn body_of<'c>(module: &Module<'c>, function: FunctionValue<'c>) -> Body {
    let own_symbol = source_symbol(module, function.as_global_value());
    let mut reader = BodyReader {
        module,
        expressions: Expressions::new(module, function, own_symbol),
        body: Body {
            symbol: own_symbol,
            is_exported: !is_local(function.as_global_value()),
            has_branches: function.count_basic_blocks() > 1,
            ..Body::default()
        },
    };
    for instruction in ir::instructions(function) {
        match instruction.get_opcode() {
            Opcode::Store => reader.add_store(instruction),
            Opcode::Return => reader.add_return(instruction),
            Opcode::ICmp | Opcode::FCmp | Opcode::Br | Opcode::Switch => reader.add_condition(instruction),
            _ => Call::new(instruction).into_iter().for_each(|call| reader.add_call(call)),
        }
    }
    reader.body
}

/// The state for reading one function's body.
struct BodyReader<'a, 'c> {
    module: &'a Module<'c>,
    expressions: Expressions<'a, 'c>,
    body: Body,
}

impl<'c> BodyReader<'_, 'c> {
    fn assign(&mut self, at: InstructionValue, variable: u32, value: Expression) {
        self.body.assignments.push(Assignment { line: shim::line_and_column(at).0, variable, value });
    }

    fn add_store(&mut self, store: InstructionValue<'c>) {
        let variable = shim::operand(store, 1).and_then(|address| self.expressions.variable_at(address));
        if let (Some(variable), Some(value)) = (variable, shim::operand(store, 0)) {
            let value = self.expressions.of(value);
            self.assign(store, variable, value);
        }
    }

    fn add_return(&mut self, exit: InstructionValue<'c>) {
        if let Some(value) = shim::operand(exit, 0) {
            let value = self.expressions.of(value);
            self.assign(exit, Expressions::result_of(self.body.symbol), value);
        }
    }

    fn add_condition(&mut self, at: InstructionValue<'c>) {
        let Some((value, mask)) = self.expressions.tested_by(at) else { return };
        // A truth value has no comparison of its own, and two branches of one `&&` may share a column.
        let tested = shim::operand(at, 0).and_then(|value| value.as_instruction_value());
        let truth_value = tested.filter(|value| at.get_opcode() == Opcode::Br && !is_comparison(value));
        for (line, column) in [at].into_iter().chain(truth_value).map(shim::line_and_column) {
            self.body.conditions.push(Condition { line, column, value: value.clone(), mask });
        }
    }

    fn add_call(&mut self, call: Call<'c>) {
        let at = call.instruction();
        let mut arguments = call.arguments();
        let name = call.callee_name();
        if name.starts_with("llvm.") {
            let copies = name.starts_with("llvm.memcpy") || name.starts_with("llvm.memmove");
            arguments.truncate(copies.into());
        } else if let Some(callee) = call.named_callee() {
            let callee = source_symbol(self.module, callee);
            self.body.calls.push((shim::line_and_column(at).0, callee));
            for (index, &argument) in arguments.iter().enumerate() {
                let value = self.expressions.of(argument);
                self.assign(at, Expressions::parameter_of(callee, index), value);
            }
        }
        // The callee may write anything to a variable whose address it gets.
        for argument in arguments {
            if let Some(variable) = self.expressions.variable_at(argument) {
                self.assign(at, variable, Expression { reads: vec![Read::UNKNOWN], form: Form::Computed });
            }
        }
    }
}
