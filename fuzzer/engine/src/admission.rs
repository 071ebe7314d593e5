//! Offers the inputs that moved a key to the corpus. Each is first calibrated: run again, for all that it writes.

use crate::clock::{COUNTED_CALL, COUNTED_EDGE, COUNTED_RUN, INTERPRETED_FACTOR};
use crate::context::Context;
use crate::evaluation::Evaluation;
use crate::notice::Notice;
use anyhow::Result;
use rustc_hash::FxHashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use wayfuzz_core::corpus::{Candidate, Gain, Parent};
use wayfuzz_core::keys::{Keys, Write};
use wayfuzz_core::roles::DomainRole;
use wayfuzz_core::schedule::Cost;
use wayfuzz_core::turn::Turn;
use wayfuzz_exec::{Batch, Outcome, RunOptions};
use wayfuzz_protocol::channel::{MATCHED_PARENT, REJECTED};
use wayfuzz_protocol::message::Detail;

/// A calibration takes at least this many times as long as a run in a batch. The estimate only bounds a
/// waypoint's first turn, after which its runs have been timed.
const RUNS_PER_CALIBRATION: f64 = 4.0;

impl Context {
    /// Admits the waypoints among the inputs of one call of the executor, which come after `evaluation.runs` others.
    pub(crate) fn admit_waypoints(
        &mut self,
        batch: &Batch,
        outcome: &Outcome,
        turn: Option<&Turn>,
        is_imported: bool,
        evaluation: &mut Evaluation,
    ) -> Result<()> {
        let usable = outcome.ran - usize::from(self.cannot_be_kept(outcome));
        let mut replacement: Option<&[u8]> = None;
        for reports in outcome.reports.chunk_by(|a, b| a.input == b.input) {
            let index = reports[0].input as usize;
            if index >= usable {
                continue;
            }
            if reports[0].key == MATCHED_PARENT && batch.base().is_none() {
                let input = batch.input(index);
                // The shortest replaces the parent. Of equals, one that differs from the parent does.
                let is_parent = |other: &[u8]| turn.is_some_and(|turn| *other == *turn.parent);
                if replacement.is_none_or(|best| {
                    input.len() < best.len() || input.len() == best.len() && is_parent(best)
                }) {
                    replacement = Some(input);
                }
                if reports.len() == 1 {
                    continue;
                }
            }
            let (moves, lane) = {
                let (mut corpus, mut keys) = self.shared.lock_corpus();
                let moves = keys.writes(reports);
                let length = batch.base().map_or(batch.input(index).len(), |input| input.len());
                if turn.is_some() && corpus.passes_over_large(length, &moves, &mut keys) {
                    continue;
                }
                let lane = corpus.lane_to_charge(&moves, &keys);
                (moves, lane)
            };
            let Some(lane) = lane else { continue };
            let began = Instant::now();
            let input = &batch.whole_input(index);
            let uncalibrated = if is_imported { self.admit_minor_import(input, &moves) } else { None };
            let gain = match uncalibrated {
                Some(gain) => gain,
                None => self.calibrate_and_admit(input, &moves, None, is_imported)?,
            };
            if gain != Gain::Nothing {
                evaluation.gains.push((evaluation.runs + index, gain));
            }
            let cost =
                if self.options().is_repeatable { COUNTED_CALL } else { began.elapsed().as_nanos() as Cost };
            evaluation.calibration_cost += cost;
            self.charge_calibration(lane, if turn.is_some() { cost } else { 0.0 });
        }
        if let (Some(input), Some(turn)) = (replacement, turn)
            && *input != *turn.parent
        {
            self.calibrate_and_admit(input, &[], Some(turn), false)?;
        }
        Ok(())
    }

    /// Removes the reports of the inputs that took no new edge.
    pub(crate) fn forget_moves_without_new_edge(&self, outcome: &mut Outcome) {
        let keys = self.shared.launcher.keys().lock();
        let by_input = outcome.reports.chunk_by(|a, b| a.input == b.input);
        let kept =
            by_input.filter(|reports| keys.writes(reports).iter().any(|write| keys.is_new_edge(write)));
        outcome.reports = kept.flatten().copied().collect();
    }

    fn charge_calibration(&mut self, lane: usize, cost: Cost) {
        self.shared.counts.last_waypoint_s.store(self.seconds() as u64, Relaxed);
        let mut corpus = self.shared.corpus.lock().unwrap();
        corpus.charge_lane(lane, cost);
        self.coverage_finds += u64::from(corpus.lanes()[lane].role == DomainRole::Coverage);
    }

