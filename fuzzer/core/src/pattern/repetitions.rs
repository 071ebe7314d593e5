//! Finds the stretches of an input that repeat a unit: exactly, or but for numbers that count up or down.

use super::draft::Unit;
use super::encoding::Encoding::{self, BigEndian, Decimal, LittleEndian};
use super::fields::Field;
use std::cmp::Reverse;
use std::ops::Range;

/// The length of the longest unit that is looked for, in bytes or in bytes and decimal numbers.
const MAX_PERIOD: usize = 128;
/// The fewest copies of a unit that count as a repetition. Three binary numbers are in step by chance too often.
const MIN_ROUNDS: usize = 3;
const MIN_TABLE_ROUNDS: usize = 5;
/// A table of binary records has to start within so many bytes.
const LATEST_TABLE_START: usize = 4096;
/// The most repetitions of one input that are returned.
const MAX_REPETITIONS: usize = 6;

/// A stretch of an input that consists of whole copies of a unit.
#[derive(Clone, Debug)]
pub struct Repetition {
    pub unit: Unit,
    pub rounds: usize,
    /// The numbers of the first copy that differ in later ones.
    pub columns: Vec<Column>,
}

/// A number that each copy of a unit has in the same place.
#[derive(Clone, Debug)]
pub struct Column {
    /// The number in the first copy.
    pub field: Field,
    /// What the second copy adds to it.
    pub step: i32,
}

/// Returns the readings of an input that differ: with exact copies only, with decimal numbers, and with binary
/// ones in each byte order. Each has the longest repetitions that do not overlap, in order. The one that
/// explains the most bytes is first.
pub fn readings_of(input: &[u8]) -> Vec<Vec<Repetition>> {
    let exact = |copies: Copies| Repetition {
        unit: copies.unit(|at| at),
        rounds: copies.rounds,
        columns: Vec::new(),
    };
    let exact = Vec::from_iter(copies_in(input).into_iter().map(exact));
    let with_tables = |encoding| [tables_in(input, encoding), exact.clone()].concat();
    let others = [numbered(input), with_tables(BigEndian), with_tables(LittleEndian)].map(longest_apart);
    let has_columns = |reading: &Vec<Repetition>| reading.iter().any(|it| !it.columns.is_empty());
    let mut readings = Vec::from_iter(others.into_iter().filter(has_columns).chain([exact]));
    readings.sort_by_key(|reading| {
        Reverse(reading.iter().map(|it| it.unit.end - it.unit.first.end).sum::<usize>())
    });
    readings
}

/// Keeps the longest repetitions that do not overlap.
fn longest_apart(mut all: Vec<Repetition>) -> Vec<Repetition> {
    all.sort_by_key(|it| (Reverse(it.unit.end - it.unit.first.end), it.unit.first.len()));
    let mut chosen: Vec<Repetition> = Vec::new();
    for next in all {
        let overlaps =
            |it: &Repetition| next.unit.first.start < it.unit.end && it.unit.first.start < next.unit.end;
        if chosen.len() < MAX_REPETITIONS && !chosen.iter().any(overlaps) {
            chosen.push(next);
        }
    }
    chosen.sort_by_key(|it| it.unit.end);
    chosen
}

/// Whole copies of the `period` items from `start` on.
#[derive(Clone, Copy)]
struct Copies {
    start: usize,
    period: usize,
    rounds: usize,
}

impl Copies {
    fn items(self) -> Range<usize> {
        self.start..self.start + self.rounds * self.period
    }

    /// The unit, given the offset in the input of each item.
    fn unit(self, offset: impl Fn(usize) -> usize) -> Unit {
        Unit { first: offset(self.start)..offset(self.start + self.period), end: offset(self.items().end) }
    }
}

/// Returns the longest exact repetitions in a list that do not overlap, in order.
fn copies_in<T: PartialEq>(items: &[T]) -> Vec<Copies> {
    let mut all = Vec::new();
    for period in 1..=MAX_PERIOD.min(items.len() / MIN_ROUNDS) {
        let mut start = 0;
        for at in 0..=items.len() - period {
            if items.get(at + period) != Some(&items[at]) {
                if at - start >= (MIN_ROUNDS - 1) * period {
                    all.push(Copies { start, period, rounds: (at - start) / period + 1 });
                }
                start = at + 1;
            }
        }
    }
    all.sort_by_key(|found| (Reverse((found.rounds - 1) * found.period), found.period));
    let mut chosen: Vec<Copies> = Vec::new();
    for mut next in all {
        // Neighbouring repetitions may share an item or two. The shorter one drops whole rounds until they do not.
        for other in chosen.iter().map(|other| other.items()) {
            while next.rounds > 0 && other.contains(&next.start) {
                next.start += next.period;
                next.rounds -= 1;
            }
            while next.rounds > 0 && other.contains(&(next.items().end - 1)) {
                next.rounds -= 1;
            }
        }
        let overlaps = |other: &Copies| next.start < other.items().end && other.start < next.items().end;
        if next.rounds >= MIN_ROUNDS && !chosen.iter().any(overlaps) {
            chosen.push(next);
        }
        if chosen.len() == MAX_REPETITIONS {
            break;
        }
    }
    chosen.sort_by_key(|copies| copies.start);
    chosen
}

