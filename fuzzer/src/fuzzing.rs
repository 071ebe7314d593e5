//! Our own parsers, as `fuzz/` calls them. Each also uses what it parsed, as a command would.

use crate::campaign::records::Records;
use crate::campaign::stats::Stats;
use crate::campaign::{FindingsFile, Manifest};
use crate::sync::pack;
use crate::text;
use std::hint::black_box;
use wayfuzz_core::keys::Selection;
use wayfuzz_core::mutate::Random;
use wayfuzz_core::pattern::{self, Pattern};
use wayfuzz_core::structure::Grammar;
use wayfuzz_exec::{SharedKeys, Target};
use wayfuzz_protocol::message::Declaration;
use wayfuzz_stages::directed::Directed;

/// A function that parses any bytes, and never panics.
pub type Parser = fn(&[u8]);

/// The most bytes of cells in a unit that is tried. A larger one is as valid, and only slower.
const LARGEST_UNIT: usize = 1 << 14;

/// Each parser, with its name.
pub const PARSERS: [(&str, Parser); 9] = [
    ("grammar", grammar),
    ("stack", stack),
    ("dictionary", dictionary),
    ("patch", patch),
    ("pattern", pattern),
    ("repeats", repeats),
    ("site_table", site_table),
    ("campaign", campaign),
    ("pack", pack),
];

fn dictionary(bytes: &[u8]) {
    black_box(crate::dictionary::parse(&text::decode(bytes), "file"));
}

fn patch(bytes: &[u8]) {
    black_box(
        crate::patch::parse(&text::decode(bytes)).map(|patch| patch.lines_of("/src/a.c").cloned()).ok(),
    );
}

fn grammar(bytes: &[u8]) {
    if let Ok(grammar) = Grammar::parse(&text::decode(bytes), 100) {
        let mut sentence = Vec::new();
        let is_whole = grammar.generate(0, 10, 100, &mut Random::new(1), &mut sentence, |_, _| None);
        assert!(!is_whole || grammar.outline(&sentence).is_some());
    }
}

fn stack(bytes: &[u8]) {
    black_box(crate::aim_file::parse(&text::decode(bytes)).ok());
}

fn pattern(bytes: &[u8]) {
    if let Ok(pattern) = serde_json::from_slice::<Pattern>(bytes) {
        let rounds = pattern.rounds_in(500);
        assert_eq!(pattern.expand(rounds).len(), pattern.bytes_at(rounds));
        black_box(pattern.to_string());
    }
}

fn repeats(bytes: &[u8]) {
    black_box(pattern::infer(bytes));
}

fn site_table(bytes: &[u8]) {
    let Ok((unit, table)) = postcard::take_from_bytes::<Declaration>(bytes) else { return };
    if unit.layout.size as usize > LARGEST_UNIT {
        return;
    }
    let keys = SharedKeys::new(Selection::default()).expect("the memory is small");
    let mut keys = keys.lock();
    let offsets: Vec<_> = unit.layout.arrays.iter().map(|array| array.offset).collect();
    if keys.add_unit(unit, table).is_ok() {
        for key in offsets.into_iter().take(8).flat_map(|offset| [offset, offset + 8]) {
            black_box((keys.name_of(key), keys.entry_of(key), keys.loop_at(key)));
        }
        black_box(Directed::new(&Default::default(), &mut keys, &mut Default::default()).is_ok());
        black_box((keys.functions(), keys.literals(), keys.read_cells(&[1; LARGEST_UNIT], 0)));
    }
}

fn campaign(bytes: &[u8]) {
    let target = serde_json::from_str::<Target>(r#"{"command": [], "directory": ""}"#).expect("it is one");
    if let Ok(file) = serde_json::from_slice::<FindingsFile>(bytes) {
        for finding in file.findings.iter().filter(|finding| finding.is_sound()) {
            black_box((
                finding.headline(),
                finding.details("out".as_ref(), &target),
                finding.is_better_than(finding),
            ));
        }
    }
    if let Ok(records) = serde_json::from_slice::<Records>(bytes) {
        records.maps.iter().for_each(|map| drop(black_box(map.table(10))));
    }
    if let Ok(stats) = serde_json::from_slice::<Stats>(bytes) {
        black_box((stats.edges_reached(), stats.node_table()));
    }
    if let Ok(manifest) = serde_json::from_slice::<Manifest>(bytes) {
        black_box((manifest.options.limits(), manifest.target.on_file("file")));
    }
}

fn pack(bytes: &[u8]) {
    black_box(pack::decode(&pack::seal(bytes)).ok());
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(wayfuzz_core::testing::seeded())]

        #[test]
        fn no_parser_panics(bytes in proptest::collection::vec(prop_oneof![0..4u8, any::<u8>()], 0..60)) {
            PARSERS.iter().for_each(|(_, parse)| parse(&bytes));
        }
    }
}
