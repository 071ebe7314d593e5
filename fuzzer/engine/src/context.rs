//! What a stage may see and do.

use crate::adaptive_timeout::AdaptiveTimeout;
use crate::clock::{COUNTED_CALL, COUNTED_NODE, Clock};
use crate::deferred_replays::DeferredReplays;
use crate::evaluation::{EvaluateOptions, Purpose};
use crate::finding::Finding;
use crate::leak_checks::LeakChecks;
use crate::notice::Notices;
use crate::options::Options;
use crate::sanitized::Sanitized;
use crate::search::Search;
use crate::shared::Shared;
use crate::shortcuts::Shortcuts;
use anyhow::Result;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use wayfuzz_core::corpus::Corpus;
use wayfuzz_core::data_flow::DataFlow;
use wayfuzz_core::mutate::{HavocMutator, Mutant, MutationSources, Random};
use wayfuzz_core::schedule::{Cost, StageSchedule};
use wayfuzz_exec::{Batch, Executor, Failure, Launcher, RunOptions};
use wayfuzz_protocol::message::{Detail, MutateRequest, TargetInfo};

/// One worker's part of a search, as its stages see it. Through it they run inputs, with [`Context::evaluate`].
pub struct Context {
    pub(crate) shared: Arc<Shared>,
    pub(crate) executor: Box<dyn Executor>,
    pub(crate) shortcuts: Shortcuts,
    pub(crate) sanitized: Option<Sanitized>,
    pub(crate) leak_checks: LeakChecks,
    /// The executor for `Purpose::Measure`. It is made once it is needed, since it has a process of its own.
    pub(crate) cost_executor: Option<Box<dyn Executor>>,
    pub(crate) random: Random,
    pub(crate) timeout: AdaptiveTimeout,
    pub(crate) deferred_replays: DeferredReplays,
    pub(crate) schedule: StageSchedule,
    pub(crate) clock: Clock,
    pub(crate) notices: Notices,
    /// The task of the stage's lane whose turn it is, or `None` in an urgent turn.
    pub(crate) task: Option<usize>,
    pub(crate) coverage_finds: u64,
    /// Whether the stage whose turn it is has traced an input, and how many of its inputs took a new edge.
    pub(crate) has_traced: bool,
    pub(crate) edge_finds: u64,
    /// Whether the limit on runs has kept some of a stage's new inputs from running.
    pub(crate) was_refused_runs: bool,
    /// It stands in for the cost of an input that is admitted without calibration.
    pub(crate) last_calibrated_cost: Option<Cost>,
    /// The executor for traced runs. Those need more stack, and must not damage the process of ordinary ones.
    trace_executor: Option<Box<dyn Executor>>,
    data_flow_domain: Option<usize>,
    mutator: HavocMutator,
    info: TargetInfo,
    random_seed: u64,
}

impl Context {
    /// Starts the executor of the worker with a number.
    pub(crate) fn new(shared: Arc<Shared>, worker: usize) -> Result<Context> {
        let mut executor = shared.launcher.executor()?;
        executor.start()?;
        let random_seed = shared.options.random_seed.wrapping_add(worker as u64);
        let data_flow_domain = shared.launcher.keys().lock().data_flow_domain();
        Ok(Context {
            trace_executor: None,
            data_flow_domain,
            mutator: HavocMutator::default(),
            info: executor.info(),
            executor,
            shortcuts: Shortcuts::default(),
            sanitized: Sanitized::new(&shared)?,
            leak_checks: LeakChecks::default(),
            cost_executor: None,
            random: Random::new(random_seed),
            random_seed,
            timeout: AdaptiveTimeout::new(shared.launcher.limits().timeout),
            deferred_replays: DeferredReplays::default(),
            schedule: StageSchedule::new([]),
            clock: Clock::new(shared.options.is_repeatable),
            notices: Notices::default(),
            task: None,
            coverage_finds: 0,
            has_traced: false,
            edge_finds: 0,
            was_refused_runs: false,
            last_calibrated_cost: None,
            shared,
        })
    }

    /// The worker's random numbers. A stage that draws only from these keeps a seeded search repeatable.
    pub fn random(&mut self) -> &mut Random {
        &mut self.random
    }

    /// The length of the longest input that a stage should make.
    pub fn max_len(&self) -> usize {
        self.shared.options.max_len
    }

    /// Whether the search has been told to end. A stage with a long turn should then return.
    pub fn is_stopped(&self) -> bool {
        self.shared.is_stopped()
    }

    /// Adds so many of havoc's mutants of an input to a batch. They may quote from the dictionary and from `donors`.
    pub fn havoc(&mut self, parent: &[u8], donors: &[Arc<[u8]>], count: usize, batch: &mut Batch) {
        let tokens = self.read_corpus(|corpus| corpus.tokens.clone());
        let room = (2 * parent.len() + 8).min(self.max_len());
        for _ in 0..count {
            batch.push_with(room, |room| {
                let mut mutant = Mutant::new(room, parent);
                self.mutator.mutate(
                    &mut mutant,
                    &mut self.random,
                    &MutationSources { donors, tokens: &tokens },
                );
                mutant.len()
            });
        }
    }

    /// Tells a repeatable search, which may not look at the clock, how long the stage's own computing is taken to have lasted.
    pub fn count_time(&mut self, time: Duration) {
        self.clock.count(time.as_nanos() as Cost);
    }

    /// Whether a domain with `DSF_DATA_FLOW` is built into the target, and is on.
    pub fn has_data_flow(&self) -> bool {
        self.data_flow_domain.is_some()
    }

