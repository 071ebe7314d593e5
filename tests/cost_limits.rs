//! `DSF_COST`, `DSF_LIMIT` and `--limit`, and what each command makes of a finding of the kind `limit`.

use crate::lab::{Lab, findings, list};
use serde_json::{Value, json};

const STRICT: &str = "-Wall -Wextra -Werror -Wno-unused-parameter";
/// Counts the input's `x`. `-DLIMIT=N` gives that a limit, and `-DFIXED` stops the count at 3.
const COUNTER: &str = "DSF_NEW(count, 4, DSF_REDUCE_MAX, 0);
#ifdef LIMIT
DSF_LIMIT(count, LIMIT);
#endif
HARNESS { size_t n = 0; for (size_t i = 0; i < size; i++) n += data[i] == 'x';
#ifdef FIXED
n = n > 3 ? 3 : n;
#endif
DSF_SET(count, 2, n); return 0; }";
const PAST: &str = "annotations.count[2] is 7, past its limit of 5";

/// A lab with a build of `COUNTER`, and an input with seven `x` in `seed`.
fn counter(flags: &str) -> Lab {
    let lab = Lab::with_target(&format!("{STRICT} {flags}"), COUNTER);
    lab.write("seed", "axxxbbxxxxc");
    lab
}

#[track_caller]
fn only_finding(shown: &Value) -> &Value {
    let [finding] = list(&shown["findings"]) else { panic!("not one finding: {}", shown["findings"]) };
    finding
}

#[test]
fn costs_and_limits_reach_the_engine_from_domains_and_annotations_in_c_and_cpp() {
    let lab = Lab::new();
    lab.domain(
        "d.cpp",
        "DSF_NEW(calls, DSF_PER_SITE, DSF_REDUCE_MAX, 0); DSF_COST(calls); DSF_LIMIT(calls, 5000);
        DSF_NEW(all, 1, DSF_REDUCE_MAX, 0); DSF_COST(all, time); DSF_ON_ENTER(s) { DSF_INC(calls, s); DSF_INC(all, 0); }",
    );
    lab.source(
        "target.c",
        "DSF_NEW(rows, 1, DSF_REDUCE_MAX, 0); DSF_COST(rows); DSF_LIMIT(rows, 1 << 4);
        DSF_NEW(pool, 2, DSF_REDUCE_MAX, 0); DSF_COST(pool, memory); HARNESS { return 0; }",
    );
    for compiler in ["wayfuzz-cc", "wayfuzz-c++ -xc++"] {
        lab.ok(&format!("{compiler} {STRICT} --domains=perf,slow,mem,./d.cpp target.c -o target"));
        lab.ok("wayfuzz domains -- ./target | sed 's/: .* max//'")
            .says("  calls, counts d.calls, limit 5,000\n")
            .says("  all, counts time\n")
            .says("  rows, counts annotations.rows, limit 16\n")
            .says("  pool, counts memory\n")
            .says("  times_taken, counts time\n")
            .says("  stack_bytes, counts stack\n")
            .says("  cost, counts time\n")
            .says("  peak_live, counts memory\n")
            .says("  largest_request\n");
    }
    lab.ok(&format!(
        "eval \"$(wayfuzz paths)\"; gcc {STRICT} -pedantic -I \"$WAYFUZZ_HEADERS\" -c target.c; nm target.o"
    ))
    .omits("wayfuzz");
}

#[test]
fn a_copy_of_a_built_in_domain_under_another_name_proves_the_same_bomb() {
    let lab = Lab::new();
    for (domain, line) in [("perf", Some(10)), ("slow", None)] {
        lab.ok(&format!(
            "rm -rf out; cp \"$REPO\"/domains/{domain}.cpp mine.cpp
            wayfuzz-cc -O2 -g --domains=cmp,./mine.cpp \"$REPO\"/bench/puzzles/nested.c -o target"
        ));
        lab.write("slow-input", "{".repeat(40) + "=" + &"}".repeat(40));
        lab.exits(1, "wayfuzz grow out slow-input --seed 1 --runs 1000 --time 300 -- ./target");
        let shown = lab.exits(1, "wayfuzz show out --json").json();
        let finding = &list(&shown["findings"])[0];
        assert_eq!((&finding["resource"], &finding["order"]), (&json!("time"), &json!(2.0)), "{domain}");
        assert!(line.is_none_or(|line| finding["location"]["line"] == line), "{finding}");
    }
}

