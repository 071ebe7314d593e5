//! The tokens that mutations insert: the user's dictionary, the target's string literals, and the
//! operands that the target compares inputs with.

use super::Random;
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;
use std::sync::Arc;

/// The most multi-byte tokens that are kept from comparisons.
const MAX_LEARNED: usize = 2048;
/// The length above which a word is taken for a table of keywords without separators.
const MAX_WORD_LENGTH: usize = 32;
/// The length of the shortest slice that is taken from a keyword table.
const MIN_KEYWORD_LENGTH: usize = 2;
/// The length of the longest slice that is taken from a keyword table.
const MAX_KEYWORD_LENGTH: usize = 9;
/// The bytes that stand in for single-byte tokens until one has been learned.
const DEFAULT_BYTES: &[u8] = b"\0\0\xff\x01 \n\x7f\x80";

/// The dictionary of a campaign, with the tokens that were taken from the target.
#[derive(Clone)]
pub struct Tokens {
    /// The entries of the user's dictionaries.
    dictionary: Arc<[Vec<u8>]>,
    /// The target's string literals, sorted.
    literals: Arc<[Vec<u8>]>,
    /// The words in the literals, sorted.
    words: Arc<[Vec<u8>]>,
    /// The very long words in the literals. Programs often pack their keywords into one such string.
    keyword_tables: Arc<[Vec<u8>]>,
    /// The multi-byte tokens that were learned from comparisons.
    learned: Vec<Vec<u8>>,
    /// The single-byte tokens that were learned from comparisons.
    learned_bytes: Vec<u8>,
    /// All of `learned` and `learned_bytes`, for look-up.
    known: FxHashSet<Vec<u8>>,
    /// `learned_bytes` repeated to fill the table, so that any random byte can index it.
    byte_table: [u8; 256],
}

impl Tokens {
    /// Collects the entries of the user's dictionaries and the target's string literals. `literals`
    /// must be sorted.
    pub fn new(dictionary: Vec<Vec<u8>>, literals: Vec<Vec<u8>>) -> Tokens {
        let mut tokens = Tokens {
            dictionary: dictionary.into(),
            literals: Arc::default(),
            words: Arc::default(),
            keyword_tables: Arc::default(),
            learned: Vec::new(),
            learned_bytes: Vec::new(),
            known: FxHashSet::default(),
            byte_table: byte_table(DEFAULT_BYTES),
        };
        tokens.set_literals(literals);
        tokens
    }

    /// Replaces the target's string literals with these, which must be sorted.
    pub fn set_literals(&mut self, literals: Vec<Vec<u8>>) {
        let words = literals.iter().flat_map(|literal| literal.split(|&byte| !is_word_byte(byte)));
        let words: BTreeSet<_> = words.filter(|word| word.len() > 1).map(Vec::from).collect();
        let (keyword_tables, words): (Vec<_>, Vec<_>) =
            words.into_iter().partition(|word| word.len() > MAX_WORD_LENGTH);
        self.keyword_tables = keyword_tables.into();
        self.words = words.into();
        self.literals = literals.into();
    }

    /// Picks a token from the user's dictionary, or one that was learned from a comparison.
    #[inline(always)]
    pub fn pick(&self, random: &mut Random) -> Option<&[u8]> {
        let use_dictionary = self.learned.is_empty() || (!self.dictionary.is_empty() && random.one_in(2));
        random.pick(if use_dictionary { &self.dictionary[..] } else { &self.learned }).map(Vec::as_slice)
    }

    /// Picks one of the target's string literals.
    pub fn literal(&self, random: &mut Random) -> Option<&[u8]> {
        random.pick(&self.literals).map(Vec::as_slice)
    }

    /// Picks a literal, or a word of one, that starts with `prefix` and is longer than it.
    pub fn starting_with(&self, prefix: &[u8], random: &mut Random) -> Option<&[u8]> {
        let sorted = if random.one_in(2) { &self.literals } else { &self.words };
        let later = &sorted[sorted.partition_point(|token| token[..] <= *prefix)..];
        random.pick(&later[..later.partition_point(|token| token.starts_with(prefix))]).map(Vec::as_slice)
    }

    /// Picks a word of a literal. A quarter of the time it picks a whole literal instead, and another
    /// quarter a slice of a keyword table, if there is one.
    pub fn word(&self, random: &mut Random) -> Option<&[u8]> {
        match random.below(4) {
            0 if !self.keyword_tables.is_empty() => {
                let table = random.pick(&self.keyword_tables)?;
                let rest = &table[random.below(table.len())..];
                let length = MIN_KEYWORD_LENGTH + random.below(MAX_KEYWORD_LENGTH - MIN_KEYWORD_LENGTH + 1);
                Some(&rest[..rest.len().min(length)])
            }
            1 => self.literal(random),
            _ => random.pick(&self.words).map(Vec::as_slice),
        }
    }

    /// Returns a single-byte token. `index` may be any random byte.
    #[inline(always)]
    pub fn byte(&self, index: u8) -> u8 {
        self.byte_table[usize::from(index)]
    }

    /// Returns whether `token` is among the learned tokens.
    pub fn knows(&self, token: &[u8]) -> bool {
        self.known.contains(token)
    }

    /// Adds a token that the target compared an input with. Once the list is full, a new token takes
    /// the place of a random one.
    pub fn learn(&mut self, token: &[u8], random: &mut Random) {
        if token.is_empty() || !self.known.insert(token.to_vec()) {
            return;
        }
        if let [byte] = *token {
            self.learned_bytes.push(byte);
            self.byte_table = byte_table(&self.learned_bytes);
        } else if self.learned.len() < MAX_LEARNED {
            self.learned.push(token.to_vec());
        } else {
            let old = std::mem::replace(&mut self.learned[random.below(MAX_LEARNED)], token.to_vec());
            self.known.remove(&old);
        }
    }
}

fn byte_table(bytes: &[u8]) -> [u8; 256] {
    std::array::from_fn(|index| bytes[index % bytes.len()])
}

/// Returns whether a byte is a letter, a digit or an underscore.
pub(super) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}
