//! The observer that tells the user how the search is going: a table that is redrawn on a terminal, or lines in a log.

use super::blind_spots;
use super::{domains, show};
use crate::campaign::LiveCampaign;
use crate::campaign::stats::{DomainStats, MapStats, Stats};
use crate::text::{self, count, grouped};
use anyhow::Result;
use console::Term;
use std::sync::Arc;
use std::time::Duration;
use wayfuzz_core::roles::DomainRole;
use wayfuzz_engine::{Event, Finding, Observer, Search, Snapshot};

const REDRAW_INTERVAL: Duration = Duration::from_millis(250);
/// In a log, the first line comes after this long. Each wait is then twice the last, up to the longest.
const FIRST_LOG_WAIT: Duration = Duration::from_secs(1);
const LONGEST_LOG_WAIT: Duration = Duration::from_secs(30);
/// A domain is warned of only after this many runs and this long, or at the end.
const RUNS_TO_JUDGE: u64 = 20_000;
const TIME_TO_JUDGE: Duration = Duration::from_secs(5);
/// In fewer runs than this, any domain may keep most inputs.
const RUNS_TO_JUDGE_NOISE: u64 = 1000;

pub struct Status {
    live: Arc<LiveCampaign>,
    /// The first word of the opening lines, if there are to be any.
    verb: Option<&'static str>,
    terminal: Option<Term>,
    drawn_lines: usize,
    /// The time into the search at which the figures are next shown.
    due: Duration,
    announced_aims: usize,
    /// The domains that have been warned of, each with the warning.
    warned: Vec<(String, &'static str)>,
}

impl Observer for Status {
    fn on_event(&mut self, event: &Event, search: &Search) -> Result<()> {
        match event {
            Event::Started => self.begin(search),
            Event::Finding(finding) | Event::FindingMetAgain(finding) => {
                self.announce(finding, search);
            }
            Event::Tick => self.update(search),
            Event::Finished => self.finish(search),
            _ => {}
        }
        Ok(())
    }
}

impl Status {
    pub fn new(live: Arc<LiveCampaign>, verb: Option<&'static str>) -> Self {
        let stderr = Term::stderr();
        let can_redraw = stderr.is_term() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        Status {
            live,
            verb,
            terminal: if can_redraw { Some(stderr) } else { None },
            drawn_lines: 0,
            due: if can_redraw { Duration::ZERO } else { FIRST_LOG_WAIT },
            announced_aims: 0,
            warned: Vec::new(),
        }
    }

    fn begin(&self, search: &Search) {
        let Some(verb) = self.verb else { return };
        let target = &self.live.campaign.stored.manifest.target;
        let script = if target.is_python { target.script() } else { None };
        let program = text::quoted(script.as_deref().unwrap_or(target.program()));
        let workers = count(search.options().workers, "worker");
        text::note(&format!("{verb} {program} with {workers}, --seed {}", search.options().random_seed));
        let selection = domains::describe_selection(&search.launcher().keys().lock());
        text::note(&selection);
        target.socket.iter().for_each(|port| text::note(&format!("each input is messages to port {port}")));
        search.launcher().probing().and_then(blind_spots::of_probing).iter().for_each(|it| text::note(it));
    }

    fn update(&mut self, search: &Search) {
        self.announce_aims();
        let elapsed = search.elapsed();
        if elapsed < self.due {
            return;
        }
        let snapshot = search.snapshot();
        if snapshot.runs > RUNS_TO_JUDGE && elapsed >= TIME_TO_JUDGE {
            self.warn_of_domains(&snapshot);
        }
        let stats = self.live.stats(&snapshot);
        if self.terminal.is_some() {
            self.due = elapsed + REDRAW_INTERVAL;
            self.draw(&table(search, &stats));
        } else {
            self.due = elapsed + elapsed.min(LONGEST_LOG_WAIT);
            let domains = stats.domains.iter();
            let domains = domains
                .map(|(name, domain)| format!("{name} {} in {:.1} s", domain.waypoints, domain.time_s));
            let parts = [headline(search, &stats), domains.collect::<Vec<_>>().join(", ")];
            text::note(&Vec::from_iter(parts.into_iter().chain(stats.forecast_sentence())).join(" | "));
        }
    }

    fn finish(&mut self, search: &Search) {
        let snapshot = search.snapshot();
        self.announce_aims();
        if snapshot.runs > snapshot.failed_runs {
            self.warn_of_domains(&snapshot);
        }
        self.say(&table(search, &self.live.stats(&snapshot)).join("\n"));
        if snapshot.traces > 0 {
            let followed = text::grouped(snapshot.traces - snapshot.empty_traces);
            self.say(&format!(
                "the solver followed the input in {followed} of {}, and made {} with a new edge",
                text::count(snapshot.traces as usize, "traced run"),
                text::count(snapshot.solved_inputs as usize, "input")
            ));
        }
    }