#[test]
fn the_search_climbs_past_a_declared_limit_and_reports_it_once() {
    let lab = counter("-DLIMIT=40");
    let shown = lab.fuzz("--runs 100000 --max-len 64");
    let finding = only_finding(&shown);
    assert_eq!((&finding["kind"], &finding["error"]), (&json!("limit"), &json!("limit")));
    assert_eq!(
        (&finding["reproducible"], &shown["limits"], &shown["crashes"]),
        (&json!(true), &json!(1), &json!(0))
    );
    let passed = &finding["limit"];
    assert_eq!(
        (&passed["map"], &passed["key"], &passed["allowed"]),
        (&json!("annotations.count"), &json!(2), &json!(40))
    );
    let input = std::fs::read(lab.path("out").join(finding["input"].as_str().unwrap())).unwrap();
    assert_eq!(passed["value"], input.iter().filter(|&&byte| byte == b'x').count());
    assert_eq!(crate::lab::largest(&shown, "annotations.count"), 64);
}

#[test]
fn a_value_at_the_limit_passes_and_a_minimum_fails_below_it() {
    let lab = Lab::with_target(
        "",
        "DSF_NEW(room, 1, DSF_REDUCE_MIN, -1); DSF_LIMIT(room, 2);
        int main(void) { int byte = getchar(); if (byte >= 0) DSF_SET(room, 0, byte); }",
    );
    assert_eq!(findings(&lab.write("seed", [2]).fuzz("-i seed --runs 0")), []);
    let shown = lab.write("seed", [0]).fuzz("-i seed --runs 0");
    assert_eq!(only_finding(&shown)["summary"], "annotations.room is 0, past its limit of 2");
}

#[test]
fn each_line_and_each_map_is_a_finding_of_its_own() {
    let lab = Lab::with_target(
        "--domains=mem",
        "HARNESS { if (size != 1) return 0; void *block = 0;
        if (*data == 1) KEEP(block = malloc(5000));
        if (*data == 2) KEEP(block = calloc(6000, 1));
        if (*data == 3) for (int i = 0; i < 9; i++) { KEEP(block = realloc(block, 1000 + i)); }
        free(block); return 0; }",
    );
    let limits = "--limit mem.largest_request=4096 --limit mem.total_requested=8000";
    let shown = lab
        .write("seeds/a", [1])
        .write("seeds/b", [2])
        .write("seeds/c", [3])
        .fuzz(&format!("-i seeds --runs 2000 {limits}"));
    assert_eq!(findings(&shown), [("limit", 2), ("limit", 3), ("limit", 4)]);
    lab.exits(1, "wayfuzz show out")
        .says("limit  target.c:2 in LLVMFuzzerTestOneInput: mem.largest_request is 5,000, past its limit of 4,096  [low]")
        .says("mem.total_requested is 9,036");
    lab.exits(1, "wayfuzz check out").says("0 fixed, 3 still there; 0 new failures");
    lab.ok(
        "wayfuzz report out --sarif out.sarif --html out.html; grep -c 'past its limit of 4,096' out.html",
    );
    let run = &lab.ok("cat out.sarif").json()["runs"][0];
    let result = &run["results"][0];
    assert_eq!(run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"], "limit");
    assert_eq!(result["locations"][0]["physicalLocation"]["region"]["startLine"], 2);

    let id = &list(&shown["findings"])[0]["id"];
    lab.exits(1, &format!("wayfuzz replay out {id}")).says("limit  target.c:2");
    lab.exits(1, &format!("wayfuzz export out {id} sent; sh sent/regression_test.sh ./target"))
        .says("is 5,000");
    lab.ok("sed -i s/5000/50/ target.c; wayfuzz-cc -O1 --domains=mem target.c -o fixed; sh sent/regression_test.sh ./fixed");
    lab.exits(1, "wayfuzz-cc -O1 target.c -o blind; wayfuzz check out -- ./blind")
        .says("this build has no map mem.");
}

