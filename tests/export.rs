//! `wayfuzz export`: its files work without wayfuzz, and its test fails before the fix and passes after.

use crate::lab::{Lab, list};
use serde_json::{Value, json};

const STRICT: &str = "-O1 -Wall -Wextra -Werror";

/// A harness whose bug is there unless `FIXED` is defined.
fn harness(bug: &str) -> String {
    format!(
        "#include <stdint.h>\n#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>
        volatile size_t sink; char *volatile block;
        __attribute__((noinline)) void nest(const uint8_t *at, const uint8_t *end) {{
            if (at < end && *at == '[') nest(at + 1, end);
            sink++;
        }}
        int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {{
            for (size_t i = 0; i < size; i++) sink += data[i];
            if (size == 0 || data[0] != '[') return 0;
        #ifndef FIXED
            {bug}
        #endif
            return 0;
        }}"
    )
}

/// Runs a seed, or if that passes, searches it for a bomb. Then it exports the worst to `sent`.
#[track_caller]
fn exported(source: &str, flags: &str, target: &str) -> (Lab, Value) {
    let lab = Lab::new();
    lab.write("target.c", source).write("seeds/a", "[".repeat(100));
    lab.ok(&format!("wayfuzz-cc -O1 {flags} target.c -o target"));
    let mut shown = lab.fuzz_command("-i seeds --runs 0 --timeout 500 --memory-limit 256", target);
    if list(&shown["findings"]).is_empty() {
        lab.exits(1, "wayfuzz grow out seeds/a --seed 1 --runs 2000 --time 300");
        shown = lab.exits(1, "wayfuzz show out --json").json();
    }
    let finding = shown["findings"][0].clone();
    lab.ok(&format!("wayfuzz export out {} sent", finding["id"]));
    (lab, finding)
}

#[track_caller]
fn test_tells_the_fix(lab: &Lab, compiler: &str) {
    let build = format!("{compiler} {STRICT} sent/regression_test.c target.c -o test");
    lab.ok(&build);
    lab.exits(1, "./test").says("FAILED: ");
    lab.ok(&format!("{build} -DFIXED; ./test")).says("passed");
}

#[test]
fn each_kind_of_failure_gets_a_test_that_a_plain_compiler_builds() {
    for (kind, bug) in [
        ("crash", "abort();"),
        ("crash", "_exit(0);"),
        ("hang", "for (;;) sink++;"),
        ("oom", "block = malloc(size << 30); free(block);"),
    ] {
        let (lab, finding) = exported(&harness(bug), "", "./target");
        assert_eq!(finding["kind"], kind);
        test_tells_the_fix(&lab, "gcc");
        lab.ok("cmp sent/input seeds/a; grep -q 'target.c:[0-9]* in LLVMFuzzerTestOneInput' sent/stack.txt");
        lab.ok(&format!("g++ {STRICT} -c sent/regression_test.c; ! grep -rF \"$PWD\" sent"));
    }
}

#[test]
fn a_sanitizers_finding_gets_a_test_that_says_which_it_needs() {
    for bug in ["block = malloc(1); free(block); *block = 1;", "block = malloc(1); block = 0;"] {
        let (lab, _) = exported(&harness(bug), "-fsanitize=address", "./target");
        lab.ok("cat sent/advisory.md").says("cc -O1 -g -fsanitize=address regression_test.c");
        test_tells_the_fix(&lab, "clang-22 -fsanitize=address");
        lab.ok("gcc sent/regression_test.c target.c -o test; ./test")
            .says("warning: without -fsanitize=address");
    }
}

#[test]
fn each_kind_of_bomb_gets_a_script_and_a_test() {
    for (resource, domains, bug) in [
        (
            "time",
            "perf",
            "for (size_t i = 0; i < size && data[i] == '['; i++) for (size_t j = i; j < size; j++) sink++;",
        ),
        (
            "memory",
            "mem",
            "void **last = 0, **next;
            for (size_t i = 0; i < size && data[i] == '['; i++, last = next) *(next = malloc(8 + i)) = last;
            for (; last; last = next) { next = *last; block = (char *)last; free(block); }",
        ),
        ("stack", "perf", "nest(data, data + size);"),
    ] {
        let (lab, finding) = exported(&harness(bug), &format!("--domains={domains}"), "./target");
        assert_eq!(finding["resource"], resource);
        lab.ok(&format!(
            "cmp <(python3 sent/make-input.py 5001) <(wayfuzz expand out {} 5001)",
            finding["id"]
        ));
        lab.ok("cat sent/advisory.md").says("Seconds (instrumented)");
        test_tells_the_fix(&lab, "gcc");
    }
}

