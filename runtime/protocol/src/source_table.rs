//! A unit's functions as the source has them, before the optimiser has inlined or removed any.
//!
//! It follows the unit's line hashes, and only `wayfuzz cover` and the reports of aims read it.

use crate::row::Row;
use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};

/// The functions that a unit's source defines, outside the standard library.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SourceTable {
    /// The names of files and functions, which the rows refer to.
    pub strings: Vec<String>,
    pub functions: Vec<SourceFunction>,
}

/// One function of the source. All the lines in it are lines of the file that defines it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceFunction {
    pub definition: Row,
    /// The line on which its body opens.
    pub body_line: u32,
    /// What it does. That is not known if the compiler's front end has inlined it already, as rustc does.
    pub body: Option<Body>,
}

/// What a function calls, assigns and tests.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Body {
    /// The hash of its symbol.
    pub symbol: u64,
    /// Whether other files can call it.
    pub is_exported: bool,
    pub has_branches: bool,
    /// The line of each direct call, and the hash of the callee's symbol.
    pub calls: Vec<(u32, u64)>,
    pub assignments: Vec<Assignment>,
    pub conditions: Vec<Condition>,
}

/// The hash of a place that holds a value: a local or a global, a field in all structures of one type, a
/// function's parameter, or its result. It is equal in every unit.
pub type Variable = u32;

/// A store to a variable, an argument of a call, or a `return`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub line: u32,
    pub variable: Variable,
    pub value: Expression,
}

/// A comparison, or the value that a branch or a switch tests.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Condition {
    pub line: u32,
    pub column: u32,
    pub value: Expression,
    /// The bits of the value that count, if it is masked with a constant.
    pub mask: Option<u64>,
}

/// What a value is made of.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Expression {
    pub reads: Vec<Read>,
    pub form: Form,
}

/// How an expression's value follows from the variables that it reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Form {
    /// It is one of them, or some of their bits.
    #[default]
    Copy,
    /// It is this constant, or has its bits set.
    Constant(u64),
    /// It comes from any other arithmetic.
    Computed,
}

/// The use of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Read {
    pub variable: Variable,
    /// Whether the value may come from the input if no known assignment has run, as a parameter's may.
    pub may_be_input: bool,
}

impl Read {
    /// The use of a value that cannot be followed, such as an element of an array.
    pub const UNKNOWN: Read = Read { variable: 0, may_be_input: true };
}
