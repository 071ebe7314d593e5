//! The type of a pattern, and how it expands.

use serde::{Deserialize, Serialize};

/// The size limit in bytes of an expansion that a user asks for, so that a typing mistake does not
/// fill the memory.
pub const MAX_EXPANSION: usize = 1 << 30;

/// The base of the numbers that [`Mark::Letters`] writes.
const LETTERS: usize = 26;

/// A counter in a pattern, which makes the copies of a unit differ.
///
/// Inside a unit its value is the number of the round, counted from 0. Outside one its value is `n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    /// The value in decimal digits.
    Decimal,
    /// The value plus one in decimal digits, so that each copy of a unit can refer to its neighbour.
    DecimalNext,
    /// The number of rounds that are left, `n` minus the value, in decimal digits.
    DecimalDown,
    /// The value in base 26 with letters for digits: `a` to `z`, then `ba`, `bb` and so on.
    Letters,
    /// The value as a big-endian 16-bit integer.
    BigEndian16,
    /// The value as a little-endian 16-bit integer.
    LittleEndian16,
    /// As many more copies of the preceding byte as the value. It is empty if no byte precedes it.
    Lengthen,
}

/// One element of a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// A literal byte.
    Byte(u8),
    /// A counter.
    Mark(Mark),
}

/// One of the five parts of a pattern.
pub type Part = Vec<Symbol>;

/// A family of inputs, `P + U × n + M + V × n + S`, with one member for each number of rounds `n`.
///
/// The index of a part, from [`Pattern::PREFIX`] to [`Pattern::SUFFIX`], is called its place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pattern(
    /// The five parts, in order. Any of them may be empty.
    pub [Part; 5],
);

/// Returns a part that consists of these literal bytes.
pub fn part_of(bytes: &[u8]) -> Part {
    bytes.iter().copied().map(Symbol::Byte).collect()
}

/// Returns whether the part at `place` is repeated.
pub fn is_unit(place: usize) -> bool {
    Pattern::UNITS.contains(&place)
}

impl Pattern {
    /// The place of the part that comes once, at the start.
    pub const PREFIX: usize = 0;
    /// The place of the first repeated part.
    pub const FIRST_UNIT: usize = 1;
    /// The place of the part that comes once, between the units.
    pub const MIDDLE: usize = 2;
    /// The place of the second repeated part.
    pub const SECOND_UNIT: usize = 3;
    /// The place of the part that comes once, at the end.
    pub const SUFFIX: usize = 4;
    /// The places of the parts that are repeated.
    pub const UNITS: [usize; 2] = [Pattern::FIRST_UNIT, Pattern::SECOND_UNIT];

    /// Returns the part at `place`.
    pub fn part(&self, place: usize) -> &[Symbol] {
        &self.0[place]
    }

    /// Returns the part at `place`, to change it.
    pub fn part_mut(&mut self, place: usize) -> &mut Part {
        &mut self.0[place]
    }

    /// Returns each part that is not empty, with its place.
    pub fn parts(&self) -> impl Iterator<Item = (usize, &[Symbol])> {
        self.0.iter().map(Vec::as_slice).enumerate().filter(|(_, part)| !part.is_empty())
    }

    /// Returns the parts before `place`, joined, with one copy of any unit.
    pub(super) fn before(&self, place: usize) -> Part {
        self.0[..place].concat()
    }

    /// Returns the parts after `place`, joined, with one copy of any unit.
    pub(super) fn after(&self, place: usize) -> Part {
        self.0[place + 1..].concat()
    }

    /// Returns all the parts, joined, with one copy of each unit.
    pub(super) fn joined(&self) -> Part {
        self.0.concat()
    }

    /// Returns the size of the pattern itself, in symbols. A counter counts as two, so that a literal
    /// byte is preferred wherever one will do: it is easier to read, and costs the target more per byte.
    pub fn symbols(&self) -> usize {
        let size = |symbol: &Symbol| if matches!(symbol, Symbol::Mark(_)) { 2 } else { 1 };
        self.parts().flat_map(|(_, part)| part).map(size).sum()
    }

    /// Returns whether the expansion gets longer with each round.
    pub fn grows(&self) -> bool {
        let mut repeated = Pattern::UNITS.iter().flat_map(|&place| self.part(place));
        repeated.any(|&symbol| symbol != Symbol::Mark(Mark::Lengthen))
    }

    /// Returns the input that has `rounds` copies of each unit.
    pub fn expand(&self, rounds: usize) -> Vec<u8> {
        let mut input = Vec::new();
        for (place, part) in self.parts() {
            let counters = if is_unit(place) { 0..rounds } else { rounds..rounds + 1 };
            for counter in counters {
                write_part(part, counter, rounds, &mut input);
            }
        }
        input
    }

    /// Returns the pattern with literal bytes in place of its counters. They are the bytes that each
    /// counter has in `expand(rounds)`, and for a unit in its second copy.
    pub fn without_counters(&self, rounds: usize) -> Pattern {
        Pattern(std::array::from_fn(|place| {
            let mut bytes = Vec::new();
            write_part(self.part(place), if is_unit(place) { 1 } else { rounds }, rounds, &mut bytes);
            part_of(&bytes)
        }))
    }

