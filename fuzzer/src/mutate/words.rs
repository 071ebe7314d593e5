//! Changes that keep words whole. A word is a run of letters and digits, or any other byte alone.

use super::havoc::{any_byte, copy_in};
use super::{Material, Mutant, Random};
use std::ops::Range;

/// A longer run is data, and has no words to keep whole.
const REACH: usize = 32;

#[derive(Clone, Copy, Debug)]
pub enum Change {
    WordIn,
    WordOver,
    TokenForWord,
    QuoteIn,
    PhraseIn,
    PhraseOver,
    PhraseOut,
    PhraseAgain,
    Graft,
    GraftTail,
    Join,
}

use Change::*;

/// `at` is a byte of the mutant, and `gap` a place between two or at an end.
pub fn apply(
    change: Change,
    mutant: &mut Mutant,
    (at, gap): (usize, usize),
    random: &mut Random,
    material: &Material,
) {
    let (length, tokens) = (mutant.len(), material.tokens);
    let donor = random.pick(material.donors).map_or(&[][..], |donor| donor);
    match change {
        WordIn => insert(mutant, gap, tokens.word(random).unwrap_or_default()),
        WordOver => replace(mutant, at, 1, tokens.word(random).unwrap_or_default()),
        TokenForWord => replace(mutant, at, 1, tokens.pick(random).unwrap_or_default()),
        QuoteIn => insert(mutant, gap, phrase(tokens.literal(random).unwrap_or_default(), random)),
        PhraseIn => insert(mutant, if random.one_in(4) { length } else { gap }, phrase(donor, random)),
        PhraseOver => replace(mutant, at, random.length(length - at), phrase(donor, random)),
        PhraseOut => replace(mutant, at, random.length(length - at), &[]),
        PhraseAgain => {
            let place = around(mutant.bytes(), at, random.length(length - at));
            let to =
                if random.one_in(2) { start(mutant.bytes(), random.below(length + 1)) } else { place.end };
            copy_in(mutant, place.start, place.len(), to);
        }
        Graft => graft(mutant, at, donor, false, random),
        GraftTail => graft(mutant, at, donor, true, random),
        Join => {
            let (between, is_last) = ([any_byte(random.word(), mutant, material)], random.one_in(2));
            for part in [&between[..random.below(2)], donor] {
                mutant.insert(if is_last { mutant.len() } else { 0 }, part);
            }
        }
    }
}

pub fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn splits_word(bytes: &[u8], at: usize) -> bool {
    at > 0 && at < bytes.len() && is_in_word(bytes[at - 1]) && is_in_word(bytes[at])
}

pub fn start(bytes: &[u8], at: usize) -> usize {
    (at.saturating_sub(REACH)..=at).rfind(|&at| !splits_word(bytes, at)).unwrap_or(at)
}

/// The words that `count` bytes touch.
fn around(bytes: &[u8], at: usize, count: usize) -> Range<usize> {
    let end = at + count;
    start(bytes, at)..(end..end + REACH).find(|&end| !splits_word(bytes, end)).unwrap_or(end)
}

fn phrase<'a>(text: &'a [u8], random: &mut Random) -> &'a [u8] {
    let at = random.below(text.len());
    if text.is_empty() { text } else { &text[around(text, at, random.length(text.len() - at))] }
}

fn insert(mutant: &mut Mutant, at: usize, phrase: &[u8]) {
    let at = start(mutant.bytes(), at);
    put(mutant, at..at, phrase);
}

fn replace(mutant: &mut Mutant, at: usize, count: usize, phrase: &[u8]) {
    let place = around(mutant.bytes(), at, count);
    put(mutant, place, phrase);
}

/// With a space wherever two words would run together.
fn put(mutant: &mut Mutant, place: Range<usize>, phrase: &[u8]) {
    mutant.replace(place.start, place.len(), phrase);
    for seam in [place.start + phrase.len(), place.start] {
        if splits_word(mutant.bytes(), seam) {
            mutant.insert(seam, b" ");
        }
    }
}

/// What follows a word in one input may well follow it in another. So the donor's part is taken from
/// a word that both have, up to another that both have or else to the end.
fn graft(mutant: &mut Mutant, at: usize, donor: &[u8], to_the_end: bool, random: &mut Random) {
    let bytes = &*mutant.bytes();
    let shared_word = |at: usize, donor: &[u8], skipped: usize| {
        (at..bytes.len()).take(8).find_map(|at| {
            let word = around(bytes, at, 1);
            let starts =
                memchr::memchr_iter(bytes[word.start], &donor[skipped..]).map(|found| skipped + found);
            let mut starts = starts.chain(memchr::memchr_iter(bytes[word.start], &donor[..skipped])).take(16);
            let found = starts.find(|&found| donor[found..].starts_with(&bytes[word.clone()]))?;
            Some((word, found))
        })
    };
    let Some((first, found)) = shared_word(at, donor, random.below(donor.len())) else { return };
    let rest = &donor[found + first.len()..];
    let later = first.end + random.length((bytes.len() - first.end).max(1)) - 1;
    let last = if to_the_end { None } else { shared_word(later, rest, 0) };
    let (end, taken) =
        last.map_or((bytes.len(), rest.len()), |(last, found)| (last.start.max(first.end), found));
    mutant.replace(first.end, end - first.end, &rest[..taken]);
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_change_makes_a_word_that_neither_input_had(
            parent in "((one|two)[ ;(]){1,6}", donor in "((two|three)[ ;,]){1,6}", seed in any::<u64>(),
        ) {
            let (random, donor) = (&mut Random::new(seed), donor.as_bytes());
            for change in 0..3 {
                let mut room = [0; 200];
                let (mut mutant, at) = (Mutant::new(&mut room, parent.as_bytes()), random.below(parent.len()));
                match change {
                    0 => insert(&mut mutant, at, phrase(donor, random)),
                    1 => replace(&mut mutant, at, random.length(parent.len() - at), phrase(donor, random)),
                    _ => graft(&mut mutant, at, donor, random.one_in(2), random),
                }
                for word in mutant.bytes().split(|&byte| !is_in_word(byte)) {
                    prop_assert!([&b""[..], b"one", b"two", b"three"].contains(&word), "{}", word.escape_ascii());
                }
            }
        }
    }
}
