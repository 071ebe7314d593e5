//! A finding as `findings.json` has it, and as the commands describe it.

use super::layout::is_campaign;
use crate::text;
use serde::{Deserialize, Serialize};
use std::path::{Component, Path};
use wayfuzz_core::growth::{Growth, Measurement, Resource};
use wayfuzz_core::location::Location;
use wayfuzz_engine::{Finding, Kind, Problem};
use wayfuzz_exec::Target;

/// How many of a proof's largest runs are shown.
const SHOWN_MEASUREMENTS: usize = 3;
/// The expansion that the user is told to try costs about this many times what the last measurement did.
/// Its size stays within these multiples of that one's.
const SUGGESTED_COST_FACTOR: f64 = 30.0;
const LEAST_SUGGESTED_SIZE: f64 = 1.25;
const MOST_SUGGESTED_SIZE: f64 = 4.0;

/// The contents of `findings.json`.
#[derive(Serialize, Deserialize)]
pub struct FindingsFile {
    pub findings: Vec<StoredFinding>,
}

/// A finding in a campaign. Its fields are those of the JSON, in which each kind's data lie side by side.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredFinding {
    pub id: String,
    pub kind: Kind,
    pub location: Location,
    /// The path inside the campaign of the worst input: the largest request, or else the shortest.
    pub input: String,
    pub input_bytes: usize,
    /// Whether the input failed in the same way in a fresh process.
    pub reproducible: bool,
    /// The inputs after which it does so, if it needs any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<Earlier>,
    /// What an oom asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// `bytes` over the input's size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ratio: Option<u64>,
    #[serde(flatten)]
    pub growth: Option<Growth>,
    /// What the target's generator makes of the input, or of three rounds of the pattern.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generated: Option<String>,
    pub summary: String,
    /// When it was first found, in seconds into the campaign.
    pub found_s: f64,
}

/// The inputs that have to run before a finding's own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Earlier {
    /// Their folder inside the campaign. Its files run in the order of their names.
    pub folder: String,
    pub inputs: usize,
}

/// How many of the findings are of each kind, in the order of `Kind::ALL`.
pub fn count_kinds(findings: &[StoredFinding]) -> [usize; Kind::ALL.len()] {
    Kind::ALL.map(|kind| findings.iter().filter(|finding| finding.kind == kind).count())
}

impl StoredFinding {
    /// A finding whose inputs have no paths yet.
    pub(super) fn unsaved(finding: &Finding) -> StoredFinding {
        let bytes = finding.problem.bytes();
        StoredFinding {
            id: finding.id.clone(),
            kind: finding.problem.kind(),
            location: finding.location.clone(),
            input: String::new(),
            input_bytes: finding.input_bytes,
            reproducible: finding.reproducible,
            earlier: None,
            bytes,
            ratio: bytes.map(|bytes| bytes / finding.input_bytes.max(1) as u64),
            growth: finding.problem.growth().cloned(),
            generated: finding.generated.clone(),
            summary: finding.summary.clone(),
            found_s: finding.found_s,
        }
    }

    /// The finding as the engine knows it, without its inputs.
    pub fn to_finding(&self) -> Finding {
        let problem = match (&self.growth, self.kind) {
            (Some(growth), _) => Problem::Superlinear(growth.clone()),
            (None, Kind::Hang) => Problem::Hang,
            (None, Kind::Oom) => Problem::oom(self.bytes.unwrap_or(0)),
            (None, Kind::Leak) => Problem::Leak,
            (None, Kind::Crash | Kind::Superlinear) => Problem::Crash,
        };
        let mut finding = Finding::new(self.id.clone(), problem, self.location.clone(), self.summary.clone());
        finding.reproducible = self.reproducible;
        finding.found_s = self.found_s;
        finding.generated = self.generated.clone();
        finding.input_bytes = self.input_bytes;
        finding.has_earlier_inputs = self.earlier.is_some();
        finding
    }

