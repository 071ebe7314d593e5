//! What `wayfuzz cover` prints for people.

use super::domains;
use crate::cover::{Blocker, Difference, FileSummary, FunctionSummary, Summary};
use crate::text::{count, grouped, quoted};
use std::path::Path;
use wayfuzz_core::keys::Keys;
use wayfuzz_core::roles::DomainRole;

/// How many functions, blockers and files of a difference are listed, unless all are wanted.
const LISTED: usize = 10;
/// How many ranges of lines are listed for each of those files.
const LISTED_RANGES: usize = 8;

/// `other` is the campaign or the folder that the inputs are compared with.
pub fn describe(summary: &Summary, other: Option<&Path>, lists_all: bool, keys: &Keys) -> String {
    let most = if lists_all { usize::MAX } else { LISTED };
    let mut sections = vec![summary.sentence(), files(&summary.files)];
    for (has_path, heading) in Summary::NEVER_ENTERED {
        sections.extend(list(heading, summary.never_entered(has_path).map(function), most));
    }
    let blockers = summary.blockers.iter().zip(1..).map(|(found, number)| blocker(found, number));
    sections.extend(list("Blockers, by the unreached lines behind each", blockers, most));
    let suggests_aim =
        summary.blockers.iter().take(most).any(|found| found.obstacle.next_step.contains("--aim"));
    if suggests_aim && !keys.has_role(DomainRole::Distance) && !keys.has_python() {
        sections
            .push(format!("For --aim, {}", domains::how_to_add("rebuild", keys, &[wayfuzz_domains::NEAR])));
    }
    if let (Some(other), Some(here), Some(there)) = (other, &summary.only_here, &summary.only_there) {
        sections.push(difference(&format!("Reached here, and not by {}", quoted(other)), here, lists_all));
        sections.push(difference(&format!("Reached by {}, and not here", quoted(other)), there, lists_all));
    }
    sections.join("\n\n")
}

/// A heading and at most so many items, or nothing if there are none.
fn list(heading: &str, items: impl Iterator<Item = String>, most: usize) -> Option<String> {
    let lines = first_of(items, most);
    if lines.is_empty() { None } else { Some(format!("{heading}:{lines}")) }
}

/// At most so many items, each on a new line, and how many more there are.
fn first_of(mut items: impl Iterator<Item = String>, most: usize) -> String {
    let mut lines: String = items.by_ref().take(most).map(|item| format!("\n{item}")).collect();
    if let more @ 1.. = items.count() {
        lines += &format!("\n  and {} more, which --all shows", grouped(more as u64));
    }
    lines
}

fn files(files: &[FileSummary]) -> String {
    let mut lines = vec![format!("{:>26} {:>23}", "lines", "functions")];
    for in_folder in files.chunk_by(|a, b| a.folder_and_name().0 == b.folder_and_name().0) {
        lines.push(in_folder[0].folder_and_name().0.to_owned());
        lines.extend(in_folder.iter().map(|file @ FileSummary { lines, functions, .. }| {
            let (percents, name) = ([lines.percent(), functions.percent()], file.folder_and_name().1);
            format!(
                "{:>19} {:>6} {:>16} {:>6}  {name}",
                lines.fraction(),
                percents[0],
                functions.fraction(),
                percents[1]
            )
        }));
    }
    lines.join("\n")
}

fn function(function: &FunctionSummary) -> String {
    format!("{:>13}  {}", count(function.lines, "line"), function.location().abbreviated())
}

fn blocker(blocker: &Blocker, number: usize) -> String {
    let details = blocker.details().into_iter().map(|(name, value)| format!("\n     {name:10}  {value}"));
    format!("{number:>3}. {}{}", blocker.headline(), String::from_iter(details))
}

fn difference(heading: &str, difference: &Difference, lists_all: bool) -> String {
    let (most, most_ranges) = if lists_all { (usize::MAX, usize::MAX) } else { (LISTED, LISTED_RANGES) };
    let files = difference.files.iter().map(|file| {
        let mut ranges = file.lines.chunk_by(|a, b| a + 1 == *b).map(|range| match range {
            [first, .., last] => format!("{first}-{last}"),
            _ => range[0].to_string(),
        });
        let listed = Vec::from_iter(ranges.by_ref().take(most_ranges)).join(", ");
        let more = if ranges.next().is_some() { ", …" } else { "" };
        format!("{:>13}  {}: {listed}{more}", count(file.lines.len(), "line"), file.file)
    });
    let entered = difference
        .functions
        .iter()
        .map(|function| format!("{:>13}  {}", "function", function.location().abbreviated()));
    format!("{heading}: {}{}{}", difference.size(), first_of(files, most), first_of(entered, most))
}
