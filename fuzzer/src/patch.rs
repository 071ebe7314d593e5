//! Reads a unified diff, as `git diff` and `diff -u` print it, for the lines that it changes.

use anyhow::{Context, Result, bail, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use wayfuzz_core::patch::{Patch, normalised};

/// The size limit of a patch, which guards against a wrong path.
const MAX_BYTES: usize = 256 << 20;
/// The start of a hunk's header. No line inside a hunk can start like this.
const HUNK_START: &str = "@@ ";

/// Reads the unified diff at `path`, or from standard input if that is `-`.
pub fn load(path: &Path) -> Result<Patch> {
    let file = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
    let bytes = crate::files::head(file, MAX_BYTES + 1)
        .with_context(|| format!("cannot read the patch {path:?}; check the path after --diff"))?;
    ensure!(bytes.len() <= MAX_BYTES, "the patch {path:?} is over 256 MiB: limit it to the sources");
    parse(&crate::text::decode(&bytes)).with_context(|| format!("the patch {path:?}"))
}

/// Parses a unified diff. Text between the hunks, such as a commit message, is ignored.
pub fn parse(text: &str) -> Result<Patch> {
    let text = console::strip_ansi_codes(text);
    // "\ No newline at end of file" changes no line number, and `diff` may print it in any language.
    let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.starts_with('\\'));
    let mut files = BTreeMap::<PathBuf, BTreeSet<u32>>::new();
    let mut file = None;
    let mut is_diff = false;
    // diffy gets one hunk at a time. Its parser of whole patches takes lines of a commit message for
    // file headers, and silently skips the commits of a mailbox that precede the first `---`.
    while let Some((number, line)) = lines.next() {
        if line.starts_with("diff --git ") {
            is_diff = true;
        } else if let Some(header) = line.strip_prefix("+++ ") {
            file = Some(files.entry(file_name(header)).or_default());
        } else if line.starts_with("@@@") {
            bail!("line {number} starts the combined diff of a merge: use `git diff PARENT MERGE`");
        } else if line.starts_with(HUNK_START)
            && let Some(file) = &mut file
        {
            let rest = lines.clone().map(|(_, line)| line).take_while(|line| !line.starts_with(HUNK_START));
            let text: String = std::iter::once(line).chain(rest).flat_map(|line| [line, "\n"]).collect();
            let damaged =
                || format!("the hunk at line {number} is damaged or cut short: make the patch again");
            for hunk in diffy::Patch::from_str(&text).ok().with_context(damaged)?.hunks() {
                file.extend(changed_lines(hunk).with_context(damaged)?);
                // An added line may look like a file header.
                lines.by_ref().take(hunk.lines().len()).for_each(drop);
            }
            is_diff = true;
        }
    }
    ensure!(is_diff, "it holds no unified diff: make one with `git diff` or `diff -u`");
    files.retain(|path, lines| path != Path::new("/dev/null") && !lines.is_empty());
    Ok(Patch { changed_lines: files })
}

/// Returns the path in a `+++` line. `diff -u` puts a tab and a date after it, and an unusual name is
/// quoted as in C.
fn file_name(header: &str) -> PathBuf {
    let name = header.split('\t').next().unwrap_or_default().trim_end();
    let unquoted = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let unescaped = unquoted.and_then(|quoted| crate::text::unescape(quoted.as_bytes()).ok());
    normalised(Path::new(unescaped.as_deref().map_or(name.into(), String::from_utf8_lossy).as_ref()))
}