#[test]
fn the_script_and_the_test_expand_every_counter_as_wayfuzz_does() {
    let lab = Lab::new();
    lab.ok("cp -r \"$REPO\"/tests/fixtures/format-1/out .");
    let mut file = lab.ok("cat out/findings.json").json();
    let bomb = list(&file["findings"]).iter().position(|finding| finding["kind"] == "superlinear").unwrap();
    let kinds =
        ["decimal", "decimal_next", "decimal_down", "letters", "big_endian16", "little_endian16", "lengthen"];
    let marks = Vec::from_iter((1..).zip(kinds).map(|(at, kind)| json!({"at": at, "kind": kind})));
    let part = |repeated| json!({"bytes": "225c27000aff2a2f", "repeated": repeated, "marks": marks});
    file["findings"][bomb]["pattern"] =
        json!([part(false), part(true), part(false), part(true), part(false)]);
    lab.write("out/findings.json", file.to_string()).ok("wayfuzz export out d230 sent");
    lab.ok("cmp <(python3 sent/make-input.py 200000) <(wayfuzz expand out d230 200000)");
    lab.write(
        "save.c",
        "#include <stdio.h>
        int LLVMFuzzerTestOneInput(const char *data, size_t size) { return !fwrite(data, 1, size, fopen(\"last\", \"w\")); }",
    );
    lab.ok("gcc sent/regression_test.c save.c -o test; ./test || true; cmp last <(wayfuzz expand out d230 $(wc -c < last))");
}

#[test]
fn a_program_with_a_main_is_tested_and_measured_through_its_command() {
    let source = harness("if (size > 50) *block = 1;")
        + "\n#include <stdio.h>
        int main(int argc, char **argv) {
            static uint8_t input[4096];
            return argc + LLVMFuzzerTestOneInput(input, fread(input, 1, sizeof input, fopen(argv[1], \"r\")));
        }";
    let source = source.replace("LLVMFuzzerTestOneInput", "parse");
    let (lab, finding) = exported(&source, "", "./target @@");
    lab.ok(&format!(
        "gcc {STRICT} sent/regression_test.c -o test; gcc target.c -o plain; gcc -DFIXED target.c -o fixed"
    ));
    lab.exits(1, "./test ./plain @@").says("FAILED: Segmentation fault");
    lab.ok("./test ./fixed @@");
    lab.exits(1, "./test ./absent @@").says("could not be started");
    lab.exits(1, "./test false @@").says("before it read the input");
    lab.ok("./test cat").omits("warning");

    let export = format!("wayfuzz export out {} sent --plain", finding["id"]);
    lab.ok(&format!("{export} './plain @@'; cat sent/advisory.md"))
        .says("| input | 100 | ")
        .says("(SIGSEGV)");
    lab.ok(&format!("{export} './fixed @@'; cat sent/advisory.md")).says("This build does not crash.");
    lab.exits(2, &format!("{export} './target @@'")).says("was built with wayfuzz");
    lab.exits(2, &format!("{export} ./absent")).says("cannot run \"./absent\"");
    lab.exits(2, &format!("{export} \"'open\"")).says("is no command");
}

#[test]
fn the_test_of_a_program_sets_the_options_that_its_sanitizer_needs() {
    let source = "#include <unistd.h>
        int *volatile kept;
        __attribute__((noinline)) void keep(void) { int local = 1; kept = &local; }
        int main(void) { char letter; if (read(0, &letter, 1) == 1) { keep(); return *kept; } }";
    let (lab, finding) = exported(source, "-w -fsanitize=address", "./target");
    assert_eq!(finding["error"], "stack-use-after-return");
    lab.ok("gcc sent/regression_test.c -o test; clang-22 -w -fsanitize=address target.c -o plain");
    lab.exits(1, "ASAN_OPTIONS=detect_stack_use_after_return=0 ./test ./plain").says("FAILED: Aborted");
}

#[test]
fn an_advisory_that_was_edited_is_not_replaced() {
    let (lab, finding) = exported(&harness("abort();"), "", "./target");
    let export = format!("wayfuzz export out {} sent", finding["id"]);
    lab.ok(&format!("{export}; sed -i '1a Affects 1.2.' sent/advisory.md"));
    lab.exits(2, &export).says("give another folder");
    lab.ok("grep -q Affects sent/advisory.md");
    lab.exits(2, &format!("{export}/input")).says("give a folder that you may write to");
}

#[test]
fn shrinking_a_pattern_keeps_the_costlier_one() {
    let bug = "size_t weight = size > 3 && !memcmp(data, \"[key\", 4) ? 8 : 1;
        for (size_t i = 0; i < size; i++)
            for (size_t j = 0; j < weight * i; j++) sink++;";
    let lab = Lab::new();
    lab.write("target.c", harness(bug)).write("seeds/a", format!("[key{}", "a".repeat(300)));
    lab.ok("wayfuzz-cc -O1 --domains=perf target.c -o target");
    lab.fuzz("-i seeds --runs 0");
    lab.exits(1, "wayfuzz grow out seeds/a --seed 1 --runs 3000 --time 300").says("\n  costliest \"[key");
    let shown = lab.exits(1, "wayfuzz show out --json").json();
    let id = &shown["findings"][0]["id"];
    lab.ok(&format!("wayfuzz min out {id}; wayfuzz export out {id} sent"));
    assert!(lab.ok(&format!("wayfuzz expand out {id} 50 --costliest")).out.starts_with("[key"));
    assert!(lab.ok("python3 sent/make-input.py 50 --costliest").out.starts_with("[key"));
    assert!(!lab.ok("python3 sent/make-input.py 50").out.starts_with("[key"));
}
