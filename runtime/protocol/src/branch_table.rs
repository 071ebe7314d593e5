//! What decides each branch of a unit's optimised code, and which global variables hold functions.
//!
//! It follows the unit's `SourceTable`. Blocks have their numbers in the unit's graph, and rows refer to the strings
//! of its site table.

use crate::row::Row;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// The branches of one unit, and its references through data.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BranchTable {
    /// The branches, in the order of their blocks.
    pub branches: Vec<Branch>,
    /// Pairs of a block and the symbol of a global variable that it uses, if that may hold addresses.
    pub uses: Vec<(u32, u64)>,
    /// Pairs of the symbols of a global variable and of a function or a variable whose address it starts with.
    pub holds: Vec<(u64, u64)>,
}

/// The conditional branch or the switch that ends a block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Branch {
    pub block: u32,
    pub position: Option<Position>,
    pub kind: BranchKind,
    /// The comparisons that decide it. A switch has one, whose site is followed by a site for each case.
    pub comparisons: Vec<Comparison>,
}

/// How a branch chooses the next block.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum BranchKind {
    /// It goes to this block if all its comparisons hold, and otherwise to its other successor.
    IfAll(Option<u32>),
    /// The same if any of them holds.
    IfAny(Option<u32>),
    /// It has the cases that the graph lists.
    Switch,
}

/// A line of the source, and a column in it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Position {
    pub row: Row,
    pub column: u32,
}

/// One comparison. A truth value counts as being compared with zero.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Comparison {
    pub position: Option<Position>,
    pub operands: OperandKind,
    pub relation: Relation,
    /// The second operand if it is constant, or the bits of a double.
    pub constant: Option<u64>,
    /// The constant that the first operand is masked with.
    pub mask: Option<u64>,
    /// The number of its list in the site table, and its index there, if some domain watches it.
    pub site: Option<(u32, u32)>,
}

/// What a comparison compares.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum OperandKind {
    Integers {
        bits: u8,
        is_signed: bool,
    },
    Floats,
    /// The arguments of `memcmp` or the like, or values of over 64 bits.
    Bytes {
        is_first_constant: bool,
    },
    Pointers,
    Truth,
    /// A truth value that the optimiser has made, and that may be the opposite of the source's.
    Outcome,
}

/// The orders of its operands in which a comparison holds.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Serialize, Deserialize)]
pub struct Relation {
    pub if_less: bool,
    pub if_equal: bool,
    pub if_greater: bool,
}

impl Relation {
    pub const EQUAL: Relation = Relation { if_less: false, if_equal: true, if_greater: false };
    pub const LESS: Relation = Relation { if_less: true, if_equal: false, if_greater: false };
    pub const GREATER: Relation = Relation { if_less: false, if_equal: false, if_greater: true };
    pub const NOT_EQUAL: Relation = Relation::EQUAL.negated();

    /// The relation that holds whenever this one does not.
    pub const fn negated(self) -> Relation {
        Relation { if_less: !self.if_less, if_equal: !self.if_equal, if_greater: !self.if_greater }
    }

    /// The same relation, for the operands in the other order.
    pub const fn swapped(self) -> Relation {
        Relation { if_less: self.if_greater, if_equal: self.if_equal, if_greater: self.if_less }
    }

    /// Whether it holds for operands in this order.
    pub fn holds(self, order: core::cmp::Ordering) -> bool {
        match order {
            core::cmp::Ordering::Less => self.if_less,
            core::cmp::Ordering::Equal => self.if_equal,
            core::cmp::Ordering::Greater => self.if_greater,
        }
    }
}
