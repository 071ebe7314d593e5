//! The form of a pattern in JSON.

use super::encoding::Encoding::{BigEndian, Decimal, Letters, LittleEndian};
use super::mark::{Blocks, Checksum, Mark, Number};
use super::parts::{Part, Pattern, Symbol, is_unit, part_of};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A pattern is a list of its parts that are not empty.
#[derive(Serialize, Deserialize)]
struct StoredPart {
    #[serde(with = "hex")]
    bytes: Vec<u8>,
    repeated: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    marks: Vec<StoredMark>,
}

#[derive(Serialize, Deserialize)]
struct StoredMark {
    /// The number of the part's bytes that come before the mark.
    at: usize,
    #[serde(flatten)]
    kind: Kind,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Kind {
    Decimal,
    DecimalNext,
    DecimalDown,
    Letters,
    BigEndian16,
    LittleEndian16,
    Lengthen,
    Number(Number),
    Bits {
        #[serde(with = "hex")]
        zero: Vec<u8>,
        #[serde(with = "hex")]
        one: Vec<u8>,
    },
    Checksum(Checksum),
    Start {
        span: u8,
    },
    End {
        span: u8,
    },
}

/// The numbers that have a kind of their own, since format 1 has it.
const NAMED_NUMBERS: [(Kind, Number); 6] = [
    (Kind::Decimal, Number::counter(Decimal)),
    (Kind::DecimalNext, Number::counter(Decimal).plus(1)),
    (Kind::DecimalDown, Number::countdown(Decimal)),
    (Kind::Letters, Number::counter(Letters)),
    (Kind::BigEndian16, Number::counter(BigEndian(2))),
    (Kind::LittleEndian16, Number::counter(LittleEndian(2))),
];

fn kind_of(mark: Mark) -> Kind {
    match mark {
        Mark::Number(number) => {
            let named = NAMED_NUMBERS.into_iter().find(|(_, named)| *named == number);
            named.map_or(Kind::Number(number), |(kind, _)| kind)
        }
        Mark::Lengthen => Kind::Lengthen,
        Mark::Bits(blocks) => Kind::Bits { zero: blocks.both()[0].to_vec(), one: blocks.both()[1].to_vec() },
        Mark::Checksum(checksum) => Kind::Checksum(checksum),
        Mark::Start(span) => Kind::Start { span },
        Mark::End(span) => Kind::End { span },
    }
}

/// Returns `None` if the mark's fields are out of their ranges.
fn mark_of(kind: &Kind) -> Option<Mark> {
    match *kind {
        Kind::Number(number) => Some(Mark::Number(number)),
        Kind::Lengthen => Some(Mark::Lengthen),
        Kind::Bits { ref zero, ref one } => Blocks::new(zero, one).map(Mark::Bits),
        Kind::Checksum(checksum) => (1..=4).contains(&checksum.width).then_some(Mark::Checksum(checksum)),
        Kind::Start { span } => Some(Mark::Start(span)),
        Kind::End { span } => Some(Mark::End(span)),
        _ => NAMED_NUMBERS.iter().find(|(named, _)| named == kind).map(|&(_, number)| Mark::Number(number)),
    }
}

impl Serialize for Pattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let store = |(place, part): (usize, &[Symbol])| {
            let mut stored = StoredPart { bytes: Vec::new(), repeated: is_unit(place), marks: Vec::new() };
            for &symbol in part {
                match symbol {
                    Symbol::Byte(byte) => stored.bytes.push(byte),
                    Symbol::Mark(mark) => {
                        stored.marks.push(StoredMark { at: stored.bytes.len(), kind: kind_of(mark) })
                    }
                }
            }
            stored
        };
        serializer.collect_seq(self.parts().map(store))
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Pattern, D::Error> {
        pattern_of(Vec::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

fn pattern_of(stored: Vec<StoredPart>) -> Result<Pattern, &'static str> {
    let mut parts = Vec::new();
    for part in stored {
        if is_unit(parts.len()) != part.repeated {
            parts.push(Part::new());
        }
        let mut symbols = Part::new();
        let mut copied = 0;
        for StoredMark { at, kind } in &part.marks {
            let at = (*at).clamp(copied, part.bytes.len());
            symbols.extend(part_of(&part.bytes[copied..at]));
            symbols.push(Symbol::Mark(
                mark_of(kind).ok_or("a mark of a pattern has too few or too many bytes")?,
            ));
            copied = at;
        }
        symbols.extend(part_of(&part.bytes[copied..]));
        parts.push(symbols);
    }
    let pattern = Pattern::new(parts);
    if pattern.grows() { Ok(pattern) } else { Err("a pattern has no repeated part") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn the_marks_of_format_1_are_read_and_written_as_they_were() {
        let kinds = ["decimal", "decimal_next", "decimal_down", "letters", "big_endian16", "little_endian16"];
        let marks = ["lengthen"].iter().chain(&kinds).map(|kind| format!(r#"{{"at":1,"kind":"{kind}"}}"#));
        let json =
            format!(r#"[{{"bytes":"7e","repeated":true,"marks":[{}]}}]"#, Vec::from_iter(marks).join(","));
        let pattern: Pattern = serde_json::from_str(&json).unwrap();
        assert_eq!(pattern.expand(2), b"~012a\0\0\0\0~~121b\0\x01\x01\0");
        assert_eq!(serde_json::to_string(&pattern).unwrap(), json);
    }

    #[test]
    fn a_mark_that_cannot_be_written_is_refused() {
        for mark in [
            r#""kind":"bits","zero":"61","one":"6162""#,
            r#""kind":"number","encoding":"be72","per_round":1,"per_total":0,"constant":0"#,
            r#""kind":"checksum","algorithm":"sum","width":9,"is_big_endian":true,"span":0"#,
        ] {
            let json = format!(r#"[{{"bytes":"61","repeated":true,"marks":[{{"at":0,{mark}}}]}}]"#);
            assert!(serde_json::from_str::<Pattern>(&json).is_err(), "{mark}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn json_keeps_every_expansion(pattern in crate::testing::any_pattern()) {
            let again: Pattern = serde_json::from_str(&serde_json::to_string(&pattern).unwrap()).unwrap();
            prop_assert_eq!(again.expand(12), pattern.expand(12));
        }
    }
}
