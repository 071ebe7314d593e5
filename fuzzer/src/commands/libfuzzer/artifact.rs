//! The files in which libFuzzer's callers look for findings.

use crate::files::input_name;
use crate::text;
use anyhow::{Context, Result};
use wayfuzz_core::growth::{Growth, Order, Resource};
use wayfuzz_engine::Kind;
use wayfuzz_exec::Limits;
use wayfuzz_protocol::channel::MAX_INPUT;
use wayfuzz_protocol::flags::CommandLine;

/// A bomb's artifact is to cost this many times the limit. Its cost is extrapolated, and it may be replayed on a faster machine.
const MARGIN: f64 = 4.0;
/// An exponential's artifact has this many times the rounds of its last measurement.
const EXPONENTIAL_ROUNDS_FACTOR: usize = 3;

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

/// An expansion that should go past the limits, since callers believe only an artifact that fails when replayed.
pub fn fatal_expansion(growth: &Growth, limits: &Limits) -> Option<Vec<u8>> {
    let last = growth.measured.last()?;
    let pattern = &growth.pattern;
    let shortfall = match growth.resource {
        Resource::Time => limits.timeout.as_secs_f64() / last.seconds,
        Resource::Memory => limits.checks.memory as f64 / last.count as f64,
        // The proof's input overflows it already.
        Resource::Stack => return None,
    };
    let bytes = match growth.order {
        Order::Power(power) => (last.bytes as f64 * (MARGIN * shortfall).max(1.0).powf(1.0 / power)) as usize,
        Order::Exponential => pattern.bytes_at(EXPONENTIAL_ROUNDS_FACTOR * pattern.rounds_in(last.bytes)),
    };
    Some(pattern.expand(pattern.rounds_in(bytes.min(MAX_INPUT))))
}
