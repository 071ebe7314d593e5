//! Reads what a user asks to aim at: on the command line, in a stack trace, or in SARIF.

use crate::{files, text};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::path::Path;
use wayfuzz_stages::directed::AimSpec;

const MAX_BYTES: usize = 256 << 20;

/// Parses what follows `--aim`.
pub fn parse_argument(text: &str) -> Result<AimSpec, &'static str> {
    let text = text.trim();
    // A qualified name in C++ or Rust has its colons in pairs.
    let is_name = !text.is_empty() && !text.contains(['/', '.']) && !text.replace("::", "").contains(':');
    match line_at_end(text) {
        Some(line) => Ok(line),
        None if is_name => Ok(AimSpec::Function(text.into())),
        None => Err("give FILE:LINE, or the name of a function"),
    }
}

/// Parses `FILE:LINE`, which may be followed by a column.
fn line_at_end(text: &str) -> Option<AimSpec> {
    fn split(text: &str) -> Option<(&str, u32)> {
        text.rsplit_once(':').and_then(|(before, number)| Some((before, number.parse().ok()?)))
    }
    let (before, last_number) = split(text)?;
    let (file, line) = split(before).unwrap_or((before, last_number));
    if file.is_empty() { None } else { Some(AimSpec::Line(file.replace('\\', "/"), line)) }
}

/// Reads the file that follows `--aim-from`, where `-` is standard input.
pub fn load(path: &Path) -> Result<Vec<AimSpec>> {
    let bytes =
        files::head(if path == Path::new("-") { Path::new("/dev/stdin") } else { path }, MAX_BYTES + 1);
    let bytes = bytes.with_context(|| format!("cannot read {path:?}; check the path after --aim-from"))?;
    ensure!(bytes.len() <= MAX_BYTES, "{path:?} is over 256 MiB: keep the part to aim at");
    parse(&text::decode(&bytes)).with_context(|| format!("cannot aim from {path:?}"))
}

/// Finds the lines that a stack trace or a SARIF log names.
pub fn parse(text: &str) -> Result<Vec<AimSpec>> {
    let specs = if text.trim_start().starts_with('{') {
        of_sarif(&serde_json::from_str(text).context("it starts as SARIF, and is no JSON; make it again")?)
    } else {
        console::strip_ansi_codes(text).split(['\n', '\r']).filter_map(of_frame).collect()
    };
    ensure!(
        !specs.is_empty(),
        "it names no line: give a sanitizer's or gdb's stack from a build with -g, or SARIF with results"
    );
    Ok(specs)
}

/// Parses one line of a stack trace:
/// `#1 0x4a in f(int) /src/a.c:12:3`, `#1 f (n=0) at a.c:12`, the end of that on a line of its own, or UBSan's sentence.
fn of_frame(line: &str) -> Option<AimSpec> {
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

fn of_sarif(log: &Value) -> Vec<AimSpec> {
    fn each(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().into_iter().flatten()
    }
    let spec = |run: &Value, place: &Value| {
        let artifact = &place["artifactLocation"];
        let listed = || run["artifacts"][artifact["index"].as_u64()? as usize]["location"]["uri"].as_str();
        let uri = artifact["uri"].as_str().or_else(listed)?;
        let file =
            percent_encoding::percent_decode_str(uri.trim_start_matches("file://")).decode_utf8_lossy();
        Some(AimSpec::Line(file.into(), place["region"]["startLine"].as_u64()?.try_into().ok()?))
    };
    let places = each(&log["runs"]).flat_map(|run| {
        each(&run["results"]).flat_map(|result| each(&result["locations"])).map(move |place| (run, place))
    });
    places.filter_map(|(run, place)| spec(run, &place["physicalLocation"])).collect()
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
                prop_assert_eq!(parse(&text).unwrap(), [AimSpec::Line(file.clone(), line)]);
            }
        }
    }
}
