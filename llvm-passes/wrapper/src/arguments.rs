//! Reads the compiler's command line, and takes out what is meant for wayfuzz.

use anyhow::{Result, ensure};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// The deepest nesting of response files. Build systems nest them once or twice, so more is a cycle.
const MAX_NESTING: usize = 32;

/// The options that pass the next word on to another tool.
const PASS_THROUGH_OPTIONS: [&str; 5] = ["-Xlinker", "-Xassembler", "-Xpreprocessor", "-Xclang", "-mllvm"];

/// A compiler's command line, split into clang's part and wayfuzz's.
#[derive(Debug, Default)]
pub struct Arguments {
    /// The arguments for clang, with response files expanded.
    pub words: Vec<OsString>,
    /// The list that `--domains=` gave.
    pub domains: Option<String>,
    /// Whether `-fsanitize=fuzzer` was given.
    pub wants_harness: bool,
    pub had_response_file: bool,
}

impl Arguments {
    pub fn parse(given: Vec<OsString>) -> Result<Self> {
        let mut arguments = Arguments::default();
        given.into_iter().try_for_each(|word| arguments.add(word, 0))?;
        Ok(arguments)
    }

    pub fn has(&self, flag: &str) -> bool {
        self.words.iter().any(|word| word == flag)
    }

    /// Returns whether a sanitizer is on that keeps the stack of each allocation, for which it follows frame pointers.
    pub fn records_allocations(&self) -> bool {
        let lists = self.words.iter().filter_map(|word| word.to_str()?.strip_prefix("-fsanitize="));
        lists.flat_map(|list| list.split(',')).any(|name| matches!(name, "address" | "leak"))
    }

    /// Returns the option that asks for another kind of code than x86-64's, if one does.
    pub fn other_architecture(&self) -> Option<&str> {
        let words: Vec<_> = self.words.iter().filter_map(|word| word.to_str()).collect();
        if let Some(&width) = words.iter().rfind(|word| matches!(**word, "-m16" | "-m32" | "-mx32" | "-m64"))
        {
            return if width == "-m64" { None } else { Some(width) };
        }
        let target = words.iter().enumerate().rev().find_map(|(index, word)| match *word {
            "-target" => words.get(index + 1).copied(),
            _ => word.strip_prefix("--target="),
        });
        target.filter(|triple| !triple.starts_with("x86_64") && !triple.starts_with("amd64"))
    }

    /// Returns whether clang's driver itself gets the flag, and not a tool behind it, as in `-Xlinker -E`.
    pub fn has_driver_flag(&self, flag: &str) -> bool {
        let mut words = self.words.iter();
        while let Some(word) = words.next() {
            if word == flag {
                return true;
            }
            if PASS_THROUGH_OPTIONS.iter().any(|option| word == option) {
                words.next();
            }
        }
        false
    }

    /// Adds one word of the command line, which is inside `depth` response files.
    fn add(&mut self, word: OsString, depth: usize) -> Result<()> {
        // As in clang, `@name` stays a plain word if there is no such file.
        if let Some(Ok(text)) =
            word.as_bytes().strip_prefix(b"@").map(|path| std::fs::read(OsStr::from_bytes(path)))
        {
            ensure!(depth < MAX_NESTING, "the response file {word:?} includes itself: remove that line");
            self.had_response_file = true;
            return response_words(&text).into_iter().try_for_each(|word| self.add(word, depth + 1));
        }
        let text = word.to_str().unwrap_or_default();
        if let Some(list) = text.strip_prefix("--domains=") {
            self.domains = Some(list.to_owned());
        } else if let Some(list) = text.strip_prefix("-fsanitize=") {
            self.wants_harness |= list.split(',').any(|name| name == "fuzzer");
            let others: Vec<_> =
                list.split(',').filter(|name| !matches!(*name, "fuzzer" | "fuzzer-no-link")).collect();
            if !others.is_empty() {
                self.words.push(format!("-fsanitize={}", others.join(",")).into());
            }
        } else if text == "-g0" {
            // Every site needs a source line.
            self.words.push("-gline-tables-only".into());
        } else {
            self.words.push(word);
        }
        Ok(())
    }
}

/// Splits a response file into words by clang's rules, which are not a shell's: there are no comments, and a
/// backslash escapes in any quotes.
pub fn response_words(text: &[u8]) -> Vec<OsString> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut quote = None;
    let mut bytes = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => word.get_or_insert_default().extend(bytes.next()),
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => {
                quote = Some(byte);
                // A pair of quotes with nothing between them is still a word.
                word.get_or_insert_default();
            }
            _ if quote.is_none() && byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.into_iter().chain(word).map(OsString::from_vec).collect()
}

/// Writes words as the text of a response file.
pub fn response_text(words: &[OsString]) -> Vec<u8> {
    let mut text = Vec::new();
    for word in words {
        text.push(b'"');
        for &byte in word.as_bytes() {
            if matches!(byte, b'"' | b'\\') {
                text.push(b'\\');
            }
            text.push(byte);
        }
        text.extend(b"\"\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    #[test]
    fn the_fuzzer_is_taken_out_of_a_list_of_sanitizers() {
        let given = ["-fsanitize=address,fuzzer", "--domains=perf", "-fsanitize=fuzzer-no-link", "a.c"];
        let arguments = Arguments::parse(given.map(Into::into).to_vec()).unwrap();
        assert_eq!(arguments.words, ["-fsanitize=address", "a.c"]);
        assert_eq!((arguments.domains.as_deref(), arguments.wants_harness), (Some("perf"), true));
    }

    #[test]
    fn a_response_file_may_have_a_bom_crlf_and_either_quote() {
        let words = response_words("\u{feff}-DA='x y' #b\r\n\r\n\"c\\\"d\" e\\ f".as_bytes());
        assert_eq!(words, ["-DA=x y", "#b", "c\"d", "e f"]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn words_survive_a_response_file(words in proptest::collection::vec(any::<Vec<u8>>(), 0..6)) {
            let words: Vec<_> = words.into_iter().map(OsString::from_vec).collect();
            prop_assert_eq!(response_words(&response_text(&words)), words);
        }
    }
}
