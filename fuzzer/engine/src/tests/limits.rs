use crate::testing::{corpus_of, evaluate, finding_lines, run_script};
use wayfuzz_core::roles::Counter;
use wayfuzz_exec::fake::{Fake, FakeMap, crash_at};
use wayfuzz_protocol::map_rule::{DeclaredCost, MapRule, Rule};
use wayfuzz_protocol::reducer::Reducer;

/// Each byte of the input is the value at the site with its offset, of which the limit is 5. A first `!` crashes.
fn limited() -> Fake {
    let mut fake = Fake::new([FakeMap::Sites("mine", "sizes", Reducer::Max, 2)], |run| {
        if run.input.starts_with(b"!") {
            return Err(crash_at(9));
        }
        run.input.iter().enumerate().for_each(|(site, digit)| run.set(0, site, (digit - b'0').into()));
        Ok(())
    });
    fake.rules.push(MapRule { map: "mine.sizes".into(), rule: Rule::Limit(5) });
    fake
}

#[test]
fn a_limit_that_is_passed_in_the_middle_of_a_batch_costs_no_other_input_its_run() {
    let search = run_script(limited().launcher(), |context| {
        assert_eq!(evaluate(context, ["50", "70", "04", "!"]).runs, 4);
    });
    assert_eq!(finding_lines(&search), [1, 9]);
    assert_eq!(corpus_of(&search), ["70", "04"]);
}

#[test]
fn a_finding_is_at_the_worst_key_even_if_only_another_has_moved() {
    let search = run_script(limited().launcher(), |context| {
        evaluate(context, ["90"]);
        evaluate(context, ["87", "00"]);
    });
    assert_eq!(finding_lines(&search), [1]);
    assert!(search.findings()[0].reproducible);
}

#[test]
fn the_keys_for_costs_have_annotations_only_if_one_is_a_cost() {
    let maps = [
        FakeMap::Keys("other", "idle", Reducer::Max, 1),
        FakeMap::Keys("annotations", "rows", Reducer::Max, 1),
        FakeMap::Keys("mine", "calls", Reducer::Max, 1),
    ];
    for name in ["annotations.rows", "mine.calls"] {
        let mut fake = Fake::new(maps.clone(), |_| Ok(()));
        let cost = DeclaredCost { resource: name.into(), has_edge_hook: false };
        fake.rules.push(MapRule { map: name.into(), rule: Rule::Cost(cost) });
        let launcher = fake.launcher().for_costs().unwrap().unwrap();
        launcher.check().unwrap();
        let keys = launcher.keys().lock();
        let [map] = &keys.maps[..] else { panic!("{} maps are on", keys.maps.len()) };
        assert_eq!((map.resource.as_deref(), map.counter), (Some(name), Some(Counter::Declared(0))));
    }
}
