//! A library that hides its symbols with a version script, or binds them with `-Bsymbolic`, would get
//! a second copy of each domain's variables. So the linker gets the same rules, less our symbols.

use anyhow::Result;
use std::ffi::OsString;
use std::io::Write;
use tempfile::NamedTempFile;

/// Rewrites the linker's options. They name files that last as long as the result.
pub fn keep_ours(words: &mut [OsString]) -> Result<Vec<NamedTempFile>> {
    let mut rewriter = Rewriter { files: Vec::new(), script_is_next: false };
    let mut follows_xlinker = false;
    for word in words {
        let text = word.to_str().unwrap_or_default();
        if std::mem::replace(&mut follows_xlinker, text == "-Xlinker") && !text.is_empty() {
            *word = rewriter.option(text)?.into();
        } else if text.starts_with("-Wl,") {
            let options: Vec<_> =
                text.split(',').map(|option| rewriter.option(option)).collect::<Result<_>>()?;
            *word = options.join(",").into();
        }
    }
    Ok(rewriter.files)
}

struct Rewriter {
    files: Vec<NamedTempFile>,
    script_is_next: bool,
}

impl Rewriter {
    fn option(&mut self, option: &str) -> Result<String> {
        let rest = option.trim_start_matches('-').strip_prefix("version-script");
        let script = match option {
            "-Wl" => None,
            "-Bsymbolic" => return self.with_file("--dynamic-list=", "{ wayfuzz*; };"),
            _ if std::mem::replace(&mut self.script_is_next, rest == Some("")) => Some(option),
            _ => rest.and_then(|rest| rest.strip_prefix('=')),
        };
        // A script that cannot be read is the linker's to report.
        let Some((path, Ok(script))) = script.map(|path| (path, std::fs::read_to_string(path))) else {
            return Ok(option.to_owned());
        };
        let widen = |part: &str| match part.trim_end_matches(':').trim_end().ends_with("global") {
            true => format!("{part} wayfuzz*;"),
            false => part.to_owned(),
        };
        let widened: String = script.split_inclusive(':').map(widen).collect();
        self.with_file(&option[..option.len() - path.len()], &widened)
    }

    fn with_file(&mut self, flag: &str, text: &str) -> Result<String> {
        let file = self.files.push_mut(NamedTempFile::new()?);
        file.write_all(text.as_bytes())?;
        Ok(format!("{flag}{}", file.path().display()))
    }
}
