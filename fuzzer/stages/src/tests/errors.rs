use crate::Havoc;
use crate::combinations::Combinations;
use crate::crash_variants::CrashVariants;
use memchr::memmem;
use wayfuzz_engine::Fuzzer;
use wayfuzz_engine::testing::finding_lines;
use wayfuzz_exec::fake::{Fake, FakeMap, crash_at};
use wayfuzz_protocol::reducer::Reducer;

const FEATURES: [&str; 3] =
    ["the first of three features", "then a second one, as long", "and here comes the last one"];

/// A search from each feature alone. A feature is an edge, and `crash` gives the line for the features of an input.
fn fuzzer(crash: fn([bool; 3]) -> Option<u32>) -> Fuzzer {
    let fake = Fake::new([FakeMap::Sites("coverage", "edges", Reducer::LogBucket, 3)], move |run| {
        let has = FEATURES.map(|feature| memmem::find(run.input, feature.as_bytes()).is_some());
        (0..3).filter(|&edge| has[edge]).for_each(|edge| run.set(0, edge, 1));
        crash(has).map_or(Ok(()), |line| Err(crash_at(line)))
    });
    Fuzzer::new(fake.launcher()).seeds(FEATURES).random_seed(1).runs(50_000).stage(Havoc::default)
}

#[test]
fn features_that_fail_only_together_are_joined() {
    let fuzzer = || fuzzer(|has| (has == [true; 3]).then_some(1));
    let with = fuzzer().stage(Combinations::default).run(&mut []).unwrap();
    let without = fuzzer().run(&mut []).unwrap();
    assert_eq!([finding_lines(&with), finding_lines(&without)], [vec![1], vec![]]);
}

#[test]
fn the_cause_of_a_crash_is_carried_to_where_it_crashes_otherwise() {
    let fuzzer = || fuzzer(|[cause, other, _]| cause.then_some(1 + u32::from(other)));
    let with = fuzzer().stage(CrashVariants::default).run(&mut []).unwrap();
    let without = fuzzer().run(&mut []).unwrap();
    assert_eq!([finding_lines(&with), finding_lines(&without)], [vec![1, 2], vec![1]]);
}
