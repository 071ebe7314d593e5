//! Writes a regression test in C, which also compiles as C++.

use super::criteria::{Criteria, Sweep};
use super::folder::C_TEST;
use super::pieces::in_c;
use super::subject::{Entry, Subject};
use crate::campaign::Sanitizer;
use wayfuzz_core::pattern::Pattern;

const NUMBERS_PER_LINE: usize = 20;

/// The commands that build the test and run it.
pub fn commands(subject: &Subject) -> String {
    let sanitizer = subject.sanitizer().map(|it| format!(" -fsanitize={}", it.name())).unwrap_or_default();
    let is_cpp = subject
        .finding
        .stack
        .iter()
        .any(|at| [".cc", ".cpp", ".cxx"].iter().any(|end| at.file.ends_with(end)));
    let compiler = if is_cpp { "c++" } else { "cc" };
    match subject.entry {
        Entry::Program => {
            let file = if subject.target.takes_file() {
                format!(" @@{}", subject.target.input_extension())
            } else {
                String::new()
            };
            format!("cc {C_TEST} -o regression_test\n./regression_test PROGRAM ARGUMENTS{file}")
        }
        _ => format!(
            "{compiler} -O1 -g{sanitizer} {C_TEST} HARNESS SOURCES -o regression_test\n./regression_test"
        ),
    }
}

pub fn source(subject: &Subject, criteria: &Criteria) -> String {
    let sanitizer = subject.sanitizer().map_or("", Sanitizer::name);
    let symbol = subject.sanitizer().unwrap_or(Sanitizer::Address).symbol();
    let opening = format!(
        "/* The regression test for finding {}. It exits with 1 while the bug is there, and with 0 once it is fixed.\n \
         *\n *     {}\n */\n\
         #define LONGEST_SECONDS {:?}\n#define SLOW_SECONDS {:?}\n#define MOST_BYTES {}ull\n#define CHECKS_LEAKS {}\n\
         #define SANITIZER \"{sanitizer}\"\n#define SANITIZER_SYMBOL {symbol}\n#define EXTENSION \"{}\"\n",
        subject.finding.id,
        commands(subject).replace('\n', "\n *     "),
        criteria.longest_seconds,
        criteria.slow_seconds,
        criteria.most_bytes,
        u8::from(criteria.checks_leaks),
        subject.target.input_extension(),
    );
    let runner: &[&str] = match (&subject.entry, criteria.measures_memory) {
        (Entry::Program, true) if subject.target.binary.is_some() => {
            &[include_str!("templates/mappings.c.in"), include_str!("templates/program.c.in")]
        }
        (Entry::Program, _) => &[include_str!("templates/program.c.in")],
        (_, true) => &[include_str!("templates/heap.c.in"), include_str!("templates/harness.c.in")],
        (_, false) => &[include_str!("templates/no_heap.c.in"), include_str!("templates/harness.c.in")],
    };
    let (data, main) = match subject.finding.growth.as_ref().zip(criteria.sweep.as_ref()) {
        Some((growth, sweep)) => (
            pattern(&growth.pattern, sweep, criteria.measures_memory),
            include_str!("templates/pattern.c.in"),
        ),
        None => (inputs(&subject.inputs), include_str!("templates/inputs.c.in")),
    };
    [&[&opening, include_str!("templates/common.c.in"), &data], runner, &[main]].concat().join("\n")
}

/// The elements of an array, in lines.
fn elements(elements: impl Iterator<Item = String>) -> String {
    let elements: Vec<_> = elements.collect();
    elements.chunks(NUMBERS_PER_LINE).map(|line| format!("    {},\n", line.join(", "))).collect()
}

pub fn inputs(inputs: &[Vec<u8>]) -> String {
    // An array cannot be empty, so each has one byte more than its input.
    let array = |(number, input): (usize, &Vec<u8>)| {
        let bytes = elements(input.iter().chain(&[0]).map(|byte| format!("{byte:#04x}")));
        format!("static const unsigned char INPUT_{number}[] = {{\n{bytes}}};\n")
    };
    let arrays: String = inputs.iter().enumerate().map(array).collect();
    let entries =
        inputs.iter().enumerate().map(|(number, input)| format!("{{INPUT_{number}, {}}}", input.len()));
    format!("{arrays}static const struct input INPUTS[] = {{\n{}}};\n", elements(entries))
}

fn pattern(pattern: &Pattern, sweep: &Sweep, measures_memory: bool) -> String {
    format!(
        "{}\n\
         #define FIRST_ROUNDS {}\n#define LAST_ROUNDS {}\n#define MEASURES_MEMORY {}\n#define LEAST_TELLING_COST {:?}\n\
         /* The cost may grow as the size to a quarter of this power. Zero means that the run only has to survive. */\n\
         #define ALLOWED_QUARTER_POWERS {}\n",
        in_c(pattern),
        sweep.first_rounds,
        sweep.last_rounds,
        u8::from(measures_memory),
        sweep.least_telling_cost,
        sweep.allowed_quarter_powers,
    )
}
