//! `wayfuzz explain`

use crate::lab::{Lab, list};
use serde_json::{Value, json};

/// Makes a campaign of the inputs alone, and returns the id of its one finding.
#[track_caller]
fn find(lab: &Lab, options: &str, inputs: &[&str]) -> String {
    for (name, input) in inputs.iter().enumerate() {
        lab.write(&format!("seeds/{name}"), input);
    }
    let shown = lab.fuzz(&format!("-i seeds --runs 0 {options}"));
    let [finding] = list(&shown["findings"]) else { panic!("{shown}") };
    finding["id"].as_str().unwrap().to_owned()
}

#[track_caller]
fn explain(lab: &Lab, id: &str) -> Value {
    let explained = lab.ok(&format!("wayfuzz explain out {id} --json --time 300")).json();
    assert_eq!(explained["cut_short"], false);
    explained
}

/// Each range of bytes that matter, as its offset and length.
fn ranges(explained: &Value) -> Vec<(u64, u64)> {
    let pair = |range: &Value| (range["offset"].as_u64().unwrap(), range["length"].as_u64().unwrap());
    list(&explained["bytes"]).iter().map(pair).collect()
}

fn top_lines(explained: &Value) -> Vec<u64> {
    list(&explained["lines"]).iter().take(3).map(|line| line["location"]["line"].as_u64().unwrap()).collect()
}

/// Explains an input's failure in one of the planted bugs, and checks that a marked line is in the top three.
#[track_caller]
fn explains_planted(name: &str, kind: &str, options: &str, input: &str) {
    let lab = Lab::new();
    lab.ok(&format!("cp \"$REPO/bench/causes/{name}.c\" target.c; wayfuzz-cc -O1 -g target.c -o target"));
    let explained = explain(&lab, &find(&lab, options, &[input]));
    let source = lab.ok("cat target.c").out;
    let is_cause = |&line: &u64| source.lines().nth(line as usize - 1).unwrap().contains("CAUSE");
    assert_eq!(explained["kind"], kind);
    assert!(top_lines(&explained).iter().any(is_cause), "{explained}");
}

#[test]
fn the_cause_of_a_crash_is_found_in_another_function() {
    explains_planted("confused", "crash", "", "nn+ps#pn");
}

#[test]
fn the_cause_of_an_oom_is_found_in_another_function() {
    explains_planted("wrapped", "oom", "", "R5abcdeP2ab");
}

#[test]
fn the_cause_of_a_hang_is_found_in_another_function() {
    explains_planted("cycle", "hang", "--timeout 400", "i1i2f2s");
}

