//! Writes the regression tests of a limit. A map needs something to hold it, so they are not those of other findings.

use super::c_test;
use super::folder::{C_TEST, HEADER, INPUT, SHELL_TEST};
use super::subject::{Entry, Subject};
use crate::text::quoted;
use wayfuzz_core::keys::PassedLimit;
use wayfuzz_domains::ANNOTATIONS;

/// The map's own name, if it is an annotation of a harness in C or C++. A test can then stand in for the runtime.
fn annotation<'a>(subject: &Subject, passed: &'a PassedLimit) -> Option<&'a str> {
    let name = passed.map.strip_prefix(ANNOTATIONS)?.strip_prefix('.')?;
    if matches!(subject.entry, Entry::Harness) { Some(name) } else { None }
}

/// Each test's name and contents, and the header that the one in C needs.
pub fn files(subject: &Subject, passed: &PassedLimit) -> Vec<(String, Vec<u8>)> {
    let mut files = vec![(SHELL_TEST, script(subject, passed))];
    if let Some(name) = annotation(subject, passed) {
        files.push((C_TEST, c_source(subject, passed, name)));
        files.push((HEADER, include_str!("../../../runtime/include/wayfuzz.h").to_owned()));
    }
    files.into_iter().map(|(name, text)| (name.to_owned(), text.into_bytes())).collect()
}

/// The commands that run a test, and the sentence that explains their capitals. A test that needs no wayfuzz goes first.
pub fn commands(subject: &Subject, passed: &PassedLimit) -> (String, &'static str) {
    match annotation(subject, passed) {
        Some(_) => (
            format!("cc -DWAYFUZZ -I. {C_TEST} HARNESS SOURCES -o regression_test\n./regression_test"),
            "HARNESS is the file that has `LLVMFuzzerTestOneInput`, and SOURCES are the library's. For C++, use `c++`",
        ),
        None => (
            format!("sh {SHELL_TEST} PROGRAM ARGUMENTS"),
            "It needs wayfuzz, and PROGRAM is a build from wayfuzz that has the map",
        ),
    }
}

/// The command that shows the value on a build from wayfuzz, without that build.
pub fn trace_command(passed: &PassedLimit, input: &str) -> String {
    format!("wayfuzz trace {input} --limit={} --", quoted(format!("{}={}", passed.map, passed.allowed)))
}

fn script(subject: &Subject, passed: &PassedLimit) -> String {
    format!(
        "#!/bin/sh\n\
         # The regression test for finding {}. It exits with 1 while the bug is there, and with 0 once it is fixed.\n\
         # Its arguments are a program that wayfuzz built, and that program's own.\n\
         printed=$({} \"$@\")\ncode=$?\nprintf '%s\\n' \"$printed\" | head -n 1\nexit $code\n",
        subject.finding.id,
        trace_command(passed, &format!("\"$(dirname \"$0\")/{INPUT}\"")),
    )
}

fn c_source(subject: &Subject, passed: &PassedLimit, name: &str) -> String {
    // The name is the target's text, so any but the plainest byte is written as a number.
    let escaped = |byte: u8| match byte {
        b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let opening = format!(
        "/* The regression test for finding {}. It exits with 1 while the bug is there, and with 0 once it is fixed.\n \
         *\n *     {}\n */\n#define MAP_NAME \"{}\"\n#define MAP_LIMIT {}ull\n#define SEEKS_LESS {}\n",
        subject.finding.id,
        commands(subject, passed).0.replace('\n', "\n *     "),
        String::from_iter(name.bytes().map(escaped)),
        passed.allowed,
        u8::from(passed.value < passed.allowed),
    );
    let inputs = c_test::inputs(&subject.inputs);
    [&opening, include_str!("templates/maps.c.in"), &inputs, include_str!("templates/limit.c.in")].join("\n")
}
