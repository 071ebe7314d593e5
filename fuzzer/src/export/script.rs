//! Writes `make-input.py`, which expands a finding's pattern without wayfuzz.

use super::pieces::in_python;
use wayfuzz_core::growth::Growth;

const TEMPLATE: &str = include_str!("templates/make_input.py");

pub fn source(growth: &Growth, default_bytes: usize) -> String {
    let costliest = growth.costliest.as_ref().map_or("PATTERN".to_owned(), |other| in_python(&other.pattern));
    let line = |line: &str| match line.split_once(" = ") {
        Some((name @ "PATTERN: Pattern", _)) => format!("{name} = {}\n", in_python(&growth.pattern)),
        Some((name @ "COSTLIEST: Pattern", _)) => format!("{name} = {costliest}\n"),
        Some((name @ "DEFAULT_BYTES", _)) => format!("{name} = {default_bytes}\n"),
        _ => format!("{line}\n"),
    };
    TEMPLATE.lines().map(line).collect()
}