#[test]
fn a_given_limit_stays_with_the_campaign_for_every_command() {
    let lab = counter("");
    let shown = lab.fuzz("-i seed --runs 0 --limit annotations.count=5");
    let id = only_finding(&shown)["id"].as_str().unwrap();
    lab.exits(1, "wayfuzz show out").says(&format!("{id}  limit  {PAST}  [low]"));
    lab.exits(1, &format!("wayfuzz replay out {id}")).says(PAST);
    lab.exits(1, "wayfuzz trace seed --limit annotations.count=5 -- ./target").says(PAST);
    lab.ok(&format!("wayfuzz min out {id}")).says("is 6, past its limit of 5").says("(6 bytes)");
    let explained = lab.ok(&format!("wayfuzz explain out {id} --json")).json();
    assert!(explained["passing"].as_u64() > Some(0) && explained["bytes"][0]["length"] == 6, "{explained}");

    lab.write("accept", id)
        .ok("wayfuzz run -o out --seed 1 --runs 3000 --stop-on-finding --accept accept -- ./target")
        .says("1 accepted finding")
        .omits("warning: an id");
    assert_eq!(lab.ok("cat out/stats.json").json()["execs"].as_u64().unwrap() / 1000, 3);
    lab.exits(1, "wayfuzz check out").says("0 fixed, 1 still there; 0 new failures");
    lab.ok("wayfuzz-cc -DFIXED target.c -o fixed; wayfuzz check out -- ./fixed").says("1 fixed");
    lab.exits(1, "wayfuzz merge -o merged out -- ./target").says(id);
    assert_eq!(lab.ok("cat merged/campaign.json").json()["limits"], json!({"annotations.count": 5}));
    lab.exits(1, "rm out/findings.json; wayfuzz run -o out --runs 0 -- ./target").says(id);
}

#[test]
fn a_given_limit_takes_the_place_of_a_declared_one() {
    let lab = counter("-DLIMIT=5");
    for (value, found) in [("7", 0), ("none", 0), ("6", 1)] {
        let shown = lab.fuzz(&format!("-i seed --runs 0 --limit annotations.count={value}"));
        assert_eq!(findings(&shown).len(), found, "{value}");
    }
}

#[test]
fn a_limit_that_a_seed_passes_only_when_it_is_whole_is_found() {
    let shown = counter("-DLIMIT=5").fuzz("-i seed --runs 0 --max-len 4");
    assert_eq!(only_finding(&shown)["summary"], PAST);
}

#[test]
fn a_limit_that_needs_earlier_runs_is_labelled() {
    let lab = Lab::with_target(
        "",
        "DSF_NEW(runs, 1, DSF_REDUCE_MAX, 0); DSF_LIMIT(runs, 50); HARNESS { static int n; DSF_SET(runs, 0, ++n); return 0; }",
    );
    assert_eq!(only_finding(&lab.fuzz("--runs 300"))["reproducible"], false);
}

