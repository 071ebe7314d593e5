//! A line of the target's source.

use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fmt;
use std::path::Path;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
    pub function: String,
}

impl Location {
    pub fn file_name(&self) -> &str {
        self.file.rsplit('/').next().unwrap_or_default()
    }

    /// The lines of its file, if that is still there.
    pub fn source(&self) -> Option<Vec<String>> {
        let bytes = Path::new(&self.file).is_file().then(|| std::fs::read(&self.file).ok())??;
        Some(crate::text::decode(&bytes).lines().map(str::to_owned).collect())
    }
}

/// Reads each file once. One that is gone has no lines.
#[derive(Default)]
pub struct Sources(HashMap<String, Vec<String>>);

impl Sources {
    pub fn lines_of(&mut self, at: &Location) -> &[String] {
        self.0.entry(at.file.clone()).or_insert_with(|| at.source().unwrap_or_default())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.file.is_empty(), self.function.is_empty()) {
            (true, true) => f.pad("an unknown place"),
            (true, false) => f.pad(&format!("in {}", self.function)),
            (false, _) => f.pad(&format!("{}:{} in {}", self.file_name(), self.line, self.function)),
        }
    }
}
