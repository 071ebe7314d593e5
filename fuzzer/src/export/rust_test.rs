//! Writes a regression test in Rust. It has a copy of the harness, and needs no fuzzing crate.

use super::criteria::Criteria;
use super::folder::RUST_TEST;
use super::pieces::in_rust;
use super::subject::Subject;

const MISSING_HARNESS: &str = "// The harness's source was not found. Replace this with its `fuzz_target!`.
libfuzzer_sys::fuzz_target!(|data: &[u8]| compile_error!(\"give `data` to the code under test\"));
";

/// The commands that put the test in a crate and run it.
pub fn commands() -> String {
    format!(
        "mkdir -p CRATE/tests && cp {RUST_TEST} CRATE/tests && cd CRATE\ncargo test --test regression_test"
    )
}

pub fn source(subject: &Subject, criteria: &Criteria, harness: Option<&str>) -> String {
    let opening = format!(
        "//! The regression test for finding {}. It fails while the bug is there. It belongs in the crate's `tests`.\n\
         //! A harness that takes another type than `&[u8]` needs the crate `arbitrary`.\n",
        subject.finding.id
    );
    let mut data = format!(
        "const LONGEST_SECONDS: f64 = {:?};\nconst MOST_BYTES: usize = {};\n",
        criteria.longest_seconds, criteria.most_bytes
    );
    let test = match subject.finding.growth.as_ref().zip(criteria.sweep.as_ref()) {
        Some((growth, sweep)) => {
            data += &format!(
                "{}\nconst FIRST_ROUNDS: usize = {};\nconst LAST_ROUNDS: usize = {};\n\
                 const MEASURES_MEMORY: bool = {};\nconst LEAST_TELLING_COST: f64 = {:?};\n\
                 /// The cost may grow as the size to a quarter of this power. Zero means that the run only has to survive.\n\
                 const ALLOWED_QUARTER_POWERS: u32 = {};\n",
                in_rust(&growth.pattern),
                sweep.first_rounds,
                sweep.last_rounds,
                criteria.measures_memory,
                sweep.least_telling_cost,
                sweep.allowed_quarter_powers,
            );
            include_str!("templates/pattern.rs.in")
        }
        None => {
            let inputs = subject.inputs.iter().map(|input| format!("    b\"{}\",\n", input.escape_ascii()));
            data += &format!(
                "const SLOW_SECONDS: f64 = {:?};\nconst CHECKS_LEAKS: bool = {};\nconst INPUTS: &[&[u8]] = &[\n{}];\n",
                criteria.slow_seconds,
                criteria.checks_leaks,
                String::from_iter(inputs)
            );
            include_str!("templates/inputs.rs.in")
        }
    };
    let harness = harness.map_or(MISSING_HARNESS.to_owned(), as_part_of_a_test);
    [&opening, &harness, &data, test, include_str!("templates/common.rs.in")].join("\n")
}

/// A harness's text without the lines that only a fuzz target may have.
fn as_part_of_a_test(harness: &str) -> String {
    let without_crate = harness
        .replace("#[macro_use]\nextern crate libfuzzer_sys;", "use libfuzzer_sys::fuzz_target;")
        .replace("#[macro_use] extern crate libfuzzer_sys;", "use libfuzzer_sys::fuzz_target;")
        .replace("extern crate libfuzzer_sys;", "")
        .replace("libfuzzer_sys::arbitrary", "::arbitrary");
    let is_kept = |line: &&str| !(line.trim_start().starts_with("#![") && line.contains("no_main"));
    without_crate.lines().filter(is_kept).map(|line| format!("{line}\n")).collect()
}
