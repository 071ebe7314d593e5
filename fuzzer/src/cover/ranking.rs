//! Finds the branches that have the most unreached lines behind them.
//!
//! Many branches lead to the same code, such as that which reports an error. So a line counts only for the first
//! branch in the ranking that leads to it.

use super::coverage::Coverage;
use super::paths::{Edge, Node};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// How many nodes are visited in all to give the edges their first order. Those that lead it are then counted in full.
const FIRST_VISITS: usize = 200_000_000;

/// Counts the lines behind edges, leaving out those that an earlier edge has claimed.
struct LineCounter<'a> {
    coverage: &'a Coverage,
    /// For each node and each line, the number of the last walk that met it, or `CLAIMED`.
    nodes: Vec<u32>,
    lines: Vec<u32>,
    walks: u32,
}

const CLAIMED: u32 = u32::MAX;

impl LineCounter<'_> {
    /// Counts the lines in the first `most_nodes` nodes from a block on.
    fn count(&mut self, start: Node, most_nodes: usize) -> usize {
        self.walks += 1;
        self.mark(start, self.walks, most_nodes)
    }

    fn claim(&mut self, start: Node) -> usize {
        self.mark(start, CLAIMED, usize::MAX)
    }

    fn mark(&mut self, start: Node, mark: u32, most_nodes: usize) -> usize {
        let is_new = |last: &mut u32| *last < mark && std::mem::replace(last, mark) != mark;
        let (mut nodes, mut lines) = (0, 0);
        self.coverage.walk_unreached(start, |node, unreached| {
            let enters = nodes < most_nodes && is_new(&mut self.nodes[node as usize]);
            if enters {
                nodes += 1;
                lines += unreached.filter(|&line| is_new(&mut self.lines[line])).count();
            }
            enters
        });
        lines
    }
}

/// Every edge by which a branch that has run has never gone.
fn untaken_edges(coverage: &Coverage) -> Vec<Edge> {
    let mut edges = Vec::new();
    for unit in &coverage.program.units {
        for (branch, block) in unit.branches() {
            let from = unit.first_block + branch.block;
            edges.extend(block.next.iter().map(|next| Edge { from, to: unit.first_block + next }));
        }
    }
    let has_run = |block: Node| coverage.blocks[block as usize].is_reached();
    edges.retain(|edge| has_run(edge.from) && !has_run(edge.to));
    edges
}

/// At most so many edges, each with the number of lines behind it, the largest first.
pub fn largest_blockers(coverage: &Coverage, most: usize) -> Vec<(Edge, usize)> {
    let program = &coverage.program;
    let mut counter = LineCounter {
        coverage,
        nodes: vec![0; program.paths.nodes()],
        lines: vec![0; program.lines.len()],
        walks: 0,
    };
    let edges = untaken_edges(coverage);
    let most_nodes = FIRST_VISITS / edges.len().max(1);
    // Of two edges with the same lines, the one that more inputs come to is the likelier way in.
    let rank =
        |edge: Edge, lines: usize| (lines, coverage.blocks[edge.from as usize].inputs(), Reverse(edge));
    let mut waiting =
        BinaryHeap::from_iter(edges.into_iter().map(|edge| rank(edge, counter.count(edge.to, most_nodes))));
    let mut chosen = Vec::new();
    while chosen.len() < most
        && let Some((expected @ 1.., _, Reverse(edge))) = waiting.pop()
    {
        match counter.count(edge.to, usize::MAX) {
            lines if lines < expected => waiting.push(rank(edge, lines)),
            _ => chosen.push((edge, counter.claim(edge.to))),
        }
    }
    chosen.sort_by_key(|&(_, lines)| Reverse(lines));
    chosen
}
