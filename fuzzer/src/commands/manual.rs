//! `wayfuzz completions` and `wayfuzz man`

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;
use std::path::Path;

pub fn completions(mut command: Command, shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "wayfuzz", &mut script);
    crate::text::print(&String::from_utf8(script)?);
    Ok(())
}

pub fn pages(command: Command, folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(command, folder))
        .with_context(|| format!("cannot write the pages in {folder:?}; give a folder of yours"))
}
