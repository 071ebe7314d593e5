//! `wayfuzz explain`

use super::chosen;
use super::run::seconds;
use crate::campaign::{Stored, StoredFinding};
use crate::explain::{ByteRange, Difference, Explanation, Nearest, Threshold, explain};
use crate::files::read_input;
use crate::interrupt::stop_on_signals;
use crate::sync::view;
use crate::text;
use anyhow::{Result, bail, ensure};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use wayfuzz_core::keys::KeyName;
use wayfuzz_exec::sources::Sources;

/// The most ranges of bytes, bytes of one range, and source lines that the text shows. The JSON has more.
const SHOWN_RANGES: usize = 12;
const SHOWN_BYTES: usize = 24;
const SHOWN_LINES: usize = 5;
/// The most characters that are shown of a source line.
const SHOWN_COLUMNS: usize = 100;
/// If no line has this score, the user is told not to trust the ranking.
const CLEAR_SCORE: f64 = 0.3;

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign's folder, or a store of --sync
    out: PathBuf,
    /// The finding's id, or the start of it
    id: String,
    /// Print the explanation as JSON
    #[arg(long)]
    json: bool,
    /// Explain what the runs so far show after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "30")]
    time: Duration,
    /// Another build to run it on [default: the campaign's target]
    #[arg(last = true, value_name = "TARGET")]
    target: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    stop_on_signals();
    let stored = view::open(&arguments.out)?;
    let finding = chosen::finding(&stored, &arguments.id)?;
    let replay = format!("wayfuzz replay {} {}", text::quoted(&arguments.out), finding.id);
    ensure!(
        finding.growth.is_none(),
        "{} is a complexity bomb, which has no one failing input to explain: `{replay}` shows its pattern, and the line whose cost grows",
        finding.id
    );
    let target = chosen::target_for(&finding, &stored, arguments.target)?;
    let launcher = chosen::launcher(&target, chosen::limits_for(&finding, &stored))?;
    chosen::limit_maps(&launcher, &stored)?;
    let mut earlier = stored.inputs_of(&finding)?;
    let input = earlier.pop().unwrap_or_default();

    let corpus = corpus(&stored);

    let stop = launcher.stop().clone();
    // With no time at all, the first run would race with the thread.
    if arguments.time.is_zero() {
        stop.set();
    }
    std::thread::spawn(move || {
        std::thread::sleep(arguments.time);
        stop.set();
    });
    let Some(explanation) = explain(&finding, &earlier, &input, corpus, &launcher)? else {
        ensure!(
            !launcher.stop().is_set(),
            "{} had not failed yet when the runs were ended: give a longer --time",
            finding.id
        );
        bail!(
            "{} does not happen with this build, so it cannot be explained: see what `{replay}` does, or name the build that has it after `--`",
            finding.id
        )
    };
    if arguments.json {
        return text::print_json(&explanation);
    }
    text::print(&describe(&finding, &explanation));
    Ok(())
}

/// The campaign's corpus, in the order of its names.
/// A running fuzzer may remove any file, so one that cannot be read is skipped.
fn corpus(stored: &Stored) -> impl Iterator<Item = Vec<u8>> {
    let mut files = stored.queue().unwrap_or_default();
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files.into_iter().filter_map(|file| read_input(&file.path).ok())
}

fn describe(finding: &StoredFinding, explanation: &Explanation) -> String {
    let Explanation { failing, passing, other_failures, .. } = *explanation;
    let mut runs = format!(
        "Of {}, {} failed in this way, {} in another, and {} passed.",
        text::count(failing + passing + other_failures, "other input"),
        text::grouped(failing as u64),
        text::grouped(other_failures as u64),
        text::grouped(passing as u64)
    );
    if explanation.cut_short {
        runs += "\nThe runs were ended early, so this may differ next time: give a longer --time.";
    }
    let mut sections = vec![
        format!("{}\n{runs}", finding.headline()),
        describe_bytes(&explanation.bytes, explanation.input_bytes),
        describe_nearest(explanation.nearest_passing.as_ref()),
        describe_lines(&explanation.lines),
    ];
    if !explanation.keys.is_empty() {
        sections
            .push(format!("Keys with no line that do so too:\n{}", describe_differences(&explanation.keys)));
    }
    sections.join("\n\n")
}

