//! The campaign folder, resuming, and what `run` prints.

use crate::lab::{Lab, findings, largest, records};

const LOOP: &str = "HARNESS { for (size_t i = 0; i < size; i++) if (data[i] == 'x') KEEP(i); return 0; }";

#[test]
fn the_folder_has_every_documented_part() {
    let lab = Lab::with_target("", LOOP);
    lab.fuzz("--runs 1000");
    let parts = "bombs campaign.json crashes findings.json fuzzer_setup fuzzer_stats hangs ooms plot_data progress.jsonl queue records.json stats.json";
    assert_eq!(lab.ok("echo $(ls -A out)").out.trim(), parts);
    let stats = lab.ok("cat out/stats.json").json();
    assert!(stats["execs"] == 1000 && stats["elapsed_s"].is_f64() && stats["domains"]["cmp"].is_object());
    assert_eq!(lab.ok("cat out/campaign.json").json()["format"], 2);
    lab.ok("cat out/fuzzer_stats").says("execs_done        : 1000");
}

#[test]
fn a_moved_campaign_resumes_with_its_records_and_options() {
    let lab = Lab::with_target("--domains=perf", LOOP);
    let before = lab.fuzz("--runs 50000 --max-len 40");
    assert_eq!(largest(&before, "perf.times_taken"), 40);
    lab.ok("mv out moved; wayfuzz run -o moved --runs 50000 --time 300 -- ./target").says("resuming");
    let after = lab.ok("wayfuzz show moved --json").json();
    assert_eq!(after["execs"], 100_000);
    assert_eq!(records(&after, "perf.times_taken"), records(&before, "perf.times_taken"));
}

#[test]
fn a_kept_input_that_crashes_after_a_rebuild_is_a_finding() {
    let lab = Lab::with_target("", LOOP);
    lab.fuzz("--runs 20000");
    lab.ok("sed -i 's/KEEP(i)/abort()/' target.c; wayfuzz-cc target.c -o target");
    assert_eq!(findings(&lab.fuzz("--runs 0")), [("crash", 1)]);
}

#[test]
fn sigterm_saves_the_campaign_and_a_second_fuzzer_is_refused() {
    let lab = Lab::with_target("", LOOP);
    let script = "wayfuzz run -o out --time 300 -- ./target & first=$!
        until [ -e out/stats.json ]; do sleep 0.1; done
        wayfuzz run -o out --runs 1 -- ./target || echo second $?
        kill $first; wait $first";
    lab.ok(script).says("another wayfuzz is running").says("second 2");
    assert!(!lab.files("out/queue").is_empty());
}

#[test]
fn run_names_its_domains_and_how_to_get_the_others() {
    let lab = Lab::with_target("", LOOP);
    let log = lab.ok("wayfuzz run -o out --runs 100 -- ./target");
    log.says("domains: coverage, cmp").says("WAYPOINTS=cmp,perf,mem wayfuzz-cc").omits("\x1b");
    lab.ok("wayfuzz-cc --domains=perf,mem target.c -o target; wayfuzz run -o new --runs 100 --domains mem -- ./target")
        .omits("perf")
        .omits("rebuild");
}

#[test]
fn a_terminal_gets_a_table_that_is_redrawn() {
    let lab = Lab::with_target("", LOOP);
    let command = "wayfuzz run -o out --time 300 -- ./target & until [ -e out/stats.json ]; do sleep 0.1; done; kill $!; wait";
    lab.write("session", command)
        .ok("TERM=xterm script -qec 'bash session' /dev/null")
        .says("\x1b[2K")
        .says("waypoints      time");
}

#[test]
fn names_from_the_target_stay_text_in_the_terminal() {
    let lab = Lab::new();
    lab.source("a\x1b[31m.c", "HARNESS { abort(); }").ok("wayfuzz-cc a*.c -o target");
    let run = lab.exits(1, "wayfuzz run -o 'o; ut' --runs 1 -- ./target || wayfuzz show 'o; ut'");
    run.omits("\x1b").says("wayfuzz replay 'o; ut' ");
}
