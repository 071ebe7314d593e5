//! `wayfuzz export`

use super::chosen;
use crate::campaign::{Stored, StoredFinding};
use crate::export::{self, Entry, PlainProgram, Subject};
use crate::interrupt::stop_on_signals;
use crate::sync::view;
use crate::text;
use anyhow::Result;
use std::path::PathBuf;
use wayfuzz_core::location::Location;
use wayfuzz_exec::sources::read_source;

/// What the source of a Rust harness has.
const RUST_HARNESS: &str = "fuzz_target!";
/// Parts of the paths of Rust files that are not the user's.
const OTHERS_RUST: [&str; 3] = ["/registry/src/", "/rustc/", "/libfuzzer-sys"];

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign's folder, or a store of --sync; it is only read
    out: PathBuf,
    /// The finding's id, or the start of it
    id: String,
    /// Where the files go
    folder: PathBuf,
    /// Measure on this build without wayfuzz; @@ stands for the input's path, which is also standard input
    #[arg(long, value_name = "COMMAND")]
    plain: Option<String>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    stop_on_signals();
    let stored = view::open(&arguments.out)?;
    let finding = chosen::finding(&stored, &arguments.id)?;
    let plain = arguments.plain.as_deref().map(PlainProgram::parse).transpose()?;
    let (id, headline) = (finding.id.clone(), finding.headline());
    let entry = entry_of(&stored, &finding);
    if matches!(entry, Entry::Rust { harness: None }) && finding.limit.is_none() {
        text::note(
            "warning: the harness's source was not found; paste its `fuzz_target!` into the regression test",
        );
    }
    if matches!(entry, Entry::Python { harness: None }) {
        text::note("warning: the harness's script was not found; copy it over harness.py in the export");
    }
    let files = export::files(Subject::load(&stored, finding, entry)?, plain.as_ref())?;
    let paths: String =
        files.iter().map(|(name, _)| format!("\n  {}", text::quoted(arguments.folder.join(name)))).collect();
    export::write(&arguments.folder, &id, files)?;
    text::print(&format!("{headline}{paths}"));
    Ok(())
}

fn entry_of(stored: &Stored, finding: &StoredFinding) -> Entry {
    if let Some(port) = stored.manifest.target.socket {
        return Entry::Server { port };
    }
    if stored.manifest.target.forks {
        return Entry::Program;
    }
    if stored.manifest.target.is_python {
        // A store is not trusted to name a file that is then sent to others.
        let script =
            stored.manifest.target.script().filter(|script| stored.copy.is_none() && script.is_file());
        return Entry::Python { harness: script.and_then(|script| std::fs::read(script).ok()) };
    }
    // A limit may have no line, so the campaign's functions have to tell.
    let is_in_rust = finding.stack.iter().any(|frame| frame.file.ends_with(".rs"))
        || finding.limit.is_some()
            && stored.manifest.functions.iter().any(|function| function.contains(".rs:"));
    if !is_in_rust {
        return Entry::Harness;
    }
    // A store is not trusted to name a file that is then sent to others.
    if stored.copy.is_some() {
        return Entry::Rust { harness: None };
    }
    let harness_in = |file: String| {
        let is_users = file.ends_with(".rs") && !OTHERS_RUST.iter().any(|part| file.contains(part));
        let lines =
            if is_users { read_source(&Location { file, ..Location::default() })? } else { return None };
        let is_harness =
            lines.iter().any(|line| line.contains(RUST_HARNESS) && !line.trim_start().starts_with("//"));
        if is_harness { Some(lines.join("\n")) } else { None }
    };
    let in_stack = finding.stack.iter().rev().find_map(|frame| harness_in(frame.file.clone()));
    // A deep stack does not reach the harness, and the target knows all of its files.
    let in_target = || {
        let launcher = chosen::launcher(&stored.manifest.target, stored.manifest.options.limits()).ok()?;
        let files = launcher.keys().lock().files();
        files.into_iter().find_map(harness_in)
    };
    Entry::Rust { harness: in_stack.or_else(in_target) }
}
