//! Where a unit that carries a control-flow graph has the arrays that directed search and `wayfuzz cover` need.

use crate::roles::DomainRole;
use std::sync::Arc;
use wayfuzz_protocol::branch_table::BranchTable;
use wayfuzz_protocol::graph::Block;
use wayfuzz_protocol::reducer::MapSpec;
use wayfuzz_protocol::source_table::SourceTable;
use wayfuzz_protocol::unit::{Array, Role, SiteTable};

/// An array with an element for each site of a list.
#[derive(Clone, Copy)]
struct SiteArray {
    first_key: u32,
    list: usize,
    stride: u32,
}

/// The arrays of one unit that go with its control-flow graph, in which each block is an edge site.
#[derive(Clone, Default)]
pub struct GraphArrays {
    /// The unit's id.
    pub unit: u64,
    /// The number of the unit's site table in `Keys::tables`.
    pub table: usize,
    /// The number of that table's list of edges.
    pub edges: usize,
    /// The coverage key of the first block, if coverage is on.
    pub coverage: Option<u32>,
    /// The offset of each array in which the target is told its distances.
    pub distances: Vec<u32>,
    gates: Vec<SiteArray>,
    /// The domain of each of `gates`.
    gate_domains: Vec<String>,
    comparisons_domain: Option<String>,
    /// The maps that measure how near comparisons came to passing.
    comparison_maps: Vec<SiteArray>,
    /// The unit's `SourceTable` and `BranchTable`, which stay encoded since a search does not read them.
    encoded_tables: Arc<[u8]>,
}

impl GraphArrays {
    pub(super) fn new(unit: u64, table: usize, encoded_tables: &[u8]) -> GraphArrays {
        GraphArrays { unit, table, encoded_tables: encoded_tables.into(), ..GraphArrays::default() }
    }

    /// The unit's source functions and its branches, unless an older compiler built it.
    pub fn tables(&self) -> Option<(SourceTable, BranchTable)> {
        postcard::from_bytes(&self.encoded_tables).ok()
    }

    /// The number that an operand log has for a site of a list, if the domain of comparisons watches it.
    pub fn logged_site(&self, list: u32, site: u32) -> Option<u32> {
        let is_wanted = |(array, domain): &(&SiteArray, &String)| {
            array.list == list as usize && Some(*domain) == self.comparisons_domain.as_ref()
        };
        let (array, _) = self.gates.iter().zip(&self.gate_domains).find(is_wanted)?;
        array.first_key.checked_add(site)
    }

    /// Notes the array if it is one of those needed. `map` is set if it holds the cells of a domain that is on.
    pub(super) fn add(
        &mut self,
        array: &Array,
        map: Option<(&MapSpec, DomainRole)>,
        first_key: u32,
        table: &SiteTable,
    ) {
        let Some(list) = array.sites.map(|list| list as usize) else { return };
        let is_edges = table.lists[list].kind == "edge" && array.elements() == table.graph.blocks.len();
        match (&array.role, map) {
            (Role::Gates { domain }, _) => {
                self.gates.push(SiteArray { first_key, list, stride: 1 });
                self.gate_domains.push(domain.clone());
            }
            (Role::Distance, _) if is_edges => {
                self.edges = list;
                self.distances.push(first_key);
            }
            (_, Some((_, DomainRole::Coverage))) if is_edges => {
                self.edges = list;
                self.coverage = Some(first_key);
            }
            (_, Some((map, DomainRole::Comparisons))) => {
                self.comparisons_domain = Some(map.domain.clone());
                self.comparison_maps.push(SiteArray { first_key, list, stride: map.stride() as u32 });
            }
            _ => {}
        }
    }

    /// Whether the unit has a graph, and every block that the graph names is in it.
    pub(super) fn fits(&self, table: &SiteTable) -> bool {
        let graph = &table.graph;
        let entries = graph.functions.iter().map(|function| &function.entry);
        let mut blocks = entries
            .chain(graph.blocks.iter().flat_map(|block| &block.next))
            .chain(table.edge_lines.iter().map(|(site, _)| site));
        let has_edges = self.coverage.is_some() || !self.distances.is_empty();
        has_edges && blocks.all(|&block| (block as usize) < graph.blocks.len())
    }

    /// The comparisons that keep a block from going to `next`, by the site numbers that an operand log has.
    pub fn blocking_sites(&self, block: &Block, next: Option<u32>, table: &SiteTable) -> Vec<u32> {
        blocking_elements(&self.gates, block, next, table)
    }

    /// The same comparisons, by their keys in the maps that measure how near they came to passing.
    pub fn blocking_keys(&self, block: &Block, next: Option<u32>, table: &SiteTable) -> Vec<u32> {
        blocking_elements(&self.comparison_maps, block, next, table)
    }
}

fn blocking_elements(arrays: &[SiteArray], block: &Block, next: Option<u32>, table: &SiteTable) -> Vec<u32> {
    let mut elements = Vec::new();
    for array in arrays {
        let rows = (0..).zip(&table.lists[array.list].rows).filter(|(_, row)| Some(**row) == block.branch);
        let sites: Vec<u32> = rows.map(|(site, _)| site).collect();
        // A switch has a site, and then one for each case. Inlining may have copied them all.
        let sites_per_copy = block.cases.len() + 1;
        let goes_to_next = |&(_, to): &(u64, u32)| Some(to) == next;
        let is_switch = sites_per_copy > 2
            && sites.len().is_multiple_of(sites_per_copy)
            && block.cases.iter().any(goes_to_next);
        for (index, site) in sites.into_iter().enumerate() {
            let case = (index % sites_per_copy).checked_sub(1);
            if !is_switch || case.is_some_and(|case| goes_to_next(&block.cases[case])) {
                elements.push(array.first_key + site * array.stride);
            }
        }
    }
    elements
}
