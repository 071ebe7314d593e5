//! The control-flow graph and call graph of one unit, from which the engine computes distances to aims,
//! and what lies behind a branch.
//!
//! Functions and their types are identified by hashes, which are equal in every unit.

use crate::row::Row;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// The functions and basic blocks of one unit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Graph {
    /// The functions that the unit defines.
    pub functions: Vec<Function>,
    /// The basic blocks, one for each edge site and in the same order.
    pub blocks: Vec<Block>,
    /// The symbols of the functions whose address is in some constant, such as a table of methods.
    pub tabled: Vec<u64>,
}

/// A function that the unit defines.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    /// The hashes of its name, and of the names of its aliases.
    pub symbols: Vec<u64>,
    /// The hash of its type.
    pub signature: u64,
    /// The index of its first block.
    pub entry: u32,
    /// Whether a run starts in this function.
    pub is_root: bool,
}

/// A basic block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    /// The indexes of its successors.
    pub next: Vec<u32>,
    /// Its references to functions.
    pub links: Vec<Link>,
    /// The cases of its switch, or of its test for equality. Each is a constant, and the block that it
    /// leads to.
    pub cases: Vec<(u64, u32)>,
    /// The constants that it returns, stores or passes on, which a case elsewhere may test for.
    pub values: Vec<u64>,
    /// The source line of the comparison that chooses among `next`, or else of the block's indirect call.
    pub branch: Option<Row>,
}

/// A reference from a block to a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Link {
    /// A direct call of the function with this symbol.
    Call(u64),
    /// A call through a pointer to a function with this signature.
    Indirect(u64),
    /// A use of the address of the function with this symbol.
    Mention(u64),
}
