//! The observer that prints the lines which libFuzzer prints while it fuzzes, and writes the artifacts that go with them.

use super::call::Call;
use super::{artifact, fatal_expansion, report};
use crate::campaign::StoredFinding;
use crate::text::note;
use anyhow::Result;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;
use wayfuzz_core::roles::DomainRole;
use wayfuzz_engine::{Event, Finding, Kind, Observer, Search, Snapshot};
use wayfuzz_exec::{Failure, HeldOutput, MutatorFailure, Output, Stop, is_interrupted};
use wayfuzz_protocol::message::Detail;
use wayfuzz_stages::Inbox;

/// libFuzzer prints no pulse before this.
const FIRST_PULSE: Duration = Duration::from_secs(2);

pub struct Log<'a> {
    call: &'a Call<'a>,
    /// What the workers' processes have printed, if that is not shown as they print it.
    held_output: Option<HeldOutput>,
    /// Where reloaded files go, and how many of them had been kept at the last line.
    inbox: Arc<Inbox>,
    reloaded: u64,
    /// The search, once it has ended.
    ended: Option<Search>,
    /// The exit code for the first finding that ended the search.
    exit_code: Option<u8>,
    /// The figures in the last line. There are none until the seeds have run.
    shown: Option<Snapshot>,
    slowest_saved_s: u64,
}

impl Observer for Log<'_> {
    fn on_event(&mut self, event: &Event, search: &Search) -> Result<()> {
        match event {
            Event::Started => self.begin(search),
            Event::Tick => self.update(search)?,
            Event::Finding(finding) => {
                self.update(search)?;
                self.on_finding(search, finding)?;
            }
            Event::Finished => {
                self.update(search)?;
                self.ended = Some(search.clone());
            }
            _ => {}
        }
        Ok(())
    }
}

impl<'a> Log<'a> {
    pub fn new(call: &'a Call<'a>, held_output: Option<HeldOutput>, inbox: Arc<Inbox>) -> Self {
        Log {
            call,
            held_output,
            inbox,
            reloaded: 0,
            ended: None,
            exit_code: None,
            shown: None,
            slowest_saved_s: 0,
        }
    }

    fn begin(&self, search: &Search) {
        let domains = search.snapshot().domains;
        let coverage = domains.iter().filter(|domain| domain.role == DomainRole::Coverage);
        let edges: usize = coverage.flat_map(|domain| &domain.maps).map(|map| map.keys).sum();
        note(&format!("INFO: Seed: {}", search.options().random_seed));
        note(&format!(
            "INFO: Loaded 1 modules   ({edges} inline 8-bit counters): {edges} [0x0, {edges:#x}), "
        ));
        note(&format!("INFO: wayfuzz, with the domains {}", self.call.domains.join(", ")));
        let sizes = search.waiting_seeds();
        let files = sizes.len();
        let total: u64 = sizes.iter().sum();
        note(&match sizes.iter().min().zip(sizes.iter().max()) {
            Some((min, max)) => {
                format!("INFO: seed corpus: files: {files} min: {min}b max: {max}b total: {total}b rss: 0Mb")
            }
            None => "INFO: A corpus is not provided, starting from an empty corpus".into(),
        });
    }

    fn update(&mut self, search: &Search) -> Result<()> {
        if self.exit_code.is_none() {
            self.print_progress(search);
        }
        self.save_slow_input(search)
    }

    /// Prints the last lines, and returns the exit code.
    pub fn finish(mut self) -> u8 {
        let Some(search) = &self.ended.take() else { return 0 };
        let now = search.snapshot();
        if self.exit_code.is_none() && !is_interrupted() {
            self.print_status(search, "DONE", now.clone());
            if self.call.flags.is_set("verbosity") {
                note(&format!("Done {} runs in {} second(s)", now.runs, now.elapsed.as_secs()));
            }
        }
        if self.exit_code.is_none() && now.failed_exits > 0 {
            note(
                "wayfuzz: the target leaked or failed as it exited; to find the input, replay the corpus's files one by one",
            );
            self.exit_code = Some(self.call.flags.number("error_exitcode") as u8);
        }
        if self.call.flags.is_set("print_final_stats") {
            print_final_stats(search, &now);
        }
        self.exit_code.unwrap_or(0)
    }

    fn print_status(&mut self, search: &Search, event: &str, now: Snapshot) {
        let features: usize = now.domains.iter().flat_map(|domain| &domain.maps).map(|map| map.moved).sum();
        if self.call.flags.is_set("verbosity") {
            note(&format!(
                "#{}\t{event:6} cov: {} ft: {features} corp: {}/{}b lim: {} exec/s: {:.0} rss: {}Mb",
                now.runs,
                now.edges,
                now.waypoints,
                now.waypoint_bytes,
                search.options().max_len,
                runs_per_second(&now),
                now.resident_mb
            ));
        }
        self.shown = Some(now);
    }

    fn print_progress(&mut self, search: &Search) {
        if self.shown.is_none()
            && let Some(loaded) = search.loaded()
        {
            self.print_status(search, "INITED", loaded.clone());
        }
        let Some(shown) = &self.shown else { return };
        let now = search.snapshot();
        if self.inbox.kept_inputs() > self.reloaded {
            self.reloaded = self.inbox.kept_inputs();
            self.print_status(search, "RELOAD", now);
        } else if now.admitted > shown.admitted {
            let is_smaller = now.waypoints <= shown.waypoints && now.waypoint_bytes < shown.waypoint_bytes;
            self.print_status(search, if is_smaller { "REDUCE" } else { "NEW" }, now);
        } else if now.runs.checked_ilog2() > shown.runs.checked_ilog2() && now.elapsed >= FIRST_PULSE {
            self.print_status(search, "pulse", now);
        }
    }

