//! The type of a pattern, and its parts.

use super::mark::{Mark, Number};

/// One element of a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// A literal byte.
    Byte(u8),
    /// Bytes that are worked out in each expansion.
    Mark(Mark),
}

impl Symbol {
    /// The byte, if it is a literal one.
    pub fn byte(&self) -> Option<u8> {
        if let Symbol::Byte(byte) = *self { Some(byte) } else { None }
    }

    /// The number, if it is one.
    pub fn number(&self) -> Option<Number> {
        if let Symbol::Mark(Mark::Number(number)) = *self { Some(number) } else { None }
    }
}

impl From<Number> for Symbol {
    fn from(number: Number) -> Symbol {
        Symbol::Mark(Mark::Number(number))
    }
}

/// One of the parts of a pattern.
pub type Part = Vec<Symbol>;

/// A family of inputs, `P + U × n + M + V × n + … + S`, with one member for each number of rounds `n`.
///
/// The index of a part is called its place. The units are at the odd places, and a part that comes once is on each
/// side of each. Any part may be empty, and there are places for at least two units.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pattern(Vec<Part>);

/// Returns a part that consists of these literal bytes.
pub fn part_of(bytes: &[u8]) -> Part {
    bytes.iter().copied().map(Symbol::Byte).collect()
}

/// Returns whether the part at `place` is repeated.
pub fn is_unit(place: usize) -> bool {
    place % 2 == 1
}

impl Default for Pattern {
    fn default() -> Pattern {
        Pattern::new([])
    }
}

impl Pattern {
    /// The place of the part that comes once, at the start.
    pub const PREFIX: usize = 0;
    /// The place of the first repeated part.
    pub const FIRST_UNIT: usize = 1;
    /// The place of the part that comes once, between the first two units.
    pub const MIDDLE: usize = 2;
    /// The place of the second repeated part.
    pub const SECOND_UNIT: usize = 3;
    /// The place of the part that comes once after that. In a pattern of two units it is the last.
    pub const SUFFIX: usize = 4;
    /// The number of places in a pattern of two units.
    pub const FEWEST_PLACES: usize = Pattern::SUFFIX + 1;

    /// Makes a pattern of its parts, in the order of their places. Those that are left out at the end are empty.
    pub fn new(parts: impl IntoIterator<Item = Part>) -> Pattern {
        let mut parts = Vec::from_iter(parts);
        parts.resize((parts.len() | 1).max(Pattern::FEWEST_PLACES), Part::new());
        Pattern(parts)
    }

    /// Returns the part at each place, also the empty ones.
    pub fn places(&self) -> &[Part] {
        &self.0
    }

    /// Returns the part at `place`.
    pub fn part(&self, place: usize) -> &[Symbol] {
        &self.0[place]
    }

    /// Returns the part at `place`, to change it.
    pub fn part_mut(&mut self, place: usize) -> &mut Part {
        &mut self.0[place]
    }

    /// Returns each part that is not empty, with its place.
    pub fn parts(&self) -> impl DoubleEndedIterator<Item = (usize, &[Symbol])> {
        self.0.iter().map(Vec::as_slice).enumerate().filter(|(_, part)| !part.is_empty())
    }

    /// Returns each unit that is not empty, with its place.
    pub fn units(&self) -> impl Iterator<Item = (usize, &[Symbol])> {
        self.parts().filter(|&(place, _)| is_unit(place))
    }

    /// Returns the symbols of all the parts, in order.
    pub fn all_symbols(&self) -> impl Iterator<Item = &Symbol> {
        self.0.iter().flatten()
    }

    /// Returns a copy in which each symbol is what a function makes of it and its part's place.
    pub fn map(&self, mut change: impl FnMut(usize, Symbol) -> Symbol) -> Pattern {
        let parts = self.0.iter().enumerate();
        Pattern(
            parts.map(|(place, part)| part.iter().map(|&symbol| change(place, symbol)).collect()).collect(),
        )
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

    /// Returns the pattern in which a slice of a part that comes once is a unit too.
    pub(super) fn with_unit(&self, place: usize, slice: std::ops::Range<usize>) -> Pattern {
        let part = self.part(place);
        let split = [&part[..slice.start], &part[slice.clone()], &part[slice.end..]].map(<[Symbol]>::to_vec);
        Pattern::new([&self.0[..place], &split, &self.0[place + 1..]].concat()).tidy()
    }

    /// Returns a pattern with the same symbols in the same order, in which no empty unit comes before a full one.
    pub fn tidy(self) -> Pattern {
        let mut parts = vec![Part::new()];
        for (place, part) in self.0.into_iter().enumerate() {
            if is_unit(place) && !part.is_empty() {
                parts.extend([part, Part::new()]);
            } else if let Some(last) = parts.last_mut() {
                last.extend(part);
            }
        }
        Pattern::new(parts)
    }

    /// Returns the size of the pattern itself, in symbols. A mark counts as two, so that a literal
    /// byte is preferred wherever one will do: it is easier to read, and costs the target more per byte.
    pub fn symbols(&self) -> usize {
        self.all_symbols().map(|symbol| if symbol.byte().is_some() { 1 } else { 2 }).sum()
    }

    /// Returns whether the expansion gets longer with each round.
    pub fn grows(&self) -> bool {
        let may_be_empty =
            |symbol: &Symbol| matches!(symbol, Symbol::Mark(Mark::Lengthen | Mark::Start(_) | Mark::End(_)));
        !self.units().flat_map(|(_, unit)| unit).all(may_be_empty)
    }
}
