//! Turns an input into a pattern: some stretches of it become units, and some of its bytes become marks.

use super::parts::{Part, Pattern, Symbol, part_of};
use std::ops::Range;

/// A stretch of the input that becomes a unit.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    /// The bytes of its first copy.
    pub first: Range<usize>,
    /// The offset after its last copy. All copies but the first are left out of the pattern.
    pub end: usize,
}

impl Unit {
    /// A unit of which the input has one copy.
    pub fn once(bytes: Range<usize>) -> Unit {
        Unit { end: bytes.end, first: bytes }
    }

    /// Whether its first copy has all of these bytes.
    pub fn has(&self, bytes: &Range<usize>) -> bool {
        self.first.start <= bytes.start && bytes.end <= self.first.end
    }
}

/// Symbols that take the place of some bytes of the input, or that go between two of them.
#[derive(Clone)]
struct Edit {
    bytes: Range<usize>,
    symbols: Part,
    side: Side,
}

/// The part that an edit goes into, where it lies at a border.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    /// That of the byte before it.
    Earlier,
    /// The one that comes once.
    OutsideUnits,
    /// That of its first byte, or of the byte after it.
    Later,
}

/// A pattern that is being made from an input.
#[derive(Clone)]
pub struct Draft<'a> {
    pub input: &'a [u8],
    /// They are in order, and do not overlap.
    pub units: Vec<Unit>,
    edits: Vec<Edit>,
    spans: u8,
}

impl<'a> Draft<'a> {
    pub fn new(input: &'a [u8], units: Vec<Unit>) -> Draft<'a> {
        Draft { input, units, edits: Vec::new(), spans: 0 }
    }

    /// Returns the number of a span that is not in use.
    pub fn new_span(&mut self) -> u8 {
        self.spans = self.spans.wrapping_add(1);
        self.spans.wrapping_sub(1)
    }

    /// Whether some bytes are still literal, lie in one part, and are not left out.
    pub fn is_free(&self, bytes: &Range<usize>) -> bool {
        let overlaps = |other: &Range<usize>| other.start < bytes.end && bytes.start < other.end;
        self.units.iter().all(|unit| unit.has(bytes) || !overlaps(&(unit.first.start..unit.end)))
            && !self.edits.iter().any(|edit| overlaps(&edit.bytes))
    }

    /// Puts symbols in the place of some bytes, if those are free.
    pub fn replace(&mut self, bytes: Range<usize>, symbols: Part) {
        if self.is_free(&bytes) {
            self.edits.push(Edit { bytes, symbols, side: Side::Later });
        }
    }

    /// Puts symbols before the byte at an offset, in that byte's part.
    pub fn insert_before(&mut self, at: usize, symbols: Part) {
        self.edits.push(Edit { bytes: at..at, symbols, side: Side::Later });
    }

    /// Puts symbols after the byte before an offset, in that byte's part.
    pub fn insert_after(&mut self, at: usize, symbols: Part) {
        self.edits.push(Edit { bytes: at..at, symbols, side: Side::Earlier });
    }

    /// Puts a symbol at an offset, in the part that comes once there. If a unit has that offset inside it, the
    /// symbol goes before the unit, or after it. Returns the offset that it gets.
    pub fn insert_outside_units(&mut self, at: usize, symbol: Symbol, goes_before: bool) -> usize {
        let replaced = self.edits.iter().find(|edit| edit.bytes.start < at && at < edit.bytes.end);
        let at = replaced.map_or(at, |edit| edit.bytes.end);
        let at = match self.units.iter().find(|unit| unit.first.start < at && at < unit.end) {
            Some(unit) if goes_before => unit.first.start,
            Some(unit) => unit.end,
            None => at,
        };
        self.edits.push(Edit { bytes: at..at, symbols: vec![symbol], side: Side::OutsideUnits });
        at
    }

    /// The bytes of the unit that an edit goes into, if it goes into one.
    fn unit_of(&self, edit: &Edit) -> Option<&Range<usize>> {
        let byte = match edit.side {
            Side::Earlier => edit.bytes.start.checked_sub(1)?,
            Side::OutsideUnits => return None,
            Side::Later => edit.bytes.start,
        };
        self.units.iter().map(|unit| &unit.first).find(|unit| unit.contains(&byte))
    }

    /// The symbols for the bytes of a unit, or of a part that comes once.
    fn part(&self, bytes: Range<usize>, is_unit: bool) -> Part {
        let belongs = |edit: &&Edit| match self.unit_of(edit) {
            Some(unit) => is_unit && *unit == bytes,
            None => !is_unit && bytes.start <= edit.bytes.start && edit.bytes.end <= bytes.end,
        };
        let mut edits = Vec::from_iter(self.edits.iter().filter(belongs));
        edits.sort_by_key(|edit| (edit.bytes.start, edit.side, edit.bytes.end));
        let mut part = Part::new();
        let mut copied = bytes.start;
        for edit in edits {
            part.extend(part_of(&self.input[copied..edit.bytes.start.max(copied)]));
            part.extend(&edit.symbols);
            copied = copied.max(edit.bytes.end);
        }
        part.extend(part_of(&self.input[copied..bytes.end]));
        part
    }

    pub fn finish(&self) -> Pattern {
        let mut parts = Vec::new();
        let mut copied = 0;
        for unit in &self.units {
            parts.extend([self.part(copied..unit.first.start, false), self.part(unit.first.clone(), true)]);
            copied = unit.end;
        }
        parts.push(self.part(copied..self.input.len(), false));
        Pattern::new(parts)
    }
}

#[cfg(test)]
mod tests {
    use super::super::mark::Mark;
    use super::*;

    #[test]
    fn marks_at_a_border_go_into_the_part_that_they_were_meant_for() {
        let mut draft = Draft::new(b"<ababab>", vec![Unit { first: 1..3, end: 7 }]);
        let end = |span| Symbol::Mark(Mark::End(span));
        draft.insert_outside_units(2, end(0), true);
        draft.insert_before(1, vec![end(1)]);
        draft.insert_after(3, vec![end(2)]);
        draft.insert_outside_units(7, end(3), false);
        draft.insert_outside_units(8, end(4), false);
        draft.replace(2..4, part_of(b"straddles"));
        draft.replace(2..3, part_of(b"B"));
        assert_eq!(
            draft.finish().to_string(),
            r#""<" + end0 + (end1 + "aB" + end2) × n + end3 + ">" + end4"#
        );
    }
}
