//! What the commands on a stored campaign share: choosing a finding, and a build to run it on.

use super::STOP;
use crate::campaign::Stored;
use crate::findings::Finding;
use crate::growth::Resource;
use crate::growth::meter::cost_keys;
use crate::keys::{Keys, Selection};
use crate::target::{Executor, Limits, Output, Target};
use crate::text;
use anyhow::{Context, Result, bail, ensure};
use std::ffi::OsString;
use std::sync::Mutex;
use wayfuzz_domains::{MEM, PERF, SLOW};

/// `id` may be the start of one.
pub fn finding(stored: &Stored, id: &str) -> Result<Finding> {
    let (mut findings, id) = (stored.findings()?, id.to_ascii_lowercase());
    findings.retain(|finding| finding.id.starts_with(&id));
    let count = match findings.len() {
        1 => return Ok(findings.remove(0)),
        0 => "no finding has an id that starts",
        _ => "several findings have ids that start",
    };
    bail!("{count} with {id:?}: `wayfuzz show {}` lists them", text::quoted(stored.name()))
}

/// The target that the user gave, or else the campaign's.
pub fn target(stored: &Stored, given: Vec<OsString>) -> Result<Target> {
    ensure!(
        stored.copy.is_none() || !given.is_empty(),
        "a store is not trusted to name a program: give yours after `--`"
    );
    let target = if given.is_empty() { stored.manifest.target.clone() } else { Target::new(given)? };
    ensure!(
        target.program().exists(),
        "the campaign's target {:?} is gone: name a build of it after `--`",
        target.program()
    );
    Ok(target)
}

/// Starts the target once, and returns all its keys.
pub fn keys_of(target: &Target, limits: Limits) -> Result<Mutex<Keys>> {
    let keys = Mutex::new(Keys::new(Selection::default())?);
    Executor::new(target, limits, &keys, &STOP, Output::Usual)?.check()?;
    Ok(keys)
}

/// The keys for a meter. Refuses a build that cannot count the resource.
pub fn keys_to_count(keys: &Keys, resource: Resource) -> Result<Mutex<Keys>> {
    let domain = if resource == Resource::Memory { MEM } else { PERF };
    let counts_it = keys.is_on(domain) || (resource == Resource::Time && keys.is_on(SLOW));
    cost_keys(keys)?.filter(|_| counts_it).with_context(|| {
        let rebuild = super::domains::rebuild_line(keys, &[domain]);
        format!(
            "growth in {} is measured by the domain {domain}: rebuild the target with {rebuild}",
            resource.name()
        )
    })
}
