//! `wayfuzz check`

use super::chosen;
use super::measure::CostExecutor;
use crate::accept_file;
use crate::campaign::StoredFinding;
use crate::campaign::layout::QUEUE;
use crate::files::read_input;
use crate::seeds::{self, SeedFile};
use crate::sync::view;
use crate::text::{self, count};
use anyhow::Result;
use serde::Serialize;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use wayfuzz_core::growth::Growth;
use wayfuzz_core::location::Location;
use wayfuzz_engine::{Kind, Places, summarise};
use wayfuzz_exec::{Executor, Failure, Launcher};
use wayfuzz_protocol::message::Detail;
use wayfuzz_stages::growth::{Verdict, prove_again};

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign's folder, or a store of --sync; it is only read
    out: PathBuf,
    /// Print the findings as JSON, each with `fixed`
    #[arg(long)]
    json: bool,
    /// A file with the ids of findings that may stay, one at the start of each line
    #[arg(long, value_name = "FILE")]
    accept: Option<PathBuf>,
    /// The new build [default: the campaign's target]
    #[arg(last = true, value_name = "TARGET")]
    target: Vec<OsString>,
}

#[derive(Serialize)]
struct Checked {
    #[serde(flatten)]
    finding: StoredFinding,
    fixed: bool,
    accepted: bool,
    /// What its input or pattern does now, unless that is nothing.
    now: Option<String>,
}

/// A kept input that fails in a way that is no known finding.
#[derive(Serialize)]
struct NewFailure {
    id: String,
    kind: Kind,
    location: Location,
    input: String,
    summary: String,
    accepted: bool,
}

#[derive(Serialize)]
struct Report {
    findings: Vec<Checked>,
    new_failures: Vec<NewFailure>,
    kept_inputs: usize,
}

/// Returns whether some failure is still there, or is new, and has not been accepted.
pub fn run(arguments: Arguments) -> Result<bool> {
    let stored = view::open(&arguments.out)?;
    let accepted = accept_file::load(arguments.accept.as_deref())?;
    let target = chosen::target(&stored, arguments.target)?;
    let findings = stored.findings()?;
    let launcher = chosen::launcher(&target, stored.manifest.options.limits())?;
    if !stored.manifest.is_of(&target, &launcher.keys().lock().functions()) {
        let old = text::quoted(stored.manifest.target.program());
        text::note(&format!(
            "warning: this build has few of the functions of {old}; if it is another program, `fixed` means nothing"
        ));
    }
    let executor = launcher.executor()?;
    let mut checker = Checker { launcher, executor, places: Places::default(), known: Vec::new() };

    let mut report = Report { findings: Vec::new(), new_failures: Vec::new(), kept_inputs: 0 };
    for finding in findings {
        let now = match &finding.growth {
            Some(growth) => checker.growth_now(growth, &finding.location)?,
            None => checker.failure_now(&stored.inputs_of(&finding)?)?,
        };
        report.findings.push(Checked {
            fixed: now.is_none(),
            accepted: accepted.has(&finding.id),
            now,
            finding,
        });
    }
    // The copy of a store has no queue.
    let queue = if stored.copy.is_none() { seeds::list(&[stored.folder.join(QUEUE)])? } else { Vec::new() };
    for SeedFile { path, .. } in seeds::shortest_first(queue) {
        report.kept_inputs += 1;
        let name = path.strip_prefix(&stored.folder).unwrap_or(&path).display().to_string();
        let failure = checker.new_failure(&read_input(&path)?, name)?;
        report
            .new_failures
            .extend(failure.map(|failure| NewFailure { accepted: accepted.has(&failure.id), ..failure }));
    }
    if arguments.json {
        text::print_json(&report)?
    } else {
        text::print(&report.describe(&stored.folder))
    }
    Ok(report.findings.iter().any(|checked| !checked.fixed && !checked.accepted)
        || report.new_failures.iter().any(|failure| !failure.accepted))
}

/// Runs findings and kept inputs on the new build.
struct Checker {
    launcher: Launcher,
    executor: Box<dyn Executor>,
    places: Places,
    /// The ids that the failures so far have in this build.
    known: Vec<String>,
}

impl Checker {
    /// Describes a failure. Also returns whether it is the first failure with its id.
    fn describe(&mut self, failure: &Failure, input: &[u8]) -> Result<(NewFailure, bool)> {
        let kind = Kind::of(failure);
        let place = self.places.of(failure, input, &self.launcher)?;
        let id = place.id(kind.name());
        let is_first = !self.known.contains(&id);
        if is_first {
            self.known.push(id.clone());
        }
        let summary = summarise(failure);
        Ok((
            NewFailure { id, kind, location: place.location, input: String::new(), summary, accepted: false },
            is_first,
        ))
    }

    fn failure_now(&mut self, inputs: &[Vec<u8>]) -> Result<Option<String>> {
        let failure = self.executor.run_in_order(inputs)?;
        let Some((index, failure)) = failure else { return Ok(None) };
        let (described, _) = self.describe(&failure, &inputs[index])?;
        Ok(Some(described.headline()))
    }

    fn growth_now(&mut self, growth: &Growth, location: &Location) -> Result<Option<String>> {
        let mut executor = CostExecutor::new(&self.launcher, growth.resource)?;
        let mut runner = executor.runner()?;
        let (verdict, still_grows) = prove_again(&mut runner, growth, &location.function)?;
        Ok(match verdict {
            Verdict::Proven(bomb) => {
                let locate = |failure: &_| self.places.symbols.locate(failure, &self.launcher.keys().lock());
                Some(format!("{} at {}", bomb.growth.order, bomb.place(&mut runner, locate)?.location))
            }
            Verdict::Failed(failure, input) => {
                let (described, _) = self.describe(&failure, &input)?;
                Some(described.headline())
            }
            Verdict::Unproven if still_grows => {
                Some(format!("growth in {}, behind a larger cost", location.function))
            }
            Verdict::Unproven => None,
        })
    }

    fn new_failure(&mut self, input: &[u8], name: String) -> Result<Option<NewFailure>> {
        let Some(failure) = self.executor.run_one(input, Detail::Moves)?.failure else { return Ok(None) };
        let (described, is_first) = self.describe(&failure, input)?;
        Ok(if is_first { Some(NewFailure { input: name, ..described }) } else { None })
    }
}

impl NewFailure {
    fn headline(&self) -> String {
        format!("{} at {}: {}", self.kind.name(), self.location, self.summary)
    }
}

impl Report {
    fn describe(&self, folder: &Path) -> String {
        let accepted = |is_accepted: bool| if is_accepted { " (accepted)" } else { "" };
        let of_finding = |checked: &Checked| match &checked.now {
            Some(now) => format!(
                "still there{}  {}\n  now {now}\n",
                accepted(checked.accepted),
                checked.finding.headline()
            ),
            None => format!("fixed  {}\n", checked.finding.headline()),
        };
        let of_failure = |failure: &NewFailure| {
            let input = text::quoted(folder.join(&failure.input));
            format!(
                "new{}  {}  {}\n  input {input}\n",
                accepted(failure.accepted),
                failure.id,
                failure.headline()
            )
        };
        let lines: String =
            self.findings.iter().map(of_finding).chain(self.new_failures.iter().map(of_failure)).collect();
        let fixed = self.findings.iter().filter(|checked| checked.fixed).count();
        format!(
            "{lines}{fixed} fixed, {} still there; {} among {}",
            self.findings.len() - fixed,
            count(self.new_failures.len(), "new failure"),
            count(self.kept_inputs, "kept input")
        )
    }
}
