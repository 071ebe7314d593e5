//! Feeds the parser that the variable `PARSER` names. One program for all of them is one link.
#![no_main]

use std::sync::LazyLock;

static PARSER: LazyLock<wayfuzz::fuzzing::Parser> = LazyLock::new(|| {
    let name = std::env::var("PARSER").unwrap_or_default();
    wayfuzz::fuzzing::PARSERS.iter().find(|parser| parser.0 == name).expect("PARSER names a parser").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PARSER(bytes));