    fn save_slow_input(&mut self, search: &Search) -> Result<()> {
        let seconds = search.slowest_time().as_secs();
        if seconds > self.slowest_saved_s && seconds as i64 >= self.call.flags.number("report_slow_units") {
            self.slowest_saved_s = seconds;
            note(&format!("Slowest unit: {seconds} s:"));
            artifact::save_slow(&self.call.flags, &search.slowest_input())?;
        }
        Ok(())
    }

    /// Writes a finding's artifact. Only the one that ends the search gets a report, since callers file the first
    /// artifact that the log names with the last report in it.
    fn on_finding(&mut self, search: &Search, finding: &Finding) -> Result<()> {
        let Call { flags, .. } = self.call;
        if self.exit_code.is_some() && flags.text("exact_artifact_path").is_some() {
            return Ok(());
        }
        let growth = finding.problem.growth();
        let mut expansion = None;
        if let (Some(growth), None) = (growth, &finding.failure) {
            // Only a failure that is to end the search is worth the wait.
            if self.exit_code.is_none() && search.options().stops_at.contains(&finding.plain_kind()) {
                expansion = fatal_expansion::find(growth, search.launcher())?;
            }
            if expansion.is_none() {
                let path = artifact::save_beside(flags, "slow-unit", finding.input())?;
                let headline = StoredFinding::unsaved(finding).headline();
                note(&format!(
                    "INFO: wayfuzz found {headline}, of which no input has passed a limit, and saved {path}"
                ));
                return Ok(());
            }
        }
        let failure = expansion.as_ref().map(|expansion| &expansion.failure).or(finding.failure.as_ref());
        let kind = failure.filter(|_| growth.is_some()).map_or(finding.plain_kind(), Kind::of);
        let input = expansion.as_ref().map_or(finding.input(), |expansion| &expansion.input);
        if self.exit_code.is_some() || !search.options().stops_at.contains(&kind) {
            let path = artifact::save_unannounced(flags, kind, input)?;
            note(&format!(
                "INFO: wayfuzz also found {} at {}, and saved {path}",
                finding.id, finding.location
            ));
            return Ok(());
        }
        search.stop();
        self.exit_code = Some(match (growth, &finding.failure) {
            (None, Some(failure)) => {
                self.show_held_output(finding.input());
                self.show_silenced_report(search, failure, finding.input())?;
                report::failure_of(flags, failure)
            }
            _ => report::bomb(flags, finding, kind),
        });
        note(&format!("INFO: wayfuzz found {}", StoredFinding::unsaved(finding).headline()));
        if let Some(growth) = growth {
            note(&format!("INFO: the artifact is {}, at {} bytes", growth.pattern, input.len()));
        }
        if let Some(waited) = expansion.as_ref().and_then(|expansion| expansion.given_up_after) {
            note(&format!(
                "INFO: it was stopped after {} s; its growth says that it would pass -timeout",
                waited.as_secs()
            ));
        }
        artifact::save(flags, kind, input)
    }

    /// Reports the death of the harness's mutator or crossover. The artifact is the input that it was given.
    pub fn on_mutator_failure(&mut self, MutatorFailure { failure, request }: &MutatorFailure) -> Result<()> {
        let flags = &self.call.flags;
        if self.exit_code.is_some() {
            return Ok(());
        }
        self.show_held_output(&request.parent);
        self.exit_code = Some(report::failure_of(flags, failure));
        note(
            "INFO: the custom mutator or crossover has failed on the artifact; a replay runs only the harness",
        );
        if request.crossovers > 0 {
            let path = artifact::save_beside(flags, "crossover-with", &request.donor)?;
            note(&format!("INFO: the crossover's second input is in {path}"));
        }
        artifact::save(flags, Kind::of(failure), &request.parent)
    }

    /// Prints what the target printed as an input failed, if that was held back.
    fn show_held_output(&self, input: &[u8]) {
        if let Some(printed) = self.held_output.as_ref().and_then(|held| held.of(input)) {
            note("INFO: log from the inner process:");
            let _ = std::io::stderr().write_all(&printed);
        }
    }

    /// If `-close_fd_mask` has silenced a sanitizer with the target, runs the input again to show the report.
    fn show_silenced_report(&self, search: &Search, failure: &Failure, input: &[u8]) -> Result<()> {
        if !self.call.target.shows_errors && report::is_a_sanitizers(failure) {
            let mut executor = search.launcher().executor_with(Output::Show, Stop::ignoring_interrupts())?;
            executor.run_one(input, Detail::Moves)?;
        }
        Ok(())
    }
}

fn runs_per_second(snapshot: &Snapshot) -> f64 {
    snapshot.runs as f64 / snapshot.elapsed.as_secs_f64()
}

fn print_final_stats(search: &Search, now: &Snapshot) {
    let figures = [
        ("number_of_executed_units", now.runs),
        ("average_exec_per_sec", runs_per_second(now) as u64),
        ("new_units_added", search.loaded().map_or(0, |loaded| now.admitted - loaded.admitted)),
        ("slowest_unit_time_sec", search.slowest_time().as_secs()),
        ("peak_rss_mb", now.resident_mb),
    ];
    figures.iter().for_each(|(name, value)| note(&format!("stat::{name}: {value}")));
}
