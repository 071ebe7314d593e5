use crate::testing::{corpus_of, evaluate, run_script};
use wayfuzz_core::corpus::{Gain, MAX_HOLDERS};
use wayfuzz_exec::Launcher;
use wayfuzz_exec::fake::{Fake, FakeMap, crash_at};
use wayfuzz_protocol::reducer::Reducer;

/// Each letter from `a` to `z` is an edge. `!` crashes.
fn letters() -> Launcher {
    let maps = [FakeMap::Sites("coverage", "edges", Reducer::BitUnion, 26)];
    let fake = Fake::new(maps, |run| {
        for letter in run.input.iter().filter(|byte| byte.is_ascii_lowercase()) {
            run.set(0, usize::from(letter - b'a'), 1);
        }
        if run.input.contains(&b'!') { Err(crash_at(1)) } else { Ok(()) }
    });
    fake.launcher()
}

/// The input `KEY=VALUE` writes that value to that key of a goal.
fn assignments(reducer: Reducer) -> Launcher {
    let fake = Fake::new([FakeMap::Keys("goal", "values", reducer, 4 * MAX_HOLDERS)], |run| {
        if let Some((key, value)) = str::from_utf8(run.input).unwrap().split_once('=') {
            run.set(0, key.parse().unwrap(), value.parse().unwrap());
        }
        Ok(())
    });
    fake.launcher()
}

#[test]
fn only_inputs_that_move_a_key_are_kept() {
    let search = run_script(letters(), |context| {
        assert_eq!(evaluate(context, ["a", "aa", "-", "b", "ab"]).gains, [(0, Gain::Edge), (3, Gain::Edge)]);
    });
    assert_eq!(corpus_of(&search), ["a", "b"]);
}

#[test]
fn a_shorter_waypoint_takes_the_records_that_it_matches_and_an_entry_with_none_is_retired() {
    let search = run_script(letters(), |context| drop(evaluate(context, ["a----", "bc---", "abd"])));
    assert_eq!(corpus_of(&search), ["bc---", "abd"]);
}

#[test]
fn a_longer_waypoint_takes_only_the_records_that_it_sets() {
    let search = run_script(letters(), |context| drop(evaluate(context, ["a", "ab"])));
    assert_eq!(corpus_of(&search), ["a", "ab"]);
}

#[test]
fn an_input_that_crashes_is_no_waypoint_and_moves_no_key() {
    let search = run_script(letters(), |context| drop(evaluate(context, ["a!", "a--"])));
    assert_eq!(corpus_of(&search), ["a--"]);
}

#[test]
fn a_retired_input_is_handed_out_only_if_it_had_been_added() {
    run_script(assignments(Reducer::Max), |context| {
        evaluate(context, ["0=1"]);
        assert_eq!(context.search().take_changes().added, [b"0=1"[..].into()]);
        evaluate(context, ["0=2", "0=3"]);
        let changes = context.search().take_changes();
        assert_eq!((changes.added, changes.retired), (vec![b"0=3"[..].into()], vec![b"0=1"[..].into()]));
    });
}

#[test]
fn eviction_spares_a_maps_worst_case_though_it_is_the_oldest() {
    for (reducer, worst, usual) in
        [(Reducer::Max, 1001, 1000), (Reducer::Min, 7, 8), (Reducer::BitUnion, 3, 1)]
    {
        let search = run_script(assignments(reducer), move |context| {
            evaluate(context, [format!("0={worst}")]);
            evaluate(context, (1..3 * MAX_HOLDERS).map(|key| format!("{key}={usual}")));
        });
        let corpus = corpus_of(&search);
        assert_eq!(corpus.len(), MAX_HOLDERS);
        assert_eq!(corpus[0], format!("0={worst}"));
    }
}

#[test]
fn eviction_takes_low_values_before_old_high_ones() {
    let search = run_script(assignments(Reducer::Max), |context| {
        let value = |key: usize| if key < 1000 && key.is_multiple_of(10) { 2000 - key } else { 1 };
        evaluate(context, (0..3 * MAX_HOLDERS).map(|key| format!("{key}={}", value(key))));
    });
    assert_eq!(corpus_of(&search).iter().filter(|input| !input.ends_with("=1")).count(), 100);
}
