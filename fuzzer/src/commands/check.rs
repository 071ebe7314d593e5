//! `wayfuzz check`

use super::doubts::Doubts;
use super::rerun::{Now, Rerunner};
use super::{chosen, sanitized};
use crate::accept_file;
use crate::campaign::{Stored, StoredFinding, notes, worst_first};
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
use wayfuzz_core::growth::{LimitedGrowth, Resource};
use wayfuzz_engine::{Accepted, Finding, Kind};
use wayfuzz_exec::{Launcher, Target};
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
    /// A new build with a sanitizer; may be repeated [default: the campaign's, unless a target is given]
    #[arg(long, value_name = "PROGRAM")]
    sanitized: Vec<PathBuf>,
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
    /// The limit that ends its growth now.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<Box<LimitedGrowth>>,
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

/// A new build that findings are run on.
struct Build<'a> {
    rerunner: Rerunner<'a>,
    doubts: Doubts<'a>,
}

impl<'a> Build<'a> {
    fn new(stored: &Stored, target: &'a Target, launcher: &'a Launcher) -> Result<Build<'a>> {
        chosen::limit_maps(launcher, stored)?;
        if !stored.manifest.is_of(target, &launcher.keys().lock().functions()) {
            let [new, old] = [target, &stored.manifest.target].map(|target| text::quoted(target.program()));
            text::note(&format!(
                "warning: {new} has few of the functions of {old}; if it is another program, `fixed` means nothing"
            ));
        }
        Ok(Build { rerunner: Rerunner::new(launcher), doubts: Doubts::new(stored, target, launcher)? })
    }
}

/// Whether a build of `--sanitized` has a say in such a finding. Time, memory and limits are judged without it.
fn is_for_a_sanitizer(kind: Kind) -> bool {
    matches!(kind, Kind::Crash | Kind::Leak)
}

/// What a finding does in the first build that still shows it, or else in the first in which it does not pass.
fn rerun_in_any(builds: &[Build], finding: &StoredFinding, stored: &Stored) -> Result<Now> {
    let mut first = Now::Passes;
    for build in builds {
        match build.rerunner.rerun(finding, stored)? {
            Now::Shows(shown) if finding.is_shown_by(&shown) => return Ok(Now::Shows(shown)),
            now if matches!(first, Now::Passes) => first = now,
            _ => {}
        }
    }
    Ok(first)
}

/// Returns whether some failure is still there, or is new, and has not been accepted.
pub fn run(arguments: Arguments) -> Result<bool> {
    let stored = view::open(&arguments.out)?;
    let listed = accept_file::load(arguments.accept.as_deref())?;
    let is_own = arguments.target.is_empty() && arguments.sanitized.is_empty();
    let target = chosen::target(&stored, arguments.target)?;
    let mut targets =
        sanitized::builds(&target, if is_own { &stored.manifest.sanitized } else { &arguments.sanitized })?;
    let plain = targets.len();
    targets.push(target);
    let findings = stored.findings()?;
    let accepted = accept_file::resolve(&listed, &findings);
    let limits = stored.manifest.options.limits();
    let launch = |(number, target)| {
        chosen::launcher(target, if number == plain { limits } else { limits.for_sanitized() })
    };
    let launchers: Vec<_> = targets.iter().enumerate().map(launch).collect::<Result<_>>()?;
    let builds =
        targets.iter().zip(&launchers).map(|(target, launcher)| Build::new(&stored, target, launcher));
    let builds: Vec<_> = builds.collect::<Result<_>>()?;
    let queue = seeds::shortest_first(stored.queue()?);
    let mut report = Report { findings: Vec::new(), new_failures: Vec::new(), kept_inputs: queue.len() };
    // The ids that the failures so far have in these builds.
    let mut known = FxHashSet::default();
    for finding in worst_first(findings) {
        let builds = if is_for_a_sanitizer(finding.kind) { &builds[..] } else { &builds[plain..] };
        let now = rerun_in_any(builds, &finding, &stored)?;
        if let Now::Shows(shown) = &now {
            known.insert(shown.id.clone());
        }
        report.findings.push(Checked::new(finding, now, &accepted, builds));
    }
    let mut executors: Vec<_> = launchers.iter().map(Launcher::executor).collect::<Result<_>>()?;
    for SeedFile { path, .. } in queue {
        let input = read_input(&path)?;
        for (number, executor) in executors.iter_mut().enumerate() {
            let Some(failure) = executor.run_one(&input, Detail::Writes)?.failure else { continue };
            if number != plain && Kind::of(&failure) == Kind::Limit {
                continue;
            }
            if number != plain && !is_for_a_sanitizer(Kind::of(&failure)) {
                let [build, input] = [targets[number].program(), &path].map(text::quoted);
                text::note(&format!(
                    "warning: {build} ran out of time or memory on {input}, so it checked only a part of that run"
                ));
                continue;
            }
            let mut finding =
                StoredFinding::unsaved(&builds[number].rerunner.describe(&failure, input.clone())?);
            finding.input = path.strip_prefix(&stored.folder).unwrap_or(&path).display().to_string();
            if known.insert(finding.id.clone()) {
                let accepted = accepted.has(&finding.id, &finding.legacy_id);
                report.new_failures.push(NewFailure { finding, accepted });
            }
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
    fn new(finding: StoredFinding, now: Now, accepted: &Accepted, builds: &[Build]) -> Checked {
        let mut checked = Checked {
            fixed: false,
            accepted: accepted.has(&finding.id, &finding.legacy_id),
            now: None,
            cannot_tell: None,
            note: None,
            fails_as: None,
            finding,
        };
        match now {
            Now::Passes => {
                let doubts: Option<Vec<_>> =
                    builds.iter().map(|build| build.doubts.about(&checked.finding)).collect();
                checked.cannot_tell = doubts.and_then(|mut doubts| doubts.pop());
                checked.fixed = checked.cannot_tell.is_none();
            }
            Now::MeetsALimit(limited) => {
                checked.fixed = true;
                checked.note = Some(limited);
            }
            Now::GrowsBehindALargerCost => {
                let function = &checked.finding.location.function;
                checked.now = Some(format!("growth in {function}, behind a larger cost or a threshold"));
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
    let location = finding.location.to_string();
    let place = if location.starts_with("in ") { location } else { format!("at {location}") };
    match finding.problem.growth() {
        Some(growth) if growth.resource == Resource::Stack => {
            format!("stack overflow {place}")
        }
        Some(growth) => format!("{} {place}", growth.order),
        None => format!("{} {place}: {}", finding.problem.kind().name(), finding.summary),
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
                    None => {
                        let note =
                            checked.note.iter().map(|note| format!("  note: {}\n", notes::sentence(note)));
                        format!("fixed  {headline}\n{}", String::from_iter(note))
                    }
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
