//! Sites at single instructions: loads, stores, divisions and indexing.

use super::finder::Finder;
use super::hook_call::Argument::{Number, Signed, Unsigned};
use crate::shim;
use inkwell::values::{BasicValue, BasicValueEnum, InstructionOpcode as Opcode, InstructionValue};
use wayfuzz_protocol::unit::traits;

/// Returns an operand and its width, if it is an integer of 2 to 64 bits.
pub fn integer(instruction: InstructionValue<'_>, index: u32) -> Option<(BasicValueEnum<'_>, u64)> {
    let value = shim::operand(instruction, index).filter(|value| value.is_int_value())?;
    let bits = value.into_int_value().get_type().get_bit_width();
    if (2..=u64::BITS).contains(&bits) { Some((value, bits.into())) } else { None }
}

/// Adds a site at each store, or else at each load.
pub fn accesses(finder: &mut Finder, stores: bool) {
    let opcode = if stores { Opcode::Store } else { Opcode::Load };
    for access in finder.instructions().into_iter().filter(|instruction| instruction.get_opcode() == opcode) {
        let Some(address) = shim::scalar_operand(access, stores.into()) else { continue };
        // A plain local variable is in memory only at -O0, so it is not a site at any level.
        let is_local =
            address.as_instruction_value().is_some_and(|origin| origin.get_opcode() == Opcode::Alloca);
        let is_segmented = address.into_pointer_value().get_type().get_address_space() != Default::default();
        if !is_local && !is_segmented {
            let site = finder.add_site(access, 0);
            finder.add_hook_call(
                "run",
                site,
                access,
                vec![Unsigned(address), Number(shim::accessed_bytes(access))],
            );
        }
    }
}

/// Adds a site at each integer division and remainder.
pub fn divisions(finder: &mut Finder) {
    for instruction in finder.instructions() {
        let signed = match instruction.get_opcode() {
            Opcode::SDiv | Opcode::SRem => true,
            Opcode::UDiv | Opcode::URem => false,
            _ => continue,
        };
        // Subtracting two pointers ends in an exact division that the source does not have.
        if instruction.get_exact_flag() == Ok(true) {
            continue;
        }
        let Some((divisor, _)) = integer(instruction, 1) else { continue };
        let site = finder.add_site(instruction, if signed { traits::SIGNED } else { 0 });
        finder.add_hook_call(
            "run",
            site,
            instruction,
            vec![if signed { Signed(divisor) } else { Unsigned(divisor) }],
        );
    }
}

/// Adds a site at each array index that is not a constant.
pub fn indexes(finder: &mut Finder) {
    for instruction in finder.instructions().into_iter().filter(|at| at.get_opcode() == Opcode::GetElementPtr)
    {
        let indexes = (1..instruction.get_num_operands()).filter_map(|at| integer(instruction, at));
        for (index, _) in indexes.filter(|(index, _)| !index.into_int_value().is_const()) {
            let site = finder.add_site(instruction, traits::SIGNED);
            finder.add_hook_call("run", site, instruction, vec![Signed(index)]);
        }
    }
}
