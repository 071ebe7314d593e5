//! Runs a pattern's expansions, and reads what they cost from the maps of `perf`, `slow` and `mem`.

use crate::keys::{Keys, Selection};
use crate::pattern::Pattern;
use crate::target::{Executor, Failure, Limits, Output, Target};
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use wayfuzz_domains::{MEM, PERF, SLOW};
use wayfuzz_protocol::message::{Checks, Detail};
use wayfuzz_protocol::reducer::MapSpec;

/// libc handles about this many bytes in the time that an edge takes.
const BYTES_PER_EDGE: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Counter {
    Edges,
    Scanned,
    /// `slow`'s one key, which has no site.
    WholeRun,
    Heap,
    Stack,
    /// Says where the heap went, but not how much of it was live.
    Requested,
}

impl Counter {
    pub fn of(map: &MapSpec) -> Option<Counter> {
        Some(match (map.domain.as_str(), map.name.as_str()) {
            (PERF, "times_taken") => Counter::Edges,
            (PERF, "bytes_scanned") => Counter::Scanned,
            (PERF, "stack_bytes") => Counter::Stack,
            (SLOW, "cost") => Counter::WholeRun,
            (MEM, "peak_live") => Counter::Heap,
            (MEM, "total_requested") => Counter::Requested,
            _ => return None,
        })
    }
}

/// Keys of their own for the domains that count costs, if the target has any of them on.
pub fn cost_keys(keys: &Keys) -> Result<Option<Mutex<Keys>>> {
    let has_perf = keys.is_on(PERF);
    let mut only: Vec<_> = [if has_perf { PERF } else { SLOW }, MEM].map(String::from).into();
    only.retain(|domain| keys.is_on(domain));
    if only.is_empty() {
        return Ok(None);
    }
    // Without `perf`, coverage is what keeps the patterns diverse.
    let selection = Selection { only: Some(only), no_coverage: has_perf, no_annotations: true, patch: None };
    Keys::new(selection).map(|keys| Some(Mutex::new(keys)))
}

/// What one expansion cost.
#[derive(Default)]
pub struct Reading {
    pub rounds: usize,
    pub bytes: usize,
    /// The bytes that the rounds added.
    pub grown: usize,
    pub seconds: f64,
    counts: [FxHashMap<u32, u64>; 6],
    totals: [u64; 6],
    highest: [u64; 6],
}

impl Reading {
    pub fn counts(&self, counter: Counter) -> impl Iterator<Item = (u32, u64)> {
        self.counts[counter as usize].iter().map(|(&key, &count)| (key, count))
    }

    pub fn count(&self, counter: Counter, key: u32) -> u64 {
        self.counts[counter as usize].get(&key).copied().unwrap_or(0)
    }

    fn add(&mut self, counter: Counter, key: u32, count: u64) {
        let index = counter as usize;
        // A run that died has its cells read as well as reported.
        if self.counts[index].insert(key, count).is_none() {
            self.totals[index] = self.totals[index].saturating_add(count);
            self.highest[index] = self.highest[index].max(count);
        }
    }

    fn total(&self, counter: Counter) -> u64 {
        self.totals[counter as usize]
    }

    /// The counter's figure for the whole run.
    pub fn level(&self, counter: Counter) -> u64 {
        if counter == Counter::Scanned { self.total(counter) } else { self.highest[counter as usize] }
    }

    /// Roughly the run's time, in edges.
    pub fn work(&self) -> u64 {
        let edges = self.total(Counter::Edges).max(self.total(Counter::WholeRun));
        edges.saturating_add(self.total(Counter::Scanned) / BYTES_PER_EDGE)
    }
}

pub struct Meter<'a> {
    pub executor: Executor<'a>,
    stop: &'a AtomicBool,
    /// Long for a run that should be short.
    pub brief: Duration,
    /// The work of all its runs, by which a repeatable search tells the time.
    pub work: u64,
    /// A search against the clock waits for it.
    pub is_hurried: bool,
}

impl<'a> Meter<'a> {
    pub fn new(
        target: &'a Target,
        limits: Limits,
        keys: &'a Mutex<Keys>,
        stop: &'a AtomicBool,
    ) -> Result<Self> {
        let bounded = |limit| if limit == u64::MAX { Limits::DEFAULT_MEMORY_MB << 20 } else { limit };
        let (memory, request) = (bounded(limits.checks.memory), bounded(limits.checks.request));
        let checks = Checks { memory, request: request.min(memory), leaks: false, changed_input: false };
        let shortest = Duration::from_millis(30);
        let mut executor = Executor::new(
            target,
            Limits { timeout: shortest, checks, resident: None },
            keys,
            stop,
            Output::Usual,
        )?;
        executor.measures = true;
        executor.prepare(false)?;
        executor.limits.timeout = Duration::from_secs(1);
        let began = Instant::now();
        executor.run_one(b"wayfuzz", Detail::Moves)?;
        Ok(Meter {
            executor,
            stop,
            brief: (20 * began.elapsed()).clamp(shortest, Duration::from_secs(2)),
            work: 0,
            is_hurried: false,
        })
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.load(Relaxed)
    }

    /// A run that fails still has the counts that it reached.
    pub fn read(
        &mut self,
        pattern: &Pattern,
        rounds: usize,
        timeout: Duration,
        fresh: bool,
    ) -> Result<(Reading, Option<Failure>)> {
        let input = pattern.expand(rounds);
        // The process looks at its timeout as often as a short one needs.
        self.executor.limits.timeout = self.brief;
        self.executor.prepare(fresh)?;
        self.executor.limits.timeout = timeout;
        let began = Instant::now();
        let outcome = self.executor.run_one(&input, Detail::Writes)?;
        let mut reading = Reading {
            rounds,
            bytes: input.len(),
            grown: input.len() - pattern.bytes_at(0),
            seconds: began.elapsed().as_secs_f64(),
            ..Reading::default()
        };
        let keys = self.executor.keys.lock().unwrap();
        let counters: Vec<_> = keys.maps.iter().map(|map| Counter::of(&map.spec)).collect();
        for write in keys.writes(&outcome.reports) {
            if let Some(counter) = counters[write.map] {
                reading.add(counter, write.key, write.value);
            }
        }
        self.work += 30_000 + 10 * input.len() as u64 + reading.work();
        Ok((reading, outcome.failure))
    }
}
