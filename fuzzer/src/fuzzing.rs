//! Our own parsers, as `fuzz/` calls them. Each also uses what it parsed, as a command would.

use crate::campaign::records::Records;
use crate::campaign::stats::Stats;
use crate::campaign::{FindingsFile, Manifest, StoredFinding};
use crate::grammar_file::BUILT_IN;
use crate::sync::{self, pack};
use crate::text;
use std::hint::black_box;
use std::sync::LazyLock;
use wayfuzz_core::function_name;
use wayfuzz_core::keys::Selection;
use wayfuzz_core::mutate::Random;
use wayfuzz_core::pattern::{self, Pattern};
use wayfuzz_core::structure::edit::Editor;
use wayfuzz_core::structure::{Grammar, Outline, Pool, choices};
use wayfuzz_engine::{ErrorClass, stack_after, summary_in};
use wayfuzz_exec::{Failure, SharedKeys, Stack, Target};
use wayfuzz_protocol::choices::Mark;
use wayfuzz_protocol::flags::CommandLine;
use wayfuzz_protocol::message::Declaration;
use wayfuzz_stages::directed::Directed;

/// A function that parses any bytes, and never panics.
pub type Parser = fn(&[u8]);

/// The most bytes of cells in a unit that is tried. A larger one is as valid, and only slower.
const LARGEST_UNIT: usize = 1 << 14;
/// The length of the longest mutant that is made of what has been parsed.
const LONGEST_MUTANT: usize = 300;

/// Each parser, with its name. `fuzz/run` reads the names from these lines.
pub const PARSERS: &[(&str, Parser)] = &[
    ("accept", accept),
    ("aim", aim),
    ("campaign", campaign),
    ("capture", capture),
    ("control_file", control_file),
    ("dictionary", dictionary),
    ("function_name", function_name),
    ("grammar", grammar),
    ("libfuzzer_flags", libfuzzer_flags),
    ("limit", limit),
    ("marks", marks),
    ("pack", pack),
    ("patch", patch),
    ("pattern", pattern),
    ("printed", printed),
    ("repeats", repeats),
    ("sanitizer_options", sanitizer_options),
    ("sarif", sarif),
    ("sentence", sentence),
    ("site_table", site_table),
    ("stack", stack),
    ("store", store),
];

fn accept(bytes: &[u8]) {
    black_box(crate::accept_file::parse(&text::decode(bytes)).ok());
}

fn aim(bytes: &[u8]) {
    black_box(crate::aim_file::parse_argument(&text::decode(bytes)).ok());
}

fn sarif(bytes: &[u8]) {
    let regions = crate::sarif_regions::parse(&text::decode(bytes)).unwrap_or_default();
    assert!(regions.iter().all(|region| region.first <= region.last));
}

fn function_name(bytes: &[u8]) {
    let name = text::decode(bytes);
    black_box((function_name::abbreviated(&name), function_name::unqualified(&name)));
}

fn libfuzzer_flags(bytes: &[u8]) {
    let line = CommandLine::parse(bytes.split(|&byte| byte == b' '));
    black_box((line.check().ok(), line.has_no_task(), line.memory_limits()));
}

fn limit(bytes: &[u8]) {
    black_box(crate::commands::map_limits::parse(&text::decode(bytes)).ok());
}

/// What a target prints as it dies.
fn printed(bytes: &[u8]) {
    assert!(!text::printable_bytes(bytes).contains(['\x1b', '\u{9b}']));
    let printed = String::from_utf8_lossy(bytes);
    let summary = summary_in(&printed).unwrap_or_else(|| printed.to_string());
    let (stack, note) = (Stack::Frames(Vec::new()), Some(printed.to_string()));
    let failure = Failure::Crash { status: 6, cause: 0, stack, message: None, note };
    black_box((ErrorClass::of(&failure, &summary, &printed), ErrorClass::from_summary(&summary)));
    black_box(stack_after("freed by thread ", &printed));
}

/// What a generator reports of its choices, four bytes for each.
fn marks(bytes: &[u8]) {
    let mark = |bytes: &[u8; 4]| {
        let [kind, label, start, end] = bytes.map(u32::from);
        Mark { kind, label, start, end }
    };
    let input = [1; 200];
    edit(&input, &choices::outline(&Vec::from_iter(bytes.as_chunks().0.iter().map(mark)), input.len()), None);
}

/// An input of a campaign that has a grammar.
fn sentence(bytes: &[u8]) {
    static GRAMMARS: LazyLock<[Grammar; 3]> = LazyLock::new(|| {
        BUILT_IN.map(|(_, text)| Grammar::parse(text, LONGEST_MUTANT).expect("it is built in"))
    });
    for grammar in GRAMMARS.iter() {
        let mutant = grammar.outline(bytes).and_then(|outline| edit(bytes, &outline, Some(grammar)));
        assert!(mutant.is_none_or(|mutant| grammar.outline(&mutant).is_some()));
    }
}

fn edit(input: &[u8], outline: &Outline, grammar: Option<&Grammar>) -> Option<Vec<u8>> {
    let random = &mut Random::new(1);
    let mut pool = Pool::default();
    pool.add(input, outline, random);
    Editor { input, outline, pool: &pool, grammar, max_len: LONGEST_MUTANT }.mutant(random)
}

/// A node's report, and a server's answer to a request that failed.
fn store(bytes: &[u8]) {
    if let Ok(status) = serde_json::from_slice::<sync::Status>(bytes) {
        black_box((status.stats.edges_reached(), status.findings.iter().all(StoredFinding::is_sound)));
    }
    let error = anyhow::anyhow!("{}", String::from_utf8_lossy(bytes));
    black_box((sync::is_temporary(&error), sync::reason(&error)));
}

fn capture(bytes: &[u8]) {
    for port in ["53/udp", "53/tcp"] {
        black_box(crate::capture::read(bytes, port.parse().expect("it is one")).ok());
    }
}

fn dictionary(bytes: &[u8]) {
    black_box(crate::dictionary::parse(&text::decode(bytes), "file"));
}

fn patch(bytes: &[u8]) {
    black_box(
        crate::patch::parse(&text::decode(bytes))
            .map(|patch| patch.lines_of("/src/a.c").map(<[_]>::to_vec))
            .ok(),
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

fn control_file(bytes: &[u8]) {
    use crate::commands::libfuzzer::control_file::{header, line, parse};
    let records = parse(&[header(1).as_bytes(), bytes].concat(), 1).expect("the header is right");
    let lines: String = records.iter().map(|(name, record)| line(name, record)).collect();
    assert_eq!(parse((header(1) + &lines).as_bytes(), 1), Some(records));
}

fn sanitizer_options(bytes: &[u8]) {
    use wayfuzz_protocol::sanitizer_options::{HALT, with_defaults, yield_to_user};
    let mut texts = bytes.split(|&byte| byte == 0);
    let [users, compiled] =
        [(); 2].map(|()| std::array::from_fn(|_| texts.next().unwrap_or_default().to_vec()));
    let settled = yield_to_user(&with_defaults(&users, HALT), &compiled);
    // A target would otherwise start itself again for ever.
    assert_eq!(yield_to_user(&settled, &compiled), settled);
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
