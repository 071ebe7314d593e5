//! Records which comparisons decide each branch, once those have their sites.

use super::comparisons::integer_predicate;
use super::hook_call::{HookCall, SiteRef};
use super::libc;
use crate::shim::{self, Call};
use crate::string_table::StringTable;
use inkwell::basic_block::BasicBlock;
use inkwell::llvm_sys::prelude::LLVMBasicBlockRef;
use inkwell::values::{BasicValue, BasicValueEnum, InstructionOpcode as Opcode, InstructionValue};
use inkwell::{FloatPredicate, IntPredicate};
use std::collections::HashMap;
use wayfuzz_protocol::branch_table::{Branch, BranchKind, Comparison, OperandKind, Position, Relation};

/// The most comparisons that are listed for one branch.
const MOST_COMPARISONS: usize = 8;
/// How many levels of `and`, `or` and `not` are searched for them.
const MOST_DEPTH: u32 = 8;

/// The state for describing the branches of one module.
pub struct BranchFinder<'a, 'c> {
    strings: &'a mut StringTable,
    numbers: HashMap<LLVMBasicBlockRef, u32>,
    /// The list and the index of the first site of each kind whose hook is called before an instruction.
    sites: HashMap<(&'a str, InstructionValue<'c>), (u32, u32)>,
}

