//! Words for mutation to put in: the user's dictionary, the target's constant strings, and what it compares
//! inputs with.

use super::Random;
use super::words::is_in_word;
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;
use std::sync::Arc;

const MAX_LEARNED: usize = 2048;
const LONGEST_WORD: usize = 32;

#[derive(Clone)]
pub struct Tokens {
    given: Arc<[Vec<u8>]>,
    literals: Arc<[Vec<u8>]>,
    /// The words of the literals.
    words: Arc<[Vec<u8>]>,
    /// Literals that are one long word. A table of keywords is often packed so.
    packed: Arc<[Vec<u8>]>,
    learned: Vec<Vec<u8>>,
    known: FxHashSet<Vec<u8>>,
    /// Filled round and round with the single bytes that were learned.
    bytes: [u8; 256],
    distinct_bytes: Vec<u8>,
}

impl Tokens {
    /// `literals` are sorted.
    pub fn new(given: Vec<Vec<u8>>, literals: Vec<Vec<u8>>) -> Tokens {
        let words = literals.iter().flat_map(|literal| literal.split(|&byte| !is_in_word(byte)));
        let words: BTreeSet<_> = words.filter(|word| word.len() > 1).map(Vec::from).collect();
        let (packed, words): (Vec<_>, Vec<_>) = words.into_iter().partition(|word| word.len() > LONGEST_WORD);
        Tokens {
            given: given.into(),
            literals: literals.into(),
            words: words.into(),
            packed: packed.into(),
            learned: Vec::new(),
            known: FxHashSet::default(),
            bytes: std::array::from_fn(|index| b"\0\0\xff\x01 \n\x7f\x80"[index % 8]),
            distinct_bytes: Vec::new(),
        }
    }

    /// One that the user gave, or that the target has been seen to want.
    #[inline(always)]
    pub fn pick(&self, random: &mut Random) -> Option<&[u8]> {
        let given = self.learned.is_empty() || (!self.given.is_empty() && random.one_in(2));
        random.pick(if given { &self.given[..] } else { &self.learned }).map(Vec::as_slice)
    }

    pub fn literal(&self, random: &mut Random) -> Option<&[u8]> {
        random.pick(&self.literals).map(Vec::as_slice)
    }

    /// A literal, or a word of one.
    pub fn starting_with(&self, start: &[u8], random: &mut Random) -> Option<&[u8]> {
        let sorted = if random.one_in(2) { &self.literals } else { &self.words };
        let later = &sorted[sorted.partition_point(|token| token[..] <= *start)..];
        random.pick(&later[..later.partition_point(|token| token.starts_with(start))]).map(Vec::as_slice)
    }

    pub fn word(&self, random: &mut Random) -> Option<&[u8]> {
        match random.below(4) {
            0 if !self.packed.is_empty() => {
                let packed = random.pick(&self.packed)?;
                let rest = &packed[random.below(packed.len())..];
                Some(&rest[..rest.len().min(2 + random.below(8))])
            }
            1 => self.literal(random),
            _ => random.pick(&self.words).map(Vec::as_slice),
        }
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
