//! What the property tests of every crate share.

use crate::pattern::{Algorithm, Blocks, Checksum, Encoding, Mark, Number, Pattern, Symbol};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

/// The configuration under which a property test tries the same cases in every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Returns a strategy for short patterns that grow.
pub fn any_pattern() -> impl Strategy<Value = Pattern> {
    let symbol = prop_oneof![3 => any::<u8>().prop_map(Symbol::Byte), 1 => any_mark().prop_map(Symbol::Mark)];
    proptest::collection::vec(proptest::collection::vec(symbol, 0..6), 5..8)
        .prop_map(Pattern::new)
        .prop_filter("", Pattern::grows)
}

fn any_mark() -> impl Strategy<Value = Mark> {
    let span = || 0..2u8;
    let number = (
        select(Vec::from_iter(Encoding::all())),
        -3..4,
        0..3,
        -9..200,
        proptest::option::weighted(0.2, span()),
    )
        .prop_map(|(encoding, per_round, per_total, constant, span)| Number {
            encoding,
            per_round,
            per_total,
            constant,
            span,
        });
    let checksum = (select(&Algorithm::ALL[..]), 1..=4u8, any::<bool>(), span()).prop_map(
        |(algorithm, width, is_big_endian, span)| Checksum { algorithm, width, is_big_endian, span },
    );
    prop_oneof![
        6 => number.prop_map(Mark::Number),
        1 => Just(Mark::Lengthen),
        1 => any::<[[u8; 2]; 2]>().prop_filter_map("", |[zero, one]| Blocks::new(&zero, &one).map(Mark::Bits)),
        2 => checksum.prop_map(Mark::Checksum),
        2 => span().prop_map(Mark::Start),
        2 => span().prop_map(Mark::End),
    ]
}
