//! Reads the target's source files.

use std::collections::HashMap;
use std::path::Path;
use wayfuzz_core::location::Location;
use wayfuzz_core::text::decode;

/// The lines of the file that a location is in, if that is still there.
pub fn read_source(at: &Location) -> Option<Vec<String>> {
    // The path comes from the target, and reading a pipe or a device might never end.
    if !Path::new(&at.file).is_file() {
        return None;
    }
    Some(decode(&std::fs::read(&at.file).ok()?).lines().map(str::to_owned).collect())
}

/// A cache of source files, each of which is read once.
#[derive(Default)]
pub struct Sources(HashMap<String, Vec<String>>);

impl Sources {
    /// The lines of the file that a location is in. A file that is gone has none.
    pub fn lines_of(&mut self, at: &Location) -> &[String] {
        self.0.entry(at.file.clone()).or_insert_with(|| read_source(at).unwrap_or_default())
    }
}
