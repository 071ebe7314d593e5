//! What `DSF_COST` and `DSF_LIMIT` say of a map.
//!
//! A rule travels as a unit that has no cells. It follows that unit's empty site table and line hashes, where an
//! engine that is older than rules stops reading.

use crate::line_hashes::HashedLines;
use crate::message::Declaration;
use crate::unit::{Layout, SiteTable};
use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// One `DSF_COST` or `DSF_LIMIT`. It may reach the engine before its map does, or after.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MapRule {
    /// The map's full name, which is `DOMAIN.MAP`.
    pub map: String,
    pub rule: Rule,
}

/// What a rule says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rule {
    /// The map counts a cost.
    Cost(DeclaredCost),
    /// A run that takes one of the map's keys past this value fails.
    Limit(u64),
}

/// A cost, as a target declares it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeclaredCost {
    /// The name that was given to it, or else the map's full name.
    pub resource: String,
    /// Whether the map's domain has a hook on edges. A map without sites does not show that.
    pub has_edge_hook: bool,
}

impl MapRule {
    /// Returns the unit that carries the rule, and the bytes of its site table.
    pub fn to_unit(&self) -> (Declaration, Vec<u8>) {
        let no_lines: &[HashedLines] = &[];
        let table = postcard::to_allocvec(&(SiteTable::default(), no_lines, self)).unwrap_or_default();
        let layout = Layout { id: xxh3_64(&table), size: 0, groups: 0, arrays: Vec::new() };
        (Declaration { layout, maps: Vec::new() }, table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_engine_that_knows_no_rules_reads_an_empty_unit(map: String, limit: u64) {
            let rule = MapRule { map, rule: Rule::Limit(limit) };
            let (unit, bytes) = rule.to_unit();
            let table: SiteTable = postcard::from_bytes(&bytes).unwrap();
            prop_assert!(unit.layout.size == 0 && table.lists.is_empty());
            let (_, lines, read): (SiteTable, Vec<HashedLines>, MapRule) = postcard::from_bytes(&bytes).unwrap();
            prop_assert!(lines.is_empty());
            prop_assert_eq!(read, rule);
        }
    }
}
