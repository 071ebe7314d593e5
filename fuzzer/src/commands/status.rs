//! Tells the user how the search is going: a table that is redrawn on a terminal, lines in a log.

use super::session::Watcher;
use crate::campaign::stats::{DomainStats, MapStats, Stats};
use crate::search::{Options, Search};
use crate::text::{self, count, grouped};
use anyhow::Result;
use console::Term;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// After this many runs, a domain's record says something of the domain.
const RUNS_TO_JUDGE: u64 = 20_000;

pub struct Status {
    terminal: Option<Term>,
    drawn_lines: usize,
    due: Duration,
    announced: usize,
    announced_aims: usize,
    /// The domains that have been warned of, with the warning.
    warned: Vec<(String, &'static str)>,
}

impl Watcher for Status {
    fn begin(&mut self, search: &Search, resumes: bool) {
        let Options { workers, seed, .. } = search.options;
        let (verb, program) =
            (if resumes { "resuming" } else { "fuzzing" }, text::quoted(search.target.program()));
        text::note(&format!("{verb} {program} with {}, --seed {seed}", count(workers, "worker")));
        text::note(&super::domains::describe_selection(&search.keys.lock().unwrap()));
    }

    fn update(&mut self, search: &Search) -> Result<()> {
        self.announce_findings(search);
        let elapsed = search.began.elapsed();
        if elapsed < self.due {
            return Ok(());
        }
        let stats = Stats::of(search);
        self.warn(search, &stats, false);
        if self.terminal.is_some() {
            self.due = elapsed + Duration::from_millis(250);
            self.draw(search, &stats);
        } else {
            self.due = elapsed + elapsed.min(Duration::from_secs(30));
            let domains = stats
                .domains
                .iter()
                .map(|(name, domain)| format!("{name} {} in {:.1} s", domain.waypoints, domain.time_s));
            text::note(&format!(
                "{} | {}",
                self.headline(search, &stats),
                domains.collect::<Vec<_>>().join(", ")
            ));
        }
        Ok(())
    }

    fn finish(&mut self, search: &Search) -> Result<()> {
        let stats = Stats::of(search);
        self.announce_findings(search);
        self.warn(search, &stats, true);
        self.erase();
        self.table(search, &stats).iter().for_each(|line| text::note(line));
        Ok(())
    }
}

impl Status {
    pub fn new() -> Self {
        let terminal = Some(Term::stderr())
            .filter(|term| term.is_term() && std::env::var_os("TERM").is_none_or(|name| name != "dumb"));
        let due = Duration::from_secs(terminal.is_none().into());
        Status { terminal, drawn_lines: 0, due, announced: 0, announced_aims: 0, warned: Vec::new() }
    }

    fn announce_findings(&mut self, search: &Search) {
        let findings = search.findings.lock().unwrap();
        let news: Vec<_> =
            findings.met[self.announced..].iter().map(|&index| findings.list[index].headline()).collect();
        self.announced = findings.met.len();
        drop(findings);
        news.iter().for_each(|headline| self.say(&format!("found {headline}")));
        let corpus = search.corpus.lock().unwrap();
        let arrivals =
            corpus.chase.iter().flat_map(|chase| chase.arrivals.iter().map(|&aim| chase.name_of(aim)));
        let mut news: Vec<_> =
            arrivals.skip(self.announced_aims).map(|aim| format!("reached {aim}")).collect();
        drop(corpus);
        self.announced_aims += news.len();
        if news.len() > super::show::LISTED_AIMS {
            news = vec![format!("reached {} more aims", news.len())];
        }
        news.iter().for_each(|line| self.say(line));
    }

    fn warn(&mut self, search: &Search, stats: &Stats, is_last: bool) {
        let runs = search.counts.runs.load(Relaxed);
        let is_settled = is_last || (runs > RUNS_TO_JUDGE && search.began.elapsed().as_secs() >= 5);
        let corpus = search.corpus.lock().unwrap();
        let floods: Vec<_> = corpus
            .lanes()
            .iter()
            .map(|lane| lane.waypoints + lane.passed_over > runs / 2 && runs > 1000)
            .collect();
        drop(corpus);
        let names: Vec<_> =
            search.keys.lock().unwrap().domains.iter().map(|domain| domain.name.clone()).collect();
        for (index, name) in names.into_iter().enumerate().filter(|_| is_settled && runs > 0) {
            let Some(domain) = stats.domains.get(&name) else { continue };
            let warning = if floods.get(index) == Some(&true) {
                "keeps nearly every input, which guides nothing: give its maps fewer keys or coarser values"
            } else if domain.moves == 0 && name != wayfuzz_domains::DEFAULT {
                "has never written a value that moves a key: see what it writes with `wayfuzz trace`"
            } else {
                continue;
            };
            if !self.warned.contains(&(name.clone(), warning)) {
                self.say(&format!("warning: the domain {name} {warning}"));
                self.warned.push((name, warning));
            }
        }
    }

    /// Prints a line that stays above the table.
    fn say(&mut self, line: &str) {
        self.erase();
        text::note(line);
    }

    fn erase(&mut self) {
        if let Some(terminal) = &self.terminal {
            let _ = terminal.clear_last_lines(std::mem::take(&mut self.drawn_lines));
        }
    }

    fn draw(&mut self, search: &Search, stats: &Stats) {
        let (rows, columns) = self.terminal.as_ref().map_or((24, 80), Term::size);
        // A line that wrapped or scrolled away could not be erased.
        let fit = |line: &String| {
            console::truncate_str(&text::printable(line), usize::from(columns).saturating_sub(1), "")
                .into_owned()
        };
        let lines: Vec<_> =
            self.table(search, stats).iter().take(usize::from(rows).saturating_sub(1)).map(fit).collect();
        self.say(&lines.join("\n"));
        self.drawn_lines = lines.len();
    }

    fn headline(&self, search: &Search, stats: &Stats) -> String {
        let waiting = search.seeds.lock().unwrap().len();
        format!(
            "{:.0} s: {} runs, {}/s, {}{}, {}, {}{}",
            stats.elapsed_s,
            grouped(stats.execs),
            grouped(stats.execs_per_s as u64),
            if stats.patterns > 0 { count(stats.patterns as usize, "pattern") + ", " } else { String::new() },
            count(stats.edges().0, "edge"),
            count(stats.waypoints, "waypoint"),
            count(stats.findings(), "finding"),
            if waiting > 0 { format!(", {} to load", count(waiting, "seed")) } else { String::new() }
        )
    }

    fn table(&self, search: &Search, stats: &Stats) -> Vec<String> {
        let width = stats.domains.keys().map(|name| name.chars().count()).max().unwrap_or(0).max(6);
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
        [self.headline(search, stats), heading]
            .into_iter()
            .chain(stats.domains.iter().map(row))
            .chain(stats.sync.iter().map(|traffic| format!("  {traffic}")))
            .collect()
    }
}

fn progress(map: &MapStats) -> String {
    match map.extreme() {
        Some(best) => format!("{} {}", map.name, grouped(best)),
        None => format!("{} {} of {}", map.name, grouped(map.keys_moved as u64), grouped(map.keys as u64)),
    }
}
