//! Reads a unified diff, as `git diff` and `diff -u` print it, for the lines that it changes.

use anyhow::{Context, Result, bail, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Component, Path, PathBuf};

const MAX_BYTES: u64 = 256 << 20;

/// For each file, the lines of its new version that were added or that follow a removal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Patch(BTreeMap<PathBuf, BTreeSet<u32>>);

impl Patch {
    /// `-` is standard input.
    pub fn load(path: &Path) -> Result<Patch> {
        let file = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
        let mut bytes = Vec::new();
        let read =
            std::fs::File::open(file).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        read.with_context(|| format!("cannot read the patch {path:?}; check the path after --diff"))?;
        ensure!(
            bytes.len() as u64 <= MAX_BYTES,
            "the patch {path:?} is over 256 MiB: limit it to the sources"
        );
        Patch::parse(&crate::text::decode(&bytes)).with_context(|| format!("the patch {path:?}"))
    }

    pub fn parse(text: &str) -> Result<Patch> {
        let (mut patch, mut file, mut is_diff) = (Patch::default(), None, false);
        let text = console::strip_ansi_codes(text);
        let mut lines = (1..).zip(text.lines()).peekable();
        while let Some((number, line)) = lines.next() {
            is_diff |= line.starts_with("diff --git ");
            if let Some(name) = line.strip_prefix("+++ ") {
                file = Some(patch.0.entry(file_name(name)).or_default());
            } else if line.starts_with("@@@") {
                bail!("line {number} starts the combined diff of a merge: use `git diff PARENT MERGE`");
            } else if let (Some(file), true) = (&mut file, line.starts_with("@@ ")) {
                let hunk = Hunk::parse(line)
                    .with_context(|| format!("line {number} is no hunk header: make the patch again"))?;
                let changed = hunk.read(&mut lines).with_context(|| {
                    format!("the hunk at line {number} is cut short: make the patch again")
                })?;
                file.extend(changed);
                is_diff = true;
            }
        }
        ensure!(is_diff, "it holds no unified diff: make one with `git diff` or `diff -u`");
        patch.0.retain(|path, lines| path != Path::new("/dev/null") && !lines.is_empty());
        Ok(patch)
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(PathBuf::as_path)
    }

    /// The patch's paths are relative, and may start with a folder such as `b/` that the source's
    /// path lacks. Of those that fit, the longest wins.
    pub fn lines_of(&self, source: &str) -> Option<&BTreeSet<u32>> {
        let source = normalised(Path::new(source));
        let fit = |path: &Path| {
            let shared = path.iter().rev().zip(source.iter().rev()).take_while(|(a, b)| a == b).count();
            (shared > 0 && shared + 1 >= path.iter().count()).then_some(shared)
        };
        self.0
            .iter()
            .filter_map(|(path, lines)| Some((fit(path)?, lines)))
            .max_by_key(|(fit, _)| *fit)
            .map(|(_, lines)| lines)
    }
}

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

/// `diff -u` puts a tab and a date after the name. An unusual name is quoted as in C.
fn file_name(header: &str) -> PathBuf {
    let name = header.split('\t').next().unwrap_or_default().trim_end();
    let unquoted = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let unescaped = unquoted.and_then(|quoted| crate::text::unescape(quoted.as_bytes()).ok());
    normalised(Path::new(unescaped.as_deref().map_or(name.into(), String::from_utf8_lossy).as_ref()))
}

struct Hunk {
    old_lines: u32,
    new_start: u32,
    new_lines: u32,
}

impl Hunk {
    fn parse(header: &str) -> Option<Hunk> {
        let range = |word: &str, sign: char| {
            let word = word.strip_prefix(sign)?;
            let (start, count) = word.split_once(',').unwrap_or((word, "1"));
            Some((start.parse::<u32>().ok()?, count.parse::<u32>().ok()?))
        };
        let mut words = header.split(' ').skip(1);
        let ((_, old_lines), (new_start, new_lines)) =
            (range(words.next()?, '-')?, range(words.next()?, '+')?);
        // An empty range names the line before it.
        Some(Hunk { old_lines, new_start: new_start.checked_add((new_lines == 0).into())?, new_lines })
    }

    fn read<'a>(mut self, lines: &mut impl Iterator<Item = (usize, &'a str)>) -> Option<Vec<u32>> {
        let (mut changed, mut line) = (Vec::new(), self.new_start);
        while self.old_lines > 0 || self.new_lines > 0 {
            // Editors strip the space from an empty line of context.
            let (old, new) = match lines.next()?.1.bytes().next().unwrap_or(b' ') {
                b' ' => (1, 1),
                b'+' => (0, 1),
                b'-' => (1, 0),
                b'\\' => continue,
                _ => return None,
            };
            changed.extend((old != new).then_some(line));
            (self.old_lines, self.new_lines) =
                (self.old_lines.checked_sub(old)?, self.new_lines.checked_sub(new)?);
            line = line.checked_add(new)?;
        }
        Some(changed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const GIT: &str = "diff --git a/old.c b/src/new.c\nrename from old.c\nrename to src/new.c\n--- a/old.c\n+++ b/src/new.c\n\
        @@ -10,4 +10,4 @@ int f()\n a\n-b\n+++ c\n\n d\n@@ -30 +29,0 @@\n-gone\n\\ No newline at end of file\n\
        --- a/deleted.c\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n\
        --- /dev/null\n+++ \"b/caf\\303\\251 x.c\"\n@@ -0,0 +1,2 @@\n+a\n+b\n";

    fn lines(patch: &Patch, source: &str) -> Vec<u32> {
        patch.lines_of(source).into_iter().flatten().copied().collect()
    }

    #[test]
    fn renamed_new_and_deleted_files_give_the_new_versions_lines() {
        let patch = Patch::parse(GIT).unwrap();
        assert_eq!(lines(&patch, "/home/build/../src/new.c"), [11, 30]);
        assert_eq!(lines(&patch, "/home/café x.c"), [1, 2]);
        assert_eq!(patch.files().count(), 2);
    }

    #[test]
    fn a_file_of_the_same_name_in_another_folder_is_unchanged() {
        assert!(Patch::parse(GIT).unwrap().lines_of("/home/tests/new.c").is_none());
    }

    #[test]
    fn crlf_and_colour_change_nothing() {
        let coloured = GIT.replace("-b\n", "\x1b[31m-b\x1b[m\n").replace('\n', "\r\n");
        assert_eq!(Patch::parse(&coloured).unwrap(), Patch::parse(GIT).unwrap());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn added_lines_are_found_where_they_were_put(start in 1..1000u32, added in proptest::collection::vec(any::<bool>(), 1..30)) {
            let body: String = added.iter().map(|&added| if added { "+++ x\n" } else { " @@ y\n" }).collect();
            let kept = added.iter().filter(|&&added| !added).count();
            let text = format!("--- f.c\t2020\n+++ f.c\t2021\n@@ -{start},{kept} +{start},{} @@\n{body}", added.len());
            let expected: Vec<_> = (start..).zip(&added).filter(|(_, added)| **added).map(|(line, _)| line).collect();
            prop_assert_eq!(lines(&Patch::parse(&text).unwrap(), "/src/f.c"), expected);
        }

        #[test]
        fn a_damaged_patch_is_read_or_refused_with_the_next_step(at in 0..GIT.len(), noise in "[-+@ ,0-9\n\"\\\\]{0,12}") {
            if let Err(error) = Patch::parse(&format!("{}{noise}{}", &GIT[..at], &GIT[at + 1..])) {
                prop_assert!(error.to_string().contains(": "), "{}", error);
            }
        }
    }
}
