//! What is said of a complexity bomb: whom it is blamed on, its group, what is offered to try, and the limits that end it.

use crate::lab::{Lab, findings, list};
use serde_json::Value;

fn grow(lab: &Lab, out: &str, seed: u32, runs: u32) -> Value {
    lab.sh(&format!("wayfuzz grow {out} --seed {seed} --runs {runs} --time 300 -- ./target"));
    lab.sh(&format!("wayfuzz show {out} --json")).json()
}

fn sorted<'a>(shown: &'a Value, pointer: &str) -> Vec<&'a str> {
    let mut all = Vec::from_iter(
        list(&shown["findings"]).iter().map(|it| it.pointer(pointer).unwrap().as_str().unwrap()),
    );
    all.sort_unstable();
    all.dedup();
    all
}

#[test]
fn a_linear_search_is_blamed_on_each_loop_that_repeats_it() {
    for (inlining, language) in [("noinline", "c++"), ("always_inline", "c")] {
        let lab = Lab::with_target(
            &format!("--domains=cmp,perf -x {language}"),
            &format!(
                "__attribute__(({inlining})) static inline size_t find(const uint8_t *data, size_t size, size_t at, int byte) {{
                    while (at < size && data[at] != byte) at++;
                    return at; }}
                __attribute__((noinline)) static void tags(const uint8_t *data, size_t size) {{
                    for (size_t i = 0; i < size; i++) if (data[i] == '<') KEEP(find(data, size, i, '>')); }}
                __attribute__((noinline)) static void links(const uint8_t *data, size_t size) {{
                    for (size_t i = 0; i < size; i++) if (data[i] == '[') KEEP(find(data, size, i, ']')); }}
                HARNESS {{ tags(data, size); links(data, size); return 0; }}"
            ),
        );
        let shown = grow(&lab, "out", 1, 20_000);
        assert_eq!(findings(&shown), [("superlinear", 5), ("superlinear", 7)], "{inlining}");
        assert_eq!((sorted(&shown, "/stack/0/function"), sorted(&shown, "/group").len()), (vec!["find"], 2));
        lab.exits(1, "wayfuzz check out").says("0 fixed, 2 still there").omits("another way");
    }
}

#[test]
fn a_linear_search_is_blamed_on_a_long_caller_that_has_no_loop_of_its_own() {
    let lab = Lab::with_target(
        "--domains=cmp,perf",
        &format!(
            "volatile int sink; __attribute__((noinline)) size_t find(const uint8_t *data, size_t size, size_t at) {{
                while (at < size && data[at] != '>') at++;
                return at; }}
            __attribute__((noinline)) void tag(const uint8_t *data, size_t size, size_t at) {{\n{} KEEP(find(data, size, at)); }}
            HARNESS {{ for (size_t i = 0; i < size; i++) if (data[i] == '<') tag(data, size, i); return 0; }}",
            "if (sink) sink++;\n".repeat(12)
        ),
    );
    lab.write("seed", "<".repeat(20))
        .exits(1, "wayfuzz grow out seed --seed 1 --runs 1 --time 300 -- ./target");
    assert_eq!(sorted(&lab.exits(1, "wayfuzz show out --json").json(), "/location/function"), ["tag"]);
}

