//! Follows what has run, and chooses the inputs that may get one step nearer to an aim.
//!
//! An aim's **frontier** is the blocks that have run, and lead to it through blocks that have not. Unlike a
//! distance in the whole graph, that does not mistake a loop that every input takes for progress.

use super::frontier_block::{FrontierBlock, Obstacle, Sample};
use super::graph::{Graph, Node, Step, Way};
use super::hints::Hints;
use super::lines::{self, AimWarnings, Code};
use super::neighbours::Neighbours;
use super::progress::{AimProgress, NearestBranch, UntakenEdge};
use super::spec::AimSpecs;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wayfuzz_core::corpus::Parent;
use wayfuzz_core::keys::{KeyName, Keys, Write, location};
use wayfuzz_core::location::Location;
use wayfuzz_core::mutate::{Random, Tokens};
use wayfuzz_core::roles::DomainRole;
use wayfuzz_core::schedule::{Cost, SHORTEST_TURN};

/// A call through a pointer that has had one callee in this many runs is unlikely to have others. Any other
/// callee then counts as this many branches further off.
const RUNS_TO_SETTLE: u32 = 16;
const SETTLED_PENALTY: u32 = 4;
/// A frontier is worked out again only after this much time for each block that it took walking, so that walking
/// takes a small part of an aim's time.
const SPENT_PER_BLOCK_WALKED: Cost = 2e3;
const LONGEST_FRONTIER: usize = 256;
/// The weight of the domain of distances, where coverage has 1. It rises from this part of its most to all of it
/// over the first second that it is given, while the search moves from exploring to closing in.
const MOST_WEIGHT: f64 = 4.0;
const FIRST_WEIGHT_PART: f64 = 0.125;
const WARM_UP: Cost = 1e9;
/// It is halved once no frontier has come nearer for this long, and falls on to this least weight.
const STALL: Cost = 5e9;
const LEAST_WEIGHT: f64 = 0.5;
/// The weight of the first aim once it has been reached, where an open one has 1. Later ones have less.
const REACHED_WEIGHT: f64 = 0.1;
/// How much more time a block gets than one that is a branch further off, for up to this many branches.
const NEARER_FACTOR: f64 = 1.5;
const MOST_NEARER_STEPS: u32 = 40;
/// A target is told this number less each distance, so that zero can mean that no path is known.
const FAR: u32 = 255;
/// A block is common if more than this share of the calibrated inputs run it.
const COMMON_SHARE: f64 = 0.25;
/// In how many turns of four the parent comes from a neighbour in the source. A common block says nothing of
/// which of its inputs to choose, so it has more.
const NEIGHBOUR_QUARTERS: usize = 2;
const COMMON_NEIGHBOUR_QUARTERS: usize = 3;
/// One turn in this many has the hints in place of the usual tokens.
const HINTS_ONE_IN: usize = 4;

pub struct Aim {
    pub code: Code,
    pub has_path: bool,
    reached_s: Option<f64>,
    /// The input that reached it then.
    first_input: Option<Arc<[u8]>>,
    /// The nearest block is first.
    frontier: Vec<Step>,
    /// How many blocks had run when the frontier was worked out.
    frontier_as_of: usize,
    /// The value of `spent` from which it may be worked out again.
    frontier_expires: Cost,
    spent: Cost,
}

/// The parent that the scheduler has chosen for one turn, and what for.
pub struct DirectedPick {
    pub parent: Parent,
    /// The turns that the parent has had.
    pub turns: u32,
    /// The comparisons that block the way.
    pub blocking_sites: Arc<[u32]>,
    /// The key of one of them. Its holder is the input that has come closest to passing it.
    pub blocking_key: Option<u32>,
    /// Tokens to take the place of the usual ones.
    pub hints: Option<Arc<Tokens>>,
    aim: usize,
    block: Node,
}

/// What is known of one block.
#[derive(Clone, Default)]
struct BlockRuns {
    /// The shortest input that runs it, if any does.
    shortest: Option<Arc<Sample>>,
    /// How many of the calibrated inputs run it, and the number of the last of those.
    inputs: u32,
    last_input: u64,
}

/// What a call through a pointer has been seen to call.
struct PointerCall {
    inputs: u32,
    /// The possible callees that ran in every one of those inputs.
    usual_callees: Vec<Node>,
}

/// Shares time among the aims, and among the blocks of each one's frontier.
pub struct DirectedScheduler {
    pub aims: Vec<Aim>,
    /// The aims that this session has reached, in order.
    pub reached: Vec<usize>,
    graph: Graph,
    aims_at: FxHashMap<Node, Vec<usize>>,
    blocks: Vec<BlockRuns>,
    /// How many inputs have been calibrated.
    inputs: u64,
    neighbours: Neighbours,
    hints: Hints,
    frontier_blocks: FxHashMap<Node, FrontierBlock>,
    pointer_calls: FxHashMap<Node, PointerCall>,
    /// The time since the nearest block of some frontier last changed.
    stalled: Cost,
    spent: Cost,
}

