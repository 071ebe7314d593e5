//! Reads the grammar that follows `--grammar`.

use crate::{files, text};
use anyhow::{Context, Result, ensure};
use std::path::Path;
use wayfuzz_core::structure::Grammar;

const MAX_BYTES: usize = 16 << 20;

/// The grammars that come with wayfuzz, by name.
pub const BUILT_IN: [(&str, &str); 3] = [
    ("json", include_str!("../../grammars/json.json")),
    ("sql", include_str!("../../grammars/sql.json")),
    ("xml", include_str!("../../grammars/xml.json")),
];

/// Reads a grammar in the JSON of Nautilus, for inputs of up to `max_len` bytes. The path may be the name of a
/// built-in grammar, unless a file has that name. A folder of that name, as of seeds, does not count.
pub fn load(path: &Path, max_len: usize) -> Result<Grammar> {
    let parse = |text: &str| Grammar::parse(text, max_len).with_context(|| format!("the grammar {path:?}"));
    let is_a_file = path.symlink_metadata().is_ok() && !path.is_dir();
    let built_in = BUILT_IN.iter().find(|(name, _)| path.as_os_str() == *name);
    if !is_a_file && let Some((_, text)) = built_in {
        return parse(text);
    }
    let bytes = files::head(path, MAX_BYTES + 1).with_context(|| {
        let names = BUILT_IN.map(|(name, _)| name).join(", ");
        format!("cannot read the grammar {path:?}; check its path, or name a built-in one ({names})")
    })?;
    ensure!(bytes.len() <= MAX_BYTES, "the grammar {path:?} is over 16 MiB: keep its most useful rules");
    let parsed = parse(&text::decode(&bytes));
    match built_in {
        Some(_) => parsed
            .with_context(|| format!("a file {path:?} hides the built-in grammar of that name; rename it")),
        None => parsed,
    }
}