#[test]
fn an_explanation_is_repeatable_and_leaves_the_campaign_as_it_was() {
    let lab = Lab::with_target(
        "-g",
        "HARNESS { if (size < 12) return 0; if (data[11] == '!') __builtin_trap();
        if (!memcmp(data + 2, \"key\", 3) && data[8] > 'm') abort(); return 0; }",
    );
    let id = find(&lab, "", &["..key...z...."]);
    lab.ok("cp -a out before");
    let explained = explain(&lab, &id);
    assert_eq!(ranges(&explained), [(2, 3), (8, 1)]);
    assert_eq!(explained["bytes"][0]["value"], "6b6579");
    assert_eq!(explain(&lab, &id), explained);
    lab.ok("diff -r out before");

    let nearest = &explained["nearest_passing"];
    assert_eq!([&nearest["old"], &nearest["new"]].map(|bytes| bytes.as_str().unwrap().len()), [2, 2]);
    lab.ok(&format!("printf \"$(sed 's/../\\\\x&/g' <<<{})\" > twin; ./target twin", nearest["input"]));
    assert_eq!(lab.ok("cmp -l twin seeds/0 | wc -l").out, "1\n");
}

#[test]
fn earlier_inputs_run_before_each_mutant() {
    let lab = Lab::with_target(
        "-g",
        "HARNESS { static int armed; int was_armed = armed; armed = size == 1 && data[0] == 'a';
        if (size > 3 && !memcmp(data, \"fire\", 4) && was_armed) abort(); return 0; }",
    );
    assert_eq!(ranges(&explain(&lab, &find(&lab, "", &["a", "fire!!"]))), [(0, 4)]);
}

#[test]
fn a_failure_of_first_runs_alone_gets_a_process_for_each_mutant() {
    let source = "HARNESS { static int runs; if (size > 7 && !runs++ && data[5] == 'x') abort(); return 0; }";
    let lab = Lab::with_target("-g", source);
    assert_eq!(ranges(&explain(&lab, &find(&lab, "", &[".....x.."]))), [(5, 1)]);
}

#[test]
fn keys_with_no_line_are_ranked_in_the_direction_of_their_reducer() {
    let lab = Lab::with_target(
        "-g",
        "DSF_NEW(room, 4, DSF_REDUCE_MIN, UINT64_MAX);
        HARNESS { if (size < 1) return 0; DSF_SET(room, 2, data[0]); if (data[0] <= 'a') abort(); return 0; }",
    );
    let explained = explain(&lab, &find(&lab, "", &["a"]));
    let key = &explained["keys"][0];
    assert_eq!(json!([key["map"], key["key"], key["at_most"], key["score"]]), json!(["room", 2, 97, 1.0]));
}

#[test]
fn a_failure_of_every_input_has_no_passing_mutant() {
    let lab = Lab::with_target("-g", "HARNESS { abort(); }");
    let id = find(&lab, "", &["abc"]);
    let run = lab.ok(&format!("wayfuzz explain out {id} --time 300"));
    run.says("No byte's value matters").says("No mutant was seen to pass").says("No line tells");
}

#[test]
fn what_cannot_be_explained_is_refused_with_the_next_step() {
    let lab = Lab::with_target("-g", "HARNESS { if (size > 1 && data[0] == 'x') abort(); return 0; }");
    let id = find(&lab, "", &["xy"]);
    lab.source("fixed.c", "HARNESS { return 0; }").ok("wayfuzz-cc fixed.c -o fixed");
    lab.exits(2, &format!("wayfuzz explain out {id} -- ./fixed")).says("does not happen with this build");
    lab.exits(2, &format!("wayfuzz explain out {id} --time 0")).says("give a longer --time");
    lab.exits(2, "wayfuzz explain out z").says("`wayfuzz show out` lists them");
    lab.exits(2, "wayfuzz explain \"$REPO/tests/fixtures/format-1/out\" d230")
        .says("is a complexity bomb")
        .says("wayfuzz replay");
}

#[test]
fn a_program_with_its_own_main_is_explained() {
    let lab = Lab::with_target(
        "-g",
        "int main(void) { char text[8] = {0}; if (read(0, text, 8) == 8 && text[6] == 'x') abort(); return 0; }",
    );
    let explained = explain(&lab, &find(&lab, "", &["......x."]));
    assert_eq!((ranges(&explained), top_lines(&explained)), (vec![(6, 1)], vec![1]));
}

#[test]
fn a_ranking_with_no_clear_line_says_so_and_a_domain_clears_it_up() {
    let lab = Lab::with_target(
        "-g",
        "int zero, *volatile slots[256]; HARNESS { if (size == 0) return 0;
        for (int i = 0; i < 255; i++) slots[i] = &zero;
        KEEP(*slots[data[0]]); return 0; }",
    );
    lab.write("seeds/last", b"\xff");
    let id = find(&lab, "", &[]);
    lab.ok(&format!("wayfuzz explain out {id} --time 300")).says("name a build with -O0 or more domains");
    lab.domain(
        "largest.cpp",
        "DSF_NEW(index, DSF_PER_SITE, DSF_REDUCE_MAX, 0); DSF_ON_INDEX(site, at) { DSF_MAX(index, site, at); }",
    );
    lab.ok("WAYPOINTS=./largest.cpp wayfuzz-cc -O1 -g target.c -o indexed");
    let run = lab.ok(&format!("wayfuzz explain out {id} --time 300 -- ./indexed"));
    run.says("1. target.c:3")
        .says("largest.index is at least 255 in 100% of failing runs and 0%")
        .omits("-O0");
}
