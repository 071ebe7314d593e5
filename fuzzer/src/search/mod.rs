//! The search: workers that share one corpus and one set of aggregates.

mod canary;
mod comparisons;
mod cores;
mod corpus;
mod cover;
mod custom;
mod grower;
mod inbox;
mod judge;
mod patience;
mod records;
mod schedule;
pub mod seeds;
mod structured;
mod worker;

pub use corpus::Corpus;
pub use cover::Cover;
pub use grower::Growing;
pub use inbox::{Inbox, Parcel};
pub use schedule::Cost;

use crate::campaign::Campaign;
use crate::campaign::stats::{Stats, Traffic};
use crate::findings::place::Places;
use crate::findings::triage::Findings;
use crate::findings::{Finding, Kind};
use crate::keys::Keys;
use crate::location::Location;
use crate::structure::Grammar;
use crate::target::{Batch, Executor, Failure, Limits, Outcome, Target};
use anyhow::Result;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};
use wayfuzz_protocol::message::Detail;

/// How often the thread that started the search looks at it.
const TICK: Duration = Duration::from_millis(100);

pub struct Options {
    pub time: Option<Duration>,
    pub runs: Option<u64>,
    pub workers: usize,
    pub max_len: usize,
    pub limits: Limits,
    pub seed: u64,
    /// Costs are counted and not timed, so that the same seed gives the same corpus.
    pub repeatable: bool,
    /// The findings that end the search, by their plain kind.
    pub stops_at: Vec<Kind>,
    pub manner: Manner,
    /// The time that patterns get for each unit that bytes get, and their head start, which may be negative.
    pub pattern_share: f64,
    pub pattern_start: Cost,
}

/// What a caller of libFuzzer may ask for, and expects.
#[derive(Clone, Copy, Default)]
pub struct Manner {
    pub only_ascii: bool,
    /// Mutants may have any length from the start.
    pub any_length: bool,
    /// A long seed is cut unseen, the target gets to exit, and no input that fails is kept: it would end
    /// each later session.
    pub is_libfuzzers: bool,
}

/// What the workers share. Whoever needs several locks takes them in the order of the fields.
pub struct Search<'a> {
    pub target: &'a Target,
    pub campaign: &'a Campaign,
    pub options: Options,
    /// The next to run is the last.
    pub seeds: Mutex<Vec<seeds::Seed>>,
    pub findings: Mutex<Findings>,
    pub places: Mutex<Places>,
    pub corpus: Mutex<Corpus>,
    pub keys: &'a Mutex<Keys>,
    /// Absent if no domain counts a cost.
    pub growing: Option<Growing<'a>>,
    pub grammar: Option<Grammar>,
    pub inbox: Inbox,
    pub stop: &'a AtomicBool,
    pub began: Instant,
    pub counts: Counts,
    /// The figures once the seeds had run.
    pub loaded: OnceLock<Stats>,
}

#[derive(Default)]
pub struct Counts {
    pub runs: AtomicU64,
    pub invalid: AtomicU64,
    pub patterns: AtomicU64,
    /// Into the campaign.
    pub last_waypoint_s: AtomicU64,
    pub resident_mb: AtomicU64,
    pub failed_exits: AtomicU64,
    /// Some input has changed how a process runs later ones.
    was_spoiled: AtomicBool,
    /// Of the inputs that did not fail.
    pub slowest: Mutex<(Duration, Vec<u8>)>,
    pub traffic: Mutex<Option<Traffic>>,
    /// Runs that workers have set out to do, so that together they stop at `Options::runs`.
    claimed: AtomicU64,
}