impl DirectedScheduler {
    /// Finds the aims' code, and gives the target its distances to it.
    pub fn new(specs: &AimSpecs, keys: &mut Keys, warnings: &mut AimWarnings) -> Result<DirectedScheduler> {
        let graph = Graph::of(keys);
        let codes = lines::find(specs, &graph, keys, warnings)?;
        set_distances(&graph, &codes, keys);
        let mut aims_at = FxHashMap::<_, Vec<_>>::default();
        blocks_of(&codes).for_each(|(block, aim)| aims_at.entry(block).or_default().push(aim));
        let reachable = graph.reachable();
        let aim = |code: Code| Aim {
            has_path: code.blocks.iter().any(|&block| reachable[block as usize]),
            code,
            reached_s: None,
            first_input: None,
            frontier: Vec::new(),
            frontier_as_of: 0,
            frontier_expires: 0.0,
            spent: 0.0,
        };
        Ok(DirectedScheduler {
            aims: codes.into_iter().map(aim).collect(),
            reached: Vec::new(),
            aims_at,
            blocks: vec![BlockRuns::default(); graph.blocks as usize],
            inputs: 0,
            neighbours: Neighbours::of(&graph, keys),
            hints: Hints::new(keys.literals()),
            frontier_blocks: FxHashMap::default(),
            pointer_calls: FxHashMap::default(),
            stalled: 0.0,
            spent: 0.0,
            graph,
        })
    }

    /// Notes the aims that the run of an input, with these writes, has reached. `stack` is where it failed, if it did.
    pub fn note_reached(
        &mut self,
        input: &Arc<[u8]>,
        writes: &[Write],
        stack: &[Location],
        keys: &Keys,
        seconds: f64,
    ) {
        let by_block = writes.iter().filter_map(|write| self.aims_at.get(&self.graph.block_of(write.key)?));
        let mut reached: Vec<usize> = by_block.flatten().copied().collect();
        // Coverage may be off, so the map of distances is asked too.
        reached.extend(writes.iter().flat_map(|write| self.aims_at_no_distance(write, keys)));
        if !stack.is_empty() {
            let frames = |aim: usize| {
                let at = &self.aims[aim].code.location;
                stack
                    .iter()
                    .filter(move |frame| frame.is_in_function_of(at))
                    .map(move |frame| frame.line.cmp(&at.line))
            };
            // The run entered a block, but may not have come to the end of it.
            reached.retain(|&aim| frames(aim).all(Ordering::is_ge));
            reached.extend((0..self.aims.len()).filter(|&aim| frames(aim).any(Ordering::is_eq)));
        }
        for index in reached {
            if self.aims[index].reached_s.is_none() {
                self.aims[index].reached_s = Some(seconds);
                self.aims[index].first_input = Some(input.clone());
                self.reached.push(index);
            }
        }
    }

    /// The aims that a write shows to be reached, if it is a distance of zero.
    fn aims_at_no_distance(&self, write: &Write, keys: &Keys) -> Vec<usize> {
        let map = &keys.maps[write.map];
        // With more aims than keys, aims share keys, and a key no longer says which was reached.
        if write.value != 0 || map.role != DomainRole::Distance || self.aims.len() > map.keys {
            return Vec::new();
        }
        let KeyName::Key(number) = keys.name_of(write.key) else { return Vec::new() };
        let Some(aim) = self.aims.get(number as usize) else { return Vec::new() };
        // The target knows one aim for each block. Any other that is in all the same blocks is reached too.
        let is_in_all =
            |other: &usize| aim.code.blocks.iter().all(|block| self.aims_at[block].contains(other));
        self.aims_at[&aim.code.blocks[0]].iter().copied().filter(is_in_all).collect()
    }

    /// Takes in an input that has been calibrated, with all that it wrote.
    pub fn add_parent(&mut self, parent: &Parent, writes: &[Write]) {
        let sample = Arc::new(Sample { parent: parent.clone(), turns: 0.into() });
        let blocks: Vec<_> = writes.iter().filter_map(|write| self.graph.block_of(write.key)).collect();
        self.inputs += 1;
        blocks.iter().for_each(|&block| self.blocks[block as usize].last_input = self.inputs);
        for block in blocks {
            let runs = &mut self.blocks[block as usize];
            runs.inputs += 1;
            let is_shortest =
                runs.shortest.as_ref().is_none_or(|known| parent.input.len() < known.parent.input.len());
            if is_shortest && runs.shortest.replace(sample.clone()).is_none() {
                self.neighbours.add(block);
            }
            if let Some(frontier_block) = self.frontier_blocks.get_mut(&block) {
                frontier_block.add(sample.clone(), is_shortest);
            }
            if let Some(signature) = self.graph.pointer_calls.get(&block) {
                let call = self.pointer_calls.entry(block).or_insert_with(|| PointerCall {
                    inputs: 0,
                    usual_callees: self.graph.callees.get(signature).cloned().unwrap_or_default(),
                });
                call.inputs += 1;
                call.usual_callees.retain(|&callee| self.blocks[callee as usize].last_input == self.inputs);
            }
        }
    }