/// Describes the branch of each block that has one. `blocks` are those with an edge site, in order, and `calls`
/// has each list's kind and hook calls.
pub fn find<'a, 'c: 'a>(
    blocks: &[BasicBlock<'c>],
    calls: impl Iterator<Item = (&'a str, &'a [HookCall<'c>])>,
    strings: &'a mut StringTable,
) -> Vec<Branch> {
    let mut sites = HashMap::new();
    for (list, (kind, calls)) in (0..).zip(calls).filter(|(_, (kind, _))| kind.ends_with("cmp")) {
        for call in calls {
            if let SiteRef::Own { index, .. } = call.site {
                sites.entry((kind, call.before)).or_insert((list, index));
            }
        }
    }
    let numbers = blocks.iter().map(BasicBlock::as_mut_ptr).zip(0..).collect();
    let mut finder = BranchFinder { strings, numbers, sites };
    (0..).zip(blocks).filter_map(|(number, &block)| finder.branch(number, block)).collect()
}

impl<'c> BranchFinder<'_, 'c> {
    fn branch(&mut self, number: u32, block: BasicBlock<'c>) -> Option<Branch> {
        let last = block.get_terminator()?;
        let value = shim::operand(last, 0)?;
        let mut comparisons = Vec::new();
        let kind = match (last.get_opcode(), &shim::successors(block)[..]) {
            (Opcode::Switch, _) => {
                let comparison = Comparison {
                    operands: kind_of(value, false),
                    relation: Relation::EQUAL,
                    constant: None,
                    mask: None,
                    site: self.site("cmp", last),
                    position: self.position(last),
                };
                comparisons.push(comparison);
                BranchKind::Switch
            }
            (Opcode::Br, [if_true, _]) => {
                let if_true = self.numbers.get(if_true).copied();
                let needs_all = self.add_comparisons(value, false, MOST_DEPTH, &mut comparisons);
                if needs_all { BranchKind::IfAll(if_true) } else { BranchKind::IfAny(if_true) }
            }
            _ => return None,
        };
        Some(Branch { block: number, position: self.position(last), kind, comparisons })
    }

    /// Adds the comparisons that a truth value is made of, each as it has to be for the value to be true, or false
    /// if `is_negated`. Returns whether its outermost operation needs all of them.
    fn add_comparisons(
        &mut self,
        value: BasicValueEnum<'c>,
        is_negated: bool,
        depth: u32,
        found: &mut Vec<Comparison>,
    ) -> bool {
        let instruction = value.as_instruction_value();
        if let Some(operation) = instruction.filter(|_| depth > 0).and_then(logic_of) {
            let (terms, is_negated, is_and) = match operation {
                Logic::Same(inner) => return self.add_comparisons(inner, is_negated, depth - 1, found),
                Logic::Not(inner) => return self.add_comparisons(inner, !is_negated, depth - 1, found),
                Logic::And(terms) => (terms, is_negated, true),
                Logic::Or(terms) => (terms, is_negated, false),
            };
            terms.into_iter().for_each(|term| _ = self.add_comparisons(term, is_negated, depth - 1, found));
            return is_and != is_negated;
        }
        let known = instruction.and_then(|at| self.comparison(at).or_else(|| self.lane_of_comparison(at)));
        let is_the_sources = instruction.is_none_or(|at| {
            matches!(at.get_opcode(), Opcode::Trunc | Opcode::Load | Opcode::Call | Opcode::Invoke)
        });
        let comparison = known.unwrap_or_else(|| Comparison {
            position: instruction.and_then(|at| self.position(at)),
            operands: if is_the_sources { OperandKind::Truth } else { OperandKind::Outcome },
            relation: Relation::NOT_EQUAL,
            constant: Some(0),
            mask: None,
            site: None,
        });
        if found.len() < MOST_COMPARISONS {
            let relation = if is_negated { comparison.relation.negated() } else { comparison.relation };
            found.push(Comparison { relation, ..comparison });
        }
        true
    }

    fn comparison(&mut self, at: InstructionValue<'c>) -> Option<Comparison> {
        let (a, b) = (shim::operand(at, 0)?, shim::operand(at, 1)?);
        if let Some(predicate) = at.get_fcmp_predicate() {
            let constant = b.is_float_value().then(|| b.into_float_value().get_constant()).flatten();
            return Some(Comparison {
                relation: float_relation(predicate)?,
                position: self.position(at),
                operands: OperandKind::Floats,
                constant: constant.map(|(number, _)| number.to_bits()),
                mask: None,
                site: self.site("fcmp", at),
            });
        }
        let (relation, is_signed) =
            integer_relation(integer_predicate(at).filter(|_| at.get_opcode() == Opcode::ICmp)?);
        let operands = kind_of(a, is_signed);
        let list = if matches!(operands, OperandKind::Bytes { .. }) { "memcmp" } else { "cmp" };
        let constant = shim::integer_or_null(b);
        let comparison = Comparison {
            position: self.position(at),
            operands,
            relation,
            constant,
            mask: mask_of(a).and_then(shim::integer_or_null),
            site: self.site(list, at),
        };
        let call = a.as_instruction_value().and_then(Call::new).filter(|&call| libc::is_comparison(call));
        let Some(call) = call.filter(|_| constant == Some(0) && relation.if_less == relation.if_greater)
        else {
            return Some(comparison);
        };
        let is_first_constant = call.arguments().first().copied().is_some_and(shim::is_constant);
        Some(Comparison {
            operands: OperandKind::Bytes { is_first_constant },
            // A search returns null where a comparison would return that its operands differ.
            relation: if operands == OperandKind::Pointers { relation.negated() } else { relation },
            constant: None,
            site: call.instruction().get_next_instruction().and_then(|after| self.site("memcmp", after)),
            ..comparison
        })
    }

    /// One of several comparisons that the optimiser has made at once, as it does with the bits of options.
    fn lane_of_comparison(&mut self, at: InstructionValue<'c>) -> Option<Comparison> {
        let lane = shim::constant_operand(at, 1).filter(|_| at.get_opcode() == Opcode::ExtractElement)?;
        let of_vectors = shim::operand(at, 0)?.as_instruction_value()?;
        let (relation, is_signed) = integer_relation(of_vectors.get_icmp_predicate()?);
        let other = shim::constant_element(shim::operand(of_vectors, 1)?, lane as u32)?;
        let masks = shim::operand(of_vectors, 0).and_then(mask_of);
        Some(Comparison {
            position: self.position(at),
            operands: kind_of(other, is_signed),
            relation,
            constant: shim::integer_or_null(other),
            mask: masks.and_then(|masks| shim::integer_or_null(shim::constant_element(masks, lane as u32)?)),
            site: None,
        })
    }

    fn site(&self, kind: &'static str, before: InstructionValue<'c>) -> Option<(u32, u32)> {
        self.sites.get(&(kind, before)).copied()
    }

    fn position(&mut self, at: InstructionValue) -> Option<Position> {
        let frame = shim::own_frame(at)?;
        Some(Position { column: frame.column, row: self.strings.row(frame) })
    }
}

/// An operation on truth values.
enum Logic<'c> {
    Same(BasicValueEnum<'c>),
    Not(BasicValueEnum<'c>),
    And([BasicValueEnum<'c>; 2]),
    Or([BasicValueEnum<'c>; 2]),
}

fn logic_of(at: InstructionValue<'_>) -> Option<Logic<'_>> {
    let operand = |index| shim::operand(at, index);
    let constant = |index| shim::constant_operand(at, index);
    Some(match at.get_opcode() {
        Opcode::Freeze => Logic::Same(operand(0)?),
        Opcode::Xor if constant(1) == Some(1) => Logic::Not(operand(0)?),
        Opcode::And => Logic::And([operand(0)?, operand(1)?]),
        Opcode::Or => Logic::Or([operand(0)?, operand(1)?]),
        Opcode::Select if constant(2) == Some(0) => Logic::And([operand(0)?, operand(1)?]),
        Opcode::Select if constant(1) == Some(1) => Logic::Or([operand(0)?, operand(2)?]),
        _ => return None,
    })
}

/// Returns the second operand of a value that is an `and`.
fn mask_of(value: BasicValueEnum<'_>) -> Option<BasicValueEnum<'_>> {
    shim::operand(value.as_instruction_value().filter(|at| at.get_opcode() == Opcode::And)?, 1)
}

fn kind_of(value: BasicValueEnum, is_signed: bool) -> OperandKind {
    match value {
        BasicValueEnum::PointerValue(_) => OperandKind::Pointers,
        BasicValueEnum::IntValue(integer) if integer.get_type().get_bit_width() <= u64::BITS => {
            OperandKind::Integers { bits: integer.get_type().get_bit_width() as u8, is_signed }
        }
        _ => OperandKind::Bytes { is_first_constant: false },
    }
}

/// Returns a predicate's relation, and whether it is signed.
fn integer_relation(predicate: IntPredicate) -> (Relation, bool) {
    use IntPredicate::*;
    let relation = match predicate {
        EQ => Relation::EQUAL,
        NE => Relation::NOT_EQUAL,
        ULT | SLT => Relation::LESS,
        UGT | SGT => Relation::GREATER,
        ULE | SLE => Relation::GREATER.negated(),
        UGE | SGE => Relation::LESS.negated(),
    };
    (relation, matches!(predicate, SLT | SLE | SGT | SGE))
}

fn float_relation(predicate: FloatPredicate) -> Option<Relation> {
    Some(integer_relation(super::comparisons::as_signed(predicate)?).0)
}
