//! `wayfuzz check`

use super::chosen;
use super::doubts::Doubts;
use super::rerun::{Now, Rerunner};
use crate::accept_file;
use crate::campaign::{StoredFinding, worst_first};
use crate::files::read_input;
use crate::seeds::{self, SeedFile};
use crate::sync::view;
use crate::text::{self, count};
use anyhow::Result;
use rustc_hash::FxHashSet;
use serde::Serialize;
use std::cmp::Reverse;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use wayfuzz_engine::{Accepted, Finding};
use wayfuzz_protocol::message::Detail;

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
    /// Why it may still be there although its input passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    cannot_tell: Option<String>,
    /// The finding that it shows now, if that is another than it was stored for.
    #[serde(skip_serializing_if = "Option::is_none")]
    fails_as: Option<StoredFinding>,
}

/// A kept input that fails in a way that is no known finding.
#[derive(Serialize)]
struct NewFailure {
    #[serde(flatten)]
    finding: StoredFinding,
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
    let listed = accept_file::load(arguments.accept.as_deref())?;
    let target = chosen::target(&stored, arguments.target)?;
    let findings = stored.findings()?;
    let accepted = accept_file::resolve(&listed, &findings);
    let launcher = chosen::launcher(&target, stored.manifest.options.limits())?;
    if !stored.manifest.is_of(&target, &launcher.keys().lock().functions()) {
        let old = text::quoted(stored.manifest.target.program());
        text::note(&format!(
            "warning: this build has few of the functions of {old}; if it is another program, `fixed` means nothing"
        ));
    }
    let rerunner = Rerunner::new(&launcher);
    let doubts = Doubts::new(&stored, &target, &launcher)?;
    let mut report = Report { findings: Vec::new(), new_failures: Vec::new(), kept_inputs: 0 };
    // The ids that the failures so far have in this build.
    let mut known = FxHashSet::default();
    for finding in worst_first(findings) {
        let now = rerunner.rerun(&finding, &stored)?;
        if let Now::Shows(shown) = &now {
            known.insert(shown.id.clone());
        }
        report.findings.push(Checked::new(finding, now, &accepted, &doubts));
    }
    let mut executor = launcher.executor()?;
    for SeedFile { path, .. } in seeds::shortest_first(stored.queue()?) {
        report.kept_inputs += 1;
        let input = read_input(&path)?;
        let Some(failure) = executor.run_one(&input, Detail::Moves)?.failure else { continue };
        let mut finding = StoredFinding::unsaved(&rerunner.describe(&failure, input)?);
        finding.input = path.strip_prefix(&stored.folder).unwrap_or(&path).display().to_string();
        if known.insert(finding.id.clone()) {
            let accepted = accepted.has(&finding.id, &finding.legacy_id);
            report.new_failures.push(NewFailure { finding, accepted });
        }
    }
    report.new_failures.sort_by_key(|failure| Reverse(failure.finding.diagnosis.severity));
    let still_there = report.findings.iter().filter(|checked| !checked.fixed);
    let failing = still_there.map(|checked| checked.fails_as.as_ref().unwrap_or(&checked.finding));
    accept_file::warn_of_legacy_ids(
        &accepted,
        failing.chain(report.new_failures.iter().map(|new| &new.finding)),
    );
    if arguments.json {
        text::print_json(&report)?
    } else {
        text::print(&report.describe(&stored.folder))
    }
    Ok(report.findings.iter().any(|checked| !checked.fixed && !checked.accepted)
        || report.new_failures.iter().any(|failure| !failure.accepted))
}

impl Checked {
    fn new(finding: StoredFinding, now: Now, accepted: &Accepted, doubts: &Doubts) -> Checked {
        let mut checked = Checked {
            fixed: false,
            accepted: accepted.has(&finding.id, &finding.legacy_id),
            now: None,
            cannot_tell: None,
            fails_as: None,
            finding,
        };
        match now {
            Now::Passes => {
                checked.cannot_tell = doubts.about(&checked.finding);
                checked.fixed = checked.cannot_tell.is_none();
            }
            Now::GrowsBehindALargerCost => {
                let function = &checked.finding.location.function;
                checked.now = Some(format!("growth in {function}, behind a larger cost"));
            }
            Now::Shows(shown) => {
                checked.now = Some(describe(&shown));
                if checked.finding.is_shown_by(&shown) {
                    checked.accepted |= accepted.has_id(&shown.id);
                } else {
                    checked.accepted = accepted.has(&shown.id, &shown.legacy_id);
                    let input = checked.finding.input.clone();
                    checked.fails_as = Some(StoredFinding { input, ..StoredFinding::unsaved(&shown) });
                }
            }
        }
        checked
    }
}

fn describe(finding: &Finding) -> String {
    match finding.problem.growth() {
        Some(growth) => format!("{} at {}", growth.order, finding.location),
        None => format!("{} at {}: {}", finding.problem.kind().name(), finding.location, finding.summary),
    }
}

impl Report {
    fn describe(&self, folder: &Path) -> String {
        let accepted = |is_accepted: bool| if is_accepted { " (accepted)" } else { "" };
        let of_finding = |checked: &Checked| {
            let (headline, accepted) = (checked.finding.headline(), accepted(checked.accepted));
            match (&checked.fails_as, &checked.now) {
                (Some(other), _) => {
                    format!("fails in another way{accepted}  {headline}\n  now {}\n", other.headline())
                }
                (None, Some(now)) => format!("still there{accepted}  {headline}\n  now {now}\n"),
                (None, None) => match &checked.cannot_tell {
                    Some(reason) => format!("cannot tell{accepted}  {headline}\n  {reason}\n"),
                    None => format!("fixed  {headline}\n"),
                },
            }
        };
        let of_failure = |failure: &NewFailure| {
            let input = text::quoted(folder.join(&failure.finding.input));
            format!("new{}  {}\n  input {input}\n", accepted(failure.accepted), failure.finding.headline())
        };
        let lines: String =
            self.findings.iter().map(of_finding).chain(self.new_failures.iter().map(of_failure)).collect();
        let fixed = self.findings.iter().filter(|checked| checked.fixed).count();
        let unknown = self.findings.iter().filter(|checked| checked.cannot_tell.is_some()).count();
        format!(
            "{lines}{fixed} fixed, {} still there{}; {} among {}",
            self.findings.len() - fixed - unknown,
            if unknown > 0 { format!(", {unknown} unknown") } else { String::new() },
            count(self.new_failures.len(), "new failure"),
            count(self.kept_inputs, "kept input")
        )
    }
}
