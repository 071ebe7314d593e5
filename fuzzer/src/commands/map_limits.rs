//! The option `--limit`: its text, and whether a target has the maps that it names.

use crate::text;
use anyhow::{Error, Result, bail};
use wayfuzz_core::keys::{GivenLimits, Keys};

/// The word that turns a map's limit off.
const NO_LIMIT: &str = "none";

/// One `--limit`: a map's full name, and its limit.
pub type LimitArgument = (String, Option<u64>);

/// Reads `DOMAIN.MAP=VALUE`.
pub fn parse(argument: &str) -> Result<LimitArgument, String> {
    let (map, value) = argument
        .rsplit_once('=')
        .filter(|(map, _)| !map.is_empty())
        .ok_or("give DOMAIN.MAP=VALUE; `wayfuzz domains -- TARGET` lists the maps")?;
    if value == NO_LIMIT {
        return Ok((map.to_owned(), None));
    }
    let limit =
        value.parse().map_err(|_| format!("after the `=`, give a whole number in digits, or {NO_LIMIT}"))?;
    Ok((map.to_owned(), Some(limit)))
}

/// Refuses a limit for a map that is not on, and one that no value can pass. One of the `earlier` limits may be
/// lifted although its map is gone.
pub fn check(given: &GivenLimits, earlier: &GivenLimits, keys: &Keys) -> Result<()> {
    for (name, limit) in given {
        match keys.maps.iter().find(|map| map.spec.full_name() == *name) {
            Some(map) => limit.map_or(Ok(()), |limit| map.spec.check_limit(limit)).map_err(Error::msg)?,
            None if limit.is_none() && earlier.contains_key(name) => {}
            None => bail!(unknown_map(name, keys)),
        }
    }
    Ok(())
}

fn unknown_map(name: &str, keys: &Keys) -> String {
    let domain = name.rsplit_once('.').map_or(name, |(domain, _)| domain);
    if keys.domains.iter().any(|known| known.name == domain && !known.enabled) {
        return format!(
            "--limit names a map of the domain {domain}, which is off: turn it on, or drop the limit"
        );
    }
    let mut maps = Vec::from_iter(keys.maps.iter().map(|map| map.spec.full_name()));
    maps.sort();
    format!("--limit names {name:?}, and the target has no such map: choose from {}", maps.join(", "))
}

/// Says which of a campaign's limits have no effect in this session.
pub fn warn_of_unused(limits: &GivenLimits, keys: &Keys) {
    for name in limits.iter().filter(|(_, limit)| limit.is_some()).map(|(name, _)| name) {
        if !keys.has_map(name) {
            let name = text::quoted(name);
            text::note(&format!(
                "warning: the campaign has a limit on {name}, and no such map is on: turn it on, or give --limit {name}={NO_LIMIT}"
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(wayfuzz_core::testing::seeded())]

        #[test]
        fn a_name_of_any_letters_and_its_limit_come_back(map in ".{1,12}", limit: Option<u64>) {
            let value = limit.map_or(NO_LIMIT.into(), |limit| limit.to_string());
            prop_assert_eq!(parse(&format!("{map}={value}")), Ok((map, limit)));
        }

        #[test]
        fn anything_but_digits_is_refused(map in "[a-z.]{0,5}", value in "(-[0-9]|[0-9][ .kx][0-9]|[a-m]{0,3})") {
            let argument = format!("{map}={value}");
            prop_assert!(parse(&argument).is_err() && parse(&map).is_err());
        }
    }
}
