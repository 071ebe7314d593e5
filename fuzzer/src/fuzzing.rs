//! Our own parsers, as `fuzz/` calls them. Each also uses what it parsed, as a command would.

use crate::campaign::records::Records;
use crate::campaign::stats::Stats;
use crate::campaign::{FindingsFile, Manifest};
use crate::keys::{Keys, Selection};
use crate::patch::Patch;
use crate::pattern::{self, Pattern};
use crate::sync::pack;
use crate::target::Target;
use crate::text;
use std::hint::black_box;
use wayfuzz_protocol::message::Declaration;

pub type Parser = fn(&[u8]);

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
    black_box(crate::mutate::dictionary::parse(&text::decode(bytes), "file"));
}

fn patch(bytes: &[u8]) {
    black_box(Patch::parse(&text::decode(bytes)).map(|patch| patch.lines_of("/src/a.c").cloned()).ok());
}

fn grammar(bytes: &[u8]) {
    if let Ok(grammar) = crate::structure::Grammar::parse(&text::decode(bytes), 100) {
        let mut sentence = Vec::new();
        let is_whole =
            grammar.generate(0, 10, 100, &mut crate::mutate::Random::new(1), &mut sentence, |_, _| None);
        assert!(!is_whole || grammar.outline(&sentence).is_some());
    }
}

fn stack(bytes: &[u8]) {
    black_box(crate::aim::wish::parse(&text::decode(bytes)).ok());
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
    // A larger unit is as valid, and only slower.
    if unit.layout.size > 1 << 14 {
        return;
    }
    let mut keys = Keys::new(Selection::default()).expect("the memory is small");
    let offsets: Vec<_> = unit.layout.arrays.iter().map(|array| array.offset).collect();
    if keys.add_unit(unit, table).is_ok() {
        for key in offsets.into_iter().take(8).flat_map(|offset| [offset, offset + 8]) {
            black_box((keys.name_of(key), keys.entry_of(key), keys.loop_at(key)));
        }
        black_box(crate::aim::Chase::new(&Default::default(), &mut keys).is_ok());
        black_box((keys.functions(), keys.literals(), keys.read_cells(&keys.aggregates, 0)));
    }
}

fn campaign(bytes: &[u8]) {
    let target = serde_json::from_str::<Target>(r#"{"command": [], "directory": ""}"#).expect("it is one");
    if let Ok(file) = serde_json::from_slice::<FindingsFile>(bytes) {
        for finding in file.findings.iter().filter(|finding| finding.is_sound()) {
            black_box((finding.headline(), finding.details("out".as_ref(), &target), finding.rank()));
        }
    }
    if let Ok(records) = serde_json::from_slice::<Records>(bytes) {
        records.maps.iter().for_each(|map| drop(black_box(map.table(10))));
    }
    if let Ok(stats) = serde_json::from_slice::<Stats>(bytes) {
        black_box((stats.edges(), stats.node_table()));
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
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_parser_panics(bytes in proptest::collection::vec(prop_oneof![0..4u8, any::<u8>()], 0..60)) {
            PARSERS.iter().for_each(|(_, parse)| parse(&bytes));
        }
    }
}
