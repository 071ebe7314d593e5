//! Lists and reads the files that a search starts from. What is skipped gets a line that says why.

use crate::files::{head, is_partial};
use crate::{capture, text};
use anyhow::{Context, Result};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};
use wayfuzz_engine::Seed;
use wayfuzz_exec::Port;

/// The folder in which AFL++ and wayfuzz keep their corpus.
pub const QUEUE: &str = "queue";
/// All the folders in which they keep inputs. The rest of what they write is figures and logs.
const INPUT_FOLDERS: [&str; 4] = [QUEUE, "crashes", "hangs", "ooms"];

/// A file with an input in it.
#[derive(Clone)]
pub struct SeedFile {
    pub path: PathBuf,
    pub bytes: u64,
    /// The input, if it is not the file's contents but one flow of a capture.
    pub extracted: Option<Vec<u8>>,
}

impl SeedFile {
    /// Whether the file is a capture of packets.
    pub fn is_capture(&self) -> bool {
        head(&self.path, size_of::<u32>()).is_ok_and(|start| capture::is_capture(&start))
    }

    /// The seed that reads this file when its turn comes.
    pub fn into_seed(self) -> Seed {
        let name = self.path.to_string_lossy().into_owned();
        let extracted = |bytes: Vec<u8>, most| bytes.into_iter().take(most).collect();
        Seed::new(self.bytes, move |most| {
            self.extracted.map(|it| extracted(it, most)).or_else(|| read(&self.path, most))
        })
        .named(&name)
    }
}

/// The seeds that the user may have counted on, and that a listing lacks.
#[derive(Default)]
pub struct MissingSeeds {
    /// How many files and folders could not be listed. Hidden folders and loops of links are left out on purpose.
    pub skipped: usize,
    /// The folders that were named, and gave no seed.
    pub empty_folders: Vec<PathBuf>,
}

/// Lists every file in and under the paths, but of a fuzzer's folder only its inputs.
pub fn list(paths: &[PathBuf]) -> Result<Vec<SeedFile>> {
    Ok(walk(paths, true)?.0)
}

/// Does the same, and also returns what is missing from the list.
pub fn list_with_missing(paths: &[PathBuf]) -> Result<(Vec<SeedFile>, MissingSeeds)> {
    walk(paths, true)
}

/// Lists every file in and under the paths. It is for callers of libFuzzer, which write to the folders that they read, and delete those that they have merged.
pub fn list_all(paths: &[PathBuf]) -> Result<Vec<SeedFile>> {
    Ok(walk(paths, false)?.0)
}

fn walk(paths: &[PathBuf], knows_fuzzers: bool) -> Result<(Vec<SeedFile>, MissingSeeds)> {
    let mut seeds = Vec::new();
    let mut missing = MissingSeeds::default();
    for root in paths {
        let listed_before = seeds.len();
        let readable = if root.is_dir() { root.read_dir().map(drop) } else { root.metadata().map(drop) };
        readable.with_context(|| format!("cannot read the inputs in {root:?}; check the path"))?;
        // For each folder on the way to an entry, whether it is a fuzzer's.
        let mut fuzzers = Vec::new();
        let walk = WalkDir::new(root).follow_links(true).into_iter();
        for entry in walk.filter_entry(|entry| is_wanted(entry, knows_fuzzers, &mut fuzzers)) {
            match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
                Ok((file, path)) if file.is_file() => {
                    seeds.push(SeedFile { path, bytes: file.len(), extracted: None })
                }
                Ok((file, _)) if file.is_dir() => {}
                Ok((_, path)) => {
                    skip(&path, "it is not a plain file");
                    missing.skipped += 1;
                }
                Err(error) => match error.io_error() {
                    Some(cause) => {
                        skip(error.path().unwrap_or(root), cause);
                        missing.skipped += 1;
                    }
                    None => skip(error.path().unwrap_or(root), "it links to a folder that it is in"),
                },
            }
        }
        if root.is_dir() && seeds.len() == listed_before {
            missing.empty_folders.push(root.clone());
        }
    }
    Ok((seeds, missing))
}

fn is_wanted(entry: &DirEntry, knows_fuzzers: bool, fuzzers: &mut Vec<bool>) -> bool {
    let name = entry.file_name();
    let path = entry.path();
    fuzzers.truncate(entry.depth());
    let is_wanted = match fuzzers[..] {
        [] => true,
        [.., true] => INPUT_FOLDERS.iter().any(|folder| name == *folder),
        [.., true, _] => name != "README.txt" && name != ".state",
        _ if entry.file_type().is_dir() && name.as_encoded_bytes().starts_with(b".") => {
            skip(path, "the folder is hidden");
            false
        }
        _ => !is_partial(name),
    };
    if is_wanted && entry.file_type().is_dir() {
        let has = |name: &str| knows_fuzzers && path.join(name).exists();
        let is_a_fuzzers = has(QUEUE) && ["fuzzer_stats", "fuzzer_setup", "plot_data"].into_iter().any(has);
        fuzzers.push(is_a_fuzzers);
        if is_a_fuzzers {
            text::note(&format!(
                "{} is a fuzzer's folder: only its queue and its findings are seeds",
                text::quoted(path)
            ));
        }
    }
    is_wanted
}

/// Replaces each capture of packets among a server's seeds with what its clients have sent.
pub fn with_captures_read(files: Vec<SeedFile>, port: Port, missing: &mut MissingSeeds) -> Vec<SeedFile> {
    let mut seeds = Vec::new();
    for file in files {
        if !file.is_capture() {
            seeds.push(file);
            continue;
        }
        match std::fs::File::open(&file.path)
            .map_err(Into::into)
            .and_then(|opened| capture::read(opened, port))
        {
            Ok(captured) => {
                let count = text::count(captured.seeds.len(), "seed");
                text::note(&format!(
                    "{count} from what {} has to port {}",
                    text::quoted(&file.path),
                    captured.port
                ));
                let seed = |input: Vec<u8>| SeedFile {
                    bytes: input.len() as u64,
                    extracted: Some(input),
                    ..file.clone()
                };
                seeds.extend(captured.seeds.into_iter().map(seed));
            }
            Err(reason) => {
                skip(&file.path, format!("it is a capture of packets, but {reason}"));
                missing.skipped += 1;
            }
        }
    }
    seeds
}

/// Tells the user why a file is left out.
pub fn skip(path: &Path, reason: impl Display) {
    text::note(&format!("skipped {}: {reason}", text::quoted(path)));
}

/// Reads at most so many bytes of a file, or says that it is skipped.
pub fn read(path: &Path, most: usize) -> Option<Vec<u8>> {
    head(path, most).inspect_err(|error| skip(path, error)).ok()
}

/// Sorts files with the shortest first. That is the order to run them in, since a seed is kept only if it moves a key.
pub fn shortest_first(mut seeds: Vec<SeedFile>) -> Vec<SeedFile> {
    seeds.sort_by(|a, b| (a.bytes, &a.path).cmp(&(b.bytes, &b.path)));
    seeds
}
