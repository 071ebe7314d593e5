use crate::testing::{Idle, corpus_of, evaluate, finding_lines, run_script};
use crate::{Context, EvaluateOptions, Event, Fuzzer, Mutants, Purpose, Search, Stage};
use anyhow::{Result, bail};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use wayfuzz_core::turn::Turn;
use wayfuzz_exec::fake::{Fake, FakeMap, crash_at, line};
use wayfuzz_exec::{Batch, Executor, Failure, Outcome, RunOptions};
use wayfuzz_protocol::channel::MAX_BATCH;
use wayfuzz_protocol::reducer::Reducer;

/// A first letter is an edge, a first digit crashes at that line, and `~` hangs.
fn target() -> Fake {
    let maps = [
        FakeMap::Sites("coverage", "edges", Reducer::LogBucket, 256),
        FakeMap::Sites("perf", "times_taken", Reducer::Max, 1),
    ];
    Fake::new(maps, |run| match run.input.first() {
        Some(digit @ b'1'..=b'9') => Err(crash_at((digit - b'0').into())),
        Some(b'~') => Err(Failure::hang(vec![line(20)])),
        Some(&letter @ b'a'..=b'z') => {
            run.set(0, letter.into(), 1);
            Ok(())
        }
        _ => Ok(()),
    })
}

#[test]
fn a_batch_goes_on_after_each_failure_and_each_is_triaged() {
    let search = run_script(target().launcher(), |context| {
        let evaluation = evaluate(context, ["1", "a", "~", "2", "1", "b"]);
        assert_eq!(evaluation.runs, 6);
        assert_eq!(Vec::from_iter(evaluation.failures.iter().map(|(index, _)| *index)), [0, 2, 3, 4]);
        assert_eq!(Vec::from_iter(evaluation.gains.iter().map(|(index, _)| *index)), [1, 5]);
    });
    assert_eq!(finding_lines(&search), [1, 20, 2]);
    assert_eq!(corpus_of(&search), ["a", "b"]);
    assert_eq!(search.snapshot().runs, 7);
}

#[test]
fn a_crash_is_triaged_whatever_the_batch_was_run_for() {
    let purposes = [
        Purpose::Explore,
        Purpose::Experiment { is_charged: true },
        Purpose::Import,
        Purpose::Rerun,
        Purpose::Sequence,
        Purpose::Measure { restarts: false },
    ];
    for purpose in purposes {
        let search = run_script(target().launcher(), move |context| {
            context
                .evaluate(&mut Batch::of(b"3"), EvaluateOptions::new(purpose, RunOptions::default()))
                .unwrap();
        });
        assert_eq!(finding_lines(&search), [3], "{purpose:?}");
    }
}

#[test]
fn a_batch_that_is_too_large_for_one_call_is_run_whole() {
    let search = run_script(target().launcher(), |context| {
        let inputs = std::iter::repeat_n("-", 2 * MAX_BATCH).chain(["z"]);
        assert_eq!(evaluate(context, inputs).gains[0].0, 2 * MAX_BATCH);
    });
    assert_eq!(corpus_of(&search), ["z"]);
}

#[test]
fn observers_hear_of_a_finding_and_then_of_its_shorter_input() {
    let mut heard = Vec::new();
    let mut observer = |event: &Event, _: &Search| {
        match event {
            Event::Finding(finding) => heard.push(format!("new {}", finding.input().escape_ascii())),
            Event::BetterInput(finding) => heard.push(format!("better {}", finding.input().escape_ascii())),
            Event::Tick => {}
            other => heard.push(format!("{other:?}")),
        }
        Ok(())
    };
    let fuzzer = Fuzzer::new(target().launcher()).stage(|| Idle).seeds(["1--", "1---", "1-"]).runs(0);
    fuzzer.run(&mut [&mut observer]).unwrap();
    assert_eq!(heard, ["Started", "new 1--", "better 1-", "Finished"]);
}

#[test]
fn an_observers_error_ends_the_search_and_the_others_still_finish() {
    let mut failing =
        |event: &Event, _: &Search| if let Event::Finding(_) = event { bail!("no room") } else { Ok(()) };
    let mut heard = Vec::new();
    let mut later = |event: &Event, _: &Search| {
        heard.push(format!("{event:?}"));
        Ok(())
    };
    let result =
        Fuzzer::new(target().launcher()).stage(|| Idle).seeds(["1"]).run(&mut [&mut failing, &mut later]);
    assert_eq!(result.err().unwrap().to_string(), "no room");
    heard.retain(|event| event != "Tick");
    assert_eq!(heard, ["Started", "Finished"]);
}

#[test]
fn a_crash_that_a_new_executor_does_not_repeat_is_not_called_reproducible() {
    let fake = Fake::new([], |run| if run.earlier_runs == 2 { Err(crash_at(1)) } else { Ok(()) });
    let search = run_script(fake.launcher(), |context| drop(evaluate(context, ["a", "b"])));
    assert_eq!(Vec::from_iter(search.findings().iter().map(|finding| finding.reproducible)), [false]);
}

