//! Where control can go from each block of the program.
//!
//! A function counts as callable from any block that names it, or that uses a variable which holds its address. No
//! call through a pointer can get to any other, so the types of such calls are not needed.

use rustc_hash::FxHashMap;
use wayfuzz_protocol::branch_table::BranchTable;
use wayfuzz_protocol::graph::{Graph, Link};

/// The number of a block in the whole program, or after all blocks that of a function's or a variable's symbol.
pub type Node = u32;

/// An edge from a block that has run to one that has not.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub from: Node,
    pub to: Node,
}

/// The control flow and the references of the whole program.
pub struct Paths {
    successors: Vec<Vec<Node>>,
    /// For each node, whether it is a variable that holds addresses.
    is_variable: Vec<bool>,
    /// The blocks at which a run starts.
    roots: Vec<Node>,
    blocks: usize,
}

impl Paths {
    /// Joins the units, each of which comes with the number of its first block.
    pub fn of<'a>(units: impl Iterator<Item = (Node, &'a Graph, &'a BranchTable)>, blocks: usize) -> Paths {
        let mut symbols = FxHashMap::default();
        let mut node_of = |symbol: u64| {
            let next = (blocks + symbols.len()) as Node;
            *symbols.entry(symbol).or_insert(next)
        };
        let mut edges = Vec::new();
        let mut variables = Vec::new();
        let mut roots = Vec::new();
        for (first, graph, table) in units {
            for function in &graph.functions {
                edges
                    .extend(function.symbols.iter().map(|&symbol| (node_of(symbol), first + function.entry)));
                if function.is_root {
                    roots.push(first + function.entry);
                }
            }
            for (from, block) in (first..).zip(&graph.blocks) {
                edges.extend(block.next.iter().map(|next| (from, first + next)));
                for link in &block.links {
                    if let Link::Call(symbol) | Link::Mention(symbol) = link {
                        edges.push((from, node_of(*symbol)));
                    }
                }
            }
            let uses = table.uses.iter().filter(|(block, _)| (*block as usize) < graph.blocks.len());
            edges.extend(uses.map(|&(block, variable)| (first + block, node_of(variable))));
            for &(variable, held) in &table.holds {
                variables.push(node_of(variable));
                edges.push((node_of(variable), node_of(held)));
            }
        }
        let nodes = blocks + symbols.len();
        let mut paths =
            Paths { successors: vec![Vec::new(); nodes], is_variable: vec![false; nodes], roots, blocks };
        edges.into_iter().for_each(|(from, to)| paths.successors[from as usize].push(to));
        variables.into_iter().for_each(|variable| paths.is_variable[variable as usize] = true);
        paths
    }

    /// The number of nodes.
    pub fn nodes(&self) -> usize {
        self.successors.len()
    }

    /// Visits the starts and the nodes that they lead to, the nearest first. `enter` says whether to go on from a
    /// node, and has to refuse one that it has accepted before.
    pub fn walk(&self, starts: impl IntoIterator<Item = Node>, mut enter: impl FnMut(Node) -> bool) {
        let mut entered = Vec::from_iter(starts.into_iter().filter(|&node| enter(node)));
        let mut done = 0;
        while let Some(&node) = entered.get(done) {
            entered.extend(self.successors[node as usize].iter().filter(|&&next| enter(next)));
            done += 1;
        }
    }

    /// For each node, whether a path leads to it from where a run starts, or from a block that has run. If that start
    /// is not instrumented, any may.
    pub fn reachable(&self, has_run: impl Fn(Node) -> bool) -> Vec<bool> {
        let mut is_reachable = vec![self.roots.is_empty(); self.nodes()];
        let starts =
            self.roots.iter().copied().chain((0..self.blocks as Node).filter(|&block| has_run(block)));
        self.walk(starts, |node| !std::mem::replace(&mut is_reachable[node as usize], true));
        is_reachable
    }

    /// For each node, whether the runs have got to it: it is a block or a function that has run, or a variable
    /// that such a block leads to.
    pub fn visited(&self, has_run: impl Fn(Node) -> bool) -> Vec<bool> {
        let mut is_visited = vec![false; self.nodes()];
        self.walk((0..self.blocks as Node).filter(|&block| has_run(block)), |node| {
            let is_wanted =
                if (node as usize) < self.blocks { has_run(node) } else { self.is_variable[node as usize] };
            is_wanted && !std::mem::replace(&mut is_visited[node as usize], true)
        });
        // Each unit that uses an inline function has a copy, and only the one that was linked runs.
        for symbol in (self.blocks..self.nodes()).filter(|&symbol| !self.is_variable[symbol]) {
            is_visited[symbol] = self.successors[symbol].iter().any(|&entry| has_run(entry));
        }
        is_visited
    }
}
