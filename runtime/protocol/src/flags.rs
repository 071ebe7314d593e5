//! Parses libFuzzer's command line. A harness uses this to replay files, and the engine for every other task.

use alloc::{format, string::String, vec::Vec};

/// The flags that have an effect. Each has its name, its default unless it takes text, and its line of
/// help.
pub const FLAGS: [(&str, Option<i64>, &str); 37] = [
    ("runs", Some(-1), "stop after this many runs; with files, run each this often"),
    ("max_total_time", Some(0), "stop after this many seconds"),
    ("seed", Some(0), "seeds the mutators; 0 picks one"),
    ("max_len", Some(0), "the longest input; 0 is the longest seed, from 4096 bytes to 1 MiB"),
    ("len_control", Some(100), "0 makes inputs of any length from the start"),
    ("only_ascii", Some(0), "1 makes printable inputs only"),
    ("dict", None, "a dictionary"),
    ("seed_inputs", None, "more seeds, with commas between, or @ and a file of that"),
    (
        "reload",
        Some(1),
        "looks for others' new files in the first folder after this many seconds; 0 never does",
    ),
    ("create_missing_dirs", Some(0), "1 makes the first folder, and that of the artifacts"),
    ("timeout", Some(1200), "a run of this many seconds is a timeout"),
    ("report_slow_units", Some(10), "a run of this many seconds is saved as slow-unit-"),
    ("rss_limit_mb", Some(2048), "a run that takes more memory is an oom; 0 is no limit"),
    ("malloc_limit_mb", Some(0), "a larger request is an oom; 0 is -rss_limit_mb"),
    ("detect_leaks", Some(1), "0 does not ask LeakSanitizer after each run"),
    ("artifact_prefix", None, "starts the path of an input that fails"),
    ("exact_artifact_path", None, "the whole of that path"),
    ("error_exitcode", Some(77), "the exit code of a crash or a leak"),
    ("timeout_exitcode", Some(70), "the exit code of a timeout"),
    ("merge", Some(0), "1 adds to the first folder what the others have that is new"),
    ("set_cover_merge", Some(0), "the same"),
    ("merge_control_file", None, "a file that saves a later merge from running the same inputs again"),
    ("use_value_profile", Some(0), "1 makes a merge keep what is new to the domain cmp too"),
    ("minimize_crash", Some(0), "1 shrinks a file that fails"),
    ("cleanse_crash", Some(0), "1 overwrites the bytes that a file does not need to fail"),
    ("fork", Some(0), "this many workers, which go on past the failures that are ignored"),
    ("ignore_timeouts", Some(1), "with -fork"),
    ("ignore_ooms", Some(1), "with -fork"),
    ("ignore_crashes", Some(0), "with -fork"),
    ("jobs", Some(0), "this many workers, up to half the cores, on one corpus and one log"),
    ("workers", Some(0), "with -jobs, the number of workers"),
    ("close_fd_mask", Some(0), "silences the target: 1 standard output, 2 standard error, 3 both"),
    ("print_final_stats", Some(0), "1 prints the stat:: lines at the end"),
    ("print_coverage", Some(0), "1 prints at the end which functions and edges were reached"),
    ("verbosity", Some(1), "0 prints no progress"),
    ("ignore_remaining_args", Some(0), "1 leaves the words after it to the harness"),
    ("help", Some(0), "1 prints this"),
];

/// libFuzzer's exit code for a run that takes too much memory.
pub const OOM_EXIT: u8 = 71;
/// libFuzzer's exit code after `SIGINT` or `SIGTERM`.
pub const INTERRUPTED_EXIT: u8 = 72;

/// A parsed libFuzzer command line.
#[derive(Default)]
pub struct CommandLine<'a> {
    /// The words that are not flags: files and folders.
    pub paths: Vec<&'a [u8]>,
    flags: Vec<Flag>,
}

/// One `-name=value` on the command line.
struct Flag {
    name: String,
    value: String,
}

/// What a known flag takes.
enum Takes {
    Text,
    Number { default: i64 },
}

/// Returns what a flag takes, or `None` if it is not one of `FLAGS`.
fn takes(name: &str) -> Option<Takes> {
    let (_, default, _) = FLAGS.iter().find(|(known, _, _)| *known == name)?;
    Some(default.map_or(Takes::Text, |default| Takes::Number { default }))
}

