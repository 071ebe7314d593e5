//! A unit is a page-aligned run of cells: those of one object file, or of one map with integer keys.
//!
//! The engine gives each unit a place in the cell space. A cell's byte offset there is its key,
//! and its aggregate lies at the same offset in the aggregate space.

use crate::graph::Graph;
use crate::reducer::MapSpec;
use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};

pub const PAGE: usize = 4096;
/// The size of the cell space and of the aggregate space. Only the pages in use take memory.
pub const SPACE: usize = 1 << 30;
pub const MAX_KEYS: u64 = 1 << 24;

/// Starts the kind of site at the calls of a named function.
pub const CALL_PREFIX: &str = "call_";

/// The bits of a site's gate, as `<wayfuzz/detail/site.h>` reads them.
pub mod gate {
    /// The hook does not run.
    pub const SHUT: u8 = 1;
    /// The hook offers its operands.
    pub const TRACING: u8 = 2;
    /// The domain has let the site rest.
    pub const SOLVED: u8 = 4;
    /// The bits from this one up count a traced run's offers.
    pub const OFFER: u8 = 8;
}

/// The traits of a site, as `<wayfuzz/detail/site.h>` reads them.
pub mod traits {
    /// A `dsf_predicate`, of which the first two are `==` and `!=`.
    pub const PREDICATE: u32 = 7;
    pub const SIGNED: u32 = 8;
    pub const IGNORES_CASE: u32 = 16;
    pub const CASE: u32 = 32;
    pub const ENTRY: u32 = 64;
    /// A comparison's second operand is a constant.
    pub const CONSTANT: u32 = 128;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    /// Equal in every process that loads the unit.
    pub id: u64,
    pub size: u32,
    /// Each group has a flag that a run sets before it writes the group's cells. A group is a
    /// function, or a slice of a map with integer keys.
    pub groups: u32,
    pub arrays: Vec<Array>,
}

/// One element for each site of a list, or for each integer key. It starts on a block boundary.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Array {
    pub role: Role,
    pub offset: u32,
    /// Indexes `SiteTable::lists`.
    pub sites: Option<u32>,
    /// The first element of each group, and then the array's length.
    pub starts: Vec<u32>,
}

impl Array {
    /// The offset of the first byte after it.
    pub fn end(&self, map: Option<&MapSpec>) -> usize {
        let stride = map.map_or(1 + usize::from(self.role == Role::Distance), MapSpec::stride);
        self.offset as usize + self.elements() * stride
    }

    pub fn elements(&self) -> usize {
        self.starts.last().map_or(0, |&end| end as usize)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Cells {
        domain: String,
        map: String,
    },
    /// A byte that tells a hook whether to run, and whether operands are wanted.
    Gates {
        domain: String,
    },
    /// A byte that the engine sets where `--diff` changed the site's code.
    Changed,
    /// Two bytes that the engine sets at edges: 255 less the distance to the nearest aim, and that aim's number.
    Distance,
}

/// The names of a unit's sites. The runtime hands it to the engine unread.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SiteTable {
    pub strings: Vec<String>,
    pub lists: Vec<SiteList>,
    /// Calls by which an allocation wrapper passes on its caller's request.
    pub forwarding: Vec<Row>,
    /// The other lines whose code runs with an edge site, where a domain asks about changes or distances.
    pub edge_lines: Vec<(u32, Row)>,
    /// In the order of their sites.
    pub loops: Vec<Loop>,
    /// The unit's constant strings, for mutation to quote.
    pub literals: Vec<Vec<u8>>,
    /// Empty unless a domain asks about distances.
    pub graph: Graph,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Loop {
    /// The edge site that each round starts with.
    pub site: u32,
    pub depth: u32,
    /// A loop of `goto` or of tail calls has none.
    pub statement: Option<Row>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SiteList {
    /// `edge`, `cmp`, `call_write` and so on.
    pub kind: String,
    pub rows: Vec<Row>,
}

/// `file` and `function` index `SiteTable::strings`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    pub file: u32,
    pub line: u32,
    pub function: u32,
}

/// Templates and generics from these files are compiled into the target, but a user wants to see their caller.
pub fn is_standard_library(file: &str) -> bool {
    ["/include/c++/", "/include/x86_64-linux-gnu/bits/", "/lib/rustlib/src/"]
        .iter()
        .any(|part| file.contains(part))
        || ["/rustc/", "/rust/deps/"].iter().any(|start| file.starts_with(start))
}
