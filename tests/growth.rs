//! Complexity bombs: each shape is found and proven, and what is no bomb is left alone.

use crate::lab::{Lab, findings, list};
use serde_json::Value;

const RUNS: u32 = 100_000;
/// Enough for an exponential cost, which shows in short inputs and makes runs slow.
const FEW_RUNS: u32 = 1000;
/// The default of `--max-len`, which `grow` has.
const MAX_LEN: usize = 4096;

fn bombs(shown: &Value) -> Vec<&Value> {
    list(&shown["findings"]).iter().filter(|finding| finding["kind"] == "superlinear").collect()
}

/// The neutral judge's best score among some files.
fn judged(lab: &Lab, files: &str) -> f64 {
    lab.ok(&format!("./judge {files}")).out.split(' ').next().unwrap().parse().unwrap()
}

/// The neutral judge's score of a finding's expansion.
fn score(lab: &Lab, finding: &Value, bytes: usize) -> f64 {
    lab.ok(&format!("wayfuzz expand out {} {bytes} > bomb", finding["id"]));
    judged(lab, "bomb")
}

/// The control: with the same seed and runs but no domain that counts a cost, the search proves nothing, and
/// keeps no input that costs half as much as an expansion of the same size.
#[track_caller]
fn is_missed_without_a_cost_domain(lab: &Lab, bomb: &Value, runs: u32, bytes: usize) {
    let options = format!("--domains cmp --max-len {bytes} --seed 1 --runs {runs} --time 300");
    lab.ok(&format!("wayfuzz run -o control {options} -- ./target"));
    let best = judged(lab, "control/queue/*");
    assert!(2.0 * best < score(lab, bomb, bytes), "the control scored {best}");
}

/// The control for a shape of pattern: the nearest family without that shape has a cost that is at most linear.
#[track_caller]
fn is_linear(lab: &Lab, family: impl Fn(usize) -> String) {
    let [small, large] = [1000, 4000].map(|n| judged(lab.write("simpler", family(n)), "simpler"));
    assert!(large <= 4f64.powf(1.1) * small, "{small} grew to {large}");
}

/// Returns the lab, and the puzzle's one bomb in the resource.
fn solve(name: &str, domains: &str, resource: &str) -> (Lab, Value) {
    solve_within(RUNS, name, domains, resource)
}

fn solve_within(runs: u32, name: &str, domains: &str, resource: &str) -> (Lab, Value) {
    let lab = Lab::puzzle(name, &format!("--domains={domains}"));
    lab.sh(&format!("wayfuzz grow out --seed 1 --runs {runs} --time 300 -- ./target"));
    let shown = lab.exits(1, "wayfuzz show out --json").json();
    let found: Vec<_> = bombs(&shown).into_iter().filter(|bomb| bomb["resource"] == resource).collect();
    assert_eq!(found.len(), 1, "{}", shown["findings"]);
    (lab, found[0].clone())
}

#[track_caller]
fn finds(name: &str, line: u64, order: f64, pattern: &str) -> Lab {
    let (lab, bomb) = solve(name, "cmp,perf", "time");
    assert_eq!((&bomb["location"]["line"], &bomb["order"]), (&line.into(), &order.into()));
    lab.exits(1, "wayfuzz show out").says(pattern);
    assert!(score(&lab, &bomb, 16384) > 4f64.powf(1.3) * score(&lab, &bomb, 4096));
    is_missed_without_a_cost_domain(&lab, &bomb, RUNS, MAX_LEN);
    lab
}

#[test]
fn one_repeated_unit() {
    finds("backlog", 11, 2.0, "pattern   \"+\" × n\n");
}

#[test]
fn a_quadratic_beside_a_costlier_linear_branch() {
    finds("brackets", 17, 2.0, "time  O(n²)  brackets.c:17");
}

