//! Writes the values that a comparison wants, and those that it was given, for people.

use super::operands::{Pair, Seen};
use super::requirement::{Requirement, Requirements};
use crate::text::grouped;
use wayfuzz_protocol::branch_table::{OperandKind, Relation};

/// The most cases of a switch that are named.
const NAMED_CASES: usize = 4;
/// A number from this one on is written in hex.
const FIRST_IN_HEX: u64 = 1 << 16;

/// What a comparison was given when it came nearest to passing.
pub struct Miss {
    /// The bytes of the operand that was given, and of the one that it was compared with.
    pub given: Vec<u8>,
    pub other: Vec<u8>,
    /// The relation that the first has to have to the second.
    pub relation: Relation,
    /// The index of the input.
    pub input: usize,
    pub gap: u128,
}

impl Miss {
    /// The nearest operands that did not meet a requirement.
    pub fn nearest(requirement: &Requirement, seen: &Seen) -> Option<Miss> {
        let relation = requirement.comparison.relation;
        let misses = seen.nearest.iter().filter(|(pair, _)| !relation.holds(pair.order()));
        let &(pair, input) = misses.min_by_key(|(pair, input)| (pair.gap(), *input))?;
        let is_second_given = match seen.varies {
            [first, second] if first != second => second,
            _ => requirement.comparison.operands == OperandKind::Bytes { is_first_constant: true },
        };
        let mut sides = pair.sides();
        if let Pair::Strings(_) = pair {
            // The shorter of two strings has been filled up with zeros.
            sides.iter_mut().for_each(|side| while side.pop_if(|byte| *byte == 0).is_some() {});
        }
        let [a, b] = sides;
        let (given, other, relation) =
            if is_second_given { (b, a, relation.swapped()) } else { (a, b, relation) };
        Some(Miss { given, other, relation, input, gap: pair.gap() })
    }
}

/// What an edge wants of one of its comparisons.
pub fn wanted(requirements: &Requirements, requirement: &Requirement, miss: Option<&Miss>) -> String {
    let comparison = &requirement.comparison;
    let of_constant = |constant: u64| value(&constant.to_le_bytes(), comparison.operands);
    if let Some(switch) = &requirements.switch {
        let named = Vec::from_iter(switch.cases.iter().take(NAMED_CASES).map(|&case| of_constant(case)));
        return match switch.cases.len() {
            0 => "the default case".into(),
            1..=NAMED_CASES => format!("case {}", named.join(" or ")),
            all => format!("case {}, or one of {} more", named.join(", "), all - NAMED_CASES),
        };
    }
    let relation = miss.map_or(comparison.relation, |miss| miss.relation);
    if comparison.operands == OperandKind::Outcome {
        return "the other outcome".into();
    }
    if let Some(words) = without_operands(requirement, relation) {
        return words.into();
    }
    let other =
        miss.map(|miss| value(&miss.other, comparison.operands)).or(comparison.constant.map(of_constant));
    let words = match (relation.if_less, relation.if_equal, relation.if_greater) {
        (false, true, false) => "",
        (true, false, false) => "less than ",
        (true, true, false) => "at most ",
        (false, false, true) => "more than ",
        (false, true, true) => "at least ",
        _ => "anything but ",
    };
    format!("{words}{}", other.as_deref().unwrap_or("what it is compared with"))
}

/// The nearest value that a comparison was given, if that is known.
pub fn given(requirement: &Requirement, miss: Option<&Miss>) -> Option<String> {
    let comparison = &requirement.comparison;
    let opposite = without_operands(requirement, comparison.relation.negated());
    miss.map(|miss| value(&miss.given, comparison.operands)).or(opposite.map(str::to_owned))
}

/// The value for which a relation holds, in a test of a truth value or for null. Those have no site.
fn without_operands(requirement: &Requirement, relation: Relation) -> Option<&'static str> {
    match (requirement.comparison.operands, requirement.comparison.constant, relation.if_equal) {
        (OperandKind::Truth, _, true) => Some("false"),
        (OperandKind::Truth, _, false) => Some("true"),
        (OperandKind::Pointers, Some(0), true) => Some("null"),
        (OperandKind::Pointers, Some(0), false) => Some("a pointer that is not null"),
        _ => None,
    }
}

/// Writes an operand, given its bytes. An integer's lowest comes first.
fn value(bytes: &[u8], kind: OperandKind) -> String {
    let number = bytes.iter().take(8).rev().fold(0, |number, &byte| number << 8 | u64::from(byte));
    let (bits, is_signed) = match kind {
        OperandKind::Bytes { .. } => return string(bytes),
        OperandKind::Floats => return format!("{:?}", f64::from_bits(number)),
        OperandKind::Integers { bits, is_signed } => (u32::from(bits).clamp(1, 64), is_signed),
        OperandKind::Pointers | OperandKind::Truth | OperandKind::Outcome => (64, false),
    };
    let signed = (number << (64 - bits)) as i64 >> (64 - bits);
    // A test for equality has no sign, but a small negative number is likelier to be meant than a huge one.
    if signed < 0 && (is_signed || (bits >= 32 && signed.unsigned_abs() < FIRST_IN_HEX)) {
        return format!("-{}", grouped(signed.unsigned_abs()));
    }
    let significant = &bytes[..(number.max(1).ilog2() as usize / 8 + 1).min(bytes.len())];
    let is_text = significant.iter().all(|byte| (b' '..=b'~').contains(byte));
    match (number < FIRST_IN_HEX, is_text, significant) {
        (_, true, &[byte]) if bits <= 32 => format!("{number} ({:?})", char::from(byte)),
        (true, _, _) => grouped(number),
        (false, true, _) => format!("{number:#x} ({})", string(significant)),
        (false, false, _) => format!("{number:#x}"),
    }
}

/// Quotes bytes as a dictionary does.
pub fn string(bytes: &[u8]) -> String {
    let escaped = |&byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\x{byte:02x}"),
    };
    format!("\"{}\"", bytes.iter().map(escaped).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integer_is_written_as_the_source_would_have_it() {
        let written = |number: u64, bits, is_signed| {
            value(&number.to_le_bytes(), OperandKind::Integers { bits, is_signed })
        };
        assert_eq!(written(0, 32, false), "0");
        assert_eq!(written(0x3c, 8, false), "60 ('<')");
        assert_eq!([true, false].map(|is_signed| written(0xfe, 8, is_signed)), ["-2", "254"]);
        assert_eq!(written(0xffff_ffff, 32, false), "-1");
        assert_eq!(written(0x4646_4952, 32, false), "0x46464952 (\"RIFF\")");
        assert_eq!(written(0xdead_beef, 32, false), "0xdeadbeef");
    }
}
