//! Chooses the probes of comparisons, and collects the constants that they compare with.

use super::flow::Function;
use super::image::Image;
use iced_x86::{
    ConditionCode, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register,
};
use wayfuzz_protocol::probes::{Compared, ComparisonProbe, Operand};
use wayfuzz_protocol::unit::traits;

/// The instruction that uses a comparison's result is among this many after it.
const USE_REACH: usize = 6;
/// The predicate `<`, which stands for all but `==` and `!=`.
const LESS: u32 = 2;
/// The instructions of an entry in the table through which a library's function is called.
const STUB_INSTRUCTIONS: usize = 2;

/// The probes of a function's comparisons, each with its address.
pub fn probes_in(function: &Function, image: &Image) -> Vec<(u64, ComparisonProbe)> {
    let probe = |(index, instruction): (usize, &Instruction)| {
        let after = &function.instructions[index + 1..];
        let compared = integers(instruction, &after[..after.len().min(USE_REACH)])
            .or_else(|| call(instruction, image))?;
        let address = instruction.ip();
        Some((
            address,
            ComparisonProbe { at: image.offset_of(address), original: image.code_byte(address), compared },
        ))
    };
    function.instructions.iter().enumerate().filter_map(probe).collect()
}

/// The constants of more than one byte that a function compares with, in both byte orders. One of eight bytes has to
/// be loaded into a register first.
pub fn constants_in(function: &Function, probes: &[(u64, ComparisonProbe)]) -> Vec<Vec<u8>> {
    let compared = probes.iter().filter_map(|(_, probe)| match probe.compared {
        Compared::Integers { b: Operand::Constant(value), bytes, .. } => Some((value, bytes.into())),
        _ => None,
    });
    let loaded = function.instructions.iter().filter(|it| it.op1_kind() == OpKind::Immediate64);
    let constants = compared.chain(loaded.map(|it| (it.immediate64(), size_of::<u64>())));
    let both_orders = |(value, bytes): (u64, usize)| {
        let unused = u64::BITS - 8 * bytes as u32;
        let is_small = ((value << unused) as i64 >> unused).unsigned_abs() <= u8::MAX.into();
        let little = value.to_le_bytes()[..bytes].to_vec();
        if is_small { Vec::new() } else { vec![little.iter().rev().copied().collect(), little] }
    };
    constants.flat_map(both_orders).collect()
}

/// A compiler also compares by subtracting, and compares a few bytes at a time by `xor` and `or`.
fn integers(instruction: &Instruction, after: &[Instruction]) -> Option<Compared> {
    let user = after.iter().position(|it| it.condition_code() != ConditionCode::None);
    let is_equality =
        user.is_some_and(|at| matches!(after[at].condition_code(), ConditionCode::e | ConditionCode::ne));
    let compares = match instruction.mnemonic() {
        Mnemonic::Cmp => true,
        Mnemonic::Sub => user == Some(0) && is_equality,
        Mnemonic::Xor => is_equality && after[..user?].last().is_none_or(|it| it.mnemonic() == Mnemonic::Or),
        _ => false,
    };
    if !compares {
        return None;
    }
    let (a, b) = (operand(instruction, 0)?, operand(instruction, 1)?);
    let bytes = match instruction.op0_kind() {
        OpKind::Register => instruction.op0_register().size(),
        _ => instruction.memory_size().size(),
    };
    let traits = if is_equality { traits::EQUAL } else { LESS }
        | if matches!(b, Operand::Constant(_)) { traits::CONSTANT } else { 0 };
    // A test for zero is mostly of a flag or a pointer, and nearly every input has a zero to replace.
    (a != b && b != Operand::Constant(0)).then_some(Compared::Integers {
        a,
        b,
        bytes: bytes as u8,
        traits: traits as u8,
    })
}

fn operand(instruction: &Instruction, index: u32) -> Option<Operand> {
    let number = |register: Register| register.is_gpr().then(|| register.full_register().number() as u8);
    match instruction.op_kind(index) {
        OpKind::Register => match instruction.op_register(index) {
            high @ (Register::AH | Register::BH | Register::CH | Register::DH) => {
                number(high).map(Operand::HighByte)
            }
            register => number(register).map(Operand::Register),
        },
        // Thread-local memory has the stack's canary.
        OpKind::Memory if matches!(instruction.memory_segment(), Register::FS | Register::GS) => None,
        OpKind::Memory if instruction.is_ip_rel_memory_operand() => {
            Some(Operand::Global(instruction.ip_rel_memory_address()))
        }
        OpKind::Memory => Some(Operand::Memory {
            base: number(instruction.memory_base()),
            index: number(instruction.memory_index()),
            scale: instruction.memory_index_scale() as u8,
            displacement: instruction.memory_displacement64(),
        }),
        _ => instruction.try_immediate(index).ok().map(Operand::Constant),
    }
}

/// What a call of libc compares. It goes through a pointer that the loader fills in, mostly by way of a stub.
fn call(instruction: &Instruction, image: &Image) -> Option<Compared> {
    let through_pointer = match instruction.flow_control() {
        FlowControl::IndirectCall | FlowControl::IndirectBranch => *instruction,
        FlowControl::Call | FlowControl::UnconditionalBranch => {
            let stub =
                Some(instruction.near_branch_target()).filter(|it| !image.code_range().contains(it))?;
            let first = Decoder::with_ip(64, image.bytes_at(stub), stub, DecoderOptions::NONE).into_iter();
            first.take(STUB_INSTRUCTIONS).find(|it| it.flow_control() == FlowControl::IndirectBranch)?
        }
        _ => return None,
    };
    let pointer =
        through_pointer.is_ip_rel_memory_operand().then(|| through_pointer.ip_rel_memory_address())?;
    Some(match *image.imports.get(&pointer)? {
        "memcmp" | "bcmp" | "__memcmpeq" => Compared::Memory,
        "strcmp" | "strcasecmp" | "strcoll" => Compared::Strings,
        "strncmp" | "strncasecmp" => Compared::Prefixes,
        "strstr" | "strcasestr" => Compared::StringSearch,
        "memmem" => Compared::MemorySearch,
        _ => return None,
    })
}
