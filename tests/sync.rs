//! Nodes that share a folder, and the fuzzers beside them.

use crate::lab::{Lab, findings, list};
use serde_json::Value;

/// Only seeds pass its hashes in so few runs, so a node that was not given them got them from another.
pub const SECRETS: &str = "static int armed; HARNESS { uint32_t hash = 7;
    for (size_t i = 0; i < size && i < 9; i++) hash = hash * 2654435761u + data[i] ^ hash >> 15;
    static uint32_t wanted[4]; if (!*wanted) for (int i = 0; i < 4; i++) { wanted[i] = 7;
        for (int j = 0; j < 9; j++) wanted[i] = wanted[i] * 2654435761u + 'a' + i + j ^ wanted[i] >> 15; }
    if (hash == wanted[0]) { KEEP(0); armed = 1; }
    if (hash == wanted[1]) abort();
    if (hash == wanted[2] && armed) __builtin_trap();
    if (hash == wanted[3]) for (size_t i = 9; i < size; i++) for (size_t j = i; j < size; j++) KEEP(j);
    return 0; }";

pub fn lab(flags: &str) -> Lab {
    let lab = Lab::with_target(&format!("-w {flags}"), SECRETS);
    lab.write("seeds/a", "abcdefghi").write("bad/b", "bcdefghij").write("c", "cdefghijk");
    lab
}

fn node(lab: &Lab, name: &str, options: &str) -> Value {
    let run = lab
        .sh(&format!("wayfuzz run -o {name} --sync 'our store' --runs 0 --time 300 {options} -- ./target"));
    assert!(run.code < 2, "{run:?}");
    lab.sh(&format!("wayfuzz show {name} --json")).json()
}

#[test]
fn a_node_takes_what_moves_its_aggregates_and_replays_each_finding() {
    let lab = lab("--domains=perf");
    lab.write("long", ["defghijkl", &"x".repeat(300)].concat());
    node(&lab, "one", "-i seeds -i c");
    node(&lab, "two", "-i bad");
    lab.ok("mv long two/bombs/unlisted");
    node(&lab, "two", "");
    let third = node(&lab, "three", "");
    assert_eq!(findings(&third), [("crash", 6), ("crash", 7), ("superlinear", 8)]);
    assert!(lab.files("three/queue").contains(&b"abcdefghi".to_vec()));
    assert!(third["sync"]["taken"].as_u64() < third["sync"]["received"].as_u64());

    let again = node(&lab, "three", "");
    assert_eq!([&again["sync"]["sent"], &again["sync"]["received"]], [0, 0]);

    let all = lab.exits(1, "wayfuzz show 'our store' --json").json();
    assert_eq!((findings(&all), list(&all["nodes"]).len()), (findings(&third), 3));
    let execs = ["one", "three"]
        .map(|name| lab.sh(&format!("cat {name}/stats.json")).json()["execs"].as_u64().unwrap());
    assert!(all["execs"].as_u64().unwrap() > execs[0] + execs[1]);
    for finding in list(&all["findings"]) {
        assert!(lab.path("our store").join(finding["input"].as_str().unwrap()).is_file());
        lab.exits(1, &format!("wayfuzz replay 'our store' {} -- ./target", finding["id"])).says("target.c");
        lab.exits(2, &format!("wayfuzz replay 'our store' {}", finding["id"])).says("give yours");
    }
    lab.ok("wayfuzz report 'our store'; cat report.html").says("3 nodes").says("3 findings");

    lab.ok("sed -i 's/abort()//' target.c; wayfuzz-cc -w target.c -o target");
    assert_eq!(findings(&node(&lab, "fixed", "")), [("crash", 7)]);
}

#[test]
fn a_damaged_pack_is_skipped_and_a_wrong_store_is_refused() {
    let lab = lab("");
    node(&lab, "one", "-i seeds");
    lab.ok("truncate -s -1 our*/.wayfuzz/packs/*/0");
    node(&lab, "two", "-i bad");
    lab.ok("cd our*/.wayfuzz; for pack in $(grep -l bcdefghij packs/*/0); do mv $pack ${pack%0}1; touch heads/$(basename ${pack%/0}).2; done");
    lab.exits(1, "wayfuzz run -o three --sync our* --runs 0 -- ./target")
        .says("it is damaged")
        .says("is missing")
        .says("target.c:6");
    let run = |store: &str| {
        lab.exits(2, &format!("unset ${{!AWS_@}}; wayfuzz run -o new --sync {store} --runs 0 -- ./other"))
    };
    lab.source("other.c", "HARNESS { return 0; }").ok("wayfuzz-cc other.c -o other");
    run("our*").says("the store of another program");
    run("new/inside").says("a folder outside");
    run("target").says("cannot make the folder");
    run("s3://bucket").says("AWS_ACCESS_KEY_ID");
    run("s3://me:hunter2@bucket").says("s3://BUCKET/PREFIX").omits("hunter2");
    assert!(!lab.path("new").exists());
}

#[test]
fn a_node_outlasts_its_store_and_syncs_when_it_is_told_to_end() {
    let lab = lab("");
    let script = "wait_for() { until grep -q \"$1\" log; do sleep 0.05; done; }
        wayfuzz run -o one -i seeds --sync store --runs 0 -- ./target; rm store/.wayfuzz/records/*
        wayfuzz run -o one --sync store --time 300 -- ./target 2>log &
        until ls store/.wayfuzz/records/*.json 2>/dev/null; do sleep 0.05; done
        mv store away; wait_for 'cannot sync'; mkdir store; kill $!; wait $! || test $? = 1
        wayfuzz run -o two --sync store --runs 0 -- ./target || test $? = 1; wayfuzz show store || true";
    lab.ok(script).says("2 nodes").omits("last heard");
    assert!(lab.files("two/queue").contains(&b"abcdefghi".to_vec()));
}

#[test]
fn libfuzzer_and_afl_give_and_take_in_the_same_folder() {
    let lab = lab("");
    lab.write("our store/main/queue/id:000000,orig:a", "abcdefghi")
        .write("our store/main/crashes/id:000000", "bcdefghij");
    lab.write("our store/main/crashes/README.txt", "cdefghijk").write("our store/notes/todo", "cdefghijk");
    lab.write("long", "defghijkl.")
        .ok("clang-22 -w -I \"$REPO/runtime/include\" -fsanitize=fuzzer target.c -o theirs
        mkdir corpus new; mv long new; ./theirs -merge=1 corpus new; mv corpus our*/");
    assert_eq!(findings(&node(&lab, "one", "")), [("crash", 6)]);
    assert!(lab.files("one/queue").contains(&b"defghijkl.".to_vec()));
    node(&lab, "one", "");
    lab.ok("ls our*/wayfuzz-*/queue/id:000001; grep -r abcdefghi our*/corpus; ./theirs -runs=0 our*/corpus");
    assert_eq!(lab.files("our store/notes").len(), 1);
}

#[test]
fn a_store_counts_each_sanitized_run_of_each_session_once() {
    let lab = lab("");
    lab.ok("wayfuzz-cc -O1 -w -fsanitize=undefined target.c -o checked");
    node(&lab, "one", "-i seeds --sanitized ./checked");
    let both_sessions = node(&lab, "one", "-i c --sanitized ./checked")["sanitized_execs"].clone();
    assert!(both_sessions.as_u64() > Some(2));
    assert_eq!(lab.ok("wayfuzz show 'our store' --json").json()["sanitized_execs"], both_sessions);
}
