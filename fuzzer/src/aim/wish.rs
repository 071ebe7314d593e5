//! What a user asks to aim at: on the command line, in a stack trace, or in SARIF.

use crate::search::seeds;
use crate::text;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::path::Path;

const MAX_BYTES: usize = 256 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Wish {
    Line(String, u32),
    Function(String),
}

#[derive(Default)]
pub struct Wishes {
    /// Each of these has to be found.
    pub typed: Vec<Wish>,
    /// Files also name code that is not in the target.
    pub read: Vec<Wish>,
}

impl Wishes {
    pub fn is_empty(&self) -> bool {
        self.typed.is_empty() && self.read.is_empty()
    }
}

impl Wish {
    pub fn parse(text: &str) -> Result<Wish, &'static str> {
        let text = text.trim();
        // A qualified name in C++ or Rust has its colons in pairs.
        let is_name = !text.is_empty() && !text.contains(['/', '.']) && !text.replace("::", "").contains(':');
        line_at_end(text)
            .or(is_name.then(|| Wish::Function(text.into())))
            .ok_or("give FILE:LINE, or the name of a function")
    }
}

impl std::fmt::Display for Wish {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Wish::Line(file, line) => write!(f, "{file}:{line}"),
            Wish::Function(name) => f.write_str(name),
        }
    }
}

/// `FILE:LINE`, perhaps with a column.
fn line_at_end(text: &str) -> Option<Wish> {
    fn split(text: &str) -> Option<(&str, u32)> {
        text.rsplit_once(':').and_then(|(before, number)| Some((before, number.parse().ok()?)))
    }
    let last = split(text)?;
    let (file, line) = split(last.0).unwrap_or(last);
    (!file.is_empty()).then(|| Wish::Line(file.replace('\\', "/"), line))
}

/// `-` is standard input.
pub fn load(path: &Path) -> Result<Vec<Wish>> {
    let bytes =
        seeds::head(if path == Path::new("-") { Path::new("/dev/stdin") } else { path }, MAX_BYTES + 1);
    let bytes = bytes.with_context(|| format!("cannot read {path:?}; check the path after --aim-from"))?;
    ensure!(bytes.len() <= MAX_BYTES, "{path:?} is over 256 MiB: keep the part to aim at");
    parse(&text::decode(&bytes)).with_context(|| format!("cannot aim from {path:?}"))
}

pub fn parse(text: &str) -> Result<Vec<Wish>> {
    let wishes = if text.trim_start().starts_with('{') {
        of_sarif(&serde_json::from_str(text).context("it starts as SARIF, and is no JSON; make it again")?)
    } else {
        console::strip_ansi_codes(text).split(['\n', '\r']).filter_map(of_frame).collect()
    };
    ensure!(
        !wishes.is_empty(),
        "it names no line: give a sanitizer's or gdb's stack from a build with -g, or SARIF with results"
    );
    Ok(wishes)
}

/// `#1 0x4a in f(int) /src/a.c:12:3`, `#1 f (n=0) at a.c:12`, the end of that on a line of its own, or UBSan's sentence.
fn of_frame(line: &str) -> Option<Wish> {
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
    let from_root = place.rfind(" /").map(|at| &place[at + 1..]).or(place.starts_with('/').then_some(place));
    line_at_end(after_at.or(from_root).or(place.rsplit(' ').next())?)
}

fn of_sarif(log: &Value) -> Vec<Wish> {
    fn each(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().into_iter().flatten()
    }
    let wish = |run: &Value, place: &Value| {
        let artifact = &place["artifactLocation"];
        let listed = || run["artifacts"][artifact["index"].as_u64()? as usize]["location"]["uri"].as_str();
        let uri = artifact["uri"].as_str().or_else(listed)?;
        let file =
            percent_encoding::percent_decode_str(uri.trim_start_matches("file://")).decode_utf8_lossy();
        Some(Wish::Line(file.into(), place["region"]["startLine"].as_u64()?.try_into().ok()?))
    };
    let places = each(&log["runs"]).flat_map(|run| {
        each(&run["results"]).flat_map(|result| each(&result["locations"])).map(move |place| (run, place))
    });
    places.filter_map(|(run, place)| wish(run, &place["physicalLocation"])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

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
                prop_assert_eq!(parse(&text).unwrap(), [Wish::Line(file.clone(), line)]);
            }
        }
    }
}
