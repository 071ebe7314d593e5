//! What `run` says as it ends, and what decides its exit code.

use crate::lab::{Lab, Run, findings, list};

const WARNING: &str = "warning: this run may have missed bugs:";
/// A function with many edges, which mutation soon reaches.
const PARSE: &str = "#define CASE(n) case n: KEEP(n); __asm__ volatile(\"# \" #n); break;
    __attribute__((noinline)) void parse(const uint8_t *data, size_t size) {
        for (size_t i = 0; i < size; i++) switch (data[i] % 32) {
            CASE(0) CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9) CASE(10) CASE(11)
            CASE(12) CASE(13) CASE(14) CASE(15) CASE(16) CASE(17) CASE(18) CASE(19) CASE(20) CASE(21) CASE(22)
        }
    }\n";

/// A lab whose harness has some statements, and then calls `parse`.
fn parser(statements: &str) -> Lab {
    Lab::with_target("", &format!("{PARSE} HARNESS {{ {statements} parse(data, size); return 0; }}"))
}

/// Starts a new campaign, and checks its exit code.
#[track_caller]
fn run(lab: &Lab, code: i32, options: &str) -> Run {
    lab.exits(code, &format!("rm -rf out; wayfuzz run -o out --seed 1 {options} -- ./target"))
}

/// Checks that the closing warning has some words.
#[track_caller]
fn warns(run: &Run, words: &[&str]) {
    let (_, warning) = run.says(WARNING).all.split_once(WARNING).unwrap();
    assert!(words.iter().all(|word| warning.contains(word)), "not all of {words:?} in:\n{warning}");
}

#[test]
fn a_healthy_run_has_no_warning_with_or_without_findings() {
    let lab = parser("if (size == 9 && !memcmp(data, \"very evil\", 9)) abort();");
    lab.write("seeds/a", "abc").write("seeds/b", "def").write("seeds/.git/HEAD", "main");
    run(&lab, 0, "-i seeds --runs 1000 --max-len 8").omits("warning");
    run(&lab, 0, "-i seeds --runs 1000 --max-len 8 --no-coverage").omits(WARNING);
    run(&lab, 0, "-i seeds --runs 0").omits(WARNING);
    lab.write("seeds/c", "very evil");
    run(&lab, 1, "-i seeds --runs 200").omits(WARNING);
}

#[test]
fn seeds_that_were_left_out_or_cut_are_named_at_the_end() {
    let lab = parser("if (size == 1 && *data == '!') abort();");
    lab.write("seeds/long", [b'a'; 5000])
        .ok("mkdir empty; ln -s absent seeds/broken; ln -s /proc/self/mem seeds/unreadable");
    warns(
        &run(&lab, 0, "-i seeds -i empty --max-len 4096 --runs 0"),
        &["2 seeds could not be read", "no seeds in empty", "1 seed had to be cut", "--max-len 5000"],
    );
    let later = lab.ok("wayfuzz report out --html page --sarif log; cat page log; wayfuzz show out");
    assert_eq!(later.out.matches("1 seed had to be cut").count(), 3);
    lab.write("early/a", "!").write("early/b", "bb").write("early/c", "ccc");
    warns(
        &run(&lab, 1, "-i early --stop-on-finding"),
        &["2 seeds did not run, since the search was stopped"],
    );
}

#[test]
fn a_seed_that_crashes_is_named_with_its_finding() {
    let lab = parser("if (size >= 4 && !memcmp(data, \"BOOM\", 4)) abort();");
    lab.write("mix/good", "fine").write("mix/an evil one", "BOOM-1").write("only/evil", "BOOM-1");
    run(&lab, 1, "-i mix --runs 0")
        .says("SIGABRT  target.c:8 in LLVMFuzzerTestOneInput  [low], in the seed 'mix/an evil one'\n");
    let again = lab.exits(1, "wayfuzz run -o out -i only --runs 0 -- ./target");
    again.says("[low], in the seed only/evil\n");
    run(&lab, 1, "-i only --runs 0").omits("never written");
    warns(run(&lab, 1, "-i only --runs 10").says("in the seed only/evil"), &["1 of 1 seed crashed"]);
    run(&lab, 1, "-i mix/good --runs 100000 --stop-on-finding").says("found ").omits("in the seed");
}

#[test]
fn runs_that_nearly_all_fail_hang_or_are_rejected_are_counted() {
    warns(&run(&parser("if (size) abort();"), 1, "--runs 30"), &["of 30 runs failed", "fix the findings"]);
    let hanging = parser("while (size != 99) pause();");
    warns(&run(&hanging, 1, "--runs 4 --timeout 20"), &["4 of 4 runs timed out", "raise --timeout"]);
    let rejecting = parser("if (size != 9999) return -1;");
    warns(&run(&rejecting, 0, "--runs 200"), &["rejected 200 of 200 runs", "valid seeds"]);
}