#[test]
fn a_prefix_a_unit_and_a_suffix_with_the_work_in_libc() {
    let lab = finds("framed", 10, 2.0, "pattern   \"BEGIN\" + \"%\" × n + \"END\"\n");
    is_linear(&lab, |n| format!("BEGIN{}", "%".repeat(n)));
    is_linear(&lab, |n| format!("{}END", "%".repeat(n)));
}

#[test]
fn nesting() {
    let lab = finds("nested", 10, 2.0, "pattern   \"{\" × n + \"=\" + \"}\" × n\n");
    is_linear(&lab, |n| format!("{}=}}", "{".repeat(n)));
    is_linear(&lab, |n| format!("{{={}", "}".repeat(n)));
}

#[test]
fn two_parts_that_are_each_linear_alone() {
    let lab = finds("lookup", 10, 2.0, "pattern   \"d\" × n + \"?\" × n\n");
    is_linear(&lab, |n| "d?".repeat(n));
}

#[test]
fn units_with_a_counter() {
    let lab = finds("distinct", 14, 2.0, "i)");
    is_linear(&lab, |n| "0;1;".repeat(n));
}

#[test]
fn units_that_lengthen() {
    let lab = finds("fences", 7, 1.5, "\"~\" × (i + 1)");
    is_linear(&lab, |n| "~ ~~ ".repeat(n));
}

#[test]
fn exponential_backtracking() {
    let (lab, bomb) = solve_within(FEW_RUNS, "glob", "cmp,perf", "time");
    assert_eq!((&bomb["order"], &bomb["location"]["function"]), (&"exponential".into(), &"matches".into()));
    assert!(score(&lab, &bomb, 24) > 50.0 * score(&lab, &bomb, 12));
    is_missed_without_a_cost_domain(&lab, &bomb, FEW_RUNS, 24);
}

#[test]
fn exponential_expansion() {
    let (lab, bomb) = solve_within(FEW_RUNS, "doubling", "cmp,mem", "memory");
    assert_eq!(bomb["order"], "exponential");
    is_missed_without_a_cost_domain(&lab, &bomb, FEW_RUNS, 24);
}

#[test]
fn a_heap_that_outgrows_the_input_is_blamed_past_its_wrapper() {
    let (lab, bomb) = solve("paths", "cmp,mem", "memory");
    assert_eq!((&bomb["location"]["line"], &bomb["order"]), (&14.into(), &2.0.into()));
    is_missed_without_a_cost_domain(&lab, &bomb, RUNS, MAX_LEN);
}

#[test]
fn recursion_without_a_limit() {
    let (lab, bomb) = solve("descent", "cmp,perf", "stack");
    assert_eq!(bomb["location"]["function"], "expression");
    lab.exits(77, &format!("./target out/{}", bomb["input"]));
    is_missed_without_a_cost_domain(&lab, &bomb, RUNS, MAX_LEN);
}

#[test]
fn slow_alone_finds_the_function() {
    let (lab, bomb) = solve("backlog", "cmp,slow", "time");
    assert_eq!(
        (&bomb["location"]["function"], &bomb["order"]),
        (&"LLVMFuzzerTestOneInput".into(), &2.0.into())
    );
    is_missed_without_a_cost_domain(&lab, &bomb, RUNS, MAX_LEN);
}

#[test]
fn n_log_n_and_growth_up_to_a_limit_are_no_bombs() {
    for name in ["msort", "capped"] {
        let lab = Lab::puzzle(name, "--domains=cmp,perf,mem");
        lab.ok("wayfuzz grow out --seed 1 --runs 100000 --time 300 -- ./target");
        assert!(lab.ok("cat out/stats.json").json()["patterns"].as_u64() > Some(1000), "{name}");
    }
}

#[test]
fn a_large_constant_allocation_proves_nothing_of_a_loop_with_a_limit() {
    let lab = Lab::with_target(
        "--domains=perf,mem",
        "HARNESS { void *arena = malloc(200 << 20); KEEP(arena); free(arena);
        for (size_t i = 0; i < size && i < 1500; i++) for (size_t j = 0; j < i; j++) KEEP(j); return 0; }",
    );
    lab.ok("wayfuzz grow out --seed 1 --runs 100 --time 300 -- ./target");
}

