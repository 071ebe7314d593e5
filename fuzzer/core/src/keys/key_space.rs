//! Gives each unit of the target its keys, and folds written values into their aggregates.

use super::graph_arrays::GraphArrays;
use super::rules::Rules;
use super::selection::Selection;
use super::site_table::{changed_sites, is_consistent, string};
use crate::location::Location;
use crate::roles::{Counter, DomainRole, MapShape, Roles};
use anyhow::{Context, Result, ensure};
use memmap2::MmapMut;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use wayfuzz_protocol::channel::Report;
use wayfuzz_protocol::line_hashes::HashedLines;
use wayfuzz_protocol::message::{Declaration, Placement};
use wayfuzz_protocol::reducer::{MapSpec, Reducer, read_value};
use wayfuzz_protocol::unit::{Array, PROBED_KIND, REGEX_KIND, RegexRepetition, Role, SiteTable};

/// A domain that the target has declared.
pub struct Domain {
    /// Its name, as the user knows it.
    pub name: String,
    /// What it is for.
    pub role: DomainRole,
    /// Whether the user left it on. A domain that is off has no maps.
    pub enabled: bool,
}

/// A map of a domain that is on, over all the units that have keys in it.
pub struct Map {
    /// Its declaration.
    pub spec: MapSpec,
    /// The number of its domain in `Keys::domains`.
    pub domain: usize,
    /// The role of that domain.
    pub role: DomainRole,
    /// The name of the cost that it counts, if it counts one: the name in its `DSF_COST`, or else `DOMAIN.MAP`.
    pub resource: Option<String>,
    /// How its values are to be read as that cost.
    pub counter: Option<Counter>,
    /// The value past which a run fails.
    pub limit: Option<u64>,
    /// The kinds of site that its keys are at.
    site_kinds: BTreeSet<String>,
    /// How many keys it has.
    pub keys: usize,
    /// How many of them have moved.
    pub moved: usize,
    /// The most extreme value that has moved a key: the map's worst case.
    pub best: Option<u64>,
    /// The key that was the first to reach `best`.
    pub best_key: Option<u32>,
}

/// The keys of one map in one unit.
pub(super) struct KeyRange {
    pub start: u32,
    pub end: u32,
    pub map: usize,
    /// The numbers of a site table and of a list in it, if the keys are sites.
    pub sites: Option<(usize, usize)>,
    /// Each function's first site.
    pub function_starts: Vec<u32>,
}

/// What a process of the target has to be told when it loads a unit.
#[derive(Clone)]
pub struct Unit {
    /// Where the unit's cells go, and which of its arrays are on.
    pub placement: Placement,
    /// The offsets in the cell space of the sites that the patch changed.
    pub changed: Vec<u32>,
    /// Each offset in the cell space that takes distances to aims, with those distances.
    pub distances: Vec<(u32, Arc<[u8]>)>,
    /// The rest of its last page, which no hook writes.
    pub padding: Range<usize>,
}

/// A value that a run left at a key.
#[derive(Clone, Copy, Debug)]
pub struct Write {
    /// The key.
    pub key: u32,
    /// The number of the key's map.
    pub map: usize,
    /// The value at the end of the run.
    pub value: u64,
    /// Under a custom reducer, the aggregate that the target computed, if it moved.
    pub reduced: Option<u64>,
}

/// Every key that the target has declared. All workers share one, so a key has the same number in every process.
pub struct Keys {
    /// Which domains are on.
    pub selection: Selection,
    /// The domains, in the order in which they were declared.
    pub domains: Vec<Domain>,
    /// The maps of the domains that are on.
    pub maps: Vec<Map>,
    /// How many sites of each kind there are.
    pub site_counts: BTreeMap<String, usize>,
    /// Whether the patch changed a site that some domain asks about.
    pub has_changed_sites: bool,
    /// The units that carry a control-flow graph.
    pub graphs: Vec<GraphArrays>,
    /// The number of aims, which each process is told as it starts.
    pub aims: u32,
    /// The site table of each unit.
    pub tables: Vec<SiteTable>,
    /// What the target's regular expressions repeat.
    pub regex_repetitions: Vec<RegexRepetition>,
    /// The source files that have sites.
    pub(super) files: FxHashSet<PathBuf>,
    /// The lines at which an allocation wrapper passes on its caller's request.
    pub(super) forwarding: FxHashSet<(PathBuf, u32)>,
    /// For each file, the hash of each line that has code.
    pub(super) line_hashes: FxHashMap<PathBuf, FxHashMap<u32, u32>>,
    /// For each line of the patch that has code, the coverage keys of that code.
    pub(super) changed_lines: BTreeMap<Location, Vec<u32>>,
    pub(super) rules: Rules,
    roles: Roles,
    /// Each aggregate lies at the offset that is its key.
    aggregates: MmapMut,
    units: FxHashMap<u64, Unit>,
    ranges: Vec<KeyRange>,
    used: usize,
}

