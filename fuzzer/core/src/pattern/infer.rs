//! Guesses the patterns that a long input may be an expansion of, from the repetitions in it.

use super::{Mark, Part, Pattern, Symbol, part_of};

/// The length in symbols of the longest unit that is looked for.
const MAX_PERIOD: usize = 128;
/// The fewest copies of a unit that count as a repetition.
const MIN_ROUNDS: usize = 3;
/// The number of bytes that are read at each end of the input. The middle of a longer one is skipped.
const BYTES_AT_EACH_END: usize = 128 << 10;
/// The most repetitions of one input that are tried as units.
const MAX_REPETITIONS: usize = 4;

/// A stretch of symbols, `start..end`, that consists of whole copies of its first `period` symbols.
#[derive(Clone, Copy)]
struct Repetition {
    start: usize,
    end: usize,
    period: usize,
}

/// Returns patterns whose expansions resemble `input`. It returns none if the input repeats nothing.
pub fn infer(input: &[u8]) -> Vec<Pattern> {
    let head_end = BYTES_AT_EACH_END.min(input.len());
    let tail_start = input.len().saturating_sub(BYTES_AT_EACH_END).max(head_end);
    let input = [&input[..head_end], &input[tail_start..]].concat();
    let mut readings = vec![part_of(&input), with_counters(&input)];
    readings.dedup();
    readings.iter().flat_map(|symbols| patterns_of(symbols)).collect()
}

/// Replaces each decimal number with a counter. Numbers that differ from one round to the next would
/// otherwise hide the repetition.
fn with_counters(input: &[u8]) -> Part {
    let pieces = input.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    let symbol = |piece: &[u8]| match piece[0] {
        b'0'..=b'9' => Symbol::Mark(Mark::Decimal),
        byte => Symbol::Byte(byte),
    };
    pieces.map(symbol).collect()
}

/// Returns the longest repetitions that do not overlap, the longest first.
fn repetitions_in(symbols: &[Symbol]) -> Vec<Repetition> {
    let mut all = Vec::new();
    for period in 1..=MAX_PERIOD.min(symbols.len() / MIN_ROUNDS) {
        let mut start = 0;
        for at in 0..=symbols.len() - period {
            if symbols.get(at + period) != Some(&symbols[at]) {
                let rounds = (at - start) / period + 1;
                if rounds >= MIN_ROUNDS {
                    all.push(Repetition { start, end: start + rounds * period, period });
                }
                start = at + 1;
            }
        }
    }
    all.sort_by_key(|found| (std::cmp::Reverse(found.end - found.start - found.period), found.period));
    let mut chosen: Vec<Repetition> = Vec::new();
    for mut next in all {
        // Neighbouring repetitions may share a symbol or two. The shorter one drops whole rounds until
        // they do not.
        for other in &chosen {
            while next.start < next.end && (other.start..other.end).contains(&next.start) {
                next.start += next.period;
            }
            while next.start < next.end && (other.start..other.end).contains(&(next.end - 1)) {
                next.end -= next.period;
            }
        }
        let overlaps = chosen.iter().any(|other| next.start < other.end && other.start < next.end);
        if !overlaps && next.end >= next.start + MIN_ROUNDS * next.period {
            chosen.push(next);
        }
        if chosen.len() == MAX_REPETITIONS {
            break;
        }
    }
    chosen
}

/// Returns one pattern for each repetition as the only unit, and one for each pair as the two units.
/// The other repetitions are cut to one round.
fn patterns_of(symbols: &[Symbol]) -> Vec<Pattern> {
    let mut repetitions = repetitions_in(symbols);
    repetitions.sort_by_key(|repetition| repetition.start);
    let count = repetitions.len();
    let pairs = (0..count).flat_map(|first| (first..count).map(move |second| [first, second]));
    let with_units = |units: [usize; 2]| {
        let mut pattern = Pattern::default();
        let mut place = Pattern::PREFIX;
        let mut copied = 0;
        for (index, repetition) in repetitions.iter().enumerate() {
            pattern.part_mut(place).extend(&symbols[copied..repetition.start]);
            let one_round = &symbols[repetition.start..][..repetition.period];
            if units.contains(&index) {
                pattern.part_mut(place + 1).extend(one_round);
                place += 2;
            } else {
                pattern.part_mut(place).extend(one_round);
            }
            copied = repetition.end;
        }
        pattern.part_mut(place).extend(&symbols[copied..]);
        pattern
    };
    pairs.map(with_units).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn numbered_keys_become_a_counter() {
        let input = format!("{{{}}}", (5..300).map(|number| format!("k{number}=v,")).collect::<String>());
        assert!(infer(input.as_bytes()).iter().any(|pattern| pattern.expand(2) == b"{k0=v,k1=v,}"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_nested_input_gives_back_its_family(open in "[a-c]{1,4}", close in "[x-z]{1,4}", rounds in 20..90usize) {
            let input = format!("<{}|{}>", open.repeat(rounds), close.repeat(rounds));
            let fits = |pattern: &Pattern| {
                let text = String::from_utf8(pattern.expand(240)).unwrap();
                text.starts_with(&format!("<{}", open.repeat(50))) && text.ends_with(&format!("{}>", close.repeat(50)))
            };
            prop_assert!(infer(input.as_bytes()).iter().any(fits));
        }

        #[test]
        fn every_guess_grows(input in "[ab1]{0,200}") {
            prop_assert!(infer(input.as_bytes()).iter().all(Pattern::grows));
        }
    }
}
