//! Sites at the instructions that compare: integers of any width, vectors of them, and floats.

use super::finder::Finder;
use super::hook_call::Argument::{Double, InMemory, NegatedDouble, Number, Numbers, Unsigned, Xor};
use super::instructions::integer;
use crate::shim::{self, Call};
use inkwell::values::{
    BasicValue, BasicValueEnum, FloatValue, InstructionOpcode as Opcode, InstructionValue,
};
use inkwell::{FloatPredicate, IntPredicate};
use wayfuzz_protocol::unit::traits;

/// The narrowest comparison that may be the test of a checksum.
const MIN_CHECKSUM_BITS: u64 = 16;

/// How many levels of exclusive-or are searched for the terms of a checksum's test.
const MAX_XOR_DEPTH: u32 = 2;

/// The most cases of a switch on a wide integer that get a site. Each costs a call.
const MAX_WIDE_CASES: usize = 64;

/// Returns the predicate of an instruction that compares integers. One with three outcomes counts as `<`.
pub fn integer_predicate(instruction: InstructionValue) -> Option<IntPredicate> {
    let Some(call) = Call::new(instruction) else { return instruction.get_icmp_predicate() };
    match call.callee_name().get(.."llvm.scmp.".len())? {
        "llvm.scmp." => Some(IntPredicate::SLT),
        "llvm.ucmp." => Some(IntPredicate::ULT),
        _ => None,
    }
}

/// Adds a site at each comparison of integers of up to 64 bits, and at each switch on one.
pub fn integers(finder: &mut Finder) {
    for instruction in finder.instructions() {
        if instruction.get_opcode() == Opcode::Switch {
            add_switch(finder, instruction);
        } else if let Some(predicate) = integer_predicate(instruction) {
            add_comparison(finder, instruction, predicate);
        }
    }
}

fn add_comparison<'c>(
    finder: &mut Finder<'_, 'c>,
    instruction: InstructionValue<'c>,
    predicate: IntPredicate,
) {
    let (Some((a, bits)), Some((b, _))) = (integer(instruction, 0), integer(instruction, 1)) else { return };
    let constant = if b.into_int_value().is_const() { traits::CONSTANT } else { 0 };
    let site = finder.add_site(instruction, traits_of(predicate) | constant);
    finder.add_hook_call("compare", site, instruction, vec![Unsigned(a), Unsigned(b), Number(bits)]);
    if constant == 0 || bits < MIN_CHECKSUM_BITS || !matches!(predicate, IntPredicate::EQ | IntPredicate::NE)
    {
        return;
    }
    // The optimiser turns `~crc == stored` into `(crc ^ stored) == -1`, where neither operand appears
    // in the input. So each term gets a site of its own, against the value that it would need.
    let terms = xor_terms(a, MAX_XOR_DEPTH);
    for &term in terms.iter().filter(|term| terms.len() > 1 && !term.into_int_value().is_const()) {
        let site = finder.add_site(instruction, traits_of(predicate));
        let wanted = Xor([a, b, term].map(BasicValueEnum::into_int_value));
        finder.add_hook_call("compare", site, instruction, vec![Unsigned(term), wanted, Number(bits)]);
    }
}