#[test]
fn an_executor_that_runs_nothing_is_an_error_and_not_an_endless_search() {
    struct Lazy;
    impl Executor for Lazy {
        fn run(&mut self, _: &mut Batch, _: &RunOptions) -> Result<Outcome> {
            Ok(Outcome::default())
        }
    }
    let result = Fuzzer::for_executor(|_| Ok(Box::new(Lazy))).unwrap().stage(|| Idle).run(&mut []);
    assert!(result.err().unwrap().to_string().contains("ran 0 of 1 inputs"));
}

#[test]
#[should_panic(expected = "in a stage")]
fn a_panic_in_one_workers_stage_ends_the_others_too() {
    struct Panics(bool);
    impl Stage for Panics {
        fn mutate(&mut self, _: &Turn, _: &mut Mutants, _: &mut Context) -> Result<()> {
            assert!(!self.0, "in a stage");
            Ok(())
        }
    }
    let made = AtomicUsize::new(0);
    let fuzzer =
        Fuzzer::new(target().launcher()).workers(2).stage(move || Panics(made.fetch_add(1, Relaxed) == 0));
    drop(fuzzer.run(&mut []));
}

#[test]
fn a_target_is_restarted_once_its_state_has_drifted_and_not_otherwise() {
    for (lasts, restarts) in [(50, true), (usize::MAX, false)] {
        let first_runs = Arc::new(AtomicUsize::new(0));
        let counter = first_runs.clone();
        let fake = Fake::new([FakeMap::Sites("coverage", "edges", Reducer::LogBucket, 1)], move |run| {
            counter.fetch_add((run.earlier_runs == 0).into(), Relaxed);
            if run.earlier_runs < lasts {
                run.set(0, 0, 1);
            }
            Ok(())
        });
        Fuzzer::new(fake.launcher()).stage(|| Idle).random_seed(1).runs(200).run(&mut []).unwrap();
        assert_eq!(first_runs.load(Relaxed) > 1, restarts);
    }
}

#[test]
fn after_a_hang_the_timeout_is_short_and_a_run_that_is_only_slow_is_still_no_finding() {
    let shortened = Arc::new(AtomicUsize::new(0));
    let counter = shortened.clone();
    let fake = Fake::new([], move |run| {
        let is_short = run.options.timeout.is_some_and(|timeout| timeout.as_millis() < 100);
        counter.fetch_add(is_short.into(), Relaxed);
        match run.input {
            b"loops" => Err(Failure::hang(vec![line(1)])),
            b"slow" if is_short => Err(Failure::hang(vec![wayfuzz_core::location::Location::default()])),
            _ => Ok(()),
        }
    });
    let search = run_script(fake.launcher(), |context| drop(evaluate(context, ["loops", "slow"])));
    assert_eq!(shortened.load(Relaxed), 1);
    assert_eq!(finding_lines(&search), [1]);
}

#[test]
fn an_executor_is_restarted_after_a_failure() {
    let fake = Fake::new([], |run| match run.input {
        b"crash" => Err(crash_at(1)),
        b"next" if run.earlier_runs > 0 => Err(crash_at(2)),
        _ => Ok(()),
    });
    let search = run_script(fake.launcher(), |context| drop(evaluate(context, ["crash", "next"])));
    assert_eq!(finding_lines(&search), [1]);
}

#[test]
fn crashes_without_a_stack_are_told_apart_by_their_messages() {
    let fake = Fake::new([], |run| match run.input {
        [] => Ok(()),
        input => Err(Failure::crash(input[..1].escape_ascii().to_string(), Vec::new())),
    });
    let search = run_script(fake.launcher(), |context| drop(evaluate(context, ["a", "b", "aa"])));
    assert_eq!(Vec::from_iter(search.findings().into_iter().map(|finding| finding.summary)), ["a", "b"]);
}

#[test]
fn a_crash_reaches_the_observers_though_no_executor_can_be_made_to_replay_it() {
    struct Crashes(wayfuzz_exec::Launch);
    impl Executor for Crashes {
        fn run(&mut self, batch: &mut Batch, options: &RunOptions) -> Result<Outcome> {
            Ok(self.0.run_each(
                batch,
                options,
                |input, _| if input.is_empty() { Ok(()) } else { Err(crash_at(1)) },
            ))
        }
    }
    let made = AtomicUsize::new(0);
    // The first is for the check at the start, and the second is the worker's.
    let fuzzer = Fuzzer::for_executor(move |launch| match made.fetch_add(1, Relaxed) {
        0 | 1 => Ok(Box::new(Crashes(launch))),
        _ => bail!("the port is in use"),
    });
    let mut heard = Vec::new();
    let mut observer = |event: &Event, _: &Search| {
        if let Event::Finding(finding) = event {
            heard.push((finding.input().to_vec(), finding.reproducible));
        }
        Ok(())
    };
    let result = fuzzer.unwrap().stage(|| Idle).seeds(["x"]).run(&mut [&mut observer]);
    assert_eq!(result.err().unwrap().to_string(), "the port is in use");
    assert_eq!(heard, [(b"x".to_vec(), false)]);
}
