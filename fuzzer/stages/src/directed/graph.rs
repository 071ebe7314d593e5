//! The whole program's blocks, and the ways into each. A distance counts the branches that have to go right.

use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use wayfuzz_core::keys::{GraphArrays, Keys, location};
use wayfuzz_core::location::Location;
use wayfuzz_protocol::graph::Link;

/// The number of a block, or after all blocks that of a symbol or a signature. Each of those stands between the
/// calls that name it and the functions that have it.
pub type Node = u32;

/// The distance of a call that only fits a function's type. That says less than taking its address does, which is 1.
const INDIRECT_COST: u32 = 3;
/// A block produces a constant if it returns, stores or passes it on. A constant with more producers than this
/// says nothing of any case that waits for it.
const MOST_PRODUCERS: usize = 256;
/// Among more producers than this, one that has run is taken to mean something else by the constant.
const FEW_PRODUCERS: usize = 8;
/// A block that more constants than this lead to is a default.
const MOST_NEEDS: usize = 24;

/// A block on the way to an aim.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    pub distance: u32,
    pub aim: usize,
    pub block: Node,
    /// The node after it on that way.
    pub next: Node,
}

/// The shortest way to a node from some starts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Way {
    pub distance: u32,
    pub start: Node,
    /// The node after the start, or the start itself if the way ends there.
    pub first_step: Node,
}

/// The control-flow graph of the whole program.
pub struct Graph {
    /// The first block and the arrays of each unit.
    pub units: Vec<(Node, GraphArrays)>,
    /// The number of blocks.
    pub blocks: Node,
    /// For each block that calls through a pointer, the node of the call's signature.
    pub pointer_calls: FxHashMap<Node, Node>,
    /// For the node of each signature, the entries of the functions that such a call may reach.
    pub callees: FxHashMap<Node, Vec<Node>>,
    /// For each node, the nodes that lead to it, each with the distance that it adds.
    ways_in: Vec<Vec<(Node, u32)>>,
    /// The blocks at which a run starts.
    roots: Vec<Node>,
    /// The constants that lead to each case.
    needs: FxHashMap<Node, Vec<u64>>,
    /// The blocks that produce each constant.
    producers: FxHashMap<u64, Vec<Node>>,
}