impl Keys {
    /// Starts with no keys. `aggregates` is zeroed memory, which the caller may share with targets.
    pub fn new(selection: Selection, roles: Roles, aggregates: MmapMut) -> Keys {
        Keys {
            selection,
            domains: Vec::new(),
            maps: Vec::new(),
            site_counts: BTreeMap::new(),
            has_changed_sites: false,
            graphs: Vec::new(),
            aims: 0,
            tables: Vec::new(),
            regex_repetitions: Vec::new(),
            files: FxHashSet::default(),
            forwarding: FxHashSet::default(),
            line_hashes: FxHashMap::default(),
            changed_lines: BTreeMap::new(),
            rules: Rules::default(),
            roles,
            aggregates,
            units: FxHashMap::default(),
            ranges: Vec::new(),
            used: 0,
        }
    }

    /// The unit with an id, if it has been added.
    pub fn unit(&self, id: u64) -> Option<Unit> {
        self.units.get(&id).cloned()
    }

    /// The id and the keys of each unit, in the order of their keys.
    pub fn unit_places(&self) -> Vec<(u64, Range<u32>)> {
        let place = |(&id, unit): (&u64, &Unit)| (id, unit.placement.base..unit.padding.end as u32);
        let mut places: Vec<_> = self.units.iter().map(place).collect();
        places.sort_by_key(|(id, keys)| (keys.end, *id));
        places
    }

    /// Sets a unit's distances to aims, for the processes that start from now on.
    pub fn set_distances(&mut self, unit: u64, distances: Vec<(u32, Arc<[u8]>)>) {
        self.units.entry(unit).and_modify(|unit| unit.distances = distances);
    }

    /// Gives a unit its keys, unless it has them already. `site_table` is in the format of postcard.
    pub fn add_unit(&mut self, unit: Declaration, site_table: &[u8]) -> Result<Unit> {
        const DAMAGED: &str = "the target's site table is damaged: rebuild every file with this wayfuzz-cc";
        if let Some(known) = self.unit(unit.layout.id) {
            return Ok(known);
        }
        let (table, rest): (SiteTable, _) = postcard::take_from_bytes(site_table).context(DAMAGED)?;
        let (hashed, rest): (Vec<HashedLines>, _) = if rest.is_empty() {
            (Vec::new(), rest)
        } else {
            postcard::take_from_bytes(rest).context(DAMAGED)?
        };
        // A unit with no sites may have a rule. A later release may have one of a kind that this one cannot follow.
        if table.lists.is_empty()
            && let Ok(rule) = postcard::from_bytes(rest)
        {
            self.rules.add(rule)?;
        }
        if table.lists.iter().any(|list| list.kind == REGEX_KIND) {
            self.regex_repetitions.extend(postcard::from_bytes::<Vec<_>>(rest).context(DAMAGED)?);
        }
        for HashedLines { file, lines } in hashed {
            self.line_hashes.entry(file.into()).or_default().extend(lines);
        }
        ensure!(is_consistent(&unit, &table), DAMAGED);
        let base = self.used;
        let end = base + unit.layout.size as usize;
        ensure!(
            end <= self.aggregates.len(),
            "the target's maps need more than 1 GiB: give them fewer keys or bits"
        );
        self.used = end;

        let mut added = Unit {
            placement: Placement { base: base as u32, enabled: Vec::new() },
            changed: Vec::new(),
            distances: Vec::new(),
            padding: base..end,
        };
        let mut graph = GraphArrays::new(unit.layout.id, self.tables.len(), rest);
        for (array, spec) in unit.layout.arrays.iter().zip(unit.maps) {
            let start = base as u32 + array.offset;
            added.padding.start = base + array.end(spec.as_ref());
            let map = spec.as_ref().map(|spec| (spec, (self.roles.of_domain)(&spec.domain)));
            graph.add(array, map.filter(|(spec, _)| self.is_selected(&spec.domain)), start, &table);
            let changed = || changed_sites(&table, array, self.selection.patch.as_ref());
            if array.role == Role::Changed {
                added.changed.extend(changed().iter().map(|(site, _)| start + site));
            }
            if matches!(map, Some((_, DomainRole::Coverage))) {
                for (site, line) in changed() {
                    self.changed_lines.entry(line).or_default().push(start + site);
                }
            }
            added.placement.enabled.push(match &array.role {
                Role::Gates { domain } => self.is_selected(domain),
                _ => spec.is_some_and(|spec| self.add_cells(spec, array, start, &table)),
            });
        }
        self.has_changed_sites |= !added.changed.is_empty();
        if graph.fits(&table) {
            self.graphs.push(graph);
        }
        self.add_table(table);
        self.apply_rules();
        self.units.insert(unit.layout.id, added.clone());
        Ok(added)
    }

