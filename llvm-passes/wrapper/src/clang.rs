//! Finds the clang that can load the plugin, and asks it what a command would do.

use crate::arguments::Arguments;
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// `majors` are those that there is a plugin for, the newest first.
fn advice(majors: &[u32]) -> String {
    let newest = majors[0];
    format!(
        "install it with `apt-get install clang-{newest} libclang-rt-{newest}-dev`, or name it in WAYFUZZ_CLANG"
    )
}

fn wanted(majors: &[u32]) -> String {
    format!("clang {}", majors.iter().map(u32::to_string).collect::<Vec<_>>().join(" or "))
}

pub fn find(majors: &[u32]) -> Result<PathBuf> {
    if let Some(name) = std::env::var_os("WAYFUZZ_CLANG") {
        return which::which(&name).ok().with_context(|| {
            format!(
                "WAYFUZZ_CLANG is {name:?}, which is no program: name {} there, or unset it",
                wanted(majors)
            )
        });
    }
    let mut names = majors.iter().map(|major| format!("clang-{major}")).chain(["clang".into()]);
    names
        .find_map(|name| which::which(name).ok())
        .with_context(|| format!("{} is not on the PATH: {}", wanted(majors), advice(majors)))
}

/// Another version would crash in the plugin, or build a target with no feedback.
pub fn major_version(clang: &Path, majors: &[u32]) -> Result<u32> {
    let output = Command::new(clang).arg("-dumpversion").stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {}", clang.display()))?;
    let version = String::from_utf8_lossy(&output.stdout);
    let major = version.trim().split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0);
    ensure!(
        majors.contains(&major),
        "{} is version {:?}, but this wayfuzz was built for {}: {}",
        clang.display(),
        version.trim(),
        wanted(majors),
        advice(majors)
    );
    Ok(major)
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
