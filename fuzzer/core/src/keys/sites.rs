//! What the site tables say of keys: their source lines, functions and loops.

use super::key_space::{KeyRange, Keys};
use super::site_table::location;
use crate::function_name::unqualified;
use crate::location::Location;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use wayfuzz_protocol::unit::{PROBED_KIND, PYTHON_KIND, REGEX_KIND, Row, SiteTable, is_standard_library};

/// How many native edges take as long as a statement of Python, and as a step of a regular expression.
const PYTHON_EDGE_WEIGHT: u64 = 32;
const REGEX_EDGE_WEIGHT: u64 = 8;

/// A key as a user knows it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyName {
    /// The source line of its site.
    Location(Location),
    /// The integer that the domain used, in a map whose keys are not sites.
    Key(u32),
}

impl Keys {
    fn index_in(&self, range: &KeyRange, key: u32) -> u32 {
        (key - range.start) / self.maps[range.map].spec.stride() as u32
    }

    /// The name under which a user knows the key.
    pub fn name_of(&self, key: u32) -> KeyName {
        let Some(range) = self.range_of(key) else { return KeyName::Key(key) };
        let index = self.index_in(range, key);
        range.sites.map_or(KeyName::Key(index), |(table, list)| {
            let table = &self.tables[table];
            KeyName::Location(location(table, table.lists[list].rows[index as usize]))
        })
    }

    /// The source line of a key, which is unknown if the key has no site.
    pub fn location_of(&self, key: u32) -> Location {
        if let KeyName::Location(location) = self.name_of(key) { location } else { Location::default() }
    }

    /// For an edge's key, the key of the edge by which its function is entered, after inlining.
    pub fn entry_of(&self, key: u32) -> u32 {
        let Some(range) = self.range_of(key) else { return key };
        let stride = self.maps[range.map].spec.stride() as u32;
        let site = self.index_in(range, key);
        let functions = range.function_starts.partition_point(|&first| first <= site);
        range.function_starts[..functions].last().map_or(key, |first| range.start + first * stride)
    }

    /// For the key of an edge that starts each round of a loop: the loop's depth, and its statement if it has one.
    pub fn loop_at(&self, key: u32) -> Option<(u32, Option<Location>)> {
        let range = self.range_of(key)?;
        let (table, _) = range.sites?;
        let table = &self.tables[table];
        let site = self.index_in(range, key);
        let found = table.loops[table.loops.binary_search_by_key(&site, |found| found.site).ok()?];
        Some((found.depth, found.statement.map(|row| location(table, row))))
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

    /// The paths of the files that have sites, in order.
    pub fn files(&self) -> BTreeSet<String> {
        self.files.iter().map(|file| file.to_string_lossy().into_owned()).collect()
    }

    /// The hash that the compiler took of a line's text.
    pub fn line_hash(&self, at: &Location) -> Option<u32> {
        self.line_hashes.get(Path::new(&at.file))?.get(&at.line).copied()
    }

    /// How many lines lie between the first and the last site of the function that a line is in.
    pub fn function_span(&self, at: &Location) -> u32 {
        let name = unqualified(&at.function);
        let mut lines = BTreeSet::new();
        for table in &self.tables {
            let strings = |is_wanted: &dyn Fn(&str) -> bool| -> Vec<u32> {
                (0..)
                    .zip(&table.strings)
                    .filter(|(_, text)| is_wanted(text))
                    .map(|(index, _)| index)
                    .collect()
            };
            let files = strings(&|text| Path::new(text) == Path::new(&at.file));
            if files.is_empty() {
                continue;
            }
            let functions = strings(&|text| text.contains(&name) && unqualified(text) == name);
            let rows = table.lists.iter().flat_map(|list| &list.rows);
            let own = rows.filter(|row| files.contains(&row.file) && functions.contains(&row.function));
            lines.extend(own.map(|row| row.line).filter(|&line| line > 0));
        }
        lines.last().zip(lines.first()).map_or(0, |(last, first)| last - first)
    }

    /// Whether some of the target's sites are in Rust.
    pub fn has_rust(&self) -> bool {
        self.files.iter().any(|file| file.extension().is_some_and(|extension| extension == "rs"))
    }

    /// Whether some of them are in Python.
    pub fn has_python(&self) -> bool {
        self.site_counts.contains_key(PYTHON_KIND)
    }

    /// Whether they are the probes of a program with no source.
    pub fn has_probes(&self) -> bool {
        self.site_counts.contains_key(PROBED_KIND)
    }

    /// About how many edges of native code take as long as the edge with a key.
    pub fn edge_weight(&self, key: u32) -> u64 {
        let list = self.range_of(key).and_then(|range| self.tables[range.sites?.0].lists.last());
        match list.map(|list| list.kind.as_str()) {
            Some(PYTHON_KIND) => PYTHON_EDGE_WEIGHT,
            Some(REGEX_KIND) => REGEX_EDGE_WEIGHT,
            _ => 1,
        }
    }

    /// Whether a frame is an allocation wrapper that passes on its caller's request.
    pub fn forwards(&self, frame: &Location) -> bool {
        self.forwarding.contains(&(PathBuf::from(&frame.file), frame.line))
    }

    /// The target's constant strings, sorted, each once.
    pub fn literals(&self) -> Vec<Vec<u8>> {
        let distinct: BTreeSet<_> = self.tables.iter().flat_map(|table| &table.literals).collect();
        distinct.into_iter().cloned().collect()
    }

    /// How many site tables have been loaded. Each unit brings one.
    pub fn site_tables(&self) -> usize {
        self.tables.len()
    }

    /// Every instrumented function, as `file:function`.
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