impl<'a> CommandLine<'a> {
    /// Sorts the words after the program's name into flags and paths. `check` reports any mistakes.
    pub fn parse(words: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut line = CommandLine::default();
        // Words with two dashes are the harness's own.
        for word in words.into_iter().filter(|word| !word.starts_with(b"--")) {
            let Some(flag) = word.strip_prefix(b"-").map(String::from_utf8_lossy) else {
                line.paths.push(word);
                continue;
            };
            let (name, value) = flag.split_once('=').unwrap_or((&flag, "1"));
            line.flags.push(Flag { name: name.into(), value: value.into() });
            if name == "ignore_remaining_args" && value != "0" {
                break;
            }
        }
        line
    }

    /// Returns a flag's value. If the flag is given more than once, the last one counts.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.flags.iter().rev().find(|flag| flag.name == name).map(|flag| flag.value.as_str())
    }

    /// Returns a flag's number, or else its default. Panics unless `FLAGS` says that it takes a number.
    pub fn number(&self, name: &str) -> i64 {
        let Some(Takes::Number { default }) = takes(name) else { panic!("-{name} takes no number") };
        self.text(name).and_then(|value| value.parse().ok()).unwrap_or(default)
    }

    /// Returns a flag's number if it is above zero. Any other asks for no limit, or for the default.
    pub fn positive(&self, name: &str) -> Option<u64> {
        self.number(name).try_into().ok().filter(|&number| number > 0)
    }

    /// Whether a flag's number is other than zero.
    pub fn is_set(&self, name: &str) -> bool {
        self.number(name) != 0
    }

    /// Whether either of the flags for a merge is set.
    pub fn merges(&self) -> bool {
        self.is_set("merge") || self.is_set("set_cover_merge")
    }

    /// Whether no flag asks for a task such as a merge, so that any files are only to be replayed.
    pub fn has_no_task(&self) -> bool {
        !self.merges() && !["minimize_crash", "cleanse_crash", "help"].iter().any(|name| self.is_set(name))
    }

    /// Returns the most bytes that a run may have allocated in all, and the most for one request.
    pub fn memory_limits(&self) -> (u64, u64) {
        let bytes = |name| self.positive(name).map(|megabytes| megabytes.saturating_mul(1 << 20));
        let total = bytes("rss_limit_mb").unwrap_or(u64::MAX);
        (total, bytes("malloc_limit_mb").unwrap_or(total))
    }

    /// Returns a warning for each flag that has no effect, or an error for one whose value cannot be
    /// read.
    pub fn check(&self) -> Result<Vec<String>, String> {
        let mut warnings = Vec::new();
        for Flag { name, value } in &self.flags {
            match takes(name) {
                None => warnings.push(format!(
                    "WARNING: -{} has no effect in wayfuzz; -help=1 lists the flags that do",
                    name.escape_debug()
                )),
                Some(Takes::Number { .. }) if value.parse::<i64>().is_err() => {
                    return Err(format!("-{name}={} is not a number: give one", value.escape_debug()));
                }
                Some(_) => {}
            }
        }
        Ok(warnings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn parse(text: &str) -> CommandLine<'_> {
        CommandLine::parse(text.split(' ').map(str::as_bytes))
    }

    #[test]
    fn the_last_flag_wins_and_the_harness_keeps_its_own_words() {
        let line = parse("-runs=1 a --own -runs=7 -odd=1 b -ignore_remaining_args=1 c -runs=9");
        assert_eq!((line.number("runs"), line.number("timeout")), (7, 1200));
        assert_eq!(line.paths, [b"a", b"b"]);
        assert!(matches!(&line.check().unwrap()[..], [warning] if warning.contains("-odd")));
        assert!(parse("-runs=many").check().is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_words_leave_a_number_that_follows_them(words in any::<Vec<Vec<u8>>>(), runs: i64) {
            let last = format!("-runs={runs}");
            let line = CommandLine::parse(words.iter().map(Vec::as_slice).chain([last.as_bytes()]));
            prop_assert_eq!(line.number("runs"), runs);
            prop_assert_eq!(line.paths.len(), words.iter().filter(|word| !word.starts_with(b"-")).count());
        }
    }
}
