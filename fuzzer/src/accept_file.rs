//! Reads the file of `--accept`, which lists the findings that may stay.

use crate::campaign::StoredFinding;
use crate::files::head;
use crate::text;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::path::Path;
use wayfuzz_engine::Accepted;

const LONGEST_FILE: usize = 64 << 20;

/// Reads the ids in the file, if the user gave one.
pub fn load(path: Option<&Path>) -> Result<Vec<String>> {
    let Some(path) = path else { return Ok(Vec::new()) };
    let bytes = head(path, LONGEST_FILE + 1)
        .with_context(|| format!("cannot read the accepted findings in {path:?}; check its path"))?;
    ensure!(bytes.len() <= LONGEST_FILE, "{path:?} is over 64 MiB: give --accept a list of ids");
    parse(&text::decode(&bytes)).with_context(|| format!("the accepted findings in {path:?}"))
}

/// What the ids of a file accept in a campaign. One that the campaign had in format 1 means that finding alone.
pub fn resolve(listed: &[String], findings: &[StoredFinding]) -> Accepted {
    let mut accepted = Accepted { ids: listed.to_vec(), legacy_ids: Vec::new() };
    for start in listed {
        let named: Vec<_> = findings.iter().filter(|finding| finding.answers_to(start)).collect();
        if named.is_empty() {
            accepted.legacy_ids.push(start.clone());
        }
        accepted.ids.extend(named.into_iter().map(|finding| finding.id.clone()));
    }
    accepted
}

/// Lists the ids to write in place of those of format 1, if any finding is accepted only by one of those.
pub fn warn_of_legacy_ids<'a>(accepted: &Accepted, findings: impl IntoIterator<Item = &'a StoredFinding>) {
    let is_by_legacy_id = |finding: &&StoredFinding| {
        accepted.has(&finding.id, &finding.legacy_id) && !accepted.has_id(&finding.id)
    };
    let line = |finding: &StoredFinding| format!("\n  {}  # was {}", finding.headline(), finding.legacy_id);
    let lines: BTreeSet<_> = findings.into_iter().filter(is_by_legacy_id).map(line).collect();
    if !lines.is_empty() {
        text::note(&format!(
            "warning: an id of format 1 accepts every failure at its line, new ones too. In its place in the accept \
             file, write those of these lines that you mean to accept:{}",
            String::from_iter(lines)
        ));
    }
}

/// Reads the ids that start the lines of a file. What follows an id on its line is the user's note, so lines of `wayfuzz show` can be pasted.
pub fn parse(text: &str) -> Result<Vec<String>> {
    let mut ids = Vec::new();
    for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
        let Some(word) = line.split('#').next().and_then(|rest| rest.split_whitespace().next()) else {
            continue;
        };
        let id = word.trim_end_matches([':', ',']).to_ascii_lowercase();
        ensure!(
            (4..=8).contains(&id.len()) && id.bytes().all(|digit| digit.is_ascii_hexdigit()),
            "line {number} starts with {word:?}, which is no id: give 4 to 8 of its hex digits, or start a comment with #"
        );
        ids.push(id);
    }
    Ok(ids)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_line_that_starts_with_no_id_is_named() {
        assert!(parse("# why\n3f2a\nzlib is fine\n").unwrap_err().to_string().starts_with("line 3"));
    }

    proptest! {
        #![proptest_config(wayfuzz_core::testing::seeded())]

        #[test]
        fn ids_are_read_whatever_surrounds_them(ids in proptest::collection::vec("[0-9a-f]{4,8}", 0..5), note in "( [ -~]{0,9})?", end in "\r\n|\n\n|\r") {
            let text: String = ids.iter().map(|id| format!(" {}{note}{end}# comment{end}", id.to_uppercase())).collect();
            prop_assert_eq!(parse(&text).unwrap(), ids);
        }
    }
}
