//! The lines that a patch changes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

/// For each file, the lines of its new version that were added or that follow a removal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Patch {
    /// The changed lines, by the file's path as the patch gives it.
    pub changed_lines: BTreeMap<PathBuf, BTreeSet<u32>>,
}

impl Patch {
    /// The paths of the files that it changes.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.changed_lines.keys().map(PathBuf::as_path)
    }

    /// The changed lines of a source file, if the patch has any for it.
    ///
    /// The patch's paths are relative, and may start with a folder such as `b/` that the source's path lacks.
    /// So paths are matched from their ends, and the longest match wins.
    pub fn lines_of(&self, source: &str) -> Option<&BTreeSet<u32>> {
        let source = normalised(Path::new(source));
        let matches = self.changed_lines.iter().filter_map(|(path, lines)| {
            let shared = path.iter().rev().zip(source.iter().rev()).take_while(|(a, b)| a == b).count();
            if shared > 0 && shared + 1 >= path.iter().count() { Some((shared, lines)) } else { None }
        });
        matches.max_by_key(|(shared, _)| *shared).map(|(_, lines)| lines)
    }
}

/// Removes each `.` and `..` from a path, without looking at the file system.
pub fn normalised(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut result, part| {
        match part {
            Component::ParentDir => _ = result.pop(),
            Component::CurDir => {}
            _ => result.push(part),
        }
        result
    })
}
