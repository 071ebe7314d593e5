//! Makes the inputs of a pattern, and says how long they are.
//!
//! An expansion is written from its end to its start. A length is then known when its field is reached, however
//! many bytes the lengths inside it take.

use super::mark::{Blocks, Checksum, Mark, Number};
use super::parts::{Pattern, Symbol, is_unit, part_of};
use std::ops::Range;

/// The size limit in bytes of an expansion that a user asks for, so that a typing mistake does not
/// fill the memory.
pub const MAX_EXPANSION: usize = 1 << 30;

/// The values that the counter has in the copies of the part at a place.
fn counters(place: usize, rounds: usize) -> Range<usize> {
    if is_unit(place) { 0..rounds } else { rounds..rounds + 1 }
}

impl Pattern {
    /// Returns the input that has `rounds` copies of each unit.
    pub fn expand(&self, rounds: usize) -> Vec<u8> {
        let mut writer = Writer { rounds, ..Writer::default() };
        for (place, part) in self.parts().rev() {
            let copies = counters(place, rounds);
            if let Some(bytes) = part.iter().rev().map(Symbol::byte).collect::<Option<Vec<u8>>>() {
                writer.reversed.extend(bytes.repeat(copies.len()));
            } else {
                copies.rev().for_each(|counter| writer.write_part(part, counter));
            }
        }
        writer.reversed.reverse();
        writer.reversed
    }

    /// Returns the longest input of at most `bytes`, or the one of one round if none fits.
    pub fn expand_to(&self, bytes: usize) -> Vec<u8> {
        self.expand(self.rounds_in(bytes))
    }

    /// Returns the pattern with literal bytes in place of its counters. They are the bytes that each
    /// counter has in `expand(rounds)`, and for a unit in its second copy. Lengths and checksums stay.
    pub fn without_counters(&self, rounds: usize) -> Pattern {
        let freeze = |place: usize, part: &[Symbol], index: usize| match part[index] {
            Symbol::Mark(Mark::Number(Number { span: None, .. }) | Mark::Lengthen | Mark::Bits(_)) => {
                let mut writer = Writer { rounds, ..Writer::default() };
                writer.write_symbol(part, index, if is_unit(place) { 1 } else { rounds });
                writer.reversed.reverse();
                part_of(&writer.reversed)
            }
            other => vec![other],
        };
        let parts = self.places().iter().enumerate();
        Pattern::new(
            parts.map(|(place, part)| (0..part.len()).flat_map(|at| freeze(place, part, at)).collect()),
        )
    }

    /// Returns the length of `expand(rounds)`. Only a pattern with a length whose own width varies is expanded for that.
    pub fn bytes_at(&self, rounds: usize) -> usize {
        let mut length = 0;
        for (place, part) in self.parts() {
            let counters = counters(place, rounds);
            let copies = counters.len() as u128;
            for (index, symbol) in part.iter().enumerate() {
                length += match *symbol {
                    Symbol::Byte(_) => copies,
                    Symbol::Mark(Mark::Number(number)) => match number.encoding.fixed_width() {
                        Some(width) => copies * width as u128,
                        None if number.span.is_some() => return self.expand(rounds).len(),
                        None => total_width(number, &counters, rounds),
                    },
                    Symbol::Mark(Mark::Lengthen) if byte_before(part, index).is_some() => {
                        (counters.start as u128 + counters.end as u128).saturating_sub(1) * copies / 2
                    }
                    Symbol::Mark(Mark::Bits(blocks)) => {
                        copies * u128::from(bits_in(rounds)) * blocks.both()[0].len() as u128
                    }
                    Symbol::Mark(Mark::Checksum(checksum)) => copies * u128::from(checksum.width),
                    Symbol::Mark(Mark::Lengthen | Mark::Start(_) | Mark::End(_)) => 0,
                };
            }
        }
        length.try_into().unwrap_or(usize::MAX)
    }

