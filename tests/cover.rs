//! `wayfuzz cover`: its figures, its files and its pages, and the other ways to the same coverage.

use crate::lab::{Lab, list};
use serde_json::Value;
use std::collections::BTreeMap;

/// Each function's name says what `cover` has to say of it, once the inputs "a" and "b" have run.
const FUNCTIONS: &str = "volatile int sink;
static int inlined_reached(int x) { return x * 3 + sink; }
static int inlined_not_yet(int x) { sink = x; return x * 5; }
static int folded_reached(void) { return 7; }
static void tabled_reached(void) { sink = 1; }
static void tabled_not_yet(void) { sink = 2; }
static void (*const handlers[])(void) = {tabled_reached, tabled_not_yet};
static void tabled_no_path(void) { sink = 3; }
void (*unused[])(void) = {tabled_no_path};
void exported_no_path(void) { sink = 4; }
void start_up_reached(void) { sink = 5; }
int LLVMFuzzerInitialize(int *count, char ***words) { start_up_reached(); return 0; }
HARNESS {
    if (size == 0) return 0;
    if (data[0] == 'a') sink = inlined_reached(size) + folded_reached();
    if (data[0] == 'z') sink = inlined_not_yet(size);
    if (data[0] == 'b') handlers[size > 9]();
    if (data[0] == '!') abort();
    return 0;
}";

fn lab_with_inputs(flags: &str, source: &str, inputs: &[&str]) -> Lab {
    let lab = Lab::with_target(flags, source);
    inputs.iter().enumerate().for_each(|(number, input)| _ = lab.write(&format!("in/{number}"), input));
    lab
}

fn states(cover: &Value) -> BTreeMap<&str, &str> {
    let state = |function: &Value| match (function["reached"] == true, function["has_path"] == true) {
        (true, _) => "reached",
        (false, true) => "not_yet",
        (false, false) => "no_path",
    };
    list(&cover["functions"])
        .iter()
        .map(|function| (function["function"].as_str().unwrap(), state(function)))
        .collect()
}

/// Whether each line of a tracefile has been reached, by its file and its number.
fn lines_of(tracefile: &str) -> BTreeMap<(String, u32), bool> {
    let mut file = "";
    let mut lines = BTreeMap::new();
    for record in tracefile.lines() {
        file = record.strip_prefix("SF:").unwrap_or(file);
        if let Some((line, count)) = record.strip_prefix("DA:").and_then(|rest| rest.split_once(',')) {
            lines.insert((file.rsplit('/').next().unwrap().to_owned(), line.parse().unwrap()), count != "0");
        }
    }
    lines
}

#[test]
fn no_path_is_told_from_not_reached_yet_inlined_or_not() {
    for flags in ["-O0", "-O2", "-O2 -fsanitize=address"] {
        let lab = lab_with_inputs(flags, FUNCTIONS, &["a", "b"]);
        let cover = lab.ok("wayfuzz cover in --json -- ./target").json();
        let states = states(&cover);
        assert_eq!(states.len(), 10, "{flags}: {states:?}");
        for (name, state) in states.iter().filter(|(name, _)| !name.starts_with("LLVM")) {
            assert!(name.ends_with(state), "{flags}: {name} is {state}");
        }
        assert!(
            list(&cover["functions"]).iter().rev().map(|function| function["lines"].as_u64()).is_sorted()
        );
        let text = lab.ok("wayfuzz cover in -- ./target");
        let order = [
            "2 inputs reached",
            "6 of 10",
            "not reached yet:",
            "inlined_not_yet",
            "no path from the harness:",
            "exported_no_path",
        ];
        assert!(
            order
                .map(|words| text.out.find(words).unwrap_or_else(|| panic!("{words}: {text:?}")))
                .is_sorted()
        );
    }
}

#[test]
fn a_campaign_counts_its_findings_and_is_compared_with_a_folder() {
    let lab = lab_with_inputs("-O0", FUNCTIONS, &["a", "b"]);
    lab.write("seeds/1", "z").write("seeds/2", "!").write("seeds/3", "b");
    lab.exits(1, "wayfuzz run -i seeds -o out --runs 0 -- ./target").says("wayfuzz cover out");
    let cover = lab.ok("wayfuzz cover out --against in --json").json();
    assert_eq!(cover["failed_inputs"], 1);
    let names = |side: &str| {
        Vec::from_iter(list(&cover[side]["functions"]).iter().map(|found| found["function"].clone()))
    };
    assert_eq!(names("only_here"), ["inlined_not_yet"]);
    assert_eq!(names("only_there"), ["inlined_reached", "folded_reached"]);
    assert_eq!(cover["only_there"]["files"][0]["lines"], serde_json::json!([2, 4]));
    lab.ok("wayfuzz cover in --against out").says("Reached here, and not by out: 2 lines and 2 functions");
}

