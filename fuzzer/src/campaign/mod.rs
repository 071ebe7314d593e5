//! The campaign folder. Every file appears whole or not at all.

mod afl;
pub mod progress;
pub mod queue;
pub mod records;
pub mod stats;

use crate::findings::{Finding, Kind};
use crate::target::{Limits, Target};
use crate::text;
use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stats::Stats;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

const FORMAT: u32 = 1;
const MANIFEST: &str = "campaign.json";
const FINDINGS: &str = "findings.json";
const STATS: &str = "stats.json";
const RECORDS: &str = "records.json";
pub const QUEUE: &str = "queue";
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
struct FindingsFile {
    findings: Vec<Finding>,
}

/// A campaign that is only read.
pub struct Stored {
    pub folder: PathBuf,
    pub manifest: Manifest,
}

impl Stored {
    pub fn is_at(folder: &Path) -> bool {
        folder.join(MANIFEST).exists()
    }

    pub fn open(folder: &Path) -> Result<Stored> {
        ensure!(
            Stored::is_at(folder),
            "{folder:?} is no campaign: give the folder that followed -o in `wayfuzz run`"
        );
        Stored::find(folder)?.context("the campaign was removed")
    }

    /// `None` if the folder is absent or empty.
    pub fn find(folder: &Path) -> Result<Option<Stored>> {
        let foreign = || {
            format!(
                "{folder:?} is not a wayfuzz campaign, and is left as it is: give -o a new or empty folder"
            )
        };
        if !folder.join(MANIFEST).exists() {
            let is_empty = fs::read_dir(folder).is_ok_and(|mut files| {
                files.all(|file| file.is_ok_and(|file| is_partial(&file.file_name())))
            });
            ensure!(is_empty || fs::symlink_metadata(folder).is_err(), foreign());
            return Ok(None);
        }
        let manifest: serde_json::Value = read_json(&folder.join(MANIFEST))?.unwrap_or_default();
        let format = manifest["format"].as_u64().with_context(foreign)?;
        ensure!(
            format <= FORMAT.into(),
            "{folder:?} has format {format}, from a later wayfuzz: upgrade, or give another folder"
        );
        Ok(Some(Stored {
            folder: folder.to_owned(),
            manifest: serde_json::from_value(manifest).with_context(foreign)?,
        }))
    }

    pub fn findings(&self) -> Result<Vec<Finding>> {
        let path = self.folder.join(FINDINGS);
        let findings = read_json::<FindingsFile>(&path)?.map(|file| file.findings);
        let has_inputs = |kind: &Kind| {
            self.folder.join(kind.folder()).read_dir().is_ok_and(|mut inputs| inputs.next().is_some())
        };
        ensure!(
            findings.is_some() || !Kind::ALL.iter().any(has_inputs),
            "{path:?} is missing: restore it, or start a new campaign with this one's folder as its seeds"
        );
        let findings = findings.unwrap_or_default();
        if let Some(broken) =
            findings.iter().find(|finding| finding.kind == Kind::Superlinear && finding.growth.is_none())
        {
            bail!(
                "the pattern of {} in {path:?} is damaged: restore the file, or remove that finding from it",
                broken.id
            );
        }
        Ok(findings)
    }

    pub fn stats(&self) -> Result<Stats> {
        Ok(read_json(&self.folder.join(STATS))?.unwrap_or_default())
    }

    pub fn records(&self) -> Result<records::Records> {
        Ok(read_json(&self.folder.join(RECORDS))?.unwrap_or_default())
    }

    /// Whether the target is a build of this campaign's program.
    pub fn is_of(&self, target: &Target, functions: &FxHashSet<String>) -> bool {
        let known = &self.manifest.functions;
        let shared = known.iter().filter(|function| functions.contains(*function)).count();
        self.manifest.target.program() == target.program() || 2 * shared > known.len()
    }

