//! The report in SARIF 2.1.0, with the properties that GitHub's code scanning asks for.

use crate::campaign::{Stored, StoredFinding, worst_first};
use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::path::Path;
use wayfuzz_core::location::Location;
use wayfuzz_engine::{Kind, Severity};

/// The characters that are percent-encoded in the path of a URI.
const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// The most tags that code scanning takes for a rule.
const MOST_TAGS: usize = 20;

/// Returns a SARIF log with one result for each finding of a campaign, the worst first. Paths are made relative to
/// the root of the enclosing git repository, or else to the current folder.
pub fn sarif(stored: &Stored) -> Result<Value> {
    let here = std::env::current_dir()?;
    let root = here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here);
    let findings = worst_first(stored.findings()?);
    let rules = Kind::ALL.map(|kind| rule(kind, &findings));
    let results: Vec<_> = findings.iter().map(|finding| result(finding, stored, root)).collect();
    let warning =
        |sentence: &String| json!({"level": "warning", "message": {"text": escape_message(sentence)}});
    let warnings: Vec<_> = stored.stats()?.blind_spots.iter().map(warning).collect();
    Ok(json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "wayfuzz", "semanticVersion": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{"executionSuccessful": true, "toolExecutionNotifications": warnings}],
            "originalUriBaseIds": {"%SRCROOT%": {"uri": format!("file://{}", encoded(&root.join("")))}},
            "results": results,
        }],
    }))
}

fn encoded(path: &Path) -> String {
    utf8_percent_encode(&path.to_string_lossy(), ESCAPED_IN_PATH).to_string()
}

/// A score in the range by which code scanning knows a severity.
fn score(severity: Severity) -> f64 {
    match severity {
        Severity::Critical => 9.5,
        Severity::High => 8.0,
        Severity::Medium => 5.5,
        Severity::Low => 3.0,
    }
}

fn cwe_tag(cwe: u32) -> String {
    format!("external/cwe/cwe-{cwe:03}")
}

/// Describes a kind of finding as a SARIF rule. Code scanning reads a severity only from a rule, so the rule has that
/// of its worst finding.
fn rule(kind: Kind, findings: &[StoredFinding]) -> Value {
    let (title, description, cwe) = match kind {
        Kind::Crash => ("Crash", "An input ends the program with a signal or a sanitizer's report.", 20),
        Kind::Hang => ("Hang", "An input keeps the program running past the timeout.", 400),
        Kind::Oom => {
            ("Allocation bomb", "An input makes the program ask for more memory than the limit.", 789)
        }
        Kind::Leak => ("Leak", "An input makes the program lose a block of memory.", 401),
        Kind::Limit => ("Limit", "An input takes a value past the limit that was set for it.", 754),
        Kind::Superlinear => {
            ("Complexity bomb", "A family of inputs has a cost that outgrows their size.", 407)
        }
    };
    let diagnoses = findings.iter().filter(|finding| finding.kind == kind).map(|finding| &finding.diagnosis);
    let worst = diagnoses.clone().map(|diagnosis| diagnosis.severity).max().unwrap_or_default();
    let others: BTreeSet<_> =
        diagnoses.map(|diagnosis| diagnosis.cwe).filter(|&other| other != cwe).collect();
    let weaknesses = [cwe].into_iter().chain(others.into_iter().take(MOST_TAGS - 2)).map(cwe_tag);
    let tags: Vec<_> = ["security".to_owned()].into_iter().chain(weaknesses).collect();
    json!({
        "id": kind.name(),
        "name": title.replace(" b", "B"),
        "shortDescription": {"text": title},
        "fullDescription": {"text": description},
        "help": {"text": format!("{description} The alert has the command that repeats it; `wayfuzz check` says whether a new build is fixed.")},
        "defaultConfiguration": {"level": "error"},
        "properties": {"tags": tags, "precision": "very-high", "security-severity": format!("{:.1}", score(worst))},
    })
}

/// Describes a source line as a SARIF location.
fn location(at: &Location, stored: &Stored, root: &Path) -> Value {
    // Code scanning refuses a result without a file, so the program stands in for an unknown source.
    let source = Path::new(&at.file);
    let file = if source.as_os_str().is_empty() { stored.manifest.target.program() } else { source };
    let file = wayfuzz_core::patch::normalised(file);
    let artifact = match file.strip_prefix(root) {
        Ok(relative) => json!({"uri": encoded(relative), "uriBaseId": "%SRCROOT%"}),
        Err(_) if file.is_relative() => json!({"uri": encoded(&file), "uriBaseId": "%SRCROOT%"}),
        Err(_) => json!({"uri": format!("file://{}", encoded(&file))}),
    };
    let line = at.line.max(1);
    json!({
        "physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line, "endLine": line}},
        "logicalLocations": [{"name": at.function, "kind": "function"}],
    })
}

/// Describes a finding as a SARIF result.
fn result(finding: &StoredFinding, stored: &Stored, root: &Path) -> Value {
    let diagnosis = &finding.diagnosis;
    let frames: Vec<_> =
        finding.stack.iter().map(|at| json!({"location": location(at, stored, root)})).collect();
    let details = finding.details(stored.name(), &stored.manifest.target).into_iter();
    let details: String = details.map(|(name, value)| format!("\n{name}: {value}")).collect();
    json!({
        "ruleId": finding.kind.name(),
        "ruleIndex": finding.kind as usize,
        "level": if finding.reproducible { "error" } else { "warning" },
        "message": {"text": escape_message(&format!("{}{details}", finding.title()))},
        "rank": 10.0 * score(diagnosis.severity),
        "locations": [location(&finding.location, stored, root)],
        "stacks": [{"frames": frames}],
        // GitHub's uploader adds `primaryLocationLineHash`, and warns of one that it did not compute.
        "partialFingerprints": {"wayfuzzFindingId/v1": finding.id},
        "properties": {
            "id": finding.id,
            "group": finding.group,
            "error": diagnosis.error,
            "severity": diagnosis.severity,
            "security-severity": format!("{:.1}", score(diagnosis.severity)),
            "cwe": diagnosis.cwe,
            "tags": [cwe_tag(diagnosis.cwe)],
        },
    })
}

/// Escapes the markup of a SARIF message, where braces mark a placeholder and `[text](target)` is a link.
/// The bracket is written in hex, since that keeps the meaning of a quoted string in a pattern.
fn escape_message(text: &str) -> String {
    crate::text::printable(text).replace('{', "{{").replace('}', "}}").replace("](", "\\x5d(")
}
