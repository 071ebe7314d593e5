//! Reads a campaign folder.

use super::afl;
use super::finding::{FindingsFile, StoredFinding};
use super::groups::assign_groups;
use super::layout::{
    EARLIER, FINDINGS, FIRST, MANIFEST, PROGRESS, QUEUE, RECORDS, STATS, folder_of, is_campaign,
};
use super::manifest::{FORMAT, Manifest};
use super::progress::Moment;
use super::records::Records;
use super::stats::Stats;
use crate::files::{head, is_partial, read_input};
use crate::seeds::{self, SeedFile};
use crate::text;
use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;
use wayfuzz_engine::Kind;
use wayfuzz_exec::Target;

const MOST_JSON_BYTES: usize = 1 << 30;

/// A file that is there, and cannot be understood.
#[derive(Debug)]
pub struct Damaged(pub PathBuf);

impl std::fmt::Display for Damaged {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:?} is damaged; restore it, or {}", self.0, how_to_rebuild(&self.0))
    }
}

fn how_to_rebuild(file: &Path) -> String {
    format!(
        "rebuild it with `wayfuzz run -o {} --runs 0 -- TARGET`",
        text::quoted(file.parent().unwrap_or(file))
    )
}

/// A campaign that is only read.
pub struct Stored {
    pub folder: PathBuf,
    pub manifest: Manifest,
    /// If `folder` is only a temporary copy of what a store holds, the store's name and that copy.
    pub copy: Option<(PathBuf, TempDir)>,
}

impl Stored {
    /// Whether the folder is a campaign.
    pub fn is_at(folder: &Path) -> bool {
        is_campaign(folder)
    }

    /// The path by which the user knows it.
    pub fn name(&self) -> &Path {
        self.copy.as_ref().map_or(&self.folder, |(store, _)| store)
    }

    pub fn open(folder: &Path) -> Result<Stored> {
        ensure!(
            Stored::is_at(folder) || afl::is_ours(folder),
            "{folder:?} is no campaign: give the folder that followed -o in `wayfuzz run`"
        );
        Stored::find(folder)?.context("the campaign was removed")
    }

    /// Like `find`, but a damaged manifest is no error. It is for a search, which writes the manifest again.
    pub fn find_unless_damaged(folder: &Path) -> Result<Option<Stored>> {
        match Stored::find(folder) {
            Err(error) if error.is::<Damaged>() && afl::is_ours(folder) => Ok(None),
            found => found,
        }
    }

    /// Opens the campaign in a folder. It is `None` if the folder is absent or empty.
    pub fn find(folder: &Path) -> Result<Option<Stored>> {
        let unknown = || match afl::is_ours(folder) {
            true => anyhow::Error::msg(Damaged(folder.join(MANIFEST))),
            false => anyhow::anyhow!(
                "{folder:?} is not a wayfuzz campaign, and is left as it is: give -o a new or empty folder"
            ),
        };
        if !folder.join(MANIFEST).exists() {
            let is_empty = fs::read_dir(folder).is_ok_and(|mut files| {
                files.all(|file| file.is_ok_and(|file| is_partial(&file.file_name())))
            });
            ensure!(is_empty || fs::symlink_metadata(folder).is_err(), unknown());
            return Ok(None);
        }
        let manifest: serde_json::Value = read_json(&folder.join(MANIFEST))?.unwrap_or_default();
        let format = manifest["format"].as_u64().ok_or_else(unknown)?;
        ensure!(
            format <= FORMAT.into(),
            "{folder:?} has format {format}, from a later wayfuzz: upgrade, or give another folder"
        );
        Ok(Some(Stored {
            folder: folder.to_owned(),
            manifest: serde_json::from_value(manifest).map_err(|_| unknown())?,
            copy: None,
        }))
    }

