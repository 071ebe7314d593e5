//! Writes a slice in linear integer arithmetic, if it has nothing else. Z3 solves sums, products with constants and
//! remainders that way at once, where it gets nowhere with them as circuits of bits.

use super::formula::{assertion, constant_of};
use super::slice::Slice;
use rustc_hash::FxHashMap;
use wayfuzz_core::data_flow::{DataFlow, Operation::*};

/// The commands of a query, or `None` if the slice has some other operation.
pub fn write(flow: &DataFlow, slice: &Slice) -> Option<String> {
    let (mut declarations, mut free_bytes) = (String::new(), slice.bytes.clone());
    let mut words = FxHashMap::default();
    // Z3 gets nowhere with a word that is a sum of unknown bytes, so each word that was loaded whole is one unknown.
    for &label in slice.labels.iter().rev() {
        let offsets =
            bytes_of_word(flow, label).filter(|it| it.iter().all(|offset| free_bytes.contains(offset)));
        let Some(offsets) = offsets else { continue };
        let most = (1u128 << (8 * offsets.len())) - 1;
        declarations += &format!("(declare-const w{label} Int)(assert (<= 0 w{label} {most}))");
        for (place, offset) in offsets.iter().enumerate() {
            declarations +=
                &format!("(define-fun b{offset} () Int (mod (div w{label} {}) 256))", 1u64 << (8 * place));
            free_bytes.remove(offset);
        }
        words.insert(label, (format!("w{label}"), most));
    }
    let mut largest = FxHashMap::default();
    let mut terms = Vec::new();
    for &label in &slice.labels {
        let (term, most) = words.remove(&label).or_else(|| term(flow, slice, label, &largest))?;
        let limit = 1 << flow.nodes()[label].bits;
        // Each remainder makes the query harder, so only what can overflow gets one.
        terms.push(if most < limit { term } else { format!("(mod {term} {limit})") });
        largest.insert(label, most.min(limit - 1));
    }
    // Of Z3's two solvers for arithmetic, only the older is quick with remainders.
    Some(
        declarations
            + &assertion(slice, terms, "1")
            + "(check-sat-using (then simplify (using-params smt :arith.solver 2)))",
    )
}

/// The offsets of a node's bytes from the lowest, if it is nothing but different bytes of the input.
fn bytes_of_word(flow: &DataFlow, label: usize) -> Option<Vec<u32>> {
    let node = &flow.nodes()[label];
    let part = |index: usize| {
        let operand = node.operands[index] as usize;
        bytes_of_word(flow, operand).filter(|_| flow.nodes()[operand].bits < node.bits)
    };
    match node.operation() {
        Input => Some(vec![node.operands[0]]),
        Join => {
            let (low, high) = (part(1)?, part(0)?);
            (low.len() + high.len() <= 8 && !high.iter().any(|it| low.contains(it)))
                .then(|| [low, high].concat())
        }
        _ => None,
    }
}

/// A node's value before it is cut to its width, and the most that this can be.
fn term(
    flow: &DataFlow,
    slice: &Slice,
    label: usize,
    largest: &FxHashMap<usize, u128>,
) -> Option<(String, u128)> {
    let node = &flow.nodes()[label];
    let fixed = |index: usize| constant_of(flow, slice, node.operands[index]).map(|it| u128::from(it.value));
    let name =
        |index: usize| fixed(index).map_or_else(|| format!("n{}", node.operands[index]), |it| it.to_string());
    let most = |index: usize| fixed(index).unwrap_or_else(|| largest[&(node.operands[index] as usize)]);
    let call = |function: &str| format!("({function} {} {})", name(0), name(1));
    let power = |exponent: u128| (exponent < 64).then(|| 1u128 << exponent);
    let times = |factor: u128| (format!("(* {} {factor})", name(0)), most(0) * factor);
    let over = |divisor: u128| Some((format!("(div {} {divisor})", name(0)), most(0).checked_div(divisor)?));
    let modulo = |divisor: u128| Some((format!("(mod {} {divisor})", name(0)), divisor.checked_sub(1)?));
    Some(match (node.operation(), node.bits) {
        (Input, _) => (format!("b{}", node.operands[0]), 255),
        (Add, _) => (call("+"), most(0) + most(1)),
        (Subtract, _) => (call("-"), u128::MAX),
        (Multiply, _) => (call("*"), fixed(0).or(fixed(1)).map(|_| most(0) * most(1))?),
        (Divide, _) => over(fixed(1)?)?,
        (Remainder, _) => modulo(fixed(1)?)?,
        (ShiftLeft, _) => times(power(fixed(1)?)?),
        (ShiftRight, _) => over(power(fixed(1)?)?)?,
        (And, 1) => (format!("(ite (= {} 2) 1 0)", call("+")), 1),
        (Or, 1) => (format!("(ite (= {} 0) 0 1)", call("+")), 1),
        (Xor, 1) => (format!("(ite {} 0 1)", call("=")), 1),
        (And, _) => modulo(Some(fixed(1)? + 1).filter(|it| it.is_power_of_two())?)?,
        (Equal, _) => (format!("(ite {} 1 0)", call("=")), 1),
        (Below, _) => (format!("(ite {} 1 0)", call("<")), 1),
        (ZeroExtend | Fact | Untaken, _) => (name(0), most(0)),
        (Extract, _) => over(power(node.operands[1].into())?)?,
        (Join, _) => {
            let (high, most_of_high) = times(power(flow.nodes()[node.operands[1] as usize].bits.into())?);
            (format!("(+ {high} {})", name(1)), most_of_high + most(1))
        }
        (Select, _) => (format!("(ite (= {} 1) {} {})", name(0), name(1), name(2)), most(1).max(most(2))),
        (LookUp, _) => (look_up(flow.table(node), 0, &name(0)), (*flow.table(node).iter().max()?).into()),
        _ => return None,
    })
}

/// A tree that chooses among entries, of which the first has the index `first`.
fn look_up(entries: &[u64], first: usize, index: &str) -> String {
    if entries.iter().all(|&entry| entry == entries[0]) {
        return entries[0].to_string();
    }
    let (low, high) = entries.split_at(entries.len() / 2);
    let middle = first + low.len();
    format!("(ite (< {index} {middle}) {} {})", look_up(low, first, index), look_up(high, middle, index))
}