    fn announce(&mut self, finding: &Finding, search: &Search) {
        let mut line = format!("found {}", self.live.headline(&finding.id));
        if let Some(seed) = &finding.seed {
            line += &format!(", in the seed {}", text::quoted(&**seed));
        }
        if search.options().accepted.has(&finding.id, &finding.legacy_id) {
            line += " (accepted)";
        }
        self.say(&line);
    }

    fn announce_aims(&mut self) {
        let Some(directed) = &self.live.stages.directed else { return };
        let reached = directed.reached().split_off(self.announced_aims);
        self.announced_aims += reached.len();
        if reached.len() > show::LISTED_AIMS {
            self.say(&format!("reached {} more aims", reached.len()));
        } else {
            reached.iter().for_each(|aim| self.say(&format!("reached {aim}")));
        }
    }

    fn warn_of_domains(&mut self, snapshot: &Snapshot) {
        for domain in &snapshot.domains {
            let is_noisy =
                snapshot.runs > RUNS_TO_JUDGE_NOISE && domain.moves + domain.passed_over > snapshot.runs / 2;
            let warning = if is_noisy {
                "keeps nearly every input, which guides nothing: give its maps fewer keys or coarser values"
            } else if domain.moves == 0 && domain.name == wayfuzz_domains::ROOM {
                "has seen the end of no object, which only ASan knows: build the target with -fsanitize=address"
            } else if domain.moves == 0
                && !matches!(domain.role, DomainRole::Comparisons | DomainRole::Errors)
            {
                "has never written a value that moves a key: see what it writes with `wayfuzz trace`"
            } else {
                continue;
            };
            if !self.warned.contains(&(domain.name.clone(), warning)) {
                self.say(&format!("warning: the domain {} {warning}", domain.name));
                self.warned.push((domain.name.clone(), warning));
            }
        }
    }

    /// Erases the table, and prints text that stays.
    fn say(&mut self, text: &str) {
        if let Some(terminal) = &self.terminal {
            let _ = terminal.clear_last_lines(std::mem::take(&mut self.drawn_lines));
        }
        text::note(text);
    }

    fn draw(&mut self, table: &[String]) {
        let Some(terminal) = &self.terminal else { return };
        let (rows, columns) = terminal.size();
        // A line that wrapped or scrolled away could not be erased.
        let fit = |line: &String| {
            console::truncate_str(&text::printable(line), usize::from(columns).saturating_sub(1), "")
                .into_owned()
        };
        let lines: Vec<_> = table.iter().take(usize::from(rows).saturating_sub(1)).map(fit).collect();
        self.say(&lines.join("\n"));
        self.drawn_lines = lines.len();
    }
}

fn headline(search: &Search, stats: &Stats) -> String {
    let waiting = search.waiting_seeds().len();
    format!(
        "{:.0} s: {} runs, {}/s, {}{}, {}, {}{}",
        stats.elapsed_s,
        grouped(stats.execs),
        grouped(stats.execs_per_s as u64),
        if stats.patterns > 0 { count(stats.patterns as usize, "pattern") + ", " } else { String::new() },
        count(stats.edges_reached(), "edge"),
        count(stats.waypoints, "waypoint"),
        count(stats.findings(), "finding"),
        if waiting > 0 { format!(", {} to load", count(waiting, "seed")) } else { String::new() }
    )
}

fn table(search: &Search, stats: &Stats) -> Vec<String> {
    let width = stats.domains.keys().map(|name| name.chars().count()).fold("domain".len(), usize::max);
    let row = |(name, domain): (&String, &DomainStats)| {
        let maps: Vec<_> = domain.maps.iter().filter(|map| map.keys_moved > 0).map(progress).collect();
        format!(
            "  {name:width$} {:>9} {:>7.1} s  {}",
            grouped(domain.waypoints as u64),
            domain.time_s,
            maps.join("; ")
        )
    };
    let heading = format!("  {:width$} waypoints      time  records", "domain");
    let sanitized = (stats.sanitized_execs > 0)
        .then(|| format!("  sanitized: ran {}", count(stats.sanitized_execs as usize, "input")));
    [headline(search, stats), heading]
        .into_iter()
        .chain(stats.domains.iter().map(row))
        .chain(sanitized)
        .chain(stats.sync.iter().map(|traffic| format!("  {traffic}")))
        .chain(stats.forecast_sentence().map(|sentence| format!("  {sentence}")))
        .collect()
}

fn progress(map: &MapStats) -> String {
    match map.extreme() {
        Some(best) => format!("{} {}", map.name, grouped(best)),
        None => format!("{} {} of {}", map.name, grouped(map.keys_moved as u64), grouped(map.keys as u64)),
    }
}
