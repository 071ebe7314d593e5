//! `records.json`: each key's best value and its holder, so that `show` needs no target.
//! `wayfuzz trace` prints one run's values in the same shape.

use super::aims::AimRecord;
use super::layout::QUEUE;
use crate::files::input_name;
use crate::text;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use wayfuzz_core::keys::{KeyName, Keys, Map, rank};
use wayfuzz_core::location::Location;
use wayfuzz_engine::HeldRecord;
use wayfuzz_protocol::reducer::Reducer;

/// No column of a table is padded to more than this.
const WIDEST_COLUMN: usize = 72;

/// The contents of `records.json`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Records {
    pub maps: Vec<MapRecords>,
    /// With `--diff`, each changed line that has code.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed_lines: Vec<ChangedLine>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aims: Vec<AimRecord>,
}

#[derive(Serialize, Deserialize)]
pub struct ChangedLine {
    pub location: Location,
    pub reached: bool,
}

#[derive(Serialize, Deserialize)]
pub struct MapRecords {
    pub domain: String,
    pub name: String,
    pub reducer: String,
    pub keys: usize,
    /// A record for each key that has moved, the best first.
    pub records: Vec<KeyRecord>,
}

#[derive(Serialize, Deserialize)]
pub struct KeyRecord {
    #[serde(flatten)]
    pub name: KeyName,
    pub value: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aggregate: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
}

impl Records {
    /// Every map that is on, with the given records, each of which comes with its map's number.
    pub fn new(keys: &Keys, records: impl Iterator<Item = (usize, KeyRecord)>) -> Records {
        let empty = |map: &Map| MapRecords {
            domain: map.spec.domain.clone(),
            name: map.spec.name.clone(),
            reducer: map.spec.reducer.name().into(),
            keys: map.keys,
            records: Vec::new(),
        };
        let mut maps: Vec<_> = keys.maps.iter().map(empty).collect();
        records.for_each(|(map, record)| maps[map].records.push(record));
        for (map, known) in maps.iter_mut().zip(&keys.maps) {
            let order = |record: &KeyRecord| Reverse(rank(known.spec.reducer, record.value));
            map.records.sort_by(|a, b| (order(a), &a.name).cmp(&(order(b), &b.name)));
        }
        // The user's goals come before the two domains that every build has.
        let usual = [wayfuzz_domains::DEFAULT, wayfuzz_domains::COVERAGE];
        maps.sort_by_key(|map| (usual.iter().position(|name| *name == map.domain), map.domain.clone()));
        let changed = keys
            .changed_lines()
            .map(|(location, reached)| ChangedLine { location: location.clone(), reached });
        Records { maps, changed_lines: changed.collect(), aims: Vec::new() }
    }

    /// The records that a search's corpus holds, without its aims.
    pub fn of_holders(held: &[HeldRecord], keys: &Keys) -> Records {
        let mut paths = FxHashMap::default();
        let records = held.iter().map(|held| {
            // Each bit has a record of its own, but users know the key by all its bits.
            let has_bits =
                matches!(keys.maps[held.map].spec.reducer, Reducer::BitUnion | Reducer::BitIntersect);
            let path =
                paths.entry(held.holder).or_insert_with(|| format!("{QUEUE}/{}", input_name(&held.input)));
            let record = KeyRecord {
                name: keys.name_of(held.key),
                value: if has_bits { held.aggregate } else { held.value },
                aggregate: Some(held.aggregate),
                input: Some(path.clone()),
            };
            (held.map, record)
        });
        Records::new(keys, records)
    }
}

impl MapRecords {
    /// A heading, and the best record of each source line, for at most `most` lines.
    pub fn table(&self, most: usize) -> String {
        let mut seen = BTreeSet::new();
        let lines: Vec<_> = self.records.iter().filter(|record| seen.insert(&record.name)).collect();
        let counts = [self.records.len(), self.keys].map(|count| text::grouped(count as u64));
        let mut table =
            format!("{}.{} ({}): {} of {} keys", self.domain, self.name, self.reducer, counts[0], counts[1]);
        let cells = |record: &&KeyRecord| {
            let value = if self.reducer.starts_with("bit_") {
                format!("{:#x}", record.value)
            } else {
                text::grouped(record.value)
            };
            let name = match &record.name {
                KeyName::Location(location) => location.to_string(),
                KeyName::Key(key) => format!("key {key}"),
            };
            [value, name, record.input.clone().unwrap_or_default()]
        };
        let rows: Vec<_> = lines.iter().take(most).map(cells).collect();
        let [value_width, name_width] = [0, 1].map(|column| {
            rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(WIDEST_COLUMN)
        });
        for [value, name, input] in rows {
            table += format!("\n  {value:>value_width$}  {name:name_width$}  {input}").trim_end();
        }
        if lines.len() > most {
            table +=
                &format!("\n  and {} more, which --all shows", text::grouped((lines.len() - most) as u64));
        }
        table
    }
}
