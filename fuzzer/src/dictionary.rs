//! Reads dictionaries in the format of libFuzzer and AFL++: one `"value"` or `name="value"` on each line.

use crate::{files, seeds, text};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::path::Path;

/// The size limit of a dictionary, which guards against a wrong path.
const MAX_BYTES: u64 = 16 << 20;

/// The number of bad lines that get a warning of their own.
const MAX_WARNINGS: usize = 10;

/// The contents of a dictionary file or folder.
#[derive(Default)]
pub struct Dictionary {
    /// The entries, with their escapes decoded. None is empty.
    pub words: Vec<Vec<u8>>,
    /// The line number and the error message of each line that could not be read. A message starts
    /// with `FILE:LINE`. Only the first few lines have one, and the rest have an empty string.
    pub bad_lines: Vec<(usize, String)>,
}

impl Dictionary {
    /// Returns the entries, and prints a warning for the bad lines.
    ///
    /// AFL++ skips bad lines, so real dictionaries have some. If half of the lines are bad, the file
    /// is probably no dictionary, and that is an error.
    pub fn into_words(self) -> Result<Vec<Vec<u8>>> {
        if let Some((_, message)) = self.bad_lines.first()
            && self.bad_lines.len() >= self.words.len()
        {
            bail!("{message}");
        }
        for (_, message) in self.bad_lines.iter().take(MAX_WARNINGS) {
            text::note(&format!("skipped {message}"));
        }
        if self.bad_lines.len() > MAX_WARNINGS {
            text::note(&format!("skipped {} in all", text::count(self.bad_lines.len(), "line")));
        }
        Ok(self.words)
    }
}

/// Reads the dictionary at `path`.
///
/// As in AFL++, the path may be a folder with one file for each entry, and a file's name may be
/// followed by `@` and a level. The level is ignored.
pub fn load(path: &Path) -> Result<Dictionary> {
    if path.is_dir() {
        let files = seeds::shortest_first(seeds::list(&[path.to_owned()])?);
        ensure!(
            files.iter().map(|file| file.bytes).sum::<u64>() <= MAX_BYTES,
            "the dictionary {path:?} is over 16 MiB: keep its most useful entries"
        );
        let words = files.iter().rev().filter_map(|file| seeds::read(&file.path, file.bytes as usize));
        return Ok(Dictionary {
            words: words.filter(|word| !word.is_empty()).collect(),
            bad_lines: Vec::new(),
        });
    }
    let path = match path.to_str().and_then(|name| name.rsplit_once('@')) {
        Some((name, level)) if !path.exists() && level.parse::<u32>().is_ok() => Path::new(name),
        _ => path,
    };
    let bytes = files::head(path, MAX_BYTES as usize + 1);
    let bytes = bytes.with_context(|| format!("cannot read the dictionary {path:?}; check its path"))?;
    ensure!(
        bytes.len() as u64 <= MAX_BYTES,
        "the dictionary {path:?} is over 16 MiB: keep its most useful entries"
    );
    Ok(parse(&text::decode(&bytes), &path.to_string_lossy()))
}

/// Parses the text of a dictionary. `file` is the name to put in error messages.
pub fn parse(text: &str, file: &str) -> Dictionary {
    let text = text.replace("\r\n", "\n");
    let mut dictionary = Dictionary::default();
    let lines = (1..).zip(text.split(['\n', '\r']).map(str::trim));
    for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        match parse_entry(line) {
            Ok(word) if word.is_empty() => {}
            Ok(word) => dictionary.words.push(word),
            Err(error) if dictionary.bad_lines.len() < MAX_WARNINGS => {
                dictionary.bad_lines.push((number, format!("{file}:{number}: {error}")))
            }
            Err(_) => dictionary.bad_lines.push((number, String::new())),
        }
    }
    dictionary
}

fn parse_entry(line: &str) -> Result<Vec<u8>> {
    let Some((_, rest)) = line.split_once('"') else {
        bail!("the entry has no quotes: write it as \"value\" or name=\"value\"")
    };
    // Quotes inside a value are often left unescaped. So the value ends at the last quote that is
    // followed by a comment or by nothing.
    let mut quotes = rest.rmatch_indices('"').map(|(offset, _)| offset);
    let end = quotes
        .find(|&quote| matches!(rest[quote + 1..].trim_start().chars().next(), None | Some('#')))
        .context("the entry does not end with a quote: close it, and put any comment after a #")?;
    let value = &rest[..end];
    ensure!(
        !value.contains(char::REPLACEMENT_CHARACTER),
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
            parse(&text::decode(saved.as_bytes()), "").words,
            [&b"a\nAJ"[..], "é\"".as_bytes(), b"say \"hi\""]
        );
    }

    #[test]
    fn a_bad_line_is_named() {
        for bad in ["word", "\"open", "\"\\q\"", "\"\\x4\"", "\"\\777\"", "\"a\" b"] {
            assert_eq!(parse(&format!("\"good\"\r\n\r\n{bad}\r\n"), "").bad_lines[0].0, 3, "{bad}");
        }
    }

    proptest! {
        #![proptest_config(wayfuzz_core::testing::seeded())]

        #[test]
        fn any_bytes_survive_being_escaped(token in proptest::collection::vec(any::<u8>(), 1..40)) {
            prop_assert_eq!(parse(&format!("name=\"{}\"\n", token.escape_ascii()), "").words, [token]);
        }

        #[test]
        fn any_text_gives_tokens_or_one_of_its_lines(text in "[\"\\\\x0-9a=# é\n]{0,30}") {
            let lines = text.split('\n').count();
            let Dictionary { words, bad_lines } = parse(&text, "");
            prop_assert!(words.len() + bad_lines.len() <= lines && bad_lines.iter().all(|bad| bad.0 <= lines));
        }
    }
}
