//! Checks on sample values that a custom reducer is idempotent, and does not depend on their order.
//!
//! One that is not idempotent would keep the same input again and again. One that depends on order
//! would make a campaign's result depend on which worker came first.

use crate::link::refuse;
use crate::maps::CustomReducer;
use alloc::format;
use wayfuzz_protocol::reducer::MapSpec;

const SAMPLES: [u64; 12] = [1, 2, 3, 0, 7, 8, 100, 255, 256, 65_537, 1 << 40, u64::MAX];

/// Ends the process, and names the values that show it, if the reducer breaks either rule.
pub fn check(map: &MapSpec, reduce: CustomReducer) {
    let reduce = |aggregate, value| reduce(aggregate, value).min(map.largest());
    let samples = SAMPLES.map(|sample| sample.min(map.largest()));
    let name = &map.name;
    for start in [map.first].into_iter().chain(samples.map(|sample| reduce(map.first, sample))) {
        for a in samples {
            let once = reduce(start, a);
            let twice = reduce(reduce(start, a), a);
            if once != twice {
                refuse(format!(
                    "the reducer of the map {name} is not idempotent: from {start}, the value {a} gives {once}, \
                     and {a} again gives {twice}; change it so that a repeated value moves nothing"
                ));
            }
            for b in samples {
                let forward = reduce(once, b);
                let backward = reduce(reduce(start, b), a);
                if forward != backward {
                    refuse(format!(
                        "the reducer of the map {name} depends on order: from {start}, {a} then {b} gives {forward}, \
                         but {b} then {a} gives {backward}; change it so that both agree"
                    ));
                }
            }
        }
    }
}
