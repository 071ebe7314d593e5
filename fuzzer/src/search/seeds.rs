//! Lists the files that a search starts from.

use anyhow::{Context, Result};
use std::path::PathBuf;
use walkdir::WalkDir;

pub struct Seed {
    pub path: PathBuf,
    pub bytes: u64,
}

/// Every file in and under the paths, but for hidden ones.
pub fn list(paths: &[PathBuf]) -> Result<Vec<Seed>> {
    let mut seeds = Vec::new();
    for root in paths {
        let advice = || format!("cannot read the inputs in {root:?}; check the path");
        let visible = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        for entry in WalkDir::new(root).follow_links(true).into_iter().filter_entry(visible) {
            let entry = entry.with_context(advice)?;
            if entry.file_type().is_file() {
                seeds.push(Seed {
                    bytes: entry.metadata().with_context(advice)?.len(),
                    path: entry.into_path(),
                });
            }
        }
    }
    Ok(seeds)
}

/// The shortest is last, to be run first, since a seed is kept only if it moves a key.
pub fn in_order(mut seeds: Vec<Seed>) -> Vec<PathBuf> {
    seeds.sort_by(|a, b| (b.bytes, &b.path).cmp(&(a.bytes, &a.path)));
    seeds.into_iter().map(|seed| seed.path).collect()
}
