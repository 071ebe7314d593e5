//! The command line. Commands parse, call and print.

mod blind_spots;
pub mod cargo;
mod check;
mod chosen;
mod cover;
mod cover_text;
mod distil;
mod doctor;
mod domains;
mod doubts;
mod expand;
mod explain;
mod export;
mod grow;
pub mod libfuzzer;
mod manual;
pub mod map_limits;
mod measure;
mod merge;
mod migrate;
mod min;
mod outputs;
mod paths;
mod plateau;
mod replay;
mod report;
mod rerun;
mod run;
mod sanitized;
mod session;
mod show;
mod status;
mod target_options;
mod trace;

use anyhow::Result;
use clap::{CommandFactory, Parser};

/// The fuzzer that you can point at a goal. Build a target with wayfuzz-cc or wayfuzz-c++ first, or write a harness in Python.
#[derive(Parser)]
#[command(name = "wayfuzz", version, after_help = "Exit codes: 0 nothing found, 1 findings, 2 an error.")]
enum Command {
    /// Fuzz a target, or resume a campaign
    Run(Box<run::Arguments>),
    /// Print a campaign's findings, then each domain's records by source line
    Show(show::Arguments),
    /// Run one input, and print its maps by source line
    Trace(trace::Arguments),
    /// Run a finding again, and print its stack or sanitizer report
    Replay(replay::Arguments),
    /// Show the bytes that a finding needs, and the lines at which failing and passing runs part
    Explain(explain::Arguments),
    /// Write an advisory, the input and a regression test, for a maintainer who has no wayfuzz
    Export(export::Arguments),
    /// Find the patterns in inputs that are slow or take much memory, and prove how their cost grows
    Grow(grow::Arguments),
    /// Write a finding's pattern, at about some size, to standard output
    Expand(expand::Arguments),
    /// Shrink a finding's input or pattern
    Min(min::Arguments),
    /// Gather the fewest inputs that keep every aggregate
    Merge(merge::Arguments),
    /// Replay a campaign on a new build, and say what is fixed
    Check(check::Arguments),
    /// Say which lines a campaign or a folder of inputs reaches, and what blocks the rest
    Cover(cover::Arguments),
    /// Write a campaign as a web page, or as SARIF
    Report(report::Arguments),
    /// List the built-in domains, or those of a target
    Domains(domains::Arguments),
    /// Write a working domain to start from
    NewDomain(domains::NewArguments),
    /// Print the plugin, headers and runtime, for calling clang yourself
    Paths(paths::Arguments),
    /// Say what this machine lacks, and the command that installs it
    Doctor,
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    Man { folder: std::path::PathBuf },
}

/// Runs the command `wayfuzz` with this process's arguments. Returns the exit code.
pub fn run_command_line() -> Result<u8> {
    let found = match Command::parse() {
        Command::Run(arguments) => run::run(*arguments)?,
        Command::Show(arguments) => show::run(arguments)?,
        Command::Trace(arguments) => trace::run(arguments)?,
        Command::Replay(arguments) => replay::run(arguments)?,
        Command::Explain(arguments) => explain::run(arguments).map(|()| false)?,
        Command::Export(arguments) => export::run(arguments).map(|()| false)?,
        Command::Grow(arguments) => grow::run(arguments)?,
        Command::Expand(arguments) => expand::run(arguments).map(|()| false)?,
        Command::Min(arguments) => min::run(arguments).map(|()| false)?,
        Command::Merge(arguments) => merge::run(arguments)?,
        Command::Check(arguments) => check::run(arguments)?,
        Command::Cover(arguments) => cover::run(arguments).map(|()| false)?,
        Command::Report(arguments) => report::run(arguments).map(|()| false)?,
        Command::Domains(arguments) => domains::list(arguments).map(|()| false)?,
        Command::NewDomain(arguments) => domains::create(arguments).map(|()| false)?,
        Command::Paths(arguments) => paths::run(arguments).map(|()| false)?,
        Command::Doctor => doctor::run().map(|()| false)?,
        Command::Completions { shell } => manual::completions(Command::command(), shell).map(|()| false)?,
        Command::Man { folder } => manual::pages(Command::command(), &folder).map(|()| false)?,
    };
    Ok(found.into())
}
