//! The report in SARIF 2.1.0, with the properties that GitHub's code scanning asks for.

use crate::campaign::Stored;
use crate::campaign::StoredFinding;
use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use std::path::Path;
use wayfuzz_engine::Kind;

/// The characters that are percent-encoded in the path of a URI.
const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Returns a SARIF log with one result for each finding of a campaign. Paths are made relative to the
/// root of the enclosing git repository, or else to the current folder.
pub fn sarif(stored: &Stored) -> Result<Value> {
    let here = std::env::current_dir()?;
    let root = here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here);
    let results: Vec<_> = stored.findings()?.iter().map(|finding| result(finding, stored, root)).collect();
    Ok(json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "wayfuzz", "semanticVersion": env!("CARGO_PKG_VERSION"), "rules": Kind::ALL.map(rule)}},
            "originalUriBaseIds": {"%SRCROOT%": {"uri": format!("file://{}", encoded(&root.join("")))}},
            "results": results,
        }],
    }))
}

fn encoded(path: &Path) -> String {
    utf8_percent_encode(&path.to_string_lossy(), ESCAPED_IN_PATH).to_string()
}

/// Describes a kind of finding as a SARIF rule.
fn rule(kind: Kind) -> Value {
    let (title, description, cwe, severity) = match kind {
        Kind::Crash => {
            ("Crash", "An input ends the program with a signal or a sanitizer's report.", 20, "7.5")
        }
        Kind::Hang => ("Hang", "An input keeps the program running past the timeout.", 400, "5.3"),
        Kind::Oom => {
            ("Allocation bomb", "An input makes the program ask for more memory than the limit.", 789, "5.3")
        }
        Kind::Leak => ("Leak", "An input makes the program lose a block of memory.", 401, "5.3"),
        Kind::Superlinear => {
            ("Complexity bomb", "A family of inputs has a cost that outgrows their size.", 407, "5.3")
        }
    };
    json!({
        "id": kind.name(),
        "name": title.replace(" b", "B"),
        "shortDescription": {"text": title},
        "fullDescription": {"text": description},
        "help": {"text": format!("{description} The alert has the command that repeats it; `wayfuzz check` says whether a new build is fixed.")},
        "defaultConfiguration": {"level": "error"},
        "properties": {"tags": ["security", format!("external/cwe/cwe-{cwe:03}")], "precision": "very-high", "security-severity": severity},
    })
}

/// Describes a finding as a SARIF result.
fn result(finding: &StoredFinding, stored: &Stored, root: &Path) -> Value {
    // Code scanning refuses a result without a file, so the program stands in for an unknown source.
    let source = Path::new(&finding.location.file);
    let file = if source.as_os_str().is_empty() { stored.manifest.target.program() } else { source };
    let file = wayfuzz_core::patch::normalised(file);
    let artifact = match file.strip_prefix(root) {
        Ok(relative) => json!({"uri": encoded(relative), "uriBaseId": "%SRCROOT%"}),
        Err(_) if file.is_relative() => json!({"uri": encoded(&file), "uriBaseId": "%SRCROOT%"}),
        Err(_) => json!({"uri": format!("file://{}", encoded(&file))}),
    };
    let line = finding.location.line.max(1);
    let details = finding.details(stored.name(), &stored.manifest.target).into_iter();
    let details: String = details.map(|(name, value)| format!("\n{name}: {value}")).collect();
    json!({
        "ruleId": finding.kind.name(),
        "ruleIndex": finding.kind as usize,
        "level": if finding.reproducible { "error" } else { "warning" },
        "message": {"text": escape_message(&format!("{}{details}", finding.headline()))},
        "locations": [{
            "physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line, "endLine": line}},
            "logicalLocations": [{"name": finding.location.function, "kind": "function"}],
        }],
        "partialFingerprints": {"primaryLocationLineHash": format!("{}:1", finding.id)},
        "properties": {"id": finding.id},
    })
}

/// Escapes the markup of a SARIF message, where braces mark a placeholder and `[text](target)` is a link.
/// The bracket is written in hex, since that keeps the meaning of a quoted string in a pattern.
fn escape_message(text: &str) -> String {
    crate::text::printable(text).replace('{', "{{").replace('}', "}}").replace("](", "\\x5d(")
}
