//! The runner, which takes batches from the engine and reports on each run. A run costs no system
//! call, unless it is forked.
//!
//! The loop over inputs is the caller's, because that of `__AFL_LOOP` is in the target's own `main`.

use crate::channel::{channel, has_engine_flag, report, set_runner_flag};
use crate::custom::{self, Mutators};
use crate::deltas::Deltas;
use crate::fake_stack::FakeStack;
use crate::gates::{Gates, Mode};
use crate::link::Link;
use crate::maps::Map;
use crate::operands::{self, Wanted};
use crate::shared::{Shared, field};
use crate::support::{ERROR_EXIT, exit, has_threads, resident_mb};
use crate::sweep::{self, Reporting, Sweeper};
use crate::{children, data_flow, heap, interpreter, leaks, learning, nearest, survival, watched_sites};
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::{
    Channel, DELTA_OFFSET_BYTES, IDLE, MATCHED_PARENT, Progress, REJECTED, engine_flag, runner_flag,
};
use wayfuzz_protocol::choices::mode;
use wayfuzz_protocol::message::{Checks, Detail, Done, Request, TargetInfo, ToEngine, ToRunner};

/// A batch ends early once it has more reports than this. Its other inputs would be compared with
/// aggregates that those reports are about to move.
const MAX_PENDING_REPORTS: u32 = 2048;
/// The most times that one input is repaired and run again. One checksum may cover another's bytes.
const MAX_REPAIRS: u32 = 4;

/// What stands in for a request until the first one has come.
const NO_REQUEST: Request = Request {
    inputs: 0,
    detail: Detail::Moves,
    parent_records: 0,
    shorter_than: 0,
    checks: Checks { memory: u64::MAX, request: u64::MAX, leaks: false, acts_as_libfuzzer: false },
    checksums: 0,
    observed: None,
};

/// How a run ended.
pub enum Ending {
    Valid,
    /// One of the run's assumptions failed.
    Invalid,
    /// The harness returned -1.
    Rejected,
    /// The run crashed with this wait status. It was forked, or the process has survived it.
    Crashed(i32),
}

/// A record that the batch's parent holds, with the cell in which a mutant can match it.
struct ParentRecord {
    cell: &'static [Shared<u8>],
    map: &'static Map,
    value: u64,
}

impl ParentRecord {
    #[inline(always)]
    fn is_matched(&self) -> bool {
        self.map.read_cell(self.cell).is_some_and(|value| self.map.spec.reducer.matches(value, self.value))
    }
}

/// The state of the loop over the engine's inputs.
pub struct Runner {
    /// The current batch.
    pub request: Request,
    /// Whether the engine is to replace this process after the current run.
    pub needs_restart: bool,
    pub deltas: Deltas,
    /// Whether the last batch reported any key.
    pub has_reported: bool,
    link: &'static Link,
    /// Saves each run from looking the channel up.
    channel: &'static Shared<Channel>,
    mutators: Mutators,
    /// Whether runs are forked, or happen inside a `main` that was entered before them.
    has_main: bool,
    sweeper: Sweeper,
    gates: Gates,
    fake_stack: Option<FakeStack>,
    /// What a run of the current batch reports, unless it is rejected.
    reporting: Reporting,
    /// The batch ends early once it has more reports than this.
    most_reports: u32,
    parent_records: Vec<ParentRecord>,
    /// The results of the batch so far.
    done: Done,
    /// Where the current input, or its delta, is in the channel's data.
    input_range: Range<usize>,
    /// How often the current input has been repaired.
    repairs: u32,
    /// Scratch space for messages, and for an input that is being repaired.
    buffer: Vec<u8>,
}

impl Runner {
    /// Tells the engine that the target is ready, and waits for the first batch.
    pub fn start(link: &'static Link, info: TargetInfo, mutators: Mutators) -> Runner {
        let mut sweeper = Sweeper::new(link);
        // An earlier runner of a loop server has left cells, but no flags. So has an interpreter that started again.
        let is_interpreted = interpreter::get().is_some();
        let ignores_flags = info.has_main || is_interpreted || has_engine_flag(engine_flag::FORKS_HARNESS);
        if !has_engine_flag(engine_flag::REPORTS_START_UP) {
            sweeper.sweep(sweep::Options { ignores_flags, ..sweep::Options::DISCARD });
        }
        let mut runner = Runner {
            request: NO_REQUEST,
            needs_restart: false,
            deltas: Deltas::default(),
            has_reported: false,
            link,
            channel: channel(),
            mutators,
            has_main: info.has_main,
            sweeper,
            gates: Gates::open_all(),
            fake_stack: FakeStack::find(),
            reporting: Reporting::Nothing,
            most_reports: 0,
            parent_records: Vec::new(),
            done: Done::default(),
            input_range: 0..0,
            repairs: 0,
            buffer: Vec::new(),
        };
        children::install_fork_handlers();
        set_runner_flag(runner_flag::TAKES_DELTAS | if is_interpreted { runner_flag::IS_PYTHON } else { 0 });
        runner.await_batch(ToEngine::Ready(info));
        runner
    }

