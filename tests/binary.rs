//! `--binary`: programs that have no instrumentation.

use crate::lab::{Lab, findings, largest, list};
use serde_json::Value;

const READS: &str = "static unsigned char in[1 << 20]; static long size;\n#define MAIN int main(void) { size = read(0, in, sizeof in);\n";
const GATES: &str = "MAIN if (size < 20 || memcmp(in, \"MAGIC-NUMBER\", 12 + (size > 99999))) return 1;
    if (*(volatile uint32_t *)(in + 12) + 5 != 0x31415926 + (uint32_t)size * (size > 99999)) return 2;
    *(volatile int *)8 = 0; }";

/// A lab whose `target` is built by a plain compiler. The source's first line is line 3.
fn plain(flags: &str, source: &str) -> Lab {
    let lab = Lab::new();
    lab.source("target.c", &[READS, source].concat());
    lab.ok(&format!("cc -O1 -I\"$REPO/runtime/include\" target.c -o target {flags}"));
    lab
}

fn first(shown: &Value) -> &Value {
    list(&shown["findings"]).first().unwrap_or_else(|| panic!("no finding in {shown}"))
}

fn function(shown: &Value) -> &str {
    first(shown)["location"]["function"].as_str().unwrap()
}

#[test]
fn a_stripped_program_is_refused_with_a_hint_and_then_fuzzed_through_every_command() {
    let lab = plain("-s", GATES);
    lab.exits(2, "wayfuzz run -o out --runs 1 -- ./target").says("--binary");
    lab.write("seed", "abcdefghijklmnopqrstuvwxyz");
    let shown = lab.fuzz("--binary -i seed --runs 20000 --stop-on-finding --sync store");
    assert!(function(&shown).starts_with("target+0x") && first(&shown)["reproducible"] == true, "{shown}");
    let id = first(&shown)["id"].as_str().unwrap();
    lab.exits(1, &format!("wayfuzz replay out {id}")).says("SIGSEGV");
    lab.exits(1, &format!("wayfuzz replay store {id} -- ./target")).says("SIGSEGV");
    lab.sh(&format!("wayfuzz min out {id}")).says("20 bytes");
    lab.ok(&format!("wayfuzz explain out {id}")).says("MAGIC-NUMBER");
    lab.ok(&format!("wayfuzz export out {id} report --plain ./target; cc report/regression_test.c -o test"));
    lab.exits(1, "./test ./target");
    lab.exits(1, "wayfuzz run -o second --binary --runs 100 --sync store -- ./target").says(id);
    lab.exits(1, "wayfuzz check out -- ./target");
    lab.ok("sed 's/[*](volatile int [*])8 = 0/return 0/' target.c | cc -O1 -I\"$REPO/runtime/include\" -s -xc - -o fixed");
    lab.ok("wayfuzz check out -- ./fixed").says("fixed");
    lab.exits(2, "wayfuzz cover out").says("wayfuzz-cc");
}

#[test]
fn probes_disturb_neither_data_in_code_nor_signals_nor_threads() {
    let lab = Lab::new();
    lab.write("seed", "axxbz");
    for flags in ["", "-no-pie", "-fno-asynchronous-unwind-tables"] {
        lab.ok(&format!(
            "rm -rf out; cc -O2 -s {flags} \"$REPO/tests/fixtures/awkward_code.c\" -o target; ./target < seed"
        ));
        let shown = lab.fuzz("--binary -i seed --runs 200");
        assert_eq!(findings(&shown), [], "{flags}");
        let traced = lab.ok("wayfuzz trace seed --binary --json -- ./target").json();
        assert!(crate::lab::records(&traced, "coverage.edges").len() > 10, "{traced}");
    }
}

