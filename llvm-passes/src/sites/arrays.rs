//! Sites at accesses to arrays: those that move through one, and reads of constant tables.

use super::finder::Finder;
use super::hook_call::Argument::{Number, Unsigned};
use super::hook_call::SiteRef;
use crate::shim::{self, Call};
use inkwell::values::{BasicValue, BasicValueEnum, InstructionOpcode as Opcode, InstructionValue};
use std::collections::HashMap;

/// The most sites of one table. In a larger one, entries share them.
const MAX_TABLE_SITES: u64 = 1 << 14;
/// The sites of a table that is declared without a size, which is most often indexed by a byte.
const UNSIZED_TABLE_SITES: u64 = 256;

/// An address, without the offsets that were added to it.
struct Base<'c> {
    pointer: BasicValueEnum<'c>,
    /// Whether some offset is not a constant.
    is_indexed: bool,
}

fn base_of(address: BasicValueEnum<'_>) -> Base<'_> {
    let mut base = Base { pointer: address, is_indexed: false };
    let mut steps = Vec::new();
    // Unreachable code may add an offset to its own result.
    while let Some(step) = base.pointer.as_instruction_value().filter(|step| !steps.contains(step))
        && step.get_opcode() == Opcode::GetElementPtr
        && let Some(inner) = shim::scalar_operand(step, 0)
    {
        base.is_indexed |=
            (1..step.get_num_operands()).any(|index| shim::constant_operand(step, index).is_none());
        base.pointer = inner;
        steps.push(step);
    }
    base
}

/// Returns whether an address moves through an array: it has an index, a loop changes it, or it is advanced and stored.
fn moves(address: BasicValueEnum) -> bool {
    let Base { pointer, is_indexed } = base_of(address);
    let is_stored = |step: InstructionValue| {
        let mut stores = shim::users(step).into_iter().filter(|user| user.get_opcode() == Opcode::Store);
        stores.any(|store| shim::operand(store, 0) == shim::result(step))
    };
    let is_advanced = || {
        let mut users = shim::users(address).into_iter();
        users.any(|user| user.get_opcode() == Opcode::GetElementPtr && is_stored(user))
    };
    is_indexed
        || match pointer.as_instruction_value().map(InstructionValue::get_opcode) {
            Some(Opcode::Phi) => true,
            Some(Opcode::Load) => is_advanced(),
            _ => false,
        }
}

fn is_plain_pointer(value: &BasicValueEnum) -> bool {
    value.is_pointer_value()
        && value.into_pointer_value().get_type().get_address_space() == Default::default()
}

/// Returns the three arguments of a call of `memcpy`, `memmove` or `memset`.
pub fn copy_arguments(instruction: InstructionValue<'_>) -> Option<[BasicValueEnum<'_>; 3]> {
    let call = Call::new(instruction)?;
    let name = call.callee_name();
    let is_copy =
        matches!(name.trim_start_matches("llvm.").split('.').next()?, "memcpy" | "memmove" | "memset");
    call.arguments().first_chunk().copied().filter(|[_, _, bytes]| is_copy && bytes.is_int_value())
}

/// Adds a site at each access that moves through an array, and at each side of a copy whose size or address varies.
pub fn accesses<'c>(finder: &mut Finder<'_, 'c>) {
    for instruction in finder.instructions() {
        let mut add = |address: &BasicValueEnum<'c>, bytes| {
            let site = finder.add_site(instruction, 0);
            finder.add_hook_call("run", site, instruction, vec![Unsigned(*address), bytes]);
        };
        if let Some([to, from, bytes]) = copy_arguments(instruction) {
            let varies = |address: &&BasicValueEnum| !bytes.into_int_value().is_const() || moves(**address);
            let sides = [to, from];
            sides
                .iter()
                .filter(|side| is_plain_pointer(side))
                .filter(varies)
                .for_each(|side| add(side, Unsigned(bytes)));
        } else if let opcode @ (Opcode::Load | Opcode::Store) = instruction.get_opcode()
            && let Some(address) = shim::operand(instruction, (opcode == Opcode::Store).into())
            && is_plain_pointer(&address)
            && moves(address)
        {
            add(&address, Number(shim::accessed_bytes(instruction)));
        }
    }
}

/// Adds a site for each entry of each constant table that the function indexes. An entry is as wide as a load.
pub fn tables(finder: &mut Finder) {
    let mut first_sites: HashMap<_, SiteRef> = HashMap::new();
    for load in finder.instructions().into_iter().filter(|at| at.get_opcode() == Opcode::Load) {
        let Some(address) = shim::operand(load, 0).filter(is_plain_pointer) else { continue };
        let Base { pointer, is_indexed: true } = base_of(address) else { continue };
        let Some((table, table_bytes)) = shim::constant_at(pointer) else { continue };
        let bytes = shim::accessed_bytes(load).max(1);
        let sites = if table_bytes == 0 {
            UNSIZED_TABLE_SITES
        } else {
            table_bytes.div_ceil(bytes).min(MAX_TABLE_SITES)
        };
        let site = *first_sites.entry((table, bytes)).or_insert_with(|| {
            let site = finder.add_site(load, 0);
            finder.repeat_last_site(sites as usize - 1);
            site
        });
        let start = table.as_pointer_value().into();
        finder.add_hook_call(
            "read",
            site,
            load,
            vec![Unsigned(address), Unsigned(start), Number(bytes), Number(sites)],
        );
    }
}
