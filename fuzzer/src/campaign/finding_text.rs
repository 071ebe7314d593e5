//! Describes a stored finding to the user: in one line, and in the lines that follow it.

use super::finding::StoredFinding;
use super::layout::is_campaign;
use crate::text;
use std::path::Path;
use wayfuzz_core::function_name::{abbreviated, cut};
use wayfuzz_core::growth::{Costliest, Growth, Measurement, Resource};
use wayfuzz_core::location::Location;
use wayfuzz_core::pattern::Pattern;
use wayfuzz_engine::{Finding, Kind};
use wayfuzz_exec::Target;

/// The most characters of a summary that a headline has.
const HEADLINE_SUMMARY_CHARACTERS: usize = 60;
/// The most characters of a pattern that are shown. JSON has all of it.
const SHOWN_PATTERN_CHARACTERS: usize = 2000;
/// How many frames of a stack are shown.
const SHOWN_FRAMES: usize = 5;
/// How many of a proof's largest runs are shown.
const SHOWN_MEASUREMENTS: usize = 3;

fn shown(pattern: &Pattern) -> String {
    cut(&pattern.to_string(), SHOWN_PATTERN_CHARACTERS)
}

impl StoredFinding {
    /// Its id, and its title.
    pub fn headline(&self) -> String {
        format!("{}  {}", self.id, self.title())
    }

    /// One short line that says what the error is, where it is, and how bad.
    pub fn title(&self) -> String {
        let location = self.location.abbreviated();
        let severity = self.diagnosis.severity.name();
        let doubt = match &self.earlier {
            Some(earlier) => {
                format!(" (needs {} in the same process)", text::count(earlier.inputs, "earlier input"))
            }
            None if self.reproducible => String::new(),
            None => " (did not replay in a fresh process)".into(),
        };
        if self.growth.as_ref().is_some_and(|growth| growth.resource == Resource::Stack) {
            return format!("stack overflow  {location}  [{severity}]");
        }
        if self.kind == Kind::Superlinear {
            return format!("superlinear  {}  {location}  [{severity}]", self.summary);
        }
        if let Some(passed) = &self.limit {
            // The place of an integer key is only its map's name.
            let place = if passed.key.is_some() { String::new() } else { format!("{location}: ") };
            return format!("limit  {place}{passed}{doubt}  [{severity}]");
        }
        let caller = self.clues.helper_callers.first().filter(|caller| !caller.file.is_empty());
        let caller = caller.map(|caller| format!(", from {}:{}", caller.file_name(), caller.line));
        let message =
            self.message().map(|message| format!(": {}", cut(message, HEADLINE_SUMMARY_CHARACTERS)));
        format!(
            "{}  {location}{}{}{doubt}  [{severity}]",
            self.error_and_access(),
            caller.unwrap_or_default(),
            message.unwrap_or_default()
        )
    }

    /// The class of its error, and whether it reads or writes.
    pub fn error_and_access(&self) -> String {
        let error = &self.diagnosis.error;
        let error = if self.summary.starts_with("uncaught ") { abbreviated(error) } else { error.clone() };
        self.diagnosis.access.iter().fold(error, |error, access| format!("{error} {}", access.name()))
    }

    /// What the summary says beyond the class of the error.
    fn message(&self) -> Option<&str> {
        let summary = self.summary.as_str();
        if summary.starts_with("uncaught ")
            || summary.starts_with("panic: ")
            || summary.starts_with("Undefined")
        {
            let rest = summary.strip_prefix(&self.diagnosis.error).and_then(|rest| rest.strip_prefix(": "));
            return rest.or(summary.split_once(": ").map(|(_, message)| message));
        }
        let repeats_error = self.limit.is_some()
            || summary.contains("Sanitizer: ")
            || summary.starts_with("signal: ")
            || ["stack overflow", "a smashed stack", "a sanitizer's report"].contains(&summary);
        if repeats_error { None } else { Some(summary) }
    }

    /// Its severity and its weakness, with the reason.
    pub fn rating(&self) -> String {
        let diagnosis = &self.diagnosis;
        format!("{}, CWE-{}: {}", diagnosis.severity.name(), diagnosis.cwe, diagnosis.severity_reason)
    }

