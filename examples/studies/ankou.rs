//! Ankou (Manès, Kim and Cha, 2020): keep the inputs whose vectors of edge counts are far from all others. Those have a
//! new combination of counts, even if no single count is new. Distances are taken in the first principal components.
//!
//! The paper recomputes its components now and then. Here Sanger's rule moves them a little with each sampled run.

mod race;

use std::sync::Arc;
use wayfuzz::{Batch, Context, EvaluateOptions, Random, Result, Stage, Waypoint};

/// Edges are folded into so many dimensions, which are then reduced to so many components.
const DIMENSIONS: usize = 2048;
const COMPONENTS: usize = 8;
/// One run in so many teaches the components, and they are kept still for so many lessons at a time.
const TEACHES_ONE_IN: usize = 16;
const LESSONS_PER_ROUND: usize = 512;
const LEARNING_RATE: f32 = 0.01;
const MOST_MEMBERS: usize = 512;
const MUTANTS_PER_TURN: usize = 64;

type Counts = Vec<(u32, u64)>;
type Point = [f32; COMPONENTS];

/// An online principal component analysis.
#[derive(Clone)]
struct Pca {
    mean: Vec<f32>,
    components: Vec<Vec<f32>>,
    lessons: usize,
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The dimensions of a run, and the logarithms of its counts there.
fn entries(counts: &Counts) -> impl Iterator<Item = (usize, f32)> {
    counts.iter().map(|&(edge, count)| (edge as usize % DIMENSIONS, (count + 1).ilog2() as f32))
}

impl Default for Pca {
    fn default() -> Pca {
        let random = &mut Random::new(1);
        let mut direction =
            |_| Vec::from_iter((0..DIMENSIONS).map(|_| (random.below(3) as f32 - 1.0) / 37.0));
        Pca {
            mean: vec![0.0; DIMENSIONS],
            components: (0..COMPONENTS).map(&mut direction).collect(),
            lessons: 0,
        }
    }
}

impl Pca {
    fn learn(&mut self, counts: &Counts) {
        let mut rest = Vec::from_iter(self.mean.iter().map(|mean| -mean));
        entries(counts).for_each(|(dimension, value)| rest[dimension] += value);
        self.lessons += 1;
        self.mean.iter_mut().zip(&rest).for_each(|(mean, off)| *mean += off / self.lessons as f32);
        let rate = LEARNING_RATE / dot(&rest, &rest).max(1.0);
        // Each component learns from what the earlier ones leave unexplained.
        for component in &mut self.components {
            let along = dot(component, &rest);
            for (weight, rest) in component.iter_mut().zip(&mut rest) {
                *rest -= along * *weight;
                *weight += rate * along * *rest;
            }
        }
    }

    /// The mean moves all points alike, so it is left out.
    fn project(&self, counts: &Counts) -> Point {
        std::array::from_fn(|i| {
            entries(counts).map(|(dimension, value)| value * self.components[i][dimension]).sum()
        })
    }
}

struct Member {
    input: Arc<[u8]>,
    counts: Counts,
    point: Point,
}

#[derive(Default)]
struct Ankou {
    learning: Pca,
    /// The components in which the pool's points are.
    still: Pca,
    pool: Vec<Member>,
    /// A new member has to be further than this from all others. It is the least distance within the pool.
    threshold: f32,
    unmeasured: Vec<Arc<[u8]>>,
}

impl Ankou {
    /// The squared distance from a point to the nearest member but one.
    fn distance(&self, point: &Point, but: usize) -> f32 {
        let others = self.pool.iter().enumerate().filter(|&(index, _)| index != but);
        others
            .map(|(_, it)| it.point.iter().zip(point).map(|(a, b)| (a - b) * (a - b)).sum())
            .fold(f32::MAX, f32::min)
    }

