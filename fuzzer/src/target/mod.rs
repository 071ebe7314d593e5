//! Starts a target, and runs inputs in it. Nothing that the target leaves in shared memory is trusted.

mod batch;
mod choices;
mod custom;
mod executor;
mod failure;
mod history;
mod launch;
pub mod memory;
mod outcome;
mod process;
mod watchdog;

pub use batch::Batch;
pub use executor::{Executor, Watching};
pub use failure::Failure;
pub use launch::Output;
pub use outcome::{Operands, Outcome};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, atomic::AtomicBool};
use std::time::Duration;
use wayfuzz_protocol::message::Checks;

/// A program and its arguments, in which `@@` stands for the input's file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    /// The program's path is absolute.
    pub command: Vec<String>,
    pub directory: PathBuf,
    /// It has its own `main`. That is known once it has been started.
    #[serde(default)]
    pub forks: bool,
    /// Whether its standard output, and its standard error, go to ours.
    #[serde(skip)]
    pub is_heard: [bool; 2],
    /// Some run has started a generator.
    #[serde(skip)]
    pub has_generator: Arc<AtomicBool>,
}

impl Target {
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
            is_heard: [false; 2],
            has_generator: Arc::default(),
        })
    }

    pub fn program(&self) -> &Path {
        Path::new(self.command.first().map_or("", String::as_str))
    }

    pub fn command_line(&self) -> String {
        self.command.iter().map(crate::text::quoted).collect::<Vec<_>>().join(" ")
    }

    /// The shell command that runs it on a file, outside the fuzzer.
    pub fn on_file(&self, file: &str) -> String {
        let here = std::env::current_dir().unwrap_or_default();
        let program =
            self.program().strip_prefix(here).map_or(self.program().into(), |near| Path::new(".").join(near));
        let arguments = self
            .command
            .iter()
            .skip(1)
            .map(|word| format!(" {}", crate::text::quoted(word.replace("@@", file))));
        let ending = if self.takes_file() {
            String::new()
        } else {
            format!(" {}{file}", if self.forks { "< " } else { "" })
        };
        crate::text::quoted(program) + &arguments.collect::<String>() + &ending
    }

    pub fn takes_file(&self) -> bool {
        self.command.iter().skip(1).any(|word| word.contains("@@"))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub timeout: Duration,
    pub checks: Checks,
    /// The bytes that the process may have in memory, by whatever means it got them.
    pub resident: Option<u64>,
}

impl Limits {
    pub const DEFAULT_TIMEOUT_MS: u64 = 1000;
    pub const DEFAULT_MEMORY_MB: u64 = 1024;

    /// Zero is no limit.
    pub fn new(timeout_ms: u64, memory_mb: u64) -> Limits {
        let or_none = |limit: u64| if limit == 0 { u64::MAX } else { limit };
        let memory = or_none(memory_mb).saturating_mul(1 << 20);
        Limits {
            timeout: Duration::from_millis(or_none(timeout_ms)),
            checks: Checks { memory, request: memory, leaks: true, changed_input: false },
            resident: None,
        }
    }
}
