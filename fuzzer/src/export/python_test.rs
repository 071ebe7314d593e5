//! Writes a regression test for pytest. It has a copy of the harness, and needs no fuzzer.

use super::criteria::Criteria;
use super::folder::{PYTHON_HARNESS, PYTHON_PROVIDER, PYTHON_TEST};
use super::subject::Subject;
use wayfuzz_domains::ANNOTATIONS;

const TEMPLATE: &str = include_str!("templates/test_regression.py");
const PROVIDER: &str = include_str!("../../../python/wayfuzz/_provider.py");
const MISSING_HARNESS: &[u8] =
    b"raise SystemExit(\"The harness's script was not found. Copy it over this file.\")\n";

/// The command that runs the test, and the sentence that goes with it.
pub fn commands() -> (String, &'static str) {
    (
        format!("python3 -m pytest {PYTHON_TEST}"),
        "It needs Python 3.12 or later, with pytest and the code under test",
    )
}

/// Whether a test can see the finding. Only wayfuzz can count what is in the map of a built-in domain.
pub fn can_test(subject: &Subject) -> bool {
    subject.finding.limit.is_none() || own_map(subject).is_some()
}

fn own_map(subject: &Subject) -> Option<&str> {
    subject.finding.limit.as_ref()?.map.strip_prefix(ANNOTATIONS)?.strip_prefix('.')
}

/// The name and the contents of the test, and of each file that it loads.
pub fn files(subject: &Subject, criteria: &Criteria, harness: Option<&[u8]>) -> Vec<(String, Vec<u8>)> {
    let files = [
        (PYTHON_TEST, source(subject, criteria).into_bytes()),
        (PYTHON_HARNESS, harness.unwrap_or(MISSING_HARNESS).to_vec()),
        (PYTHON_PROVIDER, PROVIDER.into()),
    ];
    files.map(|(name, bytes)| (name.to_owned(), bytes)).into()
}

fn source(subject: &Subject, criteria: &Criteria) -> String {
    let finding = &subject.finding;
    let truth = |value| if value { "True" } else { "False" };
    let sweep = criteria.sweep.as_ref().map(|sweep| {
        let power = f64::from(sweep.allowed_quarter_powers) / 4.0;
        format!("({}, {}, {power:?}, {:?})", sweep.first_rounds, sweep.last_rounds, sweep.least_telling_cost)
    });
    let limit = finding.limit.as_ref().zip(own_map(subject)).map(|(passed, name)| {
        // The name is the target's text, so each character is written as a number.
        let name = String::from_iter(name.chars().map(|letter| format!("\\U{:08x}", u32::from(letter))));
        format!("(\"{name}\", {}, {})", passed.allowed, truth(passed.value < passed.allowed))
    });
    let values = [
        ("FINDING", Some(format!("{:?}", finding.id))),
        ("LONGEST_SECONDS", Some(format!("{:?}", criteria.longest_seconds))),
        ("SLOW_SECONDS", Some(format!("{:?}", criteria.slow_seconds))),
        ("MEASURES_MEMORY", Some(truth(criteria.measures_memory).into())),
        ("MOST_BYTES", Some(criteria.most_bytes.to_string())),
        ("SWEEP", sweep),
        ("LIMIT", limit),
    ];
    let filled = |line: &str| {
        let (declared, _) = line.split_once(" = ")?;
        let (_, value) = values.iter().find(|(name, _)| declared.split(':').next() == Some(name))?;
        Some(format!("{declared} = {}", value.as_ref()?))
    };
    TEMPLATE.lines().map(|line| filled(line).unwrap_or(line.into()) + "\n").collect()
}