    fn has_run(&self, block: Node) -> bool {
        self.blocks[block as usize].shortest.is_some()
    }

    /// What is added to the distance of leaving a block through its pointer.
    fn pointer_penalty(&self, block: Node) -> u32 {
        match self.pointer_calls.get(&block) {
            Some(call) if call.inputs >= RUNS_TO_SETTLE && !call.usual_callees.is_empty() => SETTLED_PENALTY,
            _ => 0,
        }
    }

    /// Works out an aim's frontier again, if more blocks have run and it is due.
    fn update_frontier(&mut self, index: usize) {
        let aim = &self.aims[index];
        if aim.frontier_as_of == self.neighbours.blocks_run() || aim.spent < aim.frontier_expires {
            return;
        }
        let mut frontier = Vec::new();
        let mut walked = 0;
        self.graph.walk_back(
            aim.code.blocks.iter().map(|&block| (block, index)),
            |block| self.graph.producers_for(block, |block| self.has_run(block)),
            |block| self.pointer_penalty(block),
            |step| {
                walked += 1;
                let has_room = frontier.len() < LONGEST_FRONTIER;
                if has_room && self.has_run(step.block) {
                    frontier.push(step);
                }
                has_room && !self.has_run(step.block)
            },
        );
        let aim = &mut self.aims[index];
        if frontier.first() != aim.frontier.first() {
            self.stalled = 0.0;
        }
        aim.frontier = frontier;
        aim.frontier_as_of = self.neighbours.blocks_run();
        aim.frontier_expires = aim.spent + f64::from(walked) * SPENT_PER_BLOCK_WALKED;
    }

    /// The share of the time that aiming is to get, where coverage gets 1.
    pub fn weight(&self) -> f64 {
        if !self.aims.iter().any(|aim| aim.has_path && aim.reached_s.is_none()) {
            return 1.0;
        }
        let warmed = MOST_WEIGHT * (self.spent / WARM_UP).clamp(FIRST_WEIGHT_PART, 1.0);
        (warmed / (1.0 + self.stalled / STALL)).max(LEAST_WEIGHT)
    }

    /// Chooses an aim, a block of its frontier, and a parent for that.
    pub fn pick(&mut self, keys: &Keys, random: &mut Random) -> Option<DirectedPick> {
        // Near a line that has been reached there may still be a failure, most of all at a stack's first frame.
        let weight = |index: usize| match self.aims[index].reached_s {
            Some(_) => REACHED_WEIGHT / (1 + index) as f64,
            None => 1.0,
        };
        let position = |&index: &usize| (self.aims[index].spent + SHORTEST_TURN) / weight(index);
        let aim = (0..self.aims.len())
            .filter(|&index| self.aims[index].has_path)
            .min_by(|a, b| position(a).total_cmp(&position(b)))?;
        self.update_frontier(aim);
        // It is charged even with no frontier, so that the others get their turns.
        self.aims[aim].spent += SHORTEST_TURN;

        let frontier = &self.aims[aim].frontier;
        let least = frontier.first()?.distance;
        let position = |step: &Step| {
            let spent = self.frontier_blocks.get(&step.block).map_or(0.0, |block| block.spent);
            (spent + SHORTEST_TURN)
                * NEARER_FACTOR.powi((step.distance - least).min(MOST_NEARER_STEPS) as i32)
        };
        let step = *frontier.iter().min_by(|a, b| position(a).total_cmp(&position(b)))?;
        self.pick_parent(step, keys, random)
    }

