//! One worker's loop: it runs the seeds, and then gives each turn to a stage or to mutation.

use crate::clock::COUNTED_FAILURE;
use crate::context::Context;
use crate::evaluation::{EvaluateOptions, Evaluation, Purpose};
use crate::notice::Notice;
use crate::shared::Shared;
use crate::stage::{Mutants, Stage, Waypoint};
use crate::state_drift_check::StateDriftCheck;
use anyhow::{Result, ensure};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use wayfuzz_core::corpus::Corpus;
use wayfuzz_core::records::EntryId;
use wayfuzz_core::roles::DomainRole;
use wayfuzz_core::schedule::{Cost, Demand, Lane, SHORTEST_TURN, StageSchedule, StageTurn};
use wayfuzz_core::technique::Technique;
use wayfuzz_core::turn::Turn;
use wayfuzz_exec::{Batch, RunOptions};
use wayfuzz_protocol::channel::MAX_INPUT;
use wayfuzz_protocol::message::Detail;

/// How long a worker waits before it asks again for runs that others have reserved.
const WAIT_FOR_RUNS: Duration = Duration::from_millis(1);
/// In a target that allows one process at a time, a stint lasts at least this long, and as long as so many restarts.
const STINT: Cost = 100e6;
const RESTARTS_PER_STINT: f64 = 20.0;
/// A turn of a program with no source, or of a server, has so many runs if that takes no longer than the last
/// number. Each run is forked, so a turn of the usual length would use next to nothing of its parent's operand log.
const PROBED_RUNS: usize = 32;
const SERVER_RUNS: usize = 16;
const LONGEST_FORKED_TURN: Cost = 50e6;
/// What a parent is charged for a mutant that hangs, beyond its time. Such a parent would spend all its turns on hangs.
const HANG_PENALTY: Cost = 50e6;

/// One thread of a search, with its own executor and its own instance of each stage.
pub struct Worker {
    number: usize,
    context: Context,
    stages: Vec<Box<dyn Stage>>,
    /// Whether each stage has ever traced an input.
    traces: Vec<bool>,
    mutants: Mutants,
    state_drift_check: StateDriftCheck,
    /// The stages have been told of the corpus's entries before this one.
    told_up_to: EntryId,
}

impl Worker {
    pub fn new(shared: Arc<Shared>, number: usize, stages: Vec<Box<dyn Stage>>) -> Result<Worker> {
        let mut context = Context::new(shared, number)?;
        let lanes: Vec<_> = stages.iter().map(|stage| stage.lane(&context)).collect();
        ensure!(
            lanes.iter().all(Lane::is_valid),
            "a stage's lane is out of range: give it a finite share of 0 or more, and a finite head start"
        );
        context.schedule = StageSchedule::new(lanes);
        context.notices.follows_writes = stages.iter().any(|stage| stage.follows_writes());
        Ok(Worker {
            number,
            context,
            traces: vec![false; stages.len()],
            stages,
            mutants: Mutants::default(),
            state_drift_check: StateDriftCheck::default(),
            told_up_to: 0,
        })
    }

