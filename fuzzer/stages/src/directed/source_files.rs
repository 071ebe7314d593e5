//! Finds the target's source file that a path names. Paths are matched from their ends, since a stack trace may come
//! from another machine.

use rustc_hash::FxHashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use wayfuzz_core::patch::normalised;

/// The paths of the target's source files.
pub struct SourceFiles<'a> {
    /// Each path after its parts in lower case, the last part first. They are sorted.
    by_ending: Vec<(Vec<OsString>, &'a Path)>,
    /// The answer for each ending that has been looked up. Many files may share one, as they do `mod.rs`.
    answers: FxHashMap<PathBuf, Rc<[&'a Path]>>,
}

impl<'a> SourceFiles<'a> {
    pub fn new(paths: impl Iterator<Item = &'a Path>) -> Self {
        let mut by_ending: Vec<_> = paths.map(|path| (folded_parts(path).collect(), path)).collect();
        by_ending.sort();
        SourceFiles { by_ending, answers: FxHashMap::default() }
    }

    /// Returns the files that share the most last parts with `name` in any letter case, and of those the ones that
    /// share the most exactly. With `is_whole`, every part of the name has to fit.
    pub fn best_fits(&mut self, name: &str, is_whole: bool) -> Rc<[&'a Path]> {
        let wanted = normalised(Path::new(name));
        let mut candidates = &self.by_ending[..];
        let mut shared = 0;
        for part in folded_parts(&wanted) {
            let start = candidates.partition_point(|(parts, _)| parts.get(shared) < Some(&part));
            let end = candidates.partition_point(|(parts, _)| parts.get(shared) <= Some(&part));
            if start == end {
                break;
            }
            candidates = &candidates[start..end];
            shared += 1;
        }
        let parts = wanted.iter().count();
        if shared == 0 || (is_whole && shared < parts) {
            return Rc::default();
        }
        let exact_parts =
            |path: &Path| path.iter().rev().zip(wanted.iter().rev()).take_while(|(a, b)| a == b).count();
        let answer = self.answers.entry(wanted.iter().skip(parts - shared).collect()).or_insert_with(|| {
            let paths = candidates.iter().map(|(_, path)| *path);
            let most = paths.clone().map(exact_parts).max();
            paths.filter(|path| Some(exact_parts(path)) == most).collect()
        });
        answer.clone()
    }
}

fn folded_parts(path: &Path) -> impl Iterator<Item = OsString> {
    path.iter().rev().map(|part| part.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_ending_wins_and_then_the_exact_letters() {
        let paths = ["/src/a.c", "/src/lib/a.c", "/src/lib/A.c", "/src/b.c", "a.c"];
        let mut files = SourceFiles::new(paths.iter().map(Path::new));
        let mut fits = |name, is_whole| files.best_fits(name, is_whole).to_vec();
        assert_eq!(fits("/else/LIB/a.c", false), [Path::new("/src/lib/a.c")]);
        assert_eq!(fits("../src/B.C", true), [Path::new("/src/b.c")]);
        assert_eq!(
            [fits("a.c", true).len(), fits("else/b.c", true).len(), fits("c.c", false).len()],
            [3, 0, 0]
        );
    }
}