#[test]
#[ignore = "slow: make test-projects"]
fn backtracking_in_the_standard_library_is_blamed_on_each_caller() {
    let lab = Lab::new();
    lab.source(
        "target.cpp",
        "#include <regex>
        __attribute__((noinline)) void email(const char *text, size_t size) { static std::regex it(\"(a+)+b\"); KEEP(std::regex_match(text, text + size, it)); }
        __attribute__((noinline)) void url(const char *text, size_t size) { static std::regex it(\"(x+)+y\"); KEEP(std::regex_match(text, text + size, it)); }
        HARNESS { email((const char *)data, size); url((const char *)data, size); return 0; }",
    );
    lab.ok("wayfuzz-c++ -O1 --domains=cmp,perf target.cpp -o target; printf aaaaaaaa > seed");
    lab.exits(1, "wayfuzz grow out seed --seed 1 --runs 1 --time 300 -- ./target");
    let shown = lab.exits(1, "wayfuzz show out --json").json();
    let callers = Vec::from_iter(
        sorted(&shown, "/location/function").into_iter().map(|name| name.split('(').next().unwrap()),
    );
    assert_eq!((callers, sorted(&shown, "/group").len()), (vec!["email", "url"], 2));
}

#[test]
fn two_slow_loops_of_which_one_also_allocates_are_two_groups_with_the_same_ids_for_any_seed() {
    let lab = Lab::with_target(
        "--domains=cmp,perf,mem",
        "__attribute__((noinline)) static void scan(const uint8_t *data, size_t size) { for (size_t i = 0; i < size; i++)
            if (data[i] == '(') for (size_t j = i; j < size && data[j] != ')'; j++) KEEP(j); }
        __attribute__((noinline)) static void suffixes(const uint8_t *data, size_t size) { char **copies = calloc(size + 1, 8);
            for (size_t i = 0; i < size; i++) if (data[i] == '/' && (copies[i] = malloc(size - i)))
                for (size_t j = i; j < size; j++) { copies[i][j - i] = data[j]; KEEP(j); }
            for (size_t i = 0; i < size; i++) free(copies[i]);
            free(copies); }
        HARNESS { scan(data, size); suffixes(data, size); return 0; }",
    );
    let [first, second] = [1, 2].map(|seed| grow(&lab, &format!("out{seed}"), seed, 20_000));
    assert_eq!(findings(&first), [("superlinear", 2), ("superlinear", 4), ("superlinear", 5)]);
    assert_eq!((sorted(&first, "/id"), sorted(&first, "/group").len()), (sorted(&second, "/id"), 2));
}

#[test]
fn a_heap_that_a_large_arena_hides_in_short_inputs_is_found_beside_the_time() {
    let lab = Lab::with_target(
        "--domains=perf,mem",
        "HARNESS { char *arena = malloc(2 << 20), **copies = calloc(size + 1, 8); KEEP(arena);
            for (size_t i = 0; i < size; i++) if (data[i] == '/' && (copies[i] = malloc(size - i)))
                for (size_t j = i; j < size; j++) KEEP(j);
            for (size_t i = 0; i < size; i++) free(copies[i]);
            free(copies), free(arena); return 0; }",
    );
    assert_eq!(sorted(&grow(&lab, "out", 1, 2000), "/resource"), ["memory", "time"]);
}

#[test]
fn what_is_offered_to_try_is_the_input_that_was_run() {
    let lab = Lab::puzzle("backlog", "--domains=cmp,perf");
    let bomb = grow(&lab, "out", 1, 5000)["findings"][0].clone();
    let shown = lab.exits(1, "wayfuzz show out").out;
    lab.ok(shown.split_once("try it    ").unwrap().1.lines().next().unwrap());
    lab.ok(&format!("cmp bomb out/{}", bomb["input"]));
}

/// A quadratic loop on line 4. `check` is on the line before the loops.
fn quadratic(check: &str) -> String {
    format!(
        "HARNESS {{
        {check}
        for (size_t i = 0; i < size; i++) if (data[i] == 'x')
            for (size_t j = 0; j < i; j++) KEEP(j);
        return 0; }}"
    )
}

#[test]
fn a_limit_that_ends_the_growth_is_a_note_that_sets_no_exit_code() {
    let lab =
        Lab::with_target("--domains=cmp,perf", &quadratic("if (size > 3000) { KEEP(size); return 0; }"));
    let run = lab.ok("wayfuzz grow out --seed 1 --runs 5000 --time 300 -- ./target");
    run.says("note: time grows faster than the input at target.c:4")
        .says("until a limit at target.c:2")
        .says("0 findings");
    let note = lab.ok("wayfuzz show out --json").json()["notes"][0].clone();
    assert!((2900..=3000).contains(&note["worst"]["bytes"].as_u64().unwrap()), "{note}");
    assert_eq!(note["is_linear_beyond"], false);
}

