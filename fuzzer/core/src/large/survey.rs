//! Finds the bytes of a large input that matter, by overwriting ever smaller regions and seeing what a run then does.
//!
//! AFL's effector map asks whether a byte has any effect, but in compressed or checksummed data all do. So a region is
//! weighed by how rare its effect is: its weight is its share of all the bytes that have its rarest effect. A header's
//! field with an error of its own then weighs as much as a megabyte that always fails the same checksum.

use super::ByteWeights;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// A region is split into this many parts, unless it is no longer than this.
const PARTS: usize = 8;
const SMALLEST_REGION: usize = 16;
/// A survey ends after this many splits.
const MOST_SPLITS: usize = 64;
/// Other bytes may have the same effect by chance, as when they agree with a constant in as many bits. So a part is
/// overwritten this often before it is taken to have no effect, and this often if no other part of its region has any.
const TRIES: usize = 2;
const TRIES_FOR_A_LOST_EFFECT: usize = 4;

/// One way in which a run differs from that of the unchanged input.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Effect {
    /// It wrote a key that the other did not.
    NewKey(u32),
    /// It wrote another value to a key.
    OtherValue(u32),
    /// It left out this many keys. Which ones says little, since any early exit leaves out most.
    MissingKeys(u32),
}

impl Effect {
    /// The effects of a run that wrote these keys and values, where the unchanged input wrote `usual`.
    pub fn all(usual: &FxHashMap<u32, u64>, writes: impl Iterator<Item = (u32, u64)>) -> Vec<Effect> {
        let mut effects = Vec::new();
        let mut missing = usual.len();
        for (key, value) in writes {
            match usual.get(&key) {
                None => effects.push(Effect::NewKey(key)),
                Some(&usual) => {
                    missing = missing.saturating_sub(1);
                    effects.extend((usual != value).then_some(Effect::OtherValue(key)));
                }
            }
        }
        effects.extend((missing > 0).then_some(Effect::MissingKeys(missing as u32)));
        effects
    }
}

struct Region {
    bytes: Range<usize>,
    effects: Vec<Effect>,
}

/// The state of the latest split.
#[derive(Default)]
struct Split {
    /// The parts that have shown no effect so far.
    idle_parts: Vec<Range<usize>>,
    has_effect: bool,
    tries: usize,
}

/// The survey of one input. Its caller runs the parts that it hands out, and reports their effects.
pub struct Survey {
    length: usize,
    /// The regions that have an effect. They do not overlap.
    regions: Vec<Region>,
    /// For each effect, the number of bytes in the regions that have it.
    bytes_with: FxHashMap<Effect, usize>,
    splits: usize,
    split: Split,
}

impl Survey {
    /// Starts the survey of an input of some length.
    pub fn new(length: usize) -> Survey {
        Survey {
            length,
            regions: Vec::new(),
            bytes_with: FxHashMap::default(),
            splits: 0,
            split: Split::default(),
        }
    }

    /// Returns some parts, each of which is to be overwritten in one run, or `None` once the survey is complete.
    pub fn next_parts(&mut self) -> Option<Vec<Range<usize>>> {
        let most_tries = if self.split.has_effect { TRIES } else { TRIES_FOR_A_LOST_EFFECT };
        if !self.split.idle_parts.is_empty() && self.split.tries < most_tries {
            self.split.tries += 1;
            return Some(std::mem::take(&mut self.split.idle_parts));
        }
        self.split = Split { tries: 1, ..Split::default() };
        self.split_weightiest_region()
    }

    fn split_weightiest_region(&mut self) -> Option<Vec<Range<usize>>> {
        let bytes = match self.splits {
            0 => 0..self.length,
            MOST_SPLITS.. => return None,
            _ => {
                let long = self
                    .regions
                    .iter()
                    .enumerate()
                    .filter(|(_, region)| region.bytes.len() > SMALLEST_REGION);
                let (index, _) = long
                    .map(|(index, region)| (index, self.weight(region)))
                    .max_by(|a, b| a.1.total_cmp(&b.1))?;
                let Region { bytes, effects } = self.regions.remove(index);
                effects
                    .into_iter()
                    .for_each(|effect| *self.bytes_with.entry(effect).or_default() -= bytes.len());
                bytes
            }
        };
        self.splits += 1;
        let step = bytes.len().div_ceil(PARTS).max(SMALLEST_REGION / 2);
        Some(bytes.clone().step_by(step).map(|start| start..bytes.end.min(start + step)).collect())
    }

    /// Records what overwriting a part did.
    pub fn add(&mut self, bytes: Range<usize>, effects: Vec<Effect>) {
        if effects.is_empty() {
            self.split.idle_parts.push(bytes);
        } else {
            self.split.has_effect = true;
            effects.iter().for_each(|&effect| *self.bytes_with.entry(effect).or_default() += bytes.len());
            self.regions.push(Region { bytes, effects });
        }
    }

    /// The weights, as far as they are known.
    pub fn weights(&self) -> ByteWeights {
        ByteWeights::new(
            self.length,
            self.regions.iter().map(|region| (region.bytes.clone(), self.weight(region))),
        )
    }

    fn weight(&self, region: &Region) -> f64 {
        let rarest = region.effects.iter().map(|effect| self.bytes_with[effect]).min();
        region.bytes.len() as f64 / rarest.unwrap_or(self.length) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutate::Random;
    use proptest::prelude::*;

    #[test]
    fn a_field_is_found_though_it_shows_no_effect_the_first_time_at_each_level() {
        let mut survey = Survey::new(1_000_000);
        let mut shows_effect = true;
        while let Some(parts) = survey.next_parts() {
            for part in parts {
                shows_effect ^= part.contains(&654_321);
                let is_seen = shows_effect && part.contains(&654_321);
                survey.add(part, if is_seen { vec![Effect::OtherValue(1)] } else { Vec::new() });
            }
        }
        let (weights, random) = (survey.weights(), &mut Random::new(1));
        assert!((0..100).filter(|_| weights.window(random).contains(&654_321)).count() >= 30);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn fields_get_a_good_share_of_the_windows_though_every_other_byte_has_an_effect_too(
            fields in any::<[u32; 3]>(), length in 10_000..5_000_000usize,
        ) {
            let fields = fields.map(|at| at as usize % length);
            let mut survey = Survey::new(length);
            while let Some(parts) = survey.next_parts() {
                for part in parts {
                    // A run ends at the first field that is wrong, and otherwise fails a checksum.
                    let error = fields.iter().position(|at| part.contains(at)).unwrap_or(fields.len());
                    survey.add(part, vec![Effect::NewKey(error as u32)]);
                }
            }
            let (weights, random) = (survey.weights(), &mut Random::new(1));
            let windows: Vec<_> = (0..400).map(|_| weights.window(random)).collect();
            for at in fields {
                prop_assert!(windows.iter().filter(|window| window.contains(&at)).count() >= 20);
            }
        }
    }
}
