//! Reads a unified diff, as `git diff` and `diff -u` print it, for the lines that it changes.

use anyhow::{Context, Result, bail, ensure};
use std::borrow::Cow;
use std::path::Path;
use wayfuzz_core::patch::{ChangedFile, Patch, normalised};

/// The size limit of a patch, which guards against a wrong path.
const MAX_BYTES: usize = 256 << 20;
/// The start of a hunk's header.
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
    // "\ No newline at end of file" changes no line number, and `diff` may print it in any language.
    let mut lines =
        (1..).zip(text.lines().map(console::strip_ansi_codes)).filter(|(_, line)| !line.starts_with('\\'));
    let mut files = Vec::<ChangedFile>::new();
    let mut is_diff = false;
    while let Some((number, line)) = lines.next() {
        if line.starts_with("diff --git ") {
            is_diff = true;
        } else if let Some(header) = line.strip_prefix("+++ ") {
            files.pop_if(|file| file.lines.is_empty());
            files.push(ChangedFile { path: file_name(header), lines: Vec::new() });
        } else if line.starts_with("@@@") {
            bail!("line {number} starts the combined diff of a merge: use `git diff PARENT MERGE`");
        } else if let Some(header) = line.strip_prefix(HUNK_START)
            && let Some(file) = files.last_mut()
        {
            read_hunk(header, lines.by_ref().map(|(_, line)| line), &mut file.lines).with_context(|| {
                format!("the hunk at line {number} is damaged or cut short: make the patch again")
            })?;
            is_diff = true;
        }
    }
    ensure!(
        text.contains('\n') || !text.contains('\r'),
        "its lines end in CR alone: save it with LF or CRLF"
    );
    ensure!(is_diff, "it holds no unified diff: make one with `git diff` or `diff -u`");
    files.retain(|file| &*file.path != "/dev/null");
    Ok(Patch::new(files))
}

/// Returns the path in a `+++` line. `diff -u` puts a tab and a date after it, and an unusual name is
/// quoted as in C.
fn file_name(header: &str) -> Box<str> {
    let name = header.split('\t').next().unwrap_or_default().trim_end();
    let unquoted = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let unescaped = unquoted.and_then(|quoted| crate::text::unescape(quoted.as_bytes()).ok());
    let name = unescaped.as_deref().map_or(name.into(), String::from_utf8_lossy);
    normalised(Path::new(&*name)).to_string_lossy().into()
}

/// Takes as many lines as a hunk's header says, since an added line may look like a file's header. Adds to `changed`
/// the lines of the new version that the hunk adds or that follow a removal. Returns `None` if the hunk is damaged.
fn read_hunk<'a>(
    header: &str,
    mut lines: impl Iterator<Item = Cow<'a, str>>,
    changed: &mut Vec<u32>,
) -> Option<()> {
    let start_and_length = |range: &str| {
        let (start, length) = range.split_once(',').unwrap_or((range, "1"));
        start.parse::<u32>().ok().zip(length.parse::<u32>().ok())
    };
    let (old, new) = header.split_once(" @@")?.0.strip_prefix('-')?.split_once(" +")?;
    let (_, mut old_left) = start_and_length(old)?;
    let (start, mut new_left) = start_and_length(new)?;
    // The start of an empty range is the line before it.
    let mut number = start.checked_add((new_left == 0).into())?;
    while old_left > 0 || new_left > 0 {
        let (is_in_old, is_in_new) = match lines.next()?.as_bytes() {
            // Editors and mail programs remove the space of an empty line.
            [b' ', ..] | [] => (true, true),
            [b'-', ..] => (true, false),
            [b'+', ..] => (false, true),
            _ => return None,
        };
        if is_in_old != is_in_new && changed.last() != Some(&number) {
            changed.push(number);
        }
        old_left = old_left.checked_sub(is_in_old.into())?;
        new_left = new_left.checked_sub(is_in_new.into())?;
        number = number.checked_add(is_in_new.into())?;
    }
    Some(())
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
    fn the_longest_ending_of_a_path_decides_among_files_of_one_name() {
        let file = |(line, path)| format!("+++ {path}\n@@ -0,0 +{line} @@\n+\n");
        let paths = ["b/a.c", "b/lib/a.c", "src/a.c", "/abs/x/a.c", "b/lib/a.c", "c.c"];
        let patch = parse(&(1..).zip(paths).map(file).collect::<String>()).unwrap();
        let sources = ["/x/lib/a.c", "/x/src/a.c", "/abs/x/a.c", "/m/abs/x/a.c", "/x/c.c", "/x/ac.c"];
        assert_eq!(sources.map(|source| lines(&patch, source)), [&[2, 5][..], &[3], &[4], &[4], &[6], &[]]);
    }

    #[test]
    fn lines_that_end_in_cr_alone_are_named_as_the_cause() {
        assert!(parse(&GIT.replace('\n', "\r")).unwrap_err().to_string().contains("CR alone"));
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
