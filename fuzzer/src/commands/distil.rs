//! Runs files, and chooses the fewest that add all that they have to some that are had anyway.

use super::STOP;
use crate::search::Cover;
use crate::search::seeds::{self, Seed};
use crate::target::{Executor, Failure};
use anyhow::{Result, ensure};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wayfuzz_domains::COVERAGE;
use wayfuzz_protocol::channel::{MAX_INPUT, REJECTED};
use wayfuzz_protocol::message::Detail;

pub struct Distilled {
    pub kept: Vec<Arc<[u8]>>,
    pub new_records: usize,
    pub new_edges: usize,
}

/// Inputs are cut to `max_len`. `on_failure` says whether one that failed may still be kept.
pub fn distil(
    executor: &mut Executor,
    had: Vec<Seed>,
    mut offered: Vec<Seed>,
    max_len: usize,
    mut on_failure: impl FnMut(&Seed, &[u8], &Failure) -> Result<bool>,
) -> Result<Distilled> {
    let is_too_long = |file: &mut Seed| file.bytes.min(max_len as u64) > MAX_INPUT as u64;
    offered.extract_if(.., is_too_long).for_each(|file| seeds::skip(&file.path, "it is over 64 MiB"));
    let offered: Vec<_> = seeds::in_order(offered).into_iter().rev().collect();
    let (max_len, mut cover) = (max_len.min(MAX_INPUT), Cover::default());
    let mut add = |files: &[Seed]| {
        for file in files {
            let input = seeds::read(&file.path, max_len);
            let mut outcome = executor.run_one(input.as_deref().unwrap_or_default(), Detail::Everything)?;
            ensure!(!STOP.load(Relaxed), "stopped before the end: nothing was added");
            let is_usable = match (&input, &outcome.failure) {
                (Some(input), Some(failure)) => on_failure(file, input, failure)?,
                _ => input.is_some(),
            };
            if !is_usable || outcome.reports.iter().any(|report| report.key == REJECTED) {
                outcome.reports.clear();
            }
            let mut keys = executor.keys.lock().unwrap();
            cover.add(file.bytes as usize, &keys.writes(&outcome.reports), &mut keys);
        }
        let keys = executor.keys.lock().unwrap();
        let edges = keys.maps.iter().filter(|map| map.spec.domain == COVERAGE).map(|map| map.moved);
        Ok((cover.claims(), edges.sum::<usize>()))
    };
    let (before, after) = (add(&had)?, add(&offered)?);
    let chosen = cover.choose(had.len(), &executor.keys.lock().unwrap()).into_iter();
    let kept = chosen.filter_map(|index| seeds::read(&offered[index - had.len()].path, max_len));
    Ok(Distilled {
        kept: kept.map(Arc::from).collect(),
        new_records: after.0 - before.0,
        new_edges: after.1 - before.1,
    })
}