/// Returns the lines of the new version that a hunk adds or that follow a removal. Returns `None` if a
/// line's number is too large.
fn changed_lines(hunk: &diffy::Hunk<str>) -> Option<Vec<u32>> {
    let range = hunk.new_range();
    // The start of an empty range is the line before it.
    let mut number = u32::try_from(range.start()).ok()?.checked_add(range.is_empty().into())?;
    let mut changed = Vec::new();
    for line in hunk.lines() {
        if !matches!(line, diffy::Line::Context(_)) {
            changed.push(number);
        }
        if !matches!(line, diffy::Line::Delete(_)) {
            number = number.checked_add(1)?;
        }
    }
    Some(changed)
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
        let patch = parse(GIT).unwrap();
        assert_eq!(lines(&patch, "/home/build/../src/new.c"), [11, 30]);
        assert_eq!(lines(&patch, "/home/café x.c"), [1, 2]);
        assert_eq!(patch.files().count(), 2);
    }

    #[test]
    fn a_file_of_the_same_name_in_another_folder_is_unchanged() {
        assert!(parse(GIT).unwrap().lines_of("/home/tests/new.c").is_none());
    }

    #[test]
    fn crlf_and_colour_change_nothing() {
        let coloured = GIT.replace("-b\n", "\x1b[31m-b\x1b[m\n").replace('\n', "\r\n");
        assert_eq!(parse(&coloured).unwrap(), parse(GIT).unwrap());
    }

    #[test]
    fn a_mailbox_gives_the_lines_of_every_commit_whatever_its_messages_say() {
        let mailbox = "From 1 Mon\nSubject: one\n\n--- a/a.c\n+++ b/a.c\n@@ -1 +1 @@\n-a\n\\ Kein Zeilenumbruch\n+b\n-- \n2.39\n\n\
            From 2 Mon\nSubject: two\n\n--- Notes\n--- C:\\notes\n---\n--- a/b.c\n+++ b/b.c\n@@ -4,0 +5 @@\n+c\n";
        let patch = parse(mailbox).unwrap();
        assert_eq!(lines(&patch, "/src/a.c"), [1]);
        assert_eq!(lines(&patch, "/src/b.c"), [5]);
    }

    #[test]
    fn a_patch_of_renames_and_binary_files_changes_no_line() {
        let text = "diff --git a/a.c b/b.c\nrename from a.c\nrename to b.c\n\
            diff --git a/c.png b/c.png\nBinary files a/c.png and b/c.png differ\n";
        assert_eq!(parse(text).unwrap(), Patch::default());
    }

    #[test]
    fn a_bad_hunk_is_refused_with_its_line() {
        for hunk in
            ["@@ -1,2 +1,2 @@\n a\n", "@@ -1 +x @@\n", "@@ -0,0 +4294967296 @@\n+a\n", "@@@ -1 -1 +1 @@@\n"]
        {
            let error = parse(&format!("--- a.c\n+++ a.c\n{hunk}")).unwrap_err();
            assert!(error.to_string().contains("line 3 "), "{error}");
        }
    }

    proptest! {
        #![proptest_config(wayfuzz_core::testing::seeded())]

        #[test]
        fn added_lines_are_found_where_they_were_put(start in 1..1000u32, added in proptest::collection::vec(any::<bool>(), 1..30)) {
            let body: String = added.iter().map(|&added| if added { "+++ x\n" } else { " @@ y\n" }).collect();
            let kept = added.iter().filter(|&&added| !added).count();
            let text = format!("--- f.c\t2020\n+++ f.c\t2021\n@@ -{start},{kept} +{start},{} @@\n{body}", added.len());
            let expected: Vec<_> = (start..).zip(&added).filter(|(_, added)| **added).map(|(line, _)| line).collect();
            prop_assert_eq!(lines(&parse(&text).unwrap(), "/src/f.c"), expected);
        }

        #[test]
        fn a_damaged_patch_is_read_or_refused_with_the_next_step(at in 0..GIT.len(), noise in "[-+@ ,0-9\n\"\\\\]{0,12}") {
            if let Err(error) = parse(&format!("{}{noise}{}", &GIT[..at], &GIT[at + 1..])) {
                prop_assert!(error.to_string().contains(": "), "{}", error);
            }
        }
    }
}
