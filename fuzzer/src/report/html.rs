//! The HTML report, which is one page.

use super::cover_index::blockers;
use super::links::{INDEX, Links};
use super::page::{definitions, document, escaped, program_name};
use super::plot::{Plot, Point, Reference, Scale};
use crate::campaign::progress::Moment;
use crate::campaign::records::MapRecords;
use crate::campaign::{Group, Stored, counted, in_groups, other_headlines};
use crate::cover::{Analysis, Summary};
use crate::text::{self, count, grouped};
use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use wayfuzz_core::growth::{Growth, Resource};
use wayfuzz_core::keys::KeyName;
use wayfuzz_core::location::Location;

/// The number of source lines that are listed for each map.
const HOT_LINES: usize = 6;
/// The number of those whose source is shown without a click.
const EXPANDED_HOT_LINES: usize = 2;
/// The number of source lines that are shown on each side of a hot line.
const HOT_LINE_CONTEXT: usize = 3;
/// The number of source lines that are shown on each side of a finding.
const FINDING_CONTEXT: usize = 7;
/// The number of bytes that are shown from the start of a finding's input.
const BYTES_SHOWN: u64 = 160;
/// The number of characters after which a source line is cut.
const MAX_LINE_CHARS: usize = 200;
/// A figure that gets larger than this is plotted on a logarithmic scale.
const LOG_SCALE_ABOVE: f64 = 1e5;
const ESCAPED_IN_LINKS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// What the report can say of coverage.
pub enum CoveragePart<'a> {
    /// There are pages, in a folder of this name beside the report.
    Pages { analysis: &'a Analysis, summary: &'a Summary<'a>, folder: &'a OsStr },
    /// There are none, for this reason.
    Missing(String),
}

/// Renders the report of a campaign: its findings, its blockers, its hottest source lines and its progress over time.
pub fn html(stored: &Stored, coverage: CoveragePart) -> Result<String> {
    let root;
    let (links, coverage) = match coverage {
        CoveragePart::Pages { analysis, summary, folder } => {
            root = format!("{}/", percent_encode(folder.as_encoded_bytes(), ESCAPED_IN_LINKS));
            let links = Links { analysis, root: &root };
            let part = format!(
                "<p>{} {}</p>\n<h2>Blockers</h2>{}",
                escaped(&summary.sentence()),
                links.to(INDEX, "See the files and their lines."),
                blockers(summary, &links)
            );
            (Some(links), part)
        }
        CoveragePart::Missing(reason) => (None, format!("<p>It was not measured: {}.</p>", escaped(&reason))),
    };
    let groups = in_groups(stored.findings()?);
    let stats = stored.stats()?;
    let records = stored.records()?;
    let program = program_name(&stored.manifest.target);
    let articles: String = groups.iter().map(|group| article(group, stored, links.as_ref())).collect();
    let aims = records.aims.iter().map(|aim| aim.describe(stored.name()));
    let notes: String = stats
        .blind_spot_warning()
        .into_iter()
        .chain(crate::campaign::notes::lines(&stats.notes))
        .chain(stats.node_table())
        .chain(aims)
        .map(|text| format!("<pre>{}</pre>", escaped(&text)))
        .collect();
    // Only maps that seek a maximum or a minimum rank lines. Coverage has no hottest line, and how near
    // two operands of a comparison came says little to a reader.
    let ranks_lines = |map: &&MapRecords| {
        ["max", "min"].contains(&map.reducer.as_str()) && map.domain != wayfuzz_domains::DEFAULT
    };
    let hot: String = records.maps.iter().filter(ranks_lines).map(hot_lines).collect();
    let hot = if hot.is_empty() {
        "<p>No domain ranks lines. Build with perf or mem to see them.</p>".into()
    } else {
        hot
    };
    let forecast = stats.forecast_sentence().map_or(String::new(), |sentence| format!("; {sentence}"));
    let body = format!(
        r#"<h1>{program}</h1><p>{} runs and {} in {:.0} s{forecast}</p>
<h2>{}</h2>{articles}{notes}
<h2>Coverage</h2>{coverage}
<h2>Hot lines</h2>{hot}
<h2>Progress</h2><div class="row">{}</div>"#,
        grouped(stats.execs),
        count(stats.patterns as usize, "pattern"),
        stats.elapsed_s,
        counted(&groups),
        progress(&stored.progress())
    );
    Ok(document(&program, "", &body))
}