    /// Returns the most rounds whose expansion fits in `bytes`, or 1 if even one round does not fit.
    pub fn rounds_in(&self, bytes: usize) -> usize {
        let mut fits = 1;
        let mut too_many = 2;
        while too_many <= bytes && self.bytes_at(too_many) <= bytes {
            fits = too_many;
            too_many *= 2;
        }
        while too_many - fits > 1 {
            let middle = fits.midpoint(too_many);
            if self.bytes_at(middle) <= bytes {
                fits = middle;
            } else {
                too_many = middle;
            }
        }
        fits
    }
}

/// Counts the bytes that a number takes in all the copies of its part, in an encoding with no fixed width.
fn total_width(number: Number, counters: &Range<usize>, rounds: usize) -> u128 {
    let copies = counters.len() as i128;
    let last = counters.end.saturating_sub(1);
    let highest = number.at(counters.start, rounds).max(number.at(last, rounds));
    let step = i128::from(number.per_round).abs();
    let copies_of_at_least =
        |least: i128| (highest - least).checked_div(step).map_or(copies, |more| more + 1);
    let reached = number.encoding.widens_at().map(i128::from).take_while(|&least| least <= highest);
    (copies + reached.map(|least| copies_of_at_least(least).min(copies)).sum::<i128>()) as u128
}

/// The number of blocks of a [`Mark::Bits`].
fn bits_in(rounds: usize) -> u32 {
    rounds.max(1).ilog2() + 1
}

/// Returns the symbol before `index`, if it is a literal byte.
fn byte_before(part: &[Symbol], index: usize) -> Option<u8> {
    part[..index].last()?.byte()
}

/// What has been written of one span. Each position is a count of the bytes that come after it.
#[derive(Clone, Default)]
struct Span {
    /// The ends that no length has paired with, the nearest last. The farthest is never used up.
    ends: Vec<usize>,
    /// The three things that a checksum needs. Once all are known it is written, and they are forgotten.
    start: Option<usize>,
    end: Option<usize>,
    checksum: Option<(usize, Checksum)>,
}

/// An expansion that is being written, from its end.
#[derive(Default)]
struct Writer {
    rounds: usize,
    reversed: Vec<u8>,
    spans: Vec<Span>,
}

impl Writer {
    fn write_part(&mut self, part: &[Symbol], counter: usize) {
        (0..part.len()).rev().for_each(|index| self.write_symbol(part, index, counter));
    }

    #[inline]
    fn write_symbol(&mut self, part: &[Symbol], index: usize, counter: usize) {
        let here = self.reversed.len();
        match part[index] {
            Symbol::Byte(byte) => self.reversed.push(byte),
            Symbol::Mark(Mark::Number(number)) => {
                let length = number.span.map_or(0, |span| here - self.take_end(span));
                let value = number.at(counter, self.rounds) + length as i128;
                let value = if number.encoding.fixed_width().is_some() {
                    value
                } else {
                    value.clamp(0, u64::MAX.into())
                };
                number.encoding.write_reversed(value as u64, &mut self.reversed);
            }
            Symbol::Mark(Mark::Lengthen) => {
                if let Some(byte) = byte_before(part, index) {
                    self.reversed.resize(here + counter, byte);
                }
            }
            Symbol::Mark(Mark::Bits(blocks)) => self.write_bits(&blocks, counter),
            Symbol::Mark(Mark::Checksum(checksum)) => {
                self.reversed.resize(here + usize::from(checksum.width), 0);
                self.span(checksum.span).checksum = Some((here, checksum));
                self.mend_checksum(checksum.span);
            }
            Symbol::Mark(Mark::Start(span)) => {
                self.span(span).start = Some(here);
                self.mend_checksum(span);
            }
            Symbol::Mark(Mark::End(span)) => {
                self.span(span).ends.push(here);
                self.span(span).end = Some(here);
                self.mend_checksum(span);
            }
        }
    }

    fn write_bits(&mut self, blocks: &Blocks, counter: usize) {
        for bit in (0..bits_in(self.rounds)).rev() {
            self.reversed.extend(blocks.both()[counter >> bit & 1].iter().rev());
        }
    }

