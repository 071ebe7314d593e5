//! The campaign folder. Every file appears whole or not at all.

mod afl;
mod mend;
pub mod progress;
pub mod queue;
pub mod records;
pub mod stats;
mod stored;

pub use stored::Stored;

use crate::findings::{Earlier, Finding, Kind};
use crate::target::{Limits, Target};
use anyhow::{Context, Result, bail};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use stats::Stats;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::Path;

pub const FORMAT: u32 = 1;
const MANIFEST: &str = "campaign.json";
const FINDINGS: &str = "findings.json";
const STATS: &str = "stats.json";
pub const GRAMMAR: &str = "grammar.json";
pub const RECORDS: &str = "records.json";
pub const BOOKMARK: &str = "sync.json";
pub const QUEUE: &str = "queue";
const EARLIER: &str = "earlier";
/// Starts the name of a file that is being written.
const PARTIAL: &str = ".partial-";
/// Ends the name of a finding's first input, which stays when a worse one is found.
const FIRST: &str = "-first";

/// `campaign.json`
#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub target: Target,
    pub options: Settings,
    /// Some of the target's functions, by which it is known again after a move or a rebuild.
    pub functions: Vec<String>,
}

impl Manifest {
    pub fn new(target: &Target, options: Settings, functions: &FxHashSet<String>) -> Manifest {
        let mut functions = Vec::from_iter(functions.iter().cloned());
        functions.sort_by_cached_key(|function| input_name(function.as_bytes()));
        functions.truncate(32);
        Manifest { format: FORMAT, target: target.clone(), options, functions }
    }

    /// Whether the target is a build of this campaign's program.
    pub fn is_of(&self, target: &Target, functions: &FxHashSet<String>) -> bool {
        let shared = self.functions.iter().filter(|function| functions.contains(*function)).count();
        self.target.program() == target.program() || 2 * shared > self.functions.len()
    }
}

/// The options that a resumed campaign keeps unless it is given others.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Settings {
    pub max_len: usize,
    pub timeout_ms: u64,
    pub memory_limit_mb: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            max_len: 4096,
            timeout_ms: Limits::DEFAULT_TIMEOUT_MS,
            memory_limit_mb: Limits::DEFAULT_MEMORY_MB,
        }
    }
}

impl Settings {
    pub fn limits(&self) -> Limits {
        Limits::new(self.timeout_ms, self.memory_limit_mb)
    }
}

#[derive(Serialize, Deserialize)]
pub struct FindingsFile {
    pub findings: Vec<Finding>,
}

/// A campaign that this process is running.
pub struct Campaign {
    pub stored: Stored,
    /// The figures that earlier sessions left.
    pub earlier: Stats,
    _lock: File,
}

impl Campaign {
    /// Makes the folder, or resumes it. Also returns the findings so far.
    pub fn begin(
        folder: &Path,
        target: &Target,
        options: Settings,
        functions: FxHashSet<String>,
    ) -> Result<(Campaign, Vec<Finding>)> {
        let lock = lock(folder)?;
        mend::clear_away(folder)?;
        let stored = Stored {
            folder: folder.to_owned(),
            manifest: Manifest::new(target, options, &functions),
            copy: None,
        };
        let findings = mend::findings(&stored)?;
        let campaign = Campaign { earlier: stored.stats()?, stored, _lock: lock };
        campaign.save_json(MANIFEST, &campaign.stored.manifest)?;
        for name in Kind::ALL.map(Kind::folder).into_iter().chain([QUEUE]) {
            let path = folder.join(name);
            fs::create_dir_all(&path).with_context(|| cannot_write(&path))?;
        }
        campaign.save_findings(&findings)?;
        afl::begin(&campaign)?;
        Ok((campaign, findings))
    }

    /// Takes the campaign for this process, and changes nothing in it. Also returns the findings so far.
    pub fn lock(stored: Stored) -> Result<(Campaign, Vec<Finding>)> {
        let lock = lock(&stored.folder)?;
        let (earlier, findings) = (stored.stats()?, stored.findings()?);
        Ok((Campaign { stored, earlier, _lock: lock }, findings))
    }

