//! Writes a campaign folder.

use super::finding::{Earlier, FindingsFile, StoredFinding};
use super::groups::assign_groups;
use super::layout::{EARLIER, FINDINGS, FIRST, MANIFEST, PROGRESS, QUEUE, RECORDS, STATS, folder_of};
use super::manifest::Manifest;
use super::progress::Moment;
use super::records::Records;
use super::stats::Stats;
use super::stored::Stored;
use super::{afl, recover};
use crate::files::{cannot_write, input_name, write_whole, write_whole_folder};
use anyhow::{Context, Result, bail};
use serde::Serialize;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::Path;
use wayfuzz_engine::{Finding, Kind};

/// How much of an input's hash is in the name of a finding's later input.
const HASH_DIGITS: usize = 8;

/// A campaign that this process has locked, and may write.
pub struct Campaign {
    pub stored: Stored,
    /// The figures that earlier sessions left.
    pub earlier: Stats,
    _lock: File,
}

impl Campaign {
    /// Makes the folder, or resumes it. Also returns the findings so far.
    pub fn begin(folder: &Path, manifest: Manifest) -> Result<(Campaign, Vec<StoredFinding>)> {
        let lock = lock(folder)?;
        recover::clear_away(folder)?;
        let stored = Stored { folder: folder.to_owned(), manifest, copy: None };
        let findings = recover::findings(&stored)?;
        let campaign = Campaign { earlier: stored.stats()?, stored, _lock: lock };
        campaign.save_json(MANIFEST, &campaign.stored.manifest)?;
        for name in Kind::ALL.map(folder_of).into_iter().chain([QUEUE]) {
            let path = folder.join(name);
            fs::create_dir_all(&path).with_context(|| cannot_write(&path))?;
        }
        campaign.save_findings(&findings)?;
        campaign.save(afl::SETUP, afl::setup(&campaign.stored.manifest).as_bytes())?;
        Ok((campaign, findings))
    }

    /// Takes the campaign for this process, and changes nothing in it. Also returns the findings so far.
    pub fn lock(stored: Stored) -> Result<(Campaign, Vec<StoredFinding>)> {
        let lock = lock(&stored.folder)?;
        let earlier = stored.stats()?;
        let findings = stored.findings()?;
        Ok((Campaign { stored, earlier, _lock: lock }, findings))
    }

    pub fn folder(&self) -> &Path {
        &self.stored.folder
    }

    /// Writes the file with a path inside the campaign.
    pub fn save(&self, name: &str, bytes: &[u8]) -> Result<()> {
        write_whole(self.folder(), &self.folder().join(name), bytes)
    }

    fn append(&self, name: &str, text: &str) -> Result<()> {
        let path = self.folder().join(name);
        let append = |mut file: File| {
            let length = file.metadata()?.len();
            // Half a line would spoil the next.
            file.write_all(text.as_bytes()).inspect_err(|_| drop(file.set_len(length)))
        };
        File::options()
            .append(true)
            .create(true)
            .open(&path)
            .and_then(append)
            .with_context(|| cannot_write(&path))
    }

