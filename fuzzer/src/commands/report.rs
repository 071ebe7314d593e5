//! `wayfuzz report`

use super::{chosen, cover, outputs};
use crate::campaign::Stored;
use crate::cover::{Analysis, Summary};
use crate::report::{CoveragePart, PagesFolder};
use crate::sync::view;
use crate::{report, text};
use anyhow::{Result, ensure};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign's folder, or a store of --sync
    out: PathBuf,
    /// Write a page, and the coverage pages in a folder beside it [default, without --sarif: OUT/report.html]
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write SARIF 2.1.0, with paths relative to the repository that this is run in
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    /// Leave out coverage and blockers, so that the target is not run and the page is the only file
    #[arg(long)]
    no_cover: bool,
    /// Another build to measure coverage on [default: the campaign's target]
    #[arg(last = true, value_name = "TARGET", conflicts_with = "no_cover")]
    target: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let stored = view::open(&arguments.out)?;
    ensure!(
        arguments.html.is_none() || arguments.html != arguments.sarif,
        "--html and --sarif name one file: give each its own"
    );
    for path in arguments.html.iter().chain(&arguments.sarif) {
        outputs::check_file(path, &["html", "sarif"], &[&stored.folder])?;
    }
    if let Some(path) = &arguments.sarif {
        outputs::write(path, serde_json::to_string_pretty(&report::sarif(&stored)?)? + "\n")?;
    }
    let home = if stored.copy.is_some() { Path::new("") } else { &arguments.out };
    let path = match (arguments.html, arguments.sarif) {
        (Some(path), _) => path,
        (None, None) => home.join("report.html"),
        (None, Some(_)) => return Ok(()),
    };
    let folder = pages_folder(&path);
    let analysis = match folder.as_deref() {
        _ if arguments.no_cover => Err("--no-cover was given".to_owned()),
        None => Err("the page is not a file in a folder".to_owned()),
        Some(folder) => {
            write_coverage_pages(&stored, arguments.target, folder).map_err(|error| format!("{error:#}"))
        }
    };
    let page = match (&analysis, folder.as_deref().and_then(Path::file_name)) {
        (Ok(analysis), Some(folder)) => {
            report::html(&stored, CoveragePart::Pages { analysis, summary: &Summary::of(analysis), folder })
        }
        _ => {
            let reason = analysis.as_ref().err().cloned().unwrap_or_default();
            if !arguments.no_cover {
                text::note(&format!("the report has no coverage or blockers: {reason}"));
            }
            report::html(&stored, CoveragePart::Missing(reason))
        }
    };
    outputs::write(&path, page?)
}

/// The folder of the coverage pages that go with a report: `report-cover` for `report.html`.
fn pages_folder(report: &Path) -> Option<PathBuf> {
    let is_plain_file = report.symlink_metadata().map_or(true, |file| file.is_file());
    let has_folder = Path::new(".").join(report).parent().is_some_and(Path::is_dir);
    let mut name = report.file_stem().filter(|_| is_plain_file && has_folder)?.to_owned();
    name.push("-cover");
    Some(report.with_file_name(name))
}

fn write_coverage_pages(stored: &Stored, command: Vec<OsString>, folder: &Path) -> Result<Analysis> {
    ensure!(
        stored.copy.is_none(),
        "a store's inputs are packed, so report on the folder of one of its nodes for that"
    );
    let pages = PagesFolder::check(folder)?;
    let target = chosen::target(stored, command)?;
    let launcher = chosen::launcher(&target, stored.manifest.options.limits())?;
    let analysis = cover::analyse(cover::inputs_of(stored)?, None, &launcher)?;
    let index = pages.write(&analysis, &Summary::of(&analysis), &target, &launcher.keys().lock())?;
    text::note(&format!("wrote {}", text::quoted(index)));
    Ok(analysis)
}
