//! Lets an executor that is not native declare maps and sites. Each declaration becomes a unit, as the plugin makes them.

use crate::launch::Launch;
use crate::roles::ROLES;
use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use wayfuzz_core::location::Location;
use wayfuzz_core::roles::DomainRole;
use wayfuzz_protocol::map_rule::MapRule;
use wayfuzz_protocol::message::Declaration;
use wayfuzz_protocol::reducer::{MapSpec, Reducer};
use wayfuzz_protocol::unit::{Array, Layout, MAX_KEYS, PAGE, Role, Row, SiteList, SiteTable};
use xxhash_rust::xxh3::xxh3_64;

/// The keys that one declaration added to a map. They are numbered from zero.
#[derive(Clone, Copy, Debug)]
pub struct MapHandle {
    first_key: u32,
    stride: u32,
    keys: u32,
}

impl MapHandle {
    /// The key with an index. As in the C headers, an index past the end wraps round.
    pub(crate) fn key(self, index: usize) -> u32 {
        self.first_key + (index % self.keys as usize) as u32 * self.stride
    }
}

impl Launch {
    /// Declares a map with the integer keys from 0 up to `keys`, and values of 64 bits.
    ///
    /// A domain with the name of a built-in one plays its part: `"coverage"` is scheduled as coverage, and its values
    /// stop at 255. Any other name is a goal. Declaring the same map again returns the same keys, so each executor
    /// can declare what it needs.
    pub fn declare_map(&self, domain: &str, name: &str, reducer: Reducer, keys: usize) -> Result<MapHandle> {
        let spec = map_spec(domain, name, reducer, keys)?;
        let spec = MapSpec { keys: Some(keys as u32), ..spec };
        self.declare(spec, vec![0, keys as u32], SiteTable::default())
    }

    /// Declares a map with a key for each of these sites, so that its records have source lines.
    ///
    /// Call it again with other sites to add them to the same map, such as when the target loads more code.
    pub fn declare_sites(
        &self,
        domain: &str,
        name: &str,
        reducer: Reducer,
        sites: &[Location],
    ) -> Result<MapHandle> {
        let spec = map_spec(domain, name, reducer, sites.len())?;
        self.declare(spec, function_starts(sites), site_table(sites))
    }

    /// Says of the map with a full name what `DSF_COST` or `DSF_LIMIT` would.
    #[doc(hidden)]
    pub fn declare_rule(&self, rule: &MapRule) -> Result<()> {
        let (unit, site_table) = rule.to_unit();
        self.keys.lock().add_unit(unit, &site_table).map(drop)
    }

    fn declare(&self, spec: MapSpec, starts: Vec<u32>, table: SiteTable) -> Result<MapHandle> {
        self.declare_with(spec, starts, table, false)
    }

    /// Adds a unit with the map's cells and, if `has_distances`, the array that directed search looks for.
    pub(crate) fn declare_with(
        &self,
        spec: MapSpec,
        starts: Vec<u32>,
        table: SiteTable,
        has_distances: bool,
    ) -> Result<MapHandle> {
        let role = Role::Cells { domain: spec.domain.clone(), map: spec.name.clone() };
        let sites = if table.lists.is_empty() { None } else { Some(0) };
        let cells = Array { role, offset: 0, sites, starts };
        let keys = cells.elements() as u32;
        let stride = spec.stride() as u32;
        let mut size = cells.end(Some(&spec));
        let mut arrays = vec![cells.clone()];
        let mut maps = vec![Some(spec)];
        if has_distances {
            let distances = Array { role: Role::Distance, offset: size as u32, ..cells };
            size = distances.end(None);
            arrays.push(distances);
            maps.push(None);
        }
        let table = postcard::to_allocvec(&table)?;
        let id = xxh3_64(&postcard::to_allocvec(&(&maps, &table))?);
        let groups = arrays[0].starts.len() as u32 - 1;
        let layout = Layout { id, size: size.next_multiple_of(PAGE) as u32, groups, arrays };
        let unit = self.keys.lock().add_unit(Declaration { layout, maps }, &table)?;
        Ok(MapHandle { first_key: unit.placement.base, stride, keys })
    }
}

pub(crate) fn map_spec(domain: &str, name: &str, reducer: Reducer, keys: usize) -> Result<MapSpec> {
    ensure!(
        (1..=MAX_KEYS).contains(&(keys as u64)),
        "the map {domain}.{name} is declared with {keys} keys: give it from 1 to {MAX_KEYS}"
    );
    ensure!(
        reducer != Reducer::Custom,
        "the map {domain}.{name} has a custom reducer, which only a native target can run: choose a built-in one"
    );
    let width = if (ROLES.of_domain)(domain) == DomainRole::Coverage { 1 } else { 8 };
    let spec = MapSpec { domain: domain.into(), name: name.into(), keys: None, reducer, first: 0, width };
    Ok(MapSpec { first: if reducer.seeks_less() { spec.largest() } else { 0 }, ..spec })
}

/// The index of the first site of each run of sites in one function, and then the number of sites.
pub(crate) fn function_starts(sites: &[Location]) -> Vec<u32> {
    let mut starts = vec![0];
    for function in sites.chunk_by(|a, b| a.file == b.file && a.function == b.function) {
        starts.push(starts[starts.len() - 1] + function.len() as u32);
    }
    starts
}

pub(crate) fn site_table(sites: &[Location]) -> SiteTable {
    let mut strings = Vec::new();
    let mut numbers = FxHashMap::default();
    let mut number = |text: &String| {
        *numbers.entry(text.clone()).or_insert_with(|| {
            strings.push(text.clone());
            strings.len() as u32 - 1
        })
    };
    let row = |at: &Location| Row { file: number(&at.file), line: at.line, function: number(&at.function) };
    let rows = sites.iter().map(row).collect();
    SiteTable { strings, lists: vec![SiteList { kind: "edge".into(), rows }], ..SiteTable::default() }
}
