//! Findings that a campaign of format 1 listed, which knew a failure only by its kind and its line.

use super::finding::StoredFinding;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use wayfuzz_engine::{ErrorClass, Finding, Kind, summarise};
use wayfuzz_exec::Failure;

impl StoredFinding {
    /// If it was read from a file of format 1, fills in the newer fields as far as its summary tells.
    pub fn with_all_fields(self) -> StoredFinding {
        if self.legacy_id.is_empty() { self.migrated_to(&self.to_finding()) } else { self }
    }

    /// Whether it still has its id of format 1, since no replay of its input has given it a new one.
    pub fn awaits_migration(&self) -> bool {
        self.former_ids.contains(&self.id)
    }

    /// The same finding and inputs, with the id and the description that a replay has given.
    pub fn migrated_to(&self, now: &Finding) -> StoredFinding {
        let described = StoredFinding::unsaved(now);
        StoredFinding {
            id: described.id,
            location: described.location,
            diagnosis: described.diagnosis,
            stack: described.stack,
            group: described.group,
            clues: described.clues,
            timed_on: described.timed_on,
            summary: if self.kind == Kind::Crash { described.summary } else { self.summary.clone() },
            legacy_id: self.id.clone(),
            former_ids: vec![self.id.clone()],
            ..self.clone()
        }
    }

    /// Whether what its own input shows now is the failure that it showed in format 1.
    pub(super) fn agrees_in_format_1(&self, now: &Finding) -> bool {
        let (then, here) = (&self.location, &now.location);
        // The id has the line's text, which is lost if the sources are gone.
        let is_here = now.legacy_id == self.id
            || (then.file_name(), then.line, &then.function) == (here.file_name(), here.line, &here.function)
            || then.line == 0
            // Format 1 blamed a function that the C or C++ library had inlined, and not its caller.
            || then.file.starts_with("/usr/") && then.file != here.file;
        now.problem.kind() == self.kind && is_here && (self.kind != Kind::Crash || self.has_error_of(now))
    }

    /// Format 1 said less of some errors than we do, and often only how the process ended.
    fn has_error_of(&self, now: &Finding) -> bool {
        let Some(failure @ Failure::Crash { status, .. }) = &now.failure else { return false };
        let class = |summary: &str| ErrorClass::from_summary(summary).name;
        let then = class(&self.summary);
        let summaries = [&now.summary, &summarise(failure), &ExitStatus::from_raw(*status).to_string()];
        now.summary.starts_with(&self.summary)
            || summaries.into_iter().any(|summary| class(summary) == then)
            || now.diagnosis.error == then
            || now.diagnosis.error == "smashed-stack" && then == "stack-overflow"
    }
}
