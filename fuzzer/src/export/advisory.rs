//! Writes `advisory.md` and `stack.txt`. Text from the target goes only into code spans and code blocks.

use super::folder::{EARLIER, INPUT, OTHER_INPUT, PYTHON_HARNESS, SCRIPT, SEND_SCRIPT, STACK};
use super::plain::{PlainProgram, PlainRun};
use super::subject::{Entry, Subject};
use super::{c_test, limit_test, python_test, rust_test, server_test};
use crate::campaign::{Sanitizer, other_titles};
use crate::text::{self, abbreviated, count, grouped};
use std::path::Path;
use wayfuzz_core::function_name::cut;
use wayfuzz_core::growth::{Growth, Resource};
use wayfuzz_core::location::Location;
use wayfuzz_engine::Kind;
use wayfuzz_exec::Target;

/// How much of an input, and of a generated value, is quoted.
const QUOTED_CHARACTERS: usize = 400;
const QUOTED_FRAMES: usize = 10;

pub fn advisory(subject: &Subject, plain: Option<&PlainProgram>, runs: &[PlainRun]) -> String {
    let finding = &subject.finding;
    let place = finding.location.abbreviated();
    let error = match &finding.growth {
        Some(growth) if growth.resource == Resource::Stack => "stack overflow".to_owned(),
        Some(growth) => format!("{} {}", growth.order, growth.resource.name()),
        None => finding.error_and_access(),
    };
    let diagnosis = &finding.diagnosis;
    let mut sections = vec![
        format!("# {} in {}", code(&error), code(&place.function)),
        format!(
            "- **Where:** {}\n- **What:** {}\n- **Severity:** {}, since {}. This rates the class of error, and is no \
             proof of an exploit.\n- **Weakness:** CWE-{}\n- **Finding:** {}, by the fuzzer wayfuzz",
            code(&line(subject, &place)),
            code(&finding.summary),
            diagnosis.severity.name(),
            text::printable(&diagnosis.severity_reason),
            diagnosis.cwe,
            finding.id
        ),
        format!("## To see it\n\n{}", reproduction(subject)),
    ];
    sections.extend(plain.map(|plain| plain_measurements(subject, plain, runs)));
    if plain.is_none() {
        sections.extend(instrumented_measurements(subject));
    }
    let frames = frames(subject, &finding.stack[..finding.stack.len().min(QUOTED_FRAMES)]);
    sections
        .push(format!("## Stack\n\n{}\n\n`{STACK}` has all that is known of it.", block("text", &frames)));
    if !subject.related.is_empty() {
        let lines = other_titles(finding, &subject.related);
        sections.push(format!("## Likely of the same cause\n\n{}", block("text", &lines.join("\n"))));
    }
    sections.push(regression_test(subject));
    sections.join("\n\n") + "\n"
}

/// The finding's stack, and where its block was allocated and freed.
pub fn stacks(subject: &Subject) -> String {
    let finding = &subject.finding;
    let mut text = format!("{}\n{}\n", finding.summary, frames(subject, &finding.stack));
    for (heading, calls) in
        [("freed at", &finding.clues.freed_at), ("allocated at", &finding.clues.allocated_at)]
    {
        if !calls.is_empty() {
            text += &format!("\nThe block was {heading}\n{}\n", frames(subject, calls));
        }
    }
    text.extend(
        finding
            .clues
            .global
            .iter()
            .map(|name| format!("\nThe access is beside the global variable {name}\n")),
    );
    text::printable(&text)
}

fn line(subject: &Subject, at: &Location) -> String {
    if at.file.is_empty() {
        at.to_string()
    } else {
        format!("{}:{} in {}", subject.path_of(at), at.line, at.function)
    }
}

fn frames(subject: &Subject, stack: &[Location]) -> String {
    let frame = |(number, at)| format!("#{number} {}", line(subject, at));
    stack.iter().enumerate().map(frame).collect::<Vec<_>>().join("\n")
}

