//! Complexity bombs: finds patterns whose cost outgrows their size, and proves it.
//!
//! `arena` searches over patterns. `ladder` runs one at growing sizes through a `meter`, `curve` judges
//! the readings, and `blame` names the loop. `proof` shrinks a suspect and confirms it.

pub mod arena;
mod blame;
pub mod by_function;
mod curve;
mod ladder;
pub mod meter;
pub mod proof;
mod shrink;

pub use blame::Suspect;

use crate::pattern::Pattern;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    Time,
    Memory,
    Stack,
}

impl Resource {
    pub fn name(self) -> &'static str {
        ["time", "memory", "stack"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Exponential,
    /// The power of the input's size.
    #[serde(untagged)]
    Power(f64),
}

impl Order {
    /// For comparing orders.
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

/// What a `superlinear` finding has beyond the others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Growth {
    pub resource: Resource,
    pub order: Order,
    pub pattern: Pattern,
    pub measured: Vec<Measurement>,
}

/// One run of the proof.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Measurement {
    pub bytes: usize,
    /// Times taken or bytes scanned at the costliest site, or bytes of heap or stack.
    pub count: u64,
    pub seconds: f64,
}
