//! The search: workers that share one corpus and one set of aggregates.

mod corpus;
mod judge;
mod records;
mod schedule;
pub mod seeds;
mod worker;

pub use corpus::Corpus;

use crate::campaign::Campaign;
use crate::findings::stack::Symbols;
use crate::findings::triage::Findings;
use crate::keys::Keys;
use crate::target::{Limits, Target};
use anyhow::Result;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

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
    pub stop_on_finding: bool,
}

/// What the workers share. Whoever needs several locks takes them in the order of the fields.
pub struct Search<'a> {
    pub target: &'a Target,
    pub campaign: &'a Campaign,
    pub options: Options,
    /// The next to run is the last.
    pub seeds: Mutex<Vec<PathBuf>>,
    pub findings: Mutex<Findings>,
    pub symbols: Mutex<Symbols>,
    pub corpus: Mutex<Corpus>,
    pub keys: &'a Mutex<Keys>,
    pub stop: &'a AtomicBool,
    pub began: Instant,
    pub counts: Counts,
}

#[derive(Default)]
pub struct Counts {
    pub runs: AtomicU64,
    pub invalid: AtomicU64,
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

    /// How many of the wanted runs a worker may do.
    fn claim_runs(&self, wanted: usize) -> usize {
        let claimed = self.counts.claimed.fetch_add(wanted as u64, Relaxed);
        self.options.runs.map_or(wanted, |runs| wanted.min(runs.saturating_sub(claimed) as usize))
    }

    fn release_runs(&self, unused: usize) {
        self.counts.claimed.fetch_sub(unused as u64, Relaxed);
    }
}
