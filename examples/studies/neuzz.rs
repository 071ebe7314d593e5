//! NEUZZ (She et al., 2019): train a network that predicts an input's edges from its bytes, and mutate the bytes on which
//! an edge's prediction depends the most, in the direction of the gradient.
//!
//! The paper's network has 4,096 hidden units, and trains on a graphics card. This one shares a core with the target.

mod race;

use std::collections::HashMap;
use std::sync::Arc;
use wayfuzz::{Batch, Context, EvaluateOptions, Random, Result, Stage, Waypoint};

/// The network sees so many bytes, and predicts so many edges.
const BYTES: usize = 1024;
const HIDDEN: usize = 64;
const OUTPUTS: usize = 8192;
/// A lesson has so many of the edges that its input takes, and so many of all.
const EDGES_PER_LESSON: usize = 32;
const LEARNING_RATE: f32 = 0.01;
const LESSONS_PER_TURN: usize = 64;
/// The most bytes that one mutant changes, and the steps by which it may change them.
const MOST_CHANGED: usize = 64;
const STEPS: [i32; 12] = [1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 255];

type Layer = [f32; HIDDEN];

/// One hidden layer with ReLU, and a sigmoid for each edge. The last row of `first` is the layer's bias.
struct Network {
    first: Vec<Layer>,
    second: Vec<(Layer, f32)>,
}

fn dot(a: &Layer, b: &Layer) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add(to: &mut Layer, factor: f32, other: &Layer) {
    to.iter_mut().zip(other).for_each(|(to, other)| *to += factor * other);
}

/// The rows of `first` that an input uses, with their values.
fn activations(input: &[u8]) -> impl Iterator<Item = (usize, f32)> {
    input.iter().take(BYTES).map(|&byte| f32::from(byte) / 255.0 - 0.5).enumerate().chain([(BYTES, 1.0)])
}

impl Default for Network {
    fn default() -> Network {
        let random = &mut Random::new(1);
        let mut layer = |_| std::array::from_fn(|_| (random.below(201) as f32 - 100.0) / 2000.0);
        let first = (0..=BYTES).map(&mut layer).collect();
        Network { first, second: (0..OUTPUTS).map(|output| (layer(output), 0.0)).collect() }
    }
}

impl Network {
    fn hidden(&self, input: &[u8]) -> Layer {
        let mut sums = [0.0; HIDDEN];
        activations(input).for_each(|(row, value)| add(&mut sums, value, &self.first[row]));
        sums.map(|sum| sum.max(0.0))
    }

    /// One step of gradient descent on the cross-entropy of some edges, each with whether the input takes it.
    fn learn(&mut self, input: &[u8], edges: impl IntoIterator<Item = (usize, bool)>) {
        let hidden = self.hidden(input);
        let mut blame = [0.0; HIDDEN];
        for (edge, is_taken) in edges {
            let (weights, bias) = &mut self.second[edge];
            let error = 1.0 / (1.0 + (-dot(weights, &hidden) - *bias).exp()) - f32::from(is_taken);
            add(&mut blame, error, weights);
            add(weights, -LEARNING_RATE * error, &hidden);
            *bias -= LEARNING_RATE * error;
        }
        let blame =
            std::array::from_fn(|unit| if hidden[unit] > 0.0 { blame[unit].clamp(-1.0, 1.0) } else { 0.0 });
        activations(input).for_each(|(row, value)| add(&mut self.first[row], -LEARNING_RATE * value, &blame));
    }

    /// Each offset with the gradient of an edge's prediction there, the steepest first.
    fn gradient(&self, input: &[u8], edge: usize) -> Vec<(usize, f32)> {
        let hidden = self.hidden(input);
        let weights =
            std::array::from_fn(|unit| if hidden[unit] > 0.0 { self.second[edge].0[unit] } else { 0.0 });
        let rows = self.first[..input.len().min(BYTES)].iter();
        let mut slopes = Vec::from_iter(rows.map(|row| dot(row, &weights)).enumerate());
        slopes.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        slopes
    }
}

