//! Writes a command's reports, and keeps them from destroying what it was given.

use crate::campaign::Stored;
use crate::text;
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};

/// Checks a file that is to be written. Inside a campaign, it may replace only one that has one of some extensions.
pub fn check_file(output: &Path, extensions: &[&str], given: &[&Path]) -> Result<()> {
    let folder = Path::new(".").join(output).with_file_name(".");
    folder.metadata().with_context(|| format!("cannot write {output:?}; check that its folder exists"))?;
    let is_a_report = output.extension().is_some_and(|end| extensions.iter().any(|own| end == *own));
    check(output, is_a_report, given)
}

/// Refuses an output that would replace a given path or a part of a campaign, or that would become an input.
/// `is_a_report` says that whatever is in its place now is an earlier report.
pub fn check(output: &Path, is_a_report: bool, given: &[&Path]) -> Result<()> {
    let place = without_links(output)?;
    for &path in given {
        let Ok(whole) = path.canonicalize() else { continue };
        ensure!(
            !whole.starts_with(&place),
            "writing {output:?} would replace {path:?}: give the output another name"
        );
        if place.starts_with(&whole) {
            ensure!(
                Stored::is_at(path),
                "{output:?} is among the inputs in {path:?}: write it somewhere else"
            );
            ensure!(
                is_a_report || !place.exists(),
                "{output:?} is a part of the campaign: give the output another name"
            );
        }
    }
    Ok(())
}

/// Writes a file, and says so.
pub fn write(path: &Path, text: String) -> Result<()> {
    std::fs::write(path, text)
        .with_context(|| format!("cannot write {path:?}; make room or fix its permissions"))?;
    text::note(&format!("wrote {}", text::quoted(path)));
    Ok(())
}

/// The canonical form of a path that may not exist yet.
fn without_links(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let resolved = |start: &Path| {
        Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?).components().collect())
    };
    Ok(path.ancestors().find_map(resolved).unwrap_or_else(|| path.clone()))
}
