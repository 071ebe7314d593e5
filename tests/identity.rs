//! Which failures are one finding, which findings are one group, and how they are ranked.

use crate::lab::{Lab, list};
use serde_json::Value;

const HELPERS: &str = "#define ALONE __attribute__((noinline))
static volatile int sink;
ALONE void die(void) { abort(); }
ALONE void check(int holds) { if (!holds) die(); sink++; }
ALONE void copy(void *to, const void *from, size_t size) { memcpy(to, from, size); sink++; }
static inline int peek(const char *at) { return *at; }
ALONE char *block(int is_freed) { char *volatile it = malloc(4); if (is_freed) free(it); return it; }
ALONE void first(size_t size) { check(size > 9); sink++; }
ALONE void second(size_t size) { check(size > 8); sink++; }
static char room[64];
HARNESS {
    int is_freed = size && data[0] == 'u', way = size ? data[0] : 0;
    if (way == 'a') first(size);
    if (way == 'b') second(size);
    if (way == 'r' || way == 'u') copy(room, block(is_freed), is_freed ? size : 8 * size);
    if (way == 'w') copy(block(0), room, 8 * size);
    if (way == 'p') sink = peek(block(0) + 4 * size);
    if (way == 'q') sink = peek(block(0) + 5 * size);
    return 0;
}";

/// Writes a `target.c` that has no `#line`, so that its lines have their true numbers.
fn write_whole_file(lab: &Lab, text: &str) {
    let harness = "int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size)";
    let text = text.replace("HARNESS", harness).replace("uint8_t", "unsigned char");
    lab.write("target.c", format!("#include <stdlib.h>\n#include <string.h>\n{text}"));
}

/// Runs each letter as a seed, into a new campaign.
#[track_caller]
fn run_letters(lab: &Lab, letters: &str) -> Vec<Value> {
    lab.ok("rm -rf seeds out");
    for letter in letters.chars() {
        lab.write(&format!("seeds/{letter}"), letter.to_string());
    }
    list(&lab.fuzz("-i seeds --runs 0 --timeout 300")["findings"]).to_vec()
}

fn each<'a>(findings: &'a [Value], field: &str) -> Vec<&'a str> {
    findings.iter().map(|finding| finding[field].as_str().unwrap_or("")).collect()
}

fn distinct(findings: &[Value], field: &str) -> usize {
    std::collections::BTreeSet::from_iter(each(findings, field)).len()
}

#[test]
fn failures_behind_one_helper_are_split_by_error_access_and_caller_and_the_worst_is_first() {
    let lab = Lab::with_target("-fsanitize=address", HELPERS);
    let found = run_letters(&lab, "abruwpq");
    let overflow = "heap-buffer-overflow";
    assert_eq!(
        each(&found, "error"),
        [overflow, "heap-use-after-free", overflow, overflow, overflow, "SIGABRT", "SIGABRT"]
    );
    assert_eq!(each(&found, "access"), ["write", "read", "read", "read", "read", "", ""]);
    assert_eq!(each(&found, "severity"), ["critical", "high", "medium", "medium", "medium", "low", "low"]);
    assert_eq!(
        Vec::from_iter(found.iter().map(|finding| finding["cwe"].clone())),
        [787, 416, 125, 125, 125, 617, 617]
    );
    assert_eq!((distinct(&found, "group"), distinct(&found, "legacy_id")), (7, 3));
    assert_eq!(
        each(list(&found[5]["stack"]), "function"),
        ["die", "check", "first", "LLVMFuzzerTestOneInput"]
    );
    let mut saved = lab.files("out/crashes").concat();
    saved.sort();
    assert_eq!(saved, b"abpqruw");
    lab.exits(1, "wayfuzz show out")
        .says("  heap-buffer-overflow write  target.c:5 in copy, from target.c:16  [critical]\n  severity  critical, CWE-787: ");

    lab.ok("wayfuzz report out --html page --sarif log");
    let log = lab.ok("cat log").json();
    let results = list(&log["runs"][0]["results"]);
    let properties = Vec::from_iter(results.iter().map(|result| result["properties"].clone()));
    assert_eq!(
        (each(&properties, "id"), each(&properties, "severity")),
        (each(&found, "id"), each(&found, "severity"))
    );
    assert!(results[1]["message"]["text"].as_str().unwrap().starts_with("heap-use-after-free read "));
    let page = lab.ok("cat page").out;
    assert!(each(&found, "id").iter().map(|id| page.find(id).unwrap()).is_sorted());
}

