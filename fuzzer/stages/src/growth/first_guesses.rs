//! Patterns that need no search: what the target's regular expressions repeat, and nested brackets.
//!
//! A native target runs so many candidates that it comes upon such patterns by chance. One in Python does not.

use wayfuzz_core::mutate::Random;
use wayfuzz_core::pattern::{Pattern, part_of};
use wayfuzz_protocol::unit::RegexRepetition;

const BRACKETS: [&[u8; 2]; 4] = [b"()", b"[]", b"{}", b"<>"];
/// What follows a repetition, so that the match fails there and has to backtrack.
const ENDINGS: [&[u8]; 4] = [b"", b"\0", b"!", b"\n!"];
/// The most bytes of an input that go before a repetition, and after it.
const MOST_CONTEXT: usize = 24;

/// Each kind of bracket nested in itself, and left open.
pub fn nested_brackets() -> impl Iterator<Item = Pattern> {
    let both = |&[open, close]: &[u8; 2]| {
        [
            Pattern::new([&b""[..], &[open], b"", &[close]].map(part_of)),
            Pattern::new([&b""[..], &[open]].map(part_of)),
        ]
    };
    BRACKETS.into_iter().flat_map(both)
}

/// A repetition as the whole input.
pub fn alone(repetition: &RegexRepetition) -> Pattern {
    Pattern::new([&repetition.before[..], &repetition.unit, ENDINGS[1]].map(part_of))
}

/// A repetition at some place of an input, since the expression may be matched only against a part of one.
pub fn inside(repetition: &RegexRepetition, input: &[u8], random: &mut Random) -> Pattern {
    let (start, rest) = input.split_at(random.below(input.len().min(MOST_CONTEXT) + 1));
    let rest =
        if random.one_in(2) { &rest[rest.len().saturating_sub(random.below(MOST_CONTEXT))..] } else { &[] };
    let ending = ENDINGS[random.below(ENDINGS.len())];
    Pattern::new(
        [&[start, &repetition.before].concat(), &repetition.unit, &[ending, rest].concat()]
            .map(|it| part_of(it)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repetition_keeps_its_start_wherever_it_goes() {
        let repetition = RegexRepetition { before: b"'".into(), unit: b"ab".into() };
        assert_eq!(alone(&repetition).expand(2), b"'abab\0");
        let mut random = Random::new(1);
        for _ in 0..100 {
            let input = String::from_utf8(inside(&repetition, b"key=value;", &mut random).expand(2)).unwrap();
            assert!("key=value;".starts_with(input.split_once("'abab").unwrap().0), "{input}");
        }
    }
}