#[test]
fn a_crash_behind_a_limit_is_found_too() {
    let lab = Lab::with_target(
        "",
        "DSF_NEW(length, 1, DSF_REDUCE_MAX, 0); DSF_LIMIT(length, 1);
        HARNESS { DSF_SET(length, 0, size); assert(size < 4 || memcmp(data, \"boom\", 4)); return 0; }",
    );
    assert_eq!(findings(&lab.fuzz("--runs 30000 --max-len 8")), [("crash", 2), ("limit", 0)]);
}

#[test]
fn the_exported_test_of_an_annotation_needs_no_wayfuzz() {
    let lab = counter("-DLIMIT=5");
    let id = only_finding(&lab.fuzz("-i seed --runs 0"))["id"].clone();
    lab.ok(&format!("wayfuzz export out {id} sent; wayfuzz export out {id} sent; cat sent/advisory.md"))
        .says(PAST)
        .says("cc -DWAYFUZZ -I. regression_test.c HARNESS");
    for compiler in ["gcc", "g++ -xc++"] {
        let test = |flags| {
            format!("{compiler} {STRICT} {flags} -Isent sent/regression_test.c target.c -o test; ./test")
        };
        lab.exits(1, &test("-DWAYFUZZ -DLIMIT=5")).says("FAILED: count is 7, past its limit of 5");
        lab.ok(&test("-DWAYFUZZ -DFIXED"));
        lab.exits(2, &test("")).says("compile every file with -DWAYFUZZ");
    }
}

#[test]
fn nodes_share_the_first_ones_limits_and_a_store_replays_a_later_ones() {
    let lab = counter("");
    let node = |name: &str, store: &str, options: &str| {
        format!("wayfuzz run -o {name} --sync {store} --runs 0 {options} -- ./target")
    };
    let given = "-i seed --limit annotations.count=5";
    lab.exits(1, &node("first", "store", given));
    lab.exits(1, &node("second", "store", "")).says(PAST);

    lab.ok(&node("third", "other", ""));
    lab.exits(1, &node("fourth", "other", given));
    assert_eq!(lab.exits(1, "wayfuzz show other --json").json()["limits"], 1);
    lab.exits(1, "wayfuzz check other -- ./target").says("0 fixed, 1 still there");
}

#[test]
fn with_libfuzzers_command_line_a_limit_is_a_crash_whose_artifact_fails_again() {
    let lab = counter("-DLIMIT=5 -fsanitize=fuzzer");
    lab.exits(77, "mkdir corpus; ./target -seed=1 -runs=200000 corpus")
        .says("SUMMARY: libFuzzer: limit passed");
    lab.exits(77, "./target crash-*").says("past its limit of 5");
    lab.ok("./target corpus/*").says("Executed corpus/");
    lab.ok("./target -minimize_crash=1 -exact_artifact_path=short seed");
    assert_eq!(std::fs::read(lab.path("short")).unwrap(), b"xxxxxx");
}

#[test]
fn a_limit_that_cannot_work_is_refused_with_the_next_step() {
    let lab = counter("--domains=cmp,mem");
    let refuses = |options: &str| lab.exits(2, &format!("wayfuzz run -o out --runs 0 {options} -- ./target"));
    refuses("--limit count=5").says("choose from annotations.count, cmp.");
    refuses("--limit annotations.cuont=none").says("choose from");
    refuses("--limit annotations.count").says("give DOMAIN.MAP=VALUE");
    refuses("--limit annotations.count=-1").says("give a whole number");
    refuses("--limit coverage.edges=255").says("stop at 255");
    refuses("--limit mem.peak_live=9 --domains cmp").says("the domain mem, which is off");
    assert!(!lab.path("out").exists());

    lab.fuzz("--runs 0 --limit mem.peak_live=9");
    let without_mem = "wayfuzz run -o out --runs 0 --domains cmp";
    lab.ok(&format!("{without_mem} -- ./target")).says("warning: the campaign has a limit on mem.peak_live");
    lab.ok(&format!("{without_mem} --limit mem.peak_live=none -- ./target")).omits("has a limit");
}

#[test]
fn a_declaration_that_cannot_work_is_refused_at_start_up() {
    let refuses = |declarations: &str| {
        let lab = Lab::with_target("", &format!("{declarations} HARNESS {{ return 0; }}"));
        lab.exits(2, "wayfuzz run -o out --runs 0 -- ./target")
    };
    refuses("DSF_NEW_BITS(m, 1, DSF_REDUCE_MAX, 0, 8); DSF_LIMIT(m, 1000);").says("stop at 255");
    refuses("DSF_NEW(m, 1, DSF_REDUCE_MIN, 0); DSF_COST(m);").says("give it DSF_REDUCE_MAX");
    refuses(
        "DSF_NEW(m, 1, DSF_REDUCE_MAX, 0); DSF_LIMIT(m, 1);
        __attribute__((constructor)) static void again(void) { wayfuzz_map_limit(m, 2); }",
    )
    .says("two uses of DSF_LIMIT on the map annotations.m disagree");
}