    /// The innermost calls, if the place has any callers.
    fn calls(&self) -> Option<String> {
        let shown: Vec<_> =
            self.stack.iter().take(SHOWN_FRAMES).map(|frame| frame.abbreviated().to_string()).collect();
        let more = if self.stack.len() > SHOWN_FRAMES { " < …" } else { "" };
        if shown.len() > 1 { Some(shown.join(" < ") + more) } else { None }
    }

    /// The lines of the calls that led to its place, if there are any.
    pub(super) fn callers(&self) -> Option<String> {
        let calls = self.stack.iter().skip_while(|frame| frame.function != self.location.function).skip(1);
        let line = |call: &Location| {
            if call.file.is_empty() {
                abbreviated(&call.function)
            } else {
                format!("{}:{}", call.file_name(), call.line)
            }
        };
        let lines: Vec<_> = calls.take(SHOWN_FRAMES - 1).map(line).collect();
        if lines.is_empty() { None } else { Some(lines.join(" < ")) }
    }

    /// The lines that follow the headline, each with its label. `folder` is the campaign's, as the user names it.
    pub fn details(&self, folder: &Path, target: &Target) -> Vec<(&'static str, String)> {
        let mut details = vec![("severity", self.rating())];
        if self.message().is_some_and(|message| message.chars().count() > HEADLINE_SUMMARY_CHARACTERS) {
            details.push(("summary", self.summary.clone()));
        }
        details.extend(self.expression.iter().map(|expression| ("regex", expression.clone())));
        details.extend(self.calls().map(|calls| ("stack", calls)));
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
        let ratio = self.ratio.map(text::grouped).map(|ratio| match self.kind {
            Kind::Hang => format!("; each takes {ratio} ns on this instrumented build"),
            _ => format!("; it asks for {ratio} times that"),
        });
        let size = text::count(self.input_bytes, "byte") + &ratio.unwrap_or_default();
        let input = format!("{} ({size})", text::quoted(folder.join(&self.input)));
        let earlier =
            self.earlier.iter().map(|earlier| folder.join(&earlier.folder)).filter(|path| path.exists());
        let earlier = earlier.map(|path| ("after", text::quoted(path)));
        // A store is not trusted to name a program, so the user has to.
        let build =
            if is_campaign(folder) { String::new() } else { format!(" -- {}", target.command_line()) };
        let replay = format!("wayfuzz replay {} {}{build}", text::quoted(folder), text::quoted(&self.id));
        let sanitized = self.sanitized.iter().map(|program| ("build", text::quoted(program)));
        let pattern = self.pattern().map(|pattern| ("pattern", shown(pattern)));
        pattern
            .into_iter()
            .chain([("input", input)])
            .chain(earlier)
            .chain(sanitized)
            .chain([("try it", replay)])
            .collect()
    }

    fn growth_details(&self, growth: &Growth, folder: &Path, target: &Target) -> Vec<(&'static str, String)> {
        let describe = |at: &Measurement| {
            let cost = match growth.resource {
                Resource::Time => format!("{:.3} s", at.seconds),
                Resource::Declared(_) => format!("counts {}", text::grouped(at.count)),
                _ => format!("takes {}", text::abbreviated(at.count as f64, "B")),
            };
            format!("{} {cost}", text::abbreviated(at.bytes as f64, "B"))
        };
        let mut measured: Vec<_> =
            growth.measured.iter().rev().take(SHOWN_MEASUREMENTS).rev().map(describe).collect();
        if growth.resource == Resource::Stack {
            measured.push(format!("{} overflows it", text::abbreviated(self.input_bytes as f64, "B")));
        }
        // A larger expansion has not been run, and the target may refuse it.
        let bytes = self.input_bytes;
        let expand = format!(
            "wayfuzz expand {} {} {bytes} > bomb && {}",
            text::quoted(folder),
            text::quoted(&self.id),
            target.on_file("bomb")
        );
        let build = match growth.resource {
            Resource::Time if growth.is_timed() => " (processor time, since no counter sees this work)",
            Resource::Time => " (instrumented build)",
            _ => "",
        };
        let mut details = vec![("pattern", shown(&growth.pattern))];
        if let Some(Costliest { pattern, factor }) = growth.costliest.as_deref() {
            details.push((
                "costliest",
                format!("{}  (about {factor:.0} times the cost: expand --costliest)", shown(pattern)),
            ));
        }
        details.extend([("measured", measured.join(" · ") + build), ("try it", expand)]);
        details
    }
}