#[test]
fn a_program_with_main_and_a_library_that_a_run_loads_are_covered() {
    let lab = Lab::new();
    lab.source("plugin.c", "int used(int x) { return x + 1; }\nint unused(int x) { return x + 2; }");
    lab.source(
        "main.cpp",
        "#include <dlfcn.h>\n#include <vector>
        struct Shape { virtual int sides() { return 3; } virtual int corners() { return 4; } };
        int twice(int x) { return 2 * x; }
        int twice(const std::vector<int> &all) { return 2 * all.size(); }
        int main() { if (getchar() != 'p') return 0; Shape *volatile shape = new Shape;
            return twice(shape->sides()) + ((int (*)(int))dlsym(dlopen(\"./plugin.so\", RTLD_NOW), \"used\"))(1) < 0; }",
    );
    lab.write("in/p", "p")
        .ok("wayfuzz-cc -O1 -shared -fPIC plugin.c -o plugin.so; wayfuzz-c++ -O1 main.cpp -o target");
    let cover = lab.ok("wayfuzz cover in --json --lcov out.info -- ./target").json();
    let states = states(&cover);
    assert_eq!(
        ["used", "unused", "sides", "corners"].map(|name| states[name]),
        ["reached", "no_path", "reached", "not_yet"]
    );
    assert_eq!(list(&cover["files"]).len(), 2, "{cover}");
    lab.ok("cat out.info; genhtml -q out.info -o pages").says("FNDA:1,twice:4").says("FNDA:0,twice:5");
}

#[test]
fn a_real_librarys_lines_are_those_of_llvm_cov_and_genhtml_reads_them() {
    let lab = Lab::new();
    lab.ok("build=\"$REPO/bench/targets/build\"; mkdir in; cp \"$REPO/bench/targets/seeds/dtd.xml\" in
        CC=wayfuzz-cc CFLAGS=-O0 LIB_FUZZING_ENGINE=-fsanitize=fuzzer \"$build\" expat target
        CC=clang-22 CFLAGS='-O0 -fprofile-instr-generate -fcoverage-mapping' LIB_FUZZING_ENGINE=-fsanitize=fuzzer \"$build\" expat judge
        wayfuzz cover in --lcov ours.info -- ./target; genhtml -q ours.info -o pages; test -s pages/index.html
        ./judge in/*; llvm-profdata-22 merge default.profraw -o profile");
    let ours = lines_of(&lab.ok("cat ours.info").out);
    let theirs = lines_of(&lab.ok("llvm-cov-22 export -format=lcov -instr-profile=profile judge").out);
    let agreeing = ours.iter().filter(|(line, is_reached)| theirs.get(line) == Some(is_reached)).count();
    assert!(ours.len() > 4000 && 100 * agreeing >= 97 * ours.len(), "{agreeing} of {}", ours.len());
}

#[test]
fn what_cannot_be_covered_or_written_gets_a_sentence_and_loses_nothing() {
    let lab = lab_with_inputs("", FUNCTIONS, &["a"]);
    lab.write("site/index.html", "mine")
        .ok("mkdir empty; wayfuzz run -i in -o out --runs 1 --sync store -- ./target");
    for (arguments, message) in [
        ("in", "give yours after `--`"),
        ("absent -- ./target", "check the path"),
        ("empty -- ./target", "has no inputs"),
        ("store -- ./target", "give the folder of one of its nodes"),
        ("out --html site", "give the pages a folder of their own"),
        ("out --html target", "the pages need a folder"),
        ("out --lcov out/stats.json", "is a part of the campaign"),
        ("out --lcov absent/out.info", "check that its folder exists"),
    ] {
        lab.exits(2, &format!("wayfuzz cover {arguments}")).says(message);
    }
    lab.ok("grep -qx mine site/index.html; wayfuzz show out; wayfuzz cover out --html pages; wayfuzz cover out --html pages");
    lab.exits(2, "wayfuzz cover pages/inputs --html pages -- ./target").says("would replace");
    lab.exits(2, "wayfuzz cover in --against pages/inputs --html pages -- ./target").says("would replace");
    lab.exits(2, "wayfuzz cover in --lcov target -- ./target").says("would replace");
    lab.exits(2, "wayfuzz cover in --html in/pages -- ./target").says("is among the inputs");
    lab.ok("sed -i 1G target.c; wayfuzz cover out").says("changed after the target was built");
}

#[test]
fn print_coverage_has_libfuzzers_lines_after_a_search_and_after_a_replay() {
    let lab = lab_with_inputs("-O0 -fsanitize=fuzzer", FUNCTIONS, &["a", "b"]);
    lab.ok("clang-22 -O0 -g -fsanitize=fuzzer -I \"$REPO/runtime/include\" target.c -o theirs");
    let functions = |command: &str| {
        let fields = r"sed -nE 's/^((UN)?COVERED_FUNC): hits: [0-9]+ edges: [0-9]+\/[0-9]+ ([a-z_]+) .*(target.c:[0-9]+)$/\1 \3 \4/p'";
        lab.ok(&format!("{command} -print_coverage=1 2> log; grep -qx COVERAGE: log; {fields} log | grep -v start_up | sort")).out
    };
    let theirs = functions("./theirs in -runs=0");
    assert_eq!(theirs.lines().count(), 7, "{theirs}");
    assert_eq!([functions("./target in -runs=0"), functions("./target in/0 in/1")], [theirs.clone(), theirs]);
    lab.ok("cat log").says("Executed in/1").says("  UNCOVERED_PC: ").omits("has no effect");
    lab.write("crash", "!").exits(77, "./target -print_coverage=1 crash").says("COVERED_FUNC");
}

#[test]
fn a_search_says_what_more_time_would_bring_and_stops_at_a_plateau() {
    let lab = Lab::with_target("", "HARNESS { if (size > 0 && data[0] == 'a') KEEP(size); return 0; }");
    let run = lab.ok("wayfuzz run -o out --until-plateau --time 300 -- ./target");
    run.says("stopped by --until-plateau").says("coverage has levelled off: twice the time");
    lab.ok("wayfuzz show out").says("would probably bring no new edges");
    let shown = lab.ok("wayfuzz show out --json").json();
    assert!(shown["forecast"]["new_edges"] == 0 && shown["elapsed_s"].as_f64() >= Some(10.0), "{shown}");
    lab.exits(2, "wayfuzz run -o out --until-plateau=0 -- ./target").says("give a percentage");
}