#[test]
fn work_in_the_standard_library_is_blamed_on_each_caller() {
    let lab = Lab::new();
    lab.source(
        "target.cpp",
        "#include <string>
        static void trim(std::string text) { while (text[0] == ' ') text.erase(0, 1); KEEP(text.data()); }
        static void sum(const char *at) { for (int used; sscanf(at, \"+%n\", &(used = 0)) == 0 && used; at += used); }
        HARNESS { std::string text(data, data + size); trim(text); sum(text.c_str()); return 0; }",
    );
    lab.ok("wayfuzz-c++ -std=c++17 -O1 --domains=cmp,perf target.cpp -o target");
    let run = lab.exits(1, "wayfuzz grow out --seed 1 --runs 1000 --time 300 -- ./target");
    run.says("O(n²)  target.cpp:2 in trim").says("O(n²)  target.cpp:3 in sum").says(" 2 findings\n");
}

#[test]
fn an_id_holds_across_seeds_and_rebuilds() {
    let (lab, bomb) = solve("lookup", "cmp,perf", "time");
    lab.ok("cp \"$REPO\"/bench/puzzles/{lookup.c,puzzle.h} .; sed -i '1i // moved' lookup.c; wayfuzz-cc -O0 --domains=perf,cmp lookup.c -o target");
    lab.exits(1, "wayfuzz run -o again --seed 2 --runs 5000000 --stop-on-finding --time 300 -- ./target")
        .says(bomb["id"].as_str().unwrap());
}

#[test]
#[ignore = "slow: make test-projects"]
fn grow_finds_the_pattern_in_an_input_that_the_search_could_not_make() {
    let lab = Lab::with_target(
        "--domains=perf",
        "int main(void) { static char text[1 << 22]; size_t size = fread(text, 1, sizeof text - 1, stdin); uint32_t hash = 0;
        for (size_t i = 0; i < 8; i++) hash = hash * 1000003 + text[i]; KEEP(hash); if (hash * 77777 != 0xHASH * 77777u) return 0;
        for (size_t i = 8; i < size; i++) if (text[i] == '=') KEEP(strlen(text + i)); }"
            .replace("HASH", &format!("{:x}", b"secret!!".iter().fold(0u32, |hash, &byte| hash.wrapping_mul(1000003).wrapping_add(byte.into()))))
            .as_str(),
    );
    lab.write("timeout-1", format!("secret!!noise{}the end", "key=value;".repeat(5000)));
    let run = lab.exits(1, "wayfuzz grow out timeout-1 --seed 1 --runs 100 --time 300 -- ./target");
    run.says("\"secret!!\" + \"=\" × n").says("target.c:3").says("./target < bomb");
    lab.ok("wayfuzz grow control --seed 1 --runs 100 --time 300 -- ./target");
}

#[test]
fn an_expansion_that_crashes_is_a_finding_like_any_other() {
    let lab = Lab::with_target(
        "--domains=perf",
        "HARNESS { for (size_t i = 0; i < size; i++) KEEP(i);\nif (size > 6000) abort(); return 0; }",
    );
    lab.exits(1, "wayfuzz grow out --seed 1 --runs 1000 --time 300 -- ./target").says("SIGABRT  target.c:2");
    lab.ok("wayfuzz run -o control --domains coverage --seed 1 --runs 1000 --time 300 -- ./target");
}

#[test]
fn grow_needs_a_domain_that_counts_a_cost() {
    let lab = Lab::puzzle("backlog", "");
    lab.exits(2, "wayfuzz grow out -- ./target").says("WAYPOINTS=cmp,perf");
    lab.exits(2, "wayfuzz grow out").says("name one after `--`");
    assert!(!lab.path("out").exists());
}

#[test]
fn many_modest_requests_are_one_bomb_at_the_site_that_asked_for_most() {
    let lab = Lab::with_target(
        "--domains=mem",
        "__attribute__((noinline)) static void name(void) { KEEP(malloc(40000)); }
        __attribute__((noinline)) static void node(int bytes) { KEEP(malloc(bytes)); }
        HARNESS { if (size) for (int i = 0; i < 1000; i++) { name(); node(60000 + data[0] * 97); } return 0; }",
    );
    let shown = lab.fuzz("--runs 300 --memory-limit 10");
    let [bomb] = list(&shown["findings"]) else { panic!("{}", shown["findings"]) };
    assert_eq!(bomb["location"]["function"], "node");
    assert_eq!(bomb["ratio"], bomb["bytes"].as_u64().unwrap() / bomb["input_bytes"].as_u64().unwrap());
    lab.exits(1, "wayfuzz show out").says("bytes in all").says("times that");
}

#[test]
#[ignore = "slow: make test-projects"]
fn a_long_prefix_that_cannot_shrink_costs_bounded_time_and_memory() {
    let lab = Lab::with_target(
        "--domains=perf",
        "HARNESS { uint32_t dice = 1; if (size < 20000) return 0;
        for (size_t i = 0; i < 20000; i++) if (data[i] != (128 + i % 2 * 64 + ((dice = dice * 1103515245 + 12345) >> 26))) return 0;
        for (size_t i = 20000; i < size; i++) for (size_t j = i; j < size; j++) KEEP(j); return 0; }",
    );
    let dice =
        std::iter::successors(Some(1u32), |dice| Some(dice.wrapping_mul(1103515245).wrapping_add(12345)));
    let input: Vec<u8> = dice
        .skip(1)
        .zip(0..20000)
        .map(|(dice, at)| (128 + at % 2 * 64 + (dice >> 26)) as u8)
        .chain([b'x'; 3000])
        .collect();
    lab.fuzz("--runs 0");
    assert_eq!(findings(&lab.write("out/bombs/unlisted", input).fuzz("--runs 0")), [("superlinear", 3)]);
}

#[test]
fn a_slice_of_a_long_seed_that_does_not_grow_is_passed_over() {
    let lab = Lab::puzzle("empty", "--domains=perf");
    lab.ok("mkdir seeds; for first in $(seq 16); do seq $first 80 >seeds/$first; done");
    lab.ok("wayfuzz grow out seeds/* --seed 2 --runs 5000 --time 60 -- ./target").says("5,000 runs");
}

#[test]
fn grow_takes_workers_a_dictionary_and_limits() {
    let source = "HARNESS { if (size == 4 && !memcmp(data, \"heap\", 4)) KEEP(malloc(20 << 20));
        if (size == 4 && !memcmp(data, \"wait\", 4)) for (;;) pause();
        uint32_t word; for (size_t i = 0; i + 4 <= size; i += 4) { memcpy(&word, data + i, 4);
            if ((word * 2654435761u ^ word >> 9) != (0x80fe0391 * 2654435761u ^ 0x80fe0391 >> 9)) break;
            for (size_t j = 0; j < i; j++) KEEP(j); } return 0; }";
    let lab = Lab::with_target("--domains=perf", source);
    lab.write("seeds/a", "heap").write("seeds/b", "wait").write("words", r#""\x91\x03\xfe\x80""#);
    let grow = |options: &str| lab.sh(&format!("wayfuzz grow {options} --seed 1 --time 300 -- ./target"));
    grow("out seeds -j 2 --timeout 150 --memory-limit 10 --runs 10").says("with 2 workers");
    assert_eq!(findings(&lab.sh("wayfuzz show out --json").json()), [("hang", 2), ("oom", 1)]);
    grow("out --runs 0");
    let options = lab.ok("cat out/campaign.json").json()["options"].clone();
    assert_eq!([&options["timeout_ms"], &options["memory_limit_mb"]], [150, 10]);
    grow("with -x words --runs 5000").says("superlinear");
    grow("without --runs 5000").omits("superlinear");
}
