//! Draws keys so that each source function is as likely as any other. A generated scanner can have
//! most of a library's edges, and would otherwise get most of the turns.

use crate::keys::Keys;
use crate::mutate::Random;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct ByFunction {
    numbers: FxHashMap<(String, String), usize>,
    functions: Vec<Vec<u32>>,
}

impl ByFunction {
    /// Each key is to be added once.
    pub fn add(&mut self, key: u32, keys: &Keys) {
        let location = keys.location_of(key);
        let number = *self.numbers.entry((location.file, location.function)).or_insert(self.functions.len());
        self.functions.resize_with(self.numbers.len(), Vec::new);
        self.functions[number].push(key);
    }

    pub fn pick(&self, random: &mut Random) -> Option<u32> {
        let keys = self.pick_function(random)?;
        random.pick(keys).copied()
    }

    /// A function with many keys counts for more, but only by their logarithm.
    pub fn pick_function(&self, random: &mut Random) -> Option<&[u32]> {
        loop {
            let keys = random.pick(&self.functions)?;
            if random.below(8) <= keys.len().ilog2() as usize {
                return Some(keys);
            }
        }
    }
}