impl Graph {
    pub fn of(keys: &Keys) -> Graph {
        let mut units = Vec::new();
        let mut blocks = 0;
        for arrays in keys.graphs.iter().filter(|arrays| !arrays.distances.is_empty()) {
            units.push((blocks, arrays.clone()));
            blocks += keys.tables[arrays.table].graph.blocks.len() as Node;
        }
        let unit_graphs = || units.iter().map(|(first, arrays)| (*first, &keys.tables[arrays.table].graph));
        let functions = || {
            unit_graphs().flat_map(|(first, unit)| {
                unit.functions.iter().map(move |function| (first + function.entry, function))
            })
        };
        let all_blocks = || {
            unit_graphs().flat_map(|(first, unit)| {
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
            unit_graphs().flat_map(|(_, unit)| unit.tabled.iter().copied()).collect();
        let mut pointer_calls = FxHashMap::default();
        let mut callees = FxHashMap::<_, Vec<_>>::default();
        let mut needs = FxHashMap::<_, Vec<_>>::default();
        let mut producers = FxHashMap::<_, Vec<_>>::default();
        for (first, node, block) in all_blocks() {
            block.values.iter().for_each(|&value| producers.entry(value).or_default().push(node));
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
        producers.retain(|_, blocks| blocks.len() <= MOST_PRODUCERS);
        Graph { units, blocks, pointer_calls, callees, ways_in, roots, needs, producers }
    }

    /// The arrays of a block's unit, and its site there.
    pub fn place_of(&self, block: Node) -> (&GraphArrays, usize) {
        let (first, arrays) = &self.units[self.units.partition_point(|(first, _)| *first <= block) - 1];
        (arrays, (block - first) as usize)
    }

    pub fn location_of(&self, block: Node, keys: &Keys) -> Location {
        let (arrays, site) = self.place_of(block);
        let table = &keys.tables[arrays.table];
        location(table, table.lists[arrays.edges].rows[site])
    }

    /// The block that a coverage key counts.
    pub fn block_of(&self, key: u32) -> Option<Node> {
        let index = self
            .units
            .partition_point(|(_, arrays)| arrays.coverage.is_some_and(|start| start <= key))
            .checked_sub(1)?;
        let (first, arrays) = &self.units[index];
        let end = self.units.get(index + 1).map_or(self.blocks, |(first, _)| *first);
        first.checked_add(key - arrays.coverage?).filter(|&block| block < end)
    }

    /// The blocks that may produce the constant that a case waits for, each with a distance. There are none until the case's test has run.
    pub fn producers_for(&self, case: Node, has_run: impl Fn(Node) -> bool) -> Vec<(Node, u32)> {
        let is_tested =
            || self.ways_in[case as usize].iter().any(|&(test, _)| test < self.blocks && has_run(test));
        let needs = self.needs.get(&case).filter(|values| values.len() <= MOST_NEEDS && is_tested());
        let mut found = Vec::new();
        for producers in needs.into_iter().flatten().filter_map(|value| self.producers.get(value)) {
            let likely =
                producers.iter().filter(|&&producer| producers.len() <= FEW_PRODUCERS || !has_run(producer));
            found.extend(likely.map(|&producer| (producer, producers.len().ilog2() / 2)));
        }
        found
    }

    /// Visits the blocks that lead to the starts, the nearest first. Each start comes with its aim.
    ///
    /// `guesses` gives more ways into a block, `pointer_penalty` adds to the distance of leaving one through a pointer,
    /// and `visit` returns whether to go on to the blocks that lead to the one that it was given.
    pub fn walk_back(
        &self,
        starts: impl Iterator<Item = (Node, usize)>,
        guesses: impl Fn(Node) -> Vec<(Node, u32)>,
        pointer_penalty: impl Fn(Node) -> u32,
        mut visit: impl FnMut(Step) -> bool,
    ) {
        let first = |(block, aim)| Reverse(Step { distance: 0, aim, block, next: block });
        let mut waiting: BinaryHeap<_> = starts.map(first).collect();
        let mut visited = FxHashSet::default();
        while let Some(Reverse(step)) = waiting.pop() {
            if !visited.insert(step.block) || (step.block < self.blocks && !visit(step)) {
                continue;
            }
            let ways = self.ways_into(step.block, &pointer_penalty);
            for (block, cost) in ways.chain(guesses(step.block)) {
                if !visited.contains(&block) {
                    waiting.push(Reverse(Step {
                        distance: step.distance + cost,
                        block,
                        next: step.block,
                        ..step
                    }));
                }
            }
        }
    }

    fn ways_into(
        &self,
        to: Node,
        pointer_penalty: impl Fn(Node) -> u32,
    ) -> impl Iterator<Item = (Node, u32)> {
        self.ways_in[to as usize].iter().map(move |&(from, cost)| {
            let is_by_pointer = to >= self.blocks && self.pointer_calls.get(&from) == Some(&to);
            (from, cost + if is_by_pointer { pointer_penalty(from) } else { 0 })
        })
    }

    fn ways_out(&self, pointer_penalty: impl Fn(Node) -> u32) -> Vec<Vec<(Node, u32)>> {
        let mut ways_out = vec![Vec::new(); self.ways_in.len()];
        for to in 0..ways_out.len() as Node {
            self.ways_into(to, &pointer_penalty)
                .for_each(|(from, cost)| ways_out[from as usize].push((to, cost)));
        }
        ways_out
    }

    /// For each node, the way from the nearest start. One walk serves any number of aims.
    pub fn nearest(
        &self,
        starts: impl Iterator<Item = Node>,
        pointer_penalty: impl Fn(Node) -> u32,
    ) -> Vec<Option<Way>> {
        let ways_out = self.ways_out(pointer_penalty);
        let mut nearest = vec![None; self.ways_in.len()];
        let mut waiting = BinaryHeap::new();
        for start in starts {
            let way = Way { distance: 0, start, first_step: start };
            nearest[start as usize] = Some(way);
            waiting.push(Reverse((way, start)));
        }
        while let Some(Reverse((way, node))) = waiting.pop() {
            for &(to, cost) in &ways_out[node as usize] {
                let distance = way.distance + cost;
                if nearest[to as usize].is_none_or(|known: Way| distance < known.distance) {
                    let first_step = if node == way.start { to } else { way.first_step };
                    let way = Way { distance, first_step, ..way };
                    nearest[to as usize] = Some(way);
                    waiting.push(Reverse((way, to)));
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