/// Renders a group: its worst finding whole, and a line for each of the others.
fn article(group: &Group, stored: &Stored, links: Option<&Links>) -> String {
    let finding = &group[0];
    let mut details = finding.details(stored.name(), &stored.manifest.target);
    let mut start = Vec::new();
    let file = std::fs::File::open(stored.folder.join(&finding.input));
    if finding.growth.is_none()
        && finding.generated.is_none()
        && file.and_then(|file| file.take(BYTES_SHOWN).read_to_end(&mut start)).is_ok()
    {
        let more = if finding.input_bytes > start.len() { "…" } else { "" };
        details.insert(0, ("bytes", format!("\"{}\"{more}", start.escape_ascii())));
    }
    details.extend(other_headlines(group).into_iter().map(|headline| ("also", headline)));
    let details = definitions(details.into_iter().map(|(name, value)| (name, escaped(&value))));
    let headline = escaped(&finding.headline());
    format!(
        "\n<article class=\"{}\"><h3>{}</h3>{details}<div class=\"row\">{}{}</div></article>",
        finding.diagnosis.severity.name(),
        links.map_or(headline.clone(), |links| links.to_line(&finding.location, &headline)),
        finding.growth.as_ref().map(growth_plot).unwrap_or_default(),
        excerpt(&finding.location, FINDING_CONTEXT)
    )
}

/// Plots a complexity finding's cost against its input's size, beside a linear cost for comparison.
fn growth_plot(growth: &Growth) -> String {
    let points: Vec<_> =
        growth.measured.iter().map(|at| Point { x: at.bytes as f64, y: at.count as f64 }).collect();
    let reference = points.first().zip(points.last()).map(|(&first, last)| Reference {
        label: "linear",
        start: first,
        end: Point { x: last.x, y: first.y * last.x / first.x.max(1.0) },
    });
    let title = match growth.resource {
        Resource::Time if growth.is_timed() => "nanoseconds of processor time",
        Resource::Declared(_) => "count",
        Resource::Time => "steps at the costliest site",
        Resource::Memory => "bytes of heap",
        Resource::Stack => "bytes of stack",
    };
    Plot { title, x_label: "bytes of input", x_scale: Scale::Log, y_scale: Scale::Log, points, reference }
        .svg()
}

/// Renders a source line with `context` lines on each side. The result is empty if the source is not
/// where it was compiled.
fn excerpt(location: &Location, context: usize) -> String {
    let marked = location.line as usize;
    let mut rows = String::new();
    for (number, line) in (1..).zip(wayfuzz_exec::sources::read_source(location).unwrap_or_default()) {
        if marked > 0 && marked.abs_diff(number) <= context {
            let line: String = line.chars().take(MAX_LINE_CHARS).collect();
            let row = escaped(&format!("{number:>5}  {line}"));
            rows += &if number == marked { format!("<mark>{row}</mark>\n") } else { row + "\n" };
        }
    }
    if rows.is_empty() { rows } else { format!("<pre>{rows}</pre>") }
}

/// Renders the source lines that have a map's best records.
fn hot_lines(map: &MapRecords) -> String {
    let mut seen = BTreeSet::new();
    let lines = map.records.iter().filter_map(|record| match &record.name {
        KeyName::Location(location) if seen.insert(location) => Some((location, record.value)),
        _ => None,
    });
    let item = |(index, (location, value)): (usize, (&Location, u64))| {
        let open = if index < EXPANDED_HOT_LINES { " open" } else { "" };
        let summary = escaped(&format!("{} at {location}", grouped(value)));
        format!(
            "\n<details{open}><summary>{summary}</summary>{}</details>",
            excerpt(location, HOT_LINE_CONTEXT)
        )
    };
    let items: String = lines.take(HOT_LINES).enumerate().map(item).collect();
    if items.is_empty() {
        items
    } else {
        format!("<h3>{}.{}</h3>{items}", escaped(&map.domain), escaped(&map.name))
    }
}

/// Plots each of the campaign's figures against time.
fn progress(moments: &[Moment]) -> String {
    let names: BTreeSet<_> = moments.iter().flat_map(|moment| moment.figures.keys()).collect();
    let plot = |name: &String| {
        let point =
            |moment: &Moment| Some(Point { x: moment.elapsed_s, y: *moment.figures.get(name)? as f64 });
        let points: Vec<_> = moments.iter().filter_map(point).collect();
        let y_scale =
            if points.iter().any(|point| point.y > LOG_SCALE_ABOVE) { Scale::Log } else { Scale::Linear };
        let title = &text::printable(name);
        Plot { title, x_label: "seconds", x_scale: Scale::Linear, y_scale, points, reference: None }.svg()
    };
    names.into_iter().map(plot).collect()
}
