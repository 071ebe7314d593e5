//! Chooses the havoc mutations for each mutant. As in MOpt, a mutation that has recently found new
//! corpus entries is chosen more often.

use super::havoc::{MUTATIONS, Mutation, apply};
use super::{Mutant, MutationSources, Random};
use crate::technique::Technique;

/// The size of the table that mutations are drawn from. Each has slots in proportion to its weight.
const SLOTS: usize = 128;
/// The numbers of mutations stacked on one mutant. A number is as likely as it is frequent here.
const STACK_SIZES: [u32; 16] = [1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 4, 5, 8];
/// The number of runs after which the slots are allocated again.
const RUNS_BETWEEN_UPDATES: usize = 2000;
/// A prior: every mutation starts as if it had made this many finds, at the mean rate.
const PRIOR_FINDS: f64 = 2.0;
/// The counts are scaled down to this many finds, because what works changes as the search goes deeper.
const FINDS_REMEMBERED: f64 = 300.0;
/// The least that a mutation's initial weight is multiplied by, so that it can still prove itself.
const MIN_WEIGHT_FACTOR: f64 = 0.1;
/// The most that a mutation's initial weight is multiplied by.
const MAX_WEIGHT_FACTOR: f64 = 10.0;
/// The number of evenly spaced values that the rounding offset of [`allocate_slots`] is drawn from.
const ROUNDING_OFFSETS: usize = 1000;

/// One number for each entry of `MUTATIONS`.
type PerMutation = [f64; MUTATIONS.len()];

/// The mutations that made one mutant, kept so that they can be rewarded.
#[derive(Clone, Copy)]
pub struct MutationStack {
    /// One random draw. Its top four bits choose the stack size, and each group of seven bits from
    /// the bottom is a slot.
    bits: u64,
}

impl MutationStack {
    #[inline(always)]
    fn slots(self) -> impl ExactSizeIterator<Item = usize> {
        let stack_size = STACK_SIZES[(self.bits >> (u64::BITS - STACK_SIZES.len().ilog2())) as usize];
        (0..stack_size).map(move |index| (self.bits >> (index * SLOTS.ilog2())) as usize % SLOTS)
    }
}

/// The havoc mutator: a probability for each mutation, which adapts to what finds new entries.
pub struct HavocMutator {
    /// The table to draw from. Each slot holds an index into `MUTATIONS`.
    slots: [u8; SLOTS],
    /// The weights before any adaptation. A mutation that is turned off has zero.
    initial_weights: PerMutation,
    /// An estimate of the recent runs that used each mutation.
    tries: PerMutation,
    /// The recent finds of each mutation. Stacked mutations share a find equally.
    finds: PerMutation,
    runs_since_update: usize,
}

impl Default for HavocMutator {
    fn default() -> HavocMutator {
        HavocMutator::of(|mutation| match mutation {
            Mutation::Words(_) => Technique::Words.is_used(),
            Mutation::CompleteLiteral => Technique::Completion.is_used(),
            _ => true,
        })
    }
}

impl HavocMutator {
    /// Returns a mutator for pieces of input that are too short to have words. It leaves out the
    /// mutations that use words or literals.
    pub fn of_bytes() -> HavocMutator {
        use Mutation::*;
        HavocMutator::of(|mutation| {
            !matches!(mutation, Words(_) | InsertLiteral | OverwriteWithLiteral | CompleteLiteral)
        })
    }

    fn of(is_enabled: impl Fn(Mutation) -> bool) -> HavocMutator {
        let weights =
            MUTATIONS.map(|(mutation, weight)| if is_enabled(mutation) { weight.into() } else { 0.0 });
        HavocMutator {
            slots: allocate_slots(weights, 0.5),
            initial_weights: weights,
            tries: [0.0; _],
            finds: [0.0; _],
            runs_since_update: 0,
        }
    }

    /// Counts a batch of `runs` mutants that is about to be made, and updates the probabilities if
    /// that is due. The stacks of earlier batches must not be rewarded after this.
    pub fn start_batch(&mut self, runs: usize, random: &mut Random) {
        if self.runs_since_update >= RUNS_BETWEEN_UPDATES && Technique::Adapting.is_used() {
            self.update_slots(random);
        }
        self.runs_since_update += runs;
    }

    /// Applies a random stack of mutations to `mutant`, and returns which they were.
    #[inline]
    pub fn mutate(
        &self,
        mutant: &mut Mutant,
        random: &mut Random,
        sources: &MutationSources,
    ) -> MutationStack {
        let stack = MutationStack { bits: random.bits() };
        for slot in stack.slots() {
            let (mutation, _) = MUTATIONS[usize::from(self.slots[slot])];
            apply(mutation, mutant, random, sources);
        }
        stack
    }

    /// Credits a find to the mutations of a stack from the current batch.
    pub fn reward(&mut self, stack: MutationStack) {
        let share = 1.0 / stack.slots().len() as f64;
        for slot in stack.slots() {
            self.finds[usize::from(self.slots[slot])] += share;
        }
    }

    fn update_slots(&mut self, random: &mut Random) {
        let runs_per_slot = std::mem::take(&mut self.runs_since_update) as f64 / SLOTS as f64;
        for mutation in self.slots {
            self.tries[usize::from(mutation)] += runs_per_slot;
        }
        let all_finds: f64 = self.finds.iter().sum();
        let all_tries: f64 = self.tries.iter().sum();
        let weight = |mutation: usize| {
            let expected_finds = self.tries[mutation] * all_finds / all_tries;
            let ratio = (self.finds[mutation] + PRIOR_FINDS) / (expected_finds + PRIOR_FINDS);
            self.initial_weights[mutation]
                * (ratio * ratio.sqrt()).clamp(MIN_WEIGHT_FACTOR, MAX_WEIGHT_FACTOR)
        };
        let offset = random.below(ROUNDING_OFFSETS) as f64 / ROUNDING_OFFSETS as f64;
        self.slots = allocate_slots(std::array::from_fn(weight), offset);
        let decay = (FINDS_REMEMBERED / all_finds).min(1.0);
        for count in self.finds.iter_mut().chain(&mut self.tries) {
            *count *= decay;
        }
    }
}

/// Gives each mutation slots in proportion to its weight, by systematic sampling. `offset`, from 0
/// to 1, decides which shares are rounded up.
fn allocate_slots(weights: PerMutation, offset: f64) -> [u8; SLOTS] {
    let weight_per_slot = weights.iter().sum::<f64>() / SLOTS as f64;
    let mut mutation = 0;
    let mut weight_before = 0.0;
    std::array::from_fn(|slot| {
        let position = (slot as f64 + offset) * weight_per_slot;
        while mutation + 1 < weights.len() && weight_before + weights[mutation] <= position {
            weight_before += weights[mutation];
            mutation += 1;
        }
        mutation as u8
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mutation_that_finds_gets_many_slots_and_the_others_keep_some() {
        let mut mutator = HavocMutator::default();
        let random = &mut Random::new(1);
        for _ in 0..50 {
            mutator.start_batch(RUNS_BETWEEN_UPDATES, random);
            let slot = mutator.slots.iter().position(|&mutation| mutation == 5).unwrap();
            (0..10).for_each(|_| mutator.reward(MutationStack { bits: slot as u64 }));
        }
        let won = mutator.slots.iter().filter(|&&mutation| mutation == 5).count();
        assert!((SLOTS / 4..SLOTS * 3 / 4).contains(&won), "{won}");
    }
}
