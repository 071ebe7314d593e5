//! All the nodes of a store as one campaign, in a temporary folder.

use super::status::{Details, PROGRAM, Status};
use super::store::{ROOT, reason};
use super::{Store, pack};
use crate::aim::AimRecord;
use crate::campaign::records::{KeyRecord, MapRecords, Records};
use crate::campaign::stats::{NodeStats, Stats};
use crate::campaign::{Campaign, Manifest, Stored};
use crate::findings::{Finding, Kind};
use crate::keys::KeyName;
use crate::text;
use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::path::Path;

/// A campaign's folder, or a store.
pub fn open(place: &Path) -> Result<Stored> {
    if Stored::is_at(place) || !Store::is_at(place) {
        return Stored::open(place);
    }
    copy(&Store::open(place)?).map_err(|error| anyhow!("cannot read the store {place:?}: {}", reason(&error)))
}

fn get<T: DeserializeOwned>(store: &Store, name: &str) -> Result<Option<T>> {
    let skip = |error| {
        text::note(&format!("skipped {name} in {}, which is damaged: {error}", text::quoted(&store.name)))
    };
    Ok(store.get(name)?.and_then(|bytes| serde_json::from_slice(&bytes).map_err(skip).ok()))
}

fn copy(store: &Store) -> Result<Stored> {
    let manifest: Manifest = get(store, PROGRAM)?
        .context("it has no sound program.json; give what followed --sync, or start a node to write one")?;
    let mut sessions: Vec<(String, Status)> = Vec::new();
    for file in store.list("nodes")? {
        sessions.extend(get(store, &format!("nodes/{file}"))?.map(|status| (file, status)));
    }
    sessions.sort_by_key(|(_, status)| (status.heard_at, status.stats.edges().0));
    let scratch = tempfile::tempdir()?;
    let (campaign, _) = Campaign::lock(Stored { folder: scratch.path().into(), manifest, copy: None })?;

    // A node's latest session has replayed all that its earlier ones kept.
    let latest: BTreeMap<_, _> = sessions.iter().map(|(file, status)| (&status.name, file)).collect();
    let mut all = Details::default();
    for file in latest.values() {
        let details: Details = get(store, &format!("records/{file}"))?.unwrap_or_default();
        add_records(&mut all.records, details.records);
        all.progress = std::cmp::max_by_key(all.progress, details.progress, Vec::len);
    }
    let mut findings = best_findings(sessions.iter().flat_map(|(_, status)| &status.findings));
    findings.iter_mut().try_for_each(|finding| fetch_inputs(store, finding, &campaign))?;
    let stats = sum(&sessions, &findings, &all.records);
    campaign.save_findings(&findings)?;
    campaign.save_records(&all.records)?;
    campaign.save_stats(&stats)?;
    all.progress.iter().try_for_each(|moment| campaign.log(moment))?;
    Ok(Stored { copy: Some((store.name.clone(), scratch)), ..campaign.stored })
}

fn best_findings<'a>(all: impl Iterator<Item = &'a Finding>) -> Vec<Finding> {
    let mut best: Vec<Finding> = Vec::new();
    for finding in all.filter(|finding| finding.is_sound() && !finding.input.contains('/')) {
        match best.iter_mut().find(|known| known.id == finding.id) {
            Some(known) if known.rank() < finding.rank() => *known = finding.clone(),
            Some(_) => {}
            None => best.push(finding.clone()),
        }
    }
    best.sort_by(|a, b| a.found_s.total_cmp(&b.found_s));
    best
}

/// Its input gets the same path in the copy as in the store. If any is lost, none is copied.
fn fetch_inputs(store: &Store, finding: &mut Finding, copy: &Campaign) -> Result<()> {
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

/// Keys have other numbers on each machine, so each source line goes to the node that has done best there.
fn add_records(all: &mut Records, theirs: Records) {
    for map in theirs.maps {
        let is_same = |known: &MapRecords| known.domain == map.domain && known.name == map.name;
        let Some(known) = all.maps.iter_mut().find(|known| is_same(known)) else {
            all.maps.push(map);
            continue;
        };
        let seeks_less = ["min", "bit_intersect"].contains(&map.reducer.as_str());
        let rank = |record: &KeyRecord| if seeks_less { !record.value } else { record.value };
        let worth = |records: &[KeyRecord]| match map.reducer.as_str() {
            "log_bucket" => (records.len() as u64, records.iter().map(rank).max().unwrap_or(0)),
            _ => (records.iter().map(rank).max().unwrap_or(0), records.len() as u64),
        };
        let mut lines = by_name(std::mem::take(&mut known.records));
        for (name, records) in by_name(map.records) {
            let ours = lines.entry(name).or_default();
            if worth(&records) > worth(ours) {
                *ours = records;
            }
        }
        known.records = lines.into_values().flatten().collect();
        known.records.sort_by_key(|record| !rank(record));
    }
    all.maps.iter_mut().flat_map(|map| &mut map.records).for_each(|record| record.input = None);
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
    records.into_iter().for_each(|record| lines.entry(record.name.clone()).or_default().push(record));
    lines
}

/// Sessions are in the order of time.
fn sum(sessions: &[(String, Status)], findings: &[Finding], records: &Records) -> Stats {
    let (mut all, mut nodes) = (Stats::default(), BTreeMap::<_, NodeStats>::new());
    for (_, Status { name, heard_at, has_ended, stats, findings }) in sessions {
        let node = nodes.entry(name).or_default();
        *node = NodeStats {
            name: name.clone(),
            execs: node.execs.saturating_add(stats.execs),
            elapsed_s: node.elapsed_s + stats.elapsed_s,
            edges: stats.edges().0,
            findings: findings.len(),
            heard_at: *heard_at,
            has_ended: *has_ended,
        };
        all.execs = all.execs.saturating_add(stats.execs);
        all.valid_execs = all.valid_execs.saturating_add(stats.valid_execs);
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
    (all.aims, all.aims_reached) =
        (records.aims.len(), records.aims.iter().filter(|aim| aim.reached_s.is_some()).count());
    [all.crashes, all.hangs, all.ooms, all.superlinear, all.leaks] = Kind::count(findings);
    Stats {
        execs_per_s: all.execs as f64 / all.elapsed_s.max(1e-3),
        nodes: nodes.into_values().collect(),
        ..all
    }
}
