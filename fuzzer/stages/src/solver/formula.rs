//! Writes a slice in SMT-LIB 2. The byte at offset 7 is `b7`, and the node with the label 9 is `n9`.

use super::slice::Slice;
use wayfuzz_core::data_flow::{DataFlow, Node, Operation::*};

/// The commands of a query on bit vectors.
pub fn write(flow: &DataFlow, slice: &Slice) -> String {
    let terms = slice.labels.iter().map(|&label| term(flow, slice, &flow.nodes()[label])).collect();
    let declarations =
        String::from_iter(slice.bytes.iter().map(|offset| format!("(declare-const b{offset} (_ BitVec 8))")));
    declarations
        + &assertion(slice, terms, "#b1")
        + "(check-sat-using (then simplify solve-eqs bit-blast sat))"
}

/// Asserts that each condition is `one`. There is a term for each of the slice's labels.
pub fn assertion(slice: &Slice, terms: Vec<String>, one: &str) -> String {
    let nodes = String::from_iter(
        slice.labels.iter().zip(&terms).map(|(label, term)| format!("(let ((n{label} {term}))\n")),
    );
    let conditions = String::from_iter(slice.conditions.iter().map(|label| format!(" (= n{label} {one})")));
    format!("(assert {nodes}(and{conditions}){})\n", ")".repeat(terms.len()))
}

/// The node with a label, if it keeps its value in this slice.
pub fn constant_of<'a>(flow: &'a DataFlow, slice: &Slice, label: u32) -> Option<&'a Node> {
    slice.labels.binary_search(&(label as usize)).is_err().then(|| &flow.nodes()[label as usize])
}

fn constant(value: u64, bits: u16) -> String {
    format!("(_ bv{value} {bits})")
}

fn term(flow: &DataFlow, slice: &Slice, node: &Node) -> String {
    let operand = |index: usize| &flow.nodes()[node.operands[index] as usize];
    let name = |index: usize| match constant_of(flow, slice, node.operands[index]) {
        Some(fixed) => constant(fixed.value, fixed.bits),
        None => format!("n{}", node.operands[index]),
    };
    let call = |function: &str| format!("({function} {} {})", name(0), name(1));
    let bit = |function| format!("(ite {} #b1 #b0)", call(function));
    let extend =
        |function| format!("((_ {function} {}) {})", node.bits.saturating_sub(operand(0).bits), name(0));
    match node.operation() {
        Input => format!("b{}", node.operands[0]),
        Constant => constant(node.value, node.bits),
        Add => call("bvadd"),
        Subtract => call("bvsub"),
        Multiply => call("bvmul"),
        Divide => call("bvudiv"),
        SignedDivide => call("bvsdiv"),
        Remainder => call("bvurem"),
        SignedRemainder => call("bvsrem"),
        ShiftLeft => call("bvshl"),
        ShiftRight => call("bvlshr"),
        SignedShiftRight => call("bvashr"),
        And => call("bvand"),
        Or => call("bvor"),
        Xor => call("bvxor"),
        Join => call("concat"),
        Equal => bit("="),
        Below => bit("bvult"),
        SignedBelow => bit("bvslt"),
        ZeroExtend => extend("zero_extend"),
        SignExtend => extend("sign_extend"),
        Extract => {
            let low = u64::from(node.operands[1]);
            format!("((_ extract {} {low}) {})", low + u64::from(node.bits) - 1, name(0))
        }
        Select => format!("(ite (= {} #b1) {} {})", name(0), name(1), name(2)),
        LookUp => look_up(flow.table(node), &name(0), node.bits),
        Fact | Untaken => name(0),
    }
}

/// A tree that chooses among the entries by the bits of the index, from the highest. Equal entries need no choice.
fn look_up(entries: &[u64], index: &str, bits: u16) -> String {
    if entries.iter().all(|&entry| entry == entries[0]) {
        return constant(entries[0], bits);
    }
    let bit = (entries.len() - 1).ilog2();
    let (low, high) = entries.split_at(1 << bit);
    format!(
        "(ite (= ((_ extract {bit} {bit}) {index}) #b1) {} {})",
        look_up(high, index, bits),
        look_up(low, index, bits)
    )
}
