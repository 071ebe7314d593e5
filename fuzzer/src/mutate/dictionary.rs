//! Reads dictionaries in the format of libFuzzer and AFL++: a `"value"` or `name="value"` a line.

use crate::text;
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::io::Read;
use std::path::Path;

const MAX_BYTES: u64 = 16 << 20;

pub fn load(path: &Path) -> Result<Vec<Vec<u8>>> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read the dictionary {path:?}; check its path"))?;
    ensure!(
        bytes.len() as u64 <= MAX_BYTES,
        "the dictionary {path:?} is over 16 MiB: keep its most useful entries"
    );
    parse(&text::decode(&bytes)).map_err(|(line, error)| anyhow!("{}:{line}: {error}", path.display()))
}

/// The error comes with its line's number.
fn parse(text: &str) -> Result<Vec<Vec<u8>>, (usize, anyhow::Error)> {
    let text = text.replace("\r\n", "\n");
    let lines = (1..).zip(text.split(['\n', '\r']).map(str::trim));
    let entries = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let mut tokens = entries
        .map(|(number, line)| entry(line).map_err(|error| (number, error)))
        .collect::<Result<Vec<_>, _>>()?;
    tokens.retain(|token| !token.is_empty());
    Ok(tokens)
}

fn entry(line: &str) -> Result<Vec<u8>> {
    let Some((_, rest)) = line.split_once('"') else {
        bail!("the entry has no quotes: write it as \"value\" or name=\"value\"")
    };
    // Quotes inside a value are often left unescaped, so it ends at the last one that only a comment follows.
    let ends = rest.rmatch_indices('"').map(|(end, _)| end);
    let mut ends =
        ends.filter(|&end| matches!(rest[end + 1..].trim_start().chars().next(), None | Some('#')));
    let end = ends
        .next()
        .context("the entry does not end with a quote: close it, and put any comment after a #")?;
    let value = &rest[..end];
    ensure!(
        !value.contains('\u{fffd}'),
        "the entry is not UTF-8: save the file as UTF-8, or write such bytes as \\xHH"
    );
    text::unescape(value.as_bytes())
        .map_err(|escape| anyhow!("{escape} is no escape: write \\\\ for a backslash, or \\xHH for a byte"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_dictionary_reads_as_people_save_it() {
        let saved =
            "\u{feff}# words\r\n\r\nkw@1=\"a\\n\\101\\x4A\"\r\n  \"é\\\"\"  # why\r\nx = \"say \"hi\"\"";
        assert_eq!(
            parse(&text::decode(saved.as_bytes())).unwrap(),
            [&b"a\nAJ"[..], "é\"".as_bytes(), b"say \"hi\""]
        );
    }

    #[test]
    fn a_bad_line_is_named() {
        for bad in ["word", "\"open", "\"\\q\"", "\"\\x4\"", "\"\\777\"", "\"a\" b"] {
            assert_eq!(parse(&format!("\"good\"\r\n\r\n{bad}\r\n")).unwrap_err().0, 3, "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_bytes_survive_being_escaped(token in proptest::collection::vec(any::<u8>(), 1..40)) {
            prop_assert_eq!(parse(&format!("name=\"{}\"\n", token.escape_ascii())).unwrap(), [token]);
        }

        #[test]
        fn any_text_gives_tokens_or_one_of_its_lines(text in "[\"\\\\x0-9a=# é\n]{0,30}") {
            let lines = text.split('\n').count();
            match parse(&text) {
                Ok(tokens) => prop_assert!(tokens.len() <= lines),
                Err((line, _)) => prop_assert!(line <= lines),
            }
        }
    }
}
