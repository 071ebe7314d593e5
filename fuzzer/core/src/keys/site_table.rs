//! Reads the site table that comes with a unit. A target may have damaged it, so every index is checked.

use crate::location::Location;
use crate::patch::Patch;
use rustc_hash::FxHashMap;
use wayfuzz_protocol::message::Declaration;
use wayfuzz_protocol::reducer::MapSpec;
use wayfuzz_protocol::unit::{Array, PAGE, Row, SiteTable};

/// The table's string with a number, or an empty string if it has none.
pub fn string(table: &SiteTable, number: u32) -> &str {
    table.strings.get(number as usize).map_or("", String::as_str)
}

/// The source line that a row of the table names.
pub fn location(table: &SiteTable, row: Row) -> Location {
    Location {
        file: string(table, row.file).into(),
        line: row.line,
        function: string(table, row.function).into(),
    }
}

/// Whether the arrays lie in order within the unit, and each has an element for each row of its list of sites.
pub(super) fn is_consistent(unit: &Declaration, table: &SiteTable) -> bool {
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

/// The sites of an array whose code the patch changed, each with the line that it changed.
pub(super) fn changed_sites(table: &SiteTable, array: &Array, patch: Option<&Patch>) -> Vec<(u32, Location)> {
    let (Some(patch), Some(list)) = (patch, array.sites) else { return Vec::new() };
    let list = &table.lists[list as usize];
    let mut rows: Vec<_> = (0..).zip(list.rows.iter().copied()).collect();
    if list.kind == "edge" {
        rows.extend(&table.edge_lines);
    }
    let mut changed_in = FxHashMap::default();
    rows.retain(|&(site, row)| {
        let lines = changed_in.entry(row.file).or_insert_with(|| patch.lines_of(string(table, row.file)));
        (site as usize) < list.rows.len() && lines.is_some_and(|lines| lines.binary_search(&row.line).is_ok())
    });
    rows.into_iter().map(|(site, row)| (site, location(table, row))).collect()
}