    /// Another program's inputs would mix with these, and its findings would not replay.
    pub fn check_target(&self, target: &Target, functions: &FxHashSet<String>) -> Result<()> {
        let old = self.manifest.target.program();
        ensure!(
            self.is_of(target, functions),
            "{:?} is the campaign of another program, {old:?}: name a new folder, and give {} as its seeds",
            self.folder,
            text::quoted(self.folder.join(QUEUE))
        );
        Ok(())
    }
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
        let mut functions = Vec::from_iter(functions);
        functions.sort_by_cached_key(|function| input_name(function.as_bytes()));
        functions.truncate(32);
        let stored = Stored {
            folder: folder.to_owned(),
            manifest: Manifest { format: FORMAT, target: target.clone(), options, functions },
        };
        let (campaign, findings) = Campaign::lock(stored)?;

        for left_over in fs::read_dir(folder)?.flatten().filter(|file| is_partial(&file.file_name())) {
            fs::remove_file(left_over.path())?;
        }
        campaign.save_json(MANIFEST, &campaign.stored.manifest)?;
        for name in Kind::ALL.map(Kind::folder).into_iter().chain([QUEUE]) {
            fs::create_dir_all(folder.join(name))?;
        }
        campaign.save_findings(&findings)?;
        afl::begin(&campaign)?;
        Ok((campaign, findings))
    }

    /// Takes the campaign for this process, and changes nothing in it. Also returns the findings so far.
    pub fn lock(stored: Stored) -> Result<(Campaign, Vec<Finding>)> {
        let folder = &stored.folder;
        let lock = fs::create_dir_all(folder).and_then(|()| File::open(folder));
        let lock = lock
            .with_context(|| format!("cannot make the folder {folder:?}; give a place that you can write"))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!(
                "another wayfuzz is running in {folder:?}: stop it, or give another folder; -j adds workers"
            );
        }
        let (earlier, findings) = (stored.stats()?, stored.findings()?);
        Ok((Campaign { stored, earlier, _lock: lock }, findings))
    }

    pub fn folder(&self) -> &Path {
        &self.stored.folder
    }

    fn save(&self, name: &str, bytes: &[u8]) -> Result<()> {
        write_whole(self.folder(), &self.folder().join(name), bytes)
    }

    fn append(&self, name: &str, text: &str) -> Result<()> {
        let path = self.folder().join(name);
        let appended = File::options()
            .append(true)
            .create(true)
            .open(&path)
            .and_then(|mut file| file.write_all(text.as_bytes()));
        appended.with_context(|| format!("cannot write {path:?}; make room, and run again to resume"))
    }

    fn save_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.save(name, (serde_json::to_string_pretty(value)? + "\n").as_bytes())
    }

    pub fn save_findings(&self, findings: &[Finding]) -> Result<()> {
        self.save_json(FINDINGS, &FindingsFile { findings: findings.to_vec() })
    }

    pub fn save_stats(&self, stats: &Stats) -> Result<()> {
        self.save_json(STATS, stats)?;
        afl::save(self, stats)
    }

    pub fn save_records(&self, records: &records::Records) -> Result<()> {
        self.save(RECORDS, &serde_json::to_vec(records)?)
    }

    /// Returns the input's path inside the campaign.
    pub fn save_failure(&self, finding: &Finding, input: &[u8], is_first: bool) -> Result<String> {
        let ending = if is_first { FIRST.to_owned() } else { format!("-{}", &input_name(input)[..8]) };
        let name = format!("{}/{}{ending}", finding.kind.folder(), finding.id);
        self.save(&name, input).map(|()| name)
    }

    /// Removes an input that a worse one has replaced.
    pub fn drop_failure(&self, old: &Finding) {
        if let Some(name) = Path::new(&old.input).file_name().filter(|_| !old.input.ends_with(FIRST)) {
            let _ = fs::remove_file(self.folder().join(old.kind.folder()).join(name));
        }
    }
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
    write().with_context(|| {
        format!("cannot write {path:?}; make room or mend its permissions, and run again to resume")
    })
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        bytes => serde_json::from_str(&text::decode(
            &bytes.with_context(|| format!("cannot read {path:?}; check its permissions"))?,
        ))
        .with_context(|| {
            format!("{path:?} is damaged; restore it, or start a new campaign with this one's queue as -i")
        }),
    }
}
