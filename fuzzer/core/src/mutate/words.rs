//! Havoc mutations for text, which keep words whole.
//!
//! A word is a run of letters, digits and underscores, or any other byte alone. A phrase is one or
//! more words in a row.

use super::sources::{any_byte, insert_copy};
use super::tokens::is_word_byte;
use super::{Mutant, MutationSources, Random};
use std::ops::Range;

/// The number of bytes that are searched for a word's start or end. A longer run of letters is data,
/// which may be split anywhere.
const MAX_BOUNDARY_DISTANCE: usize = 32;
/// One inserted phrase in this many goes at the end of the input.
const APPEND_PHRASE_ONE_IN: usize = 4;
/// The number of offsets in the input at which a word is looked for that the donor has too.
const SHARED_WORD_OFFSETS: usize = 8;
/// The number of places in the donor that are compared with each such word.
const SHARED_WORD_CANDIDATES: usize = 16;

/// A kind of mutation that keeps words whole.
#[derive(Clone, Copy, Debug)]
pub enum WordMutation {
    /// Inserts a word from the target's string literals.
    InsertWord,
    /// Replaces a word with one from the target's string literals.
    ReplaceWord,
    /// Replaces a word with a token from the dictionary or from a comparison.
    ReplaceWordWithToken,
    /// Inserts a phrase from one of the target's string literals.
    InsertLiteralPhrase,
    /// Inserts a phrase from a donor.
    InsertPhrase,
    /// Replaces a phrase with one from a donor.
    ReplacePhrase,
    /// Removes a phrase.
    ErasePhrase,
    /// Copies a phrase to just after itself, or to a random word boundary.
    RepeatPhrase,
    /// Replaces the text between two words with a donor's text between the same words.
    SpliceBetweenWords,
    /// Replaces all the text after a word with a donor's text after the same word.
    SpliceAfterWord,
    /// Puts a whole donor before or after the input, half of the time with a byte between them.
    Concatenate,
}

use WordMutation::*;

/// Applies one mutation. `at` is the offset of a byte of the mutant. `gap` is an offset to insert at,
/// which may equal the length.
pub fn apply(
    mutation: WordMutation,
    mutant: &mut Mutant,
    at: usize,
    gap: usize,
    random: &mut Random,
    sources: &MutationSources,
) {
    let length = mutant.len();
    let tokens = sources.tokens;
    let donor = sources.donor(random);
    match mutation {
        InsertWord => insert(mutant, gap, tokens.word(random).unwrap_or_default()),
        ReplaceWord => replace(mutant, at, 1, tokens.word(random).unwrap_or_default()),
        ReplaceWordWithToken => replace(mutant, at, 1, tokens.pick(random).unwrap_or_default()),
        InsertLiteralPhrase => {
            insert(mutant, gap, phrase(tokens.literal(random).unwrap_or_default(), random))
        }
        InsertPhrase => {
            let to = if random.one_in(APPEND_PHRASE_ONE_IN) { length } else { gap };
            insert(mutant, to, phrase(donor, random));
        }
        ReplacePhrase => replace(mutant, at, random.length(length - at), phrase(donor, random)),
        ErasePhrase => replace(mutant, at, random.length(length - at), &[]),
        RepeatPhrase => {
            let range = whole_words(mutant.bytes(), at, random.length(length - at));
            let to = if random.one_in(2) {
                word_start(mutant.bytes(), random.below(length + 1))
            } else {
                range.end
            };
            insert_copy(mutant, range.start, range.len(), to);
        }
        SpliceBetweenWords => splice_at_shared_word(mutant, at, donor, false, random),
        SpliceAfterWord => splice_at_shared_word(mutant, at, donor, true, random),
        Concatenate => {
            let separator = [any_byte(random.bits(), mutant, sources)];
            let appends = random.one_in(2);
            for part in [&separator[..random.below(2)], donor] {
                mutant.insert(if appends { mutant.len() } else { 0 }, part);
            }
        }
    }
}

fn splits_word(bytes: &[u8], at: usize) -> bool {
    at > 0 && at < bytes.len() && is_word_byte(bytes[at - 1]) && is_word_byte(bytes[at])
}

/// Returns the start of the word at `at`, or `at` itself if that start is too far back.
pub fn word_start(bytes: &[u8], at: usize) -> usize {
    (at.saturating_sub(MAX_BOUNDARY_DISTANCE)..=at).rfind(|&at| !splits_word(bytes, at)).unwrap_or(at)
}

