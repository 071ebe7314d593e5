//! Gives the findings of format 1 their new ids, by running their inputs again.
//!
//! One whose input no longer shows it keeps its old id, and is tried again in the next session.

use super::rerun::{Now, Rerunner};
use crate::campaign::{Campaign, Stored, StoredFinding};
use crate::text;
use anyhow::Result;
use wayfuzz_engine::Finding;
use wayfuzz_exec::{Launcher, is_interrupted};

/// Migrates the campaign's own findings. Their inputs stay where they are.
pub fn own_findings(
    campaign: &Campaign,
    findings: &mut Vec<StoredFinding>,
    launcher: &Launcher,
) -> Result<()> {
    let shown = still_shown(findings, &campaign.stored, launcher);
    for (old, now) in &shown {
        let mut migrated = old.migrated_to(now);
        let twin =
            findings.iter().position(|known| known.id == migrated.id).map(|index| findings.remove(index));
        if let Some(twin) = twin {
            let former_ids = [twin.former_ids.clone(), migrated.former_ids.clone()].concat();
            let better = if twin.is_better_than(&migrated) { twin } else { migrated };
            migrated = StoredFinding { former_ids, ..better };
        }
        findings.iter_mut().filter(|known| known.id == old.id).for_each(|known| *known = migrated.clone());
    }
    if !shown.is_empty() {
        campaign.save_findings(findings)?;
        let lines: String =
            shown.iter().map(|(old, now)| format!("\n  {} is now {}", old.id, now.id)).collect();
        text::note(&format!("the campaign is now in format 2, and its old ids still work:{lines}"));
    }
    Ok(())
}

/// Adds to the campaign the findings that nodes of format 1 have left in a store, of which `copy` is the merged copy.
pub fn findings_of_store(
    copy: &Stored,
    campaign: &Campaign,
    findings: &mut Vec<StoredFinding>,
    launcher: &Launcher,
) -> Result<()> {
    let mut theirs = copy.findings()?;
    theirs.retain(|old| !findings.iter().any(|known| known.answers_to(&old.id)));
    for (old, mut now) in still_shown(&theirs, copy, launcher) {
        now.found_s = campaign.earlier.elapsed_s;
        now.generated = old.generated;
        campaign.adopt(findings, &now, &old.former_ids)?;
    }
    Ok(())
}

/// Each finding of format 1 that this build still has, with what it is now.
fn still_shown(
    findings: &[StoredFinding],
    stored: &Stored,
    launcher: &Launcher,
) -> Vec<(StoredFinding, Finding)> {
    let rerunner = Rerunner::new(launcher);
    // An input may be gone, or the build may lack the domain that measures a pattern. Neither need stop a search.
    let shown = |old: &StoredFinding| match rerunner.rerun(old, stored) {
        Ok(Now::Shows(now)) if now.problem.kind() == old.kind && old.is_shown_by(&now) => {
            Some((old.clone(), *now))
        }
        _ => None,
    };
    let old = findings.iter().filter(|finding| finding.awaits_migration());
    old.take_while(|_| !is_interrupted()).filter_map(shown).collect()
}
