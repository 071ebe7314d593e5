//! Finds the branches that have the most unreached lines behind them.
//!
//! Many branches lead to the same code, such as that which reports an error. So a line counts only for the first
//! branch in the ranking that leads to it.

use super::paths::{Edge, Node};
use super::unreached::Unreached;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// How many nodes are visited in all to give the edges their first order. Those that lead it are then counted in full.
const FIRST_VISITS: usize = 200_000_000;
/// An edge is another way in if it leads to this share of the same lines. So many edges are tested for that.
const SAME_LINES_SHARE: f64 = 0.9;
const MOST_OTHER_WAYS: usize = 3;

/// An edge, and the number of lines behind it.
pub type WayIn = (Edge, usize);

/// Counts the lines behind edges, leaving out those that an earlier edge has claimed.
struct LineCounter<'a> {
    unreached: &'a Unreached<'a>,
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

    /// Claims the lines behind an edge. Returns that edge, and those of some others that lead to nearly all of them.
    fn claim(&mut self, edge: Edge, others: &[Edge]) -> Vec<WayIn> {
        let before = Vec::from_iter(others.iter().map(|other| self.count(other.to, usize::MAX)));
        let lines = self.mark(edge.to, CLAIMED, usize::MAX);
        let shared = |(&other, before): (&Edge, usize)| (other, before - self.count(other.to, usize::MAX));
        let others = others.iter().zip(before).map(shared).filter(|&(_, shared)| is_most_of(shared, lines));
        [(edge, lines)].into_iter().chain(others).collect()
    }

    fn mark(&mut self, start: Node, mark: u32, most_nodes: usize) -> usize {
        let is_new = |last: &mut u32| *last < mark && std::mem::replace(last, mark) != mark;
        let (mut nodes, mut lines) = (0, 0);
        self.unreached.walk(start, |node, unreached| {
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

fn is_most_of(part: usize, whole: usize) -> bool {
    part as f64 >= SAME_LINES_SHARE * whole as f64
}

/// At most so many of the largest unreached parts, each as the ways into it.
pub fn largest_parts(unreached: &Unreached, most: usize) -> Vec<Vec<WayIn>> {
    let coverage = unreached.coverage;
    let mut counter = LineCounter {
        unreached,
        nodes: vec![0; coverage.program.paths.nodes()],
        lines: vec![0; coverage.program.lines.len()],
        walks: 0,
    };
    let edges = &unreached.untaken_edges;
    let most_nodes = FIRST_VISITS / edges.len().max(1);
    // Of two edges with the same lines, the one that more inputs come to is the likelier way in.
    let rank =
        |edge: Edge, lines: usize| (lines, coverage.blocks[edge.from as usize].inputs(), Reverse(edge));
    let mut waiting =
        BinaryHeap::from_iter(edges.iter().map(|&edge| rank(edge, counter.count(edge.to, most_nodes))));
    let mut parts = Vec::new();
    while parts.len() < most
        && let Some((expected @ 1.., _, Reverse(edge))) = waiting.pop()
    {
        let lines = counter.count(edge.to, usize::MAX);
        if lines < expected {
            waiting.push(rank(edge, lines));
            continue;
        }
        let next = Vec::from_iter((0..MOST_OTHER_WAYS).filter_map(|_| waiting.pop()));
        let as_large = next.iter().filter(|(expected, ..)| is_most_of(*expected, lines));
        parts.push(counter.claim(edge, &Vec::from_iter(as_large.map(|&(_, _, Reverse(other))| other))));
        waiting.extend(next);
    }
    parts
}
