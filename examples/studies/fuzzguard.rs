//! FuzzGuard (Zong et al., 2020): in a search for an aim, learn which mutants cannot reach it, and do not run them.
//!
//! No run has reached the aim yet, so as in the paper the model learns the nearest step towards it that enough runs
//! reach. The paper's model is a convolutional network. A run here takes microseconds, so this is a logistic regression.

mod race;

use wayfuzz::{Batch, Context, EvaluateOptions, Mutants, Result, Stage, Turn};

/// The model sees so many bytes, and has two to this power weights.
const BYTES: usize = 256;
const WEIGHT_BITS: u32 = 16;
const LEARNING_RATE: f32 = 0.05;
/// One turn in so many runs all of its mutants, and teaches the model.
const TEACHES_ONE_IN: usize = 16;
/// The goal is the least distance that this share of the last lessons has reached, and is chosen anew after so many.
const LEAST_REACHING_SHARE: f64 = 0.05;
const LESSONS_PER_ROUND: usize = 2000;
/// A mutant is skipped if its chance is below this, provided that the model would have skipped at most the second
/// share of the last round's runs that did reach the goal.
const LEAST_CHANCE: f32 = 0.02;
const MOST_MISSED_SHARE: f64 = 0.05;

struct FuzzGuard {
    weights: Vec<f32>,
    /// The distance from the aim that the model is about.
    goal: u64,
    is_trusted: bool,
    /// The distance of each run in this round, and whether the model would have skipped it.
    round: Vec<(u64, bool)>,
}

impl Default for FuzzGuard {
    fn default() -> FuzzGuard {
        FuzzGuard {
            weights: vec![0.0; 1 << WEIGHT_BITS],
            goal: u64::MAX,
            is_trusted: false,
            round: Vec::new(),
        }
    }
}

/// The weights that an input uses: the bias, each byte at its offset, and each pair of bytes anywhere.
fn features(input: &[u8]) -> impl Iterator<Item = usize> {
    let seen = &input[..input.len().min(BYTES)];
    let placed = seen.iter().zip(1..).map(|(&byte, place)| place << 16 | u32::from(byte));
    let pairs = seen.windows(2).map(|pair| u32::from(pair[0]) << 8 | u32::from(pair[1]));
    let all = [u32::MAX].into_iter().chain(placed).chain(pairs);
    all.map(|feature| (feature.wrapping_mul(0x9e37_79b1) >> (u32::BITS - WEIGHT_BITS)) as usize)
}

impl FuzzGuard {
    fn chance(&self, input: &[u8]) -> f32 {
        1.0 / (1.0 + (-features(input).map(|feature| self.weights[feature]).sum::<f32>()).exp())
    }

    fn is_worth_running(&self, input: &[u8]) -> bool {
        !self.is_trusted || self.chance(input) >= LEAST_CHANCE
    }

    fn learn(&mut self, input: &[u8], distance: u64) {
        let chance = self.chance(input);
        // A miss costs more than a needless run.
        let step = if distance <= self.goal { 4.0 * (1.0 - chance) } else { -chance };
        features(input).for_each(|feature| self.weights[feature] += LEARNING_RATE * step);
        self.round.push((distance, chance < LEAST_CHANCE));
        if self.round.len() == LESSONS_PER_ROUND {
            self.end_round();
        }
    }

    fn end_round(&mut self) {
        self.round.sort_unstable();
        let goal = self.round[(LEAST_REACHING_SHARE * LESSONS_PER_ROUND as f64) as usize].0;
        if goal < self.goal {
            *self = FuzzGuard { goal, ..FuzzGuard::default() };
            return;
        }
        let reaching = Vec::from_iter(self.round.drain(..).filter(|&(distance, _)| distance <= self.goal));
        let missed = reaching.iter().filter(|&&(_, is_skipped)| is_skipped).count();
        self.is_trusted = (missed as f64) < MOST_MISSED_SHARE * reaching.len() as f64;
    }
}

impl Stage for FuzzGuard {
    fn review(&mut self, _: &Turn, mutants: &mut Mutants, context: &mut Context) -> Result<()> {
        if !context.random().one_in(TEACHES_ONE_IN) {
            mutants.retain(|mutant| self.is_worth_running(mutant));
            return Ok(());
        }
        let mut batch = Batch::default();
        mutants.retain(|mutant| {
            batch.push(mutant);
            false
        });
        let evaluation =
            context.evaluate(&mut batch, EvaluateOptions::default().with_values_of("near", "distance"))?;
        for (input, values) in batch.iter().zip(evaluation.values) {
            self.learn(input, values.first().map_or(u64::MAX, |&(_, distance)| distance));
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    race::run::<FuzzGuard>()
}

#[test]
fn mutants_that_break_the_header_are_skipped_once_the_model_has_proved_itself() {
    let (mut guard, random) = (FuzzGuard::default(), &mut wayfuzz::Random::new(1));
    let mut mutant = || {
        let mut input = *b"HEAD and a body.";
        (0..3).for_each(|_| input[random.below(16)] = b'a' + random.below(26) as u8);
        (input, if input.starts_with(b"HEAD") { 3 } else { 9 })
    };
    assert!(guard.is_worth_running(b"head"));
    for (input, distance) in (0..10 * LESSONS_PER_ROUND).map(|_| mutant()) {
        guard.learn(&input, distance);
    }
    let (near, far): (Vec<_>, Vec<_>) = (0..1000).map(|_| mutant()).partition(|&(_, distance)| distance == 3);
    let run =
        |some: &[([u8; 16], u64)]| some.iter().filter(|(input, _)| guard.is_worth_running(input)).count();
    assert!(run(&near) == near.len() && 2 * run(&far) < far.len(), "{} {}", run(&near), run(&far));
}
