//! Makes the files of `wayfuzz export`: all that a maintainer who has no wayfuzz needs to see and fix a finding.

mod advisory;
mod c_test;
mod criteria;
mod folder;
mod limit_test;
mod pieces;
mod plain;
mod python_test;
mod rust_test;
mod script;
mod server_test;
mod subject;

pub use folder::write;
pub use plain::PlainProgram;
pub use subject::{Entry, Subject};

use anyhow::Result;
use criteria::Criteria;
use folder::{ADVISORY, C_TEST, EARLIER, INPUT, OTHER_INPUT, RUST_TEST, SCRIPT, SEND_SCRIPT, STACK};

/// Each file's name and contents. If there is a plain program, the finding is measured on it.
pub fn files(mut subject: Subject, plain: Option<&PlainProgram>) -> Result<Vec<(String, Vec<u8>)>> {
    let runs = plain.map(|plain| plain.measure(&mut subject)).transpose()?.unwrap_or_default();
    let criteria = Criteria::of(&subject, &runs);
    let mut files = vec![
        (ADVISORY.to_owned(), advisory::advisory(&subject, plain, &runs).into_bytes()),
        (STACK.to_owned(), advisory::stacks(&subject).into_bytes()),
    ];
    match (&subject.finding.limit, &subject.entry) {
        (_, Entry::Python { harness }) if python_test::can_test(&subject) => {
            files.extend(python_test::files(&subject, &criteria, harness.as_deref()));
        }
        (Some(passed), _) => files.extend(limit_test::files(&subject, passed)),
        (None, &Entry::Server { port }) => {
            files.push((SEND_SCRIPT.to_owned(), server_test::source(&subject, &criteria, port).into_bytes()));
        }
        (None, Entry::Rust { harness }) => files.push((
            RUST_TEST.to_owned(),
            rust_test::source(&subject, &criteria, harness.as_deref()).into_bytes(),
        )),
        (None, _) => files.push((C_TEST.to_owned(), c_test::source(&subject, &criteria).into_bytes())),
    }
    if let Some(growth) = &subject.finding.growth {
        files.push((SCRIPT.to_owned(), script::source(growth, subject.suggested_bytes()).into_bytes()));
        return Ok(files);
    }
    files.extend(subject.inputs.pop().map(|input| (INPUT.to_owned(), input)));
    files.extend(subject.other_input.map(|input| (OTHER_INPUT.to_owned(), input)));
    let earlier = subject.inputs.into_iter().enumerate();
    files.extend(earlier.map(|(number, input)| (format!("{EARLIER}{number:06}"), input)));
    Ok(files)
}
