//! Merges the reports of all the nodes of a store into one campaign, in a temporary folder, so that the
//! commands that read a campaign can read a store too.

use super::backend::ROOT;
use super::status::{Details, PROGRAM, Status};
use super::store::reason;
use super::{Store, pack};
use crate::campaign::aims::AimRecord;
use crate::campaign::records::{KeyRecord, MapRecords, Records};
use crate::campaign::stats::{NodeStats, Stats};
use crate::campaign::{Campaign, Manifest, Stored, StoredFinding, count_kinds};
use crate::text;
use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use wayfuzz_core::keys::KeyName;

/// The least time in seconds that the runs are divided by, so that their rate is always finite.
const MIN_ELAPSED_S: f64 = 1e-3;

/// Opens a campaign's folder for reading. If `place` is a store, opens a merged copy of it.
pub fn open(place: &Path) -> Result<Stored> {
    if Stored::is_at(place) || !Store::is_at(place) {
        return Stored::open(place);
    }
    download(&Store::open(place)?)
        .map_err(|error| anyhow!("cannot read the store {place:?}: {}", reason(&error)))
}

/// Reads an object as JSON. One that is damaged is skipped with a warning.
fn get_json<T: DeserializeOwned>(store: &Store, name: &str) -> Result<Option<T>> {
    let Some(bytes) = store.get(name)? else { return Ok(None) };
    match serde_json::from_slice(&bytes) {
        Ok(value) => Ok(Some(value)),
        Err(error) => {
            text::note(&format!(
                "skipped {name} in {}, which is damaged: {error}",
                text::quoted(&store.name)
            ));
            Ok(None)
        }
    }
}

/// Merges the nodes' reports into a campaign in a temporary folder.
pub(super) fn download(store: &Store) -> Result<Stored> {
    let manifest: Manifest = get_json(store, PROGRAM)?
        .context("it has no sound program.json; give what followed --sync, or start a node to write one")?;
    let mut sessions: Vec<(String, Status)> = Vec::new();
    for file in store.list("nodes")? {
        if let Some(status) = get_json(store, &format!("nodes/{file}"))? {
            sessions.push((file, status));
        }
    }
    sessions.sort_by_key(|(_, status)| (status.heard_at, status.stats.edges_reached()));
    let scratch = tempfile::tempdir()?;
    let (campaign, _) = Campaign::lock(Stored { folder: scratch.path().into(), manifest, copy: None })?;

    // A node's latest session has replayed the corpus of its earlier ones, so its records include theirs.
    let latest: BTreeMap<_, _> = sessions.iter().map(|(file, status)| (&status.name, file)).collect();
    let mut all = Details::default();
    for file in latest.values() {
        let details: Details = get_json(store, &format!("records/{file}"))?.unwrap_or_default();
        merge_records(&mut all.records, details.records);
        all.progress = std::cmp::max_by_key(all.progress, details.progress, Vec::len);
    }
    let mut findings = best_findings(sessions.iter().flat_map(|(_, status)| &status.findings));
    for finding in &mut findings {
        fetch_inputs(store, finding, &campaign)?;
    }
    let stats = merge_stats(&sessions, &findings, &all.records);
    campaign.save_findings(&findings)?;
    campaign.save_records(&all.records)?;
    campaign.save_stats(&stats)?;
    for moment in &all.progress {
        campaign.log(moment)?;
    }
    Ok(Stored { copy: Some((store.name.clone(), scratch)), ..campaign.stored })
}

/// Keeps the best finding for each id, in the order in which they were found. Malformed ones are dropped.
fn best_findings<'a>(all: impl Iterator<Item = &'a StoredFinding>) -> Vec<StoredFinding> {
    let mut best: Vec<StoredFinding> = Vec::new();
    for finding in all.filter(|finding| finding.is_sound() && !finding.input.contains('/')) {
        let mut finding = finding.clone().with_all_fields();
        let Some(known) = best.iter_mut().find(|known| known.id == finding.id) else {
            best.push(finding);
            continue;
        };
        if finding.is_better_than(known) {
            std::mem::swap(known, &mut finding);
        }
        finding.former_ids.retain(|id| !known.former_ids.contains(id));
        known.former_ids.extend(finding.former_ids);
    }
    // A newer node has run the input of such a finding, and lists it under its new id.
    let migrated = best.iter().filter(|finding| !finding.awaits_migration());
    let migrated: BTreeSet<_> = migrated.flat_map(|finding| finding.former_ids.clone()).collect();
    best.retain(|finding| !migrated.contains(&finding.id));
    best.sort_by(|a, b| a.found_s.total_cmp(&b.found_s));
    best
}

