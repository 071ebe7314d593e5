//! Hashes the source lines of a module while the source is at hand, since a finding's id depends on them.

use crate::shim;
use inkwell::module::Module;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use wayfuzz_protocol::line_hashes::{HashedLines, hash_lines};
use wayfuzz_protocol::unit::{SiteTable, is_standard_library};

/// The hashes of the user's lines that have an instruction in the module, or a row in its table.
pub fn hashes(module: &Module, table: &SiteTable) -> Vec<HashedLines> {
    let mut files: BTreeMap<String, BTreeSet<u32>> = BTreeMap::new();
    for frame in module.get_functions().flat_map(shim::distinct_lines) {
        files.entry(frame.file).or_default().insert(frame.line);
    }
    let statements = table.loops.iter().filter_map(|found| found.statement.as_ref());
    for row in table.lists.iter().flat_map(|list| &list.rows).chain(statements) {
        files.entry(table.strings[row.file as usize].clone()).or_default().insert(row.line);
    }
    // Reading a pipe would take input from the compiler, or never end.
    files.retain(|file, _| !is_standard_library(file) && Path::new(file).is_file());
    let hashed = |(file, numbers): (String, BTreeSet<u32>)| {
        let all = hash_lines(std::fs::read(&file).ok()?.split(|&byte| byte == b'\n'));
        let line = |number: u32| Some((number, *all.get(number.checked_sub(1)? as usize)?));
        Some(HashedLines { file, lines: numbers.into_iter().filter_map(line).collect() })
    };
    files.into_iter().filter_map(hashed).collect()
}
