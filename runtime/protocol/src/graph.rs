//! A unit's control flow and calls. Functions and their types are known by hashes, which are equal in every unit.

use crate::unit::Row;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Graph {
    pub functions: Vec<Function>,
    /// One for each edge site.
    pub blocks: Vec<Block>,
    /// The functions whose address is in some constant, such as a table of methods.
    pub tabled: Vec<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    /// Its own, and those of its aliases.
    pub symbols: Vec<u64>,
    pub signature: u64,
    pub entry: u32,
    /// A run starts here.
    pub is_root: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    pub next: Vec<u32>,
    pub links: Vec<Link>,
    /// For each case of its switch, or for its test of equality: the constant, and the block that it leads to.
    pub cases: Vec<(u64, u32)>,
    /// The constants that it returns, stores or passes on, which some case may be waiting for.
    pub values: Vec<u64>,
    /// The comparison that chooses among `next`, or else its indirect call.
    pub branch: Option<Row>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Link {
    Call(u64),
    /// With the signature.
    Indirect(u64),
    /// It takes the function's address.
    Mention(u64),
}
