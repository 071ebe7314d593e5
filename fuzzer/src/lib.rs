//! The wayfuzz engine and its commands. Data flows one way: schedule, mutate, run, reduce, store.

mod aim;
mod campaign;
mod commands;
mod findings;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod growth;
mod interrupt;
mod keys;
mod location;
mod mutate;
mod patch;
mod pattern;
mod report;
mod search;
mod structure;
mod sync;
mod target;
mod technique;
mod text;

use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;
use wayfuzz_protocol::message::ENGINE_NAME;
use wayfuzz_wrapper::{Assets, Language};

static ASSETS: Assets = Assets(include!(concat!(env!("OUT_DIR"), "/assets.rs")));

const ERROR: u8 = 2;
/// libFuzzer's code for an error of its own.
const EMBEDDED_ERROR: u8 = 1;

pub use commands::cargo::run as cargo;
pub use commands::run_command_line as fuzzer;

pub fn compiler() -> anyhow::Result<u8> {
    let mut arguments = std::env::args_os();
    let is_cxx = arguments.next().unwrap_or_default().as_bytes().ends_with(b"++");
    wayfuzz_wrapper::compile(if is_cxx { Language::Cxx } else { Language::C }, arguments.collect(), &ASSETS)
}

/// The whole of a command's `main`. Each links only its own `program`, so no harness carries an S3 client.
pub fn main(program: fn() -> anyhow::Result<u8>) -> ExitCode {
    let mut arguments = std::env::args_os();
    let name = arguments.next().unwrap_or_default();
    let (result, error_code) = if name.as_bytes() == ENGINE_NAME.to_bytes() {
        (commands::libfuzzer::run(arguments.collect()), EMBEDDED_ERROR)
    } else {
        link_cxx_command();
        (program(), ERROR)
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        text::note(&format!("wayfuzz: {error:#}"));
        error_code
    }))
}

/// Another of the commands, from the same installation.
fn sibling(name: &str) -> std::io::Result<std::path::PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(name))
}

/// Cargo cannot install a program under this name; see build.rs. Failing is fine: the link is
/// there already, or the folder is not ours to write.
fn link_cxx_command() {
    if let Some(program) =
        std::env::current_exe().ok().filter(|path| path.with_file_name("wayfuzz-cc").exists())
    {
        let _ = std::os::unix::fs::symlink("wayfuzz-cc", program.with_file_name("wayfuzz-c++"));
    }
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
