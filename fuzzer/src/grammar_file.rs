//! Reads the file that follows `--grammar`.

use crate::{files, text};
use anyhow::{Context, Result, ensure};
use std::path::Path;
use wayfuzz_core::structure::Grammar;

const MAX_BYTES: usize = 16 << 20;

/// Reads a grammar in the JSON of Nautilus, for inputs of up to `max_len` bytes.
pub fn load(path: &Path, max_len: usize) -> Result<Grammar> {
    let bytes = files::head(path, MAX_BYTES + 1)
        .with_context(|| format!("cannot read the grammar {path:?}; check its path"))?;
    ensure!(bytes.len() <= MAX_BYTES, "the grammar {path:?} is over 16 MiB: keep its most useful rules");
    Grammar::parse(&text::decode(&bytes), max_len).with_context(|| format!("the grammar {path:?}"))
}
