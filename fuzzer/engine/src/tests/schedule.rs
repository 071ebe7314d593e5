use crate::testing::{corpus_of, evaluate};
use crate::{Context, Fuzzer, Mutants, Search, Stage};
use anyhow::Result;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use wayfuzz_core::schedule::Lane;
use wayfuzz_core::turn::Turn;
use wayfuzz_exec::fake::{Fake, FakeMap};
use wayfuzz_protocol::reducer::Reducer;

type Counts = Arc<Mutex<BTreeMap<u8, usize>>>;

/// A target that counts the runs of each first byte. A letter is an edge, a digit is a key of a goal, and `=` is one of `cmp`.
fn counting(counts: &Counts) -> Fuzzer {
    let counts = counts.clone();
    let maps = [
        FakeMap::Sites("coverage", "edges", Reducer::LogBucket, 256),
        FakeMap::Keys("goal", "digits", Reducer::Max, 256),
        FakeMap::Keys("cmp", "bits", Reducer::Max, 1),
    ];
    let fake = Fake::new(maps, move |run| {
        *counts.lock().unwrap().entry(run.input.first().copied().unwrap_or(0)).or_default() += 1;
        for &byte in run.input {
            match byte {
                b'a'..=b'z' => run.set(0, byte.into(), 1),
                b'0'..=b'9' => run.set(1, byte.into(), (byte - b'0').into()),
                b'=' => run.set(2, 0, 1),
                _ => {}
            }
        }
        Ok(())
    });
    Fuzzer::new(fake.launcher()).random_seed(1).runs(200_000)
}

/// Its mutants are their parent, so each run shows which parent the scheduler chose.
struct Copies;

impl Stage for Copies {
    fn mutate(&mut self, turn: &Turn, mutants: &mut Mutants, _: &mut Context) -> Result<()> {
        while mutants.room() > 0 {
            mutants.push(&turn.parent);
        }
        Ok(())
    }
}

/// The runs that start with any of some bytes, over those that start with any of others.
fn ratio(counts: &Counts, above: &[u8], below: &[u8]) -> f64 {
    let counts = counts.lock().unwrap();
    let sum = |bytes: &[u8]| bytes.iter().filter_map(|byte| counts.get(byte)).sum::<usize>() as f64;
    sum(above) / sum(below)
}

fn runs_of(seeds: &[&str]) -> Counts {
    let counts = Counts::default();
    counting(&counts).seeds(seeds.iter().copied()).stage(|| Copies).run(&mut []).unwrap();
    counts
}

#[test]
fn a_goal_gets_as_much_as_coverage_however_many_holders_it_has_and_comparisons_get_little() {
    let counts = runs_of(&["a", "1", "2", "3", "4", "5", "6", "="]);
    assert!((0.8..1.25).contains(&ratio(&counts, b"123456", b"a")));
    assert!((0.1..0.2).contains(&ratio(&counts, b"=", b"a")));
}

#[test]
fn the_holder_of_more_records_gets_more_time() {
    assert!((2.5..3.5).contains(&ratio(&runs_of(&["a--------", "bcdefghij"]), b"b", b"a")));
    assert!((0.8..1.25).contains(&ratio(&runs_of(&["a--------", "b--------"]), b"b", b"a")));
}

#[test]
fn a_goal_favours_the_holder_of_its_greatest_value() {
    assert!(ratio(&runs_of(&["1", "9"]), b"9", b"1") > 10.0);
}

#[test]
fn a_slow_parent_gets_fewer_runs_for_its_time() {
    let long = format!("b{}", "-".repeat(1800));
    assert!(ratio(&runs_of(&["a", &long]), b"a", b"b") > 7.0);
}

/// It has a lane with this share, and always has work.
struct Own(f64);
impl Stage for Own {
    fn lane(&self, _: &Context) -> Lane {
        Lane::new(self.0)
    }
    fn has_work(&self, _: &Context) -> bool {
        true
    }
    fn take_turn(&mut self, context: &mut Context) -> Result<()> {
        evaluate(context, ["#"; 2000]);
        Ok(())
    }
}

#[test]
fn a_stage_with_a_lane_gets_its_share_beside_mutation() {
    for share in [0.25, 3.0] {
        let counts = Counts::default();
        let search =
            counting(&counts).seeds(["a"]).stage(move || Own(share)).stage(|| Copies).run(&mut []).unwrap();
        assert!((0.8..1.25).contains(&(ratio(&counts, b"#", b"a") / share)), "{counts:?}");
        assert_eq!(search.snapshot().runs, 200_000);
    }
}

/// Its mutants are their parent and one random byte.
struct Appends;