    /// Whether a finding that was read from a file can be used: its paths stay inside the campaign, and its fields agree.
    pub fn is_sound(&self) -> bool {
        let is_inside =
            |path: &str| Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
        self.id.bytes().all(|digit| digit.is_ascii_hexdigit())
            && is_inside(&self.input)
            && self.earlier.as_ref().is_none_or(|earlier| is_inside(&earlier.folder))
            && (self.kind == Kind::Superlinear) == self.growth.is_some()
    }

    pub fn can_be_replayed(&self) -> bool {
        self.reproducible || self.earlier.is_some()
    }

    /// Whether it is to take the place of another with the same id.
    pub fn is_better_than(&self, other: &StoredFinding) -> bool {
        self.to_finding().is_better_than(&other.to_finding())
    }

    /// One line that says what and where it is.
    pub fn headline(&self) -> String {
        let StoredFinding { id, location, summary, .. } = self;
        let doubt = match &self.earlier {
            Some(earlier) => {
                format!(" (needs {} in the same process)", text::count(earlier.inputs, "earlier input"))
            }
            None if self.reproducible => String::new(),
            None => " (did not replay in a fresh process)".into(),
        };
        match self.kind {
            Kind::Superlinear => format!("{id}  superlinear  {summary}  {location}"),
            kind => format!("{id}  {}  {location}: {summary}{doubt}", kind.name()),
        }
    }

    /// The lines that follow the headline, each with its label. `folder` is the campaign's, as the user names it.
    pub fn details(&self, folder: &Path, target: &Target) -> Vec<(&'static str, String)> {
        let mut details = Vec::new();
        if let Some(value) = &self.generated {
            let rounds = if self.growth.is_some() {
                format!("  (n = {})", Finding::SHOWN_ROUNDS)
            } else {
                String::new()
            };
            details.push(("generated", format!("{value:.600}{rounds}")));
        }
        details.extend(match &self.growth {
            Some(growth) => self.growth_details(growth, folder, target),
            None => self.failure_details(folder, target),
        });
        details
    }

    fn failure_details(&self, folder: &Path, target: &Target) -> Vec<(&'static str, String)> {
        let ratio = self.ratio.map(|ratio| format!("; it asks for {} times that", text::grouped(ratio)));
        let size = text::count(self.input_bytes, "byte") + &ratio.unwrap_or_default();
        let input = format!("{} ({size})", text::quoted(folder.join(&self.input)));
        let earlier =
            self.earlier.iter().map(|earlier| folder.join(&earlier.folder)).filter(|path| path.exists());
        let earlier = earlier.map(|path| ("after", text::quoted(path)));
        // A store is not trusted to name a program, so the user has to.
        let build =
            if is_campaign(folder) { String::new() } else { format!(" -- {}", target.command_line()) };
        let replay = format!("wayfuzz replay {} {}{build}", text::quoted(folder), text::quoted(&self.id));
        [("input", input)].into_iter().chain(earlier).chain([("try it", replay)]).collect()
    }

    fn growth_details(&self, growth: &Growth, folder: &Path, target: &Target) -> Vec<(&'static str, String)> {
        let describe = |at: &Measurement| {
            let cost = match growth.resource {
                Resource::Time => format!("{:.3} s", at.seconds),
                _ => format!("takes {}", text::abbreviated(at.count as f64, "B")),
            };
            format!("{} {cost}", text::abbreviated(at.bytes as f64, "B"))
        };
        let mut measured: Vec<_> =
            growth.measured.iter().rev().take(SHOWN_MEASUREMENTS).rev().map(describe).collect();
        if growth.resource == Resource::Stack {
            measured.push(format!("{} overflows it", text::abbreviated(self.input_bytes as f64, "B")));
        }
        let factor = SUGGESTED_COST_FACTOR.powf(1.0 / growth.order.power());
        let bytes = self.input_bytes as f64 * factor.clamp(LEAST_SUGGESTED_SIZE, MOST_SUGGESTED_SIZE);
        let expand = format!(
            "wayfuzz expand {} {} {bytes:.0} > bomb && {}",
            text::quoted(folder),
            text::quoted(&self.id),
            target.on_file("bomb")
        );
        vec![("pattern", growth.pattern.to_string()), ("measured", measured.join(" · ")), ("try it", expand)]
    }
}
