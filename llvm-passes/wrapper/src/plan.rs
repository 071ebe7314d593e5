//! Works out whether a command line compiles, links, or is one that clang rejects.

use crate::arguments::{Arguments, response_words};
use crate::tool;
use anyhow::{Result, ensure};
use std::ffi::OsString;
use std::process::{Command, Output};

/// A library folder that is added to the dry run. Clang passes it to the linker alone, whatever that is
/// called, and it is not an input, so it causes no link.
const LINK_MARKER: &str = "-L/wayfuzz-link-marker";

/// The actions of `clang -cc1` that generate code, and so run the plugin.
const CODE_ACTIONS: [&str; 4] = ["-emit-obj", "-S", "-emit-llvm", "-emit-llvm-bc"];

/// Clang's exit code for a command line that it rejects.
pub const REJECTED: u8 = 1;

/// What clang would do with a command line.
pub enum Plan {
    Run(Steps),
    /// Clang rejects the command line, and prints this.
    Reject(Output),
}

/// The steps of a command to which the wrapper adds flags.
#[derive(Debug, PartialEq)]
pub struct Steps {
    pub compiles: bool,
    /// The linker's command line, if the command links.
    pub link: Option<Vec<OsString>>,
}

impl Plan {
    /// Makes the plan for `arguments`. `clang` makes a command with no arguments of the user's, and `words`
    /// are those arguments in the form that clang is to get.
    pub fn of(arguments: &Arguments, clang: impl Fn() -> Command, words: &[OsString]) -> Result<Plan> {
        if ["-E", "-M", "-MM", "-fsyntax-only"].iter().any(|flag| arguments.has_driver_flag(flag)) {
            return Ok(Plan::Run(Steps { compiles: false, link: None }));
        }
        // Assembly for another architecture is allowed, and only the dry run tells it from C.
        let stops_before_link = arguments.has_driver_flag("-c") || arguments.has_driver_flag("-S");
        if stops_before_link && arguments.other_architecture().is_none() {
            return Ok(Plan::Run(Steps { compiles: true, link: None }));
        }
        // Only clang knows which words are inputs, and which of those are headers. `-ccc-print-phases` would
        // be easier to read, but clang 22 crashes in it on options that it rewrites, such as `-lstdc++`.
        // Our flags go first, where an option that lacks its value cannot take them for it.
        let mut dry_run = clang();
        dry_run.args(["-###", "-Qunused-arguments", LINK_MARKER]).args(words);
        let jobs = tool::output(&mut dry_run)?;
        if !jobs.status.success() {
            // This prints clang's diagnostics and nothing else. It runs no job, so it cannot leave a program
            // that has no instrumentation.
            let check = tool::output(clang().arg("-fdriver-only").args(words))?;
            if check.status.code() == Some(REJECTED.into()) {
                return Ok(Plan::Reject(check));
            }
        }
        let is_silent = jobs.stdout.is_empty() && jobs.stderr.is_empty();
        ensure!(
            jobs.status.success() && !is_silent,
            "cannot tell whether this command compiles or links, since `{} -###` failed ({}): \
            run that with the same arguments to see why, or name another clang in WAYFUZZ_CLANG",
            dry_run.get_program().display(),
            tool::cause(&jobs)
        );
        Ok(Plan::Run(Steps::from_jobs(&String::from_utf8_lossy(&jobs.stderr))))
    }
}

impl Steps {
    /// Reads what `clang -###` prints: a line for each job, with every word in double quotes.
    fn from_jobs(jobs: &str) -> Steps {
        let has_word = |text: &str, word: &str| text.contains(&format!(" \"{word}\""));
        let generates_code =
            |job: &str| has_word(job, "-cc1") && CODE_ACTIONS.iter().any(|action| has_word(job, action));
        // The link is the last job.
        let link = jobs.find(&format!(" \"{LINK_MARKER}\"")).map(|marker| {
            let start = jobs[..marker].rfind("\n \"").unwrap_or(0);
            response_words(&jobs.as_bytes()[start..])
        });
        Steps { compiles: jobs.lines().any(generates_code), link }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    /// Prints a job as clang does.
    fn job(words: &[&str]) -> String {
        let escape = |word: &str| word.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$");
        words.iter().map(|word| format!(" \"{}\"", escape(word))).collect::<String>() + "\n"
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_users_own_words_do_not_change_the_steps(
            compiles: bool,
            links: bool,
            text in r#"-DX=( |"|\\|\n|-cc1|-S|-emit-obj|-L/wayfuzz-link-marker){0,12}"#,
        ) {
            let mut jobs = job(&["clang", "-cc1", if compiles { "-emit-obj" } else { "-emit-pch" }, &text]);
            let mut link = None;
            if links {
                let words = ["ld", LINK_MARKER, "-S", &text];
                jobs += &job(&words);
                link = Some(words.map(OsString::from).to_vec());
            }
            prop_assert_eq!(Steps::from_jobs(&jobs), Steps { compiles, link });
        }
    }
}
