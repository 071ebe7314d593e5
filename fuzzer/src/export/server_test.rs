//! Writes `send-input.py`, which sends an input to a server on loopback, and is the regression test too.

use super::criteria::Criteria;
use super::folder::{INPUT, SEND_SCRIPT};
use super::subject::Subject;
use wayfuzz_engine::Kind;
use wayfuzz_exec::Port;

const TEMPLATE: &str = include_str!("templates/send_input.py");

/// The command that runs the test, and what its words stand for.
pub fn commands(subject: &Subject) -> (String, &'static str) {
    let input = if subject.finding.growth.is_some() { String::new() } else { format!(" {INPUT}") };
    (
        format!("python3 {SEND_SCRIPT}{input} -- SERVER ARGUMENTS"),
        "SERVER and ARGUMENTS start the server in the foreground",
    )
}

pub fn source(subject: &Subject, criteria: &Criteria, port: Port) -> String {
    let python_bool = |value| if value { "True" } else { "False" }.to_owned();
    let sizes = subject.finding.growth.as_ref().zip(criteria.sweep.as_ref()).map(|(growth, sweep)| {
        [sweep.first_rounds, sweep.last_rounds].map(|rounds| growth.pattern.bytes_at(rounds))
    });
    let most_bytes = if subject.finding.kind == Kind::Oom { criteria.most_bytes } else { 0 };
    let values = [
        ("PORT", port.number.to_string()),
        ("IS_UDP", python_bool(port.is_udp())),
        ("SLOW_SECONDS", format!("{:?}", criteria.slow_seconds)),
        ("MOST_BYTES", most_bytes.to_string()),
        ("MEASURES_MEMORY", python_bool(criteria.measures_memory)),
        ("SIZES: list[int]", sizes.map_or("[]".into(), |sizes| format!("{sizes:?}"))),
        (
            "ALLOWED_POWER",
            format!(
                "{:?}",
                criteria.sweep.as_ref().map_or(0.0, |it| f64::from(it.allowed_quarter_powers) / 4.0)
            ),
        ),
    ];
    let line = |line: &str| match values.iter().find(|(name, _)| line.split(" = ").next() == Some(name)) {
        Some((name, value)) => format!("{name} = {value}\n"),
        None => format!("{line}\n"),
    };
    TEMPLATE.lines().map(line).collect()
}
