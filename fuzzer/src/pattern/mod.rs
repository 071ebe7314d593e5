//! A pattern is a family of inputs, `P U×n M V×n S`: a prefix, a unit, a middle, a second unit and a suffix.

mod infer;
mod notation;
mod pairs;
mod vary;

pub use infer::infer;
pub use pairs::pairings;
pub use vary::{Stock, derive, vary};

use serde::{Deserialize, Serialize};

/// The most that an expansion may have, so that a typing mistake does not fill the memory.
pub const MAX_EXPANSION: usize = 1 << 30;

/// Stands for the round's number within a unit, counted from 0, and for `n` outside one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    Decimal,
    /// The number after it, so that a unit can refer to the one before.
    DecimalNext,
    /// The rounds that are left.
    DecimalDown,
    /// `a` to `z`, then `ba` and on.
    Letters,
    BigEndian16,
    LittleEndian16,
    /// The byte before the mark, that many times more.
    Lengthen,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Byte(u8),
    Mark(Mark),
}

pub type Part = Vec<Symbol>;

/// The parts at odd places are the units.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "notation::Stored", try_from = "notation::Stored")]
pub struct Pattern(pub [Part; 5]);

pub fn part_of(bytes: &[u8]) -> Part {
    bytes.iter().copied().map(Symbol::Byte).collect()
}

pub fn is_unit(place: usize) -> bool {
    place % 2 == 1
}

impl Pattern {
    /// A mark counts twice, since a byte that will do in its place is plainer and costs more for its size.
    pub fn symbols(&self) -> usize {
        self.0.iter().flatten().map(|symbol| 1 + usize::from(matches!(symbol, Symbol::Mark(_)))).sum()
    }

    /// Whether its expansions get longer with each round.
    pub fn grows(&self) -> bool {
        [1, 3].iter().flat_map(|&place| &self.0[place]).any(|&symbol| symbol != Symbol::Mark(Mark::Lengthen))
    }

    pub fn expand(&self, rounds: usize) -> Vec<u8> {
        let mut input = Vec::new();
        for (place, part) in self.0.iter().enumerate().filter(|(_, part)| !part.is_empty()) {
            let numbers = if is_unit(place) { 0..rounds } else { rounds..rounds + 1 };
            numbers.for_each(|number| write(part, number, rounds, &mut input));
        }
        input
    }

    /// With each mark replaced by the bytes that it has in the second of so many rounds.
    pub fn frozen(&self, rounds: usize) -> Pattern {
        Pattern(std::array::from_fn(|place| {
            let mut bytes = Vec::new();
            write(&self.0[place], if is_unit(place) { 1 } else { rounds }, rounds, &mut bytes);
            part_of(&bytes)
        }))
    }

    /// The length of `expand(rounds)`.
    pub fn bytes_at(&self, rounds: usize) -> usize {
        let n = rounds as u128;
        let of_part = |(place, part): (usize, &Part)| -> u128 {
            let (first, end) = if is_unit(place) { (0, n) } else { (n, n + 1) };
            let of_symbol = |(index, symbol): (usize, &Symbol)| match symbol {
                Symbol::Byte(_) => end - first,
                Symbol::Mark(Mark::BigEndian16 | Mark::LittleEndian16) => 2 * (end - first),
                Symbol::Mark(Mark::Decimal) => digits(first, end, 10),
                Symbol::Mark(Mark::DecimalNext) => digits(first + 1, end + 1, 10),
                Symbol::Mark(Mark::DecimalDown) => digits(n + 1 - end, n + 1 - first, 10),
                Symbol::Mark(Mark::Letters) => digits(first, end, 26),
                Symbol::Mark(Mark::Lengthen) => {
                    lengthened(part, index).map_or(0, |_| (first + end).saturating_sub(1) * (end - first) / 2)
                }
            };
            part.iter().enumerate().map(of_symbol).sum()
        };
        self.0.iter().enumerate().map(of_part).sum::<u128>().try_into().unwrap_or(usize::MAX)
    }

    /// The most rounds that fit in so many bytes, and at least one.
    pub fn rounds_in(&self, bytes: usize) -> usize {
        let (mut fits, mut too_many) = (1, bytes + 2);
        while too_many - fits > 1 {
            let middle = fits.midpoint(too_many);
            *(if self.bytes_at(middle) <= bytes { &mut fits } else { &mut too_many }) = middle;
        }
        fits
    }
}

/// The digits of all the numbers from `first` up to `end`.
fn digits(first: u128, end: u128, base: u128) -> u128 {
    let powers =
        std::iter::successors(Some(base), |power| Some(power * base)).take_while(|&power| power < end);
    end - first + powers.map(|power| end - power.max(first)).sum::<u128>()
}

fn lengthened(part: &[Symbol], mark: usize) -> Option<u8> {
    if let Some(&Symbol::Byte(byte)) = part[..mark].last() { Some(byte) } else { None }
}

fn write(part: &[Symbol], number: usize, rounds: usize, input: &mut Vec<u8>) {
    let decimal =
        |number: usize, input: &mut Vec<u8>| input.extend(itoa::Buffer::new().format(number).bytes());
    for (index, symbol) in part.iter().enumerate() {
        match *symbol {
            Symbol::Byte(byte) => input.push(byte),
            Symbol::Mark(Mark::Decimal) => decimal(number, input),
            Symbol::Mark(Mark::DecimalNext) => decimal(number + 1, input),
            Symbol::Mark(Mark::DecimalDown) => decimal(rounds - number, input),
            Symbol::Mark(Mark::Letters) => {
                let places = (0..=number.max(1).ilog(26)).rev();
                input.extend(places.map(|place| b'a' + (number / 26usize.pow(place) % 26) as u8));
            }
            Symbol::Mark(Mark::BigEndian16) => input.extend((number as u16).to_be_bytes()),
            Symbol::Mark(Mark::LittleEndian16) => input.extend((number as u16).to_le_bytes()),
            Symbol::Mark(Mark::Lengthen) => {
                lengthened(part, index).into_iter().for_each(|byte| input.resize(input.len() + number, byte))
            }
        }
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use proptest::prelude::*;

    pub fn any_pattern() -> impl Strategy<Value = Pattern> {
        let symbol = prop_oneof![
            3 => any::<u8>().prop_map(Symbol::Byte),
            1 => proptest::sample::select(&vary::MARKS[..]).prop_map(Symbol::Mark),
        ];
        proptest::array::uniform5(proptest::collection::vec(symbol, 0..6))
            .prop_map(Pattern)
            .prop_filter("", Pattern::grows)
    }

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
        assert_eq!(Pattern(parts).frozen(3).expand(2), b"< k1 k1=da``a``>");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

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
