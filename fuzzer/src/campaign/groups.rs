//! Groups the findings that likely have one cause, and puts the worst first.

use super::exhaustion;
use super::finding::StoredFinding;
use crate::text::count;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use wayfuzz_core::location::Location;
use wayfuzz_engine::{Kind, is_in_the_entry};

/// Bad accesses to one block from lines of one function that are this near have one likely cause.
const NEAR_LINES: u32 = 8;
/// Without a block in common, they must be this near.
const ADJACENT_LINES: u32 = 2;

/// Findings of one likely cause, the worst first. There is at least one.
pub type Group = Vec<StoredFinding>;

/// The titles of findings that are listed under another. Those that would be alike get their callers.
pub fn other_titles(first: &StoredFinding, others: &[StoredFinding]) -> Vec<String> {
    let mut uses: FxHashMap<String, usize> = FxHashMap::default();
    for finding in others.iter().chain([first]) {
        *uses.entry(finding.title()).or_default() += 1;
    }
    let title = |finding: &StoredFinding| match (finding.title(), finding.callers()) {
        (title, Some(callers)) if uses[&title] > 1 => format!("{title}  < {callers}"),
        (title, _) => title,
    };
    others.iter().map(title).collect()
}

/// The id and the title of each finding of a group but its first.
pub fn other_headlines(group: &Group) -> Vec<String> {
    let titles = other_titles(&group[0], &group[1..]);
    group[1..].iter().zip(titles).map(|(other, title)| format!("{}  {title}", other.id)).collect()
}

/// Something that findings of one error class have in common if they have one cause.
#[derive(PartialEq, Eq, Hash)]
enum Link<'a> {
    /// They use a block that was freed by the same calls.
    FreedAt(&'a [Location]),
    /// One function goes wrong on the same global variable or on blocks from the same calls, whoever called it.
    Block { file: &'a str, function: &'a str, global: Option<&'a str>, allocated_at: &'a [Location] },
    /// They are in one function, and if that is a helper, it was called from the same lines.
    Function { file: &'a str, function: &'a str, callers: &'a [Location] },
}

/// A finding's links, each with how far the line of another finding that has it may be from its own.
fn links(finding: &StoredFinding) -> Vec<(Link<'_>, u32)> {
    let StoredFinding { location: Location { file, function, .. }, clues, .. } = finding;
    let reach = if finding.diagnosis.is_a_bad_access() { ADJACENT_LINES } else { 0 };
    let mut links = vec![(Link::Function { file, function, callers: &clues.helper_callers }, reach)];
    // What a harness allocates is usually its copy of the input, which any bug may read past.
    if clues.global.is_some() || clues.allocated_at.first().is_some_and(|call| !is_in_the_entry(call)) {
        let global = clues.global.as_deref();
        links.push((Link::Block { file, function, global, allocated_at: &clues.allocated_at }, NEAR_LINES));
    }
    if !clues.freed_at.is_empty() {
        links.push((Link::FreedAt(&clues.freed_at), u32::MAX));
    }
    links
}

/// Sets each finding's `group`.
pub fn assign_groups(findings: &mut [StoredFinding]) {
    let mut linked: FxHashMap<_, Vec<(u32, usize)>> = FxHashMap::default();
    for (index, finding) in findings.iter().enumerate() {
        for (link, reach) in links(finding) {
            linked
                .entry((&finding.diagnosis.error, &finding.expression, link, reach))
                .or_default()
                .push((finding.location.line, index));
        }
    }
    // Each finding points to an earlier one of its group, and the first to itself.
    let mut earlier: Vec<usize> = (0..findings.len()).collect();
    let first_of = |earlier: &mut [usize], mut index: usize| {
        while earlier[index] != index {
            earlier[index] = earlier[earlier[index]];
            index = earlier[index];
        }
        index
    };
    let mut pairs = exhaustion::explained(findings);
    for ((.., reach), mut members) in linked {
        members.sort_unstable();
        let near = members.windows(2).filter(|pair| pair[1].0 - pair[0].0 <= reach);
        pairs.extend(near.map(|pair| (pair[0].1, pair[1].1)));
    }
    for (one, other) in pairs {
        let (one, other) = (first_of(&mut earlier, one), first_of(&mut earlier, other));
        earlier[one.max(other)] = one.min(other);
    }
    for index in 0..findings.len() {
        findings[index].group = findings[first_of(&mut earlier, index)].id.clone();
    }
}

/// The findings, the worst first. Equals stay in the order in which they were found.
pub fn worst_first(mut findings: Vec<StoredFinding>) -> Vec<StoredFinding> {
    // A proof says more than one slow input does.
    let kinds = [Kind::Crash, Kind::Superlinear, Kind::Limit, Kind::Oom, Kind::Hang, Kind::Leak];
    findings.sort_by_key(|finding| {
        let kind = kinds.iter().position(|&kind| kind == finding.kind);
        (Reverse(finding.diagnosis.severity), !finding.can_be_replayed(), kind)
    });
    findings
}

/// The groups of the findings, in the order of their worst ones.
pub fn in_groups(findings: Vec<StoredFinding>) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    let mut indexes = FxHashMap::default();
    for finding in worst_first(findings) {
        let index = *indexes.entry(finding.group.clone()).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(finding);
    }
    groups
}

