//! Words for mutation to put in: the user's dictionary, and what the target compares inputs with.

use super::Random;
use rustc_hash::FxHashSet;

const MAX_LEARNED: usize = 2048;

#[derive(Clone)]
pub struct Tokens {
    given: Vec<Vec<u8>>,
    learned: Vec<Vec<u8>>,
    known: FxHashSet<Vec<u8>>,
    /// Filled round and round with the single bytes that were learned.
    bytes: [u8; 256],
    distinct_bytes: Vec<u8>,
}

impl Tokens {
    pub fn new(given: Vec<Vec<u8>>) -> Tokens {
        let bytes = std::array::from_fn(|index| b"\0\0\xff\x01 \n\x7f\x80"[index % 8]);
        Tokens { given, learned: Vec::new(), known: FxHashSet::default(), bytes, distinct_bytes: Vec::new() }
    }

    #[inline(always)]
    pub fn pick(&self, random: &mut Random) -> Option<&[u8]> {
        let given = self.learned.is_empty() || (!self.given.is_empty() && random.one_in(2));
        random.pick(if given { &self.given } else { &self.learned }).map(Vec::as_slice)
    }

    #[inline(always)]
    pub fn byte(&self, index: u8) -> u8 {
        self.bytes[usize::from(index)]
    }

    pub fn knows(&self, token: &[u8]) -> bool {
        self.known.contains(token)
    }

    /// Once there are enough, a new token takes the place of a random one.
    pub fn learn(&mut self, token: &[u8], random: &mut Random) {
        if token.is_empty() || !self.known.insert(token.to_vec()) {
            return;
        }
        if let [byte] = *token {
            self.distinct_bytes.push(byte);
            self.bytes = std::array::from_fn(|index| self.distinct_bytes[index % self.distinct_bytes.len()]);
        } else if self.learned.len() < MAX_LEARNED {
            self.learned.push(token.to_vec());
        } else {
            let old = std::mem::replace(&mut self.learned[random.below(MAX_LEARNED)], token.to_vec());
            self.known.remove(&old);
        }
    }
}