impl Search<'_> {
    /// Searches until a limit is reached or `stop` is set, calling `on_tick` meanwhile.
    pub fn run(&self, mut on_tick: impl FnMut() -> Result<()>) -> Result<()> {
        let (alive, all_done) = std::sync::mpsc::channel::<()>();
        std::thread::scope(|scope| {
            let spawn = |number| {
                let alive = alive.clone();
                scope.spawn(move || {
                    let _alive = alive;
                    cores::settle(number, self.options.workers);
                    worker::work(self, number).inspect_err(|_| self.stop.store(true, Relaxed))
                })
            };
            let workers: Vec<_> = (0..self.options.workers).map(spawn).collect();
            drop(alive);
            let mut watched = Ok(());
            loop {
                let left = self.options.time.map(|time| time.saturating_sub(self.began.elapsed()));
                self.stop.fetch_or(left == Some(Duration::ZERO) || watched.is_err(), Relaxed);
                let wait = left.filter(|left| !left.is_zero()).map_or(TICK, |left| left.min(TICK));
                if all_done.recv_timeout(wait) == Err(std::sync::mpsc::RecvTimeoutError::Disconnected) {
                    break;
                }
                watched = watched.and_then(|()| on_tick());
            }
            workers.into_iter().try_for_each(|worker| worker.join().expect("a panic aborts")).and(watched)
        })
    }

    /// Into the campaign, over all its sessions.
    fn seconds(&self) -> f64 {
        self.campaign.earlier.elapsed_s + self.began.elapsed().as_secs_f64()
    }

    fn locate(&self, failure: &Failure) -> Location {
        self.places.lock().unwrap().symbols.locate(failure, &self.keys.lock().unwrap())
    }

    fn triage(&self, failure: &Failure, input: &[u8], executor: &Executor) -> Result<()> {
        let place = self.places.lock().unwrap().of(failure, input, executor)?;
        let unconfirmed = self.findings.lock().unwrap().consider(failure, place, input);
        if let Some(unconfirmed) = unconfirmed {
            let (finding, inputs) =
                unconfirmed.replay(failure, input, executor, &self.places, self.seconds())?;
            self.note_arrivals(failure, input, executor)?;
            self.record(finding, &inputs, executor)?;
        }
        self.stop.fetch_or(self.options.stops_at.contains(&Kind::of(failure)), Relaxed);
        Ok(())
    }

    /// For an input that fails, and so is no waypoint.
    fn note_arrivals(&self, failure: &Failure, input: &[u8], executor: &Executor) -> Result<()> {
        if self.corpus.lock().unwrap().chase.is_some() {
            let trace = executor.capturing()?.run_one(input, Detail::Everything)?;
            let frames = self.places.lock().unwrap().symbols.frames(failure.stack());
            let stack: Vec<_> = frames.into_iter().map(|frame| frame.location).collect();
            let (mut corpus, keys) = (self.corpus.lock().unwrap(), self.keys.lock().unwrap());
            if let Some(chase) = &mut corpus.chase {
                chase.note_arrivals(&keys.writes(&trace.reports), &stack, &keys, self.seconds());
            }
        }
        Ok(())
    }

    /// Returns whether the finding was new or better.
    fn record(&self, mut finding: Finding, inputs: &[Vec<u8>], executor: &Executor) -> Result<bool> {
        finding.learn_value(inputs, executor)?;
        let is_hungry = matches!(finding.kind, Kind::Hang | Kind::Oom);
        let is_last = self.options.stops_at.contains(&finding.plain_kind());
        let mut findings = self.findings.lock().unwrap();
        let known = findings.list.len();
        let is_news = findings.record(finding, inputs, self.campaign)?;
        if is_hungry && findings.list.len() > known {
            inputs.iter().for_each(|input| self.add_lead(input));
        }
        self.stop.fetch_or(is_last, Relaxed);
        Ok(is_news)
    }

    pub fn add_lead(&self, input: &[u8]) {
        self.growing.iter().for_each(|growing| growing.add_lead(input));
    }

    /// How many of the wanted runs a worker may do.
    fn claim_runs(&self, wanted: usize) -> usize {
        let claimed = self.counts.claimed.fetch_add(wanted as u64, Relaxed);
        self.options.runs.map_or(wanted, |runs| wanted.min(runs.saturating_sub(claimed) as usize))
    }

    fn count(&self, outcome: &Outcome, batch: &Batch) {
        self.counts.resident_mb.fetch_max(outcome.resident_mb.into(), Relaxed);
        let (time, index) = outcome.slowest;
        if !time.is_zero() {
            let mut slowest = self.counts.slowest.lock().unwrap();
            if time > slowest.0 {
                *slowest = (time, batch.input(index).to_vec());
            }
        }
        self.counts.runs.fetch_add(outcome.ran as u64, Relaxed);
        self.counts.invalid.fetch_add(outcome.invalid as u64, Relaxed);
    }

    fn is_dead_end(&self, outcome: &Outcome) -> bool {
        outcome
            .failure
            .as_ref()
            .is_some_and(|failure| failure.is_dead_end() || self.options.manner.is_libfuzzers)
    }

    fn release_runs(&self, unused: usize) {
        self.counts.claimed.fetch_sub(unused as u64, Relaxed);
    }
}
