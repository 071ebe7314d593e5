//! Recovers a campaign after a kill or damage. Each JSON file is made from the inputs, so it can be made again.

use super::finding::StoredFinding;
use super::layout::{BOOKMARK, EARLIER, FINDINGS, FIRST, MANIFEST, RECORDS, STATS, folder_of};
use super::manifest::Manifest;
use super::stats::Stats;
use super::stored::{Damaged, Stored, read_earlier, read_json};
use crate::files::{cannot_write, is_partial, read_input};
use crate::{seeds, text};
use anyhow::{Context, Result};
use serde::de::{DeserializeOwned, IgnoredAny};
use std::fs;
use std::path::Path;
use wayfuzz_core::pattern;
use wayfuzz_engine::Kind;
use wayfuzz_stages::Parcel;

/// Removes what a kill left half written, and sets damaged files aside.
pub fn clear_away(folder: &Path) -> Result<()> {
    for partial in fs::read_dir(folder)?.flatten().filter(|file| is_partial(&file.file_name())) {
        fs::remove_file(partial.path()).or_else(|_| fs::remove_dir_all(partial.path()))?;
    }
    set_aside_unless::<Manifest>(&folder.join(MANIFEST), "with the options that are given now")?;
    set_aside_unless::<Stats>(&folder.join(STATS), "with its totals from zero")?;
    set_aside_unless::<IgnoredAny>(&folder.join(BOOKMARK), "by reading the store again")?;
    set_aside_unless::<IgnoredAny>(&folder.join(RECORDS), "from the queue")
}

/// Sets a file aside unless it can be read as a `T`. `how` ends the sentence that says how it is rebuilt.
fn set_aside_unless<T: DeserializeOwned>(path: &Path, how: &str) -> Result<()> {
    match read_json::<T>(path) {
        Err(error) if error.is::<Damaged>() => set_aside(path, how),
        read => read.map(drop),
    }
}

fn set_aside(path: &Path, how: &str) -> Result<()> {
    let names = (1..).map(|number| path.with_added_extension(format!("damaged-{number}")));
    let aside = names.into_iter().find(|name| !name.exists()).expect("they never end");
    text::note(&format!(
        "{} is damaged: it is kept as {}, and is rebuilt {how}",
        text::quoted(path),
        text::quoted(&aside)
    ));
    fs::rename(path, &aside).with_context(|| cannot_write(&aside))
}

/// The campaign's findings, or if their file is damaged, those that can still be read.
pub fn findings(stored: &Stored) -> Result<Vec<StoredFinding>> {
    let path = stored.folder.join(FINDINGS);
    match stored.findings() {
        Err(error) if error.is::<Damaged>() => {
            let file: serde_json::Value = read_json(&path).ok().flatten().unwrap_or_default();
            set_aside(&path, "from the inputs that still fail")?;
            let each = file["findings"].as_array().into_iter().flatten();
            Ok(each
                .filter_map(|finding| serde_json::from_value(finding.clone()).ok())
                .filter(StoredFinding::is_sound)
                .map(StoredFinding::with_all_fields)
                .collect())
        }
        Err(_) if !path.exists() => {
            text::note(&format!(
                "{} is missing, and is rebuilt from the inputs that still fail",
                text::quoted(&path)
            ));
            Ok(Vec::new())
        }
        read => read,
    }
}

/// The failing inputs in a campaign that no finding lists, and those that no replay has confirmed yet.
pub fn unlisted_failures(folder: &Path, findings: &[StoredFinding]) -> Result<Parcel> {
    let mut parcel = Parcel::default();
    for kind in [Kind::Crash, Kind::Hang, Kind::Oom, Kind::Superlinear] {
        let mut paths: Vec<_> =
            seeds::list(&[folder.join(folder_of(kind))])?.into_iter().map(|file| file.path).collect();
        paths.sort_by_key(|path| (!path.to_string_lossy().ends_with(FIRST), path.clone()));
        for path in paths {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            // Format 1 may have kept the inputs of two crashes under one id, so only the listed one is known.
            let owns = |finding: &StoredFinding| {
                name.starts_with(&finding.id) && !finding.awaits_migration()
                    || folder.join(&finding.input) == path
                    || kind != Kind::Crash && finding.former_ids.iter().any(|id| name.starts_with(id))
            };
            if findings.iter().any(|finding| finding.can_be_replayed() && owns(finding)) {
                continue;
            }
            let Ok(input) = read_input(&path) else { continue };
            if kind == Kind::Superlinear {
                parcel.patterns.extend(pattern::infer(&input));
            } else {
                let earlier = read_earlier(&folder.join(EARLIER).join(&*name)).unwrap_or_default();
                parcel.failures.push([earlier, vec![input]].concat());
            }
        }
    }
    Ok(parcel)
}