/// Quotes the first few bytes, with escapes.
fn literal(bytes: &[u8]) -> String {
    let more = if bytes.len() > SHOWN_BYTES { "…" } else { "" };
    format!("\"{}\"{more}", bytes[..bytes.len().min(SHOWN_BYTES)].escape_ascii())
}

fn describe_bytes(ranges: &[ByteRange], input_bytes: usize) -> String {
    if ranges.is_empty() {
        return format!("No byte's value matters, in an input of {}.", text::count(input_bytes, "byte"));
    }
    let total: usize = ranges.iter().map(|range| range.length).sum();
    let bound = if ranges.iter().all(|range| range.exact) { "" } else { "at most " };
    let mut lines = vec![format!(
        "Bytes that matter ({bound}{} of {}), by offset:",
        text::grouped(total as u64),
        text::grouped(input_bytes as u64)
    )];
    for ByteRange { offset, length, value, exact } in ranges.iter().take(SHOWN_RANGES) {
        let offsets =
            if *length == 1 { offset.to_string() } else { format!("{offset}-{}", offset + length - 1) };
        let doubt = if *exact { "" } else { "  (not tried one by one)" };
        lines.push(format!("  {offsets:>9}  {}{doubt}", literal(value)));
    }
    if ranges.len() > SHOWN_RANGES {
        lines.push(format!(
            "  and {}, which --json lists",
            text::count(ranges.len() - SHOWN_RANGES, "more range")
        ));
    }
    lines.join("\n")
}

fn describe_nearest(nearest: Option<&Nearest>) -> String {
    let Some(Nearest { offset, old, new, .. }) = nearest else {
        return "No mutant was seen to pass in a fresh process.".into();
    };
    let change = match (old.is_empty(), new.is_empty()) {
        (true, _) => format!("has {} inserted", literal(new)),
        (_, true) => format!("lacks the {}", literal(old)),
        _ => format!("has {} for {}", literal(new), literal(old)),
    };
    format!("The nearest input that passes {change} at offset {offset}.")
}

fn describe_lines(lines: &[Difference]) -> String {
    const ADVICE: &str = "name a build with -O0 or more domains, by wayfuzz-cc, after `--`";
    let Some(best) = lines.first() else {
        return format!("No line tells failing runs from passing ones: {ADVICE}.");
    };
    let listed = describe_differences(lines);
    let mut text = format!("Lines at which failing and passing runs part, the clearest first:\n{listed}");
    if best.score < CLEAR_SCORE {
        text += &format!("\nNone is clear, so the failure may depend on a value that no key has: {ADVICE}.");
    }
    text
}

fn describe_differences(differences: &[Difference]) -> String {
    let mut sources = Sources::default();
    let mut lines = Vec::new();
    for (number, difference) in (1..).zip(differences.iter().take(SHOWN_LINES)) {
        match &difference.name {
            KeyName::Location(at) => {
                lines.push(format!("  {number}. {at}"));
                let source = sources.lines_of(at).get((at.line as usize).wrapping_sub(1));
                lines.extend(source.map(|source| format!("       {:.SHOWN_COLUMNS$}", source.trim())));
            }
            KeyName::Key(key) => lines.push(format!("  {number}. key {key}")),
        }
        lines.push(format!(
            "     {} in {:.0}% of failing runs and {:.0}% of passing ones",
            describe_threshold(difference),
            100.0 * difference.failing,
            100.0 * difference.passing
        ));
    }
    lines.join("\n")
}

fn describe_threshold(Difference { domain, map, threshold, counts_edge, .. }: &Difference) -> String {
    match *threshold {
        Threshold::AtLeast(1) if *counts_edge => "an edge is taken".into(),
        Threshold::AtLeast(times) if *counts_edge => format!("an edge is taken at least {times} times"),
        Threshold::AtLeast(value) => format!("{domain}.{map} is at least {}", text::grouped(value)),
        Threshold::AtMost(value) => format!("{domain}.{map} is at most {}", text::grouped(value)),
    }
}
