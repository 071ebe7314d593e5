//! Reads what a user asks to aim at: on the command line, in a stack trace, or in SARIF.

use crate::{files, sarif_regions, text};
use anyhow::{Context, Result, ensure};
use std::path::Path;
use wayfuzz_stages::directed::{AimSpec, Region, Regions};

const MAX_BYTES: usize = 256 << 20;

/// Parses what follows `--aim`.
pub fn parse_argument(text: &str) -> Result<AimSpec, &'static str> {
    let text = text.trim();
    // A qualified name in C++ or Rust has its colons in pairs.
    let is_name = !text.is_empty() && !text.contains(['/', '.']) && !text.replace("::", "").contains(':');
    match line_at_end(text) {
        Some((file, line)) => Ok(AimSpec::Line(file, line)),
        None if is_name => Ok(AimSpec::Function(text.into())),
        None => Err("give FILE:LINE, or the name of a function"),
    }
}

/// Parses `FILE:LINE`, which may be followed by a column.
fn line_at_end(text: &str) -> Option<(String, u32)> {
    fn split(text: &str) -> Option<(&str, u32)> {
        text.rsplit_once(':').and_then(|(before, number)| Some((before, number.parse().ok()?)))
    }
    let (before, last_number) = split(text)?;
    let (file, line) = split(before).unwrap_or((before, last_number));
    if file.is_empty() { None } else { Some((file.replace('\\', "/"), line)) }
}

/// Reads the file that follows `--aim-from`, where `-` is standard input.
pub fn load(path: &Path) -> Result<Vec<Region>> {
    let bytes =
        files::head(if path == Path::new("-") { Path::new("/dev/stdin") } else { path }, MAX_BYTES + 1);
    let bytes = bytes.with_context(|| format!("cannot read {path:?}; check the path after --aim-from"))?;
    ensure!(bytes.len() <= MAX_BYTES, "{path:?} is over 256 MiB: keep the part to aim at");
    parse(&text::decode(&bytes)).with_context(|| format!("cannot aim from {path:?}"))
}

/// Finds the lines that a stack trace or a SARIF log names.
pub fn parse(text: &str) -> Result<Vec<Region>> {
    let regions = if text.trim_start().starts_with('{') {
        sarif_regions::parse(text).context("it starts as SARIF, and is no JSON; make it again")?
    } else {
        of_stacks(text)
    };
    ensure!(
        !regions.is_empty(),
        "it names no line: give a sanitizer's or gdb's stack from a build with -g, or SARIF with results"
    );
    Ok(regions)
}

fn of_stacks(text: &str) -> Vec<Region> {
    let mut regions = Regions::default();
    for (file, line) in text.split(['\n', '\r']).filter_map(|line| of_frame(&console::strip_ansi_codes(line)))
    {
        let file = regions.file(&file);
        regions.push(Region { file, first: line, last: line });
    }
    regions.into_list()
}

/// Parses one line of a stack trace:
/// `#1 0x4a in f(int) /src/a.c:12:3`, `#1 f (n=0) at a.c:12`, the end of that on a line of its own, or UBSan's sentence.
fn of_frame(line: &str) -> Option<(String, u32)> {
    let line = line.trim();
    let is_frame = line
        .split(' ')
        .any(|word| word.strip_prefix('#').is_some_and(|number| number.parse::<u32>().is_ok()));
    let place = match line.split_once(": runtime error: ") {
        Some((place, _)) => place,
        None if is_frame || line.starts_with("at ") || line.contains(") at ") => line,
        None => return None,
    };
    let after_at = place.rsplit_once(") at ").map(|(_, file)| file).or(place.strip_prefix("at "));
    let from_root = match place.rfind(" /") {
        Some(at) => Some(&place[at + 1..]),
        None if place.starts_with('/') => Some(place),
        None => None,
    };
    line_at_end(after_at.or(from_root).or(place.rsplit(' ').next())?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(wayfuzz_core::testing::seeded())]

        #[test]
        fn each_tool_gives_the_same_line(file in "/[a-zé]{1,5}( [a-z]{1,3})?/[a-z]{1,5}\\.c", line in 1..99_999u32, end in "\r\n|\n") {
            let sarif = serde_json::json!({"runs": [{"artifacts": [{"location": {"uri": format!("file://{}", file.replace(' ', "%20"))}}],
                "results": [{"locations": [{"physicalLocation": {"artifactLocation": {"index": 0}, "region": {"startLine": line}}}]}]}]});
            for text in [
                format!("==1==ERROR at 12:30{end}    #0 0x4a in f(int, char) {file}:{line}:7{end}    #1 0x7f (/lib/libc.so.6+0x27){end}"),
                format!("#0  0x4a in f (s=0x1 \"a /b:1\") at {file}:{line}{end}"),
                format!("#0  f (n=0){end}    at {file}:{line}{end}"),
                format!("{file}:{line}:3: runtime error: overflow{end}"),
                sarif.to_string(),
            ] {
                prop_assert_eq!(parse(&text).unwrap(), [Region { file: file.as_str().into(), first: line, last: line }]);
            }
        }
    }
}
