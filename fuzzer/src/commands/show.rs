//! `wayfuzz show`

use crate::campaign::aims::AimRecord;
use crate::campaign::records::{ChangedLine, Records};
use crate::campaign::stats::Stats;
use crate::campaign::{Group, StoredFinding, counted, in_groups, notes, other_headlines, worst_first};
use crate::sync::view;
use crate::text::{self, count, grouped};
use anyhow::Result;
use serde::Serialize;
use std::path::{Path, PathBuf};
use wayfuzz_exec::Target;

pub const LISTED_AIMS: usize = 32;
const LINES_PER_MAP: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign's folder, or a store of --sync
    out: PathBuf,
    /// Print every aim and record, not only the best of each map
    #[arg(long)]
    all: bool,
    /// Print all of it as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Shown {
    findings: Vec<StoredFinding>,
    #[serde(flatten)]
    stats: Stats,
    #[serde(flatten)]
    records: Records,
}

/// Returns whether the campaign has findings.
pub fn run(arguments: Arguments) -> Result<bool> {
    let stored = view::open(&arguments.out)?;
    let worst = worst_first(stored.findings()?);
    let shown = Shown { findings: worst, stats: stored.stats()?, records: stored.records()? };
    if arguments.json {
        text::print_json(&shown)?;
    } else {
        let most = if arguments.all { usize::MAX } else { LINES_PER_MAP };
        let maps = shown.records.maps.iter().filter(|map| map.keys > 0).map(|map| map.table(most));
        let opening =
            [findings(&shown.findings, &arguments.out, &stored.manifest.target), figures(&shown.stats)];
        let sections: Vec<_> = opening
            .into_iter()
            .chain(notes::lines(&shown.stats.notes))
            .chain(shown.stats.blind_spot_warning())
            .chain(shown.stats.node_table())
            .chain(aims(&shown.records.aims, &arguments.out, arguments.all))
            .chain(changed_lines(&shown.records.changed_lines))
            .chain(maps)
            .collect();
        text::print(&sections.join("\n\n"));
    }
    Ok(!shown.findings.is_empty())
}

/// One entry for each group of findings, the worst first.
pub fn findings(findings: &[StoredFinding], folder: &Path, target: &Target) -> String {
    let groups = in_groups(findings.to_vec());
    let entry = |group: &Group| {
        let others =
            other_headlines(group).into_iter().map(|headline| format!("\n  {:9} {headline}", "also"));
        format!("\n\n{}{}", finding(&group[0], folder, target), String::from_iter(others))
    };
    counted(&groups) + &groups.iter().map(entry).collect::<String>()
}

pub fn finding(finding: &StoredFinding, folder: &Path, target: &Target) -> String {
    let details =
        finding.details(folder, target).into_iter().map(|(name, value)| format!("\n  {name:9} {value}"));
    finding.headline() + &details.collect::<String>()
}

/// The lines for some aims. Unless all are wanted, a long list has the nearest of those that are not reached, and then the others.
pub fn aims(aims: &[AimRecord], folder: &Path, all: bool) -> Option<String> {
    let mut listed = Vec::from_iter(aims);
    let mut rest = None;
    if !all && aims.len() > LISTED_AIMS {
        listed.sort_by_key(|aim| (aim.reached_s.is_some(), std::cmp::Reverse(aim.rank())));
        listed.truncate(LISTED_AIMS);
        let reached = aims.iter().filter(|aim| aim.reached_s.is_some()).count();
        rest = Some(format!("{reached} of {} aims reached; show --all lists each", aims.len()));
    }
    let lines: Vec<_> = listed.iter().map(|aim| aim.describe(folder)).chain(rest).collect();
    if lines.is_empty() { None } else { Some(lines.join("\n")) }
}

fn figures(stats: &Stats) -> String {
    let mut figures = format!(
        "{} runs in {:.0} s, {}",
        grouped(stats.execs),
        stats.elapsed_s,
        count(stats.waypoints, "waypoint")
    );
    figures.extend(stats.forecast_sentence().map(|sentence| format!("\n{sentence}")));
    let valid = stats.domains.get(wayfuzz_domains::VALID).and_then(|domain| domain.maps.first());
    if stats.valid_execs < stats.execs || valid.is_some() {
        figures += &format!(
            "\n{:.1}% of runs were valid",
            100.0 * stats.valid_execs as f64 / stats.execs.max(1) as f64
        );
    }
    if let Some(map) = valid {
        figures += &format!(
            ", and reached {} of the {} that all runs did",
            grouped(map.keys_moved as u64),
            count(stats.edges_reached(), "edge")
        );
    }
    if let Some(traffic) = &stats.sync {
        figures +=
            &format!("\n{traffic}\nfor all nodes together: wayfuzz show {}", text::quoted(&traffic.store));
    }
    figures
}

fn changed_lines(lines: &[ChangedLine]) -> Option<String> {
    let list = |reached: bool| {
        let chosen: Vec<_> = lines
            .iter()
            .filter(|line| line.reached == reached)
            .map(|line| format!("\n  {}", line.location))
            .collect();
        format!(
            "{} {}reached{}",
            count(chosen.len(), "changed line"),
            if reached { "" } else { "not " },
            chosen.concat()
        )
    };
    if lines.is_empty() { None } else { Some(format!("{}\n{}", list(true), list(false))) }
}
