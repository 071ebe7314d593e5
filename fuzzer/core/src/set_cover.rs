//! Corpus minimisation: chooses few inputs that together keep every aggregate, as `afl-cmin` does.

use crate::keys::{Keys, Write};
use crate::records::for_each_part;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use wayfuzz_protocol::reducer::Reducer;

/// A record that an input sets or matches. Under `Max` and `Min` each value is a claim of its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Claim {
    key: u32,
    map: usize,
    part: u64,
}

/// A greedy set cover, in which each input is the set of records that it sets or matches.
#[derive(Default)]
pub struct SetCover {
    numbers: FxHashMap<Claim, u32>,
    /// Each input's length, and its claims by number.
    inputs: Vec<(usize, Vec<u32>)>,
}

impl SetCover {
    /// Folds the next input's writes into the aggregates.
    pub fn add(&mut self, length: usize, writes: &[Write], keys: &mut Keys) {
        let mut claims = Vec::new();
        for write in writes {
            let (before, after) = keys.reduce(write);
            let spec = &keys.maps[write.map].spec;
            for_each_part(spec, write.value, before, after, |part| {
                let (part, counts) = match spec.reducer {
                    Reducer::Max | Reducer::Min => (write.value, write.value == after),
                    Reducer::Custom => (write.value, part.is_new),
                    _ => (part.part.into(), true),
                };
                let claim = Claim { key: write.key, map: write.map, part };
                if counts || (spec.reducer == Reducer::Custom && self.numbers.contains_key(&claim)) {
                    let next = self.numbers.len() as u32;
                    claims.push(*self.numbers.entry(claim).or_insert(next));
                }
            });
            if before != after {
                keys.set_aggregate(write, after);
            }
        }
        self.inputs.push((length, claims));
    }

    /// How many records the inputs so far have set or matched.
    pub fn claims(&self) -> usize {
        self.numbers.len()
    }

    /// Returns the numbers of the chosen inputs. The first `given` inputs are kept anyway, and are not listed.
    pub fn choose(mut self, given: usize, keys: &Keys) -> Vec<usize> {
        let mut is_wanted = vec![true; self.numbers.len()];
        for (claim, &number) in &self.numbers {
            let is_extreme = matches!(keys.maps[claim.map].spec.reducer, Reducer::Max | Reducer::Min);
            is_wanted[number as usize] = !is_extreme || claim.part == keys.aggregate(claim.key, claim.map);
        }
        self.inputs[..given]
            .iter()
            .flat_map(|(_, claims)| claims)
            .for_each(|&claim| is_wanted[claim as usize] = false);
        self.inputs.iter_mut().for_each(|(_, claims)| claims.retain(|&claim| is_wanted[claim as usize]));
        fewest(&self.inputs, is_wanted.len())
    }
}

/// Takes whichever input adds the most, and in the end drops those that later ones made needless.
fn fewest(inputs: &[(usize, Vec<u32>)], claims: usize) -> Vec<usize> {
    let mut holders = vec![0u32; claims];
    let gain = |index: usize, holders: &[u32]| {
        inputs[index].1.iter().filter(|&&claim| holders[claim as usize] == 0).count()
    };
    let mut waiting: BinaryHeap<_> = inputs
        .iter()
        .enumerate()
        .map(|(index, (length, claims))| (claims.len(), Reverse(*length), index))
        .collect();
    let mut chosen = Vec::new();
    while let Some((promised, length, index)) = waiting.pop() {
        match gain(index, &holders) {
            0 => {}
            gain if gain < promised => waiting.push((gain, length, index)),
            _ => inputs[*chosen.push_mut(index)].1.iter().for_each(|&claim| holders[claim as usize] += 1),
        }
    }
    chosen.retain(|&index| {
        let is_needed = inputs[index].1.iter().any(|&claim| holders[claim as usize] == 1);
        if !is_needed {
            inputs[index].1.iter().for_each(|&claim| holders[claim as usize] -= 1);
        }
        is_needed
    });
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;
    use std::collections::BTreeSet;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_chosen_have_every_claim_and_each_is_needed(sets in vec(btree_set(0..12u32, 0..6), 0..12)) {
            let inputs: Vec<_> = sets.iter().map(|set| (0, Vec::from_iter(set.iter().copied()))).collect();
            let chosen = fewest(&inputs, 12);
            let without = |gone| chosen.iter().filter(|&&index| index != gone).flat_map(|&index| &sets[index]).collect::<BTreeSet<_>>();
            let all: BTreeSet<_> = sets.iter().flatten().collect();
            prop_assert_eq!(&without(usize::MAX), &all);
            prop_assert!(chosen.iter().all(|&index| without(index) != all));
        }
    }
}
