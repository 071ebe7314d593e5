//! Where a unit that carries a graph has the arrays that aiming needs.

use wayfuzz_domains::COVERAGE;
use wayfuzz_protocol::reducer::MapSpec;
use wayfuzz_protocol::unit::{Array, Role, Row, SiteTable};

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
            _ => {}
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

    /// The sites of the comparisons on a line, as operands name them.
    pub fn gates_at(&self, line: Row, table: &SiteTable) -> Vec<u32> {
        let sites = self.gates.iter().flat_map(|&(start, list)| (start..).zip(&table.lists[list].rows));
        sites.filter(|(_, row)| **row == line).map(|(gate, _)| gate).collect()
    }
}