    pub fn folder(&self) -> &Path {
        &self.stored.folder
    }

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

    pub fn save_findings(&self, findings: &[Finding]) -> Result<()> {
        self.save_json(FINDINGS, &FindingsFile { findings: findings.to_vec() })?;
        self.flush(FINDINGS)
    }

    pub fn save_stats(&self, stats: &Stats) -> Result<()> {
        self.save_json(STATS, stats)?;
        afl::save(self, stats)
    }

    pub fn save_records(&self, records: &records::Records) -> Result<()> {
        self.save(RECORDS, &serde_json::to_vec(records)?)
    }

    /// Saves the inputs, of which the last is the one that fails, and tells the finding where they are.
    pub fn save_failure(
        &self,
        finding: &mut Finding,
        inputs: &[impl AsRef<[u8]>],
        is_first: bool,
    ) -> Result<()> {
        let hash = input_name(inputs.last().map_or(&[], AsRef::as_ref));
        let name = |ending: &str| format!("{}/{}{ending}", finding.kind.folder(), finding.id);
        // A finding that is being rebuilt has a first input already.
        let is_first = is_first && !self.folder().join(name(FIRST)).exists();
        finding.input = if is_first { name(FIRST) } else { name(&format!("-{}", &hash[..8])) };
        self.save_inputs(finding, inputs)
    }

    /// The last goes where the finding says.
    pub fn save_inputs(&self, finding: &mut Finding, inputs: &[impl AsRef<[u8]>]) -> Result<()> {
        let Some((input, earlier)) = inputs.split_last() else { return Ok(()) };
        let folder = format!("{EARLIER}/{}", finding.input.rsplit('/').next().unwrap_or_default());
        finding.earlier = (!earlier.is_empty()).then_some(Earlier { folder, inputs: earlier.len() });
        if let Some(Earlier { folder, .. }) = &finding.earlier {
            write_earlier(self.folder(), &self.folder().join(folder), earlier)?;
        }
        self.save(&finding.input, input.as_ref())?;
        self.flush(&finding.input)
    }

    /// So that a finding outlives the machine too.
    fn flush(&self, name: &str) -> Result<()> {
        let path = self.folder().join(name);
        File::open(&path).and_then(|file| file.sync_data()).with_context(|| cannot_write(&path))
    }

    /// Removes an input that a worse one has replaced.
    pub fn drop_failure(&self, old: &Finding) {
        if let Some(name) = Path::new(&old.input).file_name().filter(|_| !old.input.ends_with(FIRST)) {
            let _ = fs::remove_file(self.folder().join(old.kind.folder()).join(name));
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

/// The SHA-1 of the bytes, as libFuzzer names its files.
pub fn input_name(input: &[u8]) -> String {
    sha1_smol::Sha1::from(input).digest().to_string()
}

pub fn is_partial(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(PARTIAL.as_bytes())
}

/// Writes in `scratch`, which is on the same file system, and renames.
pub fn write_whole(scratch: &Path, path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let mut file =
            tempfile::Builder::new().prefix(PARTIAL).permissions(permissions).tempfile_in(scratch)?;
        file.write_all(bytes)?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().with_context(|| cannot_write(path))
}

/// The folder appears whole too.
fn write_earlier(scratch: &Path, folder: &Path, inputs: &[impl AsRef<[u8]>]) -> Result<()> {
    let write = || {
        let partial = tempfile::Builder::new().prefix(PARTIAL).tempdir_in(scratch)?;
        for (number, input) in inputs.iter().enumerate() {
            fs::write(partial.path().join(format!("{number:06}")), input)?;
        }
        let _ = fs::remove_dir_all(folder);
        fs::create_dir_all(folder)?;
        fs::rename(partial.path(), folder)
    };
    write().with_context(|| cannot_write(folder))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {path:?}; make room or mend its permissions, and run again to resume")
}
