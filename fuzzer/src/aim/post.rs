//! What is kept for a block of a front: some inputs that run it, and what they are to get past.

use super::graph::Node;
use crate::mutate::{Random, Tokens};
use crate::search::Cost;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

const MOST_RUNNERS: usize = 24;

pub struct Sample {
    pub input: Arc<[u8]>,
    pub cost: Cost,
    /// As a neighbour.
    pub turns: AtomicU32,
}

/// What keeps runs from a block that an aim wants next.
pub struct Obstacle {
    /// The comparisons, as operands name them and by their keys in `cmp`.
    pub gates: Arc<[u32]>,
    pub cmp_keys: Vec<u32>,
    pub hints: Option<Arc<Tokens>>,
}

pub struct Post {
    /// Each with its turns here. The first is the shortest.
    runners: Vec<(Arc<Sample>, u32)>,
    admitted: usize,
    pub spent: Cost,
    /// By aim, and the block that it wants.
    pub obstacles: FxHashMap<(usize, Node), Obstacle>,
}

impl Post {
    pub fn new(shortest: Arc<Sample>) -> Post {
        Post { runners: vec![(shortest, 0)], admitted: 0, spent: 0.0, obstacles: FxHashMap::default() }
    }

    pub fn admit(&mut self, sample: Arc<Sample>, is_shortest: bool) {
        let mut runner = (sample, 0);
        if is_shortest {
            std::mem::swap(&mut self.runners[0], &mut runner);
        }
        self.admitted += 1;
        match self.runners.get_mut(1 + (self.admitted - 1) % (MOST_RUNNERS - 1)) {
            Some(oldest) => *oldest = runner,
            None => self.runners.push(runner),
        }
    }

    /// Short ones are the likelier. Also returns the turns that it has had.
    pub fn pick(&mut self, random: &mut Random) -> (Arc<Sample>, u32) {
        let drawn = [0; 3].map(|_| random.below(self.runners.len()));
        let shortest = drawn.into_iter().min_by_key(|&runner| self.runners[runner].0.input.len());
        let (sample, turns) = &mut self.runners[shortest.filter(|_| !random.one_in(3)).unwrap_or(0)];
        (sample.clone(), std::mem::replace(turns, *turns + 1))
    }
}
