//! `wayfuzz expand`

use super::chosen;
use crate::sync::view;
use crate::text;
use anyhow::{Context, Result};
use std::io::{ErrorKind, IsTerminal, Write};
use std::path::PathBuf;
use wayfuzz_core::pattern::MAX_EXPANSION;

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign's folder, or a store of --sync
    out: PathBuf,
    /// The id of a finding that has a pattern, or the start of it
    id: String,
    /// The size to come closest to from below; each unit is there at least once
    #[arg(value_parser = clap::value_parser!(u32).range(1..=MAX_EXPANSION as i64))]
    bytes: u32,
    /// Use the costliest pattern that is known for the finding, and not the shortest
    #[arg(long)]
    costliest: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let finding = chosen::finding(&view::open(&arguments.out)?, &arguments.id)?;
    let input = text::quoted(arguments.out.join(&finding.input));
    let own = finding.pattern().with_context(|| {
        format!("{} has no pattern: its input is {input}, in which `wayfuzz grow` may find one", finding.id)
    })?;
    let pattern = match finding.growth.as_ref().and_then(|growth| growth.costliest.as_ref()) {
        Some(costliest) if arguments.costliest => &costliest.pattern,
        _ => own,
    };
    let mut expansion = pattern.expand_to(arguments.bytes as usize);
    let mut out = std::io::stdout().lock();
    if out.is_terminal() {
        expansion = text::printable_bytes(&expansion).into();
    }
    match out.write_all(&expansion).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the expansion; make room for it"),
    }
}