    pub fn findings(&self) -> Result<Vec<StoredFinding>> {
        let path = self.folder.join(FINDINGS);
        let findings = read_json::<FindingsFile>(&path)?.map(|file| file.findings);
        let has_inputs = |kind: &Kind| {
            self.folder.join(folder_of(*kind)).read_dir().is_ok_and(|mut inputs| inputs.next().is_some())
        };
        ensure!(
            findings.is_some() || !Kind::ALL.iter().any(has_inputs),
            "{path:?} is missing: restore it, or {}",
            how_to_rebuild(&path)
        );
        let mut findings: Vec<_> =
            findings.into_iter().flatten().map(StoredFinding::with_all_fields).collect();
        assign_groups(&mut findings);
        if let Some(broken) = findings.iter().find(|finding| !finding.is_sound()) {
            bail!(anyhow::anyhow!("in the finding {:?}", broken.id).context(Damaged(path)));
        }
        Ok(findings)
    }

    /// The files of the corpus. The copy of a store has none.
    pub fn queue(&self) -> Result<Vec<SeedFile>> {
        let folder = self.folder.join(QUEUE);
        // Git and many archives drop an empty folder.
        if self.copy.is_some() || !folder.exists() && self.stats()?.waypoints == 0 {
            return Ok(Vec::new());
        }
        seeds::list(&[folder])
    }

    /// The first input that was found for a finding, unless it needs earlier ones or may show another failure.
    pub fn first_input_of(&self, finding: &StoredFinding) -> Option<Vec<u8>> {
        let name = format!("{}{FIRST}", finding.id);
        if finding.awaits_migration() || self.folder.join(EARLIER).join(&name).exists() {
            return None;
        }
        read_input(&self.folder.join(folder_of(finding.kind)).join(name)).ok()
    }

    /// A finding's inputs, in the order in which they are to run.
    pub fn inputs_of(&self, finding: &StoredFinding) -> Result<Vec<Vec<u8>>> {
        let inputs = self.read_inputs(finding);
        ensure!(
            inputs.is_ok() || self.copy.is_none(),
            "the store has lost the inputs of {}: use the folder of a node that has it",
            finding.id
        );
        inputs
    }

    /// A finding's inputs, or if the earlier ones are lost, the last alone.
    pub fn what_is_left_of(&self, finding: &StoredFinding) -> Option<Vec<Vec<u8>>> {
        self.read_inputs(finding)
            .or_else(|_| self.read_inputs(&StoredFinding { earlier: None, ..finding.clone() }))
            .ok()
    }

    fn read_inputs(&self, finding: &StoredFinding) -> Result<Vec<Vec<u8>>> {
        let earlier =
            finding.earlier.as_ref().map(|earlier| read_earlier(&self.folder.join(&earlier.folder)));
        let mut inputs = earlier.transpose()?.unwrap_or_default();
        inputs.push(read_input(&self.folder.join(&finding.input))?);
        Ok(inputs)
    }

    /// Reads one of its JSON files. It is `None` if the file is absent.
    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        read_json(&self.folder.join(name))
    }

    pub fn stats(&self) -> Result<Stats> {
        Ok(self.json(STATS)?.unwrap_or_default())
    }

    pub fn records(&self) -> Result<Records> {
        Ok(self.json(RECORDS)?.unwrap_or_default())
    }

    /// The lines of `progress.jsonl`. One that a kill cut short is left out.
    pub fn progress(&self) -> Vec<Moment> {
        let log = fs::read_to_string(self.folder.join(PROGRESS)).unwrap_or_default();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Refuses a target that is another program. Its inputs would mix with these, and these findings would not replay.
    pub fn check_target(&self, target: &Target, functions: &FxHashSet<String>) -> Result<()> {
        let old = self.manifest.target.program();
        ensure!(
            self.manifest.is_of(target, functions),
            "{:?} is the campaign of another program, {old:?}: name a new folder, and give {} as its seeds",
            self.folder,
            text::quoted(self.folder.join(QUEUE))
        );
        Ok(())
    }
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = match head(path, MOST_JSON_BYTES) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        bytes => bytes.with_context(|| format!("cannot read {path:?}; check its permissions"))?,
    };
    serde_json::from_str(&text::decode(&bytes)).map(Some).context(Damaged(path.into()))
}

/// The inputs in a finding's `earlier` folder, in order.
pub(super) fn read_earlier(folder: &Path) -> Result<Vec<Vec<u8>>> {
    let mut paths: Vec<_> = seeds::list(&[folder.into()])?.into_iter().map(|file| file.path).collect();
    paths.sort();
    paths.iter().map(|path| read_input(path)).collect()
}
