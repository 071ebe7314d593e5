//! The whole program's blocks, and the ways into each. A distance counts the branches that have to go right.

use super::Chart;
use crate::keys::Keys;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use wayfuzz_protocol::graph::Link;

/// A block. After those come symbols and signatures, each of which stands between its calls and its functions.
pub type Node = u32;

/// A type alone says less than the taking of an address does.
const INDIRECT_COST: u32 = 3;

pub struct Graph {
    /// Each with its first block.
    pub charts: Vec<(Node, Chart)>,
    pub blocks: Node,
    /// For each block that calls through a pointer, the functions that it may call, by their signature's node.
    pub pointer_calls: FxHashMap<Node, Node>,
    pub callees: FxHashMap<Node, Vec<Node>>,
    /// From where, and at what cost.
    ways_in: Vec<Vec<(Node, u32)>>,
    roots: Vec<Node>,
}

impl Graph {
    pub fn of(keys: &Keys) -> Graph {
        let (mut charts, mut blocks) = (Vec::new(), 0);
        for chart in &keys.charts {
            charts.push((blocks, chart.clone()));
            blocks += keys.tables[chart.table].graph.blocks.len() as Node;
        }
        let units = || charts.iter().map(|(first, chart)| (*first, &keys.tables[chart.table].graph));
        let functions = || {
            units().flat_map(|(first, unit)| {
                unit.functions.iter().map(move |function| (first + function.entry, function))
            })
        };
        let all_blocks = || {
            units().flat_map(|(first, unit)| {
                (first..).zip(&unit.blocks).map(move |(node, block)| (first, node, block))
            })
        };

        // Each unit that uses an inline function has a copy, and any may be the one that was linked.
        let mut entries = FxHashMap::<u64, Vec<Node>>::default();
        for (entry, function) in functions() {
            function.symbols.iter().for_each(|&symbol| entries.entry(symbol).or_default().push(entry));
        }
        let mut ways_in = vec![Vec::new(); blocks as usize];
        let mut junctions = FxHashMap::default();
        let mut junction = |ways_in: &mut Vec<_>, hash: u64| {
            *junctions.entry(hash).or_insert_with(|| {
                ways_in.push(Vec::new());
                ways_in.len() as Node - 1
            })
        };
        let mut pointed_at: FxHashSet<u64> =
            units().flat_map(|(_, unit)| unit.tabled.iter().copied()).collect();
        let (mut pointer_calls, mut callees) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
        for (first, node, block) in all_blocks() {
            block.next.iter().for_each(|next| {
                ways_in[(first + next) as usize].push((node, (block.next.len() > 1).into()))
            });
            for &link in &block.links {
                let (hash, cost) = match link {
                    Link::Call(symbol) => (symbol, 0),
                    Link::Mention(symbol) => (symbol, 1),
                    Link::Indirect(signature) => (signature, INDIRECT_COST),
                };
                let to = junction(&mut ways_in, hash);
                ways_in[to as usize].push((node, cost));
                match link {
                    Link::Call(_) => {}
                    Link::Mention(_) => _ = pointed_at.insert(hash),
                    Link::Indirect(_) => _ = pointer_calls.insert(node, to),
                }
            }
        }
        for (symbol, entries) in entries {
            let from = junction(&mut ways_in, symbol);
            entries.into_iter().for_each(|entry| ways_in[entry as usize].push((from, 0)));
        }
        for (entry, function) in functions()
            .filter(|(_, function)| function.symbols.iter().any(|symbol| pointed_at.contains(symbol)))
        {
            let from = junction(&mut ways_in, function.signature);
            ways_in[entry as usize].push((from, 0));
            callees.entry(from).or_default().push(entry);
        }
        let roots = functions().filter(|(_, function)| function.is_root).map(|(entry, _)| entry).collect();
        Graph { charts, blocks, pointer_calls, callees, ways_in, roots }
    }

    /// Its chart, and its site there.
    pub fn place_of(&self, block: Node) -> (&Chart, usize) {
        let (first, chart) = &self.charts[self.charts.partition_point(|(first, _)| *first <= block) - 1];
        (chart, (block - first) as usize)
    }

    /// For a key of coverage.
    pub fn block_of(&self, key: u32) -> Option<Node> {
        let index = self
            .charts
            .partition_point(|(_, chart)| chart.coverage.is_some_and(|start| start <= key))
            .checked_sub(1)?;
        let (first, chart) = &self.charts[index];
        let end = self.charts.get(index + 1).map_or(self.blocks, |(first, _)| *first);
        first.checked_add(key - chart.coverage?).filter(|&block| block < end)
    }

    /// Visits what leads to the starts, the nearest first, with its distance and the tag of its start.
    /// `visit` returns whether to go on behind it. `toll` adds to the cost of leaving a block by a pointer.
    pub fn walk_back(
        &self,
        starts: impl Iterator<Item = (Node, usize)>,
        toll: impl Fn(Node) -> u32,
        mut visit: impl FnMut(Node, u32, usize) -> bool,
    ) {
        let mut waiting: BinaryHeap<_> = starts.map(|(node, tag)| Reverse((0, tag, node))).collect();
        let mut visited = FxHashSet::default();
        while let Some(Reverse((distance, tag, node))) = waiting.pop() {
            if visited.insert(node) && (node >= self.blocks || visit(node, distance, tag)) {
                for &(from, cost) in
                    self.ways_in[node as usize].iter().filter(|(from, _)| !visited.contains(from))
                {
                    let toll = if cost == INDIRECT_COST { toll(from) } else { 0 };
                    waiting.push(Reverse((distance + cost + toll, tag, from)));
                }
            }
        }
    }

    /// For each node, whether some path leads to it from where a run starts. If that is not instrumented, any may.
    pub fn reachable(&self) -> Vec<bool> {
        let mut ways_out = vec![Vec::new(); self.ways_in.len()];
        for (to, ways) in (0..).zip(&self.ways_in) {
            ways.iter().for_each(|&(from, _)| ways_out[from as usize].push(to));
        }
        let (mut reached, mut waiting) = (vec![self.roots.is_empty(); ways_out.len()], self.roots.clone());
        while let Some(node) = waiting.pop() {
            if !std::mem::replace(&mut reached[node as usize], true) {
                waiting.append(&mut ways_out[node as usize]);
            }
        }
        reached
    }
}
