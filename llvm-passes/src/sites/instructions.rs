//! Sites at single instructions: comparisons, loads, stores, divisions and indexing.

use super::finder::Finder;
use super::hook_call::Argument::{Number, Numbers, Signed, Unsigned, Xor};
use crate::shim;
use inkwell::IntPredicate;
use inkwell::values::{BasicValue, BasicValueEnum, InstructionOpcode as Opcode, InstructionValue};
use wayfuzz_protocol::unit::traits;

/// The narrowest comparison that may be the test of a checksum.
const MIN_CHECKSUM_BITS: u64 = 16;

/// How many levels of exclusive-or are searched for the terms of a checksum's test.
const MAX_XOR_DEPTH: u32 = 2;

/// Returns an operand and its width, if it is an integer of 2 to 64 bits.
fn integer(instruction: InstructionValue<'_>, index: u32) -> Option<(BasicValueEnum<'_>, u64)> {
    let value = shim::operand(instruction, index).filter(|value| value.is_int_value())?;
    let bits = value.into_int_value().get_type().get_bit_width();
    if (2..=u64::BITS).contains(&bits) { Some((value, bits.into())) } else { None }
}

/// Adds a site at each comparison of integers, and at each switch.
pub fn comparisons(finder: &mut Finder) {
    for instruction in finder.instructions() {
        let opcode = instruction.get_opcode();
        if !matches!(opcode, Opcode::ICmp | Opcode::Switch) {
            continue;
        }
        let Some((a, bits)) = integer(instruction, 0) else { continue };
        if let (Some(predicate), Some((b, _))) = (instruction.get_icmp_predicate(), integer(instruction, 1)) {
            let constant = if b.into_int_value().is_const() { traits::CONSTANT } else { 0 };
            let site = finder.add_site(instruction, traits_of(predicate) | constant);
            finder.add_hook_call("compare", site, instruction, vec![Unsigned(a), Unsigned(b), Number(bits)]);
            // The optimiser turns `~crc == stored` into `(crc ^ stored) == -1`, where neither operand appears
            // in the input. So each term gets a site of its own, against the value that it would need.
            if constant != 0
                && bits >= MIN_CHECKSUM_BITS
                && matches!(predicate, IntPredicate::EQ | IntPredicate::NE)
            {
                let terms = xor_terms(a, MAX_XOR_DEPTH);
                if terms.len() <= 1 {
                    continue;
                }
                for &term in terms.iter().filter(|term| !term.into_int_value().is_const()) {
                    let site = finder.add_site(instruction, traits_of(predicate));
                    let wanted = Xor([a, b, term].map(BasicValueEnum::into_int_value));
                    finder.add_hook_call(
                        "compare",
                        site,
                        instruction,
                        vec![Unsigned(term), wanted, Number(bits)],
                    );
                }
            }
        } else if opcode == Opcode::Switch {
            // The switch has a site, and each case has one of those that follow it.
            let cases = shim::case_values(instruction);
            let site = finder.add_site(instruction, traits::CASE | traits::CONSTANT);
            let row = finder.rows[finder.rows.len() - 1];
            finder.rows.extend(cases.iter().map(|_| row));
            let count = Number(cases.len() as u64);
            finder.add_hook_call(
                "switch",
                site,
                instruction,
                vec![Unsigned(a), Numbers(cases), count, Number(bits)],
            );
        }
    }
}

/// Splits a value into the terms of which it is the exclusive-or, down to `depth` levels.
fn xor_terms(value: BasicValueEnum<'_>, depth: u32) -> Vec<BasicValueEnum<'_>> {
    match value.as_instruction_value().filter(|origin| origin.get_opcode() == Opcode::Xor && depth > 0) {
        Some(xor) => (0..2)
            .filter_map(|side| shim::operand(xor, side))
            .flat_map(|side| xor_terms(side, depth - 1))
            .collect(),
        None => vec![value],
    }
}

/// Returns a comparison's traits: its `dsf_predicate`, and whether it is signed.
fn traits_of(predicate: IntPredicate) -> u32 {
    use IntPredicate::*;
    let order = match predicate {
        EQ => 0,
        NE => 1,
        ULT | SLT => 2,
        ULE | SLE => 3,
        UGT | SGT => 4,
        UGE | SGE => 5,
    };
    order | if matches!(predicate, SLT | SLE | SGT | SGE) { traits::SIGNED } else { 0 }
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
