//! Writes `make-input.py`, which expands a finding's pattern without wayfuzz.

use wayfuzz_core::growth::Growth;
use wayfuzz_core::pattern::{Mark, Pattern, Symbol};

const TEMPLATE: &str = include_str!("templates/make_input.py");

pub fn source(growth: &Growth, default_bytes: usize) -> String {
    let costliest = growth.costliest.as_ref().map_or("PATTERN".to_owned(), |other| literal(&other.pattern));
    let line = |line: &str| match line.split_once(" = ") {
        Some((name @ "PATTERN: Pattern", _)) => format!("{name} = {}\n", literal(&growth.pattern)),
        Some((name @ "COSTLIEST: Pattern", _)) => format!("{name} = {costliest}\n"),
        Some((name @ "DEFAULT_BYTES", _)) => format!("{name} = {default_bytes}\n"),
        _ => format!("{line}\n"),
    };
    TEMPLATE.lines().map(line).collect()
}

fn literal(pattern: &Pattern) -> String {
    let name = |mark| serde_json::json!(mark).to_string();
    let parts = pattern.0.iter().map(|part| format!("    [{}],\n", pieces(part, |bytes| bytes, name)));
    format!("[\n{}]", String::from_iter(parts))
}

/// A part as a list of byte strings and counters. `bytes` is given a literal that Python and Rust read alike.
pub fn pieces(part: &[Symbol], bytes: impl Fn(String) -> String, counter: impl Fn(Mark) -> String) -> String {
    let byte_of = |symbol: &Symbol| if let Symbol::Byte(byte) = symbol { Some(*byte) } else { None };
    let piece = |run: &[Symbol]| match run[0] {
        Symbol::Mark(mark) => counter(mark),
        Symbol::Byte(_) => {
            bytes(format!("b\"{}\"", Vec::from_iter(run.iter().filter_map(byte_of)).escape_ascii()))
        }
    };
    let runs = part.chunk_by(|one, next| byte_of(one).is_some() && byte_of(next).is_some());
    runs.map(piece).collect::<Vec<_>>().join(", ")
}
