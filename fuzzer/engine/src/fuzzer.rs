//! Builds a search, and runs it.

use crate::cores::bind_to_core;
use crate::event::Event;
use crate::finding::{Finding, Kind};
use crate::known_findings::KnownFindings;
use crate::observer::Observer;
use crate::options::Options;
use crate::search::Search;
use crate::seed::Seed;
use crate::shared::{Message, SanitizedBuild, Shared};
use crate::stage::Stage;
use crate::worker::Worker;
use anyhow::{Result, ensure};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use wayfuzz_core::corpus::Corpus;
use wayfuzz_core::keys::Selection;
use wayfuzz_core::mutate::Tokens;
use wayfuzz_exec::{Executor, Launch, Launcher, Limits, Target};

/// The time between two of `Event::Tick`.
const TICK: Duration = Duration::from_millis(100);

type MakeStage = dyn Fn() -> Box<dyn Stage> + Send + Sync;

/// A search that has yet to run: a target, some stages, seeds and limits.
///
/// It starts with no stage, one worker, inputs of up to 4,096 bytes, a timeout of one second, a memory limit of
/// 1,024 MB, and no end.
pub struct Fuzzer {
    launcher: Launcher,
    sanitized: Vec<SanitizedBuild>,
    options: Options,
    stages: Vec<Box<MakeStage>>,
    seeds: Vec<Seed>,
    dictionary: Vec<Vec<u8>>,
    known_findings: Vec<Finding>,
    has_given_random_seed: bool,
    /// The caller has set all options, including when the search began and whether it is repeatable.
    has_given_options: bool,
}

impl Fuzzer {
    /// A fuzzer of a program that `wayfuzz-cc` built. The words are the program and its arguments, in which `@@`
    /// stands for the input's file.
    pub fn for_program(words: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Fuzzer> {
        let words: Vec<_> = words.into_iter().map(Into::into).collect();
        ensure!(!words.is_empty(), "no target is given: name a program that wayfuzz-cc built");
        let target = Target::new(words)?;
        Ok(Fuzzer::new(Launcher::native(&target, Selection::default(), Limits::default())?))
    }

    /// A fuzzer of whatever the executors that `make` returns run. It is called for each worker, and for each replay.
    pub fn for_executor(
        make: impl Fn(Launch) -> Result<Box<dyn Executor>> + Send + Sync + 'static,
    ) -> Result<Fuzzer> {
        Ok(Fuzzer::new(Launcher::new(make, Selection::default(), Limits::default())?))
    }

    #[doc(hidden)]
    pub fn launcher(&self) -> &Launcher {
        &self.launcher
    }

    #[doc(hidden)]
    pub fn new(launcher: Launcher) -> Fuzzer {
        Fuzzer {
            launcher,
            sanitized: Vec::new(),
            options: Options::default(),
            stages: Vec::new(),
            seeds: Vec::new(),
            dictionary: Vec::new(),
            known_findings: Vec::new(),
            has_given_random_seed: false,
            has_given_options: false,
        }
    }

    /// Adds a stage. `make` is called once for each worker, on that worker's thread.
    pub fn stage<S: Stage + 'static>(mut self, make: impl Fn() -> S + Send + Sync + 'static) -> Fuzzer {
        self.stages.push(Box::new(move || Box::new(make())));
        self
    }

