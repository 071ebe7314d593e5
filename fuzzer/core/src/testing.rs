//! What the property tests of every crate share.

use crate::pattern::{Mark, Pattern, Symbol};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// The configuration under which a property test tries the same cases in every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Returns a strategy for short patterns that grow.
pub fn any_pattern() -> impl Strategy<Value = Pattern> {
    use Mark::*;
    const MARKS: [Mark; 7] =
        [Decimal, DecimalNext, DecimalDown, Letters, BigEndian16, LittleEndian16, Lengthen];
    let symbol = prop_oneof![
        3 => any::<u8>().prop_map(Symbol::Byte),
        1 => proptest::sample::select(&MARKS[..]).prop_map(Symbol::Mark),
    ];
    proptest::array::uniform5(proptest::collection::vec(symbol, 0..6))
        .prop_map(Pattern)
        .prop_filter("", Pattern::grows)
}
