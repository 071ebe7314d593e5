//! A program or library that is probed, with its cells.

use super::code::Code;
use crate::shared::Shared;
use crate::sync::AppendOnly;
use alloc::vec::Vec;
use wayfuzz_protocol::probes::{ComparisonProbe, EdgeProbe};

pub static MODULES: AppendOnly<Module> = AppendOnly::new();

/// The arrays of a domain that is off are empty, and so are the lists of its probes.
pub struct Module {
    pub code: Code,
    /// What the loader has added to the addresses of the file.
    pub bias: u64,
    pub edges: Vec<EdgeProbe>,
    /// The numbers of the edges, in the order of the places where they trap.
    pub edges_by_trap: Vec<u32>,
    pub edge_cells: &'static [Shared<u8>],
    pub edge_aggregates: &'static [Shared<u8>],
    pub first_edge_key: u32,
    pub comparisons: Vec<ComparisonProbe>,
    pub gates: &'static [Shared<u8>],
    pub first_gate_key: u32,
    pub integer_bits: &'static [Shared<u8>],
    pub string_bits: &'static [Shared<u16>],
    /// How often each comparison has trapped in this run.
    pub comparison_hits: &'static [Shared<u8>],
    pub calls: Vec<u32>,
    pub largest_request: &'static [Shared<u64>],
    pub total_requested: &'static [Shared<u64>],
}

impl Module {
    /// The module that an address is in, and the address's offset there.
    pub fn at(address: usize) -> Option<(&'static Module, u32)> {
        MODULES.iter().find_map(|module| Some((module, module.code.offset_of(address)?)))
    }

    /// The number of the edge whose probe traps at an offset.
    pub fn edge_trapping_at(&self, offset: u32) -> Option<usize> {
        let found = self.edges_by_trap.binary_search_by_key(&offset, |&edge| self.edges[edge as usize].trap);
        Some(self.edges_by_trap[found.ok()?] as usize)
    }

    pub fn comparison_at(&self, offset: u32) -> Option<usize> {
        self.comparisons.binary_search_by_key(&offset, |probe| probe.at).ok()
    }
}
