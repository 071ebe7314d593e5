//! The description of a unit: the cells of one object file, or of one map with integer keys. A cell
//! holds one key's value during a run, and a unit's cells fill whole pages.
//!
//! The engine gives each unit a place in the cell space. A cell's byte offset there is its key,
//! and its aggregate lies at the same offset in the aggregate space.

pub use crate::row::Row;

use crate::graph::Graph;
use crate::reducer::MapSpec;
use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};

/// The number of bytes in a page of memory.
pub const PAGE: usize = 4096;
/// The size of the cell space and of the aggregate space. Only the pages in use take memory.
pub const SPACE: usize = 1 << 30;
/// The most integer keys in a map.
pub const MAX_KEYS: u64 = 1 << 24;

/// The start of `SiteList::kind` for the calls of a named function. The function's name follows it.
pub const CALL_PREFIX: &str = "call_";

/// The kinds of the empty lists that mark the unit of a Python module, and that of a regular expression.
pub const PYTHON_KIND: &str = "python";
pub const REGEX_KIND: &str = "regex";
/// The same for the unit of a program or library that has probes in place of instrumentation.
pub const PROBED_KIND: &str = "probed";
/// The file of a regular expression's sites and of its frame in a stack. Their function is the expression.
pub const REGEX_FILE: &str = "<regex>";

/// The bits of a gate, which is the byte that turns a site's hook on or off. `<wayfuzz/detail/site.h>`
/// has the same values.
pub mod gate {
    /// The hook does not run.
    pub const SHUT: u8 = 1;
    /// The hook offers its operands to the runtime.
    pub const LOGGING: u8 = 2;
    /// The domain has called `dsf_site_rest`, so the gate is shut unless the site's operands or all keys
    /// are wanted.
    pub const SOLVED: u8 = 4;
    /// The bits from this one up count the site's offers to the operand log.
    pub const OFFER: u8 = 8;
}

/// The bits that describe a site to its hook. `<wayfuzz/detail/site.h>` has the same values.
pub mod traits {
    /// The bits that hold a comparison's `dsf_predicate`, or the `dsf_operation` of arithmetic.
    pub const PREDICATE: u32 = 7;
    /// The predicate `==`.
    pub const EQUAL: u32 = 0;
    /// The predicate `!=`.
    pub const NOT_EQUAL: u32 = 1;
    /// The comparison, division or other arithmetic is signed.
    pub const SIGNED: u32 = 8;
    /// The site calls `strcasecmp` or the like.
    pub const IGNORES_CASE: u32 = 16;
    /// The comparison is a case of a switch.
    pub const CASE: u32 = 32;
    /// The edge is the first of its function.
    pub const ENTRY: u32 = 64;
    /// The operands that were offered are the bits of doubles. No edge offers any, so it shares its bit with `ENTRY`.
    pub const DOUBLES: u32 = 64;
    /// The comparison's second operand is a constant.
    pub const CONSTANT: u32 = 128;
    /// The result of the arithmetic becomes a size or an index.
    pub const FEEDS_SIZE: u32 = 256;
}

/// Where each of a unit's arrays lies in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    /// A hash that identifies the unit, and is equal in every process that loads it.
    pub id: u64,
    /// The number of bytes in the unit, which is a whole number of pages.
    pub size: u32,
    /// The number of groups. A group is the cells of one function, or a slice of a map with integer keys.
    /// Each has a flag that a run sets before it writes the group's cells.
    pub groups: u32,
    pub arrays: Vec<Array>,
}

/// An array in a unit, with an element for each site of a list, or for each integer key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Array {
    pub role: Role,
    /// Its offset in the unit, which is a multiple of `BLOCK`.
    pub offset: u32,
    /// The index of its sites in `SiteTable::lists`, or `None` for integer keys.
    pub sites: Option<u32>,
    /// The first element of each group, and then the array's length.
    pub starts: Vec<u32>,
}

impl Array {
    /// Returns the offset of the first byte after the array. `map` is that of its cells, if it has cells.
    pub fn end(&self, map: Option<&MapSpec>) -> usize {
        let stride = match map {
            Some(map) => map.stride(),
            None if self.role == Role::Distance => size_of::<u16>(),
            None => size_of::<u8>(),
        };
        self.offset as usize + self.elements() * stride
    }

    /// The number of elements in the array.
    pub fn elements(&self) -> usize {
        self.starts.last().map_or(0, |&end| end as usize)
    }
}

/// What each element of an array is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// A cell of this map.
    Cells { domain: String, map: String },
    /// A gate: a byte that tells this domain's hook whether to run, and whether operands are wanted.
    Gates { domain: String },
    /// A byte that the engine sets where `--diff` changed the site's code.
    Changed,
    /// Two bytes that the engine sets for an edge: 255 minus the distance to the nearest aim, and that
    /// aim's number.
    Distance,
}

/// The source locations of a unit's sites, and what else the pass found in its code. The runtime hands it
/// to the engine unread.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SiteTable {
    /// The names of files and functions.
    pub strings: Vec<String>,
    /// The sites, in a list for each kind.
    pub lists: Vec<SiteList>,
    /// The calls by which an allocation wrapper passes on its caller's request.
    pub forwarding: Vec<Row>,
    /// Pairs of an edge site and a line whose code runs with it.
    pub edge_lines: Vec<(u32, Row)>,
    /// The unit's loops, in the order of their sites.
    pub loops: Vec<Loop>,
    /// The unit's constant strings, which mutators use as a dictionary.
    pub literals: Vec<Vec<u8>>,
    /// The unit's control flow. An older compiler leaves this and `edge_lines` empty, unless a domain needs them.
    pub graph: Graph,
}

/// Something that a regular expression repeats. A list of these follows the line hashes of the expression's unit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RegexRepetition {
    /// A text that takes a match as far as the repetition.
    pub before: Vec<u8>,
    /// A text for one of its rounds.
    pub unit: Vec<u8>,
}

/// A loop in the compiled code.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Loop {
    /// The edge site that each iteration starts with.
    pub site: u32,
    /// How deeply the loop is nested in its function.
    pub depth: u32,
    /// The line of the loop's statement. A loop made of `goto` or of tail calls has none.
    pub statement: Option<Row>,
}

/// A unit's sites of one kind.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SiteList {
    /// The kind of site: `edge`, `cmp`, `call_write` and so on.
    pub kind: String,
    /// The location of each site.
    pub rows: Vec<Row>,
}

/// Whether a source file is part of the C++ or Rust standard library. Templates and generics from those
/// are compiled into the target, but a user wants to see their caller. So it is with a regular expression.
pub fn is_standard_library(file: &str) -> bool {
    ["/include/c++/", "/include/x86_64-linux-gnu/bits/", "/lib/rustlib/src/"]
        .iter()
        .any(|part| file.contains(part))
        || ["/rustc/", "/rust/deps/"].iter().any(|start| file.starts_with(start))
        || file == REGEX_FILE
}