    /// Works out each map's cost and limit anew. A map, its rules and the other maps of its domain come in any order.
    pub(super) fn apply_rules(&mut self) {
        let names = Vec::from_iter(self.maps.iter().map(|map| map.spec.full_name()));
        let shapes = Vec::from_iter(self.maps.iter().zip(&names).map(|(map, name)| MapShape {
            spec: &map.spec,
            cost: self.rules.costs.get(name),
            site_kinds: &map.site_kinds,
        }));
        let costs = Vec::from_iter((0..shapes.len()).map(|map| (self.roles.of_map)(&shapes, map)));
        for ((map, name), cost) in self.maps.iter_mut().zip(names).zip(costs) {
            (map.resource, map.counter) = cost.map(|cost| (cost.resource, cost.counter)).unzip();
            map.limit = self.rules.limit_of(&name);
        }
    }

    fn is_selected(&self, domain: &str) -> bool {
        self.selection.includes(domain, (self.roles.of_domain)(domain))
    }

    fn add_table(&mut self, table: SiteTable) {
        for list in &table.lists {
            *self.site_counts.entry(list.kind.clone()).or_default() += list.rows.len();
        }
        let files: FxHashSet<u32> =
            table.lists.iter().flat_map(|list| &list.rows).map(|row| row.file).collect();
        let files = files.into_iter().map(|file| string(&table, file));
        // The sites of a program with no source may have no file, as the frames of libc have none.
        let is_probed = table.lists.iter().any(|list| list.kind == PROBED_KIND);
        self.files.extend(files.filter(|file| !is_probed || !file.is_empty()).map(PathBuf::from));
        self.forwarding
            .extend(table.forwarding.iter().map(|row| (string(&table, row.file).into(), row.line)));
        self.tables.push(table);
    }

    /// Adds one unit's keys to a map. Returns whether the map's domain is on.
    fn add_cells(&mut self, spec: MapSpec, array: &Array, start: u32, table: &SiteTable) -> bool {
        let role = (self.roles.of_domain)(&spec.domain);
        let enabled = self.is_selected(&spec.domain);
        let domain = self.domains.iter().position(|domain| domain.name == spec.domain).unwrap_or_else(|| {
            self.domains.push(Domain { name: spec.domain.clone(), role, enabled });
            self.domains.len() - 1
        });
        if !enabled {
            return false;
        }
        let end = start + (array.elements() * spec.stride()) as u32;
        // Writing zeros would only make the kernel allocate the pages.
        if spec.first != 0 {
            for key in (start..end).step_by(spec.stride()) {
                store(&mut self.aggregates, key, spec.width, spec.first);
            }
        }
        let map = self.maps.iter().position(|map| map.spec == spec).unwrap_or_else(|| {
            self.maps.push(Map {
                spec,
                domain,
                role,
                resource: None,
                counter: None,
                limit: None,
                site_kinds: BTreeSet::new(),
                keys: 0,
                moved: 0,
                best: None,
                best_key: None,
            });
            self.maps.len() - 1
        });
        self.maps[map].keys += array.elements();
        self.maps[map].site_kinds.extend(array.sites.map(|list| table.lists[list as usize].kind.clone()));
        if start < end {
            let sites = array.sites.map(|list| (self.tables.len(), list as usize));
            self.ranges.push(KeyRange { start, end, map, sites, function_starts: array.starts.clone() });
        }
        true
    }

    /// Whether a domain with the role is on.
    pub fn has_role(&self, role: DomainRole) -> bool {
        self.domains.iter().any(|domain| domain.enabled && domain.role == role)
    }

    /// Whether a map that is on counts the cost.
    pub fn counts(&self, counter: Counter) -> bool {
        self.maps.iter().any(|map| map.counter == Some(counter))
    }