    /// Runs an input in the traced copy of the target. That is not counted as a run of the search, and keeps nothing.
    /// The result has no nodes unless [`Context::has_data_flow`], and ends early if the run is long.
    pub fn data_flow(&mut self, input: &[u8]) -> Result<DataFlow> {
        let mut batch = Batch::of(&input[..input.len().min(self.max_len())]);
        let mut options = RunOptions::reporting(Detail::Operands);
        options.traces_data_flow = true;
        let executor = match &mut self.trace_executor {
            Some(executor) => executor,
            none => none.insert(self.shared.launcher.executor()?),
        };
        executor.start()?;
        let outcome = executor.run(&mut batch, &options)?;
        if outcome.needs_restart {
            executor.restart()?;
        }
        self.has_traced = true;
        self.shared.counts.traces.fetch_add(1, Relaxed);
        self.shared.counts.empty_traces.fetch_add((outcome.data_flow.nodes().len() <= 1).into(), Relaxed);
        // The traced copy takes more time and stack, so only an ordinary run can tell whether the input fails.
        if outcome.failure.is_some() {
            self.evaluate(
                &mut batch,
                EvaluateOptions::new(Purpose::Rerun, RunOptions::reporting(Detail::Writes)),
            )?;
        }
        self.clock.count(COUNTED_CALL + COUNTED_NODE * outcome.data_flow.nodes().len() as Cost);
        Ok(outcome.data_flow)
    }

    /// Counts the turn of a stage that traces inputs towards the domain that asks for data flow.
    pub(crate) fn charge_data_flow(&mut self, cost: Cost) {
        if let Some(domain) = self.data_flow_domain {
            self.shared.corpus.lock().unwrap().charge_lane(domain, cost);
            self.shared.counts.solved_inputs.fetch_add(self.edge_finds, Relaxed);
        }
    }
}

/// What only the built-in stages use. None of it is a promise.
#[doc(hidden)]
impl Context {
    pub fn options(&self) -> &Options {
        &self.shared.options
    }

    /// The target's keys and limits.
    pub fn launcher(&self) -> &Launcher {
        &self.shared.launcher
    }

    /// The keys and limits of `Purpose::Measure`, if some domain counts a cost.
    pub fn cost_launcher(&self) -> Option<&Launcher> {
        self.shared.cost_launcher.as_ref()
    }

    pub fn target_info(&self) -> &TargetInfo {
        &self.info
    }

    /// If this is false, the harness counts on inputs that its own mutator made, or that are printable.
    pub fn may_make_any_bytes(&self) -> bool {
        !self.info.has_custom_mutator && !self.shared.options.only_ascii
    }

    /// The seed of `random`, for a stage that wants numbers of its own.
    pub fn random_seed(&self) -> u64 {
        self.random_seed
    }

    /// The seconds into the campaign.
    pub fn seconds(&self) -> f64 {
        self.shared.seconds()
    }

    /// The task of the stage's lane whose turn it is, or `None` in an urgent turn.
    pub fn task(&self) -> Option<usize> {
        self.task
    }

    /// How many inputs this worker has calibrated for the sake of coverage. A change means that it has found something.
    pub fn coverage_finds(&self) -> u64 {
        self.coverage_finds
    }

    /// Whether some input has been seen to change how a process runs later ones.
    pub fn has_state_drift(&self) -> bool {
        self.shared.counts.has_state_drift.load(Relaxed)
    }

    /// Whether the scheduler allows an experiment of so many runs, at this cost each.
    pub fn allows_experiment(&self, runs: usize, cost_per_run: Cost) -> bool {
        let own_runs = self.shared.counts.runs.load(Relaxed) / self.shared.options.workers as u64;
        self.schedule.allows_experiment(runs as u64, own_runs, cost_per_run)
    }

    /// Reads the clock by which the stage is charged.
    pub fn clock(&self) -> Cost {
        self.clock.now()
    }

    /// Adds to the work by which a repeatable search tells the time.
    pub fn count_work(&mut self, work: Cost) {
        self.clock.count(work);
    }

    /// Charges nobody for the time since a reading of the clock.
    pub fn refund_since(&mut self, reading: Cost) {
        self.clock.refund_since(reading);
    }

    /// Calls a function with the corpus locked.
    pub fn read_corpus<T>(&self, read: impl FnOnce(&Corpus) -> T) -> T {
        read(&self.shared.corpus.lock().unwrap())
    }

    /// Adds a token to those that mutants quote.
    pub fn learn_token(&mut self, token: &[u8]) {
        Arc::make_mut(&mut self.shared.corpus.lock().unwrap().tokens).learn(token, &mut self.random);
    }

    /// Has the harness's own mutator make inputs. `mutate` answers each of its calls of `LLVMFuzzerMutate`.
    pub fn custom_mutants(
        &mut self,
        request: MutateRequest,
        mut mutate: impl FnMut(&[u8], usize, &mut Random) -> Vec<u8>,
    ) -> Result<Vec<Vec<u8>>> {
        self.executor.custom_mutants(request, &mut |bytes, room| mutate(bytes, room, &mut self.random))
    }

    /// The search as observers see it.
    pub fn search(&self) -> Search {
        Search(self.shared.clone())
    }

    /// Triages a failure of `Purpose::Measure` that has turned out to be no measurement of a cost.
    pub fn report_failure(&mut self, failure: &Failure, input: &[u8]) -> Result<()> {
        let history = self.cost_executor.as_ref().and_then(|executor| executor.history());
        self.shared.triage().file(failure, input, history, &mut self.notices)
    }

    /// Lists a finding that a stage has proven, unless one with its id is as good. Returns whether it did.
    pub fn report(&mut self, mut finding: Finding) -> Result<bool> {
        finding.found_s = self.seconds();
        self.shared.triage().record(finding, &mut self.notices)
    }
}
