//! The command line. Commands parse, call and print.

mod domains;
pub mod embedded;
mod paths;
mod replay;
mod run;
mod session;
mod show;
mod status;
mod trace;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wayfuzz_protocol::channel::MAX_INPUT;

/// The fuzzer that you can point at a goal. Build a target with wayfuzz-cc or wayfuzz-c++ first.
#[derive(Parser)]
#[command(name = "wayfuzz", version, after_help = "Exit codes: 0 nothing found, 1 findings, 2 an error.")]
enum Command {
    /// Fuzz a target, or resume a campaign
    Run(run::Arguments),
    /// Print a campaign's findings, then each domain's records by source line
    Show(show::Arguments),
    /// Run one input, and print its maps by source line
    Trace(trace::Arguments),
    /// Run a finding again, and print its stack or sanitizer report
    Replay(replay::Arguments),
    /// List the built-in domains, or those of a target
    Domains(domains::Arguments),
    /// Write a working domain to start from
    NewDomain(domains::NewArguments),
    /// Print the plugin, headers and runtime, for calling clang yourself
    Paths(paths::Arguments),
}

/// Returns the exit code.
pub fn run_command_line() -> Result<u8> {
    let found = match Command::parse() {
        Command::Run(arguments) => run::run(arguments)?,
        Command::Show(arguments) => show::run(arguments)?,
        Command::Trace(arguments) => trace::run(arguments)?,
        Command::Replay(arguments) => replay::run(arguments)?,
        Command::Domains(arguments) => domains::list(arguments).map(|()| false)?,
        Command::NewDomain(arguments) => domains::create(arguments).map(|()| false)?,
        Command::Paths(arguments) => paths::run(arguments).map(|()| false)?,
    };
    Ok(found.into())
}

/// Set by Ctrl-C or SIGTERM, and by a search that is over.
static STOP: AtomicBool = AtomicBool::new(false);

fn stop_on_signals() -> Result<()> {
    ctrlc::set_handler(|| STOP.store(true, Relaxed)).context("cannot handle signals")
}

fn read_input(path: &Path) -> Result<Vec<u8>> {
    let mut input = Vec::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(MAX_INPUT as u64 + 1).read_to_end(&mut input));
    read.with_context(|| format!("cannot read the input {path:?}; check its path"))?;
    ensure!(input.len() <= MAX_INPUT, "the input {path:?} is over 64 MiB: give a shorter one");
    Ok(input)
}
