use crate::past_crashes::PastCrashes;
use crate::{Comparisons, Havoc, StandardStages};
use std::sync::Arc;
use wayfuzz_core::structure::Grammar;
use wayfuzz_core::turn::Turn;
use wayfuzz_engine::testing::finding_lines;
use wayfuzz_engine::{Context, Fuzzer, Mutants, Stage};
use wayfuzz_exec::fake::{Fake, FakeMap, crash_at};
use wayfuzz_protocol::message::Detail;
use wayfuzz_protocol::reducer::Reducer;

const EDGES: FakeMap = FakeMap::Sites("coverage", "edges", Reducer::LogBucket, 2);

#[test]
fn an_operand_that_the_input_holds_is_replaced_by_the_other_which_havoc_alone_never_guesses() {
    let fuzzer = || {
        let fake = Fake::new([EDGES], |run| {
            let Some(bytes) = run.input.first_chunk() else { return Ok(()) };
            run.set(0, 0, 1);
            if run.equals(1, u32::from_le_bytes(*bytes), 0x5eed_c0de) { Err(crash_at(2)) } else { Ok(()) }
        });
        Fuzzer::new(fake.launcher()).seeds(["wxyz"]).random_seed(1).runs(20_000)
    };
    let with = fuzzer().stage(Comparisons::default).stage(Havoc::default).run(&mut []).unwrap();
    let without = fuzzer().stage(Havoc::default).run(&mut []).unwrap();
    assert_eq!([finding_lines(&with), finding_lines(&without)], [vec![2], vec![]]);
}

#[test]
fn the_check_before_a_crash_is_flipped_though_no_parent_reaches_it() {
    let fuzzer = || {
        let fake = Fake::new([EDGES], |run| {
            run.set(0, 0, 1);
            let Some(bytes) = run.input.first_chunk() else { return Ok(()) };
            Err(crash_at(if run.equals(1, u32::from_le_bytes(*bytes), 0x5eed_c0de) { 2 } else { 1 }))
        });
        let fuzzer = Fuzzer::new(fake.launcher()).seeds(["wxyz"]).random_seed(1).runs(2000);
        fuzzer.stage(Comparisons::default).stage(Havoc::default)
    };
    let with = fuzzer().stage(PastCrashes::default).run(&mut []).unwrap();
    let without = fuzzer().run(&mut []).unwrap();
    assert_eq!([finding_lines(&with), finding_lines(&without)], [vec![1, 2], vec![1]]);
}

/// A target that fails only in a run that logs its operands, as one with a rare or stateful bug may.
fn failing_in_operand_logs() -> Fake {
    Fake::new([EDGES], |run| {
        run.set(0, usize::from(!run.input.is_empty()), 1);
        if run.options.detail == Detail::Operands && !run.input.is_empty() {
            Err(crash_at(2))
        } else {
            Ok(())
        }
    })
}

fn findings_of(fake: Fake, stages: StandardStages) -> Vec<u32> {
    let fuzzer = Fuzzer::new(fake.launcher()).seeds(["a"]).random_seed(1).runs(5000);
    finding_lines(&stages.add_to(fuzzer).run(&mut []).unwrap())
}

#[test]
fn a_failure_while_operands_are_logged_is_a_finding() {
    assert_eq!(findings_of(failing_in_operand_logs(), StandardStages::default()), [2]);
}

#[test]
fn a_failure_while_operands_are_logged_for_a_custom_mutator_is_a_finding() {
    let mut fake = failing_in_operand_logs();
    fake.info.has_custom_mutator = true;
    assert_eq!(findings_of(fake, StandardStages::default()), [2]);
}

#[test]
fn a_failure_while_operands_are_logged_for_a_grammar_is_a_finding() {
    let grammar = Grammar::parse(r#"[["S", "a"], ["S", "a{S}"]]"#, 100).unwrap();
    let stages = StandardStages { grammar: Some(Arc::new(grammar)), ..StandardStages::default() };
    assert_eq!(findings_of(failing_in_operand_logs(), stages), [2]);
}

#[test]
fn a_failure_while_a_generator_marks_its_choices_is_a_finding() {
    let mut fake = Fake::new([EDGES], |run| {
        run.set(0, 0, 1);
        if run.options.generator_mode == wayfuzz_protocol::choices::mode::MARK {
            Err(crash_at(2))
        } else {
            Ok(())
        }
    });
    fake.has_generator = true;
    assert_eq!(findings_of(fake, StandardStages::default()), [2]);
}

#[test]
fn a_stage_that_takes_some_of_the_room_leaves_the_rest_to_a_custom_mutator_or_a_generator() {
    struct Own;
    impl Stage for Own {
        fn mutate(&mut self, _: &Turn, mutants: &mut Mutants, _: &mut Context) -> anyhow::Result<()> {
            mutants.push(b"own");
            Ok(())
        }
    }
    for has_generator in [false, true] {
        // The fake's custom mutator returns its parent, and its generator leaves it as it is.
        let mut fake = Fake::new([EDGES], move |run| {
            run.set(0, usize::from(run.input == b"a"), 1);
            let is_theirs =
                if has_generator { !run.options.redraws.is_empty() } else { run.earlier_runs > 100 };
            match run.input {
                b"own" if !run.options.redraws.is_empty() => Err(crash_at(1)),
                b"a" if is_theirs && run.options.shorter_than != 2 && run.options.detail == Detail::Moves => {
                    Err(crash_at(2))
                }
                _ => Ok(()),
            }
        });
        fake.has_generator = has_generator;
        fake.info.has_custom_mutator = !has_generator;
        let fuzzer = Fuzzer::new(fake.launcher()).seeds(["a"]).random_seed(1).runs(20_000).stage(|| Own);
        assert_eq!(finding_lines(&crate::with_standard_stages(fuzzer).run(&mut []).unwrap()), [2]);
    }
}
