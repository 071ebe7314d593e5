//! `valid`, `diff`, reducers of the user's own, and the commands for a domain's author.

use crate::lab::{Lab, findings, largest, list, records};

#[test]
fn valid_counts_only_the_edges_of_valid_runs() {
    let lab = Lab::with_target(
        "-O0 --domains=valid",
        "HARNESS { if (!DSF_ASSUME(size && data[0] & 1)) {
        KEEP(0); return 0; }
        KEEP(1); return 0; }",
    );
    let shown = lab.fuzz("--runs 5000");
    let has_line = |map, line| records(&shown, map).iter().any(|record| record.0 == line);
    assert!(has_line("coverage.edges", 2) && !has_line("valid.edges", 2) && has_line("valid.edges", 3));
    assert!((500..4500).contains(&shown["valid_execs"].as_u64().unwrap()));
    lab.ok("wayfuzz show out").says("% of runs were valid, and reached");
}

#[test]
fn an_input_that_the_harness_rejects_stays_out_of_the_corpus() {
    let lab = Lab::with_target(
        "",
        "HARNESS { if (size && data[0] > 9) { KEEP(data[0] == 77); return -1; } return 0; }",
    );
    lab.write("seed", "M");
    let shown = lab.fuzz("-i seed --runs 5000");
    assert!(lab.files("out/queue").iter().all(|input| input.first().is_none_or(|&byte| byte <= 9)));
    assert!(shown["valid_execs"].as_u64() < shown["execs"].as_u64());
}

const OLD: &str = "#include <stddef.h>
volatile int sink;
int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    if (size > 0 && data[0] == 'p')
        sink = 1;
    if (size > 100000)
        sink = 2;
    if (size > 1 && data[1] == 'q')
        sink = 3;
    return 0;
}
";

/// `change.patch` renames the source and changes lines 5 and 7.
fn patched() -> Lab {
    let lab = Lab::new();
    lab.write("old.c", OLD).ok(
        "git init -q; git add old.c; git -c user.name=t -c user.email=t@t commit -qm old
        mkdir src; git mv old.c 'src/né w.c'; sed -i 's/= 1;/= 10;/; s/= 2;/= 20;/' src/*.c
        git diff HEAD -M > change.patch; wayfuzz-cc -O2 --domains=diff src/*.c -o target",
    );
    lab
}

#[test]
fn diff_lists_the_changed_lines_that_were_reached_and_those_that_were_not() {
    let lab = patched();
    lab.ok("sed 's/$/\\r/' change.patch > crlf.patch; git show HEAD:old.c > old.c; diff -u old.c src/*.c > plain.patch || true");
    for patch in ["change.patch", "crlf.patch", "plain.patch", "- < change.patch"] {
        let shown = lab.fuzz(&format!("--runs 50000 --diff {patch}"));
        let line =
            |line: &serde_json::Value| (line["location"]["line"].as_u64().unwrap(), line["reached"] == true);
        assert_eq!(
            list(&shown["changed_lines"]).iter().map(line).collect::<Vec<_>>(),
            [(5, true), (7, false)]
        );
        lab.ok("wayfuzz show out; rm -r out").says("1 changed line not reached\n  né w.c:7");
    }
}

#[test]
fn diff_counts_only_what_follows_a_change() {
    let lab = patched();
    let lines = |input| {
        let trace =
            lab.write("input", input).ok("wayfuzz trace input --json --diff change.patch -- ./target").json();
        records(&trace, "diff.edges").into_iter().map(|record| record.0).collect::<Vec<_>>()
    };
    assert!(lines("xq").is_empty());
    assert!(lines("pq").contains(&9) && !lines("pq").contains(&3));
}

#[test]
fn a_patch_that_meets_no_code_or_lacks_its_domain_says_so() {
    let lab = patched();
    lab.write("docs.patch", "--- a/README\n+++ b/README\n@@ -1 +1 @@\n-a\n+b\n");
    let run = |patch| lab.exits(2, &format!("wayfuzz run -o out --runs 1 --diff {patch} -- ./target"));
    run("docs.patch").says("meets no instrumented line");
    run("target").says("no unified diff");
    lab.ok("wayfuzz-cc src/*.c -o target");
    run("change.patch").says("WAYPOINTS=cmp,diff");
}

fn with_reducer(body: &str) -> Lab {
    let lab = Lab::new();
    let domain = format!(
        "DSF_REDUCER(mine, aggregate, value) {{ {body} }} DSF_NEW(m, DSF_PER_SITE, mine, 0);
        DSF_ON_INDEX(site, index) {{ DSF_SET(m, site, index); }}"
    );
    lab.domain("own.cpp", &domain);
    lab.source(
        "target.c",
        "char table[1 << 16]; HARNESS { KEEP(table[size < 2 ? 0 : *(uint16_t *)data]); return 0; }",
    );
    lab.ok("wayfuzz-cc -O1 --domains=./own.cpp target.c -o target");
    lab
}

#[test]
fn a_reducer_of_ones_own_guides_the_search_and_survives_a_resume() {
    let lab = with_reducer("return aggregate | 1ull << __builtin_popcountll(value) % 64;");
    for runs in [100_000, 0] {
        let shown = lab.fuzz(&format!("--runs {runs}"));
        assert_eq!(shown["maps"][0]["records"][0]["aggregate"], (1 << 17) - 1, "after {runs} runs");
    }
}

#[test]
fn a_reducer_that_is_not_idempotent_or_depends_on_order_is_refused() {
    let run = "wayfuzz run -o out --runs 1 -- ./target";
    with_reducer("return aggregate + value;")
        .exits(2, run)
        .says("not idempotent: from 0, the value 1 gives 1");
    with_reducer("return value;").exits(2, run).says("depends on order: from 0, 1 then 2 gives 2");
}

#[test]
fn the_starter_works_and_is_listed() {
    let lab = Lab::new();
    lab.ok("wayfuzz new-domain nest; wayfuzz-cc --domains=./nest.cpp \"$REPO/examples/depth/target.c\" -o target");
    lab.exits(2, "wayfuzz new-domain nest").says("choose another name");
    lab.ok("wayfuzz domains -- ./target").says("nest\n  deepest: 2 keys, 64 bits, max");
    lab.ok("wayfuzz domains").says("perf ").says("valid ");
    lab.write("input", "\0").ok("wayfuzz trace input -- ./target").says("3  target.c:6 in parse");
}

#[test]
fn mem_has_the_largest_request_the_sum_and_the_peak() {
    let lab = Lab::with_target(
        "--domains=mem",
        "HARNESS { for (int i = 1; i <= 3; i++) { void *block = malloc(100 * i); KEEP(block); free(block); }
        if (size) KEEP(malloc(5000000000)); return 0; }",
    );
    let trace = lab.trace("");
    let figures =
        ["largest_request", "total_requested", "peak_live"].map(|map| largest(&trace, &format!("mem.{map}")));
    assert_eq!(figures, [300, 600, 300]);
    let shown = lab.fuzz("--runs 100");
    assert_eq!((findings(&shown), largest(&shown, "mem.largest_request")), (vec![("oom", 2)], 5_000_000_000));
}
