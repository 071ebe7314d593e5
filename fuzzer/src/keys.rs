//! Every key that the target has declared: its map, its site and its aggregate.
//! All workers share one, so a key has the same number in every process.

use crate::aim::Chart;
use crate::location::Location;
use crate::patch::Patch;
use crate::target::memory::SharedFile;
use anyhow::{Context, Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use wayfuzz_domains::{ANNOTATIONS, COVERAGE};
use wayfuzz_protocol::channel::Report;
use wayfuzz_protocol::message::{Declaration, Placement};
use wayfuzz_protocol::reducer::{MapSpec, Reducer, read_value};
use wayfuzz_protocol::unit::{Array, PAGE, Role, Row, SPACE, SiteTable, is_standard_library};

/// Which of the built-in domains are on.
#[derive(Clone, Default)]
pub struct Selection {
    pub only: Option<Vec<String>>,
    pub no_coverage: bool,
    pub no_annotations: bool,
    pub patch: Option<Patch>,
}

impl Selection {
    fn includes(&self, domain: &str) -> bool {
        match domain {
            COVERAGE => !self.no_coverage,
            ANNOTATIONS => !self.no_annotations,
            _ => self.only.as_ref().is_none_or(|only| only.iter().any(|name| name == domain)),
        }
    }
}

pub struct Domain {
    pub name: String,
    pub enabled: bool,
}

pub struct Map {
    pub spec: MapSpec,
    pub domain: usize,
    pub keys: usize,
    /// How many keys have moved, and the most extreme value that moved one.
    pub moved: usize,
    pub best: Option<u64>,
}

/// The keys of one map in one unit.
struct KeyRange {
    start: u32,
    end: u32,
    map: usize,
    /// A site table, and a list in it.
    sites: Option<(usize, usize)>,
    /// Each function's first site.
    starts: Vec<u32>,
}

/// What a process needs when it loads a unit.
#[derive(Clone)]
pub struct Unit {
    pub placement: Placement,
    /// The offsets in the cell space of the sites that the patch changed.
    pub changed: Vec<u32>,
    /// Bytes for other offsets there, once distances are known.
    pub distances: Vec<(u32, Arc<[u8]>)>,
    /// The rest of its last page, which no hook writes.
    pub padding: Range<usize>,
}

/// A value that a run left at a key.
#[derive(Clone, Copy, Debug)]
pub struct Write {
    pub key: u32,
    pub map: usize,
    pub value: u64,
    /// Under a custom reducer, the aggregate that the target computed, if it moved.
    pub reduced: Option<u64>,
}

pub struct Keys {
    pub selection: Selection,
    pub domains: Vec<Domain>,
    pub maps: Vec<Map>,
    pub aggregates: SharedFile,
    /// How many sites of each kind there are.
    pub site_counts: BTreeMap<String, usize>,
    pub has_changed_sites: bool,
    /// The units that carry a graph, and the number of lines aimed at.
    pub charts: Vec<Chart>,
    pub aims: u32,
    units: FxHashMap<u64, Unit>,
    ranges: Vec<KeyRange>,
    pub tables: Vec<SiteTable>,
    files: FxHashSet<PathBuf>,
    forwarding: FxHashSet<(PathBuf, u32)>,
    /// For each line of the patch that has code, the coverage keys of that code.
    changed_lines: BTreeMap<Location, Vec<u32>>,
    used: usize,
}

impl Keys {
    pub fn new(selection: Selection) -> Result<Keys> {
        Ok(Keys {
            selection,
            domains: Vec::new(),
            maps: Vec::new(),
            aggregates: SharedFile::read_only_to_others(c"wayfuzz-aggregates", SPACE)?,
            site_counts: BTreeMap::new(),
            has_changed_sites: false,
            charts: Vec::new(),
            aims: 0,
            units: FxHashMap::default(),
            ranges: Vec::new(),
            tables: Vec::new(),
            files: FxHashSet::default(),
            forwarding: FxHashSet::default(),
            changed_lines: BTreeMap::new(),
            used: 0,
        })
    }

    pub fn unit(&self, id: u64) -> Option<Unit> {
        self.units.get(&id).cloned()
    }

    /// For the processes that start from now on.
    pub fn set_distances(&mut self, unit: u64, distances: Vec<(u32, Arc<[u8]>)>) {
        self.units.entry(unit).and_modify(|unit| unit.distances = distances);
    }

    pub fn add_unit(&mut self, unit: Declaration, site_table: &[u8]) -> Result<Unit> {
        const DAMAGED: &str = "the target's site table is damaged: rebuild every file with this wayfuzz-cc";
        if let Some(known) = self.unit(unit.layout.id) {
            return Ok(known);
        }
        let table: SiteTable = postcard::from_bytes(site_table).context(DAMAGED)?;
        ensure!(is_consistent(&unit, &table), DAMAGED);
        let (base, size) = (self.used, unit.layout.size as usize);
        ensure!(base + size <= SPACE, "the target's maps need more than 1 GiB: give them fewer keys or bits");
        self.used += size;

        let mut added = Unit {
            placement: Placement { base: base as u32, enabled: Vec::new() },
            changed: Vec::new(),
            distances: Vec::new(),
            padding: base..base + size,
        };
        let mut chart = Chart::new(unit.layout.id, self.tables.len());
        for (array, spec) in unit.layout.arrays.iter().zip(unit.maps) {
            let start = base as u32 + array.offset;
            added.padding.start = base + array.end(spec.as_ref());
            chart.add(
                array,
                spec.as_ref().filter(|spec| self.selection.includes(&spec.domain)),
                start,
                &table,
            );
            if array.role == Role::Changed {
                added.changed.extend(self.changed_sites(&table, array).iter().map(|(site, _)| start + site));
            }
            if spec.as_ref().is_some_and(|spec| spec.domain == COVERAGE) {
                for (site, line) in self.changed_sites(&table, array) {
                    self.changed_lines.entry(line).or_default().push(start + site);
                }
            }
            added.placement.enabled.push(match &array.role {
                Role::Gates { domain } => self.selection.includes(domain),
                _ => spec.is_some_and(|spec| self.add_cells(spec, array, start)),
            });
        }
        self.has_changed_sites |= !added.changed.is_empty();
        for list in &table.lists {
            *self.site_counts.entry(list.kind.clone()).or_default() += list.rows.len();
        }
        let files: FxHashSet<u32> =
            table.lists.iter().flat_map(|list| &list.rows).map(|row| row.file).collect();
        self.files.extend(files.into_iter().map(|file| string(&table, file).into()));
        self.forwarding
            .extend(table.forwarding.iter().map(|row| (string(&table, row.file).into(), row.line)));
        self.charts.extend(chart.fits(&table).then_some(chart));
        self.tables.push(table);
        self.units.insert(unit.layout.id, added.clone());
        Ok(added)
    }

    /// The sites of the array that the patch changed, each with the line that it changed.
    fn changed_sites(&self, table: &SiteTable, array: &Array) -> Vec<(u32, Location)> {
        let (Some(patch), Some(list)) = (&self.selection.patch, array.sites) else { return Vec::new() };
        let list = &table.lists[list as usize];
        let mut changed_in = FxHashMap::default();
        let others = table.edge_lines.iter().copied().filter(|_| list.kind == "edge");
        let mut rows: Vec<_> = (0..).zip(list.rows.iter().copied()).chain(others).collect();
        rows.retain(|&(site, row)| {
            let lines = changed_in.entry(row.file).or_insert_with(|| patch.lines_of(string(table, row.file)));
            (site as usize) < list.rows.len() && lines.is_some_and(|lines| lines.contains(&row.line))
        });
        rows.into_iter().map(|(site, row)| (site, location(table, row))).collect()
    }

    /// Returns whether the map's domain is on.
    fn add_cells(&mut self, spec: MapSpec, array: &Array, start: u32) -> bool {
        let domain = self.domains.iter().position(|domain| domain.name == spec.domain).unwrap_or_else(|| {
            self.domains
                .push(Domain { name: spec.domain.clone(), enabled: self.selection.includes(&spec.domain) });
            self.domains.len() - 1
        });
        if !self.domains[domain].enabled {
            return false;
        }
        let end = start + (array.elements() * spec.stride()) as u32;
        for key in (start..end).step_by(spec.stride()).filter(|_| spec.first != 0) {
            self.aggregates.write(key as usize, &spec.first.to_le_bytes()[..spec.width.into()]);
        }
        let map = self.maps.iter().position(|map| map.spec == spec).unwrap_or_else(|| {
            self.maps.push(Map { spec, domain, keys: 0, moved: 0, best: None });
            self.maps.len() - 1
        });
        self.maps[map].keys += array.elements();
        let sites = array.sites.map(|list| (self.tables.len(), list as usize));
        self.ranges.extend((start < end).then_some(KeyRange {
            start,
            end,
            map,
            sites,
            starts: array.starts.clone(),
        }));
        true
    }

    fn range_of(&self, key: u32) -> Option<&KeyRange> {
        self.ranges
            .get(self.ranges.partition_point(|range| range.end <= key))
            .filter(|range| range.start <= key)
    }

    /// Drops the reports that name no key, which a target that writes over shared memory may leave.
    pub fn writes(&self, reports: &[Report]) -> Vec<Write> {
        let mut writes: Vec<Write> = Vec::with_capacity(reports.len());
        let mut last: Option<&KeyRange> = None;
        for report in reports {
            last = last
                .filter(|range| (range.start..range.end).contains(&report.key))
                .or_else(|| self.range_of(report.key));
            let Some(range) = last else { continue };
            let spec = &self.maps[range.map].spec;
            let (key, value) = (report.key, report.value.min(spec.largest()));
            if (key - range.start) as usize & (spec.stride() - 1) == 0 {
                writes.push(Write { key, map: range.map, value, reduced: None });
            } else if let Some(write) =
                writes.last_mut().filter(|write| write.key + u32::from(spec.width) == key)
            {
                write.reduced = Some(value);
            }
        }
        writes
    }

    /// What a run that died left in its cells.
    pub fn read_cells(&self, cells: &SharedFile, input: u32) -> Vec<Report> {
        let mut reports = Vec::new();
        for range in &self.ranges {
            let spec = &self.maps[range.map].spec;
            let bytes = cells.read(range.start as usize..range.end as usize);
            let keyed = (range.start..).step_by(spec.stride()).zip(bytes.chunks_exact(spec.stride()));
            reports.extend(
                keyed.filter_map(|(key, cell)| Some(Report { input, key, value: spec.written(cell)? })),
            );
        }
        reports
    }

    pub fn aggregate(&self, key: u32, map: usize) -> u64 {
        read_value(self.aggregates.read(key as usize..key as usize + usize::from(self.maps[map].spec.width)))
    }

    /// The aggregate before and after a write.
    pub fn reduce(&self, write: &Write) -> (u64, u64) {
        let before = self.aggregate(write.key, write.map);
        match self.maps[write.map].spec.reducer {
            Reducer::Custom => (before, write.reduced.unwrap_or(before)),
            reducer => (before, reducer.reduce(before, write.value)),
        }
    }

    pub fn set_aggregate(&mut self, write: &Write, aggregate: u64) {
        let is_first_move = self.aggregate(write.key, write.map) == self.maps[write.map].spec.first;
        let map = &mut self.maps[write.map];
        map.moved += usize::from(is_first_move);
        map.best = [map.best, Some(write.value)]
            .into_iter()
            .flatten()
            .max_by_key(|&value| rank(map.spec.reducer, value));
        self.aggregates.write(write.key as usize, &aggregate.to_le_bytes()[..map.spec.width.into()]);
    }

    pub fn name_of(&self, key: u32) -> KeyName {
        let Some(range) = self.range_of(key) else { return KeyName::Key(key) };
        let index = (key - range.start) / self.maps[range.map].spec.stride() as u32;
        range.sites.map_or(KeyName::Key(index), |(table, list)| {
            let table = &self.tables[table];
            KeyName::Location(location(table, table.lists[list].rows[index as usize]))
        })
    }

    /// The line of a key that has a site.
    pub fn location_of(&self, key: u32) -> Location {
        if let KeyName::Location(location) = self.name_of(key) { location } else { Location::default() }
    }

    /// For an edge's key, the key of the edge by which its function is entered, as the compiler left it.
    pub fn entry_of(&self, key: u32) -> u32 {
        let Some(range) = self.range_of(key) else { return key };
        let stride = self.maps[range.map].spec.stride() as u32;
        let functions = range.starts.partition_point(|&first| first <= (key - range.start) / stride);
        range.starts[..functions].last().map_or(key, |first| range.start + first * stride)
    }

    /// For an edge's key that starts a loop's round: the loop's depth, and its statement if it has one.
    pub fn loop_at(&self, key: u32) -> Option<(u32, Option<Location>)> {
        let range = self.range_of(key)?;
        let table = &self.tables[range.sites?.0];
        let site = (key - range.start) / self.maps[range.map].spec.stride() as u32;
        let found = table.loops[table.loops.binary_search_by_key(&site, |found| found.site).ok()?];
        Some((found.depth, found.statement.map(|row| location(table, row))))
    }

    pub fn is_on(&self, domain: &str) -> bool {
        self.domains.iter().any(|known| known.enabled && known.name == domain)
    }

    /// Each line of the patch that has code, and whether any run has reached it.
    pub fn changed_lines(&self) -> impl Iterator<Item = (&Location, bool)> {
        let taken = |&key: &u32| self.range_of(key).is_some_and(|range| self.aggregate(key, range.map) != 0);
        self.changed_lines.iter().map(move |(line, keys)| (line, keys.iter().any(taken)))
    }

    /// Whether a frame is in the user's instrumented code.
    pub fn is_own_code(&self, frame: &Location) -> bool {
        self.files.contains(Path::new(&frame.file)) && !is_standard_library(&frame.file)
    }

    pub fn has_rust(&self) -> bool {
        self.files.iter().any(|file| file.extension().is_some_and(|extension| extension == "rs"))
    }

    /// Whether a frame is an allocation wrapper that passes on its caller's request.
    pub fn forwards(&self, frame: &Location) -> bool {
        self.forwarding.contains(&(PathBuf::from(&frame.file), frame.line))
    }

    /// The target's constant strings.
    pub fn literals(&self) -> Vec<Vec<u8>> {
        let distinct: BTreeSet<_> = self.tables.iter().flat_map(|table| &table.literals).collect();
        distinct.into_iter().cloned().collect()
    }

    /// `file:function` for every instrumented function.
    pub fn functions(&self) -> FxHashSet<String> {
        let in_table = |table: &SiteTable| {
            let rows = table.lists.iter().flat_map(|list| &list.rows);
            let distinct: FxHashSet<_> = rows.map(|row| (row.file, row.function)).collect();
            let locations =
                distinct.into_iter().map(|(file, function)| location(table, Row { file, line: 0, function }));
            locations.map(|at| format!("{}:{}", at.file_name(), at.function)).collect::<Vec<_>>()
        };
        self.tables.iter().flat_map(in_table).collect()
    }
}

/// Orders values so that the greatest is the one that the reducer seeks.
pub fn rank(reducer: Reducer, value: u64) -> u64 {
    if matches!(reducer, Reducer::Min | Reducer::BitIntersect) { !value } else { value }
}

/// A key as a user knows it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyName {
    Location(Location),
    Key(u32),
}

pub fn string(table: &SiteTable, number: u32) -> &str {
    table.strings.get(number as usize).map_or("", String::as_str)
}

pub fn location(table: &SiteTable, row: Row) -> Location {
    Location {
        file: string(table, row.file).into(),
        line: row.line,
        function: string(table, row.function).into(),
    }
}

/// Arrays lie in order within the unit, and have an element for each row of their list.
fn is_consistent(unit: &Declaration, table: &SiteTable) -> bool {
    let mut used = 0;
    let fits = |(array, spec): (&Array, &Option<MapSpec>)| {
        let in_order = array.offset as usize >= used;
        used = array.end(spec.as_ref());
        let rows = |list: u32| table.lists.get(list as usize).map(|list| list.rows.len());
        in_order
            && used <= unit.layout.size as usize
            && spec.as_ref().is_none_or(|spec| [1, 2, 4, 8].contains(&spec.width))
            && array.sites.is_none_or(|list| rows(list) == Some(array.elements()))
    };
    (unit.layout.size as usize).is_multiple_of(PAGE)
        && unit.layout.arrays.len() == unit.maps.len()
        && unit.layout.arrays.iter().zip(&unit.maps).all(fits)
}