fn reproduction(subject: &Subject) -> String {
    let finding = &subject.finding;
    let mut words = subject.target.command.clone();
    words.truncate(if matches!(subject.entry, Entry::Program | Entry::Server { .. }) {
        words.len()
    } else {
        1
    });
    if let Some(program) = words.first_mut() {
        *program =
            Path::new(".").join(Path::new(program).file_name().unwrap_or_default()).display().to_string();
    }
    if matches!(subject.entry, Entry::Python { .. }) {
        words = vec!["python3".into(), PYTHON_HARNESS.into()];
    }
    let target = Target { command: words, ..subject.target.clone() };
    let run = match &finding.limit {
        Some(passed) => format!("{} {}", limit_test::trace_command(passed, INPUT), target.command_line()),
        None if target.socket.is_some() => {
            format!("python3 {SEND_SCRIPT} {INPUT} -- {}", target.command_line())
        }
        None => target.on_file(INPUT),
    };
    let mut text = match &finding.growth {
        Some(growth) => format!(
            "The {} that a run takes is {} in the size of an input of this pattern, where `× n` repeats a part:\n\n{}\n\n{}",
            growth.resource.name(),
            growth.order,
            block("text", &growth.pattern.to_string()),
            block("sh", &format!("python3 {SCRIPT} {} > {INPUT}\n{run}", subject.suggested_bytes()))
        ),
        None => {
            let input = subject.inputs.last().map_or(&[][..], Vec::as_slice);
            let start = cut(
                &input[..input.len().min(QUOTED_CHARACTERS)].escape_ascii().to_string(),
                QUOTED_CHARACTERS,
            );
            let size = count(input.len(), "byte");
            format!("The file `{INPUT}` has {size}:\n\n{}\n\n{}", block("text", &start), block("sh", &run))
        }
    };
    let mut add = |sentence: String| text += &format!("\n\n{sentence}");
    if let Some(expression) = &finding.expression {
        add(format!("The time goes into this regular expression:\n\n{}", block("text", expression)));
    }
    if let Some(amplification) = &finding.amplification {
        add(format!(
            "It comes from this pattern, where `× n` repeats a part. The cost is linear, but high for each byte.\n\n{}",
            block("text", &amplification.pattern.to_string())
        ));
    }
    if finding.limit.is_some() {
        add("That program is a build from wayfuzz, which measures the value. A plain build does not fail."
            .into());
    } else if matches!(subject.entry, Entry::Python { .. }) {
        add("That script is the fuzz harness, which needs the package `wayfuzz`. The regression test does not.".into());
    } else if let Entry::Server { port } = subject.entry {
        add(format!(
            "The script starts the server, and sends each message to port {port} on loopback. In the input, `<<>>` ends a message. Without `--` and what follows, it sends to a server that is running."
        ));
    } else if !matches!(subject.entry, Entry::Program) {
        add("That program is the fuzz harness, built with libFuzzer or any other driver. The regression test needs none.".into());
    }
    if let Some(name) = subject.sanitizer().map(Sanitizer::name) {
        add(format!("Build it with `-fsanitize={name}`: without that, the error may pass unseen."));
    }
    if let Some(other) = finding.growth.as_ref().and_then(|growth| growth.costliest.as_ref()) {
        add(format!(
            "`{SCRIPT} --costliest` uses a longer pattern, which costs about {:.0} times as much.",
            other.factor
        ));
    }
    if let Some(value) = &finding.generated {
        add(format!(
            "The harness's generator makes this of it:\n\n{}",
            block("text", &cut(value, QUOTED_CHARACTERS))
        ));
    }
    if subject.other_input.is_some() {
        add(format!("`{OTHER_INPUT}` fails in the same way."));
    }
    if subject.inputs.len() > 1 {
        add(format!("It fails only after the files `{EARLIER}*` have run in the same process, in order."));
    } else if !finding.reproducible {
        add("**It failed during the search, but not when it was run again alone.**".into());
    }
    text
}

