//! The source locations in a unit's site table and in its graph.

use serde::{Deserialize, Serialize};

/// A source location. `file` and `function` are indexes into `SiteTable::strings`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    pub file: u32,
    pub line: u32,
    pub function: u32,
}
