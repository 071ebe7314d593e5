//! `wayfuzz report`

use crate::sync::view;
use crate::{report, text};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign's folder, or a store of --sync
    out: PathBuf,
    /// Write one self-contained page [default, without --sarif: OUT/report.html]
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write SARIF 2.1.0, with paths relative to the repository that this is run in
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let stored = view::open(&arguments.out)?;
    ensure!(
        arguments.html.is_none() || arguments.html != arguments.sarif,
        "--html and --sarif name one file: give each its own"
    );
    for path in arguments.html.iter().chain(&arguments.sarif) {
        let is_inside = path
            .canonicalize()
            .is_ok_and(|path| stored.folder.canonicalize().is_ok_and(|out| path.starts_with(out)));
        let is_report = path.extension().is_some_and(|end| end == "html" || end == "sarif");
        ensure!(!is_inside || is_report, "{path:?} is a part of the campaign: give the report another name");
    }
    let write = |path: &Path, text: String| {
        std::fs::write(path, text)
            .with_context(|| format!("cannot write {path:?}; check that its folder exists"))?;
        text::note(&format!("wrote {}", text::quoted(path)));
        anyhow::Ok(())
    };
    if let Some(path) = &arguments.sarif {
        write(path, serde_json::to_string_pretty(&report::sarif(&stored)?)? + "\n")?;
    }
    let home = if stored.copy.is_some() { Path::new("") } else { &arguments.out };
    match (arguments.html, arguments.sarif) {
        (Some(path), _) => write(&path, report::html(&stored)?),
        (None, None) => write(&home.join("report.html"), report::html(&stored)?),
        (None, Some(_)) => Ok(()),
    }
}
