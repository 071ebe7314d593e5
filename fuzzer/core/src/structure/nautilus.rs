//! Reads a grammar in the JSON format of Nautilus.
//!
//! The file is an array of alternatives, each `["RULE", "text {OTHER}"]`. The first names the start rule.

use super::grammar::Grammar;
use super::rules::Symbol;
use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;

impl Grammar {
    /// Parses the text of a grammar file. Fails if a rule is undefined or endless, or if no sentence
    /// fits in `max_len` bytes.
    pub fn parse(text: &str, max_len: usize) -> Result<Grammar> {
        let pairs: Vec<(String, String)> = match serde_json::from_str(text) {
            Ok(pairs) => pairs,
            Err(_) if ["ctx.rule(", "ctx.script(", "ctx.regex("].iter().any(|call| text.contains(call)) => {
                bail!(
                    "it is one of Nautilus's Python grammars, which are programs, and wayfuzz runs no Python: \
                write each ctx.rule(A, B) as [A, B] in a JSON array, and spell out any script or regex as rules"
                )
            }
            Err(error) => bail!("it is no JSON array of [\"RULE\", \"text {{OTHER}}\"]: {error}"),
        };
        ensure!(!pairs.is_empty(), "it has no rule: give at least one, such as [\"START\", \"text\"]");
        let mut names = Vec::new();
        let mut indices = FxHashMap::default();
        for (name, _) in &pairs {
            indices.entry(name.as_str()).or_insert_with(|| {
                names.push(name.as_str());
                names.len() as u32 - 1
            });
        }
        let read = |(name, body): &(String, String)| {
            let symbols = parse_alternative(body, &indices).with_context(|| format!("the rule {name}"))?;
            Ok((indices[name.as_str()], symbols))
        };
        let grammar = Grammar::new(&names, pairs.iter().map(read).collect::<Result<_>>()?, max_len)?;
        Ok(Grammar { text: text.to_owned(), ..grammar })
    }
}

/// Parses the right-hand side of a rule. `{NAME}` and `{NAME:note}` refer to a rule. `\{` and `\}` are
/// literal braces, and any other backslash is a literal backslash.
fn parse_alternative(mut body: &str, indices: &FxHashMap<&str, u32>) -> Result<Vec<Symbol>> {
    let mut symbols = Vec::new();
    while let Some(character) = body.chars().next() {
        if character == '{' {
            let is_name = |name: &str| {
                !name.is_empty()
                    && name.chars().all(|character| character.is_alphanumeric() || "_-:@".contains(character))
            };
            let Some((name, rest)) = body[1..].split_once('}').filter(|(name, _)| is_name(name)) else {
                bail!(
                    "{:?} starts no {{NAME}}: for a brace itself, write \\\\{{ in the JSON",
                    format!("{body:.20}")
                );
            };
            let name = name.split(':').next().unwrap_or_default();
            let rule = indices.get(name).with_context(|| {
                format!("it uses {name}, which is undefined: add a rule for it, or correct its spelling")
            })?;
            symbols.push(Symbol::Rule(*rule));
            body = rest;
        } else {
            let escape = usize::from(body.starts_with("\\{") || body.starts_with("\\}"));
            let (text, rest) = body[escape..].split_at(character.len_utf8());
            symbols.extend(text.bytes().map(Symbol::Byte));
            body = rest;
        }
    }
    Ok(symbols)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn text_with_its_braces_escaped_is_itself(text in "[a{}é\\\\]{0,9}") {
            let escaped = text.replace('{', "\\{").replace('}', "\\}");
            let grammar = Grammar::parse(&serde_json::json!([["A", "{B:note}"], ["B", escaped]]).to_string(), 99).unwrap();
            let mut made = Vec::new();
            grammar.generate(0, 9, 99, &mut crate::mutate::Random::new(1), &mut made, |_, _| None);
            prop_assert_eq!(made, text.as_bytes());
        }
    }
}
