//! Crashes, hangs and requests past the limit.

use crate::lab::{Lab, findings, list};

const FAILURES: &str =
    "static int deep(int n) { volatile char pad[64]; pad[0] = n; return n < 0 ? 0 : deep(n + 1) + pad[0]; }
    HARNESS { if (size < 1) return 0; KEEP(0);
    if (data[0] == 'a') abort();
    if (data[0] == 's') *(volatile int *)8 = 1;
    if (data[0] == 'h') for (;;) KEEP(0);
    if (data[0] == 'm') { char *block = malloc(3000000000u); KEEP(block); *block = 1; KEEP(block); }
    if (data[0] == 'r') KEEP(deep(0));
    if (data[0] == 'e') exit(0);
    return 0; }";

#[test]
fn each_failure_is_one_finding_at_its_line_and_the_search_goes_on() {
    let lab = Lab::with_target("-O0", FAILURES);
    let shown = lab.fuzz("--runs 3000 --timeout 100");
    assert_eq!(
        findings(&shown),
        [("crash", 1), ("crash", 3), ("crash", 4), ("crash", 8), ("hang", 5), ("oom", 6)]
    );
    assert_eq!(shown["execs"], 3000);
    for finding in list(&shown["findings"]) {
        assert_eq!(finding["reproducible"], true, "{finding}");
        assert!(lab.path("out").join(finding["input"].as_str().unwrap()).is_file());
        let replay = lab.exits(1, &format!("wayfuzz replay out {}", finding["id"]));
        replay.says(&format!("target.c:{}", finding["location"]["line"])).says("#0");
    }
    lab.exits(1, "wayfuzz show out").says("a request of 3,000,000,000 bytes").says("stack-overflow");
}

#[test]
fn seeds_that_fail_are_findings() {
    let lab = Lab::with_target("-O0", FAILURES);
    lab.write("seeds/one", "a").write("seeds/more/two", "h").write("seeds/empty", "");
    assert_eq!(findings(&lab.fuzz("-i seeds --runs 0 --timeout 100")), [("crash", 3), ("hang", 5)]);
}

#[test]
fn an_id_holds_when_lines_move_and_replay_sees_the_fix() {
    let lab = Lab::new();
    let source = "#include <stdlib.h>\n    int LLVMFuzzerTestOneInput(char *data, size_t size) {\nif (size) abort();\nreturn 0; }";
    lab.write("seed", "a").write("target.c", source).ok("wayfuzz-cc target.c -o target");
    let id = lab.fuzz("-i seed --runs 0")["findings"][0]["id"].clone();
    lab.ok("sed -i 's/^    int/\\n\\n&/' target.c; wayfuzz-cc target.c -o target");
    let again = lab.fuzz("-i seed --runs 0");
    assert_eq!((findings(&again), &again["findings"][0]["id"]), (vec![("crash", 5)], &id));
    lab.ok(&format!(
        "sed -i 's/abort()//' target.c; wayfuzz-cc -w target.c -o target; wayfuzz replay out {id}"
    ))
    .says("did not fail");
}

#[test]
fn asan_sees_a_read_of_one_byte_past_the_input() {
    let lab = Lab::with_target(
        "-fsanitize=address,fuzzer --domains=cmp,mem",
        "HARNESS { if (size == 5 && data[0] == 'x')
        KEEP(data[5]);
        if (size == 2) KEEP(malloc(1ul << 33)); return 0; }",
    );
    let shown = lab.fuzz("--runs 20000");
    assert_eq!(findings(&shown), [("crash", 2), ("oom", 3)]);
    let crash = list(&shown["findings"]).iter().find(|finding| finding["kind"] == "crash").unwrap();
    assert_eq!(crash["summary"], "AddressSanitizer: heap-buffer-overflow");
    lab.exits(1, &format!("wayfuzz replay out {}", crash["id"])).says("READ of size 1");
}

#[test]
fn ubsan_reports_are_findings() {
    let lab = Lab::with_target(
        "-fsanitize=undefined",
        "HARNESS { volatile int most = 2147483647; if (size > 1 && data[1] == 'u')
        KEEP(most + data[1]); return 0; }",
    );
    let shown = lab.fuzz("--runs 50000 --stop-on-finding");
    assert_eq!(findings(&shown), [("crash", 2)]);
    assert!(shown["findings"][0]["summary"].as_str().unwrap().contains("signed integer overflow"));
}

#[test]
fn many_modest_requests_are_an_oom_but_earlier_leaks_are_not() {
    let lab = Lab::with_target(
        "",
        "HARNESS { KEEP(malloc(1 << 20)); if (size == 1 && data[0] == 'm')
        for (int i = 0; i < 100; i++) KEEP(malloc(1 << 20)); return 0; }",
    );
    lab.write("seed", "m");
    assert_eq!(findings(&lab.fuzz("-i seed --runs 2000 --memory-limit 50")), [("oom", 2)]);
}

#[test]
fn once_hangs_are_common_a_slow_run_is_still_not_one() {
    let lab = Lab::with_target(
        "",
        "__attribute__((noinline)) static void spin(void) { for (;;) KEEP(0); }
        HARNESS { if (size && data[0] % 8 == 1) spin();
        if (size > 5 && !memcmp(data, \"crawl\", 5)) { for (int i = 0; i < 60; i++) usleep(1000); abort(); } return 0; }",
    );
    assert_eq!(findings(&lab.fuzz("--runs 600 --timeout 400")), [("crash", 3), ("hang", 1)]);
}

#[test]
fn replay_does_not_call_a_crash_fixed_that_showing_the_output_hides() {
    let lab = Lab::with_target(
        "-include sys/stat.h",
        "HARNESS { struct stat output; fstat(1, &output); if (size == 3 && !S_ISFIFO(output.st_mode)) abort(); return 0; }",
    );
    let shown = lab.fuzz("--runs 1000");
    let id = shown["findings"][0]["id"].as_str().unwrap();
    lab.exits(1, &format!("wayfuzz replay out {id}")).says("one without failed").says("SIGABRT");
}
