//! The only way in which a stage runs inputs.

use crate::clock::{COUNTED_CALL, COUNTED_FAILURE, COUNTED_RUN};
use crate::context::Context;
use crate::evaluation::{EvaluateOptions, Evaluation, Purpose};
use anyhow::{Context as _, Result, ensure};
use wayfuzz_core::corpus::Gain;
use wayfuzz_core::roles::Counter;
use wayfuzz_core::turn::Turn;
use wayfuzz_exec::{Batch, Failure, Outcome, RunOptions};
use wayfuzz_protocol::channel::{IntegerOperands, Report};
use wayfuzz_protocol::message::Detail;

/// The rest of a turn's mutants are dropped after this many failures, each of which takes a new process.
const MOST_FAILURES_IN_A_TURN: usize = 8;

impl Context {
    /// Runs a batch of inputs, and does all that follows from it: counts the runs, adds the inputs that move a key
    /// to the corpus, and triages each failure. It goes on after a failure, so a stage has nothing to check.
    /// An input that is longer than [`Context::max_len`] is cut first.
    pub fn evaluate(&mut self, batch: &mut Batch, options: EvaluateOptions) -> Result<Evaluation> {
        self.evaluate_for(None, batch, options)
    }

    /// `turn` is set for the mutants of a turn.
    pub(crate) fn evaluate_for(
        &mut self,
        turn: Option<&Turn>,
        batch: &mut Batch,
        options: EvaluateOptions,
    ) -> Result<Evaluation> {
        let EvaluateOptions { purpose, run: mut options, keeps_only_new_edges, amplification, watched_map } =
            options;
        if purpose == Purpose::Explore {
            batch.cut_inputs_to(self.max_len());
        }
        if purpose == Purpose::Sequence {
            self.notices.amplification = amplification;
            let evaluation = self.evaluate_sequence(batch);
            self.notices.amplification = None;
            return evaluation;
        }
        if purpose == Purpose::Interrupt {
            return self.evaluate_interrupted(batch, options);
        }
        let wanted = batch.len();
        let is_limited = matches!(purpose, Purpose::Explore | Purpose::Experiment { .. });
        let allowed = if is_limited { self.shared.claim_runs(wanted) } else { wanted };
        self.was_refused_runs |= purpose == Purpose::Explore && allowed < wanted;
        self.allow_shortcuts(&mut options, purpose);
        options.reports_paths = self.sanitized.is_some() && purpose.is_search();
        let mut evaluation = Evaluation::default();
        let mut rest = Batch::default();
        let is_taken_as_it_is = batch.base().is_none() || self.executor.takes_deltas();
        // A generator's batch shrinks to the inputs that ran.
        while evaluation.runs < allowed.min(batch.len()) && !self.is_stopped() {
            let part =
                if evaluation.runs == 0 && allowed == wanted && is_taken_as_it_is && batch.fits_one_call() {
                    &mut *batch
                } else {
                    rest.refill_from(batch, evaluation.runs..allowed, is_taken_as_it_is);
                    &mut rest
                };
            let (began, had_full_timeout) = (self.clock(), !self.timeout.is_shortened());
            let mut outcome = match purpose {
                Purpose::Measure { restarts } => self.measure(part, &options, restarts, &mut evaluation)?,
                _ => self.run(part, &mut options)?,
            };
            if let Some((domain, map)) = &watched_map {
                evaluation.values.extend(self.values_of(&outcome, domain, map)?);
            }
            if keeps_only_new_edges {
                self.forget_moves_without_new_edge(&mut outcome);
            }
            let goes_on = goes_on_after(&outcome, purpose, evaluation.failures.len());
            self.take_outcome(outcome, part, purpose, turn, &options, &mut evaluation)?;
            if had_full_timeout && self.timeout.is_shortened() {
                // The first hang takes seconds. The stage or domain that chanced on it would get no turn for a minute.
                self.deferred_replays.charge(self.clock() - began);
                self.refund_since(began);
            }
            if !goes_on {
                break;
            }
        }
        match purpose {
            _ if is_limited => self.shared.release_runs(wanted - evaluation.runs),
            Purpose::Seeds | Purpose::Import => _ = self.shared.claim_runs(evaluation.runs),
            _ => {}
        }
        match purpose {
            Purpose::Experiment { is_charged: true } => {
                self.schedule.charge_experiment(evaluation.runs as u64)
            }
            Purpose::Explore => {
                self.clock.count(counted_cost(batch, &evaluation));
                self.edge_finds +=
                    evaluation.gains.iter().filter(|(_, gain)| *gain == Gain::Edge).count() as u64;
            }
            _ => {}
        }
        Ok(evaluation)
    }

