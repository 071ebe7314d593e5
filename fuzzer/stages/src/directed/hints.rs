//! The target's literals that the source names near a line. Where a table joins the keyword `while` to the code for
//! `OP_WHILE`, no graph shows it, but the name does.

use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use wayfuzz_core::location::Location;
use wayfuzz_core::mutate::Tokens;
use wayfuzz_exec::sources::Sources;

/// The lines around a place whose names count. There are more before it, since a `case` stands above its code.
const LINES_BEFORE: usize = 8;
const LINES_AFTER: usize = 2;
const WORD_LENGTHS: RangeInclusive<usize> = 3..=32;
/// The most words in one literal, as in `thread_local` or `Content-Type`.
const MOST_JOINED: usize = 3;

/// An index of the target's literals by the words in them.
pub struct Hints {
    /// Literals, by their letters and digits in lower case.
    by_word: FxHashMap<String, Vec<Vec<u8>>>,
    /// The literals that are one very long word. A table of keywords is often packed so.
    packed: Vec<String>,
    sources: Sources,
}

impl Hints {
    pub fn new(literals: Vec<Vec<u8>>) -> Hints {
        let mut by_word = FxHashMap::<_, Vec<_>>::default();
        let mut packed = Vec::new();
        for literal in literals.into_iter().filter_map(|literal| String::from_utf8(literal).ok()) {
            match words_of(&literal).collect::<Vec<_>>()[..] {
                [word] if word.len() > *WORD_LENGTHS.end() => packed.push(word.to_owned()),
                ref words if words.len() <= MOST_JOINED => by_word
                    .entry(words.concat().to_ascii_lowercase())
                    .or_default()
                    .push(literal.clone().into()),
                _ => {}
            }
        }
        Hints { by_word, packed, sources: Sources::default() }
    }

    /// The literals that the source names near some lines. It is `None` if there are none, as when the source is gone.
    pub fn near(&mut self, lines: &[&Location]) -> Option<Arc<Tokens>> {
        let mut text = String::new();
        for at in lines.iter().filter(|at| at.line > 0) {
            let source = self.sources.lines_of(at);
            let line = at.line as usize;
            let near = source.iter().take(line + LINES_AFTER).skip(line.saturating_sub(LINES_BEFORE + 1));
            near.for_each(|line| text.extend([line, "\n"]));
        }
        let named = Vec::from_iter(self.named_in(&text));
        if named.is_empty() { None } else { Some(Tokens::new(named.clone(), named).into()) }
    }

    fn named_in(&self, text: &str) -> BTreeSet<Vec<u8>> {
        let words = Vec::from_iter(words_of(text).flat_map(camel_case_parts));
        let mut named = BTreeSet::new();
        let joined = (1..=MOST_JOINED).flat_map(|count| words.windows(count)).map(<[_]>::concat);
        for word in joined.filter(|word| WORD_LENGTHS.contains(&word.len())).collect::<BTreeSet<_>>() {
            named.extend(self.by_word.get(&word.to_ascii_lowercase()).into_iter().flatten().cloned());
            if self.packed.iter().any(|table| table.contains(&word)) {
                named.insert(word.into());
            }
        }
        named
    }
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

/// Splits a name in camel case: `parseWhile` has `parse` and `While`.
fn camel_case_parts(word: &str) -> impl Iterator<Item = &str> {
    let parts = word.as_bytes().chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase()));
    parts.filter_map(|part| str::from_utf8(part).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_calls_up_the_literals_of_its_words() {
        let literals = [
            "while",
            "#If",
            "<!ELSE",
            "until",
            "no-cache",
            "not a while loop",
            "BREAKCONTINUEXPORTRYIELDELETERETURN",
        ];
        let hints = Hints::new(literals.map(Vec::from).into());
        let named = hints.named_in("case OP_WHILE: if (isElse(TK_YIELD)) délai(NO_CACHE); break;");
        assert_eq!(named, ["<!ELSE", "YIELD", "no-cache", "while"].map(Vec::from).into());
    }
}
