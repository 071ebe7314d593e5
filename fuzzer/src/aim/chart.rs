//! Where a unit that carries a graph has the arrays that aiming needs.

use wayfuzz_domains::{COVERAGE, DEFAULT};
use wayfuzz_protocol::graph::Block;
use wayfuzz_protocol::reducer::MapSpec;
use wayfuzz_protocol::unit::{Array, Role, SiteTable};

#[derive(Clone, Default)]
pub struct Chart {
    pub unit: u64,
    pub table: usize,
    /// The list of edges, and the first one's key of coverage if that is on.
    pub edges: usize,
    pub coverage: Option<u32>,
    pub distances: Vec<u32>,
    /// Each array of gates, with its list.
    gates: Vec<(u32, usize)>,
    /// Each array of the domain `cmp`, with its list and stride.
    closeness: Vec<(u32, usize, u32)>,
}

impl Chart {
    pub fn new(unit: u64, table: usize) -> Chart {
        Chart { unit, table, ..Chart::default() }
    }

    pub fn add(&mut self, array: &Array, map: Option<&MapSpec>, start: u32, table: &SiteTable) {
        let Some(list) = array.sites.map(|list| list as usize) else { return };
        let is_edges = table.lists[list].kind == "edge" && array.elements() == table.graph.blocks.len();
        match array.role {
            Role::Gates { .. } => self.gates.push((start, list)),
            Role::Distance if is_edges => {
                self.edges = list;
                self.distances.push(start);
            }
            _ if is_edges && map.is_some_and(|map| map.domain == COVERAGE) => self.coverage = Some(start),
            _ => self.closeness.extend(
                map.filter(|map| map.domain == DEFAULT).map(|map| (start, list, map.stride() as u32)),
            ),
        }
    }

    /// Whether there is a graph, and every block that it names is in it.
    pub fn fits(&self, table: &SiteTable) -> bool {
        let graph = &table.graph;
        let entries = graph.functions.iter().map(|function| &function.entry);
        let mut blocks = entries
            .chain(graph.blocks.iter().flat_map(|block| &block.next))
            .chain(table.edge_lines.iter().map(|(site, _)| site));
        !self.distances.is_empty() && blocks.all(|&block| (block as usize) < graph.blocks.len())
    }

    /// The comparisons that keep a block from going to the next: their sites as operands name them, and their keys in `cmp`.
    pub fn comparisons(&self, block: &Block, next: Option<u32>, table: &SiteTable) -> (Vec<u32>, Vec<u32>) {
        let sites_in = |list: usize| {
            let rows = (0..).zip(&table.lists[list].rows).filter(|(_, row)| Some(**row) == block.branch);
            let sites: Vec<u32> = rows.map(|(site, _)| site).collect();
            // A switch has a site, and then one for each case. Inlining may have copied them all.
            let each = block.cases.len() + 1;
            let is_switch = each > 2
                && sites.len().is_multiple_of(each)
                && block.cases.iter().any(|case| Some(case.1) == next);
            let leads_there = |index: usize| {
                (index % each).checked_sub(1).is_some_and(|case| Some(block.cases[case].1) == next)
            };
            Vec::from_iter(
                (0..).zip(sites).filter(|(index, _)| !is_switch || leads_there(*index)).map(|(_, site)| site),
            )
        };
        let gates = self
            .gates
            .iter()
            .flat_map(|&(start, list)| sites_in(list).into_iter().map(move |site| start + site));
        let keys = self.closeness.iter().flat_map(|&(start, list, stride)| {
            sites_in(list).into_iter().map(move |site| start + site * stride)
        });
        (gates.collect(), keys.collect())
    }
}