    /// Adds inputs to start from. They run in this order, after the empty input, and each is kept if it moves a key.
    pub fn seeds(self, inputs: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Fuzzer {
        self.lazy_seeds(inputs.into_iter().map(Into::into).map(|mut input: Vec<u8>| {
            Seed::new(input.len() as u64, move |most| {
                input.truncate(most);
                Some(input)
            })
        }))
    }

    /// Adds words for havoc to insert.
    pub fn dictionary(mut self, words: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Fuzzer {
        self.dictionary.extend(words.into_iter().map(Into::into).filter(|word| !word.is_empty()));
        self
    }

    /// Ends the search after this long.
    pub fn time(mut self, time: Duration) -> Fuzzer {
        self.options.time = Some(time);
        self
    }

    /// Ends the search after this many runs.
    pub fn runs(mut self, runs: u64) -> Fuzzer {
        self.options.runs = Some(runs);
        self
    }

    /// Ends the search at its first finding.
    pub fn stop_on_finding(mut self) -> Fuzzer {
        self.options.stops_at = Kind::ALL.into();
        self
    }

    /// Sets the number of workers, from 1 to 1,024. They share one corpus.
    pub fn workers(mut self, workers: usize) -> Fuzzer {
        self.options.workers = workers;
        self
    }

    /// Sets the length of the longest input to make, from 1 byte to 32 MiB.
    pub fn max_len(mut self, bytes: usize) -> Fuzzer {
        self.options.max_len = bytes;
        self
    }

    /// Sets how long a run may take before it is a hang. Zero is no limit.
    pub fn timeout(mut self, timeout: Duration) -> Fuzzer {
        self.launcher.limits_mut().timeout =
            if timeout.is_zero() { Limits::new(0, 0).timeout } else { timeout };
        self
    }

    /// Sets how many megabytes a run of a native target may ask the heap for. Zero is no limit.
    pub fn memory_limit_mb(mut self, megabytes: u64) -> Fuzzer {
        self.launcher.limits_mut().checks = Limits::new(0, megabytes).checks;
        self
    }

    /// Seeds the random numbers. With [`runs`](Fuzzer::runs) and one worker, the corpus is then the same every time.
    pub fn random_seed(mut self, seed: u64) -> Fuzzer {
        self.options.random_seed = seed;
        self.has_given_random_seed = true;
        self
    }

    /// Sets all options at once.
    #[doc(hidden)]
    pub fn options(self, options: Options) -> Fuzzer {
        Fuzzer { options, has_given_options: true, ..self }
    }

    #[doc(hidden)]
    pub fn lazy_seeds(mut self, seeds: impl IntoIterator<Item = Seed>) -> Fuzzer {
        self.seeds.extend(seeds);
        self
    }

    /// Adds a sanitized build of the target, whose launcher is `Launcher::for_sanitized`.
    #[doc(hidden)]
    pub fn sanitized(mut self, program: PathBuf, launcher: Launcher) -> Fuzzer {
        self.sanitized.push(SanitizedBuild { program, launcher, unfinished_runs: Default::default() });
        self
    }

    /// Gives it the findings of earlier sessions.
    #[doc(hidden)]
    pub fn known_findings(self, known_findings: Vec<Finding>) -> Fuzzer {
        Fuzzer { known_findings, ..self }
    }

    /// Searches until a limit is reached or an observer stops it. Returns the search, for its corpus and findings.
    ///
    /// After an error, those can still be had from the search that observers get with [`Event::Finished`].
    pub fn run(mut self, observers: &mut [&mut dyn Observer]) -> Result<Search> {
        self.prepare()?;
        let (sender, messages) = channel();
        self.seeds.reverse();
        let corpus = Corpus::new(Tokens::new(self.dictionary, Vec::new()))
            .with_memory_limit(self.launcher.limits().checks.memory);
        let search = Search(Arc::new(Shared {
            options: self.options,
            cost_launcher: self.launcher.for_costs()?,
            launcher: self.launcher,
            sanitized: self.sanitized,
            seeds: Mutex::new(self.seeds),
            findings: Mutex::new(KnownFindings::new(self.known_findings)),
            places: Mutex::default(),
            corpus: Mutex::new(corpus),
            counts: Default::default(),
            loaded: Default::default(),
            messages: sender,
        }));
        search.0.take_new_literals();
        let searched = tell_all(observers, &Event::Started, &search)
            .and_then(|()| run_workers(&search, &self.stages, &messages, observers));
        search.stop();
        let finish = |observer: &mut &mut dyn Observer| observer.on_event(&Event::Finished, &search);
        // Each observer gets to finish, whatever has failed before.
        let finished: Vec<_> = observers.iter_mut().map(finish).collect();
        searched?;
        finished.into_iter().collect::<Result<()>>()?;
        Ok(search)
    }

    /// Checks the options, and has the target declare its maps.
    fn prepare(&mut self) -> Result<()> {
        let Options { workers, max_len, runs, .. } = self.options;
        ensure!(
            (1..=Options::MOST_WORKERS).contains(&workers),
            "a search cannot have {workers} workers: give `workers` from 1 to {}",
            Options::MOST_WORKERS
        );
        ensure!(
            (1..=Options::LONGEST_MUTANT).contains(&max_len),
            "inputs cannot be limited to {max_len} bytes: give `max_len` from 1 to {}",
            Options::LONGEST_MUTANT
        );
        ensure!(
            !self.stages.is_empty(),
            "the fuzzer has no stage, so it would make no input: add one with `stage`"
        );
        if !self.has_given_options {
            self.options.began = Instant::now();
            self.options.is_repeatable = self.has_given_random_seed && runs.is_some() && workers == 1;
        }
        if let Some(time) = self.options.time {
            self.launcher.start_up().set_search_time(time);
        }
        if self.launcher.keys().lock().domains.is_empty() {
            self.launcher.check()?;
        }
        Ok(())
    }
}

/// Tells the observers in order, and stops at the first that fails: a finding that could not be saved is not announced.
fn tell_all(observers: &mut [&mut dyn Observer], event: &Event, search: &Search) -> Result<()> {
    observers.iter_mut().try_for_each(|observer| observer.on_event(event, search))
}

/// Stops the search if it is dropped in a panic, so that the other threads end and the panic can go on.
struct StopOnPanic<'a>(&'a Search);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.stop();
        }
    }
}