    pub(super) fn range_of(&self, key: u32) -> Option<&KeyRange> {
        self.ranges
            .get(self.ranges.partition_point(|range| range.end <= key))
            .filter(|range| range.start <= key)
    }

    /// Turns a run's reports into writes. A target that writes over shared memory may leave reports that name
    /// no key, and those are dropped.
    pub fn writes(&self, reports: &[Report]) -> Vec<Write> {
        let mut writes: Vec<Write> = Vec::with_capacity(reports.len());
        let mut last: Option<&KeyRange> = None;
        for &Report { key, value, .. } in reports {
            if last.is_none_or(|range| !(range.start..range.end).contains(&key)) {
                last = self.range_of(key);
            }
            let Some(range) = last else { continue };
            let spec = &self.maps[range.map].spec;
            let value = value.min(spec.largest());
            if (key - range.start) as usize & (spec.stride() - 1) == 0 {
                writes.push(Write { key, map: range.map, value, reduced: None });
            } else if let Some(write) = writes.last_mut()
                && write.key + u32::from(spec.width) == key
            {
                write.reduced = Some(value);
            }
        }
        writes
    }

    /// The number of a domain that is on, and has the map of `DSF_DATA_FLOW`.
    pub fn data_flow_domain(&self) -> Option<usize> {
        let is_marker = |map: &&Map| map.spec.name == "data_flow" && self.domains[map.domain].enabled;
        self.maps.iter().find(is_marker).map(|map| map.domain)
    }

    /// Reads what a run that died left in the cell space, as the reports of the batch's input with that number.
    pub fn read_cells(&self, cells: &[u8], input: u32) -> Vec<Report> {
        let mut reports = Vec::new();
        for range in &self.ranges {
            let spec = &self.maps[range.map].spec;
            let bytes = &cells[range.start as usize..range.end as usize];
            let keyed = (range.start..).step_by(spec.stride()).zip(bytes.chunks_exact(spec.stride()));
            reports.extend(
                keyed.filter_map(|(key, cell)| Some(Report { input, key, value: spec.written(cell)? })),
            );
        }
        reports
    }

    /// The aggregate of a key, which is in the map with that number.
    #[inline]
    pub fn aggregate(&self, key: u32, map: usize) -> u64 {
        read_value(&self.aggregates[key as usize..][..self.maps[map].spec.width.into()])
    }

    /// The key's aggregate before a write, and what it would be after it.
    #[inline]
    pub fn reduce(&self, write: &Write) -> (u64, u64) {
        let before = self.aggregate(write.key, write.map);
        match self.maps[write.map].spec.reducer {
            Reducer::Custom => (before, write.reduced.unwrap_or(before)),
            reducer => (before, reducer.reduce(before, write.value)),
        }
    }

    /// Whether the write would change its key's aggregate.
    #[inline]
    pub fn moves(&self, write: &Write) -> bool {
        let (before, after) = self.reduce(write);
        before != after
    }

    /// Whether a move takes a new edge or serves a goal. Any other takes a known edge more often, or brings a
    /// comparison closer.
    pub fn is_major_move(&self, write: &Write) -> bool {
        let role = self.maps[write.map].role;
        role.is_goal() || self.is_new_edge(write)
    }

    /// Whether a write is to an edge that no run has taken.
    pub fn is_new_edge(&self, write: &Write) -> bool {
        self.maps[write.map].role == DomainRole::Coverage && self.aggregate(write.key, write.map) == 0
    }

    /// Stores the aggregate that a write has led to.
    pub fn set_aggregate(&mut self, write: &Write, aggregate: u64) {
        let is_first_move = self.aggregate(write.key, write.map) == self.maps[write.map].spec.first;
        let map = &mut self.maps[write.map];
        map.moved += usize::from(is_first_move);
        let reducer = map.spec.reducer;
        if map.best.is_none_or(|best| rank(reducer, write.value) > rank(reducer, best)) {
            map.best = Some(write.value);
            map.best_key = Some(write.key);
        }
        store(&mut self.aggregates, write.key, map.spec.width, aggregate);
    }
}

fn store(aggregates: &mut [u8], key: u32, width: u8, value: u64) {
    aggregates[key as usize..][..width.into()].copy_from_slice(&value.to_le_bytes()[..width.into()]);
}

/// Orders values so that the greatest is the one that the reducer seeks.
pub fn rank(reducer: Reducer, value: u64) -> u64 {
    if reducer.seeks_less() { !value } else { value }
}