/// The switch gets a site, and each case gets one of those that follow it.
fn add_switch<'c>(finder: &mut Finder<'_, 'c>, switch: InstructionValue<'c>) {
    let Some((value, bits)) = integer(switch, 0) else { return };
    let cases = shim::case_values(switch);
    let site = finder.add_site(switch, traits::CASE | traits::CONSTANT);
    finder.repeat_last_site(cases.len());
    let count = Number(cases.len() as u64);
    finder.add_hook_call("switch", site, switch, vec![Unsigned(value), Numbers(cases), count, Number(bits)]);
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

/// Adds a site at each comparison of values that are too wide for a word. Their hook gets them as bytes.
pub fn wide_values(finder: &mut Finder) {
    for instruction in finder.instructions() {
        let is_switch = instruction.get_opcode() == Opcode::Switch;
        if !is_switch && integer_predicate(instruction).is_none() {
            continue;
        }
        let Some(value) = shim::operand(instruction, 0) else { continue };
        let Some(bytes) = wide_size(value) else { continue };
        let others: Vec<_> = if is_switch {
            shim::cases(instruction).into_iter().take(MAX_WIDE_CASES).map(BasicValueEnum::from).collect()
        } else {
            // Any other comparison of vectors is most likely a step of a loop that scans for one value.
            let is_wanted = |other: &_| value.is_int_value() || shim::is_varied_constant_vector(*other);
            shim::operand(instruction, 1).into_iter().filter(is_wanted).collect()
        };
        for other in others {
            let site = finder.add_site(instruction, 0);
            finder.add_hook_call(
                "bytes",
                site,
                instruction,
                vec![InMemory(value), InMemory(other), Number(bytes)],
            );
        }
    }
}

/// Returns the size in bytes of an integer of over 64 bits, or of a vector of integers.
fn wide_size(value: BasicValueEnum) -> Option<u64> {
    let bits = match value {
        BasicValueEnum::IntValue(value) if value.get_type().get_bit_width() > u64::BITS => {
            value.get_type().get_bit_width()
        }
        BasicValueEnum::VectorValue(vector) if vector.get_type().get_element_type().is_int_type() => {
            vector.get_type().get_size()
                * vector.get_type().get_element_type().into_int_type().get_bit_width()
        }
        _ => return None,
    };
    Some(bits.div_ceil(u8::BITS).into())
}

/// Adds a site at each comparison of floats.
pub fn floats(finder: &mut Finder) {
    for instruction in finder.instructions() {
        let Some(predicate) = instruction.get_fcmp_predicate().and_then(as_signed).map(traits_of) else {
            continue;
        };
        let Some([a, b]) = float_operands(instruction) else { continue };
        let constant_if = |is_constant| if is_constant { traits::CONSTANT } else { 0 };
        let site = finder.add_site(instruction, predicate | constant_if(b.is_const()));
        finder.add_hook_call("compare", site, instruction, vec![Double(a), Double(b)]);

        // C tests floats for equality with `fabs(x - y) < epsilon`, where neither operand appears in the input.
        let absolute = a.as_instruction_value().and_then(Call::new);
        let absolute = absolute.filter(|call| call.callee_name().starts_with("llvm.fabs."));
        let difference = absolute.and_then(|call| call.arguments().first()?.as_instruction_value());
        let Some((difference, [x, y])) = difference.zip(difference.and_then(float_operands)) else {
            continue;
        };
        let wanted = match difference.get_opcode() {
            Opcode::FSub => Double(y),
            Opcode::FAdd => NegatedDouble(y),
            _ => continue,
        };
        let site = finder.add_site(instruction, traits::EQUAL | constant_if(y.is_const()));
        finder.add_hook_call("compare", site, instruction, vec![Double(x), wanted]);
    }
}

fn float_operands(instruction: InstructionValue<'_>) -> Option<[FloatValue<'_>; 2]> {
    let float = |index| shim::operand(instruction, index)?.try_into().ok();
    Some([float(0)?, float(1)?])
}

/// Returns the predicate of signed integers that is like one of floats, unless that only tests for NaN.
pub fn as_signed(predicate: FloatPredicate) -> Option<IntPredicate> {
    use FloatPredicate::*;
    Some(match predicate {
        OEQ | UEQ => IntPredicate::EQ,
        ONE | UNE => IntPredicate::NE,
        OLT | ULT => IntPredicate::SLT,
        OLE | ULE => IntPredicate::SLE,
        OGT | UGT => IntPredicate::SGT,
        OGE | UGE => IntPredicate::SGE,
        ORD | UNO | PredicateFalse | PredicateTrue => return None,
    })
}
