//! Works out which variables a value is made from, in code that has not been optimised.

use crate::shim::{self, Address, Call};
use crate::symbol::{source_symbol, symbol};
use inkwell::module::Module;
use inkwell::values::{
    BasicValue, BasicValueEnum, FunctionValue, InstructionOpcode as Opcode, InstructionValue,
};
use std::collections::HashMap;
use wayfuzz_protocol::source_table::{Expression, Form, Read, Variable};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// An expression with more operations than this is taken to read something unknown.
const MOST_OPERATIONS: usize = 32;
/// What stands for a constant that is neither an integer nor null, such as an address.
const NOT_ZERO: u64 = u64::MAX;

/// The variables of one function.
pub struct Expressions<'a, 'c> {
    module: &'a Module<'c>,
    parameters: Vec<BasicValueEnum<'c>>,
    /// The hash of the function's symbol.
    function: u64,
    locals: HashMap<InstructionValue<'c>, usize>,
}

/// An expression as far as it has been read.
#[derive(Default)]
struct Parts {
    reads: Vec<Read>,
    /// The union of the bits of its constants.
    constant: Option<u64>,
    mask: Option<u64>,
    is_computed: bool,
    operations: usize,
}

impl Parts {
    fn read(&mut self, read: Read) {
        if !self.reads.contains(&read) {
            self.reads.push(read);
        }
    }

    fn into_expression(self) -> Expression {
        let form =
            if self.is_computed { Form::Computed } else { self.constant.map_or(Form::Copy, Form::Constant) };
        Expression { reads: self.reads, form }
    }
}

pub fn is_comparison(instruction: &InstructionValue) -> bool {
    matches!(instruction.get_opcode(), Opcode::ICmp | Opcode::FCmp)
}

fn variable(kind: &str, owner: u64, index: usize) -> Variable {
    xxh3_64_with_seed(kind.as_bytes(), owner.wrapping_add(index as u64)) as Variable
}

impl<'a, 'c> Expressions<'a, 'c> {
    pub fn new(module: &'a Module<'c>, function: FunctionValue<'c>, symbol: u64) -> Self {
        Expressions {
            module,
            parameters: shim::parameters(function),
            function: symbol,
            locals: HashMap::new(),
        }
    }

    pub fn result_of(function: u64) -> Variable {
        variable("result", function, 0)
    }

    pub fn parameter_of(function: u64, index: usize) -> Variable {
        variable("parameter", function, index)
    }

    /// Returns the variable that a pointer points at, if that can be told.
    pub fn variable_at(&mut self, pointer: BasicValueEnum<'c>) -> Option<Variable> {
        Some(match shim::address(pointer)? {
            Address::Global(global) => variable("global", symbol(self.module, global), 0),
            Address::Local(local) => {
                let count = self.locals.len();
                variable("local", self.function, *self.locals.entry(local).or_insert(count))
            }
            Address::Field { structure, index } => {
                // A module numbers the types that share a name, and another module may number them otherwise.
                let name = structure.trim_end_matches(|letter: char| letter.is_ascii_digit());
                variable(name.strip_suffix('.').unwrap_or(&structure), 0, index)
            }
        })
    }

    /// Returns what a value is made of.
    pub fn of(&mut self, value: BasicValueEnum<'c>) -> Expression {
        let mut parts = Parts::default();
        self.add(value, &mut parts);
        parts.into_expression()
    }

    /// Returns the value that a comparison, a branch or a switch tests, and the constant that it is masked with.
    pub fn tested_by(&mut self, test: InstructionValue<'c>) -> Option<(Expression, Option<u64>)> {
        let first = shim::operand(test, 0)?;
        let mut parts = Parts::default();
        match Some(test).filter(is_comparison).or(first.as_instruction_value().filter(is_comparison)) {
            Some(comparison) => {
                let sides = (0..2).filter_map(|side| shim::operand(comparison, side));
                sides.filter(|&side| !shim::is_constant(side)).for_each(|side| self.add(side, &mut parts));
            }
            None => self.add(first, &mut parts),
        }
        let mask = parts.mask;
        Some((parts.into_expression(), mask))
    }

    fn add(&mut self, value: BasicValueEnum<'c>, parts: &mut Parts) {
        parts.operations += 1;
        if parts.operations > MOST_OPERATIONS {
            return parts.read(Read::UNKNOWN);
        }
        if let Some(instruction) = value.as_instruction_value() {
            self.add_instruction(instruction, parts);
        } else if let Some(index) = self.parameters.iter().position(|&parameter| parameter == value) {
            parts.read(Read { variable: Self::parameter_of(self.function, index), may_be_input: true });
        } else if shim::is_constant(value) {
            *parts.constant.get_or_insert(0) |= shim::integer_or_null(value).unwrap_or(NOT_ZERO);
        } else {
            parts.read(Read::UNKNOWN);
        }
    }

    fn add_instruction(&mut self, instruction: InstructionValue<'c>, parts: &mut Parts) {
        let operand = |index| shim::operand(instruction, index);
        let constant = operand(1).and_then(shim::integer_or_null);
        let mut operands = instruction.get_num_operands();
        match instruction.get_opcode() {
            Opcode::Load => {
                let variable = operand(0).and_then(|address| self.variable_at(address));
                return parts
                    .read(variable.map_or(Read::UNKNOWN, |variable| Read { variable, may_be_input: false }));
            }
            Opcode::Call | Opcode::Invoke => {
                return Call::new(instruction).into_iter().for_each(|call| self.add_call(call, parts));
            }
            Opcode::Alloca => return parts.constant = Some(NOT_ZERO),
            Opcode::ZExt | Opcode::SExt | Opcode::Trunc | Opcode::Freeze | Opcode::Or => {}
            Opcode::And if constant.is_some() => {
                parts.mask = parts.mask.or(constant);
                operands = 1;
            }
            Opcode::ICmp
                if constant == Some(0)
                    && instruction.get_icmp_predicate() == Some(inkwell::IntPredicate::NE) =>
            {
                operands = 1;
            }
            // The branches that choose among its values are not followed.
            Opcode::Phi => {
                parts.is_computed = true;
                parts.read(Read::UNKNOWN);
            }
            _ => parts.is_computed = true,
        }
        (0..operands).filter_map(operand).for_each(|operand| self.add(operand, parts));
    }

    fn add_call(&mut self, call: Call<'c>, parts: &mut Parts) {
        let name = call.callee_name();
        let arguments = call.arguments();
        if name.starts_with("llvm.expect.") {
            arguments.into_iter().take(1).for_each(|value| self.add(value, parts));
        } else if name.starts_with("llvm.") {
            parts.is_computed = true;
            arguments.into_iter().for_each(|value| self.add(value, parts));
        } else if let Some(callee) = call.named_callee() {
            // A function that takes nothing may read the input itself, as `getchar` does.
            let may_be_input = arguments.is_empty() || !arguments.into_iter().all(shim::is_constant);
            parts.read(Read { variable: Self::result_of(source_symbol(self.module, callee)), may_be_input });
        } else {
            parts.read(Read::UNKNOWN);
        }
    }
}
