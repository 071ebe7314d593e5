//! The view of a search from outside. It hands out copies, so nobody outside the engine holds one of its locks.

use crate::finding::Finding;
use crate::options::Options;
use crate::place::Places;
use crate::shared::Shared;
use crate::snapshot::Snapshot;
use std::cmp::Reverse;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use wayfuzz_core::corpus::Changes;
use wayfuzz_core::records::EntryId;
use wayfuzz_exec::Launcher;

/// A search that is running or has ended. Clones refer to the same search, and may be sent to other threads.
#[derive(Clone)]
pub struct Search(pub(crate) Arc<Shared>);

/// The greatest record of a key, with its holder.
pub struct HeldRecord {
    /// The key.
    pub key: u32,
    /// The number of its map.
    pub map: usize,
    /// The record's value.
    pub value: u64,
    /// The key's aggregate.
    pub aggregate: u64,
    /// The holder's id.
    pub holder: EntryId,
    /// The holder's input.
    pub input: Arc<[u8]>,
}

impl Search {
    /// The figures so far.
    pub fn snapshot(&self) -> Snapshot {
        self.0.snapshot()
    }

    /// The inputs in the corpus, the oldest first.
    pub fn corpus(&self) -> Vec<Arc<[u8]>> {
        self.0.corpus.lock().unwrap().admitted_since(0).into_iter().map(|(input, _)| input).collect()
    }

    /// The findings so far, in the order in which they were found.
    pub fn findings(&self) -> Vec<Finding> {
        self.0.findings.lock().unwrap().list.clone()
    }

    /// The finding with an id.
    #[doc(hidden)]
    pub fn finding(&self, id: &str) -> Option<Finding> {
        self.0.findings.lock().unwrap().get(id).cloned()
    }

    /// The debug information, with what has been looked up in it so far.
    #[doc(hidden)]
    pub fn places(&self) -> &Mutex<Places> {
        &self.0.places
    }

    /// The time since the search began.
    #[doc(hidden)]
    pub fn elapsed(&self) -> Duration {
        self.0.options.began.elapsed()
    }

    /// Tells the workers to end.
    pub fn stop(&self) {
        self.0.launcher.stop().set();
    }

    #[doc(hidden)]
    pub fn is_stopped(&self) -> bool {
        self.0.is_stopped()
    }

    #[doc(hidden)]
    pub fn options(&self) -> &Options {
        &self.0.options
    }

    #[doc(hidden)]
    pub fn launcher(&self) -> &Launcher {
        &self.0.launcher
    }

    /// Each sanitized build, with the number of its runs that timed out or ran out of memory.
    #[doc(hidden)]
    pub fn unfinished_sanitized_runs(&self) -> impl Iterator<Item = (&Path, u64)> {
        self.0.sanitized.iter().map(|build| (build.program.as_path(), build.unfinished_runs.load(Relaxed)))
    }

    /// Why the runs of the target, or else of a sanitized build, have gone without a check for leaks.
    #[doc(hidden)]
    pub fn unchecked_leaks(&self) -> Option<wayfuzz_exec::UncheckedLeaks> {
        let sanitized = self.0.sanitized.iter().map(|build| &build.launcher);
        std::iter::once(&self.0.launcher).chain(sanitized).find_map(|it| it.start_up().unchecked_leaks())
    }

    /// The figures once the seeds had run, if they have.
    #[doc(hidden)]
    pub fn loaded(&self) -> Option<&Snapshot> {
        self.0.loaded.get()
    }

    /// The length of each seed that has yet to run.
    #[doc(hidden)]
    pub fn waiting_seeds(&self) -> Vec<u64> {
        self.0.seeds.lock().unwrap().iter().map(|seed| seed.length).collect()
    }

    /// The longest time that an input has taken without failing.
    #[doc(hidden)]
    pub fn slowest_time(&self) -> Duration {
        self.0.counts.slowest.lock().unwrap().0
    }

    /// The input that took it.
    #[doc(hidden)]
    pub fn slowest_input(&self) -> Vec<u8> {
        self.0.counts.slowest.lock().unwrap().1.clone()
    }

    /// What has changed in the corpus since the last call. Only one observer may use it.
    #[doc(hidden)]
    pub fn take_changes(&self) -> Changes {
        self.0.corpus.lock().unwrap().take_changes()
    }

    /// The same, and the greatest record of each key at that very moment, so that each holder has been handed out.
    #[doc(hidden)]
    pub fn take_changes_and_records(&self) -> (Changes, Vec<HeldRecord>) {
        let (mut corpus, keys) = self.0.lock_corpus();
        let mut greatest: Vec<_> = corpus.records.iter().collect();
        greatest.sort_unstable_by_key(|(id, record)| (id.key, Reverse(record.value)));
        greatest.dedup_by_key(|(id, _)| id.key);
        let records = greatest.into_iter().map(|(id, record)| HeldRecord {
            key: id.key,
            map: record.map as usize,
            value: record.value,
            aggregate: keys.aggregate(id.key, record.map as usize),
            holder: record.holder,
            input: corpus.input_of(record).clone(),
        });
        let records = records.collect();
        (corpus.take_changes(), records)
    }

    /// The shortest input that takes an edge.
    #[doc(hidden)]
    pub fn shortest_holder(&self, coverage_key: u32) -> Option<Arc<[u8]>> {
        self.0.corpus.lock().unwrap().shortest_holder(coverage_key).cloned()
    }

    /// The inputs that stand for what was found here from an id on, and the id to ask from next time.
    #[doc(hidden)]
    pub fn discoveries_since(&self, first: EntryId) -> (Vec<Arc<[u8]>>, EntryId) {
        let corpus = self.0.corpus.lock().unwrap();
        (corpus.discoveries_since(first), corpus.admitted())
    }
}
