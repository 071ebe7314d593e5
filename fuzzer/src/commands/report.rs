//! `wayfuzz report`

use crate::campaign::Stored;
use crate::{report, text};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign's folder
    out: PathBuf,
    /// Write one self-contained page [default, without --sarif: OUT/report.html]
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write SARIF 2.1.0, with paths relative to the repository that this is run in
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let stored = Stored::open(&arguments.out)?;
    let write = |path: &Path, text: String| {
        std::fs::write(path, text)
            .with_context(|| format!("cannot write {path:?}; check that its folder exists"))?;
        text::note(&format!("wrote {}", text::quoted(path)));
        anyhow::Ok(())
    };
    if let Some(path) = &arguments.sarif {
        write(path, serde_json::to_string_pretty(&report::sarif(&stored)?)? + "\n")?;
    }
    match arguments.html.or(arguments.sarif.is_none().then(|| arguments.out.join("report.html"))) {
        Some(path) => write(&path, report::html(&stored)?),
        None => Ok(()),
    }
}