#[test]
fn a_handful_of_edges_is_explained() {
    let shallow = parser("if (size % 2) return 0; KEEP(size); if (!getenv(\"NO_SUCH_SETTING\")) return 0;");
    warns(&run(&shallow, 0, "--runs 200"), &["only ", " edges were reached", "wayfuzz trace"]);

    let lab = Lab::new();
    lab.source("library.c", PARSE)
        .source("target.c", "void parse(const uint8_t *, size_t); HARNESS { parse(data, size); return 0; }")
        .ok("clang-22 -I \"$REPO/runtime/include\" -c library.c; wayfuzz-cc target.c library.o -o target");
    warns(&run(&lab, 0, "--runs 200"), &["instrumented edge", "compile that with wayfuzz-cc too"]);

    let main = "int main(int argc, char **argv) { uint8_t data[99];
        if (argc > 1) parse(data, fread(data, 1, 99, fopen(argv[1], \"r\"))); }";
    let lab = Lab::with_target("", &[PARSE, main].concat());
    warns(&run(&lab, 0, "--runs 200"), &["every input took the same", "@@"]);
    lab.ok("wayfuzz run -o with-file --seed 1 --runs 200 -- ./target @@").omits(WARNING);
}

#[test]
fn a_search_that_is_off_is_named() {
    let source = "size_t LLVMFuzzerMutate(uint8_t *, size_t, size_t);
        size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
            return LLVMFuzzerMutate(data, size, room); }
        HARNESS { parse(data, size); return 0; }
        int unused(int number) {
            return 7 / number; }";
    let lab = Lab::new();
    lab.source("target.c", &[PARSE, source].concat())
        .ok("WAYPOINTS=cmp,perf,near,diff wayfuzz-cc -O1 -g target.c -o target");
    warns(&run(&lab, 0, "--runs 200"), &["growth", "custom mutator", "near has nothing", "diff has nothing"]);
    run(&lab, 0, "--runs 200 --domains cmp").omits(WARNING);
    lab.write("patch", "--- a/target.c\n+++ b/target.c\n@@ -13 +13 @@\n-old\n+new\n");
    warns(&run(&lab, 0, "--runs 200 --domains cmp --diff patch"), &["add diff to --domains"]);
    warns(&run(&lab, 0, "--runs 200 --domains diff --diff patch"), &["a line that the patch changes"]);
}

/// The id of the first finding in `out`.
fn first_id(lab: &Lab) -> String {
    list(&lab.sh("wayfuzz show out --json").json()["findings"])[0]["id"].as_str().unwrap().to_owned()
}

#[test]
fn an_accepted_finding_neither_stops_a_run_nor_sets_its_exit_code() {
    let lab = parser(
        "if (size == 3 && !memcmp(data, \"old\", 3)) abort();
        if (size == 9 && !memcmp(data, \"brand new\", 9)) __builtin_trap();",
    );
    lab.write("old/a", "old").write("old/b", "passes").write("new/a", "brand new").write("new/b", [b'a'; 20]);
    run(&lab, 1, "-i old --runs 0");
    let id = first_id(&lab);
    lab.write("known", format!("\u{feff}# ours\r\n{}  reported\r\n", id[..4].to_uppercase()));

    let options = "-i old --accept known --stop-on-finding --runs 300 --max-len 8";
    let fresh = run(&lab, 0, options);
    fresh
        .says("old/a (accepted)")
        .says("300 runs")
        .says(&format!("0 findings\n\nand 1 accepted finding\n  {id}"));
    lab.ok(&format!("wayfuzz run -o out --seed 1 {options} -- ./target")).says("600 runs");
    lab.ok("wayfuzz check out --accept known");
    lab.exits(1, "wayfuzz run -o out --runs 0 -- ./target");

    run(&lab, 1, "-i old -i new --accept known --stop-on-finding").says("1 seed did not run");
    assert_eq!(findings(&lab.sh("wayfuzz show out --json").json()), [("crash", 8), ("crash", 9)]);
}

#[test]
fn an_accepted_bomb_does_not_stop_a_run() {
    let lab = Lab::new();
    lab.source(
        "target.c",
        "HARNESS { for (size_t i = 0; i < size; i++) for (size_t j = 0; j < i; j++) KEEP(j); return 0; }",
    )
    .ok("WAYPOINTS=perf wayfuzz-cc -O1 -g target.c -o target");
    let options = "--runs 300000 --max-len 16 --stop-on-finding";
    run(&lab, 1, options).says("superlinear").omits("300,000 runs");
    lab.write("known", first_id(&lab));
    run(&lab, 0, &format!("{options} --accept known")).says("(accepted)").says("300,000 runs");
}

#[test]
fn a_bad_accept_file_is_refused_before_anything_is_written() {
    let lab = parser("");
    lab.write("known", "3f2a\nzlib is fine\n");
    run(&lab, 2, "--runs 1 --accept known").says("line 2 starts with \"zlib\"");
    run(&lab, 2, "--runs 1 --accept absent").says("cannot read the accepted findings in \"absent\"");
    assert!(!lab.path("out").exists());
}
