//! A pattern as people read it, and as JSON.

use super::{Mark, Part, Pattern, Symbol, is_unit, part_of};
use serde::{Deserialize, Serialize};
use std::fmt;

/// The parts that are not empty.
#[derive(Serialize, Deserialize)]
pub struct Stored(Vec<StoredPart>);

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
    /// How many of the part's bytes come before it.
    at: usize,
    kind: Mark,
}

impl From<Pattern> for Stored {
    fn from(pattern: Pattern) -> Stored {
        let store = |(place, part): (usize, Part)| {
            let mut stored = StoredPart { bytes: Vec::new(), repeated: is_unit(place), marks: Vec::new() };
            for symbol in part {
                match symbol {
                    Symbol::Byte(byte) => stored.bytes.push(byte),
                    Symbol::Mark(kind) => stored.marks.push(StoredMark { at: stored.bytes.len(), kind }),
                }
            }
            stored
        };
        Stored(pattern.0.into_iter().enumerate().filter(|(_, part)| !part.is_empty()).map(store).collect())
    }
}

impl TryFrom<Stored> for Pattern {
    type Error = &'static str;

    fn try_from(stored: Stored) -> Result<Pattern, Self::Error> {
        let (mut pattern, mut places) = (Pattern::default(), 0..5);
        for part in stored.0 {
            let place = places
                .find(|&place| is_unit(place) == part.repeated)
                .ok_or("a pattern has too many parts")?;
            pattern.0[place] = part_of(&part.bytes);
            for mark in part.marks.iter().rev() {
                pattern.0[place].insert(mark.at.min(part.bytes.len()), Symbol::Mark(mark.kind));
            }
        }
        pattern.grows().then_some(pattern).ok_or("a pattern has no repeated part")
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let describe = |(place, part): (usize, &Part)| match (
            words(part, if is_unit(place) { "i" } else { "n" }),
            is_unit(place),
        ) {
            (words, false) => words.join(" + "),
            (words, true) if words.len() == 1 && !words[0].contains('×') => format!("{} × n", words[0]),
            (words, true) => format!("({}) × n", words.join(" + ")),
        };
        let parts: Vec<_> =
            self.0.iter().enumerate().filter(|(_, part)| !part.is_empty()).map(describe).collect();
        f.write_str(&parts.join(" + "))
    }
}

fn words(part: &[Symbol], number: &str) -> Vec<String> {
    let quoted = |bytes: &[u8]| format!("\"{}\"", bytes.escape_ascii().to_string().replace("\\'", "'"));
    let (mut words, mut text) = (Vec::new(), Vec::new());
    for symbol in part {
        let word = match *symbol {
            Symbol::Byte(byte) => {
                text.push(byte);
                continue;
            }
            Symbol::Mark(Mark::Decimal) => format!("decimal({number})"),
            Symbol::Mark(Mark::DecimalNext) => format!("decimal({number} + 1)"),
            Symbol::Mark(Mark::DecimalDown) => format!("decimal(n - {number})"),
            Symbol::Mark(Mark::Letters) => format!("letters({number})"),
            Symbol::Mark(Mark::BigEndian16) => format!("be16({number})"),
            Symbol::Mark(Mark::LittleEndian16) => format!("le16({number})"),
            Symbol::Mark(Mark::Lengthen) => format!("{} × ({number} + 1)", quoted(text.pop().as_slice())),
        };
        words.extend((!text.is_empty()).then(|| quoted(&std::mem::take(&mut text))));
        words.push(word);
    }
    words.extend((!text.is_empty()).then(|| quoted(&text)));
    words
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
        #![proptest_config(crate::seeded())]

        #[test]
        fn json_keeps_every_expansion(pattern in super::super::tests::any_pattern()) {
            let again: Pattern = serde_json::from_str(&serde_json::to_string(&pattern).unwrap()).unwrap();
            prop_assert_eq!(again.expand(12), pattern.expand(12));
        }
    }
}
