//! The lines that libFuzzer prints while it fuzzes, and the artifacts that go with them.

use super::{Call, artifact, report};
use crate::campaign::stats::Stats;
use crate::commands::session::Watcher;
use crate::findings::Finding;
use crate::search::Search;
use crate::target::{Executor, Output};
use crate::text::note;
use anyhow::Result;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wayfuzz_protocol::message::Detail;

pub struct Log<'a> {
    call: &'a Call<'a>,
    /// That of the first finding that ended the search.
    pub exit_code: Option<u8>,
    /// As of the last line. `None` until the seeds have run.
    shown: Option<Stats>,
    announced: usize,
    slowest_saved_s: u64,
}

impl<'a> Log<'a> {
    pub fn new(call: &'a Call<'a>) -> Self {
        Log { call, exit_code: None, shown: None, announced: 0, slowest_saved_s: 0 }
    }

    fn status(&mut self, search: &Search, event: &str, stats: Stats) {
        let features: usize =
            stats.domains.values().flat_map(|domain| &domain.maps).map(|map| map.keys_moved).sum();
        if self.call.flags.is_set("verbosity") {
            note(&format!(
                "#{}\t{event:6} cov: {} ft: {features} corp: {}/{}b lim: {} exec/s: {:.0} rss: {}Mb",
                stats.execs,
                stats.edges().0,
                stats.waypoints,
                stats.waypoint_bytes,
                search.options.max_len,
                stats.execs_per_s,
                search.counts.resident_mb.load(Relaxed)
            ));
        }
        self.shown = Some(stats);
    }

    fn progress(&mut self, search: &Search) {
        if let Some(loaded) = search.loaded.get().filter(|_| self.shown.is_none()) {
            self.status(search, "INITED", loaded.clone());
        }
        let Some(shown) = &self.shown else { return };
        let now = Stats::of(search);
        if now.admitted > shown.admitted {
            let is_smaller = now.waypoints <= shown.waypoints && now.waypoint_bytes < shown.waypoint_bytes;
            self.status(search, if is_smaller { "REDUCE" } else { "NEW" }, now);
        } else if now.execs.checked_ilog2() > shown.execs.checked_ilog2() && now.elapsed_s >= 2.0 {
            self.status(search, "pulse", now);
        }
    }

    fn save_slow_input(&mut self, search: &Search) -> Result<()> {
        let slowest = search.counts.slowest.lock().unwrap();
        let seconds = slowest.0.as_secs();
        if seconds > self.slowest_saved_s && seconds as i64 >= self.call.flags.number("report_slow_units") {
            self.slowest_saved_s = seconds;
            note(&format!("Slowest unit: {seconds} s:"));
            artifact::save_slow(&self.call.flags, &slowest.1)?;
        }
        Ok(())
    }

    fn announce_findings(&mut self, search: &Search) -> Result<()> {
        // Inputs are read under the lock, since a worse one replaces a finding's file.
        let findings = search.findings.lock().unwrap();
        let with_input = |&index: &usize| {
            let finding = &findings.list[index];
            Ok((finding.clone(), std::fs::read(search.campaign.folder().join(&finding.input))?))
        };
        let news: Vec<_> = findings.met[self.announced..].iter().map(with_input).collect::<Result<_>>()?;
        drop(findings);
        self.announced += news.len();
        for (finding, input) in news {
            // The first is the one that callers take, and a second would overwrite it at an exact path.
            if self.exit_code.is_none() || self.call.flags.text("exact_artifact_path").is_none() {
                let code = self.announce(search, &finding, input)?;
                self.exit_code = self.exit_code.or(search
                    .options
                    .stops_at
                    .contains(&finding.plain_kind())
                    .then_some(code));
            }
        }
        Ok(())
    }

    /// Returns the exit code.
    fn announce(&self, search: &Search, finding: &Finding, mut input: Vec<u8>) -> Result<u8> {
        let Call { flags, limits, target, .. } = self.call;
        let code = match (&finding.growth, &finding.failure) {
            (None, Some(failure)) => {
                // A sanitizer's report was silenced with the target.
                if !target.is_heard[1] && report::is_a_sanitizers(failure) {
                    Executor::new(target, *limits, search.keys, &AtomicBool::new(false), Output::Show)?
                        .run_one(&input, Detail::Moves)?;
                }
                report::failure_of(flags, failure)
            }
            _ => report::bomb(flags, finding),
        };
        note(&format!("INFO: wayfuzz found {}", finding.headline()));
        if let Some(growth) = &finding.growth {
            input = artifact::fatal_expansion(growth, limits).unwrap_or(input);
            note(&format!("INFO: the artifact is {}, at {} bytes", growth.pattern, input.len()));
        }
        artifact::save(flags, finding.plain_kind(), &input).map(|()| code)
    }

    fn final_stats(&self, search: &Search, stats: &Stats) {
        let figures = [
            ("number_of_executed_units", stats.execs),
            ("average_exec_per_sec", stats.execs_per_s as u64),
            ("new_units_added", search.loaded.get().map_or(0, |loaded| stats.admitted - loaded.admitted)),
            ("slowest_unit_time_sec", search.counts.slowest.lock().unwrap().0.as_secs()),
            ("peak_rss_mb", search.counts.resident_mb.load(Relaxed)),
        ];
        figures.iter().for_each(|(name, value)| note(&format!("stat::{name}: {value}")));
    }
}

impl Watcher for Log<'_> {
    fn begin(&mut self, search: &Search, _: bool) {
        let edges = Stats::of(search).edges().1;
        note(&format!("INFO: Seed: {}", search.options.seed));
        note(&format!(
            "INFO: Loaded 1 modules   ({edges} inline 8-bit counters): {edges} [0x0, {edges:#x}), "
        ));
        note(&format!("INFO: wayfuzz, with the domains {}", self.call.domains.join(", ")));
        let sizes: Vec<_> = search.seeds.lock().unwrap().iter().map(|seed| seed.bytes).collect();
        let (files, total) = (sizes.len(), sizes.iter().sum::<u64>());
        note(&match sizes.iter().min().zip(sizes.iter().max()) {
            Some((min, max)) => {
                format!("INFO: seed corpus: files: {files} min: {min}b max: {max}b total: {total}b rss: 0Mb")
            }
            None => "INFO: A corpus is not provided, starting from an empty corpus".into(),
        });
    }

    fn update(&mut self, search: &Search) -> Result<()> {
        if self.exit_code.is_none() {
            self.progress(search);
        }
        self.save_slow_input(search)?;
        self.announce_findings(search)
    }

    fn finish(&mut self, search: &Search) -> Result<()> {
        self.update(search)?;
        let stats = Stats::of(search);
        if self.exit_code.is_none() && !super::IS_INTERRUPTED.load(Relaxed) {
            self.status(search, "DONE", stats.clone());
            if self.call.flags.is_set("verbosity") {
                note(&format!("Done {} runs in {} second(s)", stats.execs, stats.elapsed_s as u64));
            }
        }
        if self.exit_code.is_none() && search.counts.failed_exits.load(Relaxed) > 0 {
            note(
                "wayfuzz: the target leaked or failed as it exited; to find the input, replay the corpus's files one by one",
            );
            self.exit_code = Some(self.call.flags.number("error_exitcode") as u8);
        }
        if self.call.flags.is_set("print_final_stats") {
            self.final_stats(search, &stats);
        }
        Ok(())
    }
}
