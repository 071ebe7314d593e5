//! Chooses the changes for a mutant. Those that have lately made finds are chosen more.

use super::havoc::{CHANGES, Change, apply};
use super::{Material, Mutant, Random};
use crate::technique::Technique;

const SLOTS: usize = 128;
const STACK_SIZES: [u32; 16] = [1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 4, 5, 8];
const RUNS_BETWEEN_DEALS: usize = 2000;
/// Every change starts as if it had made this many finds, at the mean rate.
const PRESUMED_FINDS: f64 = 2.0;
/// What works changes as the search goes deeper.
const FINDS_REMEMBERED: f64 = 300.0;

type ForEachChange = [f64; CHANGES.len()];

/// The draw that chose a mutant's changes: their number, and a slot for each.
#[derive(Clone, Copy)]
pub struct Recipe(u64);

impl Recipe {
    #[inline(always)]
    fn slots(self) -> impl ExactSizeIterator<Item = usize> {
        (0..STACK_SIZES[(self.0 >> 60) as usize])
            .map(move |index| (self.0 >> (index * SLOTS.ilog2())) as usize % SLOTS)
    }
}

pub struct Mix {
    /// Each has the number of a change.
    slots: [u8; SLOTS],
    weights: ForEachChange,
    tries: ForEachChange,
    finds: ForEachChange,
    runs_since_deal: usize,
}

impl Default for Mix {
    fn default() -> Mix {
        Mix::of(|change| match change {
            Change::InWords(_) => Technique::Words.is_used(),
            Change::Complete => Technique::Completion.is_used(),
            _ => true,
        })
    }
}

impl Mix {
    /// For pieces too short to have words.
    pub fn of_bytes() -> Mix {
        use Change::*;
        Mix::of(|change| !matches!(change, InWords(_) | LiteralIn | LiteralOver | Complete))
    }

    fn of(is_wanted: impl Fn(Change) -> bool) -> Mix {
        let weights = CHANGES.map(|(change, weight)| if is_wanted(change) { weight.into() } else { 0.0 });
        Mix { slots: deal(weights, 0.5), weights, tries: [0.0; _], finds: [0.0; _], runs_since_deal: 0 }
    }

    /// The recipes of earlier batches lose their meaning.
    pub fn start_batch(&mut self, runs: usize, random: &mut Random) {
        if self.runs_since_deal >= RUNS_BETWEEN_DEALS && Technique::Adapting.is_used() {
            self.learn(random);
        }
        self.runs_since_deal += runs;
    }

    #[inline]
    pub fn mutate(&self, mutant: &mut Mutant, random: &mut Random, material: &Material) -> Recipe {
        let recipe = Recipe(random.word());
        for slot in recipe.slots() {
            apply(CHANGES[usize::from(self.slots[slot])].0, mutant, random, material);
        }
        recipe
    }

    pub fn reward(&mut self, recipe: Recipe) {
        let share = 1.0 / recipe.slots().len() as f64;
        recipe.slots().for_each(|slot| self.finds[usize::from(self.slots[slot])] += share);
    }

    fn learn(&mut self, random: &mut Random) {
        let runs_per_slot = std::mem::take(&mut self.runs_since_deal) as f64 / SLOTS as f64;
        self.slots.iter().for_each(|&change| self.tries[usize::from(change)] += runs_per_slot);
        let [finds, tries] = [self.finds, self.tries].map(|counts| counts.iter().sum::<f64>());
        let share = |change: usize| {
            let merit =
                (self.finds[change] + PRESUMED_FINDS) / (self.tries[change] * finds / tries + PRESUMED_FINDS);
            self.weights[change] * (merit * merit.sqrt()).clamp(0.1, 10.0)
        };
        self.slots = deal(std::array::from_fn(share), random.below(1000) as f64 / 1000.0);
        let kept = (FINDS_REMEMBERED / finds).min(1.0);
        self.finds.iter_mut().chain(&mut self.tries).for_each(|count| *count *= kept);
    }
}

/// `offset`, from 0 to 1, decides who gets the slots that shares round to.
fn deal(shares: ForEachChange, offset: f64) -> [u8; SLOTS] {
    let (step, mut change, mut passed) = (shares.iter().sum::<f64>() / SLOTS as f64, 0, 0.0);
    std::array::from_fn(|slot| {
        while change + 1 < shares.len() && passed + shares[change] <= (slot as f64 + offset) * step {
            (change, passed) = (change + 1, passed + shares[change]);
        }
        change as u8
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_change_that_finds_gets_many_slots_and_the_others_keep_some() {
        let (mut mix, random) = (Mix::default(), &mut Random::new(1));
        for _ in 0..50 {
            mix.start_batch(RUNS_BETWEEN_DEALS, random);
            let slot = mix.slots.iter().position(|&change| change == 5).unwrap();
            (0..10).for_each(|_| mix.reward(Recipe(slot as u64)));
        }
        let won = mix.slots.iter().filter(|&&change| change == 5).count();
        assert!((SLOTS / 4..SLOTS * 3 / 4).contains(&won), "{won}");
    }
}