impl Stage for Appends {
    fn mutate(&mut self, turn: &Turn, mutants: &mut Mutants, context: &mut Context) -> Result<()> {
        mutants.push(&[&turn.parent[..], &[context.random().below(128) as u8]].concat());
        Ok(())
    }
}

#[test]
fn a_seed_gives_the_same_corpus_and_another_seed_another() {
    let corpus = |seed| {
        corpus_of(
            &counting(&Counts::default()).random_seed(seed).runs(500).stage(|| Appends).run(&mut []).unwrap(),
        )
    };
    assert_eq!(corpus(1), corpus(1));
    assert_ne!(corpus(1), corpus(2));
}

#[test]
fn each_workers_stage_is_told_of_the_seeds_that_the_others_ran() {
    struct Listener(Vec<Vec<u8>>, Arc<Mutex<usize>>);
    impl Stage for Listener {
        fn on_waypoint(&mut self, waypoint: &crate::Waypoint) {
            self.0.push(waypoint.input.to_vec());
            if self.0.len() == 3 {
                self.0.sort();
                assert_eq!(self.0, [b"a", b"b", b"c"]);
                *self.1.lock().unwrap() += 1;
            }
        }
    }
    let told = Arc::new(Mutex::new(0));
    let shared = told.clone();
    let fuzzer = counting(&Counts::default()).runs(u64::MAX).workers(3).seeds(["a", "b", "c"]);
    let mut stop_once_told = |_: &crate::Event, search: &Search| {
        if *told.lock().unwrap() == 3 {
            search.stop();
        }
        Ok(())
    };
    let fuzzer =
        fuzzer.stage(move || Listener(Vec::new(), shared.clone())).time(std::time::Duration::from_secs(60));
    fuzzer.run(&mut [&mut stop_once_told]).unwrap();
    assert_eq!(*told.lock().unwrap(), 3);
}

#[test]
fn a_lane_gets_all_the_runs_if_no_stage_mutates_and_any_share_ends_at_the_limit() {
    for share in [0.1, 1e12] {
        let counts = Counts::default();
        counting(&counts).seeds(["a"]).runs(10_002).stage(move || Own(share)).run(&mut []).unwrap();
        assert_eq!(counts.lock().unwrap()[&b'#'], 10_000);
    }
}

#[test]
fn a_share_that_is_no_number_is_refused() {
    let result = counting(&Counts::default()).stage(|| Own(f64::NAN)).run(&mut []);
    assert!(result.err().unwrap().to_string().contains("give it a finite share"));
}

#[test]
fn workers_do_all_the_runs_though_each_turn_leaves_some() {
    let search = counting(&Counts::default()).runs(3000).workers(3).stage(|| Appends).run(&mut []).unwrap();
    assert_eq!(search.snapshot().runs, 3000);
}

#[test]
fn no_stage_can_get_an_input_past_the_longest_length() {
    let fuzzer = counting(&Counts::default()).seeds(["ab"]).max_len(2).runs(500);
    assert_eq!(corpus_of(&fuzzer.stage(|| Appends).run(&mut []).unwrap()), ["ab"]);
    let counts = Counts::default();
    struct Long;
    impl Stage for Long {
        fn has_work(&self, _: &Context) -> bool {
            true
        }
        fn take_turn(&mut self, context: &mut Context) -> Result<()> {
            evaluate(context, ["xyz"]);
            Ok(())
        }
    }
    assert_eq!(corpus_of(&counting(&counts).max_len(2).runs(5).stage(|| Long).run(&mut []).unwrap()), ["xy"]);
}

#[test]
fn a_request_near_the_memory_limit_gets_more_runs_than_one_past_it() {
    let counts = Counts::default();
    let maps = [
        FakeMap::Keys("mem", "peak_live", Reducer::Max, 1),
        FakeMap::Sites("mem", "total_requested", Reducer::Max, 2),
    ];
    let fake = Fake::new(maps, {
        let counts = counts.clone();
        move |run| {
            let &[letter] = run.input else { return Ok(()) };
            *counts.lock().unwrap().entry(letter).or_default() += 1;
            let (site, bytes) = if letter == b'n' { (0, 1 << 29) } else { (1, 1 << 40) };
            run.set(0, 0, bytes);
            run.set(1, site, bytes);
            Ok(())
        }
    });
    let fuzzer = Fuzzer::new(fake.launcher()).random_seed(1).runs(50_000);
    fuzzer.seeds(["n", "p"]).stage(|| Copies).run(&mut []).unwrap();
    assert!(ratio(&counts, b"n", b"p") > 3.0, "{counts:?}");
}