    fn span(&mut self, span: u8) -> &mut Span {
        let span = usize::from(span);
        self.spans.resize(self.spans.len().max(span + 1), Span::default());
        &mut self.spans[span]
    }

    /// The position of the end that pairs with a length.
    fn take_end(&mut self, span: u8) -> usize {
        let ends = &mut self.span(span).ends;
        if ends.len() > 1 { ends.pop() } else { ends.last().copied() }.unwrap_or(0)
    }

    fn mend_checksum(&mut self, span: u8) {
        let span = self.span(span);
        let (Some(start), Some(end), Some((at, checksum))) = (span.start, span.end, span.checksum) else {
            return;
        };
        (span.start, span.end, span.checksum) = (None, None, None);
        let sum = checksum.algorithm.of(self.reversed[end.min(start)..start].iter().rev());
        let mut field = checksum.encoding().bytes_of(sum.into());
        field.reverse();
        self.reversed[at..at + field.len()].copy_from_slice(&field);
    }
}

#[cfg(test)]
mod tests {
    use super::super::encoding::Encoding::*;
    use super::super::mark::Algorithm;
    use super::*;
    use crate::testing::any_pattern;
    use proptest::prelude::*;

    fn with(bytes: &[u8], mark: Mark) -> Vec<Symbol> {
        [part_of(bytes), vec![Symbol::Mark(mark)]].concat()
    }

    #[test]
    fn units_repeat_count_and_lengthen() {
        let pattern = Pattern::new([
            part_of(b"<"),
            with(b" k", Mark::Number(Number::counter(Decimal))),
            with(b"=", Mark::Number(Number::counter(Letters))),
            with(b"a`", Mark::Lengthen),
            part_of(b">"),
        ]);
        assert_eq!(pattern.expand(3), b"< k0 k1 k2=da`a``a```>");
        assert_eq!(pattern.without_counters(3).expand(2), b"< k1 k1=da``a``>");
    }

    #[test]
    fn nested_lengths_count_the_digits_of_the_lengths_inside_them() {
        let open = [vec![Number::length(Decimal, 0).plus(-1).into()], part_of(b":")].concat();
        let close = [vec![Symbol::Mark(Mark::End(0))], part_of(b",")].concat();
        let pattern = Pattern::new([Vec::new(), open, part_of(b"hello"), close, part_of(b"rest")]);
        assert_eq!(pattern.expand(4), b"15:11:8:5:hello,,,,rest");
    }

    #[test]
    fn a_checksum_covers_the_checksums_and_lengths_inside_its_span() {
        let sum = |span| {
            Mark::Checksum(Checksum { algorithm: Algorithm::Sum, width: 1, is_big_endian: true, span })
        };
        let record =
            [Mark::Start(1), Mark::Number(Number::counter(BigEndian(1)).plus(1)), Mark::End(1), sum(1)];
        let header = [sum(0), Mark::Start(0), Mark::Number(Number::length(BigEndian(1), 2))];
        let parts = [&header[..], &record, &[Mark::End(0)]];
        let pattern = Pattern::new(parts.map(|marks| marks.iter().copied().map(Symbol::Mark).collect()));
        assert_eq!(pattern.expand(2), [10, 4, 1, 1, 2, 2]);
    }

    #[test]
    fn keys_of_blocks_are_distinct_and_equally_long() {
        let key =
            [vec![Symbol::Mark(Mark::Bits(Blocks::new(b"ab", b"bA").unwrap()))], part_of(b"&")].concat();
        assert_eq!(Pattern::new([Vec::new(), key]).expand(3), b"abab&bAab&abbA&");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_length_is_known_without_expanding(pattern in any_pattern(), rounds in 0..1200usize) {
            prop_assert_eq!(pattern.bytes_at(rounds), pattern.expand(rounds).len());
        }

        #[test]
        fn one_more_round_would_not_fit(pattern in any_pattern(), bytes in 0..30_000usize) {
            let rounds = pattern.rounds_in(bytes);
            prop_assert!((rounds == 1 || pattern.bytes_at(rounds) <= bytes) && pattern.bytes_at(rounds + 1) > bytes);
        }
    }
}