#[test]
fn an_id_holds_when_lines_move_when_the_source_is_gone_and_at_another_level_of_optimisation() {
    let lab = Lab::new();
    write_whole_file(&lab, HELPERS);
    lab.ok("wayfuzz-cc -O1 -fsanitize=address target.c -o target");
    let before = run_letters(&lab, "auwp");
    let moved = format!(
        "\n\nint unused(void) {{\n    return 0;\n}}\n{}",
        HELPERS.replace("\n    if", "\n\n\t/* Why. */\n\tif")
    );
    write_whole_file(&lab, &moved.replace('\n', "\r\n"));
    lab.ok("wayfuzz-cc -O0 -g -fsanitize=address target.c -o target; rm target.c");
    let after = run_letters(&lab, "auwp");
    assert_ne!(before[0]["location"], after[0]["location"]);
    assert_eq!(each(&before, "id"), each(&after, "id"));
}

#[test]
fn a_bombs_id_does_not_need_the_source_and_it_has_a_stack() {
    let source = "static volatile int sink;
        __attribute__((noinline)) void scan(const uint8_t *data, size_t size) {
            for (size_t i = 0; i < size && data[i] == '['; i++)
                for (size_t j = i; j < size; j++) sink++;
        }
        HARNESS { scan(data, size); return 0; }";
    let lab = Lab::new();
    write_whole_file(&lab, source);
    lab.ok("wayfuzz-cc -O1 --domains=perf target.c -o target");
    lab.write("seeds/a", "[".repeat(200));
    let mut ids = Vec::new();
    for _ in 0..2 {
        lab.exits(1, "wayfuzz grow out seeds/a --seed 1 --runs 2000 --time 300 -- ./target");
        let shown = lab.exits(1, "wayfuzz show out --json").json();
        let bomb = &shown["findings"][0];
        assert_eq!((&bomb["error"], &bomb["timed_on"]), (&"superlinear-time".into(), &"instrumented".into()));
        assert_eq!(each(list(&bomb["stack"]), "function"), ["scan", "LLVMFuzzerTestOneInput"]);
        ids.push(bomb["id"].clone());
        lab.exits(1, "wayfuzz show out").says(" s (instrumented build)\n");
        lab.ok("rm -rf out target.c");
    }
    assert_eq!(ids[0], ids[1]);
}

#[test]
fn hangs_and_ooms_are_split_by_their_callers_too() {
    let lab = Lab::with_target(
        "",
        "static volatile size_t sink = 1;
        __attribute__((noinline)) void spin(void) { while (sink) {} }
        __attribute__((noinline)) void grow(void) { KEEP(malloc(sink << 33)); }
        HARNESS {
            if (size && data[0] == 'a') { spin(); sink++; }
            if (size && data[0] == 'b') { spin(); sink--; }
            if (size && data[0] == 'c') { grow(); sink++; }
            if (size && data[0] == 'd') { grow(); sink--; }
            return 0;
        }",
    );
    let found = run_letters(&lab, "abcd");
    assert_eq!(each(&found, "error"), ["oom", "oom", "hang", "hang"]);
    assert!(found.iter().all(|finding| list(&finding["stack"]).len() == 2), "{found:?}");
}

