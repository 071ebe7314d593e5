//! Hashes of source lines, by which a finding is known after its line has moved, or when the source is gone.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// The lines of one file that have code in a unit. A list of these follows the unit's site table, if the
/// compiler was new enough to write one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HashedLines {
    /// The file's path.
    pub file: String,
    /// Each line's number and hash, in the order of the numbers.
    pub lines: Vec<(u32, u32)>,
}

/// The hash of each line: of its text without spaces, and of how many lines read the same since the last one that
/// starts with `}`, where a function usually ends.
pub fn hash_lines(lines: impl Iterator<Item = impl AsRef<[u8]>>) -> Vec<u32> {
    let mut repeats = BTreeMap::new();
    let mut hashes = Vec::new();
    for line in lines {
        let line = line.as_ref();
        // Leaving out all but ASCII makes the file's encoding of no account.
        let text: Vec<u8> = line.iter().copied().filter(u8::is_ascii_graphic).collect();
        let earlier: &mut u64 = repeats.entry(xxh3_64(&text)).or_default();
        hashes.push(xxh3_64_with_seed(&text, *earlier) as u32);
        *earlier += 1;
        if line.starts_with(b"}") {
            repeats.clear();
        }
    }
    hashes
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_functions_lines_differ_and_keep_their_hashes_behind_another_function(
            body in prop::collection::vec("[ab;]{1,2}", 1..20),
            other in prop::collection::vec("[ab;]{0,2}", 0..20),
        ) {
            let alone = hash_lines(body.iter());
            prop_assert_eq!(alone.iter().collect::<std::collections::HashSet<_>>().len(), body.len());
            let indented = body.iter().map(|line| format!("\t {line}\r"));
            let moved = hash_lines(other.iter().cloned().chain(["}".to_owned()]).chain(indented));
            prop_assert_eq!(&moved[other.len() + 1..], alone);
        }
    }
}
