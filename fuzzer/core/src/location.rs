//! A line of the target's source.

use crate::function_name::{abbreviated, unqualified};
use serde::{Deserialize, Serialize};
use std::fmt;
use wayfuzz_protocol::unit::REGEX_FILE;

/// A line of the target's source. The default value is an unknown place.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Location {
    /// The path of the source file, or empty if that is not known.
    pub file: String,
    /// The number of the line, from 1. Zero means that it is not known.
    pub line: u32,
    /// The name of the function that the line is in.
    pub function: String,
}

impl Location {
    /// Whether both are in one function, although a site table and a stack may spell its name differently.
    #[doc(hidden)]
    pub fn shares_function_with(&self, other: &Location) -> bool {
        self.file == other.file && unqualified(&self.function) == unqualified(&other.function)
    }

    /// The last part of the file's path.
    pub fn file_name(&self) -> &str {
        self.file.rsplit('/').next().unwrap_or_default()
    }

    /// Whether both are in one function. Static functions of two files may share a name.
    #[doc(hidden)]
    pub fn is_in_function_of(&self, other: &Location) -> bool {
        self.function == other.function && self.file == other.file
    }

    /// The same place, with a function's name that fits in a headline.
    #[doc(hidden)]
    pub fn abbreviated(&self) -> Location {
        // A place with no file has a module and an offset, or a message, for its function.
        let function = if self.file == REGEX_FILE || self.file.is_empty() && !self.function.contains("::") {
            self.function.clone()
        } else {
            abbreviated(&self.function)
        };
        Location { function, ..self.clone() }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.file.is_empty(), self.function.is_empty()) {
            (true, true) => f.pad("an unknown place"),
            (true, false) => f.pad(&format!("in {}", self.function)),
            _ if self.file == REGEX_FILE => f.pad(&format!("the regular expression {}", self.function)),
            (false, _) => f.pad(&format!("{}:{} in {}", self.file_name(), self.line, self.function)),
        }
    }
}