#[test]
fn exceptions_from_one_line_and_signals_on_one_line_are_split_by_their_types() {
    let lab = Lab::new();
    lab.source(
        "target.cc",
        "#include <stdexcept>
        #include <map>
        namespace deep { template <class T> struct Reader {
            __attribute__((noinline)) void next(int way, const T &) {
                try { if (way == 'a') throw std::length_error(\"long\"); if (way == 'b') throw std::domain_error(\"odd\"); }
                catch (...) { throw; }
            }
        }; }
        static volatile int zero, *volatile nowhere;
        HARNESS {
            using Table = std::map<std::string, std::map<std::string, int>>;
            if (size) deep::Reader<Table>().next(data[0], Table());
            if (size) zero = data[0] == 'd' ? 7 / zero : data[0] == 'n' ? *nowhere : data[0] == 'w' ? nowhere[1L << 40] = 1 : 0;
            return 0;
        }",
    );
    lab.ok("wayfuzz-c++ -O1 -g target.cc -o target");
    let found = run_letters(&lab, "abdnw");
    assert_eq!(
        each(&found, "error"),
        ["SIGSEGV", "std::length_error", "std::domain_error", "SIGFPE", "SIGSEGV"]
    );
    assert_eq!((&found[0]["cwe"], &found[4]["cwe"]), (&787.into(), &476.into()));
    let shown = lab.exits(1, "wayfuzz show out");
    shown.says("  std::length_error  target.cc:6 in deep::Reader::next, from target.cc:12: long  [low]\n");
}

#[test]
fn one_short_table_under_many_stacks_is_one_entry() {
    let lab = Lab::with_target(
        "-fsanitize=address",
        "static char classes[100]; static volatile int sink;
        __attribute__((noinline)) int class_of(int letter) { KEEP(classes); return classes[letter]; }
        HARNESS {
            if (size && data[0] == 'd') sink = class_of(data[0]);
            if (size && data[0] == 'e') sink += class_of(data[0]);
            if (size && data[0] == 'f') sink -= class_of(data[0]);
            return 0;
        }",
    );
    let found = run_letters(&lab, "def");
    assert_eq!((found.len(), distinct(&found, "group")), (3, 1));
    let shown = lab.exits(1, "wayfuzz show out");
    assert_eq!(shown.says("3 findings of 1 likely cause").out.matches("\n  also ").count(), 2);
    let others = shown.out.lines().filter(|line| line.starts_with("  also "));
    assert_eq!(
        std::collections::BTreeSet::from_iter(others.map(|line| line.split_once(':').unwrap().1)).len(),
        2
    );
    let page = lab.ok("wayfuzz report out; cat out/report.html").out;
    assert_eq!(page.matches("<article").count() - page.matches("<article class=\"blocker\"").count(), 1);
}

#[test]
fn an_accepted_over_read_hides_no_use_after_free_behind_its_helper() {
    let lab = Lab::with_target(
        "-fsanitize=address",
        &HELPERS.replace("data[0] == 'u'", "0").replace("'u')", "'u' && ++sink < 0)"),
    );
    let id = run_letters(&lab, "ru")[0]["id"].clone();
    lab.write("accept", id.as_str().unwrap()).ok("wayfuzz check out --accept accept");

    lab.source("target.c", HELPERS)
        .ok("cp seeds/u out/queue; wayfuzz-cc -O1 -fsanitize=address target.c -o target");
    let checked = lab.exits(1, "wayfuzz check out --accept accept --json").json();
    assert_eq!(each(list(&checked["new_failures"]), "error"), ["heap-use-after-free"]);

    // The accepted finding's own input now shows another bug.
    lab.source("target.c", &HELPERS.replace("data[0] == 'u'", "data[0] == 'r'"));
    lab.ok("rm out/queue/*; wayfuzz-cc -O1 -fsanitize=address target.c -o target");
    lab.exits(1, "wayfuzz check out --accept accept")
        .says("fails in another way  ")
        .says(" heap-use-after-free read ");
}

#[test]
fn shrinking_does_not_trade_a_write_for_a_read_at_the_same_line() {
    let lab = Lab::with_target(
        "-fsanitize=address",
        "static char room[64];
        HARNESS {
            char *volatile block = malloc(4);
            if (size && data[0] == 'x') memcpy(size > 3 ? block : room, size > 3 ? room : block, 8 + size);
            free(block);
            return 0;
        }",
    );
    lab.write("seeds/a", "xxxxxxxxxx");
    let id = lab.fuzz("-i seeds --runs 0")["findings"][0]["id"].clone();
    lab.ok(&format!("wayfuzz min out {id}")).says("write").says("(4 bytes)");
}

#[test]
fn ooms_whose_size_comes_straight_from_the_harness_are_told_apart() {
    let body = "{\n".to_owned() + &"if (sink) KEEP(size);\n".repeat(12) + "return wrapper(size);\n}";
    let lab = Lab::with_target(
        "-O0",
        &format!(
            "static volatile int sink;
            static void *wrapper(size_t size) {{ return malloc(size); }}
            static void *first(size_t size) {body}
            static void *second(size_t size) {body}
            static void *load(int way, size_t size) {{
                if (way == 'a') return first(size);
                return second(size);
            }}
            HARNESS {{ if (size) KEEP(load(data[0], size << 40)); return 0; }}"
        ),
    );
    let found = run_letters(&lab, "ab");
    let functions = Vec::from_iter(found.iter().map(|finding| &finding["location"]["function"]));
    assert_eq!(functions, ["first", "second"]);
    assert_eq!(distinct(&found, "legacy_id"), 1);
}

#[test]
fn a_hang_is_blamed_on_its_loop_and_not_on_the_function_that_takes_the_time() {
    let lab = Lab::with_target(
        "",
        "static volatile int sink;
        __attribute__((noinline)) void work(void) { for (int i = 0; i < 1000; i++) sink++; }
        __attribute__((noinline)) void spin(void) { for (;;) { work(); for (int i = 0; i < 100; i++) sink++; } }
        HARNESS { if (size && data[0] == 'a') spin(); return 0; }",
    );
    lab.write("seeds/a", "a");
    for _ in 0..4 {
        lab.ok("rm -rf out");
        assert_eq!(lab.fuzz("-i seeds --runs 0")["findings"][0]["location"]["function"], "spin");
    }
}
