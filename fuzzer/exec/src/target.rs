//! The command line of a native target.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use wayfuzz_core::text::quoted;

/// A program and its arguments, in which `@@` stands for the input's file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    /// The program's absolute path, and then its arguments.
    pub command: Vec<String>,
    /// The folder that it runs in.
    pub directory: PathBuf,
    /// Whether it has its own `main`, and so is forked for each run. That is known once it has been started.
    #[serde(default)]
    pub forks: bool,
    /// Whether its standard output goes to ours.
    #[serde(skip)]
    pub shows_output: bool,
    /// Whether its standard error goes to ours.
    #[serde(skip)]
    pub shows_errors: bool,
}

impl Target {
    /// Finds the program that the first word names, on the PATH or in the current folder.
    pub fn new(words: Vec<OsString>) -> Result<Target> {
        let program = Path::new(words.first().context("no target is given: put it after `--`")?);
        let Ok(found) = which::which(program).or_else(|_| which::which(Path::new(".").join(program))) else {
            ensure!(
                !program.exists(),
                "the target {program:?} is not a program: give the file that wayfuzz-cc linked"
            );
            bail!("the target {program:?} does not exist: check its path, or build it with wayfuzz-cc");
        };
        let words = [std::path::absolute(found)?.into()].into_iter().chain(words.into_iter().skip(1));
        let text = |word: OsString| {
            word.into_string().map_err(|word| anyhow::anyhow!("{word:?} is not UTF-8: rename it"))
        };
        Ok(Target {
            command: words.map(text).collect::<Result<_>>()?,
            directory: std::env::current_dir()?,
            forks: false,
            shows_output: false,
            shows_errors: false,
        })
    }

    /// The path of the program.
    pub fn program(&self) -> &Path {
        Path::new(self.command.first().map_or("", String::as_str))
    }

    /// The program and its arguments, quoted for a shell.
    pub fn command_line(&self) -> String {
        self.command.iter().map(quoted).collect::<Vec<_>>().join(" ")
    }

    /// The shell command that runs it on a file, outside the fuzzer.
    pub fn on_file(&self, file: &str) -> String {
        let here = std::env::current_dir().unwrap_or_default();
        let program =
            self.program().strip_prefix(here).map_or(self.program().into(), |near| Path::new(".").join(near));
        let arguments =
            self.command.iter().skip(1).map(|word| format!(" {}", quoted(word.replace("@@", file))));
        let ending = if self.takes_file() {
            String::new()
        } else {
            format!(" {}{file}", if self.forks { "< " } else { "" })
        };
        quoted(program) + &arguments.collect::<String>() + &ending
    }

    /// Whether an argument has `@@`. Otherwise a program with a `main` reads standard input.
    pub fn takes_file(&self) -> bool {
        self.command.iter().skip(1).any(|word| word.contains("@@"))
    }
}
