//! The two written forms of a pattern: an expression for people to read, and JSON.

use super::{Mark, Part, Pattern, Symbol, is_unit, part_of};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::fmt;

/// The JSON form of a pattern: a list of its parts that are not empty.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Stored {
    parts: Vec<StoredPart>,
}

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
    /// The number of the part's bytes that come before the counter.
    at: usize,
    kind: Mark,
}

impl Serialize for Pattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Stored::from(self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Pattern, D::Error> {
        Stored::deserialize(deserializer)?.try_into().map_err(de::Error::custom)
    }
}

impl From<&Pattern> for Stored {
    fn from(pattern: &Pattern) -> Stored {
        let store = |(place, part): (usize, &[Symbol])| {
            let mut stored = StoredPart { bytes: Vec::new(), repeated: is_unit(place), marks: Vec::new() };
            for &symbol in part {
                match symbol {
                    Symbol::Byte(byte) => stored.bytes.push(byte),
                    Symbol::Mark(kind) => stored.marks.push(StoredMark { at: stored.bytes.len(), kind }),
                }
            }
            stored
        };
        Stored { parts: pattern.parts().map(store).collect() }
    }
}

impl TryFrom<Stored> for Pattern {
    type Error = &'static str;

    fn try_from(stored: Stored) -> Result<Pattern, Self::Error> {
        let mut pattern = Pattern::default();
        let mut free_places = Pattern::PREFIX..=Pattern::SUFFIX;
        for part in stored.parts {
            let place = free_places
                .find(|&place| is_unit(place) == part.repeated)
                .ok_or("a pattern has too many parts")?;
            let mut symbols: Part = part_of(&part.bytes);
            for mark in part.marks.iter().rev() {
                symbols.insert(mark.at.min(part.bytes.len()), Symbol::Mark(mark.kind));
            }
            *pattern.part_mut(place) = symbols;
        }
        if pattern.grows() { Ok(pattern) } else { Err("a pattern has no repeated part") }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let describe = |(place, part): (usize, &[Symbol])| {
            if !is_unit(place) {
                return terms(part, "n").join(" + ");
            }
            match &terms(part, "i")[..] {
                [term] if !term.contains('×') => format!("{term} × n"),
                terms => format!("({}) × n", terms.join(" + ")),
            }
        };
        let parts: Vec<_> = self.parts().map(describe).collect();
        f.write_str(&parts.join(" + "))
    }
}

/// Describes a part as terms to be concatenated: quoted strings, and functions of the variable `counter`.
fn terms(part: &[Symbol], counter: &str) -> Vec<String> {
    let quoted = |bytes: &[u8]| format!("\"{}\"", bytes.escape_ascii().to_string().replace("\\'", "'"));
    let mut terms = Vec::new();
    let mut text = Vec::new();
    for symbol in part {
        let term = match *symbol {
            Symbol::Byte(byte) => {
                text.push(byte);
                continue;
            }
            Symbol::Mark(Mark::Decimal) => format!("decimal({counter})"),
            Symbol::Mark(Mark::DecimalNext) => format!("decimal({counter} + 1)"),
            Symbol::Mark(Mark::DecimalDown) => format!("decimal(n - {counter})"),
            Symbol::Mark(Mark::Letters) => format!("letters({counter})"),
            Symbol::Mark(Mark::BigEndian16) => format!("be16({counter})"),
            Symbol::Mark(Mark::LittleEndian16) => format!("le16({counter})"),
            Symbol::Mark(Mark::Lengthen) => format!("{} × ({counter} + 1)", quoted(text.pop().as_slice())),
        };
        if !text.is_empty() {
            terms.push(quoted(&text));
            text.clear();
        }
        terms.push(term);
    }
    if !text.is_empty() {
        terms.push(quoted(&text));
    }
    terms
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_pattern_reads_as_an_expression() {
        let unit = [part_of(b" k"), vec![Symbol::Mark(Mark::Decimal)], part_of(b"=\"\x1b")].concat();
        let pattern = Pattern([part_of(b"<a"), unit, Vec::new(), part_of(b">"), Vec::new()]);
        assert_eq!(pattern.to_string(), r#""<a" + (" k" + decimal(i) + "=\"\x1b") × n + ">" × n"#);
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