/// The repetitions in which any decimal number may differ from one copy to the next.
fn numbered(input: &[u8]) -> Vec<Repetition> {
    let pieces = input.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    let items =
        Vec::from_iter(pieces.clone().map(|piece| if piece[0].is_ascii_digit() { b'0' } else { piece[0] }));
    let ends = pieces.scan(0, |offset, piece| {
        *offset += piece.len();
        Some(*offset)
    });
    let offsets = Vec::from_iter([0].into_iter().chain(ends));
    let text = |item: usize| &input[offsets[item]..offsets[item + 1]];
    let value = |item: usize| String::from_utf8_lossy(text(item)).parse::<i32>().unwrap_or(0);
    let repetition = |copies: Copies| {
        let differs =
            |&item: &usize| (1..copies.rounds).any(|round| text(item + round * copies.period) != text(item));
        let column = |item: usize| Column {
            field: Field {
                bytes: offsets[item]..offsets[item + 1],
                encoding: Decimal,
                value: value(item) as usize,
            },
            step: value(item + copies.period) - value(item),
        };
        let columns = (copies.start..copies.start + copies.period).filter(differs).map(column).collect();
        Repetition { unit: copies.unit(|item| offsets[item]), rounds: copies.rounds, columns }
    };
    copies_in(&items).into_iter().map(repetition).collect()
}

/// The repetitions of records of one size, in which binary numbers rise or fall by the same step from each to the next.
fn tables_in(input: &[u8], encoding: fn(u8) -> Encoding) -> Vec<Repetition> {
    let mut all: Vec<Repetition> = Vec::new();
    for period in 2..=MAX_PERIOD.min(input.len() / MIN_TABLE_ROUNDS) {
        let rise = |at: usize| input[at + period].wrapping_sub(input[at]);
        let last = LATEST_TABLE_START.min(input.len() - 2 * period);
        let mut start = 0;
        while start < last {
            // A multiple of a table's period would only find that table again.
            if let Some(table) =
                all.iter().find(|it| (it.unit.first.start..it.unit.end).contains(&(start + period)))
            {
                start = table.unit.end.max(start + 1);
                continue;
            }
            // Unless a number carries there, each byte of three records in a row rises by the same twice.
            let end = (start..last).find(|&at| rise(at) != rise(at + period)).unwrap_or(last);
            let changing = (start..end).find(|&at| rise(at) != 0);
            // The records may start at any byte up to the first that changes.
            let starts = changing.map_or(0..0, |at| start.max((at + 1).saturating_sub(period))..at + 1);
            let tables =
                starts.filter(|at| at + period <= end).filter_map(|at| table_at(input, at, period, encoding));
            let width =
                |table: &Repetition| -> usize { table.columns.iter().map(|it| it.field.bytes.len()).sum() };
            let best = tables.max_by_key(|table| (table.rounds, width(table)));
            start = best.iter().fold(end + 1, |next, table| next.max(table.unit.end));
            all.extend(best);
        }
    }
    all
}

/// The table of which one record starts at an offset, if it is long enough.
fn table_at(input: &[u8], start: usize, period: usize, encoding: fn(u8) -> Encoding) -> Option<Repetition> {
    let record = start..start + period;
    // The same bytes in the record that is so many rounds later.
    let later = |bytes: &Range<usize>, rounds: isize| {
        let start = bytes.start.checked_add_signed(rounds * period as isize)?;
        input.get(start..start + bytes.len())
    };
    let value = |bytes: &Range<usize>, rounds: isize| {
        let digits = later(bytes, rounds)?.iter().map(|&byte| i64::from(byte));
        let add = |value, digit| value << 8 | digit;
        Some(if encoding(1) == BigEndian(1) { digits.fold(0, add) } else { digits.rev().fold(0, add) })
    };
    let step =
        |bytes: &Range<usize>| value(bytes, 1).zip(value(bytes, 0)).map_or(0, |(next, own)| next - own);
    let keeps_step = |bytes: &Range<usize>, rounds: isize| {
        value(bytes, rounds) == value(bytes, 0).map(|own| own + rounds as i64 * step(bytes))
    };
    let mut numbers: Vec<Range<usize>> = Vec::new();
    for at in record.clone().filter(|&at| input[at] != input[at + period]) {
        let widths = (1..=4).filter_map(|width| match encoding(1) {
            BigEndian(_) => Some((at + 1).checked_sub(width)?..at + 1),
            _ => Some(at..at + width),
        });
        let free = numbers.last().map_or(start, |last| last.end);
        // A carry shows how wide a number is. Without one, it takes the zeros beside it.
        let merit = |bytes: &Range<usize>| {
            let rounds = (2..=256).take_while(|&rounds| keeps_step(bytes, rounds)).count();
            (rounds, Reverse(value(bytes, 0)), bytes.len())
        };
        numbers
            .extend(widths.filter(|bytes| free <= bytes.start && bytes.end <= record.end).max_by_key(merit));
    }
    let constants =
        Vec::from_iter(record.clone().filter(|at| !numbers.iter().any(|bytes| bytes.contains(at))));
    let is_record = |&rounds: &isize| {
        later(&record, rounds).is_some_and(|other| constants.iter().all(|&at| other[at - start] == input[at]))
            && numbers.iter().all(|bytes| keeps_step(bytes, rounds))
    };
    let before = (1..).map(|rounds: isize| -rounds).take_while(is_record).count();
    let rounds = before + (0..).take_while(is_record).count();
    let first = start - before * period;
    let column = |bytes: &Range<usize>| {
        let value = usize::try_from(value(bytes, -(before as isize))?).ok()?;
        let bytes_in_first = bytes.start - before * period..bytes.end - before * period;
        let field = Field { bytes: bytes_in_first, encoding: encoding(bytes.len() as u8), value };
        Some(Column { field, step: step(bytes).try_into().ok()? })
    };
    let unit = Unit { first: first..first + period, end: first + rounds * period };
    let columns = numbers.iter().map(column).collect::<Option<_>>()?;
    (rounds >= MIN_TABLE_ROUNDS).then_some(Repetition { unit, rounds, columns })
}
