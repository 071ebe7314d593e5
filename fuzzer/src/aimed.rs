//! Directed search for users of the library.

use crate::aim_file;
use anyhow::{Result, anyhow, ensure};
use wayfuzz_core::roles::DomainRole;
use wayfuzz_engine::Fuzzer;
use wayfuzz_stages::StandardStages;
use wayfuzz_stages::directed::{AimSpecs, Directed};

/// Adds the standard stages, with the one that closes in on an aim, as `wayfuzz run --aim` does. The aim is `FILE:LINE` or
/// a function's name, and the target needs the domain `near`.
pub fn with_aimed_stages(fuzzer: Fuzzer, aim: &str) -> Result<Fuzzer> {
    let typed =
        vec![aim_file::parse_argument(aim).map_err(|cause| anyhow!("cannot aim at {aim:?}: {cause}"))?];
    fuzzer.launcher().check()?;
    let mut keys = fuzzer.launcher().keys().lock();
    ensure!(
        keys.has_role(DomainRole::Distance),
        "aiming needs the domain near: rebuild the target with WAYPOINTS=cmp,near"
    );
    let directed =
        Directed::new(&AimSpecs { typed, from_files: Vec::new() }, &mut keys, &mut Default::default())?;
    drop(keys);
    Ok(StandardStages { directed, ..StandardStages::default() }.add_to(fuzzer))
}
