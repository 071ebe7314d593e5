//! Sites at additions, subtractions, multiplications and left shifts, as the source has them.

use super::arrays::copy_arguments;
use super::finder::Finder;
use super::hook_call::Argument::{Number, Unsigned};
use super::instructions::integer;
use crate::ir;
use crate::shim::{self, Call};
use inkwell::values::{BasicValue, BasicValueEnum, InstructionOpcode as Opcode, InstructionValue};
use std::collections::HashSet;
use wayfuzz_protocol::unit::traits;

// The values of `dsf_operation`.
const ADD: u32 = 0;
const SUBTRACT: u32 = 1;
const MULTIPLY: u32 = 2;
const SHIFT_LEFT: u32 = 3;

/// Adds a site at each operation on integers of up to 64 bits.
pub fn operations(finder: &mut Finder) {
    let instructions = finder.instructions();
    let sizes = sources_of_sizes(&instructions);
    // UBSan marks the call that does a checked operation as its own, though the source has it.
    for instruction in ir::instructions(finder.function) {
        let is_own = !ir::is_nosanitize(finder.module, instruction);
        let found = checked_operation(instruction)
            .or_else(|| if is_own { plain_operation(instruction) } else { None });
        let Some((mut operation, is_signed)) = found else { continue };
        let (Some((a, bits)), Some((b, _))) = (integer(instruction, 0), integer(instruction, 1)) else {
            continue;
        };
        let is_of_pointers = origin(a).is_some_and(|origin| origin.get_opcode() == Opcode::PtrToInt);
        if is_of_pointers {
            continue;
        }
        let mut second = Unsigned(b);
        // Clang writes `n--` as an addition, which would always overflow if `n` is unsigned.
        if operation == ADD && b.into_int_value().get_sign_extended_constant() == Some(-1) {
            (operation, second) = (SUBTRACT, Number(1));
        }
        let trait_if = |holds, bit| if holds { bit } else { 0 };
        let own_traits =
            trait_if(is_signed, traits::SIGNED) | trait_if(sizes.contains(&instruction), traits::FEEDS_SIZE);
        let site = finder.add_site(instruction, operation | own_traits);
        finder.add_hook_call("run", site, instruction, vec![Unsigned(a), second, Number(bits)]);
    }
}

/// Returns the operation of an instruction, and whether it is signed.
fn plain_operation(instruction: InstructionValue) -> Option<(u32, bool)> {
    let operation = match instruction.get_opcode() {
        Opcode::Add => ADD,
        Opcode::Sub => SUBTRACT,
        Opcode::Mul => MULTIPLY,
        Opcode::Shl => SHIFT_LEFT,
        _ => return None,
    };
    Some((operation, instruction.get_no_signed_wrap_flag() == Ok(true)))
}

/// The same for a call such as that of `llvm.sadd.with.overflow`, which UBSan and Rust use.
fn checked_operation(instruction: InstructionValue) -> Option<(u32, bool)> {
    let name = Call::new(instruction)?.callee_name();
    let (sign, name) = name.strip_prefix("llvm.")?.split_once(".with.overflow.")?.0.split_at_checked(1)?;
    let operation =
        [("add", ADD), ("sub", SUBTRACT), ("mul", MULTIPLY)].into_iter().find(|(known, _)| *known == name)?;
    Some((operation.1, sign == "s"))
}

fn origin(value: BasicValueEnum<'_>) -> Option<InstructionValue<'_>> {
    value.as_instruction_value()
}

fn operands(instruction: InstructionValue<'_>) -> impl Iterator<Item = BasicValueEnum<'_>> {
    (0..instruction.get_num_operands()).filter_map(move |index| shim::operand(instruction, index))
}

/// Returns the instructions whose results become an index, or the size of a copy or of what may be an allocation.
fn sources_of_sizes<'c>(instructions: &[InstructionValue<'c>]) -> HashSet<InstructionValue<'c>> {
    let takes_sizes = |instruction: InstructionValue| {
        shim::result(instruction).is_some_and(|result| result.is_pointer_value())
            || copy_arguments(instruction).is_some()
    };
    let sizes = instructions.iter().filter(|&&at| takes_sizes(at)).flat_map(|&at| operands(at));
    let mut waiting: Vec<_> = sizes.filter(|value| value.is_int_value()).filter_map(origin).collect();
    let mut sources = HashSet::new();
    while let Some(instruction) = waiting.pop() {
        if !sources.insert(instruction) {
            continue;
        }
        match instruction.get_opcode() {
            // Before the optimiser, a local variable is in memory. It has whatever is stored to it.
            Opcode::Load => {
                waiting.extend(
                    operands(instruction).filter_map(origin).filter(|at| at.get_opcode() == Opcode::Alloca),
                );
            }
            Opcode::Alloca => {
                let stores =
                    shim::users(instruction).into_iter().filter(|user| user.get_opcode() == Opcode::Store);
                waiting.extend(stores.filter_map(|store| origin(shim::operand(store, 0)?)));
            }
            Opcode::ICmp => {}
            Opcode::Call | Opcode::Invoke if checked_operation(instruction).is_none() => {}
            _ => waiting.extend(operands(instruction).filter_map(origin)),
        }
    }
    sources
}
