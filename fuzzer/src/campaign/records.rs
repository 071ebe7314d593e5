//! `records.json`: each key's best value and its holder, so that `show` needs no target.
//! A trace has the same shape.

use super::{QUEUE, input_name};
use crate::aim::AimRecord;
use crate::keys::{KeyName, Keys, rank};
use crate::location::Location;
use crate::search::Corpus;
use crate::text;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;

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
    /// The best first.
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
        let empty = |map: &crate::keys::Map| MapRecords {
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

    pub fn of(corpus: &Corpus, keys: &Keys, earlier_aims: &[AimRecord]) -> Records {
        use wayfuzz_protocol::reducer::Reducer::{BitIntersect, BitUnion};
        let mut all: Vec<_> = corpus.records.iter().collect();
        all.sort_unstable_by_key(|(id, record)| (id.key, Reverse(record.value)));
        all.dedup_by_key(|(id, _)| id.key);
        let mut names = FxHashMap::default();
        let records = all.into_iter().map(|(id, record)| {
            let (map, aggregate) = (record.map as usize, keys.aggregate(id.key, record.map as usize));
            let value = if matches!(keys.maps[map].spec.reducer, BitUnion | BitIntersect) {
                aggregate
            } else {
                record.value
            };
            let input = names
                .entry(record.holder)
                .or_insert_with(|| format!("{QUEUE}/{}", input_name(corpus.input_of(record))));
            (
                map,
                KeyRecord {
                    name: keys.name_of(id.key),
                    value,
                    aggregate: Some(aggregate),
                    input: Some(input.clone()),
                },
            )
        });
        let aims = corpus
            .chase
            .as_ref()
            .map(|chase| chase.records(keys, |key| corpus.shortest_holder(key), earlier_aims));
        Records { aims: aims.unwrap_or(earlier_aims.to_vec()), ..Records::new(keys, records) }
    }
}

impl MapRecords {
    /// A heading, and the best record of each source line, for at most `most` lines.
    pub fn table(&self, most: usize) -> String {
        let mut seen = BTreeMap::new();
        let lines: Vec<_> =
            self.records.iter().filter(|record| seen.insert(&record.name, ()).is_none()).collect();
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
        let [value_width, name_width] = [0, 1]
            .map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(72));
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
