use crate::Fuzzer;
use crate::testing::{Idle, corpus_of, evaluate, run_script};
use wayfuzz_core::keys::{KeyName, Selection};
use wayfuzz_exec::fake::{Fake, FakeMap, line};
use wayfuzz_exec::{Batch, Executor, Launch, Outcome, RunOptions};
use wayfuzz_protocol::reducer::Reducer;

/// Each map's only key gets the number that the input is.
fn numbers(maps: Vec<FakeMap>) -> Fake {
    let count = maps.len();
    Fake::new(maps, move |run| {
        if let Ok(number) = str::from_utf8(run.input).unwrap().parse() {
            (0..count).for_each(|map| run.set(map, 0, number));
        }
        Ok(())
    })
}

#[test]
fn each_reducer_keeps_the_inputs_that_its_aggregate_needs() {
    let cases: [(_, &[&str], _); _] = [
        (Reducer::Max, &["9"], 9),
        (Reducer::Min, &["0"], 0),
        (Reducer::LogBucket, &["6", "3", "9"], 0b1110),
        (Reducer::BitUnion, &["6", "5", "9"], 0b1111),
        (Reducer::BitIntersect, &["6", "5", "3"], 0),
    ];
    for (reducer, kept, aggregate) in cases {
        let launcher = numbers(vec![FakeMap::Keys("goal", "value", reducer, 1)]).launcher();
        let search = run_script(launcher, |context| drop(evaluate(context, ["6", "5", "3", "9", "0"])));
        assert_eq!(corpus_of(&search), kept, "{reducer:?}");
        assert_eq!(search.launcher().keys().lock().aggregate(0, 0), aggregate, "{reducer:?}");
    }
}

#[test]
fn a_domain_that_is_off_keeps_nothing() {
    let maps =
        vec![FakeMap::Keys("high", "value", Reducer::Max, 1), FakeMap::Keys("low", "value", Reducer::Min, 1)];
    for (only, kept) in [(None, &["1", "9"][..]), (Some(vec!["low".to_owned()]), &["1"])] {
        let launcher = numbers(maps.clone()).launcher_with(Selection { only, ..Selection::default() });
        assert_eq!(
            corpus_of(&run_script(launcher, |context| drop(evaluate(context, ["5", "1", "9"])))),
            kept
        );
    }
}

#[test]
fn sites_that_are_declared_during_the_search_join_their_map_and_have_their_lines() {
    /// Each byte loads a module with one site, at the line of that number.
    struct Loader(Launch);
    impl Executor for Loader {
        fn run(&mut self, batch: &mut Batch, options: &RunOptions) -> anyhow::Result<Outcome> {
            Ok(self.0.run_each(batch, options, |input, values| {
                for &byte in input {
                    let sites = [line(byte.into())];
                    values.add(
                        self.0.declare_sites("coverage", "edges", Reducer::LogBucket, &sites).unwrap(),
                        0,
                        1,
                    );
                }
                Ok(())
            }))
        }
    }
    let fuzzer = Fuzzer::for_executor(|launch: Launch| Ok(Box::new(Loader(launch)))).unwrap();
    let search = fuzzer.stage(|| Idle).seeds([[7], [9], [7]]).runs(0).run(&mut []).unwrap();
    let (_, records) = search.take_changes_and_records();
    let keys = search.launcher().keys().lock();
    let names: Vec<_> = records.iter().map(|record| keys.name_of(record.key)).collect();
    assert_eq!(names, [7, 9].map(|number| KeyName::Location(line(number))));
    assert_eq!((keys.maps.len(), keys.maps[0].keys), (1, 2));
}

#[test]
fn a_map_that_cannot_work_is_refused_with_the_next_step() {
    let error = |reducer, count| {
        let make =
            move |launch: Launch| Err(launch.declare_map("goal", "value", reducer, count).unwrap_err());
        Fuzzer::for_executor(make).unwrap().stage(|| Idle).run(&mut []).err().unwrap().to_string()
    };
    assert!(error(Reducer::Max, 0).contains("give it from 1 to"));
    assert!(error(Reducer::Max, usize::MAX).contains("give it from 1 to"));
    assert!(error(Reducer::Custom, 1).contains("choose a built-in one"));
}
