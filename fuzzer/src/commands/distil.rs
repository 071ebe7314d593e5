//! Corpus minimisation, for both kinds of merge: runs files, and chooses the fewest that keep every aggregate.

use crate::seeds::{self, SeedFile};
use anyhow::{Result, ensure};
use std::sync::Arc;
use wayfuzz_core::roles::DomainRole;
use wayfuzz_core::set_cover::SetCover;
use wayfuzz_exec::{Batch, Executor, Failure, RunOptions, SharedKeys, is_interrupted};
use wayfuzz_protocol::channel::{MAX_INPUT, REJECTED};
use wayfuzz_protocol::message::Detail;

/// The offered inputs that were chosen, and what they add to those that were there already.
pub struct Distilled {
    pub kept: Vec<Arc<[u8]>>,
    pub new_records: usize,
    pub new_edges: usize,
}

/// Chooses the fewest of the `offered` files that add all that those have to the `existing` ones.
///
/// `keys` are the executor's. Inputs are cut to `max_len`. `on_failure` says whether one that failed may still be kept.
pub fn distil(
    executor: &mut dyn Executor,
    keys: &SharedKeys,
    existing: Vec<SeedFile>,
    mut offered: Vec<SeedFile>,
    max_len: usize,
    mut on_failure: impl FnMut(&SeedFile, &[u8], &Failure) -> Result<bool>,
) -> Result<Distilled> {
    let is_too_long = |file: &mut SeedFile| file.bytes.min(max_len as u64) > MAX_INPUT as u64;
    offered.extract_if(.., is_too_long).for_each(|file| seeds::skip(&file.path, "it is over 64 MiB"));
    let offered = seeds::shortest_first(offered);
    let max_len = max_len.min(MAX_INPUT);
    let mut cover = SetCover::default();
    let options = RunOptions::reporting(Detail::Everything);
    let mut add = |files: &[SeedFile]| {
        for file in files {
            let input = seeds::read(&file.path, max_len);
            let mut outcome = executor.run(&mut Batch::of(input.as_deref().unwrap_or_default()), &options)?;
            ensure!(!is_interrupted(), "stopped before the end: nothing was added");
            let is_usable = match (&input, &outcome.failure) {
                (Some(input), Some(failure)) => on_failure(file, input, failure)?,
                _ => input.is_some(),
            };
            if !is_usable || outcome.reports.iter().any(|report| report.key == REJECTED) {
                outcome.reports.clear();
            }
            let mut keys = keys.lock();
            cover.add(file.bytes as usize, &keys.writes(&outcome.reports), &mut keys);
        }
        let keys = keys.lock();
        let edges = keys.maps.iter().filter(|map| map.role == DomainRole::Coverage).map(|map| map.moved);
        Ok((cover.claims(), edges.sum::<usize>()))
    };
    let (old_records, old_edges) = add(&existing)?;
    let (records, edges) = add(&offered)?;
    let chosen = cover.choose(existing.len(), &keys.lock()).into_iter();
    let kept = chosen.filter_map(|index| seeds::read(&offered[index - existing.len()].path, max_len));
    Ok(Distilled {
        kept: kept.map(Arc::from).collect(),
        new_records: records - old_records,
        new_edges: edges - old_edges,
    })
}
