//! Draws keys so that each source function is about as likely as any other.

use crate::keys::Keys;
use crate::mutate::Random;
use rustc_hash::FxHashMap;

/// A function's chance grows with the logarithm of its number of keys, up to this many times the least.
const MOST_WEIGHT: usize = 8;

/// A set of keys, grouped by the function that their sites are in.
///
/// A generated scanner can have most of a library's edges. If keys were drawn evenly, it would get most of the turns.
#[derive(Default)]
pub struct ByFunction {
    numbers: FxHashMap<(String, String), usize>,
    functions: Vec<Vec<u32>>,
}

impl ByFunction {
    /// Adds a key that is not in the set yet.
    pub fn add(&mut self, key: u32, keys: &Keys) {
        let location = keys.location_of(key);
        let number = *self.numbers.entry((location.file, location.function)).or_insert(self.functions.len());
        self.functions.resize_with(self.numbers.len(), Vec::new);
        self.functions[number].push(key);
    }

    /// Draws a function, and then one of its keys.
    pub fn pick(&self, random: &mut Random) -> Option<u32> {
        let keys = self.pick_function(random)?;
        random.pick(keys).copied()
    }

    /// Draws a function, and returns its keys.
    pub fn pick_function(&self, random: &mut Random) -> Option<&[u32]> {
        loop {
            let keys = random.pick(&self.functions)?;
            if random.below(MOST_WEIGHT) <= keys.len().ilog2() as usize {
                return Some(keys);
            }
        }
    }
}
