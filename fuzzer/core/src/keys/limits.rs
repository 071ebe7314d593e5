//! Judges what a run wrote by the limits of the maps.

use super::key_space::{Keys, Write, rank};
use super::rules::GivenLimits;
use super::sites::KeyName;
use crate::location::Location;
use crate::text::grouped;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::fmt;
use wayfuzz_protocol::channel::Report;

/// A value that is past its map's limit. Its fields are those of the JSON.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PassedLimit {
    /// The map's full name.
    pub map: String,
    /// The integer key that has the value, unless the map's keys are sites.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<u32>,
    /// The value at the end of the run.
    pub value: u64,
    /// The limit.
    pub allowed: u64,
}

impl fmt::Display for PassedLimit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // Most maps with a limit have only the key 0.
        let key = if let Some(key @ 1..) = self.key { format!("[{key}]") } else { String::new() };
        write!(f, "{}{key} is {}, past its limit of {}", self.map, grouped(self.value), grouped(self.allowed))
    }
}

impl Keys {
    /// Sets the user's limits, which take the place of the target's own.
    pub fn set_given_limits(&mut self, limits: GivenLimits) {
        self.rules.given_limits = limits;
        self.apply_rules();
    }

    /// Sets the limit that a map has if neither the user nor the target gives it one.
    pub fn set_fallback_limit(&mut self, map: &str, limit: u64) {
        self.rules.fallback_limits.insert(map.to_owned(), limit);
        self.apply_rules();
    }

    /// Whether a map with this full name is on.
    pub fn has_map(&self, name: &str) -> bool {
        self.maps.iter().any(|map| map.spec.full_name() == name)
    }

    /// Whether a map that is on has a limit.
    pub fn has_limits(&self) -> bool {
        self.maps.iter().any(|map| map.limit.is_some())
    }

    /// The limit that one run's reports pass, and its place: the key's line, or else the map's name as a function.
    /// Of several, it is the worst value in the first map by name, so that the order of loading does not matter.
    pub fn passed_limit(&self, reports: &[Report]) -> Option<(PassedLimit, Location)> {
        let with_limit = |write: Write| {
            let map = &self.maps[write.map];
            let limit = map.limit.filter(|&limit| map.spec.is_past(write.value, limit))?;
            Some((&map.spec, write, limit))
        };
        let passed = self.writes(reports).into_iter().filter_map(with_limit);
        let (spec, write, allowed) = passed.min_by_key(|&(spec, write, _)| {
            (&spec.domain, &spec.name, Reverse(rank(spec.reducer, write.value)), write.key)
        })?;
        let map = spec.full_name();
        let (key, place) = match self.name_of(write.key) {
            KeyName::Location(line) => (None, line),
            KeyName::Key(key) => (Some(key), Location { function: map.clone(), ..Location::default() }),
        };
        Some((PassedLimit { map, key, value: write.value, allowed }, place))
    }
}
