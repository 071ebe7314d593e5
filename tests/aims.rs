//! Aiming at lines.

use crate::lab::{Lab, findings, list, records};
use serde_json::{Value, json};

/// Line 3 is behind a table of pointers in another file, and line 5 behind a test that no input passes.
fn lab(flags: &str) -> Lab {
    let lab = Lab::new();
    // With no prelude, since `show` quotes its lines.
    lab.write(
        "lib/parse.c",
        "static void plain(const uint8_t *data, size_t size) { KEEP(size + *data); }
        static void deep(const uint8_t *data, size_t size) { if (size > 4 && !memcmp(data + 1, \"key\", 3))
            abort();
            if (size == 3 && data[1] * data[1] == 7 + 8 * data[2])
                KEEP(5);
        }

        void never_called(void) { KEEP(7); }
        void (*const handlers[])(const uint8_t *, size_t) = {plain, deep};",
    );
    lab.source("prelude.h", "").source("parse.c", "void other(void) { KEEP(1); }").source(
        "target.c",
        "extern void (*const handlers[])(const uint8_t *, size_t); void other(void);
        HARNESS { other(); if (size) handlers[data[0] == 'd'](data, size); return 0; }",
    );
    lab.ok(&format!(
        "wayfuzz-cc {flags} --domains=cmp,near -include prelude.h target.c parse.c lib/parse.c -o target"
    ));
    lab
}

fn aims(shown: &Value) -> Vec<(&str, bool)> {
    list(&shown["aims"]).iter().map(|aim| (aim["aim"].as_str().unwrap(), aim["reached_s"].is_f64())).collect()
}

#[test]
fn show_says_when_each_aim_was_reached_or_what_blocks_it() {
    let lab = lab("-O0");
    let options = "--runs 5000 --aim lib/parse.c:3 --aim lib/parse.c:5 --aim never_called --aim plain";
    let shown = lab.fuzz(options);
    assert_eq!(
        aims(&shown),
        [("parse.c:3", true), ("parse.c:5", false), ("never_called", false), ("plain", true)]
    );
    let text = lab.exits(1, "wayfuzz show out");
    text.says("aim parse.c:3: reached after")
        .says("parse.c:4 in deep, 1 branch away")
        .says("blocked by  if (size == 3 &&");
    text.says("aim never_called: not reached, and no path leads to it");
    assert_eq!(lab.fuzz(options)["aims"][3]["reached_s"], shown["aims"][3]["reached_s"]);
    let distance = |input: &str| {
        let trace =
            lab.write("input", input).ok("wayfuzz trace input --json --aim lib/parse.c:5 -- ./target");
        records(&trace.json(), "near.distance")[0].1
    };
    assert!(distance("") > distance("x") && distance("x") > distance("d") && distance("d") > distance("dxx"));
}

#[test]
fn an_aim_that_cannot_be_placed_gets_a_sentence() {
    let lab = lab("-O2");
    let refuses = |options: &str| lab.exits(2, &format!("wayfuzz run -o out --runs 1 {options} -- ./target"));
    refuses("--aim parse.c:1").says("ambiguous").says("lib/parse.c");
    refuses("--aim lib/parse.c:7").says("has no code").says("or 8");
    refuses("--aim absent.c:1").says("no code from a file");
    refuses("--aim absent").says("no code of a function absent");
    refuses("--aim parse.c").says("give FILE:LINE");
    refuses("--aim-from target.c").says("names no line");
    refuses("--aim plain --domains cmp").says("add it to --domains");
    lab.ok("wayfuzz-cc -include prelude.h target.c parse.c lib/parse.c -o target");
    refuses("--aim plain").says("WAYPOINTS=cmp,near");
    assert!(!lab.path("out").exists());
}

#[test]
fn a_stack_sarif_and_a_patch_give_aims() {
    let lab = lab("-O1");
    lab.write("crash", "dkey.").ok(
        "wayfuzz-cc -O1 -fsanitize=address -include prelude.h target.c parse.c lib/parse.c -o sanitized
        ASAN_OPTIONS=handle_abort=1 ./sanitized crash 2>stack || true; sed -i \"s,$PWD,/else where,; s/$/\\r/\" stack",
    );
    let shown = lab.fuzz("--runs 5000 --aim-from stack");
    assert_eq!(
        (aims(&shown), findings(&shown)),
        (vec![("parse.c:3", true), ("target.c:2", true)], vec![("crash", 3)])
    );
    lab.ok("wayfuzz report out --sarif found.sarif; rm -r out");
    assert_eq!(aims(&lab.fuzz("--runs 1 --aim-from found.sarif")), [("parse.c:3", false)]);
    lab.write("patch", "--- a/lib/parse.c\n+++ b/lib/parse.c\n@@ -2,0 +3,1 @@\n+abort();\n").ok("rm -r out");
    assert_eq!(aims(&lab.fuzz("--runs 5000 --diff patch --no-coverage")), [("parse.c:3", true)]);
}

/// SARIF with a result for each of some regions of a file.
fn sarif(file: &str, regions: &[Value]) -> String {
    let result = |region| json!({"locations": [{"physicalLocation": {"artifactLocation": {"uri": file}, "region": region}}]});
    json!({"runs": [{"results": Vec::from_iter(regions.iter().map(result))}]}).to_string()
}

#[test]
fn each_line_of_a_results_region_is_an_aim() {
    let lab = lab("-O0");
    let names = |regions: &[Value]| {
        let shown = lab.write("log", sarif("lib/parse.c", regions)).fuzz("--runs 1 --aim-from log");
        Vec::from_iter(aims(&shown).iter().map(|aim| aim.0)).join(" ")
    };
    assert_eq!(names(&[json!({"startLine": 7, "endLine": 8})]), "parse.c:8");
    let overlapping = [json!({"startLine": 4, "endLine": 5}), json!({"startLine": 3, "endLine": 4})];
    assert_eq!(names(&overlapping), "parse.c:4 parse.c:5 parse.c:3");
    assert_eq!(names(&[json!({"startLine": 3, "endLine": 5, "endColumn": 1})]), "parse.c:3 parse.c:4");
    lab.write("log", sarif("lib/parse.c", &[json!({"startLine": 20, "endLine": 30})]));
    lab.exits(2, "wayfuzz run -o out --runs 1 --aim-from log -- ./target")
        .says("lib/parse.c:20-30 has no code");
}

#[test]
fn regions_with_too_many_lines_give_their_first() {
    let lab = Lab::with_target(
        "--domains=near",
        &format!("HARNESS {{\n{} return 0; }}", "KEEP(data);\n".repeat(5000)),
    );
    lab.write("log", sarif("target.c", &[json!({"startLine": 3, "endLine": 5000})]));
    lab.ok("wayfuzz run -o out --runs 1 --aim-from log -- ./target")
        .says("span too many lines")
        .says("aiming at 1 place");
}

#[test]
fn an_aim_that_only_a_crash_reaches_has_its_input() {
    let lab = lab("-O0");
    lab.write("crash", "dkey.");
    // The second session knows the finding already.
    for options in ["", "", "--no-coverage"] {
        let shown = lab.fuzz(&format!("-i crash --runs 0 --aim lib/parse.c:3 {options}"));
        let input = format!("out/{}", shown["aims"][0]["input"].as_str().unwrap());
        lab.ok(&format!("cmp crash {input}; wayfuzz show out || rm -rf out/aims"))
            .says(&format!("input       {input}"));
    }
}

#[test]
fn aiming_reaches_in_so_many_runs_what_the_default_does_not() {
    let room = |number: usize| {
        let steps: String = (1..=8)
            .map(|at| format!("if (mixed(data[{at}]) == {}) {{ KEEP({at}); ", (number + 7 * at) % 64))
            .collect();
        format!(
            "if (data[0] == {number}) {{ {steps}\n{} {}\n",
            if number == 0 { "abort();" } else { "KEEP(9);" },
            "}".repeat(9)
        )
    };
    let source = format!(
        "static int mixed(uint8_t byte) {{ return byte * 77 >> 2 & 63; }} HARNESS {{ if (size < 9) return 0;\n{} return 0; }}",
        (0..200).map(room).collect::<String>()
    );
    let lab = Lab::with_target("--domains=near", &source);
    lab.write("seed", "abcdefghi");
    assert_eq!(findings(&lab.fuzz("-i seed --runs 200000")), []);
    lab.ok("rm -r out");
    assert_eq!(findings(&lab.fuzz("-i seed --runs 200000 --aim target.c:3")), [("crash", 3)]);
}

#[test]
fn a_keyword_that_only_a_name_ties_to_the_aim_is_tried() {
    let words: Vec<_> =
        (0..30000u64).map(|number| format!("w{:x}", number * 2654435761 % (1 << 32))).collect();
    let lab = Lab::new();
    // With no prelude, since the lines near the aim are read.
    lab.source("prelude.h", "").write(
        "target.c",
        format!(
            "const char *const volatile words[] = {{\"{}\"}};{}
            static uint64_t hash(const void *text, size_t size) {{ uint64_t sum = 0;
                for (size_t i = 0; i < size; i++) sum = (sum ^ sum >> 29 ^ ((const uint8_t *)text)[i]) * 0x9e3779b97f4a7c15; return sum; }}
            HARNESS {{ enum {{ OP_{word} = 1234 }}; const char *word = words[OP_{word}];
                if (hash(data, size) == hash(word, strlen(word)))
                    abort();
                return 0; }}",
            words.join("\", \""),
            "\n".repeat(14),
            word = words[1234].to_uppercase()
        ),
    );
    lab.ok("wayfuzz-cc -O1 --domains=near -include prelude.h target.c -o target");
    assert_eq!(findings(&lab.fuzz("--runs 100000 --aim target.c:20")), [("crash", 20)]);
    lab.ok("rm -r out target.c");
    assert_eq!(findings(&lab.fuzz("--runs 100000 --aim target.c:20")), []);
}

#[test]
fn an_operator_is_not_taken_for_a_longer_one_and_many_aims_are_summed_up() {
    let lab = Lab::new();
    let source = format!(
        "struct Number {{ int value; }}; static void operator<<(Number a, int) {{ KEEP(a.value); }}
        void operator<(Number a, int) {{ KEEP(a.value); }}
        HARNESS {{ Number{{int(size)}} << 1;\n{} return 0; }}",
        "KEEP(data);\n".repeat(40)
    );
    lab.source("target.cpp", &source).ok("wayfuzz-c++ -O0 --domains=near target.cpp -o target");
    assert_eq!(
        aims(&lab.fuzz("--runs 1 --aim 'operator<' --aim 'operator<<'")),
        [("operator<", false), ("operator<<", true)]
    );
    lab.fuzz("--runs 1 $(seq -f --aim=target.cpp:%g 43)");
    lab.ok("wayfuzz show out").says("42 of 43 aims reached").says("aim target.cpp:2: not reached");
    lab.ok("test \"$(wayfuzz show out --all | grep -c '^aim ')\" = 43");
}