    /// What each run of one call wrote to a map.
    fn values_of(&self, outcome: &Outcome, domain: &str, map: &str) -> Result<Vec<Vec<(u32, u64)>>> {
        let keys = self.shared.launcher.keys().lock();
        let map = keys.maps.iter().position(|it| it.spec.domain == domain && it.spec.name == map).with_context(|| {
            format!("the target has no map {map:?} in a domain {domain:?}: add that domain to WAYPOINTS, and build it again")
        })?;
        let mut values = vec![Vec::new(); outcome.ran];
        for reports in outcome.reports.chunk_by(|a, b| a.input == b.input) {
            let writes = keys.writes(reports).into_iter().filter(|write| write.map == map);
            values[reports[0].input as usize].extend(writes.map(|write| (write.key, write.value)));
        }
        Ok(values)
    }

    fn allow_shortcuts(&mut self, options: &mut RunOptions, purpose: Purpose) {
        let is_operand_log = purpose == Purpose::Rerun && options.detail == Detail::Operands;
        // The depth of the stack must be the same for a mutant as in its calibration.
        if (purpose.is_search() || is_operand_log)
            && !self.shared.launcher.keys().lock().counts(Counter::Stack)
        {
            self.shortcuts.allow_real_stack(options);
        }
        // The crashes of a plain build often come from a damaged heap.
        if purpose.is_search() && self.sanitized.is_none() {
            self.shortcuts.allow_survival(options);
        }
    }

    /// Makes one call of the worker's executor.
    pub(crate) fn run(&mut self, batch: &mut Batch, options: &mut RunOptions) -> Result<Outcome> {
        options.timeout = Some(self.timeout.current());
        options.skips_overtime = !self.timeout.is_shortened();
        let outcome = self.executor.run(batch, options)?;
        let outcome = self.check_outcome(outcome, batch)?;
        let outcome =
            self.shortcuts.confirm(outcome, batch, options, self.executor.as_mut(), self.shared.triage())?;
        if outcome.needs_restart {
            self.executor.restart()?;
        }
        Ok(outcome)
    }

    /// Makes one call of the executor that measures costs.
    fn measure(
        &mut self,
        batch: &mut Batch,
        options: &RunOptions,
        restarts: bool,
        evaluation: &mut Evaluation,
    ) -> Result<Outcome> {
        let launcher = self.shared.cost_launcher.as_ref().context("no domain that is on counts a cost")?;
        let executor = match &mut self.cost_executor {
            Some(executor) => executor,
            none => none.insert(launcher.executor()?),
        };
        if restarts && evaluation.runs == 0 {
            executor.restart()?;
        }
        executor.start()?;
        let outcome = evaluation.time_run(executor.as_mut(), batch, options)?;
        if outcome.needs_restart {
            executor.restart()?;
        }
        self.check_outcome(outcome, batch)
    }

    /// Refuses the outcome of an executor that breaks its contract, which would otherwise stall or crash the worker.
    fn check_outcome(&self, outcome: Outcome, batch: &Batch) -> Result<Outcome> {
        ensure!(
            outcome.ran <= batch.len() && (outcome.ran > 0 || self.is_stopped()),
            "the executor says that it ran {} of {} inputs: have it return what `run_each` makes of the batch that it was given",
            outcome.ran,
            batch.len()
        );
        Ok(outcome)
    }

    /// Admits the waypoints of one call, triages its failure, and adds the rest to the evaluation.
    fn take_outcome(
        &mut self,
        mut outcome: Outcome,
        part: &Batch,
        purpose: Purpose,
        turn: Option<&Turn>,
        options: &RunOptions,
        evaluation: &mut Evaluation,
    ) -> Result<()> {
        let first = evaluation.runs;
        if !matches!(purpose, Purpose::Measure { .. }) {
            self.triage_passed_limits(part, &outcome)?;
        }
        if purpose.admits() {
            self.shared.count(&outcome, part, self.timeout.current());
            self.admit_waypoints(part, &outcome, turn, purpose == Purpose::Import, evaluation)?;
            self.run_sanitized(part, &outcome, purpose, evaluation)?;
            for &(index, _) in
                evaluation.gains.iter().filter(|&&(index, gain)| index >= first && gain == Gain::Edge)
            {
                self.leak_checks.check(&part.whole_input(index - first), &self.shared, &mut self.notices)?;
            }
        } else {
            let renumbered = |report: &Report| Report { input: report.input + first as u32, ..*report };
            evaluation.reports.extend(outcome.reports.iter().map(renumbered));
        }
        if options.observed_site.is_some() {
            // Each run gets an element, even if it died before it could leave one.
            outcome.operands.integers.resize(outcome.ran, IntegerOperands::default());
        }
        evaluation.operands.integers.append(&mut outcome.operands.integers);
        evaluation.operands.strings.append(&mut outcome.operands.strings);
        evaluation.marks = outcome.marks;
        evaluation.runs += outcome.ran;
        if let Some(failure) = outcome.failure {
            let input = &part.whole_input(outcome.ran - 1);
            match purpose {
                Purpose::Measure { .. } => self.triage_measured(&failure, input)?,
                _ => self.triage(&failure, input)?,
            }
            evaluation.failures.push((evaluation.runs - 1, failure));
        }
        Ok(())
    }