#[test]
fn a_program_of_debians_gives_the_same_output_and_exit_code_in_every_kind_of_run() {
    let lab = Lab::new();
    lab.ok("cc -shared -fPIC \"$REPO/bench/targets/record_runs.c\" -o r.so; seq 100 | gzip > seed
        exec 9< r.so; export LD_PRELOAD=/proc/$$/fd/9 RECORDED_PROGRAM=$(realpath $(which gzip))
        RUN_RECORDS=probed wayfuzz run -o out --binary --seed 1 --runs 150 -i seed -- gzip -d");
    let records = std::fs::read(lab.path("probed")).unwrap();
    let (mut rest, mut codes) = (&records[..], std::collections::BTreeSet::new());
    while let Some(end) = rest.windows(17).position(|it| it == b"\n<<end of a run>>") {
        let line = rest[end + 17..].split(|&byte| byte == b'\n').next().unwrap();
        let (code, size) = str::from_utf8(line).unwrap().split_once(' ').unwrap();
        let (input, later) = rest[end + 18 + line.len()..].split_at(size.parse().unwrap());
        lab.write("input", input).exits(code.parse().unwrap(), "gzip -d < input > output");
        assert_eq!(std::fs::read(lab.path("output")).unwrap(), rest[..end]);
        codes.insert(code);
        rest = later;
    }
    assert!(codes.len() > 1, "{codes:?}");
}

#[test]
fn a_module_gets_probes_and_the_libraries_that_have_none_are_named() {
    let lab = Lab::new();
    lab.source("parse.c", "void parse(const char *text) { if (!strcmp(text, \"open sesame\")) abort(); }");
    lab.source("target.c", &[READS, "void parse(void *); MAIN parse(in); }"].concat());
    lab.ok("I=\"-I$REPO/runtime/include\"; cc \"$I\" -O1 -s -shared -fPIC parse.c -o libparse.so.1
        cc \"$I\" -s target.c -L. -l:libparse.so.1 -Wl,-rpath,'$ORIGIN' -o target");
    lab.sh("wayfuzz run -o other --binary --runs 1 -- ./target").says("add --module libparse.so.1");
    lab.exits(2, "wayfuzz run -o other --binary --module libnone -- ./target").says("one of libparse.so.1");
    lab.exits(2, "wayfuzz run -o other --binary --module libc.so.6 -- ./target").says("drop that --module");
    let shown = lab.fuzz("--binary --module libparse --runs 5000 --stop-on-finding");
    assert!(function(&shown).starts_with("parse (libparse.so.1+0x"), "{shown}");
}

#[test]
fn places_are_lines_if_there_is_a_file_of_debug_information() {
    let lab = plain("-g", "MAIN if (in[0] == 'x')\nabort(); }");
    lab.ok("objcopy --only-keep-debug --compress-debug-sections target target.debug; strip target
        objcopy --add-gnu-debuglink=target.debug target; printf x > seed");
    assert_eq!(findings(&lab.fuzz("--binary -i seed --runs 0")), [("crash", 4)]);
}

#[test]
fn mem_climbs_to_the_memory_limit() {
    let lab = plain("-s", "MAIN KEEP(malloc((size_t)in[0] * in[1] * in[2] * 100)); }");
    lab.write("seed", "\x01\x01\x01");
    let shown = lab.fuzz("--binary --domains mem -i seed --runs 20000 --stop-on-finding");
    assert!(first(&shown)["kind"] == "oom" && largest(&shown, "mem.largest_request") > 1 << 28, "{shown}");
}

#[test]
fn a_hang_in_a_stripped_program_is_one_finding_at_its_function() {
    let lab = plain("-s", "__attribute__((noinline)) void spin(void) { for (volatile int i = 0; in[0]; i++) if (i & 1) i += 3; }
        MAIN spin(); }");
    lab.ok("mkdir seeds; echo a > seeds/a; echo b > seeds/b");
    let shown = lab.fuzz("--binary -i seeds --runs 0 --timeout 100");
    assert!(findings(&shown) == [("hang", 0)] && function(&shown).starts_with("target+0x"), "{shown}");
}

#[test]
fn a_bomb_is_proven_by_processor_time() {
    let lab = plain(
        "-s",
        "MAIN for (long i = 0; i < size; i++) for (long j = 0; j < i && in[i] == '['; j++) KEEP(j); }",
    );
    lab.write("seed", "[".repeat(64));
    let shown = lab.fuzz("--binary --domains perf -i seed --stop-on-finding");
    assert_eq!(first(&shown)["kind"], "superlinear", "{shown}");
    lab.exits(1, "wayfuzz show out").says("by processor time");
}

#[test]
fn a_script_and_a_static_program_are_fuzzed_blindly_and_that_is_said() {
    let lab = plain(
        "-static",
        "MAIN if (size > 3 && memcmp(in, \"keep\", 4) == 0 && in[size - 1] > 127) abort(); }",
    );
    lab.ok("printf '#!/bin/sh\\n./target\\nexit $?\\n' > script; chmod +x script; printf keep-it > seed");
    for (target, reason) in [("target", "statically"), ("script", "a script")] {
        let command = format!(
            "rm -rf out; wayfuzz run -o out --binary --domains= -i seed --seed 1 --runs 3000 --stop-on-finding -- ./{target}"
        );
        lab.exits(1, &command).says(reason).says("mutated blindly").says("SIGABRT");
    }
    lab.ok("cp target foreign; printf '\\267' | dd of=foreign bs=1 seek=18 conv=notrunc");
    lab.ok("wayfuzz run -o emulated --binary --runs 1 -- true foreign").says("another processor's program");
}

#[test]
fn a_crash_behind_a_shell_counts_and_the_wrapper_is_named() {
    let lab = plain("-s", GATES);
    lab.ok("echo 'int main(void) { return *(volatile int *)8; }' | cc -xc - -o crasher
        echo 'read line; test \"$line\" != bad || ./crasher; exit $?' > script; echo bad > seed");
    let run = lab.exits(1, "wayfuzz run -o out --binary -i seed --runs 20 -- sh script");
    run.says("SIGSEGV").says("starts another program");
}

#[test]
fn the_exported_test_of_a_large_request_needs_no_sanitizer() {
    let lab = Lab::new();
    lab.write("target.c", "#include <stdio.h>\n#include <stdlib.h>\nint main(void) { return getchar() == 'B' && !malloc(BYTES); }");
    lab.ok("cc -DBYTES=3000000000 target.c -o target; cc -DBYTES=3000000 target.c -o fixed; echo B > seed");
    let shown = lab.fuzz("--binary -i seed --runs 0");
    let id = first(&shown)["id"].as_str().unwrap();
    lab.ok(&format!("wayfuzz export out {id} report; cc -Wall -Wextra -Werror report/regression_test.c -o test; ./test ./fixed"));
    lab.exits(1, "./test ./target");
}
