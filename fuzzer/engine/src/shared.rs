//! What the workers of one search share.

use crate::event::Event;
use crate::known_findings::KnownFindings;
use crate::options::Options;
use crate::place::Places;
use crate::seed::Seed;
use crate::snapshot::Snapshot;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::Sender;
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Duration;
use wayfuzz_core::corpus::Corpus;
use wayfuzz_core::keys::Keys;
use wayfuzz_exec::{Batch, Launcher, Outcome};

/// What a worker tells the thread that calls the observers.
pub enum Message {
    Event(Box<Event>),
    WorkerEnded,
}

/// Another build of the target, with a sanitizer. It runs some of the inputs, only to see whether they fail.
pub struct SanitizedBuild {
    pub program: PathBuf,
    pub launcher: Launcher,
    /// How many of its runs timed out or ran out of memory, and so checked only a part of their input.
    pub unfinished_runs: AtomicU64,
}

/// The state of one search. Whoever needs several locks takes them in the order of the fields, and the keys last.
pub struct Shared {
    pub options: Options,
    pub launcher: Launcher,
    /// It is absent if no domain counts a cost.
    pub cost_launcher: Option<Launcher>,
    pub sanitized: Vec<SanitizedBuild>,
    /// The seeds that have yet to run. The next is the last.
    pub seeds: Mutex<Vec<Seed>>,
    pub findings: Mutex<KnownFindings>,
    pub places: Mutex<Places>,
    pub corpus: Mutex<Corpus>,
    pub counts: Counts,
    /// The figures once the seeds had run.
    pub loaded: OnceLock<Snapshot>,
    pub messages: Sender<Message>,
}

/// The counters that all workers add to.
#[derive(Default)]
pub struct Counts {
    pub runs: AtomicU64,
    pub invalid_runs: AtomicU64,
    /// The inputs that were also run in the sanitized builds.
    pub sanitized_runs: AtomicU64,
    pub failed_runs: AtomicU64,
    pub hung_runs: AtomicU64,
    pub hung_ms: AtomicU64,
    /// The runs that a shortened timeout cut off, and that still waited for their replay when the search ended.
    pub unreplayed_runs: AtomicU64,
    pub seeds: AtomicU64,
    pub failed_seeds: AtomicU64,
    pub unread_seeds: AtomicU64,
    /// In seconds into the campaign.
    pub last_waypoint_s: AtomicU64,
    pub resident_mb: AtomicU64,
    pub failed_exits: AtomicU64,
    pub traces: AtomicU64,
    pub empty_traces: AtomicU64,
    pub solved_inputs: AtomicU64,
    /// Whether some input has changed how a process runs later ones.
    pub has_state_drift: AtomicBool,
    /// The slowest of the inputs that did not fail, with its time.
    pub slowest: Mutex<(Duration, Vec<u8>)>,
    /// The runs that workers have set out to do, so that together they stop at `Options::runs`.
    claimed: AtomicU64,
}

impl Shared {
    /// Locks the corpus and the keys, in the right order.
    pub fn lock_corpus(&self) -> (MutexGuard<'_, Corpus>, MutexGuard<'_, Keys>) {
        (self.corpus.lock().unwrap(), self.launcher.keys().lock())
    }

    /// Gives the mutators the literals of the units that have been loaded since the last call.
    pub fn take_new_literals(&self) {
        let (mut corpus, keys) = self.lock_corpus();
        corpus.take_new_literals(&keys);
    }

    pub fn is_stopped(&self) -> bool {
        self.launcher.stop().is_set()
    }

    /// The seconds into the campaign, over all its sessions.
    pub fn seconds(&self) -> f64 {
        self.options.earlier_seconds + self.options.began.elapsed().as_secs_f64()
    }

    pub fn announce(&self, event: Event) {
        // The receiver outlives the workers.
        let _ = self.messages.send(Message::Event(event.into()));
    }

    /// Reserves runs for a worker, and returns how many of them it may do. It releases all that it does not do.
    pub fn claim_runs(&self, wanted: usize) -> usize {
        let claimed = self.counts.claimed.fetch_add(wanted as u64, Relaxed);
        self.options.runs.map_or(wanted, |runs| wanted.min(runs.saturating_sub(claimed) as usize))
    }

    /// Whether all the runs that the search may do have been done, and not only reserved.
    pub fn has_done_all_runs(&self) -> bool {
        self.options.runs.is_some_and(|runs| self.counts.runs.load(Relaxed) >= runs)
    }

    pub fn release_runs(&self, unused: usize) {
        self.counts.claimed.fetch_sub(unused as u64, Relaxed);
    }

    /// Adds a batch's runs to the counters. `timeout` is the one that they had.
    pub fn count(&self, outcome: &Outcome, batch: &Batch, timeout: Duration) {
        self.counts.resident_mb.fetch_max(outcome.resident_mb.into(), Relaxed);
        let (time, index) = outcome.slowest;
        if !time.is_zero() && index < batch.len() {
            let mut slowest = self.counts.slowest.lock().unwrap();
            if time > slowest.0 {
                *slowest = (time, batch.whole_input(index).into_owned());
            }
        }
        self.counts.runs.fetch_add(outcome.ran as u64, Relaxed);
        self.counts.invalid_runs.fetch_add(outcome.invalid as u64, Relaxed);
        if let Some(failure) = &outcome.failure {
            self.counts.failed_runs.fetch_add(1, Relaxed);
            if failure.is_hang() {
                self.counts.hung_runs.fetch_add(1, Relaxed);
                self.counts.hung_ms.fetch_add(timeout.as_millis() as u64, Relaxed);
            }
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let (corpus, keys) = self.lock_corpus();
        Snapshot {
            elapsed: self.options.began.elapsed(),
            runs: self.counts.runs.load(Relaxed),
            invalid_runs: self.counts.invalid_runs.load(Relaxed),
            failed_runs: self.counts.failed_runs.load(Relaxed),
            sanitized_runs: self.counts.sanitized_runs.load(Relaxed),
            hung_runs: self.counts.hung_runs.load(Relaxed),
            hung_time: Duration::from_millis(self.counts.hung_ms.load(Relaxed)),
            unreplayed_runs: self.counts.unreplayed_runs.load(Relaxed),
            seeds: self.counts.seeds.load(Relaxed),
            failed_seeds: self.counts.failed_seeds.load(Relaxed),
            unread_seeds: self.counts.unread_seeds.load(Relaxed),
            restarts: self.launcher.restarts().count(),
            restart_time: self.launcher.restarts().time(),
            last_waypoint_s: self.counts.last_waypoint_s.load(Relaxed),
            resident_mb: self.counts.resident_mb.load(Relaxed),
            traces: self.counts.traces.load(Relaxed),
            solved_inputs: self.counts.solved_inputs.load(Relaxed),
            empty_traces: self.counts.empty_traces.load(Relaxed),
            failed_exits: self.counts.failed_exits.load(Relaxed),
            ..Snapshot::of(&corpus, &keys)
        }
    }
}