    /// Works until the search is stopped or its runs are used up.
    pub fn run(mut self) -> Result<()> {
        let earlier_findings = self.earlier_findings();
        self.run_seeds()?;
        self.context.notices.list.extend(earlier_findings);
        self.tell_stages();
        let mut demands = Vec::new();
        while !self.is_done() {
            demands.clear();
            demands.extend(self.stages.iter().map(|stage| demand_of(stage.as_ref(), &self.context)));
            if self.context.launcher().start_up().is_exclusive() {
                self.context.schedule.set_shortest_stint(self.shortest_stint());
            }
            if let Some(turn) = self.context.schedule.next(&demands) {
                self.take_stage_turn(turn)?;
                if self.context.was_refused_runs && self.context.shared.has_done_all_runs() {
                    break;
                }
            } else if let Some(cost) = self.take_mutation_turn(demands.contains(&Demand::Share))? {
                let following_part = self.context.read_corpus(Corpus::following_part);
                self.context.schedule.charge_mutation(cost, &demands, following_part);
                self.context.deferred_replays.credit(cost, following_part);
            } else {
                break;
            }
            self.context.replay_due()?;
            self.tell_stages();
        }
        self.context.finish_replays()?;
        self.tell_stages();
        if self.context.options().lets_target_exit && !self.context.executor.finish() {
            self.context.shared.counts.failed_exits.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    /// The notices of what earlier sessions found. They are for the first worker, which alone is sure to go on.
    fn earlier_findings(&self) -> Vec<Notice> {
        let findings = self.context.shared.findings.lock().unwrap();
        let earlier = findings.list.iter().filter(|finding| self.number == 0 && !finding.inputs.is_empty());
        earlier.map(|finding| Notice::EarlierFinding(finding.clone().into())).collect()
    }

    /// Whether the search has been stopped, or has to leave the target to the first worker.
    fn is_done(&self) -> bool {
        self.context.is_stopped() || (self.number > 0 && self.context.launcher().start_up().is_exclusive())
    }

    /// How long mutation or a stage goes on before the other gets a turn, if each change takes a new process.
    fn shortest_stint(&self) -> Cost {
        let restarts = self.context.launcher().restarts();
        let restart = restarts.time().as_nanos() as Cost / restarts.count().max(1) as Cost;
        if self.context.options().is_repeatable { STINT } else { STINT.max(RESTARTS_PER_STINT * restart) }
    }

    fn run_seeds(&mut self) -> Result<()> {
        let shared = self.context.shared.clone();
        let max_len = shared.options.max_len;
        if self.number == 0 && shared.options.runs_empty_input {
            self.run_one(&[], Purpose::Seeds, Detail::Moves)?;
        }
        while !self.is_done() {
            let Some(seed) = shared.seeds.lock().unwrap().pop() else { break };
            let is_run_whole = shared.options.runs_long_seeds_whole && seed.length <= MAX_INPUT as u64;
            let Some(input) = (seed.read)(if is_run_whole { MAX_INPUT } else { max_len }) else {
                shared.counts.unread_seeds.fetch_add(1, Relaxed);
                continue;
            };
            self.context.notices.seed = seed.name;
            self.context.notices.list.push(Notice::Seed(input.clone()));
            // Only the whole of a long seed can show that it fails.
            if input.len() > max_len {
                self.run_one(&input, Purpose::Rerun, Detail::Writes)?;
                if let Some(sanitized) = &mut self.context.sanitized {
                    sanitized.check(
                        [&input].iter(),
                        self.context.timeout.current(),
                        &mut self.context.notices,
                    )?;
                }
            }
            let evaluation =
                self.run_one(&input[..input.len().min(max_len)], Purpose::Seeds, Detail::Moves)?;
            let has_failed = evaluation.failures.iter().any(|(_, failure)| failure.cuts_run_short());
            if !has_failed && self.is_blind() {
                shared.corpus.lock().unwrap().keep(&input[..input.len().min(max_len)], SHORTEST_TURN);
            }
            shared.counts.seeds.fetch_add(1, Relaxed);
            shared.counts.failed_seeds.fetch_add(has_failed.into(), Relaxed);
        }
        self.context.notices.seed = None;
        if !self.is_done() {
            shared.loaded.get_or_init(|| shared.snapshot());
        }
        self.tell_stages();
        Ok(())
    }

    /// Whether the target has no source and no probes for coverage, so that its seeds are all that there is to mutate.
    fn is_blind(&self) -> bool {
        let launcher = self.context.launcher();
        launcher
            .probing()
            .is_some_and(|it| it.blind_because.is_some() || launcher.keys().lock().selection.no_coverage)
    }

    fn run_one(&mut self, input: &[u8], purpose: Purpose, detail: Detail) -> Result<Evaluation> {
        let options = EvaluateOptions::new(purpose, RunOptions::reporting(detail));
        let evaluation = self.context.evaluate(&mut Batch::of(input), options)?;
        self.tell_stages();
        Ok(evaluation)
    }

    /// Tells the stages of the waypoints and the notices that have come since the last call.
    fn tell_stages(&mut self) {
        for notice in std::mem::take(&mut self.context.notices.list) {
            self.stages.iter_mut().for_each(|stage| stage.on_notice(&notice, &mut self.context));
        }
        let (waypoints, admitted) =
            self.context.read_corpus(|corpus| (corpus.admitted_since(self.told_up_to), corpus.admitted()));
        self.told_up_to = admitted;
        for (input, has_new_edge) in waypoints {
            let waypoint = Waypoint { input, has_new_edge };
            self.stages.iter_mut().for_each(|stage| stage.on_waypoint(&waypoint));
        }
    }

    fn take_stage_turn(&mut self, turn: StageTurn) -> Result<()> {
        let began = self.context.clock();
        self.context.task = turn.task;
        (self.context.has_traced, self.context.edge_finds) = (false, 0);
        self.stages[turn.stage].take_turn(&mut self.context)?;
        let cost = self.context.clock() - began;
        self.context.schedule.charge_stage(turn, cost);
        self.traces[turn.stage] |= self.context.has_traced;
        if self.traces[turn.stage] {
            self.context.charge_data_flow(cost);
        }
        Ok(())
    }

    /// Mutates the scheduler's next parent, and runs the mutants. Returns the cost, or `None` once the runs are used up.
    /// `is_stage_waiting` says whether some stage has work for a turn of its own.
    fn take_mutation_turn(&mut self, is_stage_waiting: bool) -> Result<Option<Cost>> {
        let began = self.context.clock();
        let turn = self.begin_turn();
        let runs = self.context.shared.claim_runs(turn.runs);
        if runs == 0 {
            self.cancel_turn(&turn);
            if self.context.shared.has_done_all_runs() {
                return Ok(None);
            }
            // Other workers have reserved the last runs, and may yet leave some of them.
            std::thread::sleep(WAIT_FOR_RUNS);
            return Ok(Some(0.0));
        }
        self.state_drift_check.before_turn(&turn, &mut self.context)?;
        self.gather_mutants(&turn, runs)?;
        if self.mutants.batch.is_empty() {
            if is_stage_waiting {
                self.cancel_turn(&turn);
                return Ok(Some(SHORTEST_TURN));
            }
            // No stage has anything to run, and a search with a limit on its runs must still come to an end.
            self.mutants.batch.push(&turn.parent);
        }
        if self.context.options().only_ascii {
            self.mutants.batch.make_printable();
        }
        let mutated = self.context.clock();
        let options = EvaluateOptions::new(Purpose::Mutants, self.run_options(&turn));
        let evaluation = self.context.evaluate_for(Some(&turn), &mut self.mutants.batch, options)?;
        self.context.shared.release_runs(turn.runs - evaluation.runs);

        let mut cost = turn.cost_per_run * runs as f64 + COUNTED_FAILURE * evaluation.failures.len() as f64;
        let mut cost_per_run = None;
        if !self.context.options().is_repeatable {
            let running = (self.context.clock() - mutated - evaluation.calibration_cost).max(1.0);
            cost = mutated - began + running;
            cost_per_run = Some(running / evaluation.runs.max(1) as f64);
        }
        let has_hung = evaluation.failures.iter().any(|(_, failure)| failure.is_hang());
        let penalty = if has_hung && self.context.timeout.is_shortened() { HANG_PENALTY } else { 0.0 };
        self.context.shared.corpus.lock().unwrap().end_turn(&turn, cost + penalty, cost_per_run);
        self.stages.iter_mut().for_each(|stage| stage.end_turn(&turn, &evaluation, cost, &mut self.context));
        Ok(Some(cost))
    }

    fn begin_turn(&mut self) -> Turn {
        let least_runs = match (self.context.target_info().transport, self.context.launcher().probing()) {
            (_, Some(_)) => PROBED_RUNS,
            (Some(_), _) => SERVER_RUNS,
            _ => 0,
        };
        let (mut corpus, keys) = self.context.shared.lock_corpus();
        let random = &mut self.context.random;
        let mut turn = corpus.plan_turn(&keys, random);
        self.stages.iter_mut().for_each(|stage| stage.choose_parent(&mut turn, &mut corpus, &keys, random));
        turn.runs = turn.runs.max(least_runs.min((LONGEST_FORKED_TURN / turn.cost_per_run) as usize));
        corpus.begin_turn(&turn);
        turn
    }

    /// Ends a turn in which nothing ran, and gives back what was reserved for it.
    fn cancel_turn(&mut self, turn: &Turn) {
        self.context.shared.release_runs(turn.runs);
        self.context.shared.corpus.lock().unwrap().end_turn(turn, 0.0, None);
        let nothing = Evaluation::default();
        self.stages.iter_mut().for_each(|stage| stage.end_turn(turn, &nothing, 0.0, &mut self.context));
    }

    fn gather_mutants(&mut self, turn: &Turn, runs: usize) -> Result<()> {
        self.mutants.reset(runs, self.context.max_len());
        for stage in &mut self.stages {
            stage.mutate(turn, &mut self.mutants, &mut self.context)?;
            if self.mutants.is_complete {
                break;
            }
        }
        self.stages.iter_mut().try_for_each(|stage| stage.review(turn, &mut self.mutants, &mut self.context))
    }

    fn run_options(&mut self, turn: &Turn) -> RunOptions {
        if let Some(options) = self.mutants.run_options.take() {
            return options;
        }
        let mut options = RunOptions::default();
        // Comparisons in loops take most of the hooks' time, and coverage does not need them.
        let role = self.context.read_corpus(|corpus| turn.lane.map(|lane| corpus.lanes()[lane].role));
        options.skips_busy_sites = role == Some(DomainRole::Coverage) && Technique::BusySites.is_used();
        if !turn.records.is_empty() && Technique::Trimming.is_used() {
            options.parent_records = turn.records.clone();
            // A goal also moves among inputs that are as good and as long, which is how it crosses a plateau.
            options.shorter_than = turn.parent.len() + usize::from(turn.is_for_goal);
        }
        self.stages.iter_mut().for_each(|stage| stage.set_run_options(turn, &mut options, &mut self.context));
        options
    }
}

fn demand_of(stage: &dyn Stage, context: &Context) -> Demand {
    if stage.is_urgent(context) {
        Demand::Urgent
    } else if stage.has_work(context) {
        Demand::Share
    } else {
        Demand::Idle
    }
}
