//! Guesses the patterns of which a long input is an expansion, from what it repeats.

use super::{Mark, Part, Pattern, Symbol, part_of};

const LONGEST_PERIOD: usize = 128;
/// Of a longer input, this much is read at each end.
const LONGEST_HALF: usize = 128 << 10;
const RUNS_TRIED: usize = 4;

#[derive(Clone, Copy)]
struct Run {
    start: usize,
    period: usize,
    end: usize,
}

pub fn infer(input: &[u8]) -> Vec<Pattern> {
    let tail = input.len().saturating_sub(LONGEST_HALF).max(LONGEST_HALF).min(input.len());
    let input = [&input[..LONGEST_HALF.min(input.len())], &input[tail..]].concat();
    let mut readings = vec![part_of(&input), with_counters(&input)];
    readings.dedup();
    readings.iter().flat_map(|symbols| patterns_of(symbols)).collect()
}

/// Numbers differ from one round to the next, and would hide the repetition.
fn with_counters(input: &[u8]) -> Part {
    let pieces = input.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    pieces
        .map(
            |piece| {
                if piece[0].is_ascii_digit() { Symbol::Mark(Mark::Decimal) } else { Symbol::Byte(piece[0]) }
            },
        )
        .collect()
}

/// The longest repetitions that do not overlap, the longest first.
fn runs_in(symbols: &[Symbol]) -> Vec<Run> {
    let mut all = Vec::new();
    for period in 1..=LONGEST_PERIOD.min(symbols.len() / 3) {
        let mut start = 0;
        for at in 0..=symbols.len() - period {
            if symbols.get(at + period) != Some(&symbols[at]) {
                let rounds = (at - start) / period + 1;
                all.extend((rounds >= 3).then_some(Run { start, period, end: start + rounds * period }));
                start = at + 1;
            }
        }
    }
    all.sort_by_key(|run| (std::cmp::Reverse(run.end - run.start - run.period), run.period));
    let mut chosen: Vec<Run> = Vec::new();
    for run in all {
        // Neighbours may share a symbol or two, which the later one gives up round by round.
        let mut run = run;
        for other in &chosen {
            while run.start < run.end && (other.start..other.end).contains(&run.start) {
                run.start += run.period;
            }
            while run.start < run.end && (other.start..other.end).contains(&(run.end - 1)) {
                run.end -= run.period;
            }
        }
        let overlaps = chosen.iter().any(|other| run.start < other.end && other.start < run.end);
        chosen.extend((!overlaps && run.end >= run.start + 3 * run.period).then_some(run));
        if chosen.len() == RUNS_TRIED {
            break;
        }
    }
    chosen
}

/// Each run alone as the unit, and each pair. The other runs are cut to one round.
fn patterns_of(symbols: &[Symbol]) -> Vec<Pattern> {
    let mut runs = runs_in(symbols);
    runs.sort_by_key(|run| run.start);
    let pairs = (0..runs.len()).flat_map(|first| (first..runs.len()).map(move |second| [first, second]));
    let pattern = |units: [usize; 2]| {
        let (mut pattern, mut place, mut read) = (Pattern::default(), 0, 0);
        for (index, run) in runs.iter().enumerate() {
            pattern.0[place].extend(&symbols[read..run.start]);
            let step = usize::from(units.contains(&index));
            pattern.0[place + step].extend(&symbols[run.start..run.start + run.period]);
            (place, read) = (place + 2 * step, run.end);
        }
        pattern.0[place].extend(&symbols[read..]);
        pattern
    };
    pairs.map(pattern).collect()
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
        #![proptest_config(crate::seeded())]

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
