//! The keys that all executors of a search share.

use crate::memory::SharedFile;
use crate::roles::ROLES;
use anyhow::Result;
use std::fs::File;
use std::sync::{Arc, Mutex, MutexGuard};
use wayfuzz_core::keys::{Keys, Selection};
use wayfuzz_core::roles::{Counter, DomainRole};
use wayfuzz_protocol::unit::SPACE;

/// The maps, keys and aggregates of one search. Clones refer to the same keys.
#[derive(Clone)]
pub struct SharedKeys {
    keys: Arc<Mutex<Keys>>,
    /// The memory of the aggregates, which native targets map read-only.
    pub(crate) aggregates: Arc<File>,
}

impl SharedKeys {
    /// Starts with no keys.
    pub fn new(selection: Selection) -> Result<SharedKeys> {
        let SharedFile { file, bytes } = SharedFile::read_only_to_others(c"wayfuzz-aggregates", SPACE)?;
        Ok(SharedKeys {
            keys: Arc::new(Mutex::new(Keys::new(selection, ROLES, bytes))),
            aggregates: file.into(),
        })
    }

    /// No executor may be called while the guard lives, since a target may load a unit in any run.
    pub fn lock(&self) -> MutexGuard<'_, Keys> {
        self.keys.lock().expect("a thread panicked while it had the keys")
    }

    /// New keys for only the domains that count costs, if any of those is on.
    pub(crate) fn for_costs(&self) -> Result<Option<SharedKeys>> {
        let keys = self.lock();
        let counts_edges = keys.counts(Counter::Edges);
        // A count for each edge says all that a count for the whole run does.
        let is_wanted = |counter| counter != Counter::WholeRun || !counts_edges;
        let maps = keys.maps.iter().filter(|map| map.counter.is_some_and(is_wanted));
        let no_annotations = maps.clone().all(|map| map.role != DomainRole::Annotations);
        let only: Vec<_> = maps.map(|map| map.spec.domain.clone()).collect();
        if only.is_empty() {
            return Ok(None);
        }
        // Without a count for each edge, coverage is what keeps the patterns diverse.
        let selection =
            Selection { only: Some(only), no_coverage: counts_edges, no_annotations, patch: None };
        SharedKeys::new(selection).map(Some)
    }
}
