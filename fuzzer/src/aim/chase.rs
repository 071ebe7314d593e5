//! Follows what has run, and chooses the inputs that may get one step nearer to an aim.
//!
//! An aim's **front** is the blocks that have run, and lead to it by blocks that have not. Unlike a
//! distance in the whole graph, that does not mistake a loop that every input takes for progress.

use super::graph::{Graph, Node, Step};
use super::hints::Hints;
use super::lines::{self, Code};
use super::neighbours::Neighbours;
use super::post::{Obstacle, Post, Sample};
use super::record::{AimRecord, Nearest};
use super::wish::Wishes;
use crate::campaign::{QUEUE, input_name};
use crate::keys::{KeyName, Keys, Write, location};
use crate::location::{Location, Sources};
use crate::mutate::{Random, Tokens};
use crate::search::Cost;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wayfuzz_domains::NEAR;

const FIRST_TURN: Cost = 200e3;
/// A call through a pointer that has had one callee in this many runs is unlikely to have others.
const RUNS_TO_SETTLE: u32 = 16;
const SETTLED_TOLL: u32 = 4;
/// Walking the graph is to take a small part of an aim's time.
const SPENT_PER_BLOCK_WALKED: Cost = 2e3;
/// The time in which the schedule moves from exploring to closing in, and in which it gives up again.
const WARMING: Cost = 1e9;
const PATIENCE: Cost = 5e9;
const MOST_URGENCY: f64 = 4.0;
/// How much more time a block gets than one that is a turn further off.
const NEARER: f64 = 1.5;
const LONGEST_FRONT: usize = 256;
const FAR: u32 = 255;
/// The share of traces from which a block is common.
const COMMON: f64 = 0.25;

struct Aim {
    code: Code,
    has_path: bool,
    reached_s: Option<f64>,
    /// The nearest first.
    front: Vec<Step>,
    /// How many blocks had run when that was worked out, and how much is to be spent before it is again.
    front_as_of: usize,
    front_lasts: Cost,
    spent: Cost,
}

/// One turn's parent.
pub struct Lead {
    pub parent: Arc<[u8]>,
    pub cost: Cost,
    pub turns: u32,
    /// The comparisons that block the way.
    pub gates: Arc<[u32]>,
    /// The key in `cmp` of one of them, whose holder has come closest to passing it.
    pub closest: Option<u32>,
    /// To take the place of the usual tokens.
    pub hints: Option<Arc<Tokens>>,
    aim: usize,
    block: Node,
}

pub struct Chase {
    graph: Graph,
    aims: Vec<Aim>,
    aims_at: FxHashMap<Node, Vec<usize>>,
    /// For each block that has run, the shortest input that runs it, and the last trace that did.
    shortest: Vec<Option<Arc<Sample>>>,
    stamps: Vec<u64>,
    traces_of: Vec<u32>,
    neighbours: Neighbours,
    hints: Hints,
    traces: u64,
    posts: FxHashMap<Node, Post>,
    /// For each call through a pointer: its traces, and the possible callees that were in every one.
    usual_callees: FxHashMap<Node, (u32, Vec<Node>)>,
    /// Since the nearest block of some front last changed, and in all.
    stalled: Cost,
    spent: Cost,
    /// The aims that this session has reached, in order.
    pub arrivals: Vec<usize>,
}

