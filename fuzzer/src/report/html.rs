//! One self-contained page. It has no script, and all text from the target or the user is escaped.

use super::plot::{Plot, Scale};
use crate::campaign::Stored;
use crate::campaign::progress::Moment;
use crate::campaign::records::MapRecords;
use crate::findings::Finding;
use crate::growth::{Growth, Resource};
use crate::keys::KeyName;
use crate::location::Location;
use crate::text::{self, count, grouped};
use anyhow::Result;
use std::collections::BTreeSet;
use std::io::Read;

const HOT_LINES: usize = 6;
const BYTES_SHOWN: u64 = 160;
const LONGEST_LINE: usize = 200;

fn escaped(text: &str) -> String {
    html_escape::encode_quoted_attribute(&text::printable(text)).into_owned()
}

pub fn html(stored: &Stored) -> Result<String> {
    let (findings, stats, records) = (stored.findings()?, stored.stats()?, stored.records()?);
    let program =
        escaped(&stored.manifest.target.program().file_name().unwrap_or_default().to_string_lossy());
    let articles: String = findings.iter().map(|finding| article(finding, stored)).collect();
    let aims = records.aims.iter().map(|aim| aim.describe(stored.name()));
    let nodes: String = stats
        .node_table()
        .into_iter()
        .chain(aims)
        .map(|text| format!("<pre>{}</pre>", escaped(&text)))
        .collect();
    // How near two operands came says little to a reader, and coverage has no hottest line.
    let is_goal = |map: &&MapRecords| {
        ["max", "min"].contains(&map.reducer.as_str()) && map.domain != wayfuzz_domains::DEFAULT
    };
    let hot: String = records.maps.iter().filter(is_goal).map(hot_lines).collect();
    let hot = if hot.is_empty() {
        "<p>No domain ranks lines. Build with perf or mem to see them.</p>".into()
    } else {
        hot
    };
    Ok(format!(
        r#"<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>wayfuzz: {program}</title><style>{}</style></head><body>
<h1>{program}</h1><p>{} runs and {} in {:.0} s</p>
{nodes}<h2>{}</h2>{articles}
<h2>Hot lines</h2>{hot}
<h2>Progress</h2><div class="row">{}</div>
</body></html>
"#,
        include_str!("page.css"),
        grouped(stats.execs),
        count(stats.patterns as usize, "pattern"),
        stats.elapsed_s,
        count(findings.len(), "finding"),
        progress(&stored.progress())
    ))
}

fn article(finding: &Finding, stored: &Stored) -> String {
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
    let details: String =
        details.iter().map(|(name, value)| format!("<dt>{name}</dt><dd>{}</dd>", escaped(value))).collect();
    format!(
        "\n<article><h3>{}</h3><dl>{details}</dl><div class=\"row\">{}{}</div></article>",
        escaped(&finding.headline()),
        finding.growth.as_ref().map(growth_plot).unwrap_or_default(),
        excerpt(&finding.location, 7)
    )
}

fn growth_plot(growth: &Growth) -> String {
    let points: Vec<_> = growth.measured.iter().map(|at| [at.bytes as f64, at.count as f64]).collect();
    let ends = points.first().zip(points.last());
    let linear = ends.map(|(&[x, y], &[end, _])| ("linear", [[x, y], [end, y * end / x.max(1.0)]]));
    let title = match growth.resource {
        Resource::Time => "steps at the costliest site",
        Resource::Memory => "bytes of heap",
        Resource::Stack => "bytes of stack",
    };
    Plot { title, x_label: "bytes of input", scales: [Scale::Log; 2], points, reference: linear }.svg()
}

/// The line among its neighbours, if the source is still where it was compiled.
fn excerpt(location: &Location, neighbours: usize) -> String {
    let at = location.line as usize;
    let lines = (1..)
        .zip(location.source().unwrap_or_default())
        .filter(|(number, _)| at > 0 && at.abs_diff(*number) <= neighbours);
    let row = |(number, line): (usize, String)| {
        let row = escaped(&format!("{number:>5}  {}", line.chars().take(LONGEST_LINE).collect::<String>()));
        if number == at { format!("<mark>{row}</mark>\n") } else { row + "\n" }
    };
    Some(lines.map(row).collect::<String>())
        .filter(|rows| !rows.is_empty())
        .map_or(String::new(), |rows| format!("<pre>{rows}</pre>"))
}

fn hot_lines(map: &MapRecords) -> String {
    let mut seen = BTreeSet::new();
    let lines = map.records.iter().filter_map(|record| match &record.name {
        KeyName::Location(location) if seen.insert(location) => Some((location, record.value)),
        _ => None,
    });
    let item = |(index, (location, value)): (usize, (&Location, u64))| {
        let (open, summary) =
            (if index < 2 { " open" } else { "" }, escaped(&format!("{} at {location}", grouped(value))));
        format!("\n<details{open}><summary>{summary}</summary>{}</details>", excerpt(location, 3))
    };
    let items: String = lines.take(HOT_LINES).enumerate().map(item).collect();
    if items.is_empty() {
        items
    } else {
        format!("<h3>{}.{}</h3>{items}", escaped(&map.domain), escaped(&map.name))
    }
}

fn progress(moments: &[Moment]) -> String {
    let names: BTreeSet<_> = moments.iter().flat_map(|moment| moment.figures.keys()).collect();
    let plot = |title: &String| {
        let point = |moment: &Moment| Some([moment.elapsed_s, *moment.figures.get(title)? as f64]);
        let points: Vec<_> = moments.iter().filter_map(point).collect();
        let is_wide = points.iter().any(|point| point[1] > 1e5);
        let scales = [Scale::Linear, if is_wide { Scale::Log } else { Scale::Linear }];
        Plot { title: &text::printable(title), x_label: "seconds", scales, points, reference: None }.svg()
    };
    names.into_iter().map(plot).collect()
}
