//! Asks another program a question, in such a way that its failure cannot pass for an answer.

use anyhow::{Context, Result, ensure};
use std::process::{Command, Output, Stdio};

/// Runs a command with no input, and captures what it prints. The caller must check the exit status.
pub fn output(command: &mut Command) -> Result<Output> {
    let output = command.stdin(Stdio::null()).output();
    output.with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// Runs a command that must succeed, and returns its standard output.
pub fn answer(command: &mut Command) -> Result<String> {
    let output = output(command)?;
    ensure!(output.status.success(), "{} failed ({})", command.get_program().display(), cause(&output));
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Describes a failure in one line: the exit status, and the program's first error or else its first line.
pub fn cause(output: &Output) -> String {
    let errors = String::from_utf8_lossy(&output.stderr);
    let line = errors.lines().find(|line| line.contains("error")).or(errors.lines().next());
    format!("{}; {}", output.status, line.unwrap_or("no message"))
}

/// Reads the major number of a version such as `22.1.8`.
pub fn major_of(version: &str) -> Option<u32> {
    version.split('.').next()?.parse().ok()
}
