//! Finds the findings of time, memory and stack that have one cause, such as a loop that copies and the hang in it.

use super::finding::StoredFinding;
use rustc_hash::FxHashMap;
use wayfuzz_core::function_name::unqualified;
use wayfuzz_core::growth::Resource;
use wayfuzz_core::location::Location;
use wayfuzz_engine::Kind;

/// Two resources that grow within this many lines of one function have one likely cause.
const NEAR_LINES: u32 = 12;

/// For each finding that another one explains, its index and that of the other.
///
/// A slow loop is explained only by an earlier one with the same pattern, so two others are never joined through a third finding.
pub fn explained<'a>(findings: &'a [StoredFinding]) -> Vec<(usize, usize)> {
    let mut by_function: FxHashMap<String, Vec<usize>> = FxHashMap::default();
    for (index, finding) in findings.iter().enumerate().filter(|(_, finding)| finding.pattern().is_some()) {
        for frame in [&finding.location].into_iter().chain(finding.stack.iter().take(2)) {
            by_function.entry(unqualified(&frame.function)).or_default().push(index);
        }
    }
    let mut first_with = FxHashMap::default();
    let explanation = |(index, finding): (usize, &'a StoredFinding)| {
        if rank(finding) == 0 {
            let first = *first_with.entry(finding.pattern()).or_insert(index);
            return (first != index).then_some((index, first));
        }
        let frames = [&finding.location].into_iter().chain(&finding.stack);
        let others = frames.filter_map(|frame| by_function.get(&unqualified(&frame.function))).flatten();
        let causes = others.filter(|&&other| rank(&findings[other]) < rank(finding));
        let distances = causes.filter_map(|&other| Some((distance(finding, &findings[other])?, other)));
        distances.min().map(|(_, other)| (index, other))
    };
    findings
        .iter()
        .enumerate()
        .filter(|(_, finding)| is_exhaustion(finding))
        .filter_map(explanation)
        .collect()
}

fn is_exhaustion(finding: &StoredFinding) -> bool {
    matches!(finding.kind, Kind::Superlinear | Kind::Hang | Kind::Oom | Kind::Limit)
        || finding.diagnosis.error == "stack-overflow"
}

/// The lower it is, the more a finding says of its cause.
fn rank(finding: &StoredFinding) -> u32 {
    match (finding.growth.as_ref().map(|growth| growth.resource), finding.pattern()) {
        (Some(Resource::Time), _) => 0,
        (Some(Resource::Memory), _) => 1,
        (Some(_), _) => 2,
        (None, Some(_)) if finding.kind == Kind::Oom => 3,
        (None, Some(_)) => 4,
        (None, None) => 5,
    }
}

/// How far a finding is from a possible cause: the calls between them, and the lines. It is `None` if they are unrelated.
fn distance(finding: &StoredFinding, cause: &StoredFinding) -> Option<(usize, u32)> {
    let in_stack =
        |stack: &[Location], line: &Location| stack.iter().position(|frame| frame.shares_function_with(line));
    let has_same_pattern = finding.pattern() == cause.pattern();
    let lines = finding.location.line.abs_diff(cause.location.line);
    if finding.location.shares_function_with(&cause.location) {
        // The line of a hang or of a stack overflow is any line of its function. One large request is a bug of its own.
        let reach = match finding.kind {
            _ if finding.pattern().is_some() => NEAR_LINES,
            Kind::Hang | Kind::Crash => u32::MAX,
            _ => 0,
        };
        return (has_same_pattern || lines <= reach).then_some((0, lines));
    }
    let above = in_stack(&cause.stack, &finding.location);
    let below = in_stack(&finding.stack, &cause.location);
    // A hang may be seen in the helper that does the work, or in the loop that calls it.
    let is_its_hang = finding.kind == Kind::Hang
        && finding.pattern().is_none()
        && matches!((above, below), (Some(0), Some(_)) | (Some(1), _));
    above.or(below).filter(|_| has_same_pattern || is_its_hang).map(|calls| (1 + calls, 0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use wayfuzz_core::growth::{Evidence, Growth, Order};
    use wayfuzz_core::pattern::{Pattern, part_of};
    use wayfuzz_engine::{Finding, Problem};

    fn finding(problem: Problem, stack: &[(&str, u32)]) -> StoredFinding {
        let frame = |&(function, line): &(&str, u32)| Location {
            file: "t.c".into(),
            line,
            function: function.into(),
        };
        let mut finding = Finding::new(String::new(), problem, frame(&stack[0]), String::new());
        finding.stack = stack.iter().map(frame).collect();
        StoredFinding::unsaved(&finding)
    }

    fn bomb(resource: Resource, unit: &[u8], stack: &[(&str, u32)]) -> StoredFinding {
        let pattern = Pattern::new([&b""[..], unit].map(part_of));
        let (order, proven_by) = (Order::Power(2.0), Evidence::Counts);
        let growth = Growth { resource, order, pattern, measured: Vec::new(), costliest: None, proven_by };
        finding(Problem::Superlinear(growth), stack)
    }

    #[test]
    fn memory_and_hangs_go_with_the_nearest_slow_loop_and_the_loops_stay_apart() {
        let findings = [
            bomb(Resource::Time, b"a", &[("parse", 10)]),
            bomb(Resource::Time, b"b", &[("parse", 90)]),
            bomb(Resource::Memory, b"bb", &[("parse", 88)]),
            finding(Problem::Hang, &[("parse", 30)]),
            bomb(Resource::Memory, b"c", &[("parse", 50)]),
            finding(Problem::oom(1 << 40), &[("parse", 11)]),
            bomb(Resource::Time, b"b", &[("print", 5)]),
        ];
        assert_eq!(explained(&findings), [(2, 1), (3, 0), (6, 1)]);
    }

    #[test]
    fn a_callee_goes_with_its_caller_only_if_one_pattern_shows_both() {
        let findings = [
            bomb(Resource::Time, b"a", &[("parse", 10)]),
            bomb(Resource::Memory, b"a", &[("copy", 3), ("parse", 11)]),
            bomb(Resource::Memory, b"b", &[("intern", 3), ("parse", 12)]),
            finding(Problem::Hang, &[("wait", 3), ("parse", 12)]),
        ];
        assert_eq!(explained(&findings), [(1, 0)]);
    }
}
