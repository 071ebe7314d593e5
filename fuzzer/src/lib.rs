//! wayfuzz, the fuzzer that you can point at a goal, as a library.
//!
//! A target fills **maps** from keys to values. Each map's **reducer** folds every run's value into the key's
//! **aggregate**, and an input that moves an aggregate is kept in the corpus as a **waypoint**.
//!
//! A search is built with [`Fuzzer`], and can be extended at four seams:
//!
//! | Seam | What it is for |
//! | --- | --- |
//! | [`Stage`] | It makes inputs. |
//! | [`Context::evaluate`] | A stage runs its inputs with it. It keeps the waypoints and triages the failures. |
//! | [`Executor`] | It runs inputs in some kind of target. |
//! | [`Observer`] | It is told of findings and progress. |
//!
//! ```no_run
//! use std::time::Duration;
//! use wayfuzz::{Fuzzer, with_standard_stages};
//!
//! let fuzzer = Fuzzer::for_program(["./target"])?.time(Duration::from_secs(60));
//! for finding in with_standard_stages(fuzzer).run(&mut [])?.findings() {
//!     println!("{}: {}", finding.location, finding.summary);
//! }
//! # Ok::<(), wayfuzz::Error>(())
//! ```
//!
//! What this documentation shows keeps working in later releases. Items that it hides, and the crates that this one
//! is built from, may change. docs/library.md walks through two whole programs.

mod accept_file;
mod aim_file;
mod aimed;
mod campaign;
mod capture;
mod commands;
mod cover;
mod dictionary;
mod explain;
mod export;
mod files;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod grammar_file;
mod installation;
mod interrupt;
mod loopback;
mod patch;
mod report;
mod sarif_regions;
mod seeds;
mod sync;
mod text;

pub use aimed::with_aimed_stages;
pub use anyhow::{Error, Result};
pub use commands::cargo::run as cargo;
pub use commands::run_command_line as fuzzer;
pub use wayfuzz_core::corpus::Gain;
pub use wayfuzz_core::data_flow::{DataFlow, Node, Operation};
pub use wayfuzz_core::location::Location;
pub use wayfuzz_core::mutate::Random;
pub use wayfuzz_core::schedule::Lane;
pub use wayfuzz_core::turn::Turn;
pub use wayfuzz_engine::{
    Context, EvaluateOptions, Evaluation, Event, Finding, Fuzzer, Mutants, Observer, Problem, Search,
    Snapshot, Stage, Waypoint,
};
pub use wayfuzz_exec::{Batch, Executor, Failure, Launch, MapHandle, Outcome, RunOptions, RunValues};
pub use wayfuzz_protocol::reducer::Reducer;
pub use wayfuzz_stages::{Comparisons, Havoc, Solver, with_standard_stages};

use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;
use wayfuzz_protocol::message::ENGINE_NAME;
use wayfuzz_wrapper::Language;

/// The exit code of a command that fails.
const ERROR: u8 = 2;
/// The same for the engine inside a harness. It is libFuzzer's code for an error of its own.
const EMBEDDED_ERROR: u8 = 1;

/// Runs `wayfuzz-cc` with this process's arguments, or `wayfuzz-c++` if that is its name. Returns the exit code.
pub fn compiler() -> Result<u8> {
    let mut arguments = std::env::args_os();
    let is_cxx = arguments.next().unwrap_or_default().as_bytes().ends_with(b"++");
    let language = if is_cxx { Language::Cxx } else { Language::C };
    wayfuzz_wrapper::compile(language, arguments.collect(), &installation::ASSETS)
}

/// Does all that the `main` of a command does around its `program`, which is [`fuzzer`], [`compiler`] or [`cargo`].
///
/// Each command links only its own `program`, so the copy of the engine in a harness has no S3 client.
pub fn main(program: fn() -> Result<u8>) -> ExitCode {
    let mut arguments = std::env::args_os();
    let name = arguments.next().unwrap_or_default();
    let (result, error_code) = if name.as_bytes() == ENGINE_NAME.to_bytes() {
        (commands::libfuzzer::run(arguments.collect()), EMBEDDED_ERROR)
    } else {
        installation::link_cxx_command();
        (program(), ERROR)
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        text::note(&format!("wayfuzz: {error:#}"));
        error_code
    }))
}
