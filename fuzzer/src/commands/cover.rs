//! `wayfuzz cover`

use super::{chosen, cover_text, outputs};
use crate::campaign::Stored;
use crate::campaign::layout::AIMS;
use crate::cover::{Analysis, Input, Summary, lcov};
use crate::interrupt::stop_on_signals;
use crate::report::PagesFolder;
use crate::sync::Store;
use crate::{seeds, text};
use anyhow::{Result, bail, ensure};
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use wayfuzz_exec::{Launcher, Limits, Target};

#[derive(clap::Args)]
pub struct Arguments {
    /// A campaign's folder, a plain folder of inputs, or one input; several count together
    #[arg(required = true, value_name = "OUT")]
    sources: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
    /// The program and its arguments; @@ stands for the input's file [default: the campaign's target]
    #[arg(last = true, value_name = "TARGET")]
    target: Vec<OsString>,
}

/// The options that `cargo wayfuzz coverage` has too.
#[derive(clap::Args)]
pub struct Options {
    /// Write a tracefile that genhtml reads
    #[arg(long, value_name = "FILE")]
    pub lcov: Option<PathBuf>,
    /// Write pages with the sources, shaded by what was reached
    #[arg(long, value_name = "FOLDER")]
    pub html: Option<PathBuf>,
    /// Print all of it as JSON
    #[arg(long)]
    json: bool,
    /// Print every function that was never entered, and every blocker
    #[arg(long)]
    all: bool,
    /// Also say what these inputs reach and another campaign or folder does not, and the other way round
    #[arg(long, value_name = "OTHER")]
    against: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    cover(&arguments.sources, arguments.target, &arguments.options)
}

/// Measures what the inputs in some campaigns and folders reach. Without a `command`, it is that of the first campaign.
pub fn cover(sources: &[PathBuf], command: Vec<OsString>, options: &Options) -> Result<()> {
    let mut campaigns = Vec::new();
    let inputs = list_inputs(sources, &mut campaigns)?;
    let others =
        options.against.as_ref().map(|other| list_inputs(std::slice::from_ref(other), &mut campaigns));
    let others = others.transpose()?;
    let (target, limits) = match campaigns.first() {
        Some(stored) => (chosen::target(stored, command)?, stored.manifest.options.limits()),
        None if command.is_empty() => {
            bail!("{:?} is no campaign, so it names no target: give yours after `--`", sources[0])
        }
        None => (Target::new(command)?, Limits::default()),
    };
    let pages = options.html.as_deref().map(PagesFolder::check).transpose()?;
    let given = Vec::from_iter(
        sources.iter().chain(&options.against).map(PathBuf::as_path).chain([target.program()]),
    );
    pages.iter().flat_map(PagesFolder::parts).try_for_each(|part| outputs::check(&part, true, &given))?;
    // The pages' folder is made if it is missing, and the tracefile may be meant to go there.
    let is_made = |path: &Path| {
        options.html.as_deref().is_some_and(|folder| path.parent() == Some(folder) && !folder.exists())
    };
    options
        .lcov
        .iter()
        .filter(|path| !is_made(path))
        .try_for_each(|path| outputs::check_file(path, &["info", "lcov"], &given))?;

    stop_on_signals();
    let launcher = chosen::launcher(&target, limits)?;
    let analysis = analyse(inputs, others.as_deref(), &launcher)?;
    let summary = Summary::of(&analysis);
    if options.json {
        text::print_json(&summary)?;
    } else {
        let other = options.against.as_deref();
        text::print(&cover_text::describe(&summary, other, options.all, &launcher.keys().lock()));
    }
    if let Some(pages) = pages {
        let index = pages.write(&analysis, &summary, &target, &launcher.keys().lock())?;
        text::note(&format!("wrote {}", text::quoted(index)));
    }
    options.lcov.iter().try_for_each(|path| write_lcov(path, &analysis))
}

/// Runs the inputs, and warns of what the result leaves out.
pub fn analyse(inputs: Vec<Input>, others: Option<&[Input]>, launcher: &Launcher) -> Result<Analysis> {
    anyhow::ensure!(
        launcher.probing().is_none(),
        "coverage by line needs the tables that wayfuzz-cc makes: name a build from it after `--`. `wayfuzz show` has the edges that probes have seen"
    );
    let analysis = Analysis::of(inputs, others, launcher)?;
    analysis.warnings().iter().for_each(|warning| text::note(&format!("warning: {warning}")));
    Ok(analysis)
}

/// Lists the inputs of some campaigns, folders and files, and adds the campaigns to a list.
fn list_inputs(sources: &[PathBuf], campaigns: &mut Vec<Stored>) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for source in sources {
        if Stored::is_at(source) {
            inputs.extend(inputs_of(campaigns.push_mut(Stored::open(source)?))?);
            continue;
        }
        ensure!(
            !Store::is_at(source),
            "{source:?} is a store of --sync, whose inputs are packed: give the folder of one of its nodes"
        );
        let files = seeds::shortest_first(seeds::list(std::slice::from_ref(source))?);
        inputs.extend(files.into_iter().map(|file| Input::of_file(file.path)));
    }
    let mut listed = HashSet::new();
    inputs.retain(|input| listed.insert(input.path.clone()));
    ensure!(
        !inputs.is_empty(),
        "{:?} has no inputs: give a campaign that has run, or a folder with files",
        sources[0]
    );
    Ok(inputs)
}

/// A campaign's corpus, the shortest first, and then the inputs that it keeps because they fail.
pub fn inputs_of(stored: &Stored) -> Result<Vec<Input>> {
    let mut paths = Vec::from_iter(seeds::shortest_first(stored.queue()?).into_iter().map(|file| file.path));
    // A bomb's input is made of the corpus's, and would only take long.
    let failures = stored.findings()?.into_iter().filter(|finding| finding.growth.is_none());
    paths.extend(failures.map(|finding| stored.folder.join(finding.input)));
    let aims = stored.folder.join(AIMS);
    if aims.is_dir() {
        paths.extend(seeds::shortest_first(seeds::list(&[aims])?).into_iter().map(|file| file.path));
    }
    Ok(paths.into_iter().map(Input::of_file).collect())
}

fn write_lcov(path: &Path, analysis: &Analysis) -> Result<()> {
    let (tracefile, left_out) = lcov(&analysis.coverage);
    text::note_some(left_out.iter().map(|file| format!("left out {file:?}, which genhtml could not read")));
    outputs::write(path, tracefile)
}
