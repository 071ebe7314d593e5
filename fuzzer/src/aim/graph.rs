//! The whole program's blocks, and the ways into each. A distance counts the branches that have to go right.

use super::Chart;
use crate::keys::{Keys, location};
use crate::location::Location;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use wayfuzz_protocol::graph::Link;

/// A block. After those come symbols and signatures, each of which stands between its calls and its functions.
pub type Node = u32;

/// A type alone says less than the taking of an address does.
const INDIRECT_COST: u32 = 3;
/// A constant that more blocks give says nothing of any case.
const MOST_GIVERS: usize = 256;
/// Among more, one that has run is taken to mean something else by the constant.
const FEW_GIVERS: usize = 8;
/// A block that more constants lead to is a default.
const MOST_NEEDS: usize = 24;

/// A block on the way to a start, of which it has the tag.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    pub distance: u32,
    pub tag: usize,
    pub block: Node,
    pub next: Node,
}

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
    /// The constants that lead to each case, and the blocks that give each constant.
    needs: FxHashMap<Node, Vec<u64>>,
    givers: FxHashMap<u64, Vec<Node>>,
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
        let (mut needs, mut givers) = (FxHashMap::<_, Vec<_>>::default(), FxHashMap::<_, Vec<_>>::default());
        for (first, node, block) in all_blocks() {
            block.values.iter().for_each(|&value| givers.entry(value).or_default().push(node));
            for &(value, to) in block.cases.iter().filter(|(_, to)| block.next.binary_search(to).is_ok()) {
                needs.entry(first + to).or_default().push(value);
            }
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
        givers.retain(|_, blocks| blocks.len() <= MOST_GIVERS);
        Graph { charts, blocks, pointer_calls, callees, ways_in, roots, needs, givers }
    }

    /// Its chart, and its site there.
    pub fn place_of(&self, block: Node) -> (&Chart, usize) {
        let (first, chart) = &self.charts[self.charts.partition_point(|(first, _)| *first <= block) - 1];
        (chart, (block - first) as usize)
    }

    pub fn location_of(&self, block: Node, keys: &Keys) -> Location {
        let (chart, site) = self.place_of(block);
        let table = &keys.tables[chart.table];
        location(table, table.lists[chart.edges].rows[site])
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

    /// The blocks that may give the constant that a case waits for, each with a cost. A test that has not run waits for none yet.
    pub fn givers_for(&self, case: Node, has_run: impl Fn(Node) -> bool) -> Vec<(Node, u32)> {
        let is_tested =
            || self.ways_in[case as usize].iter().any(|&(test, _)| test < self.blocks && has_run(test));
        let needs = self.needs.get(&case).filter(|values| values.len() <= MOST_NEEDS && is_tested());
        let mut found = Vec::new();
        for givers in needs.into_iter().flatten().filter_map(|value| self.givers.get(value)) {
            let likely = givers.iter().filter(|&&giver| givers.len() <= FEW_GIVERS || !has_run(giver));
            found.extend(likely.map(|&giver| (giver, givers.len().ilog2() / 2)));
        }
        found
    }

    /// Visits what leads to the starts, the nearest first. `guesses` are more ways into a block, `toll` adds to the
    /// cost of leaving one by a pointer, and `visit` returns whether to go on behind it.
    pub fn walk_back(
        &self,
        starts: impl Iterator<Item = (Node, usize)>,
        guesses: impl Fn(Node) -> Vec<(Node, u32)>,
        toll: impl Fn(Node) -> u32,
        mut visit: impl FnMut(Step) -> bool,
    ) {
        let first = |(block, tag)| Reverse(Step { distance: 0, tag, block, next: block });
        let (mut waiting, mut visited): (BinaryHeap<_>, _) =
            (starts.map(first).collect(), FxHashSet::default());
        while let Some(Reverse(step)) = waiting.pop() {
            if !visited.insert(step.block) || (step.block < self.blocks && !visit(step)) {
                continue;
            }
            let ways = self.ways_into(step.block, &toll);
            for (block, cost) in ways.chain(guesses(step.block)) {
                let distance = step.distance + cost;
                waiting.extend((!visited.contains(&block)).then_some(Reverse(Step {
                    distance,
                    block,
                    next: step.block,
                    ..step
                })));
            }
        }
    }

    fn ways_into(&self, to: Node, toll: impl Fn(Node) -> u32) -> impl Iterator<Item = (Node, u32)> {
        self.ways_in[to as usize].iter().map(move |&(from, cost)| {
            let is_by_pointer = to >= self.blocks && self.pointer_calls.get(&from) == Some(&to);
            (from, cost + if is_by_pointer { toll(from) } else { 0 })
        })
    }

    fn ways_out(&self, toll: impl Fn(Node) -> u32) -> Vec<Vec<(Node, u32)>> {
        let mut ways_out = vec![Vec::new(); self.ways_in.len()];
        for to in 0..ways_out.len() as Node {
            self.ways_into(to, &toll).for_each(|(from, cost)| ways_out[from as usize].push((to, cost)));
        }
        ways_out
    }

    /// For each node, the distance from the nearest start, and that start. One walk serves any number of aims.
    pub fn nearest(
        &self,
        starts: impl Iterator<Item = Node>,
        toll: impl Fn(Node) -> u32,
    ) -> Vec<Option<(u32, Node)>> {
        let (ways_out, mut nearest) = (self.ways_out(toll), vec![None; self.ways_in.len()]);
        let starts = starts.inspect(|&start| nearest[start as usize] = Some((0, start)));
        let mut waiting: BinaryHeap<_> = starts.map(|start| Reverse((0, start, start))).collect();
        while let Some(Reverse((distance, start, node))) = waiting.pop() {
            for &(to, cost) in &ways_out[node as usize] {
                if nearest[to as usize].is_none_or(|(known, _)| distance + cost < known) {
                    nearest[to as usize] = Some((distance + cost, start));
                    waiting.push(Reverse((distance + cost, start, to)));
                }
            }
        }
        nearest
    }

    /// For each node, whether some path leads to it from where a run starts. If that is not instrumented, any may.
    pub fn reachable(&self) -> Vec<bool> {
        let nearest = self.nearest(self.roots.iter().copied(), |_| 0);
        nearest.iter().map(|nearest| nearest.is_some() || self.roots.is_empty()).collect()
    }
}
