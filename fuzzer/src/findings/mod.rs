//! Findings: failures grouped by the source line that is to blame.

pub mod stack;
pub mod triage;

use crate::keys::Location;
use crate::target::Failure;
use crate::text;
use serde::{Deserialize, Serialize};
use std::os::unix::process::ExitStatusExt;
use wayfuzz_protocol::channel::cause;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Crash,
    Hang,
    Oom,
}

impl Kind {
    pub const ALL: [Kind; 3] = [Kind::Crash, Kind::Hang, Kind::Oom];

    pub fn of(failure: &Failure) -> Kind {
        match failure {
            Failure::Crash { .. } => Kind::Crash,
            Failure::Hang { .. } => Kind::Hang,
            Failure::Oom { .. } => Kind::Oom,
        }
    }

    pub fn name(self) -> &'static str {
        ["crash", "hang", "oom"][self as usize]
    }

    pub fn folder(self) -> &'static str {
        ["crashes", "hangs", "ooms"][self as usize]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    pub kind: Kind,
    pub location: Location,
    /// The worst input, as a path inside the campaign: the largest request, or else the shortest.
    pub input: String,
    pub input_bytes: usize,
    /// Whether the input failed in the same way in a fresh process.
    pub reproducible: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    pub summary: String,
    /// Seconds into the campaign.
    pub found_s: f64,
}

impl Finding {
    pub fn headline(&self) -> String {
        let doubt = if self.reproducible { "" } else { " (did not replay in a fresh process)" };
        format!("{}  {}  {}: {}{doubt}", self.id, self.kind.name(), self.location, self.summary)
    }
}

/// What happened, in a few words.
pub fn summarise(failure: &Failure) -> String {
    match failure {
        Failure::Oom { bytes, .. } => format!("a request of {} bytes", text::grouped(*bytes)),
        Failure::Hang { .. } => "ran past the timeout".to_owned(),
        Failure::Crash { cause: cause::STACK_OVERFLOW, .. } => "stack overflow".to_owned(),
        Failure::Crash { cause: cause::SANITIZER, .. } => "a sanitizer's report".to_owned(),
        Failure::Crash { status, .. } => std::process::ExitStatus::from_raw(*status).to_string(),
    }
}

/// A hash of what stays the same when lines move: the function, and the text of the line. A hang is
/// seen at any line of its loop, and so goes by its function alone.
pub fn identify(kind: Kind, location: &Location) -> String {
    let line = if kind == Kind::Hang {
        String::new()
    } else {
        line_text(location).unwrap_or(location.line.to_string())
    };
    let identity = [kind.name(), location.file_name(), &location.function, &line].join("\n");
    sha1_smol::Sha1::from(identity).digest().to_string()[..8].to_owned()
}

/// The line without its spaces, and how many earlier lines read the same.
fn line_text(location: &Location) -> Option<String> {
    let source = std::fs::read(&location.file).ok()?;
    let source = String::from_utf8_lossy(&source);
    let mut lines: Vec<String> =
        source.lines().take(location.line as usize).map(|line| line.split_whitespace().collect()).collect();
    let line = (lines.len() == location.line as usize).then(|| lines.pop())??;
    Some(format!("{line} {}", lines.iter().filter(|earlier| **earlier == line).count()))
}