impl Chase {
    /// Also gives the target its distances.
    pub fn new(wishes: &Wishes, keys: &mut Keys) -> Result<Chase> {
        let graph = Graph::of(keys);
        let (codes, reachable) = (lines::find(wishes, &graph, keys)?, graph.reachable());
        let starts = || {
            codes
                .iter()
                .enumerate()
                .flat_map(|(aim, code)| code.blocks.iter().map(move |&block| (block, aim)))
        };
        let mut bearings = vec![[0; 2]; graph.blocks as usize];
        graph.walk_back(
            starts(),
            |_| Vec::new(),
            |_| 0,
            |Step { block, distance, tag: aim, .. }| {
                // Only the aim's own code is at zero, though the block before it may have no branch.
                let distance = distance + u32::from(codes[aim].blocks.binary_search(&block).is_err());
                bearings[block as usize] = [(FAR - distance.min(FAR - 1)) as u8, aim as u8];
                true
            },
        );
        for (first, chart) in &graph.charts {
            let blocks = keys.tables[chart.table].graph.blocks.len();
            let bytes: Arc<[u8]> = bearings[*first as usize..][..blocks].as_flattened().into();
            keys.set_distances(
                chart.unit,
                chart.distances.iter().map(|&start| (start, bytes.clone())).collect(),
            );
        }
        keys.aims = codes.len() as u32;

        let mut aims_at = FxHashMap::<_, Vec<_>>::default();
        starts().for_each(|(block, aim)| aims_at.entry(block).or_default().push(aim));
        let aim = |code: Code| Aim {
            has_path: code.blocks.iter().any(|&block| reachable[block as usize]),
            code,
            reached_s: None,
            front: Vec::new(),
            front_as_of: 0,
            front_lasts: 0.0,
            spent: 0.0,
        };
        Ok(Chase {
            aims: codes.into_iter().map(aim).collect(),
            aims_at,
            shortest: vec![None; graph.blocks as usize],
            stamps: vec![0; graph.blocks as usize],
            traces_of: vec![0; graph.blocks as usize],
            neighbours: Neighbours::of(&graph, keys),
            hints: Hints::new(keys.literals()),
            traces: 0,
            posts: FxHashMap::default(),
            usual_callees: FxHashMap::default(),
            stalled: 0.0,
            spent: 0.0,
            arrivals: Vec::new(),
            graph,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.aims.is_empty()
    }

    pub fn name_of(&self, aim: usize) -> &str {
        &self.aims[aim].code.name
    }

    pub fn without_a_path(&self) -> impl Iterator<Item = &str> {
        self.aims.iter().filter(|aim| !aim.has_path).map(|aim| aim.code.name.as_str())
    }

    /// How many have been reached, and how many there are.
    pub fn score(&self) -> (usize, usize) {
        (self.aims.iter().filter(|aim| aim.reached_s.is_some()).count(), self.aims.len())
    }

    /// Notes the aims that a run reached. `stack` is where it failed, if it did.
    pub fn note_arrivals(&mut self, writes: &[Write], stack: &[Location], keys: &Keys, seconds: f64) {
        let by_block = writes.iter().filter_map(|write| self.aims_at.get(&self.graph.block_of(write.key)?));
        let mut reached: Vec<usize> = by_block.flatten().copied().collect();
        // Coverage may be off. The map has one aim for each block, and beyond its keys aims share them.
        for write in
            writes.iter().filter(|write| write.value == 0 && keys.maps[write.map].spec.domain == NEAR)
        {
            let KeyName::Key(number) = keys.name_of(write.key) else { continue };
            let Some(aim) =
                self.aims.get(number as usize).filter(|_| self.aims.len() <= keys.maps[write.map].keys)
            else {
                continue;
            };
            let is_everywhere =
                |other: &&usize| aim.code.blocks.iter().all(|block| self.aims_at[block].contains(other));
            reached.extend(self.aims_at[&aim.code.blocks[0]].iter().filter(is_everywhere));
        }
        if !stack.is_empty() {
            let frames = |aim: usize| {
                let at = &self.aims[aim].code.location;
                stack
                    .iter()
                    .filter(move |frame| frame.file == at.file && frame.function == at.function)
                    .map(move |frame| frame.line.cmp(&at.line))
            };
            // The run entered a block, but may not have come to the end of it.
            reached.retain(|&aim| frames(aim).all(Ordering::is_ge));
            reached.extend((0..self.aims.len()).filter(|&aim| frames(aim).any(Ordering::is_eq)));
        }
        for index in reached {
            if self.aims[index].reached_s.is_none() {
                self.aims[index].reached_s = Some(seconds);
                self.arrivals.push(index);
            }
        }
    }

    /// Takes in the trace of an input that may be mutated.
    pub fn follow(&mut self, input: &[u8], cost: Cost, writes: &[Write]) {
        let sample = Arc::new(Sample { input: input.into(), cost, turns: 0.into() });
        let blocks: Vec<_> = writes.iter().filter_map(|write| self.graph.block_of(write.key)).collect();
        self.traces += 1;
        blocks.iter().for_each(|&block| self.stamps[block as usize] = self.traces);
        for block in blocks {
            let shortest = &mut self.shortest[block as usize];
            let is_shortest = shortest.as_ref().is_none_or(|known| input.len() < known.input.len());
            if is_shortest && shortest.replace(sample.clone()).is_none() {
                self.neighbours.add(block);
            }
            self.traces_of[block as usize] += 1;
            if let Some(post) = self.posts.get_mut(&block) {
                post.admit(sample.clone(), is_shortest);
            }
            if let Some(signature) = self.graph.pointer_calls.get(&block) {
                let possible = || (0, self.graph.callees.get(signature).cloned().unwrap_or_default());
                let (traces, callees) = self.usual_callees.entry(block).or_insert_with(possible);
                *traces += 1;
                callees.retain(|&callee| self.stamps[callee as usize] == self.traces);
            }
        }
    }

    fn has_run(&self, block: Node) -> bool {
        self.shortest[block as usize].is_some()
    }

    fn toll(&self, block: Node) -> u32 {
        let usual = self.usual_callees.get(&block);
        if usual.is_some_and(|(traces, callees)| *traces >= RUNS_TO_SETTLE && !callees.is_empty()) {
            SETTLED_TOLL
        } else {
            0
        }
    }

    /// Also returns how many blocks were walked.
    fn front_of(&self, aim: &Aim) -> (Vec<Step>, usize) {
        let (mut front, mut walked) = (Vec::new(), 0);
        let starts = aim.code.blocks.iter().map(|&block| (block, 0));
        let guesses = |block| self.graph.givers_for(block, |block| self.has_run(block));
        self.graph.walk_back(
            starts,
            guesses,
            |block| self.toll(block),
            |step| {
                let has_room = front.len() < LONGEST_FRONT;
                front.extend((has_room && self.has_run(step.block)).then_some(step));
                walked += 1;
                has_room && !self.has_run(step.block)
            },
        );
        (front, walked)
    }

    /// The time that aiming is to get, where coverage gets one.
    pub fn urgency(&self) -> f64 {
        let is_open = self.aims.iter().any(|aim| aim.has_path && aim.reached_s.is_none());
        let closing =
            MOST_URGENCY * (self.spent / WARMING).clamp(0.125, 1.0) / (1.0 + self.stalled / PATIENCE);
        if is_open { closing.max(0.5) } else { 1.0 }
    }

    pub fn next_lead(&mut self, keys: &Keys, random: &mut Random) -> Option<Lead> {
        // Near a line that has been reached there may still be a failure, most of all at a stack's first frame.
        let weight =
            |index: usize| if self.aims[index].reached_s.is_some() { 0.1 / (1 + index) as f64 } else { 1.0 };
        let position = |&index: &usize| (self.aims[index].spent + FIRST_TURN) / weight(index);
        let index = (0..self.aims.len())
            .filter(|&index| self.aims[index].has_path)
            .min_by(|a, b| position(a).total_cmp(&position(b)))?;
        if self.aims[index].front_as_of != self.neighbours.blocks_run()
            && self.aims[index].spent >= self.aims[index].front_lasts
        {
            let (front, walked) = self.front_of(&self.aims[index]);
            let aim = &mut self.aims[index];
            if front.first() != aim.front.first() {
                self.stalled = 0.0;
            }
            (aim.front, aim.front_as_of, aim.front_lasts) =
                (front, self.neighbours.blocks_run(), aim.spent + walked as f64 * SPENT_PER_BLOCK_WALKED);
        }
        // Even with no front, so that the others get their turns.
        self.aims[index].spent += FIRST_TURN;

        let front = &self.aims[index].front;
        let least = front.first()?.distance;
        let position = |step: &Step| {
            let spent = self.posts.get(&step.block).map_or(0.0, |post| post.spent);
            (spent + FIRST_TURN) * NEARER.powi((step.distance - least).min(40) as i32)
        };
        let Step { block, next, .. } = *front.iter().min_by(|a, b| position(a).total_cmp(&position(b)))?;
        self.lead_from(index, block, next, keys, random)
    }

    fn lead_from(
        &mut self,
        aim: usize,
        block: Node,
        next: Node,
        keys: &Keys,
        random: &mut Random,
    ) -> Option<Lead> {
        let (shortest, code) = (self.shortest[block as usize].clone()?, &self.aims[aim].code);
        // A call leads to a symbol, which has no line.
        let wanted = if next < self.graph.blocks { next } else { code.blocks[0] };
        let post = self.posts.entry(block).or_insert_with(|| Post::new(shortest));
        // A block that most inputs run says nothing of which to choose.
        let is_common = f64::from(self.traces_of[block as usize]) > COMMON * self.traces as f64;
        let centre = if random.one_in(2) { wanted } else { *random.pick(&code.blocks)? };
        let neighbour =
            (random.below(4) < if is_common { 3 } else { 2 }).then(|| self.neighbours.pick(centre, random));
        let sample = neighbour.flatten().and_then(|block| self.shortest[block as usize].as_ref());
        let (sample, turns) = match sample {
            Some(sample) => (sample.clone(), sample.turns.fetch_add(1, Relaxed)),
            None => post.pick(random),
        };
        let obstacle = post.obstacles.entry((aim, next)).or_insert_with(|| {
            let (chart, site) = self.graph.place_of(block);
            let table = &keys.tables[chart.table];
            let (gates, cmp_keys) =
                chart.comparisons(&table.graph.blocks[site], (next + site as Node).checked_sub(block), table);
            let hints = self.hints.near(&[&code.location, &self.graph.location_of(wanted, keys)]);
            Obstacle { gates: gates.into(), cmp_keys, hints }
        });
        Some(Lead {
            parent: sample.input.clone(),
            cost: sample.cost,
            turns,
            gates: obstacle.gates.clone(),
            closest: random.pick(&obstacle.cmp_keys).copied(),
            hints: obstacle.hints.clone().filter(|_| random.one_in(4)),
            aim,
            block,
        })
    }

    pub fn charge(&mut self, lead: &Lead, cost: Cost) {
        self.aims[lead.aim].spent += cost;
        self.posts.entry(lead.block).and_modify(|post| post.spent += cost);
        self.stalled += cost;
        self.spent += cost;
    }

    /// `holder_of` gives a waypoint that holds a key. `earlier` are the records that the campaign had.
    pub fn records<'a>(
        &self,
        keys: &Keys,
        holder_of: impl Fn(u32) -> Option<&'a Arc<[u8]>>,
        earlier: &[AimRecord],
    ) -> Vec<AimRecord> {
        let (run, mut sources) =
            ((0..self.graph.blocks).filter(|&block| self.has_run(block)), Sources::default());
        let nearest = self.graph.nearest(run, |block| self.toll(block));
        let record = |aim: &Aim| {
            let closest = aim.code.blocks.iter().filter_map(|&block| nearest[block as usize]).min();
            let block = closest.filter(|&(distance, _)| distance == 0 || aim.reached_s.is_none());
            let place = block.map(|(distance, block)| (self.graph.place_of(block), distance));
            let nearest = place.filter(|_| aim.reached_s.is_none()).map(|((chart, site), distance)| {
                let table = &keys.tables[chart.table];
                let branch = table.graph.blocks[site].branch;
                let location = location(table, branch.unwrap_or(table.lists[chart.edges].rows[site]));
                let source = sources.lines_of(&location);
                let text = source.get((location.line as usize).wrapping_sub(1)).filter(|_| branch.is_some());
                Nearest {
                    comparison: text.map(|text| format!("{:.200}", text.trim())),
                    location,
                    distance: distance.max(1),
                }
            });
            let holder = place.and_then(|((chart, site), _)| holder_of(chart.coverage? + site as u32));
            let before = earlier.iter().find(|old| old.aim == aim.code.name).and_then(|old| old.reached_s);
            AimRecord {
                aim: aim.code.name.clone(),
                location: aim.code.location.clone(),
                has_path: aim.has_path || aim.reached_s.is_some(),
                reached_s: aim.reached_s.map(|now| before.unwrap_or(now)),
                nearest,
                input: holder.map(|input| format!("{QUEUE}/{}", input_name(input))),
            }
        };
        self.aims.iter().map(record).collect()
    }
}
