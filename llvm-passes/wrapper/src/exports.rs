//! Keeps wayfuzz's symbols exported from a shared library that restricts its exports.
//!
//! A library that hides its symbols with a version script, or binds them with `-Bsymbolic`, would get a
//! second copy of each domain's variables. So the linker gets the same rules, with an exception for ours.

use anyhow::Result;
use std::ffi::OsString;
use std::io::Write;
use tempfile::NamedTempFile;

/// Rewrites the linker's options in `words`. Returns the temporary files that the new options name, which
/// must be kept until the linker has run.
pub fn export_wayfuzz_symbols(words: &mut [OsString]) -> Result<Vec<NamedTempFile>> {
    let mut rewriter = Rewriter { files: Vec::new(), script_is_next: false };
    let mut follows_xlinker = false;
    for word in words {
        let text = word.to_str().unwrap_or_default();
        let is_linker_option = follows_xlinker && !text.is_empty();
        follows_xlinker = text == "-Xlinker";
        if is_linker_option {
            *word = rewriter.rewrite(text)?.into();
        } else if let Some(list) = text.strip_prefix("-Wl,") {
            let options: Vec<_> =
                list.split(',').map(|option| rewriter.rewrite(option)).collect::<Result<_>>()?;
            *word = format!("-Wl,{}", options.join(",")).into();
        }
    }
    Ok(rewriter.files)
}

/// The state of a pass over the linker's options.
struct Rewriter {
    files: Vec<NamedTempFile>,
    /// Whether the last option was `--version-script` without its value.
    script_is_next: bool,
}

impl Rewriter {
    /// Returns the option to give the linker in place of this one.
    fn rewrite(&mut self, option: &str) -> Result<String> {
        if option == "-Bsymbolic" {
            return self.option_with_file("--dynamic-list=", b"{ wayfuzz*; };");
        }
        let after_name = option.trim_start_matches('-').strip_prefix("version-script");
        let path = if self.script_is_next {
            Some(option)
        } else {
            after_name.and_then(|rest| rest.strip_prefix('='))
        };
        self.script_is_next = after_name == Some("");
        let Some(path) = path else { return Ok(option.to_owned()) };
        // A script that cannot be read is the linker's to report.
        let Ok(script) = std::fs::read(path) else { return Ok(option.to_owned()) };
        self.option_with_file(&option[..option.len() - path.len()], &with_wayfuzz_global(&script))
    }

    /// Writes a temporary file, and returns `prefix` followed by its path.
    fn option_with_file(&mut self, prefix: &str, contents: &[u8]) -> Result<String> {
        let file = self.files.push_mut(NamedTempFile::new()?);
        file.write_all(contents)?;
        Ok(format!("{prefix}{}", file.path().display()))
    }
}

/// Adds our symbols to each `global:` list of a version script, whose comments may be in any encoding.
fn with_wayfuzz_global(script: &[u8]) -> Vec<u8> {
    let mut result = Vec::new();
    for part in script.split_inclusive(|&byte| byte == b':') {
        result.extend(part);
        if part.strip_suffix(b":").is_some_and(|label| label.trim_ascii_end().ends_with(b"global")) {
            result.extend(b" wayfuzz*;");
        }
    }
    result
}