    pub fn save_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.save(name, (serde_json::to_string_pretty(value)? + "\n").as_bytes())
    }

    pub fn save_findings(&self, findings: &[StoredFinding]) -> Result<()> {
        let mut findings = findings.to_vec();
        assign_groups(&mut findings);
        self.save_json(FINDINGS, &FindingsFile { findings })?;
        self.flush(FINDINGS)
    }

    /// Saves the figures in our format, and in those of AFL++.
    pub fn save_stats(&self, stats: &Stats) -> Result<()> {
        self.save_json(STATS, stats)?;
        self.save(afl::STATS, afl::stats(&self.stored.manifest, stats).as_bytes())?;
        let header = if self.folder().join(afl::PLOT).exists() { "" } else { afl::PLOT_HEADER };
        self.append(afl::PLOT, &format!("{header}{}", afl::plot_row(stats)))
    }

    pub fn save_records(&self, records: &Records) -> Result<()> {
        self.save(RECORDS, &serde_json::to_vec(records)?)
    }

    /// Adds a line to `progress.jsonl`.
    pub fn log(&self, moment: &Moment) -> Result<()> {
        self.append(PROGRESS, &(serde_json::to_string(moment)? + "\n"))
    }

    /// Adds a finding to the campaign's list, unless one with its id is as good. Returns whether it did.
    ///
    /// Its inputs are on disk before the list names them, and an input that it replaces is removed only after that.
    pub fn record(&self, list: &mut Vec<StoredFinding>, finding: &Finding) -> Result<bool> {
        let index = list.iter().position(|known| known.id == finding.id);
        let mut stored = StoredFinding::unsaved(finding);
        if let Some(known) = index.map(|index| &list[index]) {
            if !finding.is_better_than(&known.to_finding()) {
                return Ok(false);
            }
            stored.found_s = known.found_s;
            stored.former_ids = known.former_ids.clone();
            if let Some((growth, replaced)) = stored.growth.as_mut().zip(known.growth.as_ref()) {
                growth.inherit_from(replaced);
            }
        }
        let path = |ending: &str| format!("{}/{}{ending}", folder_of(stored.kind), stored.id);
        // A finding that is being recovered has a first input already.
        let is_first = index.is_none() && !self.folder().join(path(FIRST)).exists();
        stored.input = if is_first {
            path(FIRST)
        } else {
            path(&format!("-{}", &input_name(finding.input())[..HASH_DIGITS]))
        };
        self.save_inputs(&mut stored, &finding.inputs)?;
        let mut new_list = list.clone();
        match index {
            Some(index) => new_list[index] = stored,
            None => new_list.push(stored),
        }
        self.save_findings(&new_list)?;
        let old_list = std::mem::replace(list, new_list);
        if let Some(old) = index.map(|index| &old_list[index])
            && list.iter().all(|finding| finding.input != old.input)
        {
            self.remove_inputs(old);
        }
        Ok(true)
    }

    /// Records a finding of another campaign, and the ids that it had there in format 1.
    pub fn adopt(
        &self,
        list: &mut Vec<StoredFinding>,
        finding: &Finding,
        former_ids: &[String],
    ) -> Result<()> {
        self.record(list, finding)?;
        if former_ids.is_empty() {
            return Ok(());
        }
        for known in list.iter_mut().filter(|known| known.id == finding.id) {
            known.former_ids.retain(|id| !former_ids.contains(id));
            known.former_ids.extend_from_slice(former_ids);
        }
        self.save_findings(list)
    }

    /// Saves a finding's inputs. The last goes to the path that the finding has, and it is told where the others are.
    pub fn save_inputs(&self, finding: &mut StoredFinding, inputs: &[Vec<u8>]) -> Result<()> {
        let Some((input, earlier)) = inputs.split_last() else { return Ok(()) };
        finding.earlier = None;
        if !earlier.is_empty() {
            let folder = format!("{EARLIER}/{}", finding.input.rsplit('/').next().unwrap_or_default());
            write_whole_folder(self.folder(), &self.folder().join(&folder), earlier)?;
            finding.earlier = Some(Earlier { folder, inputs: earlier.len() });
        }
        self.save(&finding.input, input)?;
        self.flush(&finding.input)
    }

    /// Waits until a file is on the disk, so that a finding outlives a crash of the machine too.
    fn flush(&self, name: &str) -> Result<()> {
        let path = self.folder().join(name);
        File::open(&path).and_then(|file| file.sync_data()).with_context(|| cannot_write(&path))
    }

    /// Removes the inputs that a better one has replaced, unless they were the finding's first.
    fn remove_inputs(&self, old: &StoredFinding) {
        if !old.input.ends_with(FIRST)
            && let Some(name) = Path::new(&old.input).file_name()
        {
            let _ = fs::remove_file(self.folder().join(folder_of(old.kind)).join(name));
            let _ = fs::remove_dir_all(self.folder().join(EARLIER).join(name));
        }
    }
}

fn lock(folder: &Path) -> Result<File> {
    let lock = fs::create_dir_all(folder).and_then(|()| File::open(folder));
    let lock =
        lock.with_context(|| format!("cannot make the folder {folder:?}; give a place that you can write"))?;
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        bail!("another wayfuzz is running in {folder:?}: stop it, or give another folder; -j adds workers");
    }
    Ok(lock)
}
