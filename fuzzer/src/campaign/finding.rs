//! A finding as `findings.json` has it.

use serde::{Deserialize, Deserializer, Serialize};
use std::path::{Component, Path, PathBuf};
use wayfuzz_core::growth::{Amplification, Growth};
use wayfuzz_core::keys::PassedLimit;
use wayfuzz_core::location::Location;
use wayfuzz_core::pattern::Pattern;
use wayfuzz_engine::{Clues, Diagnosis, Finding, Kind, Problem};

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
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    #[serde(default)]
    pub stack: Vec<Location>,
    /// The regular expression that takes the time, if one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expression: Option<String>,
    /// The id that findings of one likely cause share, which is that of the first of them.
    #[serde(default)]
    pub group: String,
    #[serde(default)]
    pub clues: Clues,
    /// The id that format 1 gives this failure.
    #[serde(default)]
    pub legacy_id: String,
    /// The ids under which a campaign of format 1 listed this very failure. Until it is migrated, `id` is one of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_ids: Vec<String>,
    /// The path inside the campaign of the worst input: the largest request, or else the shortest.
    pub input: String,
    pub input_bytes: usize,
    /// Whether the input failed in the same way in a fresh process.
    pub reproducible: bool,
    /// The inputs after which it does so, if it needs any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<Earlier>,
    /// The build of `--sanitized` that showed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sanitized: Option<PathBuf>,
    /// What an oom asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// `bytes` over the input's size, or for a hang with a pattern, the nanoseconds that each byte takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ratio: Option<u64>,
    /// The value that was past a limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<PassedLimit>,
    #[serde(flatten, deserialize_with = "amplification_if_any")]
    pub amplification: Option<Amplification>,
    #[serde(flatten)]
    pub growth: Option<Growth>,
    /// The kind of build that the times in `growth` were measured on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timed_on: Option<Build>,
    /// What the target's generator makes of the input, or of three rounds of the pattern.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generated: Option<String>,
    pub summary: String,
    /// When it was first found, in seconds into the campaign.
    pub found_s: f64,
}

/// Reads the fields of an amplification without using them up, since those of growth have a `pattern` too.
fn amplification_if_any<'de, D: Deserializer<'de>>(fields: D) -> Result<Option<Amplification>, D::Error> {
    serde_json::Value::deserialize(fields).map(|fields| serde_json::from_value(fields).ok())
}

/// A kind of build of the target.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Build {
    /// One with wayfuzz's instrumentation, which is several times slower than a plain one.
    Instrumented,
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
    pub fn unsaved(finding: &Finding) -> StoredFinding {
        let bytes = finding.problem.bytes();
        StoredFinding {
            id: finding.id.clone(),
            kind: finding.problem.kind(),
            location: finding.location.clone(),
            diagnosis: finding.diagnosis.clone(),
            stack: finding.stack.clone(),
            expression: finding.expression.clone(),
            group: finding.id.clone(),
            clues: finding.clues.clone(),
            legacy_id: finding.legacy_id.clone(),
            former_ids: Vec::new(),
            input: String::new(),
            input_bytes: finding.input_bytes,
            reproducible: finding.reproducible,
            earlier: None,
            sanitized: finding.sanitized.clone(),
            bytes,
            ratio: bytes
                .map(|bytes| bytes / finding.input_bytes.max(1) as u64)
                .or(finding.amplification.as_ref().map(|it| it.cost_per_byte)),
            amplification: finding.amplification.clone(),
            limit: finding.problem.passed_limit().cloned(),
            growth: finding.problem.growth().cloned(),
            timed_on: finding.problem.growth().map(|_| Build::Instrumented),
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
            (None, Kind::Limit) => self.limit.clone().map_or(Problem::Crash, Problem::Limit),
            (None, Kind::Crash | Kind::Superlinear) => Problem::Crash,
        };
        let mut finding = Finding::new(self.id.clone(), problem, self.location.clone(), self.summary.clone());
        // A finding of format 1 has none of these fields, and keeps what its summary says.
        if !self.legacy_id.is_empty() {
            finding.legacy_id = self.legacy_id.clone();
            finding.diagnosis = self.diagnosis.clone();
            finding.stack = self.stack.clone();
            finding.clues = self.clues.clone();
        }
        finding.expression = self.expression.clone();
        finding.reproducible = self.reproducible;
        finding.sanitized = self.sanitized.clone();
        finding.found_s = self.found_s;
        finding.generated = self.generated.clone();
        finding.amplification = self.amplification.clone();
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
            && (self.kind == Kind::Limit) == self.limit.is_some()
    }

    /// The pattern that its input is an expansion of, if it has one.
    pub fn pattern(&self) -> Option<&Pattern> {
        self.growth
            .as_ref()
            .map(|growth| &growth.pattern)
            .or(self.amplification.as_ref().map(|it| &it.pattern))
    }

    /// The function that is blamed, and the one that does the work if that is a helper of it.
    pub fn functions(&self) -> Vec<&str> {
        [&self.location].into_iter().chain(self.stack.first()).map(|at| at.function.as_str()).collect()
    }

    /// Whether it has, or had in format 1, an id that starts so.
    pub fn answers_to(&self, start: &str) -> bool {
        self.id.starts_with(start) || self.former_ids.iter().any(|id| id.starts_with(start))
    }

    pub fn can_be_replayed(&self) -> bool {
        self.reproducible || self.earlier.is_some()
    }

    /// Whether what its own input or pattern shows now is this finding, and not another failure.
    pub fn is_shown_by(&self, now: &Finding) -> bool {
        // A large expansion of a pattern may run out of time, memory or stack before its growth is proven.
        let is_exhausted = self.growth.is_some()
            && now.problem.growth().is_none()
            && self.to_finding().plain_kind() == now.problem.kind()
            && (now.problem.kind() != Kind::Crash || now.diagnosis.cwe == self.diagnosis.cwe)
            && now.stack.iter().any(|frame| frame.function == self.location.function);
        // An earlier release blamed the helper, and not the loop that calls it.
        let is_its_helper = self.growth.is_some()
            && now.legacy_id == self.legacy_id
            && self.stack.first().is_none_or(|frame| *frame == self.location);
        now.id == self.id
            || is_exhausted
            || is_its_helper
            || (self.awaits_migration() && self.agrees_in_format_1(now))
    }

    /// Whether another finding is of its kind and at its line. A build with other flags may name the error differently.
    pub fn is_at_place_of(&self, now: &Finding) -> bool {
        let is_here = now.location == self.location || now.legacy_id == self.legacy_id;
        let is_same_map =
            now.problem.passed_limit().map(|it| &it.map) == self.limit.as_ref().map(|it| &it.map);
        let is_same_expression = now.expression == self.expression;
        now.problem.kind() == self.kind
            && is_same_map
            && is_same_expression
            && (is_here || self.is_shown_by(now))
    }

    /// Whether it is to take the place of another with the same id.
    pub fn is_better_than(&self, other: &StoredFinding) -> bool {
        self.to_finding().is_better_than(&other.to_finding())
    }
}