    fn pick_parent(&mut self, step: Step, keys: &Keys, random: &mut Random) -> Option<DirectedPick> {
        let Step { aim, block, next, .. } = step;
        let runs = &self.blocks[block as usize];
        let shortest = runs.shortest.clone()?;
        let code = &self.aims[aim].code;
        // A call leads to a symbol, which has no line.
        let wanted = if next < self.graph.blocks { next } else { code.blocks[0] };
        let frontier_block =
            self.frontier_blocks.entry(block).or_insert_with(|| FrontierBlock::new(shortest));
        let is_common = f64::from(runs.inputs) > COMMON_SHARE * self.inputs as f64;
        let centre = if random.one_in(2) { wanted } else { *random.pick(&code.blocks)? };
        let quarters = if is_common { COMMON_NEIGHBOUR_QUARTERS } else { NEIGHBOUR_QUARTERS };
        let neighbour = if random.below(4) < quarters { self.neighbours.pick(centre, random) } else { None };
        let (sample, turns) = match neighbour.and_then(|block| self.blocks[block as usize].shortest.as_ref())
        {
            Some(sample) => (sample.clone(), sample.turns.fetch_add(1, Relaxed)),
            None => frontier_block.pick(random),
        };
        let obstacle = frontier_block.obstacles.entry((aim, next)).or_insert_with(|| {
            let (arrays, site) = self.graph.place_of(block);
            let table = &keys.tables[arrays.table];
            let next_site = (next + site as Node).checked_sub(block);
            Obstacle {
                sites: arrays.blocking_sites(&table.graph.blocks[site], next_site, table).into(),
                keys: arrays.blocking_keys(&table.graph.blocks[site], next_site, table),
                hints: self.hints.near(&[&code.location, &self.graph.location_of(wanted, keys)]),
            }
        });
        let blocking_key = random.pick(&obstacle.keys).copied();
        let uses_hints = obstacle.hints.is_some() && random.one_in(HINTS_ONE_IN);
        Some(DirectedPick {
            parent: sample.parent.clone(),
            turns,
            blocking_sites: obstacle.sites.clone(),
            blocking_key,
            hints: if uses_hints { obstacle.hints.clone() } else { None },
            aim,
            block,
        })
    }

    pub fn charge(&mut self, pick: &DirectedPick, cost: Cost) {
        self.aims[pick.aim].spent += cost;
        self.frontier_blocks.entry(pick.block).and_modify(|block| block.spent += cost);
        self.stalled += cost;
        self.spent += cost;
    }

    pub fn progress(&self, keys: &Keys) -> Vec<AimProgress> {
        let blocks_run = (0..self.graph.blocks).filter(|&block| self.has_run(block));
        let nearest = self.graph.nearest(blocks_run, |block| self.pointer_penalty(block));
        let progress = |aim: &Aim| {
            let mut progress = AimProgress {
                name: aim.code.name.clone(),
                location: aim.code.location.clone(),
                has_path: aim.has_path || aim.reached_s.is_some(),
                reached_s: aim.reached_s,
                first_input: aim.first_input.clone(),
                nearest: None,
                coverage_key: None,
            };
            let closest = aim.code.blocks.iter().filter_map(|&block| nearest[block as usize]).min();
            let Some(Way { distance, start: block, first_step }) = closest else { return progress };
            let (arrays, site) = self.graph.place_of(block);
            // An aim that only a failing run has reached has no input in the corpus.
            if distance == 0 || aim.reached_s.is_none() {
                progress.coverage_key = arrays.coverage.map(|first| first + site as u32);
            }
            if aim.reached_s.is_none() {
                let table = &keys.tables[arrays.table];
                let branch = table.graph.blocks[site].branch;
                let to = (first_step + site as Node).checked_sub(block);
                let to = to.filter(|to| table.graph.blocks[site].next.contains(to));
                progress.nearest = Some(NearestBranch {
                    edge: to.map(|to| UntakenEdge { unit: arrays.unit, from: site as u32, to }),
                    location: location(table, branch.unwrap_or(table.lists[arrays.edges].rows[site])),
                    is_comparison: branch.is_some(),
                    distance: distance.max(1),
                });
            }
            progress
        };
        self.aims.iter().map(progress).collect()
    }
}

/// Each block of each aim, with the aim's number.
fn blocks_of(codes: &[Code]) -> impl Iterator<Item = (Node, usize)> {
    codes.iter().enumerate().flat_map(|(aim, code)| code.blocks.iter().map(move |&block| (block, aim)))
}

/// Tells the target, for each block, which aim is the nearest and how far off it is.
fn set_distances(graph: &Graph, codes: &[Code], keys: &mut Keys) {
    let mut nearest_aims = vec![[0; 2]; graph.blocks as usize];
    graph.walk_back(
        blocks_of(codes),
        |_| Vec::new(),
        |_| 0,
        |Step { block, distance, aim, .. }| {
            // Only the aim's own code is at zero, though the block before it may have no branch.
            let distance = distance + u32::from(codes[aim].blocks.binary_search(&block).is_err());
            nearest_aims[block as usize] = [(FAR - distance.min(FAR - 1)) as u8, aim as u8];
            true
        },
    );
    for (first, arrays) in &graph.units {
        let blocks = keys.tables[arrays.table].graph.blocks.len();
        let bytes: Arc<[u8]> = nearest_aims[*first as usize..][..blocks].as_flattened().into();
        keys.set_distances(
            arrays.unit,
            arrays.distances.iter().map(|&start| (start, bytes.clone())).collect(),
        );
    }
    keys.aims = codes.len() as u32;
}
