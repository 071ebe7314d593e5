//! What the commands on a stored campaign share: choosing a finding, and a build to run it on.

use crate::campaign::{Stored, StoredFinding};
use crate::installation::LIBRARIES;
use crate::text;
use anyhow::{Result, bail, ensure};
use std::ffi::OsString;
use wayfuzz_core::keys::Selection;
use wayfuzz_exec::{Launcher, Limits, Target};

/// The one finding whose id starts with `id`. If there is none, an id of format 1 will do.
pub fn finding(stored: &Stored, id: &str) -> Result<StoredFinding> {
    let id = id.to_ascii_lowercase();
    let mut findings = stored.findings()?;
    if findings.iter().any(|finding| finding.id.starts_with(&id)) {
        findings.retain(|finding| finding.id.starts_with(&id));
    } else if findings.iter().any(|finding| finding.answers_to(&id)) {
        findings.retain(|finding| finding.answers_to(&id));
    } else {
        findings.retain(|finding| finding.legacy_id.starts_with(&id));
    }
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
    let mut earlier = stored.manifest.target.clone();
    if stored.copy.is_some() {
        // Nor is it trusted to name a library, other than one that the program loads anyway.
        earlier.binary.iter_mut().for_each(|binary| binary.modules.retain(|module| !module.contains('/')));
    }
    let target = if given.is_empty() { earlier } else { Target::new(given)?.run_as(&earlier) };
    let target = target.with_domains(&stored.manifest.target.domains);
    ensure!(
        target.program().exists(),
        "the campaign's target {:?} is gone: name a build of it after `--`",
        target.program()
    );
    Ok(target)
}

/// The target that the user gave, or else the build that showed the finding.
pub fn target_for(finding: &StoredFinding, stored: &Stored, given: Vec<OsString>) -> Result<Target> {
    match &finding.sanitized {
        Some(program) if given.is_empty() && stored.copy.is_none() => {
            ensure!(program.exists(), "the sanitized build {program:?} is gone: name a new one after `--`");
            stored.manifest.target.with_program(program)
        }
        _ => target(stored, given),
    }
}

/// The limits of the build that showed the finding.
pub fn limits_for(finding: &StoredFinding, stored: &Stored) -> Limits {
    let limits = stored.manifest.options.limits();
    if finding.sanitized.is_some() { limits.for_sanitized() } else { limits }
}

/// Starts the target once, with every domain on, and returns its launcher.
pub fn launcher(target: &Target, limits: Limits) -> Result<Launcher> {
    let launcher = Launcher::of(target, LIBRARIES, Selection::default(), limits)?;
    launcher.check()?;
    Ok(launcher)
}

/// Gives a launcher the limits of a campaign's maps. A finding's own limit holds where neither the campaign nor the
/// build has one: it may be from another node's `--limit`, and removing a `DSF_LIMIT` fixes nothing.
pub fn limit_maps(launcher: &Launcher, stored: &Stored) -> Result<()> {
    let mut keys = launcher.keys().lock();
    keys.set_given_limits(stored.manifest.limits.clone());
    for passed in stored.findings()?.iter().filter_map(|finding| finding.limit.as_ref()) {
        keys.set_fallback_limit(&passed.map, passed.allowed);
    }
    Ok(())
}
