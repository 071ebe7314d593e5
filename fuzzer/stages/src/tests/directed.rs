use crate::directed::{AimProgress, AimSpec, AimSpecs, Directed};
use anyhow::Result;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use wayfuzz_core::turn::Turn;
use wayfuzz_engine::{Context, Fuzzer, Mutants, Stage};
use wayfuzz_exec::Launcher;
use wayfuzz_exec::fake::{FILE, Fake, FakeMap, crash_at};
use wayfuzz_protocol::reducer::Reducer;

/// The blocks of the target, each of which is at the line after its number:
/// a switch, many cases that lead nowhere, and a chain of four tests.
const CASES: u32 = 40;
const CHAIN: u32 = CASES + 1;
const GOAL: u32 = CHAIN + 4;
const EXIT: u32 = GOAL + 1;
const DEAD_CODE: u32 = EXIT + 1;

/// A first byte under `CASES` takes a case. `go` and each next byte of `goal!` pass one more test, and a `!` after
/// that crashes. `chain_runs` counts the runs that enter the chain.
fn target(chain_runs: Arc<AtomicUsize>) -> Launcher {
    let mut blocks = vec![Vec::from_iter(1..=CHAIN)];
    blocks.extend((0..CASES).map(|_| vec![EXIT]));
    blocks.extend((CHAIN..GOAL).map(|block| vec![block + 1, EXIT]));
    blocks.extend([vec![EXIT], vec![], vec![EXIT]]);
    let fake = Fake::new(
        [FakeMap::Graph(blocks), FakeMap::Keys("near", "distance", Reducer::Min, 16)],
        move |run| {
            let passed = run.input.iter().zip(b"goal!").take_while(|(a, b)| a == b).count() as u32;
            let mut taken = Vec::from_iter([0, EXIT].into_iter().chain(CHAIN..CHAIN + passed));
            taken.extend(run.input.first().map(|&byte| u32::from(byte) + 1).filter(|&case| case <= CASES));
            taken.into_iter().for_each(|block| run.set(0, block as usize, 1));
            // Every run is as far off as the map can tell, so only the directed stage knows better.
            run.set(1, 15, 9);
            chain_runs.fetch_add((passed > 0).into(), Relaxed);
            if run.input == b"goal!!" { Err(crash_at(GOAL + 1)) } else { Ok(()) }
        },
    );
    fake.launcher()
}

fn aim(launcher: &Launcher, block: u32) -> Result<Directed> {
    let specs = AimSpecs { typed: vec![AimSpec::Line(FILE.into(), block + 1)], from_files: Vec::new() };
    Ok(Directed::new(&specs, &mut launcher.keys().lock(), &mut Default::default())?.unwrap())
}

fn progress_after(seeds: &[&str], block: u32) -> AimProgress {
    let launcher = target(Arc::default());
    let directed = aim(&launcher, block).unwrap();
    let for_stage = directed.clone();
    let fuzzer = Fuzzer::new(launcher.clone()).stage(move || for_stage.stage()).seeds(seeds.iter().copied());
    fuzzer.runs(0).run(&mut []).unwrap();
    directed.progress(&launcher.keys().lock()).remove(0)
}

#[test]
fn the_nearest_code_and_its_distance_follow_what_has_run() {
    for (seed, block, distance) in
        [("-", 0, 5), ("g", CHAIN, 4), ("goa", CHAIN + 2, 2), ("goal", CHAIN + 3, 1)]
    {
        let progress = progress_after(&[seed], GOAL);
        let nearest = progress.nearest.unwrap();
        assert_eq!(
            (nearest.location.line, nearest.distance, progress.reached_s),
            (block + 1, distance, None)
        );
    }
}

#[test]
fn an_aim_is_reached_by_a_waypoint_and_by_an_input_that_crashes_there() {
    let by_waypoint = progress_after(&["goal!"], GOAL);
    let by_crash = progress_after(&["goal!!"], GOAL);
    assert!(by_waypoint.reached_s.is_some() && by_waypoint.coverage_key.is_some());
    assert!(by_crash.reached_s.is_some() && by_crash.coverage_key.is_none());
    assert_eq!(by_crash.first_input.as_deref(), Some(&b"goal!!"[..]));
}

#[test]
fn dead_code_has_no_path_and_a_line_without_code_is_refused() {
    assert!(!progress_after(&[], DEAD_CODE).has_path);
    assert!(progress_after(&[], GOAL).has_path);
    let error = aim(&target(Arc::default()), 99).err().unwrap().to_string();
    assert!(error.contains(&format!("aim at line {}", DEAD_CODE + 1)), "{error}");
}

#[test]
fn the_input_on_the_frontier_gets_far_more_runs_than_it_does_without_the_stage() {
    struct Copies;
    impl Stage for Copies {
        fn mutate(&mut self, turn: &Turn, mutants: &mut Mutants, _: &mut Context) -> Result<()> {
            (0..mutants.room()).for_each(|_| mutants.push(&turn.parent));
            Ok(())
        }
    }
    let chain_runs = |is_directed: bool| {
        let runs = Arc::new(AtomicUsize::new(0));
        let launcher = target(runs.clone());
        let directed = aim(&launcher, GOAL).unwrap();
        let mut fuzzer = Fuzzer::new(launcher).seeds((0..CASES as u8).map(|case| [case])).seeds(["g"]);
        if is_directed {
            fuzzer = fuzzer.stage(move || directed.stage());
        }
        fuzzer.stage(|| Copies).random_seed(1).runs(100_000).run(&mut []).unwrap();
        runs.load(Relaxed)
    };
    let [with, without] = [true, false].map(chain_runs);
    assert!(with > 5 * without, "{with} and {without}");
}