/// Says how many findings there are, and how many groups if those are fewer.
pub fn counted(groups: &[Group]) -> String {
    let findings = groups.iter().map(Vec::len).sum();
    let causes = if groups.len() < findings {
        format!(" of {}", count(groups.len(), "likely cause"))
    } else {
        String::new()
    };
    count(findings, "finding") + &causes
}

#[cfg(test)]
mod tests {
    use super::*;
    use wayfuzz_engine::{Finding, Problem};
    use wayfuzz_exec::symbols::HARNESS;

    const OVERFLOW: &str = "AddressSanitizer: heap-buffer-overflow";

    fn at(function: &str, line: u32) -> Location {
        Location { file: "t.c".into(), line, function: function.into() }
    }

    fn crash(summary: &str, place: Location, change: impl Fn(&mut Finding)) -> StoredFinding {
        let mut finding = Finding::new(String::new(), Problem::Crash, place, summary.into());
        change(&mut finding);
        StoredFinding::unsaved(&finding)
    }

    /// For each finding, the number of the first in its group.
    fn groups_of(findings: &mut [StoredFinding]) -> String {
        (0..).zip(findings.iter_mut()).for_each(|(number, finding)| finding.id = number.to_string());
        assign_groups(findings);
        findings.iter().map(|finding| finding.group.as_str()).collect()
    }

    #[test]
    fn bad_accesses_on_adjacent_lines_are_one_group_and_aborts_are_not() {
        let on_lines = |summary| [12, 10, 30, 11].map(|line| crash(summary, at("f", line), |_| ()));
        assert_eq!(groups_of(&mut on_lines(OVERFLOW)), "0020");
        assert_eq!(groups_of(&mut on_lines("signal: 6 (SIGABRT)")), "0123");
    }

    #[test]
    fn a_helpers_callers_are_one_group_only_if_they_overflow_the_same_block() {
        let from = |line, allocator: &str| {
            crash(OVERFLOW, at("copy", 3), |finding| {
                finding.clues.helper_callers = vec![at("parse", line)];
                finding.clues.allocated_at = vec![at(allocator, 1)];
            })
        };
        let mut findings =
            [from(10, "a"), from(11, "b"), from(50, "a"), from(60, HARNESS), from(70, HARNESS)];
        assert_eq!(groups_of(&mut findings), "01034");
    }

    #[test]
    fn a_group_is_as_bad_as_its_worst_finding() {
        let freed =
            |function, summary| crash(summary, at(function, 1), |it| it.clues.freed_at = vec![at("drop", 5)]);
        let use_after_free = "AddressSanitizer: heap-use-after-free";
        let mut findings = [
            crash("exit status: 1", at("f", 1), |_| ()),
            freed("g", use_after_free),
            freed("h", use_after_free),
        ];
        assert_eq!(groups_of(&mut findings), "011");
        let ids = |group: Group| group.into_iter().map(|finding| finding.id).collect::<String>();
        assert_eq!(Vec::from_iter(in_groups(findings.to_vec()).into_iter().map(ids)), ["12", "0"]);
    }
}