/// Moves the steepest byte, then the next one, the next two, four and so on, by each step up and down the gradient.
fn push_mutants(input: &[u8], slopes: &[(usize, f32)], batch: &mut Batch) {
    for end in (0..=MOST_CHANGED.ilog2()).map(|power| 1 << power).filter(|end| end / 2 < slopes.len()) {
        for step in STEPS.into_iter().flat_map(|step| [step, -step]) {
            let mut mutant = input.to_vec();
            for &(offset, slope) in &slopes[end / 2..end.min(slopes.len())] {
                mutant[offset] =
                    (i32::from(input[offset]) + step * slope.signum() as i32).clamp(0, 255) as u8;
            }
            batch.push(&mutant);
        }
    }
}

#[derive(Default)]
struct Neuzz {
    network: Network,
    /// The output for each edge's key.
    outputs: HashMap<u32, usize>,
    /// Waypoints, each with the outputs of its edges in order.
    examples: Vec<(Arc<[u8]>, Vec<usize>)>,
    unmeasured: Vec<Arc<[u8]>>,
}

impl Neuzz {
    fn measure_waypoints(&mut self, context: &mut Context) -> Result<()> {
        let inputs = self.unmeasured.split_off(self.unmeasured.len().saturating_sub(LESSONS_PER_TURN));
        let mut batch = Batch::default();
        inputs.iter().for_each(|input| batch.push(input));
        let evaluation =
            context.evaluate(&mut batch, EvaluateOptions::default().with_values_of("coverage", "edges"))?;
        for (input, values) in inputs.into_iter().zip(evaluation.values) {
            let mut edges = Vec::from_iter(values.into_iter().map(|(key, _)| {
                let next = self.outputs.len() % OUTPUTS;
                *self.outputs.entry(key).or_insert(next)
            }));
            edges.sort_unstable();
            self.examples.push((input, edges));
        }
        Ok(())
    }
}

impl Stage for Neuzz {
    fn on_waypoint(&mut self, waypoint: &Waypoint) {
        self.unmeasured.push(waypoint.input.clone());
    }

    fn has_work(&self, _: &Context) -> bool {
        !self.examples.is_empty() || !self.unmeasured.is_empty()
    }

    fn take_turn(&mut self, context: &mut Context) -> Result<()> {
        self.measure_waypoints(context)?;
        let (random, outputs) = (context.random(), self.outputs.len().min(OUTPUTS));
        for _ in 0..LESSONS_PER_TURN {
            let Some((input, taken)) = random.pick(&self.examples) else { return Ok(()) };
            let pairs = (0..EDGES_PER_LESSON)
                .flat_map(|_| [random.pick(taken).copied(), Some(random.below(outputs))]);
            self.network.learn(input, pairs.flatten().map(|edge| (edge, taken.binary_search(&edge).is_ok())));
        }
        let Some((input, _)) = random.pick(&self.examples) else { return Ok(()) };
        let mut batch = Batch::default();
        push_mutants(input, &self.network.gradient(input, random.below(outputs)), &mut batch);
        context.evaluate(&mut batch, EvaluateOptions::default())?;
        Ok(())
    }
}

fn main() -> Result<()> {
    race::run::<Neuzz>()
}

#[test]
fn the_gradient_leads_to_the_byte_that_decides_an_edge() {
    let (mut network, random) = (Network::default(), &mut Random::new(1));
    for _ in 0..20_000 {
        let input: [u8; 32] = std::array::from_fn(|_| random.bits() as u8);
        network.learn(&input, [(0, input[21] > 200), (1, input[5] < 60)]);
    }
    let [first, second] = [0, 1].map(|edge| network.gradient(&[128; 32], edge));
    assert!(matches!((first[0], second[0]), ((21, 0.0..), (5, ..0.0))), "{first:?} {second:?}");
    let mut batch = Batch::default();
    push_mutants(&[128; 32], &first, &mut batch);
    assert!(
        batch
            .iter()
            .any(|mutant| mutant[21] > 200 && mutant.iter().filter(|&&byte| byte != 128).count() == 1)
    );
}