/// Widens the range of `count` bytes at `at` to whole words.
fn whole_words(bytes: &[u8], at: usize, count: usize) -> Range<usize> {
    let end = at + count;
    let word_end = (end..end + MAX_BOUNDARY_DISTANCE).find(|&end| !splits_word(bytes, end)).unwrap_or(end);
    word_start(bytes, at)..word_end
}

/// Picks a random phrase of `text`.
fn phrase<'a>(text: &'a [u8], random: &mut Random) -> &'a [u8] {
    let at = random.below(text.len());
    if text.is_empty() { text } else { &text[whole_words(text, at, random.length(text.len() - at))] }
}

/// Inserts a phrase before the word at `at`.
fn insert(mutant: &mut Mutant, at: usize, phrase: &[u8]) {
    let at = word_start(mutant.bytes(), at);
    replace_range(mutant, at..at, phrase);
}

/// Replaces with a phrase all the words that the `count` bytes at `at` touch.
fn replace(mutant: &mut Mutant, at: usize, count: usize, phrase: &[u8]) {
    let range = whole_words(mutant.bytes(), at, count);
    replace_range(mutant, range, phrase);
}

/// Replaces a range with a phrase, and adds a space wherever two words would run together.
fn replace_range(mutant: &mut Mutant, range: Range<usize>, phrase: &[u8]) {
    mutant.replace(range.start, range.len(), phrase);
    for boundary in [range.start + phrase.len(), range.start] {
        if splits_word(mutant.bytes(), boundary) {
            mutant.insert(boundary, b" ");
        }
    }
}

/// Splices from a word that both inputs have, up to another that both have or else to the end. Text
/// that follows a word in one input is likely to be valid after the same word in another.
fn splice_at_shared_word(
    mutant: &mut Mutant,
    at: usize,
    donor: &[u8],
    to_the_end: bool,
    random: &mut Random,
) {
    let bytes = &*mutant.bytes();
    let Some((first, offset)) = shared_word(bytes, at, donor, random.below(donor.len())) else { return };
    let rest = &donor[offset + first.len()..];
    let later = first.end + random.length((bytes.len() - first.end).max(1)) - 1;
    let last = if to_the_end { None } else { shared_word(bytes, later, rest, 0) };
    match last {
        Some((last, offset)) => {
            mutant.replace(first.end, last.start.saturating_sub(first.end), &rest[..offset])
        }
        None => mutant.replace(first.end, mutant.len() - first.end, rest),
    }
}

/// Finds a word at or soon after `at` that also occurs in `donor`. Returns its range in `bytes` and its
/// offset in `donor`. The search of the donor starts at `start`, and wraps around.
fn shared_word(bytes: &[u8], at: usize, donor: &[u8], start: usize) -> Option<(Range<usize>, usize)> {
    (at..bytes.len()).take(SHARED_WORD_OFFSETS).find_map(|at| {
        let word = whole_words(bytes, at, 1);
        let offset = memchr::memchr_iter(bytes[word.start], &donor[start..])
            .map(|offset| start + offset)
            .chain(memchr::memchr_iter(bytes[word.start], &donor[..start]))
            .take(SHARED_WORD_CANDIDATES)
            .find(|&offset| donor[offset..].starts_with(&bytes[word.clone()]))?;
        Some((word, offset))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_mutation_makes_a_word_that_neither_input_had(
            parent in "((one|two)[ ;(]){1,6}", donor in "((two|three)[ ;,]){1,6}", seed in any::<u64>(),
        ) {
            let random = &mut Random::new(seed);
            let donor = donor.as_bytes();
            for mutation in 0..3 {
                let mut buffer = [0; 200];
                let mut mutant = Mutant::new(&mut buffer, parent.as_bytes());
                let at = random.below(parent.len());
                match mutation {
                    0 => insert(&mut mutant, at, phrase(donor, random)),
                    1 => replace(&mut mutant, at, random.length(parent.len() - at), phrase(donor, random)),
                    _ => splice_at_shared_word(&mut mutant, at, donor, random.one_in(2), random),
                }
                for word in mutant.bytes().split(|&byte| !is_word_byte(byte)) {
                    prop_assert!([&b""[..], b"one", b"two", b"three"].contains(&word), "{}", word.escape_ascii());
                }
            }
        }
    }
}
