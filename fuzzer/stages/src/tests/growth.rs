use crate::growth::MeasureRuns;
use crate::{Parcel, StandardStages};
use wayfuzz_core::pattern::{Pattern, part_of};
use wayfuzz_engine::{Context, Fuzzer, Search, Stage};
use wayfuzz_exec::fake::{Fake, FakeMap};
use wayfuzz_exec::{Failure, RunOptions};
use wayfuzz_protocol::reducer::Reducer;

/// A target whose loop runs `cost(n)` times, for an input with `n` of the letter `a`.
fn with_loop(cost: fn(f64) -> f64) -> Fake {
    let maps = [
        FakeMap::Sites("perf", "times_taken", Reducer::Max, 2),
        FakeMap::Sites("coverage", "edges", Reducer::Max, 1),
    ];
    Fake::new(maps, move |run| {
        let n = memchr::memchr_iter(b'a', run.input).count() as f64;
        run.set(0, 0, 1);
        run.set(0, 1, cost(n).min(1e18) as u64);
        run.set(1, 0, n.min(1.0) as u64);
        Ok(())
    })
}

/// Each finding's summary and pattern.
fn bombs(search: &Search) -> Vec<String> {
    let describe = |finding: wayfuzz_engine::Finding| {
        format!("{}  {}", finding.summary, finding.problem.growth().unwrap().pattern)
    };
    search.findings().into_iter().map(describe).collect()
}

/// Has the stage prove a pattern with needless parts around its `a`, and do nothing else.
fn proven(fake: Fake) -> Vec<String> {
    let stages = StandardStages::default();
    let pattern = Pattern::new([&b"<<"[..], b"a-", b"", b"", b">>"].map(part_of));
    stages.inbox.add(Parcel { patterns: vec![pattern], ..Parcel::default() });
    let search = stages.add_to(Fuzzer::new(fake.launcher())).random_seed(1).runs(0).run(&mut []).unwrap();
    assert_eq!(stages.inbox.pending(), 0);
    bombs(&search)
}

#[test]
fn a_curve_gets_its_order_and_its_pattern_loses_what_is_needless() {
    assert_eq!(proven(with_loop(|n| n * n / 2.0 + 9.0 * n)), [r#"time  O(n²)  "a" × n"#]);
    assert_eq!(proven(with_loop(|n| n.powi(3) / 6.0)), [r#"time  O(n³)  "a" × n"#]);
    assert_eq!(proven(with_loop(|n| n * n.sqrt())), [r#"time  O(n^1.5)  "a" × n"#]);
    assert_eq!(proven(with_loop(|n| 1.6f64.powf(n))), [r#"time  exponential  "a" × n"#]);
}

#[test]
fn a_steep_line_and_n_log_n_are_no_bombs() {
    assert_eq!(proven(with_loop(|n| 5000.0 * n)), [""; 0]);
    assert_eq!(proven(with_loop(|n| 40.0 * n * n.max(1.0).log2())), [""; 0]);
}

#[test]
fn a_square_that_meets_a_limit_is_no_bomb() {
    assert_eq!(proven(with_loop(|n| n * n.min(3000.0))), [""; 0]);
}

#[test]
fn a_heap_that_outgrows_the_input_is_a_bomb_in_memory_and_one_that_keeps_pace_is_not() {
    let with_heap = |power: u32| {
        let maps = [
            FakeMap::Keys("mem", "peak_live", Reducer::Max, 1),
            FakeMap::Sites("mem", "total_requested", Reducer::Max, 1),
        ];
        Fake::new(maps, move |run| {
            let bytes = 8 * (memchr::memchr_iter(b'a', run.input).count() as u64).pow(power);
            run.set(0, 0, bytes);
            run.set(1, 0, bytes);
            Ok(())
        })
    };
    assert_eq!(proven(with_heap(2)), [r#"memory  O(n²)  "a" × n"#]);
    assert_eq!(proven(with_heap(1)), [""; 0]);
}

#[test]
fn the_stage_finds_a_square_from_a_seed_which_mutation_alone_does_not_report() {
    let fuzzer =
        || Fuzzer::new(with_loop(|n| n * n).launcher()).seeds(["bab"]).max_len(64).random_seed(1).runs(2000);
    let stages = StandardStages { favours_growth: true, ..StandardStages::default() };
    let with = stages.add_to(fuzzer().stop_on_finding()).run(&mut []).unwrap();
    let without = fuzzer().stage(crate::Havoc::default).run(&mut []).unwrap();
    assert_eq!([bombs(&with), bombs(&without)], [vec![r#"time  O(n²)  "a" × n"#], vec![]]);
}

#[test]
fn a_slow_input_is_still_interrupted_for_its_stack_once_the_search_has_ended() {
    struct EndsFirst;
    impl Stage for EndsFirst {
        fn has_work(&self, _: &Context) -> bool {
            true
        }

        fn take_turn(&mut self, context: &mut Context) -> anyhow::Result<()> {
            context.search().stop();
            let failure = context.interrupt(b"slow", RunOptions::default())?;
            anyhow::bail!("it hung: {}", failure.is_some_and(|failure| failure.is_hang()))
        }
    }
    let fake = Fake::new([FakeMap::Sites("perf", "times_taken", Reducer::Max, 1)], |run| {
        if run.input == b"slow" { Err(Failure::Hang { samples: Vec::new() }) } else { Ok(()) }
    });
    let ended = Fuzzer::new(fake.launcher()).stage(|| EndsFirst).runs(1000).run(&mut []);
    assert_eq!(ended.err().unwrap().to_string(), "it hung: true");
}
