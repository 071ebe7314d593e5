//! Lists and reads the files that a search starts from. What is skipped gets a line that says why.

use crate::campaign::{QUEUE, is_partial};
use crate::text;
use anyhow::{Context, Result, ensure};
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};
use wayfuzz_protocol::channel::MAX_INPUT;

/// Where AFL++ and wayfuzz keep inputs. The rest of their folders is figures and logs.
const INPUT_FOLDERS: [&str; 4] = [QUEUE, "crashes", "hangs", "ooms"];

#[derive(Clone)]
pub struct Seed {
    pub path: PathBuf,
    pub bytes: u64,
}

/// Every file in and under the paths, but of a fuzzer's folder only its inputs.
pub fn list(paths: &[PathBuf]) -> Result<Vec<Seed>> {
    walk(paths, true)
}

/// For callers of libFuzzer, which write to the folders that they read, and delete those that they have merged.
pub fn list_all(paths: &[PathBuf]) -> Result<Vec<Seed>> {
    walk(paths, false)
}

fn walk(paths: &[PathBuf], knows_fuzzers: bool) -> Result<Vec<Seed>> {
    let mut seeds = Vec::new();
    for root in paths {
        let readable = if root.is_dir() { root.read_dir().map(drop) } else { root.metadata().map(drop) };
        readable.with_context(|| format!("cannot read the inputs in {root:?}; check the path"))?;
        // For each folder on the way to an entry, whether it is a fuzzer's.
        let mut fuzzers = Vec::new();
        let walk = WalkDir::new(root).follow_links(true).into_iter();
        for entry in walk.filter_entry(|entry| is_wanted(entry, knows_fuzzers, &mut fuzzers)) {
            match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
                Ok((file, path)) if file.is_file() => seeds.push(Seed { path, bytes: file.len() }),
                Ok((file, _)) if file.is_dir() => {}
                Ok((_, path)) => skip(&path, "it is not a plain file"),
                Err(error) => match error.io_error() {
                    Some(cause) => skip(error.path().unwrap_or(root), cause),
                    None => skip(error.path().unwrap_or(root), "it links to a folder that it is in"),
                },
            }
        }
    }
    Ok(seeds)
}

fn is_wanted(entry: &DirEntry, knows_fuzzers: bool, fuzzers: &mut Vec<bool>) -> bool {
    let (name, path) = (entry.file_name(), entry.path());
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
        if *fuzzers.push_mut(has(QUEUE) && ["fuzzer_stats", "fuzzer_setup", "plot_data"].into_iter().any(has))
        {
            text::note(&format!(
                "{} is a fuzzer's folder: only its queue and its findings are seeds",
                text::quoted(path)
            ));
        }
    }
    is_wanted
}

pub fn skip(path: &Path, reason: impl Display) {
    text::note(&format!("skipped {}: {reason}", text::quoted(path)));
}

/// The first bytes of a file.
pub fn head(path: &Path, most: usize) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(most as u64).read_to_end(&mut bytes).map(|_| bytes)
}

pub fn read_input(path: &Path) -> Result<Vec<u8>> {
    let input = head(path, MAX_INPUT + 1);
    let input = input.with_context(|| format!("cannot read the input {path:?}; check its path"))?;
    ensure!(input.len() <= MAX_INPUT, "the input {path:?} is over 64 MiB: give a shorter one");
    Ok(input)
}

pub fn read(path: &Path, most: usize) -> Option<Vec<u8>> {
    head(path, most).inspect_err(|error| skip(path, error)).ok()
}

/// The shortest is last, to be run first, since a seed is kept only if it moves a key.
pub fn in_order(mut seeds: Vec<Seed>) -> Vec<Seed> {
    seeds.sort_by(|a, b| (b.bytes, &b.path).cmp(&(a.bytes, &a.path)));
    seeds
}
