//! What a worker does with a batch's reports: it offers inputs to the corpus, and failures to triage.

use super::corpus::{Candidate, Gain, Turn};
use super::schedule::Cost;
use super::worker::{COUNTED_TRACE, Worker};
use crate::keys::{Keys, Write};
use crate::target::{Batch, Outcome};
use anyhow::Result;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use wayfuzz_domains::COVERAGE;
use wayfuzz_protocol::channel::{MATCHED, REJECTED};
use wayfuzz_protocol::message::Detail;

impl Worker<'_> {
    /// Returns the time that other lanes were charged.
    pub(super) fn judge(&mut self, batch: &Batch, outcome: &Outcome, turn: Option<&Turn>) -> Result<Cost> {
        let search = self.search;
        let usable = outcome.ran - usize::from(search.is_dead_end(outcome));
        let (mut charged, mut successor) = (0.0, None::<&[u8]>);
        for reports in outcome
            .reports
            .chunk_by(|a, b| a.input == b.input)
            .filter(|reports| (reports[0].input as usize) < usable)
        {
            let input = batch.input(reports[0].input as usize);
            if reports[0].key == MATCHED {
                let is_better = |best: &[u8]| {
                    input.len() < best.len()
                        || (input.len() == best.len() && turn.is_some_and(|turn| *best == *turn.parent))
                };
                successor = successor.filter(|best| !is_better(best)).or(Some(input));
                if reports.len() == 1 {
                    continue;
                }
            }
            let (moves, sponsor) = {
                let (mut corpus, keys) = (search.corpus.lock().unwrap(), search.keys.lock().unwrap());
                let moves = keys.writes(reports);
                let sponsor = corpus.sponsor(&moves, &keys);
                (moves, sponsor)
            };
            let Some(lane) = sponsor else { continue };
            let began = Instant::now();
            let untraced = self.is_importing.then(|| self.take_minor_import(input, &moves)).flatten();
            let gain = untraced.map_or_else(|| self.examine(input, &moves, None), Ok)?;
            if self.is_importing && gain != Gain::Nothing {
                search.inbox.taken.fetch_add(1, Relaxed);
            }
            search.counts.last_waypoint_s.store(search.seconds() as u64, Relaxed);
            // Any change that lengthens an input raises some count, so for coverage only an edge is a find.
            if let Some(turn) =
                turn.filter(|turn| gain == Gain::Edge || gain == Gain::Record && turn.is_for_goal)
            {
                self.reward(reports[0].input as usize, turn);
            }
            let cost =
                if search.options.repeatable { COUNTED_TRACE } else { began.elapsed().as_nanos() as f64 };
            let mut corpus = search.corpus.lock().unwrap();
            if turn.is_some() {
                corpus.charge_lane(lane, cost);
            }
            if corpus.lanes()[lane].is_coverage {
                (self.barren_runs, self.structures.dry_runs) = (0, 0);
            }
            charged += cost;
        }
        if let Some(input) = successor.filter(|input| turn.is_some_and(|turn| **input != *turn.parent)) {
            self.examine(input, &[], turn)?;
        }
        Ok(charged)
    }

    /// Most imports only take a known edge more often, or bring a comparison closer. Their finder works on those,
    /// so they are kept for what they moved, which saves a trace. `None` for any other input.
    fn take_minor_import(&mut self, input: &[u8], moves: &[Write]) -> Option<Gain> {
        let (mut corpus, mut keys) = (self.search.corpus.lock().unwrap(), self.search.keys.lock().unwrap());
        let lane = |write: &Write| &corpus.lanes()[keys.maps[write.map].domain];
        let is_major = |write: &Write| {
            lane(write).is_goal || lane(write).is_coverage && keys.aggregate(write.key, write.map) == 0
        };
        if corpus.chase.is_some() || moves.iter().any(is_major) {
            return None;
        }
        let (writes, moves): (Vec<_>, Vec<_>) = moves.iter().partition(|write| lane(write).is_coverage);
        let cost = self.last_traced_cost?;
        let candidate =
            Candidate { input, moves: &moves, writes: &writes, cost, succeeds: None, is_foreign: true };
        Some(corpus.admit(&candidate, &mut keys))
    }

    /// Runs the input again for all that it writes, and offers it to the corpus.
    fn examine(&mut self, input: &[u8], moves: &[Write], succeeds: Option<&Turn>) -> Result<Gain> {
        let began = Instant::now();
        let trace = self.executor.run_one(input, Detail::Writes)?;
        let took = began.elapsed().as_nanos() as f64;
        if let Some(failure) = &trace.failure {
            self.triage(failure, input)?;
        }
        if self.search.is_dead_end(&trace) || trace.reports.iter().any(|report| report.key == REJECTED) {
            return Ok(Gain::Nothing);
        }
        let (mut corpus, mut keys) = (self.search.corpus.lock().unwrap(), self.search.keys.lock().unwrap());
        let writes = keys.writes(&trace.reports);
        // A trace costs far more than a run, so this only bounds the first turn.
        let cost =
            if self.search.options.repeatable { counted_cost(input, &writes, &keys) } else { took / 4.0 };
        self.last_traced_cost = Some(cost);
        corpus
            .chase
            .iter_mut()
            .for_each(|chase| chase.note_arrivals(&writes, &[], &keys, self.search.seconds()));
        let is_foreign = self.is_importing;
        Ok(corpus.admit(&Candidate { input, moves, writes: &writes, cost, succeeds, is_foreign }, &mut keys))
    }
}

/// Roughly the nanoseconds of a run, from the edges that it took.
fn counted_cost(input: &[u8], writes: &[Write], keys: &Keys) -> Cost {
    let edges =
        writes.iter().filter(|write| keys.maps[write.map].spec.domain == COVERAGE).map(|write| write.value);
    200.0 + input.len() as f64 + 2.0 * edges.sum::<u64>() as f64
}
