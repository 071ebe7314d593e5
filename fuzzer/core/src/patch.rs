//! The lines that a patch changes.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

/// For each file, the lines of its new version that were added or that follow a removal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Patch {
    /// They are in the order of [`ChangedFile::key`].
    files: Arc<Vec<ChangedFile>>,
}

/// One file of a patch.
#[derive(Debug, PartialEq)]
pub struct ChangedFile {
    /// Its [normalised] path, as the patch gives it.
    pub path: Box<str>,
    /// The numbers of its changed lines.
    pub lines: Vec<u32>,
}

impl ChangedFile {
    /// The path without its first folder, and that folder.
    fn key(&self) -> (&str, &str) {
        key_of(&self.path)
    }
}

fn key_of(path: &str) -> (&str, &str) {
    path.split_once('/').map_or(("", path), |(first, rest)| (rest, first))
}

impl Patch {
    /// Makes a patch of some files, which may be in any order, and may be listed more than once.
    pub fn new(mut files: Vec<ChangedFile>) -> Patch {
        files.sort_unstable_by(|a, b| a.key().cmp(&b.key()));
        files.dedup_by(|later, kept| {
            let is_the_same = later.path == kept.path;
            if is_the_same {
                kept.lines.append(&mut later.lines);
            }
            is_the_same
        });
        files.retain(|file| !file.lines.is_empty());
        for file in &mut files {
            file.lines.sort_unstable();
            file.lines.dedup();
        }
        Patch { files: Arc::new(files) }
    }

    /// The paths of the files that it changes.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|file| Path::new(&*file.path))
    }

    /// The changed lines of a source file in order, if the patch has any for it.
    ///
    /// The patch's paths are relative, and may start with a folder such as `b/` that the source's path lacks.
    /// So paths are matched from their ends, and the longest match wins.
    pub fn lines_of(&self, source: &str) -> Option<&[u32]> {
        let source = normalised(Path::new(source));
        let source = source.to_string_lossy();
        let shorter = source.match_indices('/').map(|(at, _)| &source[at + 1..]);
        let first_from =
            |key: (&str, &str)| self.files.get(self.files.partition_point(|file| file.key() < key));
        let file =
            [&*source].into_iter().chain(shorter).filter(|ending| !ending.is_empty()).find_map(|ending| {
                let whole = first_from(key_of(ending)).filter(|file| *file.path == *ending);
                whole.or_else(|| first_from((ending, "")).filter(|file| file.key().0 == ending))
            });
        file.map(|file| &file.lines[..])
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
