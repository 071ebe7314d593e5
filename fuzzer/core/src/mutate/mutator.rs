//! Chooses the havoc mutations for each mutant.

use super::havoc::{MUTATIONS, Mutation, apply};
use super::{Mutant, MutationSources, Random};
use crate::technique::Technique;

/// The size of the table that mutations are drawn from. Each has slots in proportion to its weight.
const SLOTS: usize = 128;
/// The numbers of mutations stacked on one mutant. A number is as likely as it is frequent here.
const STACK_SIZES: [u32; 16] = [1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 4, 5, 8];

/// The havoc mutator: a probability for each mutation.
pub struct HavocMutator {
    slots: [Mutation; SLOTS],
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
        let enabled = MUTATIONS.into_iter().filter(|&(mutation, _)| is_enabled(mutation));
        let weighted: Vec<_> =
            enabled.flat_map(|(mutation, weight)| std::iter::repeat_n(mutation, weight.into())).collect();
        // Each slot takes the mutation at its own middle.
        HavocMutator {
            slots: std::array::from_fn(|slot| weighted[(2 * slot + 1) * weighted.len() / (2 * SLOTS)]),
        }
    }

    /// Applies a random stack of mutations to `mutant`.
    #[inline]
    pub fn mutate(&self, mutant: &mut Mutant, random: &mut Random, sources: &MutationSources) {
        // One draw does for all. Its top four bits choose the stack size, and each seven from the bottom a slot.
        let bits = random.bits();
        for index in 0..STACK_SIZES[(bits >> (u64::BITS - STACK_SIZES.len().ilog2())) as usize] {
            apply(self.slots[(bits >> (index * SLOTS.ilog2())) as usize % SLOTS], mutant, random, sources);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mutation_has_slots_in_proportion_to_its_weight() {
        let slots = HavocMutator::default().slots.map(|mutation| format!("{mutation:?}"));
        let all: f64 = MUTATIONS.iter().map(|&(_, weight)| f64::from(weight)).sum();
        for (mutation, weight) in MUTATIONS {
            let own = slots.iter().filter(|slot| **slot == format!("{mutation:?}")).count();
            assert!((own as f64 - SLOTS as f64 * f64::from(weight) / all).abs() < 1.0, "{mutation:?}");
        }
    }
}