/// Says that a worker has ended, however it does.
struct WorkerGuard<'a>(&'a Shared);

impl Drop for WorkerGuard<'_> {
    fn drop(&mut self) {
        let _ = self.0.messages.send(Message::WorkerEnded);
    }
}

fn run_workers(
    search: &Search,
    stages: &[Box<MakeStage>],
    messages: &Receiver<Message>,
    observers: &mut [&mut dyn Observer],
) -> Result<()> {
    let workers = search.options().workers;
    let work = |number| {
        let _ended = WorkerGuard(&search.0);
        let _stop = StopOnPanic(search);
        bind_to_core(number, workers);
        let stages = stages.iter().map(|make| make()).collect();
        Worker::new(search.0.clone(), number, stages).and_then(Worker::run).inspect_err(|_| search.stop())
    };
    std::thread::scope(|scope| {
        let _stop = StopOnPanic(search);
        let threads: Vec<_> = (0..workers).map(|number| scope.spawn(move || work(number))).collect();
        let observed = observe(search, messages, observers);
        let mut ends = threads.into_iter().map(|thread| thread.join());
        ends.try_for_each(|end| end.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).and(observed)
    })
}

/// Passes events on and keeps the time, until all workers have ended.
fn observe(search: &Search, messages: &Receiver<Message>, observers: &mut [&mut dyn Observer]) -> Result<()> {
    let options = search.options();
    let mut working = options.workers;
    let mut next_tick = Instant::now() + TICK;
    let mut result = Ok(());
    while working > 0 {
        let mut wait = next_tick.saturating_duration_since(Instant::now());
        match options.time.map(|time| time.saturating_sub(options.began.elapsed())) {
            Some(Duration::ZERO) => search.stop(),
            Some(left) => wait = wait.min(left),
            None => {}
        }
        match messages.recv_timeout(wait) {
            // Even after an error, since a later finding may still be saved.
            Ok(Message::Event(event)) => result = result.and(tell_all(observers, &event, search)),
            Ok(Message::WorkerEnded) => working -= 1,
            Err(_) => {}
        }
        if working > 0 && Instant::now() >= next_tick {
            result = result.and_then(|()| tell_all(observers, &Event::Tick, search));
            next_tick = Instant::now() + TICK;
        }
        if result.is_err() {
            search.stop();
        }
    }
    result
}