    /// Returns the length of `expand(rounds)`, without expanding.
    pub fn bytes_at(&self, rounds: usize) -> usize {
        let n = rounds as u128;
        let mut length = 0;
        for (place, part) in self.parts() {
            // The counter takes the values in `first..end`, one for each copy of the part.
            let first = if is_unit(place) { 0 } else { n };
            let end = if is_unit(place) { n } else { n + 1 };
            let copies = end - first;
            for (index, symbol) in part.iter().enumerate() {
                length += match symbol {
                    Symbol::Byte(_) => copies,
                    Symbol::Mark(Mark::BigEndian16 | Mark::LittleEndian16) => 2 * copies,
                    Symbol::Mark(Mark::Decimal) => total_digits(first, end, 10),
                    Symbol::Mark(Mark::DecimalNext) => total_digits(first + 1, end + 1, 10),
                    Symbol::Mark(Mark::DecimalDown) => total_digits(n + 1 - end, n + 1 - first, 10),
                    Symbol::Mark(Mark::Letters) => total_digits(first, end, LETTERS as u128),
                    Symbol::Mark(Mark::Lengthen) if byte_before(part, index).is_none() => 0,
                    Symbol::Mark(Mark::Lengthen) => (first + end).saturating_sub(1) * copies / 2,
                };
            }
        }
        length.try_into().unwrap_or(usize::MAX)
    }

    /// Returns the most rounds whose expansion fits in `bytes`, or 1 if even one round does not fit.
    pub fn rounds_in(&self, bytes: usize) -> usize {
        let mut fits = 1;
        let mut too_many = bytes + 2;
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

/// Counts the digits of all the numbers in `first..end`.
fn total_digits(first: u128, end: u128, base: u128) -> u128 {
    let powers =
        std::iter::successors(Some(base), |power| Some(power * base)).take_while(|&power| power < end);
    end - first + powers.map(|power| end - power.max(first)).sum::<u128>()
}

/// Returns the symbol before `index`, if it is a literal byte.
fn byte_before(part: &[Symbol], index: usize) -> Option<u8> {
    if let Some(&Symbol::Byte(byte)) = part[..index].last() { Some(byte) } else { None }
}

/// Appends one copy of `part` to `input`, with `counter` as the value of its counters.
fn write_part(part: &[Symbol], counter: usize, rounds: usize, input: &mut Vec<u8>) {
    let decimal =
        |number: usize, input: &mut Vec<u8>| input.extend(itoa::Buffer::new().format(number).bytes());
    for (index, symbol) in part.iter().enumerate() {
        match *symbol {
            Symbol::Byte(byte) => input.push(byte),
            Symbol::Mark(Mark::Decimal) => decimal(counter, input),
            Symbol::Mark(Mark::DecimalNext) => decimal(counter + 1, input),
            Symbol::Mark(Mark::DecimalDown) => decimal(rounds - counter, input),
            Symbol::Mark(Mark::Letters) => {
                let exponents = (0..=counter.max(1).ilog(LETTERS)).rev();
                input.extend(
                    exponents.map(|exponent| b'a' + (counter / LETTERS.pow(exponent) % LETTERS) as u8),
                );
            }
            Symbol::Mark(Mark::BigEndian16) => input.extend((counter as u16).to_be_bytes()),
            Symbol::Mark(Mark::LittleEndian16) => input.extend((counter as u16).to_le_bytes()),
            Symbol::Mark(Mark::Lengthen) => {
                if let Some(byte) = byte_before(part, index) {
                    input.resize(input.len() + counter, byte);
                }
            }
        }
    }
}

/// The tests, with a strategy that other modules' tests share.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::any_pattern;
    use proptest::prelude::*;

    #[test]
    fn units_repeat_count_and_lengthen() {
        let mark = |bytes: &[u8], mark| [part_of(bytes), vec![Symbol::Mark(mark)]].concat();
        let parts = [
            part_of(b"<"),
            mark(b" k", Mark::Decimal),
            mark(b"=", Mark::Letters),
            mark(b"a`", Mark::Lengthen),
            part_of(b">"),
        ];
        assert_eq!(Pattern(parts.clone()).expand(3), b"< k0 k1 k2=da`a``a```>");
        assert_eq!(Pattern(parts).without_counters(3).expand(2), b"< k1 k1=da``a``>");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_length_is_known_without_expanding(pattern in any_pattern(), rounds in 0..1200usize) {
            prop_assert_eq!(pattern.bytes_at(rounds), pattern.expand(rounds).len());
        }

        #[test]
        fn one_more_round_would_not_fit(pattern in any_pattern(), bytes in 0..100_000usize) {
            let rounds = pattern.rounds_in(bytes);
            prop_assert!((rounds == 1 || pattern.bytes_at(rounds) <= bytes) && pattern.bytes_at(rounds + 1) > bytes);
        }
    }
}
