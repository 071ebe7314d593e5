//! The target's literals that the source names near a line. Where a table joins the keyword `while` to the code for
//! `OP_WHILE`, no graph shows it, but the name does.

use crate::location::Location;
use crate::mutate::Tokens;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// A `case` stands some lines above its code.
const LINES_BEFORE: usize = 8;
const LINES_AFTER: usize = 2;
const WORD_LENGTHS: RangeInclusive<usize> = 3..=32;

pub struct Hints {
    /// The literals that are one word but for their punctuation, by that word in lower case.
    by_word: FxHashMap<String, Vec<Vec<u8>>>,
    /// Longer words. A table of keywords is often packed so.
    packed: Vec<String>,
    sources: FxHashMap<String, Vec<String>>,
}

impl Hints {
    pub fn new(literals: Vec<Vec<u8>>) -> Hints {
        let (mut by_word, mut packed) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
        for literal in literals.into_iter().filter_map(|literal| String::from_utf8(literal).ok()) {
            match words_of(&literal).collect::<Vec<_>>()[..] {
                [word] if word.len() > *WORD_LENGTHS.end() => packed.push(word.to_owned()),
                [word] => by_word.entry(word.to_ascii_lowercase()).or_default().push(literal.clone().into()),
                _ => {}
            }
        }
        Hints { by_word, packed, sources: FxHashMap::default() }
    }

    /// `None` if there are none, as when the source is gone.
    pub fn near(&mut self, lines: &[&Location]) -> Option<Arc<Tokens>> {
        let mut text = String::new();
        for at in lines {
            let source =
                self.sources.entry(at.file.clone()).or_insert_with(|| at.source().unwrap_or_default());
            let end = source.len().min(at.line as usize + LINES_AFTER);
            source[end.saturating_sub(LINES_BEFORE + 1 + LINES_AFTER)..end]
                .iter()
                .for_each(|line| text.extend([line, "\n"]));
        }
        let named = Vec::from_iter(self.named_in(&text));
        (!named.is_empty()).then(|| Tokens::new(named.clone(), named).into())
    }

    fn named_in(&self, text: &str) -> BTreeSet<Vec<u8>> {
        let mut named = BTreeSet::new();
        for word in words_of(text).flat_map(humps).filter(|word| WORD_LENGTHS.contains(&word.len())) {
            named.extend(self.by_word.get(&word.to_ascii_lowercase()).into_iter().flatten().cloned());
            named.extend(self.packed.iter().any(|table| table.contains(word)).then(|| word.into()));
        }
        named
    }
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

/// `parseWhile` has `parse` and `While`.
fn humps(word: &str) -> impl Iterator<Item = &str> {
    let humps = word.as_bytes().chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase()));
    humps.filter_map(|hump| str::from_utf8(hump).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_calls_up_the_literals_of_its_words() {
        let literals =
            ["while", "#If", "<!ELSE", "until", "not a while loop", "BREAKCONTINUEXPORTRYIELDELETERETURN"];
        let hints = Hints::new(literals.map(Vec::from).into());
        let named = hints.named_in("case OP_WHILE: if (isElse(TK_YIELD)) délai(); break;");
        assert_eq!(named, ["<!ELSE", "YIELD", "while"].map(Vec::from).into());
    }
}
