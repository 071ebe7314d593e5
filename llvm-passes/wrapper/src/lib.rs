//! `wayfuzz-cc` and `wayfuzz-c++`: clang, with the plugin, the headers and the runtime added.

mod afl;
mod arguments;
mod clang;
mod domains;
mod exports;
mod rust;
mod toolkit;

pub use domains::domain_name;
pub use rust::RUST_TARGET;
pub use toolkit::{Assets, Toolkit};

use anyhow::{Context, Result};
use arguments::Arguments;
use clang::Work;
use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;

/// How the plugin learns of the compiled domains.
pub const BITCODE_VARIABLE: &str = "WAYFUZZ_BITCODE";

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Cxx,
}

/// Runs the compiler, and returns its exit code.
pub fn compile(language: Language, given: Vec<OsString>, assets: &Assets) -> Result<u8> {
    let mut arguments = Arguments::parse(given)?;
    let _rules = exports::keep_ours(&mut arguments.words)?;
    let toolkit = Toolkit::unpack(assets)?;
    let clang = || {
        let mut command = std::process::Command::new(&toolkit.clang);
        command.args((language == Language::Cxx).then_some("--driver-mode=g++"));
        command
    };
    // A command that came in a response file may be too long for a command line.
    let mut response_file = None;
    let mut words = arguments.words.clone();
    if arguments.had_response_file {
        let file = response_file.insert(tempfile::NamedTempFile::new()?);
        file.write_all(&arguments::response_text(&words))?;
        words = vec![[std::ffi::OsStr::new("@"), file.path().as_os_str()].into_iter().collect()];
    }
    let work = Work::of(&arguments, || {
        let mut command = clang();
        command.args(&words);
        command
    })?;

    let mut command = clang();
    let list = arguments.domains.clone().or_else(|| std::env::var("WAYPOINTS").ok());
    let mut before = toolkit.header_flags();
    before.extend(afl::macro_flags());
    if work.compiles {
        command.env(BITCODE_VARIABLE, toolkit.compile_domains(list.as_deref())?);
        before.extend(toolkit.plugin_flags());
    }
    let has_domain_file = list.iter().flat_map(|list| list.split(',')).any(domains::is_file);
    let after = match work.links {
        true if arguments.has("-shared") => SHARED_LIBRARY_FLAGS.map(Into::into).to_vec(),
        true if arguments.has("-r") || arguments.has("-nostdlib") => Vec::new(),
        true => toolkit.link_flags(arguments.wants_harness, arguments.wants_harness || has_domain_file),
        false => Vec::new(),
    };
    // After the user's own, since only the first `-include` can be a precompiled header.
    let ijon = ["-include", "wayfuzz/ijon.h"].into_iter().filter(|_| work.compiles).map(Into::into);
    command.args(quietly(before)).args(words).args(quietly(ijon.chain(after).collect()));
    let status = command.status().with_context(|| format!("cannot run {}", toolkit.clang.display()))?;
    Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8)
}

/// The runtime keeps pointers to a library's cells, so it must stay loaded.
const SHARED_LIBRARY_FLAGS: [&str; 1] = ["-Wl,-z,nodelete"];

/// Flags that a step does not use, as when it assembles, must not fail it under `-Werror`.
fn quietly(flags: Vec<OsString>) -> impl Iterator<Item = OsString> {
    ["--start-no-unused-arguments".into()]
        .into_iter()
        .chain(flags)
        .chain(["--end-no-unused-arguments".into()])
}
