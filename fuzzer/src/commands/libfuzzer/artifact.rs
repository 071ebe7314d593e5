//! The files in which libFuzzer's callers look for findings.

use crate::files::input_name;
use crate::text;
use anyhow::{Context, Result};
use wayfuzz_engine::Kind;
use wayfuzz_protocol::flags::CommandLine;

fn prefix<'a>(flags: &'a CommandLine) -> &'a str {
    flags.text("artifact_prefix").unwrap_or("./")
}

pub fn path(flags: &CommandLine, name: &str) -> String {
    let exact = flags.text("exact_artifact_path").filter(|path| !path.is_empty());
    exact.map_or(format!("{}{name}", prefix(flags)), str::to_owned)
}

fn write(path: &str, input: &[u8]) -> Result<()> {
    std::fs::write(path, input).with_context(|| {
        format!(
            "cannot write {path:?}; make room, or fix its folder. The input is b\"{}\"",
            input.escape_ascii()
        )
    })
}

/// Prints the line by which callers learn of an artifact. They take the first for the failure that ended the run.
fn announce(flags: &CommandLine, path: &str) {
    text::note(&format!("artifact_prefix='{}'; Test unit written to {path}", prefix(flags)));
}

pub fn save(flags: &CommandLine, kind: Kind, input: &[u8]) -> Result<()> {
    save_unannounced(flags, kind, input).map(|path| announce(flags, &path))
}

/// Saves the input of a failure that did not end the run, and returns its path.
pub fn save_unannounced(flags: &CommandLine, kind: Kind, input: &[u8]) -> Result<String> {
    let word = match kind {
        Kind::Hang => "timeout",
        // Callers look only for the names that libFuzzer has.
        Kind::Limit => "crash",
        _ => kind.name(),
    };
    let path = path(flags, &format!("{word}-{}", input_name(input)));
    write(&path, input).map(|()| path)
}

/// Saves an input that is no failure, and returns its path. It never goes to the exact path, where it would be
/// taken for a failure, or overwrite one.
pub fn save_beside(flags: &CommandLine, word: &str, input: &[u8]) -> Result<String> {
    let path = format!("{}{word}-{}", prefix(flags), input_name(input));
    write(&path, input).map(|()| path)
}

/// Saves an input that was only slow.
pub fn save_slow(flags: &CommandLine, input: &[u8]) -> Result<()> {
    save_beside(flags, "slow-unit", input).map(|path| announce(flags, &path))
}
