//! `wayfuzz-cc` and `wayfuzz-c++`: clang, with the plugin, the headers and the runtime added.

mod afl;
mod allocator;
mod arguments;
mod clang;
mod domains;
mod environment;
mod exports;
mod link;
mod link_job;
mod plan;
mod runtime;
mod rust;
mod tool;
mod toolkit;

pub use domains::domain_name;
pub use environment::{BITCODE_VARIABLE, text_variable};
pub use rust::RUST_TARGET;
pub use toolkit::{Assets, Toolkit};

use anyhow::{Context, Result, bail};
use arguments::Arguments;
use link::Link;
use link_job::LinkJob;
use plan::{Plan, Steps};
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

/// A shell reports death by a signal as this number plus the signal's.
const SIGNAL_EXIT_BASE: i32 = 128;

/// The language that the compiler is called for: C as `wayfuzz-cc`, and C++ as `wayfuzz-c++`.
#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Cxx,
}

/// Runs the compiler, and returns its exit code.
pub fn compile(language: Language, given: Vec<OsString>, assets: &Assets) -> Result<u8> {
    let mut arguments = Arguments::parse(given)?;
    let _linker_scripts = exports::export_wayfuzz_symbols(&mut arguments.words)?;
    let toolkit = Toolkit::unpack(assets)?;
    let clang = || {
        let mut command = Command::new(&toolkit.clang);
        if language == Language::Cxx {
            command.arg("--driver-mode=g++");
        }
        command
    };
    // A command that came in a response file may be too long for a command line.
    let mut response_file = None;
    let mut words = arguments.words.clone();
    if arguments.had_response_file {
        let file = response_file.insert(tempfile::NamedTempFile::new()?);
        file.write_all(&arguments::response_text(&words))?;
        words = vec![[OsStr::new("@"), file.path().as_os_str()].into_iter().collect()];
    }
    let Steps { compiles, link } = match Plan::of(&arguments, clang, &words)? {
        Plan::Run(steps) => steps,
        Plan::Reject(printed) => {
            std::io::stdout().write_all(&printed.stdout)?;
            std::io::stderr().write_all(&printed.stderr)?;
            return Ok(plan::REJECTED);
        }
    };
    let link = link.map(|words| Link::new(&arguments, LinkJob::new(words)));
    if let Some(option) = arguments.other_architecture()
        && (compiles || link.as_ref().is_some_and(Link::is_program))
    {
        bail!(
            "only x86-64 programs can be fuzzed, and {option:?} asks for another kind: remove it, or make this build with plain clang"
        );
    }

    let domain_list = match &arguments.domains {
        Some(list) => Some(list.clone()),
        None => text_variable("WAYPOINTS")?,
    };
    let mut command = clang();
    let mut before = toolkit.header_flags();
    let mut after = Vec::new();
    before.extend(afl::macro_flags());
    if compiles {
        command.env(BITCODE_VARIABLE, toolkit.compile_domains(domain_list.as_deref())?);
        before.extend(toolkit.plugin_flags());
        if arguments.records_allocations() {
            before.push("-fno-omit-frame-pointer".into());
        }
        // This follows the user's flags, since only the first `-include` can be a precompiled header.
        after.extend(["-include", "wayfuzz/ijon.h"].map(OsString::from));
    }
    if let Some(link) = &link {
        after.extend(link.flags(&toolkit, domain_list.as_deref()));
    }
    command.args(allow_unused(before)).args(words).args(allow_unused(after));
    let status = command.status().with_context(|| format!("cannot run {}", toolkit.clang.display()))?;
    if status.success()
        && let Some(warning) = link.and_then(|link| link.warning())
    {
        eprintln!("wayfuzz: warning: {warning}");
    }
    Ok(status.code().unwrap_or_else(|| SIGNAL_EXIT_BASE + status.signal().unwrap_or(0)) as u8)
}

/// Marks flags so that a step which does not use them, such as assembling, still passes under `-Werror`.
fn allow_unused(flags: Vec<OsString>) -> impl Iterator<Item = OsString> {
    ["--start-no-unused-arguments".into()]
        .into_iter()
        .chain(flags)
        .chain(["--end-no-unused-arguments".into()])
}
