//! Finds the clang that can load the plugin, and asks it what a command would do.

use crate::arguments::Arguments;
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const MAJOR_VERSION: &str = "22";
const INSTALL: &str =
    "install it with `apt-get install clang-22 libclang-rt-22-dev`, or name it in WAYFUZZ_CLANG";

pub fn find() -> Result<PathBuf> {
    match std::env::var_os("WAYFUZZ_CLANG") {
        Some(name) => which::which(&name).ok().with_context(|| {
            format!("WAYFUZZ_CLANG is {name:?}, which is no program: name clang 22 there, or unset it")
        }),
        None => (which::which("clang-22").or_else(|_| which::which("clang")).ok())
            .with_context(|| format!("clang 22 is not on the PATH: {INSTALL}")),
    }
}

/// Another version would crash in the plugin, or build a target with no feedback.
pub fn check_version(clang: &Path) -> Result<()> {
    let output = Command::new(clang).arg("-dumpversion").stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {}", clang.display()))?;
    let version = String::from_utf8_lossy(&output.stdout);
    ensure!(
        version.trim().split('.').next() == Some(MAJOR_VERSION),
        "{} is version {:?}, but wayfuzz needs clang {MAJOR_VERSION}: {INSTALL}",
        clang.display(),
        version.trim()
    );
    Ok(())
}

pub struct Work {
    pub compiles: bool,
    pub links: bool,
}

impl Work {
    /// Only clang knows which words are inputs, and which of those are headers. `command` makes the
    /// command as the user gave it.
    pub fn of(arguments: &Arguments, command: impl FnOnce() -> Command) -> Result<Work> {
        if ["-E", "-M", "-MM", "-fsyntax-only"].iter().any(|flag| arguments.has(flag)) {
            return Ok(Work { compiles: false, links: false });
        }
        if arguments.has("-c") || arguments.has("-S") {
            return Ok(Work { compiles: true, links: false });
        }
        let phases =
            command().arg("-ccc-print-phases").stdin(Stdio::null()).output().context("cannot run clang")?;
        let phases = String::from_utf8_lossy(&phases.stderr);
        Ok(Work { compiles: phases.contains(": compiler, {"), links: phases.contains(": linker, {") })
    }
}