    /// Triages the inputs of one call that reported a value past a limit. They did not end the batch, and may still
    /// become waypoints. The aggregate then passes the limit too, after which only a worse value is reported.
    fn triage_passed_limits(&mut self, part: &Batch, outcome: &Outcome) -> Result<()> {
        if outcome.reports.is_empty() || !self.shared.launcher.keys().lock().has_limits() {
            return Ok(());
        }
        let finished = outcome.ran - usize::from(outcome.failure.is_some());
        let by_input = outcome.reports.chunk_by(|a, b| a.input == b.input);
        for reports in by_input.filter(|reports| (reports[0].input as usize) < finished) {
            let failure = Failure::past_limit(reports, &self.shared.launcher.keys().lock());
            let Some(failure) = failure else { continue };
            let input = &part.whole_input(reports[0].input as usize);
            if !self.shared.triage().is_known(&failure, input)? {
                // A key that did not move may be further past the limit, and a replay would name that one.
                let again = self.run(&mut Batch::of(input), &mut RunOptions::reporting(Detail::Writes))?;
                self.triage(&again.failure.unwrap_or(failure), input)?;
            }
        }
        Ok(())
    }

    /// Runs the inputs of one call that are worth it in the sanitized builds. All that were given or moved a key are.
    fn run_sanitized(
        &mut self,
        part: &Batch,
        outcome: &Outcome,
        purpose: Purpose,
        evaluation: &Evaluation,
    ) -> Result<()> {
        let Some(sanitized) = &mut self.sanitized else { return Ok(()) };
        let waypoints = evaluation.gains.iter().filter_map(|(index, _)| index.checked_sub(evaluation.runs));
        let given = 0..if purpose.is_search() { 0 } else { outcome.ran };
        let inputs = sanitized.choose(part, outcome, waypoints.chain(given).collect());
        sanitized.check(inputs, self.timeout.current(), &mut self.notices)
    }

    fn evaluate_interrupted(&mut self, batch: &mut Batch, options: RunOptions) -> Result<Evaluation> {
        let measuring = EvaluateOptions::new(Purpose::Measure { restarts: true }, options.clone());
        let evaluation = self.evaluate(batch, measuring)?;
        match &self.shared.cost_launcher {
            Some(launcher) if evaluation.failures.is_empty() && self.is_stopped() => {
                let failure = launcher.replayer()?.run(batch, &options)?.failure;
                Ok(Evaluation { runs: 1, failures: Vec::from_iter(failure.map(|it| (0, it))), ..evaluation })
            }
            _ => Ok(evaluation),
        }
    }

    fn evaluate_sequence(&mut self, batch: &Batch) -> Result<Evaluation> {
        let mut executor = self.shared.launcher.executor()?;
        let failed = executor.run_in_order(&Vec::from_iter(batch.iter()))?;
        let Some((index, failure)) = failed else {
            return Ok(Evaluation { runs: batch.len(), ..Evaluation::default() });
        };
        self.shared.triage().file(&failure, batch.input(index), executor.history(), &mut self.notices)?;
        Ok(Evaluation { runs: index + 1, failures: vec![(index, failure)], ..Evaluation::default() })
    }
}

/// Whether the rest of the batch is still to be run after a call that ended early.
fn goes_on_after(outcome: &Outcome, purpose: Purpose, earlier_failures: usize) -> bool {
    match (purpose, &outcome.failure) {
        // The runner has paused because so much moved, which makes the other mutants stale.
        (Purpose::Mutants, None) => false,
        (Purpose::Mutants, Some(failure)) => {
            !failure.is_hang() && earlier_failures + 1 < MOST_FAILURES_IN_A_TURN
        }
        (Purpose::Experiment { .. }, Some(_)) => false,
        _ => true,
    }
}

/// What a repeatable search charges a stage for a batch.
fn counted_cost(batch: &Batch, evaluation: &Evaluation) -> f64 {
    let runs: f64 = batch.iter().take(evaluation.runs).map(|input| COUNTED_RUN + input.len() as f64).sum();
    COUNTED_CALL + runs + evaluation.calibration_cost + COUNTED_FAILURE * evaluation.failures.len() as f64
}
