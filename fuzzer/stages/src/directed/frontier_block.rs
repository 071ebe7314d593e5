//! What is kept for a block on an aim's frontier: some inputs that run it, and what they are to get past.

use super::graph::Node;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use wayfuzz_core::corpus::Parent;
use wayfuzz_core::mutate::{Random, Tokens};
use wayfuzz_core::schedule::Cost;

/// The most inputs that are kept for a block.
const MOST_INPUTS: usize = 24;
/// A parent is the shortest of this many drawn, or one time in this many the shortest of all.
const DRAWS: usize = 3;
const SHORTEST_ONE_IN: usize = 3;

/// An input that has been calibrated, and that the directed scheduler may choose.
pub struct Sample {
    pub parent: Parent,
    /// The turns that it has had as the shortest input of a neighbouring block.
    pub turns: AtomicU32,
}

/// What keeps runs from the block that an aim wants next.
pub struct Obstacle {
    /// The comparisons, by the site numbers that an operand log has.
    pub sites: Arc<[u32]>,
    /// The same comparisons, by their keys in the maps that measure how near they came to passing.
    pub keys: Vec<u32>,
    pub hints: Option<Arc<Tokens>>,
}

struct KeptInput {
    sample: Arc<Sample>,
    /// The turns that it has had for this block.
    turns: u32,
}

/// A block that has run, and that leads to an aim through blocks that have not.
pub struct FrontierBlock {
    /// The first is the shortest, and the rest are the latest.
    inputs: Vec<KeptInput>,
    added: usize,
    pub spent: Cost,
    /// The obstacle for each aim and the block that it wants next.
    pub obstacles: FxHashMap<(usize, Node), Obstacle>,
}

impl FrontierBlock {
    pub fn new(shortest: Arc<Sample>) -> FrontierBlock {
        let inputs = vec![KeptInput { sample: shortest, turns: 0 }];
        FrontierBlock { inputs, added: 0, spent: 0.0, obstacles: FxHashMap::default() }
    }

    /// Adds an input that runs the block, in place of the oldest if there are too many.
    pub fn add(&mut self, sample: Arc<Sample>, is_shortest: bool) {
        let mut input = KeptInput { sample, turns: 0 };
        if is_shortest {
            std::mem::swap(&mut self.inputs[0], &mut input);
        }
        match self.inputs.get_mut(1 + self.added % (MOST_INPUTS - 1)) {
            Some(oldest) => *oldest = input,
            None => self.inputs.push(input),
        }
        self.added += 1;
    }

    /// Draws an input, most likely a short one. Also returns the turns that it has had.
    pub fn pick(&mut self, random: &mut Random) -> (Arc<Sample>, u32) {
        let drawn = [(); DRAWS].map(|()| random.below(self.inputs.len()));
        let short = drawn.into_iter().min_by_key(|&index| self.inputs[index].sample.parent.input.len());
        let index = if random.one_in(SHORTEST_ONE_IN) { 0 } else { short.unwrap_or(0) };
        let input = &mut self.inputs[index];
        input.turns += 1;
        (input.sample.clone(), input.turns - 1)
    }
}