#[test]
fn a_limit_on_each_step_is_noted_as_linear_from_there() {
    let lab = Lab::puzzle("capped", "--domains=cmp,perf");
    lab.ok("wayfuzz grow out --seed 1 --runs 20000 --time 300 -- ./target")
        .says("capped.c:20")
        .says("from there it is linear");
}

#[test]
fn check_calls_a_bomb_with_a_new_limit_fixed_and_says_what_is_left() {
    let lab = Lab::with_target("--domains=cmp,perf", &quadratic(""));
    assert_eq!(findings(&grow(&lab, "out", 1, 5000)), [("superlinear", 4)]);
    lab.source("target.c", &quadratic("if (size > 3000) { KEEP(size); return 0; }"));
    lab.ok("wayfuzz-cc -O1 --domains=cmp,perf target.c -o target; wayfuzz check out")
        .says("1 fixed")
        .says("the worst case is");
}

#[test]
fn check_does_not_call_growth_fixed_that_is_only_hidden_put_off_or_no_longer_instrumented() {
    let source = "void parse(const uint8_t *, size_t);
        #ifdef PARSE
        __attribute__((noinline)) void parse(const uint8_t *data, size_t size) { for (size_t i = FROM; i < size; i++)
            if (data[i] == 'x') for (size_t j = FROM; j < i; j++) KEEP(j); }
        #endif
        #ifdef BEFORE
        HARNESS { for (size_t i = 0; i < size * BEFORE; i++) KEEP(i); parse(data, size); return 0; }
        #endif";
    let lab = Lab::with_target("--domains=perf -DPARSE -DFROM=0 -DBEFORE=0", source);
    assert_eq!(findings(&grow(&lab, "out", 1, 5000)), [("superlinear", 4)]);
    lab.ok("clang-22 -O1 -I\"$REPO/runtime/include\" -DPARSE -DFROM=0 -c target.c -o plain.o");
    for flags in ["-DPARSE -DFROM=0 -DBEFORE=5000", "-DPARSE -DFROM=100000 -DBEFORE=0", "-DBEFORE=0 plain.o"]
    {
        lab.exits(
            1,
            &format!("wayfuzz-cc -O1 --domains=perf target.c {flags} -o new; wayfuzz check out -- ./new"),
        )
        .says("0 fixed");
    }
}

#[test]
fn a_declared_cost_is_proven_at_its_line_or_by_its_name() {
    let lab = Lab::new();
    lab.domain(
        "output.cpp",
        "DSF_NEW(bytes, DSF_PER_SITE, DSF_REDUCE_MAX, 0); DSF_COST(bytes);
        DSF_ON_CALL(emit, site, size_t count) { DSF_INC(bytes, site, count); }",
    );
    lab.source("target.c", "DSF_NEW(cells, 1, DSF_REDUCE_MAX, 0); DSF_COST(cells);
        __attribute__((noinline)) void emit(size_t count) { KEEP(count); }
        HARNESS { for (size_t i = 0; i < size; i++) { if (data[i] == '>') emit(i); if (data[i] == '|') DSF_INC(cells, 0, i); } return 0; }");
    lab.ok("wayfuzz-cc -O1 --domains=cmp,output.cpp target.c -o target");
    let shown = grow(&lab, "out", 1, 5000);
    assert_eq!(sorted(&shown, "/resource"), ["annotations.cells", "output.bytes"]);
    assert_eq!(sorted(&shown, "/location/function"), ["LLVMFuzzerTestOneInput", "annotations.cells"]);
    lab.exits(1, "wayfuzz check out").says("0 fixed, 2 still there").omits("another way");
}

#[test]
fn a_bomb_whose_inputs_cannot_pass_libfuzzers_timeout_gets_no_artifact_and_does_not_end_the_run() {
    let capped = quadratic("").replace("i < size;", "i < size && i < 40000;");
    for source in [quadratic("if (size > 20000) return 0;"), capped] {
        let lab = Lab::with_target("--domains=cmp,perf", &source);
        lab.ok("./target -seed=1 -runs=30000 -timeout=50 -max_total_time=300").says("Done 30000 runs");
        lab.exits(2, "ls timeout-*");
    }
}
