//! The costs and the limits that the target has declared for its maps, and the limits that the user has given.

use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use wayfuzz_protocol::map_rule::{DeclaredCost, MapRule, Rule};

/// The user's limits, by the full names of their maps. `None` turns off the limit that the target declares.
pub type GivenLimits = BTreeMap<String, Option<u64>>;

/// The rules, by the full names of their maps. A map need not have been declared yet, or be on.
#[derive(Default)]
pub(super) struct Rules {
    pub costs: BTreeMap<String, DeclaredCost>,
    declared_limits: BTreeMap<String, u64>,
    pub given_limits: GivenLimits,
    /// The limits for maps that have no other.
    pub fallback_limits: BTreeMap<String, u64>,
}

impl Rules {
    /// Adds one of the target's rules. It refuses one that contradicts another.
    pub fn add(&mut self, MapRule { map, rule }: MapRule) -> Result<()> {
        let (name, agrees) = match rule {
            Rule::Cost(cost) => ("DSF_COST", *self.costs.entry(map.clone()).or_insert(cost.clone()) == cost),
            Rule::Limit(limit) => {
                ("DSF_LIMIT", *self.declared_limits.entry(map.clone()).or_insert(limit) == limit)
            }
        };
        ensure!(agrees, "two uses of {name} on the map {map} disagree: keep one, and rebuild every file");
        Ok(())
    }

    /// The limit that holds for a map.
    pub fn limit_of(&self, map: &str) -> Option<u64> {
        match self.given_limits.get(map) {
            Some(&given) => given,
            None => self.declared_limits.get(map).or(self.fallback_limits.get(map)).copied(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(value: u64) -> MapRule {
        MapRule { map: "d.m".into(), rule: Rule::Limit(value) }
    }

    #[test]
    fn the_users_limit_goes_before_the_targets_and_that_before_a_fallback() {
        let mut rules = Rules::default();
        rules.fallback_limits.insert("d.m".into(), 1);
        assert_eq!(rules.limit_of("d.m"), Some(1));
        rules.add(limit(2)).unwrap();
        assert_eq!(rules.limit_of("d.m"), Some(2));
        for given in [Some(3), None] {
            rules.given_limits.insert("d.m".into(), given);
            assert_eq!(rules.limit_of("d.m"), given);
        }
    }

    #[test]
    fn a_rule_may_be_repeated_but_not_contradicted() {
        let mut rules = Rules::default();
        assert_eq!([1, 1, 2].map(|value| rules.add(limit(value)).is_ok()), [true, true, false]);
    }
}
