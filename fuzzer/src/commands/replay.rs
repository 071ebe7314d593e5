//! `wayfuzz replay`

use super::STOP;
use crate::campaign::Stored;
use crate::findings::stack::{Symbols, render};
use crate::findings::{Kind, summarise};
use crate::keys::{Keys, Selection};
use crate::target::{Executor, Failure, Output, Target};
use crate::text;
use anyhow::{Result, bail};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;
use wayfuzz_protocol::message::Detail;

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign's folder
    out: PathBuf,
    /// The finding's id, or the start of it
    id: String,
    /// Another build to run it on [default: the campaign's target]
    #[arg(last = true, value_name = "TARGET")]
    target: Vec<OsString>,
}

/// Returns whether the input failed.
pub fn run(arguments: Arguments) -> Result<bool> {
    let stored = Stored::open(&arguments.out)?;
    let (mut findings, id) = (stored.findings()?, arguments.id.to_ascii_lowercase());
    findings.retain(|finding| finding.id.starts_with(&id));
    let [finding] = &findings[..] else {
        let count = if findings.is_empty() {
            "no finding has an id that starts"
        } else {
            "several findings have ids that start"
        };
        bail!("{count} with {id:?}: `wayfuzz show {}` lists them", text::quoted(&arguments.out));
    };
    let input = super::read_input(&arguments.out.join(&finding.input))?;
    let target =
        if arguments.target.is_empty() { stored.manifest.target } else { Target::new(arguments.target)? };
    if !target.program().exists() {
        bail!("the campaign's target {:?} is gone: name a build of it after `--`", target.program());
    }
    let keys = Mutex::new(Keys::new(Selection::default())?);
    let mut executor = Executor::new(&target, stored.manifest.options.limits(), &keys, &STOP, Output::Show)?;
    let Some(failure) = executor.run_one(&input, Detail::Moves)?.failure else {
        text::print(&format!(
            "{} did not fail this time: it is fixed, or it needs the runs that came before it",
            finding.id
        ));
        return Ok(false);
    };

    let mut symbols = Symbols::default();
    let location = symbols.locate(&failure, &keys.lock().unwrap());
    let stack = match &failure {
        Failure::Crash { stack, .. } | Failure::Oom { stack, .. } => stack,
        Failure::Hang { samples } => samples.first().map_or("", String::as_str),
    };
    text::print(&format!(
        "{}  {location}: {}\n{}",
        Kind::of(&failure).name(),
        summarise(&failure),
        render(&symbols.frames(stack))
    ));
    Ok(true)
}