    /// Whether the last input of a call failed in a way that keeps it out of the corpus.
    fn cannot_be_kept(&self, outcome: &Outcome) -> bool {
        let failure = outcome.failure.as_ref();
        failure.is_some_and(|failure| failure.cuts_run_short() || !self.options().keeps_failing_inputs)
    }

    /// Admits an import without calibration, if it only takes a known edge more often or brings a comparison closer.
    /// Most do, and the fuzzer that found them works on them. Returns `None` for any other input.
    fn admit_minor_import(&mut self, input: &[u8], moves: &[Write]) -> Option<Gain> {
        let (mut corpus, mut keys) = self.shared.lock_corpus();
        let is_coverage = |write: &Write| keys.maps[write.map].role == DomainRole::Coverage;
        if self.notices.follows_writes || moves.iter().any(|write| keys.is_major_move(write)) {
            return None;
        }
        let (writes, moves): (Vec<_>, Vec<_>) = moves.iter().partition(|write| is_coverage(write));
        let cost_per_run = self.last_calibrated_cost?;
        let candidate = Candidate {
            input,
            moves: &moves,
            writes: &writes,
            cost_per_run,
            replaces: None,
            is_imported: true,
        };
        Some(corpus.admit(&candidate, &mut keys))
    }

    /// Runs an input for all that it writes, and returns how long that took too.
    fn calibrate(&mut self, input: &[u8]) -> Result<(Outcome, Cost)> {
        let began = Instant::now();
        let outcome = self.run(&mut Batch::of(input), &mut RunOptions::reporting(Detail::Writes))?;
        let took = began.elapsed().as_nanos() as Cost;
        if let Some(failure) = &outcome.failure {
            self.triage(failure, input)?;
        }
        Ok((outcome, took))
    }

    /// Whether a calibration took every edge among some moves.
    fn repeats_edges(&self, moves: &[Write], calibration: &Outcome) -> bool {
        let keys = self.shared.launcher.keys().lock();
        let taken = FxHashSet::from_iter(calibration.reports.iter().map(|report| report.key));
        moves
            .iter()
            .all(|write| keys.maps[write.map].role != DomainRole::Coverage || taken.contains(&write.key))
    }

    fn calibrate_and_admit(
        &mut self,
        input: &[u8],
        moves: &[Write],
        replaces: Option<&Turn>,
        is_imported: bool,
    ) -> Result<Gain> {
        let (mut outcome, mut took) = self.calibrate(input)?;
        let mut moves = moves;
        if outcome.follows_a_crash {
            // In a damaged process, the input could be kept for an edge that it does not take, or lose one that it does.
            let has_new_edge =
                moves.iter().any(|write| self.shared.launcher.keys().lock().is_new_edge(write));
            let did_repeat = self.repeats_edges(moves, &outcome);
            if has_new_edge || !did_repeat {
                self.executor.restart()?;
                (outcome, took) = self.calibrate(input)?;
                if self.repeats_edges(moves, &outcome) != did_repeat {
                    self.shortcuts.count_false_alarm();
                    moves = &[];
                }
            }
        }
        if self.cannot_be_kept(&outcome) || outcome.reports.iter().any(|report| report.key == REJECTED) {
            return Ok(Gain::Nothing);
        }
        let (mut corpus, mut keys) = self.shared.lock_corpus();
        let writes = keys.writes(&outcome.reports);
        let cost_per_run = if self.shared.options.is_repeatable {
            counted_cost(input, &writes, &keys)
        } else {
            (took / RUNS_PER_CALIBRATION).max(1.0)
        };
        self.last_calibrated_cost = Some(cost_per_run);
        let candidate = Candidate { input, moves, writes: &writes, cost_per_run, replaces, is_imported };
        let gain = corpus.admit(&candidate, &mut keys);
        if self.notices.follows_writes {
            let parent = Parent { input: input.into(), cost_per_run };
            self.notices.list.push(Notice::Calibrated { parent, writes });
        }
        Ok(gain)
    }
}

/// Estimates the cost of a run from the edges that it took.
fn counted_cost(input: &[u8], writes: &[Write], keys: &Keys) -> Cost {
    let edges = writes.iter().filter(|write| keys.maps[write.map].role == DomainRole::Coverage);
    let cost =
        COUNTED_RUN + input.len() as f64 + COUNTED_EDGE * edges.map(|write| write.value).sum::<u64>() as f64;
    if keys.has_python() { INTERPRETED_FACTOR * cost } else { cost }
}