    /// Drops the members that are nearest to others while there are too many, and sets the threshold.
    fn thin_out(&mut self) {
        let mut order =
            Vec::from_iter(self.pool.iter().enumerate().map(|(i, it)| (self.distance(&it.point, i), i)));
        order.sort_by(|a, b| a.0.total_cmp(&b.0));
        // Of two that are nearest to each other, one is enough to drop.
        let surplus = self.pool.len().saturating_sub(MOST_MEMBERS * 3 / 4);
        let mut dropped = Vec::from_iter(order.iter().step_by(2).take(surplus).map(|&(_, index)| index));
        dropped.sort_unstable();
        dropped.into_iter().rev().for_each(|index| drop(self.pool.swap_remove(index)));
        self.threshold = order.get(2 * surplus).filter(|_| order.len() > 1).map_or(0.0, |it| it.0);
    }

    /// Returns whether the input joins the pool.
    fn offer(&mut self, input: &[u8], counts: Counts, teaches: bool) -> bool {
        if teaches {
            self.learning.learn(&counts);
            if self.learning.lessons.is_multiple_of(LESSONS_PER_ROUND) {
                self.still = self.learning.clone();
                self.pool.iter_mut().for_each(|member| member.point = self.still.project(&member.counts));
                self.thin_out();
            }
        }
        let point = self.still.project(&counts);
        let is_far = self.distance(&point, usize::MAX) > self.threshold;
        if is_far {
            self.pool.push(Member { input: input.into(), counts, point });
        }
        if self.pool.len() > MOST_MEMBERS {
            self.thin_out();
        }
        is_far
    }
}

impl Stage for Ankou {
    fn on_waypoint(&mut self, waypoint: &Waypoint) {
        self.unmeasured.push(waypoint.input.clone());
    }

    fn has_work(&self, _: &Context) -> bool {
        !self.pool.is_empty() || !self.unmeasured.is_empty()
    }

    fn take_turn(&mut self, context: &mut Context) -> Result<()> {
        let mut batch = Batch::default();
        let newest = self.unmeasured.len().saturating_sub(MUTANTS_PER_TURN);
        self.unmeasured.drain(newest..).for_each(|input| batch.push(&input));
        if let [Some(parent), Some(donor)] = [(); 2].map(|()| context.random().pick(&self.pool)) {
            context.havoc(&parent.input, std::slice::from_ref(&donor.input), MUTANTS_PER_TURN, &mut batch);
        }
        let evaluation =
            context.evaluate(&mut batch, EvaluateOptions::default().with_values_of("coverage", "edges"))?;
        for (index, counts) in evaluation.values.into_iter().enumerate() {
            if evaluation.failures.iter().all(|(failed, _)| *failed != index) {
                self.offer(batch.input(index), counts, context.random().one_in(TEACHES_ONE_IN));
            }
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    race::run::<Ankou>()
}

#[test]
fn a_new_combination_of_old_counts_is_kept_and_noise_is_not() {
    let (mut ankou, random) = (Ankou::default(), &mut Random::new(1));
    // Two groups of edges vary together, and one more edge varies alone.
    let run = |first: u64, second: u64, noise: u64| {
        Vec::from_iter(
            (0..20).map(|edge| (edge, if edge < 10 { first } else { second })).chain([(99, noise)]),
        )
    };
    for _ in 0..8 * LESSONS_PER_ROUND {
        let [first, second] = *random.pick(&[[1, 1], [200, 1], [1, 200]]).unwrap();
        ankou.learning.learn(&run(first, second, 1 + 2 * random.below(2) as u64));
    }
    let in_groups: f32 = ankou.learning.components[0][..20].iter().map(|weight| weight * weight).sum();
    assert!(in_groups > 0.9, "{in_groups}");
    ankou.still = ankou.learning.clone();
    assert!([[1, 1], [200, 1], [1, 200]].into_iter().all(|[a, b]| ankou.offer(b"", run(a, b, 1), false)));
    ankou.thin_out();
    assert!(!ankou.offer(b"", run(200, 1, 3), false));
    ankou.threshold *= 0.9;
    assert!(ankou.offer(b"", run(200, 200, 1), false));
}
