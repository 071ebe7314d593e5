//! How the cost of a pattern grows with its size: what a `superlinear` finding says.

use crate::pattern::Pattern;
use serde::{Deserialize, Serialize};
use std::fmt;

/// What a run uses up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    /// Processor time, counted in edges and in the bytes that libc scans.
    Time,
    /// Bytes on the heap.
    Memory,
    /// Bytes on the stack.
    Stack,
}

impl Resource {
    /// The word for it in messages and in JSON.
    pub fn name(self) -> &'static str {
        ["time", "memory", "stack"][self as usize]
    }
}

/// An order of growth.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Each round of the pattern multiplies the cost.
    Exponential,
    /// The cost is this power of the input's size.
    #[serde(untagged)]
    Power(f64),
}

impl Order {
    /// The power, which is infinite for an exponential, so that any two orders can be compared.
    pub fn power(self) -> f64 {
        if let Order::Power(power) = self { power } else { f64::INFINITY }
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Order::Exponential => f.write_str("exponential"),
            Order::Power(1.0) => f.write_str("O(n)"),
            Order::Power(2.0) => f.write_str("O(n²)"),
            Order::Power(3.0) => f.write_str("O(n³)"),
            Order::Power(power) => write!(f, "O(n^{power})"),
        }
    }
}

/// The proof that a pattern's cost grows faster than its size.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Growth {
    /// What grows.
    pub resource: Resource,
    /// How fast it grows.
    pub order: Order,
    /// The family of inputs that makes it grow.
    pub pattern: Pattern,
    /// The runs that show it, the smallest first.
    pub measured: Vec<Measurement>,
}

/// One run of a proof.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Measurement {
    /// The size of the input.
    pub bytes: usize,
    /// Times taken or bytes scanned at the costliest site, or bytes of heap or stack.
    pub count: u64,
    /// How long the run took.
    pub seconds: f64,
}