fn plain_measurements(subject: &Subject, plain: &PlainProgram, runs: &[PlainRun]) -> String {
    let row = |run: &PlainRun| {
        let (bytes, peak) = (grouped(run.input_bytes as u64), abbreviated(run.peak_bytes as f64, "B"));
        let ending = code(&run.ending).replace('|', "\\|");
        format!("\n| {} | {bytes} | {:.3} | {peak} | {ending} |", run.label, run.seconds)
    };
    let is_unseen =
        subject.finding.to_finding().plain_kind() == Kind::Crash && !runs.iter().any(|run| run.has_crashed);
    format!(
        "## Measured on a plain build\n\nEach row is one run of {}, which has none of the fuzzer's code.\n\n\
         | Input | Bytes | Seconds | Peak resident memory | How it ended |\n| --- | --- | --- | --- | --- |{}{}",
        code(&plain.name()),
        runs.iter().map(row).collect::<String>(),
        if is_unseen {
            "\n\n**This build does not crash.** The error was seen on an instrumented build."
        } else {
            ""
        }
    )
}

fn instrumented_measurements(subject: &Subject) -> Option<String> {
    let figures = match (&subject.finding.growth, subject.finding.kind) {
        (Some(growth), _) => growth_table(growth),
        (None, Kind::Hang) => {
            format!("The run was stopped after {} ms.", grouped(subject.settings.timeout_ms))
        }
        _ => return None,
    };
    Some(format!(
        "## Measured on an instrumented build\n\nA plain build is several times faster, and its stack frames are smaller.\n\n{figures}"
    ))
}

fn growth_table(growth: &Growth) -> String {
    let counted = match growth.resource {
        Resource::Time if growth.is_timed() => "Nanoseconds of processor time",
        Resource::Declared(_) => "Count",
        Resource::Time => "Steps at the costliest line",
        Resource::Memory => "Bytes of heap",
        Resource::Stack => "Bytes of stack",
    };
    let rows = growth.measured.iter();
    let rows = rows
        .map(|at| format!("\n| {} | {} | {:.4} |", grouped(at.bytes as u64), grouped(at.count), at.seconds));
    format!(
        "| Bytes of input | {counted} | Seconds (instrumented) |\n| --- | --- | --- |{}",
        String::from_iter(rows)
    )
}

fn regression_test(subject: &Subject) -> String {
    let (commands, words) = match subject.entry {
        Entry::Python { .. } if python_test::can_test(subject) => python_test::commands(),
        _ if let Some(passed) = &subject.finding.limit => limit_test::commands(subject, passed),
        Entry::Rust { .. } => (rust_test::commands(), "CRATE is the folder of the crate"),
        Entry::Server { .. } => server_test::commands(subject),
        Entry::Program => (c_test::commands(subject), "PROGRAM and ARGUMENTS are the command that is tested"),
        Entry::Harness | Entry::Python { .. } => (
            c_test::commands(subject),
            "HARNESS is the file that has `LLVMFuzzerTestOneInput`, and SOURCES are the library's",
        ),
    };
    let promise = if subject.finding.can_be_replayed() {
        "It fails while the bug is there, and passes once it is fixed"
    } else {
        "It may pass although the bug is there, since the input does not always fail"
    };
    format!("## Regression test\n\n{promise}. {words}.\n\n{}", block("sh", &commands))
}

/// More backticks than the text has in a row, and at least some.
fn fence_for(text: &str, least: usize) -> String {
    "`".repeat(text.split(|letter| letter != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

fn code(text: &str) -> String {
    let text = text::printable(text).replace('\n', " ");
    let space = if text.contains('`') || text.is_empty() { " " } else { "" };
    format!("{0}{space}{text}{space}{0}", fence_for(&text, 1))
}

fn block(language: &str, text: &str) -> String {
    format!("{0}{language}\n{1}\n{0}", fence_for(text, 3), text::printable(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_end_its_span_or_block() {
        assert_eq!(code("a`<b>\n# c"), "`` a`<b> # c ``");
        assert_eq!(block("text", "```\n<b>\x1b"), "````text\n```\n<b>\\u{1b}\n````");
    }
}