    #[inline(always)]
    fn progress(&self) -> &'static Progress {
        field!(self.channel, progress).atomics()
    }

    /// The current item of the batch, which is an input or a delta.
    #[inline(always)]
    fn item(&self) -> &'static [Shared<u8>] {
        &field!(self.channel, data).elements()[self.input_range.clone()]
    }

    /// Returns the input to run next, and tells the engine that it is running.
    #[inline(always)]
    pub fn next_input(&mut self) -> &'static [Shared<u8>] {
        self.input_range.end = field!(self.channel, ends).elements()[self.done.ran as usize].get() as usize;
        let mut input = self.item();
        if let Some(base) = self.deltas.base() {
            self.deltas.apply(base, input);
            input = base;
        }
        self.progress().current.store(self.done.ran, Relaxed);
        if self.request.detail == Detail::Operands {
            operands::start_log(input);
            if has_engine_flag(engine_flag::TRACES_DATA_FLOW) {
                data_flow::start(input);
            }
        }
        input
    }

    /// Whether the current input is the first of its batch.
    pub fn is_at_first_input(&self) -> bool {
        self.done.ran == 0
    }

    /// Whether the current input is the last of its batch.
    #[inline(always)]
    pub fn is_at_last_input(&self) -> bool {
        self.done.ran + 1 >= self.request.inputs
    }

    /// Reports the run that has just ended. After the last of a batch, it waits for the next batch.
    #[inline(always)]
    pub fn finish_run(&mut self, ending: Ending) {
        if self.report_run(ending) {
            self.finish_batch();
        }
    }

    /// Reports the run that has just ended, and returns whether the batch is over.
    #[inline(always)]
    pub fn report_run(&mut self, ending: Ending) -> bool {
        let progress = self.progress();
        let input = self.done.ran;
        let ignores_flags = self.has_main || has_threads();
        let has_failed = matches!(ending, Ending::Crashed(_)) || progress.refused_bytes.load(Relaxed) > 0;
        let has_watched_sites = self.request.checksums > 0 || self.request.observed.is_some();
        if has_watched_sites && self.finish_watched_sites(has_failed) {
            // The input was repaired, so `next_input` gives it again, and this run does not count.
            self.repairs += 1;
            self.sweeper.sweep(sweep::Options { input, reporting: Reporting::Nothing, ignores_flags });
            return false;
        }
        if field!(self.channel, choices.mode).get() & mode::LEARN != 0 {
            learning::reward(matches!(ending, Ending::Valid));
        }
        let reporting = self.count_ending(ending);
        if self.input_range.len() < self.request.shorter_than as usize
            && self.deltas.base().is_none()
            && matches!(reporting, Reporting::Moves | Reporting::MovesAndPath)
            && self.parent_records.iter().all(ParentRecord::is_matched)
        {
            report(input, MATCHED_PARENT, 0);
        }
        self.sweeper.sweep(sweep::Options { input, reporting, ignores_flags });

        self.input_range.start = self.input_range.end;
        self.repairs = 0;
        self.done.ran += 1;
        self.needs_restart |= children::are_many();
        let ends_early =
            has_failed || self.needs_restart || progress.reports.load(Relaxed) > self.most_reports;
        ends_early || self.done.ran >= self.request.inputs
    }

    /// Records what the watched sites compared. Returns whether that led to a repair of the input.
    #[inline(never)]
    fn finish_watched_sites(&mut self, has_failed: bool) -> bool {
        if self.request.observed.is_some() {
            watched_sites::report_observed(self.done.ran);
        }
        let may_repair = !has_failed && !self.needs_restart && self.repairs < MAX_REPAIRS;
        // The engine reads back only the delta, so no other byte may change.
        let bytes = &self.item()[if self.deltas.base().is_some() { DELTA_OFFSET_BYTES } else { 0 }..];
        let is_repaired =
            may_repair && watched_sites::repair(bytes, self.done.ran as usize, &mut self.buffer);
        watched_sites::clear();
        is_repaired
    }

    /// Adds a run's ending to the batch's results, and returns which of its keys are to be reported.
    #[inline(always)]
    fn count_ending(&mut self, ending: Ending) -> Reporting {
        let detail = self.request.detail;
        match ending {
            Ending::Valid => {}
            Ending::Invalid => self.done.invalid += 1,
            Ending::Crashed(status) => self.done.crash = Some(status),
            Ending::Rejected => {
                self.done.invalid += 1;
                if detail != Detail::Moves {
                    report(self.done.ran, REJECTED, 0);
                }
                if detail != Detail::Everything {
                    return Reporting::Nothing;
                }
            }
        }
        self.reporting
    }

    /// Tells the engine that the batch is over, and waits for the next one.
    #[cold]
    pub fn finish_batch(&mut self) {
        self.progress().current.store(IDLE, Relaxed);
        data_flow::stop();
        self.has_reported = self.progress().reports.load(Relaxed) > 0;
        let done = Done {
            needs_restart: self.needs_restart
                || heap::has_leaked_too_much()
                || survival::has_survived_too_often(),
            resident_mb: resident_mb(),
            ..core::mem::take(&mut self.done)
        };
        self.await_batch(ToEngine::Done(done));
    }

    /// Sends a message, and then serves the engine until it sends a batch.
    fn await_batch(&mut self, mut message: ToEngine) {
        loop {
            match self.ask(message) {
                ToRunner::Run(request) => {
                    self.deltas.stop();
                    return self.start_batch(request);
                }
                ToRunner::RunDeltas { request, length, is_new } => {
                    self.deltas.start(length as usize, is_new);
                    return self.start_batch(request);
                }
                ToRunner::Mutate(request) => {
                    message = ToEngine::Mutants(custom::make_mutants(&self.mutators, &request));
                    // The mutator is instrumented too, and its writes are no part of the next run.
                    self.sweeper.sweep(sweep::Options::DISCARD);
                }
                ToRunner::Exit { checks_leaks } => {
                    let has_leaked = checks_leaks && leaks::wayfuzz_has_leaked();
                    // SAFETY: the exit handlers may call into the runtime, but none can reach this runner.
                    unsafe { libc::exit(has_leaked.into()) }
                }
                _ => exit(ERROR_EXIT),
            }
        }
    }

    /// Sends a message and returns the answer. The socket is free again before the answer is acted on,
    /// since a mutator or an exit handler may load a library, or wait for a thread that does.
    fn ask(&mut self, mut message: ToEngine) -> ToRunner {
        let Some(mut socket) = self.link.lock() else { exit(ERROR_EXIT) };
        if let ToEngine::Done(done) = &mut message {
            done.needs_restart |= socket.is_closed();
        }
        let answer = socket.ask(&message, &mut self.buffer);
        if matches!(answer, ToRunner::Exit { .. }) {
            socket.close();
        }
        answer
    }

    fn start_batch(&mut self, request: Request) {
        self.request = request;
        self.input_range = 0..0;
        heap::set_limits(&request.checks);
        self.fake_stack.iter().for_each(FakeStack::set_for_batch);
        let reports_paths = has_engine_flag(engine_flag::REPORTS_PATHS);
        self.most_reports = MAX_PENDING_REPORTS + if reports_paths { request.inputs } else { 0 };
        self.reporting = match request.detail {
            Detail::Moves if reports_paths => Reporting::MovesAndPath,
            Detail::Moves => Reporting::Moves,
            Detail::Writes | Detail::Everything => Reporting::Writes,
            Detail::Operands => Reporting::Nothing,
        };

        self.sweeper.add_new_units();
        self.parent_records.clear();
        for record in
            field!(self.channel, parent_records).elements().iter().take(request.parent_records as usize)
        {
            let record = record.get();
            if let Some((cell, map)) = self.sweeper.locate(record.key as usize) {
                self.parent_records.push(ParentRecord { cell, map, value: record.value });
            }
        }

        self.set_gates();
        watched_sites::clear();
    }

    /// Chooses the hooks that run in the batch, and the operands that are kept.
    fn set_gates(&mut self) {
        if has_engine_flag(engine_flag::FINDS_NEAREST) {
            self.gates.set(Mode::Normal, nearest::sites());
            return operands::want(Wanted::Nearest);
        }
        let request = &self.request;
        let mode = match request.detail {
            Detail::Operands | Detail::Everything => Mode::Logging,
            Detail::Moves if has_engine_flag(engine_flag::SKIPS_BUSY_SITES) => Mode::SkipsBusy,
            Detail::Moves | Detail::Writes => Mode::Normal,
        };
        let checksums = field!(self.channel, checksums).elements().iter().take(request.checksums as usize);
        self.gates.set(mode, checksums.map(Shared::get).chain(request.observed));
        operands::want(match request.detail {
            Detail::Operands => Wanted::All,
            Detail::Everything => Wanted::Nothing,
            Detail::Moves | Detail::Writes => Wanted::FirstFailure { observed: request.observed },
        });
    }
}