/// Downloads a finding's input, with any inputs that must run before it, to the same path in the copy as
/// in the store. If one of them is missing, none is saved.
fn fetch_inputs(store: &Store, finding: &mut StoredFinding, copy: &Campaign) -> Result<()> {
    let name = format!("findings/{}", finding.input);
    finding.input = format!("{ROOT}/{name}");
    let mut inputs = Vec::new();
    if finding.earlier.is_some() {
        let bytes = store.get(&format!("{name}.earlier"))?.unwrap_or_default();
        let Ok(parcel) = pack::decode(&bytes) else { return Ok(()) };
        inputs = parcel.inputs;
    }
    let Some(input) = store.get(&name)? else { return Ok(()) };
    inputs.push(input);
    std::fs::create_dir_all(copy.folder().join(ROOT).join("findings"))?;
    copy.save_inputs(finding, &inputs)
}

/// Merges one node's records into `all`.
///
/// The same key has a different number on each machine, so keys are grouped by name, which is usually a
/// source line. Each group is taken whole from the node that has done best there.
fn merge_records(all: &mut Records, theirs: Records) {
    for map in theirs.maps {
        let is_same = |known: &MapRecords| known.domain == map.domain && known.name == map.name;
        let Some(known) = all.maps.iter_mut().find(|known| is_same(known)) else {
            all.maps.push(map);
            continue;
        };
        let prefers_smaller = ["min", "bit_intersect"].contains(&map.reducer.as_str());
        let rank = |record: &KeyRecord| if prefers_smaller { !record.value } else { record.value };
        let score = |records: &[KeyRecord]| match map.reducer.as_str() {
            "log_bucket" => (records.len() as u64, records.iter().map(rank).max().unwrap_or(0)),
            _ => (records.iter().map(rank).max().unwrap_or(0), records.len() as u64),
        };
        let mut lines = by_name(std::mem::take(&mut known.records));
        for (name, records) in by_name(map.records) {
            let ours = lines.entry(name).or_default();
            if score(&records) > score(ours) {
                *ours = records;
            }
        }
        known.records = lines.into_values().flatten().collect();
        known.records.sort_by_key(|record| !rank(record));
    }
    // The inputs that hold the records are in the nodes' own folders, and not in the copy.
    for record in all.maps.iter_mut().flat_map(|map| &mut map.records) {
        record.input = None;
    }
    for aim in theirs.aims.into_iter().map(|aim| AimRecord { input: None, ..aim }) {
        match all.aims.iter_mut().find(|known| known.aim == aim.aim) {
            Some(known) if known.rank() < aim.rank() => *known = aim,
            Some(_) => {}
            None => all.aims.push(aim),
        }
    }
    for line in theirs.changed_lines {
        match all.changed_lines.iter_mut().find(|known| known.location == line.location) {
            Some(known) => known.reached |= line.reached,
            None => all.changed_lines.push(line),
        }
    }
}

fn by_name(records: Vec<KeyRecord>) -> BTreeMap<KeyName, Vec<KeyRecord>> {
    let mut lines = BTreeMap::<_, Vec<_>>::new();
    for record in records {
        lines.entry(record.name.clone()).or_default().push(record);
    }
    lines
}

/// Adds up the statistics of the sessions, which must be sorted from oldest to newest.
fn merge_stats(sessions: &[(String, Status)], findings: &[StoredFinding], records: &Records) -> Stats {
    let mut all = Stats::default();
    let mut nodes = BTreeMap::<_, NodeStats>::new();
    for (_, Status { name, heard_at, has_ended, stats, findings }) in sessions {
        let node = nodes.entry(name).or_default();
        *node = NodeStats {
            name: name.clone(),
            execs: node.execs.saturating_add(stats.execs),
            elapsed_s: node.elapsed_s + stats.elapsed_s,
            edges: stats.edges_reached(),
            findings: findings.len(),
            heard_at: *heard_at,
            has_ended: *has_ended,
        };
        all.execs = all.execs.saturating_add(stats.execs);
        all.valid_execs = all.valid_execs.saturating_add(stats.valid_execs);
        all.sanitized_execs = all.sanitized_execs.saturating_add(stats.sanitized_execs);
        all.patterns = all.patterns.saturating_add(stats.patterns);
        all.elapsed_s = all.elapsed_s.max(node.elapsed_s);
        all.waypoints = all.waypoints.max(stats.waypoints);
        all.domains.extend(stats.domains.clone());
    }
    for map in &records.maps {
        let maps = all.domains.get_mut(&map.domain).into_iter().flat_map(|domain| &mut domain.maps);
        for known in maps.filter(|known| known.name == map.name) {
            known.keys_moved = known.keys_moved.max(map.records.len());
            known.best = map.records.first().map(|record| record.value).or(known.best);
        }
    }
    all.aims = records.aims.len();
    all.aims_reached = records.aims.iter().filter(|aim| aim.reached_s.is_some()).count();
    [all.crashes, all.hangs, all.ooms, all.superlinear, all.leaks, all.limits] = count_kinds(findings);
    Stats {
        execs_per_s: all.execs as f64 / all.elapsed_s.max(MIN_ELAPSED_S),
        nodes: nodes.into_values().collect(),
        ..all
    }
}
