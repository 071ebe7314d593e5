//! Every hook, at -O0 and -O2, in C and in C++.

use crate::lab::{Lab, largest, records};
use serde_json::Value;

const MAP: &str = "DSF_NEW(m, DSF_PER_SITE, DSF_REDUCE_MAX, 0); DSF_NEW(k, 8, DSF_REDUCE_MAX, 0);";
const BUILDS: [&str; 4] = ["cc -O0", "cc -O2", "c++ -xc++ -O0", "c++ -xc++ -O2"];

/// Traces the input `abc` in each build. The domain `d` has `m`, by site, and `k`, by number.
fn in_each(builds: &[&str], hooks: &str, source: &str, check: impl Fn(&Value)) {
    let lab = Lab::new();
    lab.domain("d.cpp", &format!("{MAP}{hooks}")).source("target.c", source);
    for build in builds {
        println!("wayfuzz-{build}");
        lab.ok(&format!("wayfuzz-{build} -w --domains=./d.cpp target.c -o target"));
        let trace = lab.trace("abc");
        assert!(trace["failure"].is_null(), "{}", trace["failure"]);
        check(&trace);
    }
}

fn gives(map: &str, hooks: &str, source: &str, expected: &[(u64, u64)]) {
    in_each(&BUILDS, hooks, source, |trace| assert_eq!(records(trace, map), expected));
}

#[test]
fn run_start_and_end_surround_each_input_and_constructors_do_not_count() {
    let hooks = "static int n; DSF_ON_RUN_START() { n = 10; } DSF_ON_ENTER(s) { n++; DSF_INC(k, 1, 1); }
        DSF_ON_RUN_END() { DSF_SET(k, 0, n); }";
    let early = "__attribute__((constructor)) static void early(void) { KEEP(0); }";
    for entry in ["HARNESS { return 0; }", "int main(void) { return 0; }"] {
        gives("d.k", hooks, &format!("{early} {entry}"), &[(0, 11), (1, 1)]);
    }
}

const DEPTH: &str = "static thread_local uint64_t depth; DSF_ON_RUN_START() { depth = 0; }
    DSF_ON_ENTER(s) { DSF_MAX(m, s, ++depth); } DSF_ON_EXIT(s) { depth--; } DSF_ON_RUN_END() { DSF_SET(k, 0, depth + 1); }";

#[test]
fn enter_and_exit_see_inlined_and_tail_recursive_functions() {
    let source = "static inline __attribute__((always_inline)) void leaf(void) {}
        static void down(size_t n) { if (n) down(n - 1); else leaf(); }
        HARNESS { down(size); leaf(); return 0; }";
    gives("d.m", DEPTH, source, &[(1, 6), (2, 5), (3, 1)]);
}

#[test]
fn exit_runs_while_an_exception_unwinds() {
    let source = "static void down(size_t n) { if (!n) throw 1; down(n - 1); }
        HARNESS { for (int i = 0; i < 3; i++) try { down(size); } catch (int) {} return 0; }";
    in_each(&BUILDS[2..], DEPTH, source, |trace| {
        assert_eq!((largest(trace, "d.m"), records(trace, "d.k")), (5, vec![(0, 1)]));
    });
}

#[test]
fn hooks_run_in_threads() {
    let source = "#include <pthread.h>
        static void *work(void *n) { return n ? work((char *)n - 1) : 0; }
        HARNESS { pthread_t t; pthread_create(&t, 0, work, (void *)size); pthread_join(t, 0); return 0; }";
    gives("d.m", DEPTH, source, &[(2, 4), (3, 1)]);
}

#[test]
fn a_domains_variables_exist_once_across_files_and_libraries() {
    let lab = Lab::new();
    lab.domain("d.cpp", &format!("{MAP}{DEPTH}"));
    lab.source("a.c", "void b(void); HARNESS { b(); return 0; }")
        .source("b.c", "void c(void); void b(void) { c(); }");
    lab.source("c.cpp", "extern \"C\" __attribute__((visibility(\"default\"))) void c() {}")
        .write("exports", "{ global: c; local: *; };");
    lab.write("versions", "V1 { global : c; local: *; }; V2 { global: d*; } V1;");
    for flags in [
        "-O0",
        "-O2 -fvisibility=hidden",
        "-O2 -Wl,-Bsymbolic",
        "-O2 -Wl,--version-script=exports",
        "-fuse-ld=lld -Wl,-Bsymbolic -Wl,-version-script -Wl,versions",
        "-Xlinker --version-script -Xlinker versions",
    ] {
        lab.ok(&format!(
            "export WAYPOINTS=./d.cpp; wayfuzz-c++ {flags} -fPIC -shared c.cpp -o libc1.so; wayfuzz-cc a.c b.c ./libc1.so -o target"
        ));
        assert_eq!(records(&lab.trace(""), "d.m"), [(1, 1), (1, 2), (1, 3)], "{flags}");
    }
}

#[test]
fn cmp_has_operands_predicate_and_sign_and_sees_each_case() {
    let hooks = "DSF_ON_CMP(s, a, b, bits) {
        if (a == 0xfffffff9 && dsf_site_signed(s) && bits == 32) DSF_SET(k, 0, dsf_site_predicate(s) >= DSF_LT);
        if (a == 3000 && dsf_site_predicate(s) == DSF_EQ) DSF_INC(k, 1, b); }";
    let source = "volatile int minus = -7, choice = 3000; HARNESS { if (minus < 12345) KEEP(0);
        switch (choice) { case 100: KEEP(1); break; case 2000: KEEP(2); break; case 30000: KEEP(3); } return 0; }";
    gives("d.k", hooks, source, &[(0, 1), (1, 32100)]);
}

#[test]
fn memcmp_sees_bytes_strings_and_case() {
    let hooks =
        "DSF_ON_MEMCMP(s, a, b, n) { DSF_SET(m, s, 1000 * dsf_site_ignores_case(s) + (n ? b[0] : 0)); }";
    let source = "char text[] = \"abc\"; HARNESS { KEEP(memcmp(data, \"Abc\", 3));
        KEEP(strcmp(text, \"Bbc\"));
        KEEP(strncasecmp(text, \"Cbc\", 2));
        KEEP(strstr(text, \"Db\")); return 0; }";
    gives("d.m", hooks, source, &[(1, 65), (2, 66), (3, 1067), (4, 68)]);
}

#[test]
fn scan_counts_the_bytes_that_libc_walks() {
    let source = "char text[999] = \"0123456789\"; HARNESS { KEEP(strlen(text));
        KEEP(memchr(text, 'x', 100 * size));
        memmove(text + 1, text, 200 * size); return 0; }";
    gives("d.m", "DSF_ON_SCAN(s, bytes) { DSF_INC(m, s, bytes); }", source, &[(1, 10), (2, 300), (3, 600)]);
}

#[test]
fn scan_counts_what_is_filled_and_printed_but_not_a_small_structure() {
    let source = r#"char text[999], word[] = "word"; HARNESS { memset(text, 1, 100 * size); KEEP(text);
        bzero(text, 50 * size); KEEP(text);
        memset(text, 2, 64); KEEP(text);
        memset(text, 3, 900); KEEP(text);
        snprintf(text, 4, "%*d", 40 * (int)size, 1); KEEP(text);
        sprintf(text, "<%s>", word); KEEP(text);
        fprintf(stderr, "%s", word);
        fprintf(stdin, "%zu", size);
        return 0; }"#;
    let builds = [&BUILDS[..], &["cc -O2 -D_FORTIFY_SOURCE=2"]].concat();
    in_each(&builds, "DSF_ON_SCAN(s, bytes) { DSF_INC(k, 0, bytes); DSF_INC(k, 1, 1); }", source, |trace| {
        // The last call fails, and so has printed nothing.
        assert_eq!(records(trace, "d.k"), [(0, 300 + 150 + 900 + 120 + 6 + 4), (1, 7)]);
    });
}

#[test]
fn alloc_names_the_caller_of_a_wrapper_and_sees_every_kind_of_request() {
    let source = "static void *xmalloc(size_t n) { void *p = malloc(n); if (!p) abort(); return p; }
        void *(*volatile indirect)(size_t) = malloc; HARNESS { static void *held[5]; KEEP(held);
        held[0] = xmalloc(100);
        KEEP(held[1] = xmalloc(200));
        held[1] = realloc(held[1], 300);
        held[2] = calloc(20, 20);
        held[3] = indirect(500);
        KEEP(posix_memalign(&held[4], 64, 600)); return 0; }";
    let hooks =
        "DSF_ON_ALLOC(s, bytes) { DSF_MAX(m, s, bytes); } DSF_ON_FREE(s, bytes) { DSF_INC(k, 0, bytes); }";
    in_each(&[&BUILDS[..], &["cc -O1 -fsanitize=address"]].concat(), hooks, source, |trace| {
        assert_eq!(records(trace, "d.m"), [(3, 100), (4, 200), (5, 300), (6, 400), (7, 500), (8, 600)]);
        assert_eq!(records(trace, "d.k"), [(0, 200)]);
    });
}

#[test]
fn alloc_names_the_users_line_for_new_and_containers() {
    let source = "#include <vector>
        HARNESS { char *text = new char[1000 * size]; KEEP(text); delete[] text;
        std::vector<int> numbers(1000 * size); KEEP(numbers.data()); return 0; }";
    let builds = [&BUILDS[2..], &["c++ -xc++ -O1 -fsanitize=address"]].concat();
    in_each(&builds, "DSF_ON_ALLOC(s, bytes) { DSF_MAX(m, s, bytes); }", source, |trace| {
        assert_eq!(records(trace, "d.m"), [(2, 3000), (3, 12000)]);
    });
}

#[test]
fn loads_and_stores_have_their_address_and_size() {
    let hooks = "DSF_ON_LOAD(s, at, n) { if (n == 2) DSF_SET(k, 0, *(const uint16_t *)at); }
        DSF_ON_STORE(s, at, n) { if (n == 4) DSF_INC(k, 1, n); }";
    gives(
        "d.k",
        hooks,
        "volatile uint16_t from = 77; volatile int to; HARNESS { to = from; return 0; }",
        &[(0, 77), (1, 4)],
    );
}

#[test]
fn divisions_and_indexes_have_their_operand() {
    let hooks =
        "DSF_ON_DIV(s, divisor) { DSF_SET(m, s, divisor); } DSF_ON_INDEX(s, at) { DSF_SET(m, s, at); }";
    let source = "int table[99]; HARNESS { KEEP(1000 / size);
        KEEP(1000 % (size + 4));
        KEEP(table[size * 9]); return 0; }";
    gives("d.m", hooks, source, &[(1, 3), (2, 7), (3, 27)]);
}

#[test]
fn call_and_return_surround_a_named_function_even_if_inlined() {
    let hooks =
        "DSF_ON_CALL(scale, s, const uint8_t *data, double factor) { DSF_SET(k, 0, data[0] * factor); }
        DSF_ON_RETURN(scale, s, long result) { DSF_SET(k, 1, result); }
        DSF_ON_CALL(printf, s, const char *format) { DSF_SET(k, 2, format[1]); }";
    let source = "static long scale(const uint8_t *data, double factor) { return data[1] * factor; }
        HARNESS { printf(\"%ld\", scale(data, 2)); return 0; }";
    gives("d.k", hooks, source, &[(0, 194), (1, 196), (2, 108)]);
}

#[test]
fn a_call_hook_that_does_not_fit_or_matches_nothing_is_named() {
    let lab = Lab::new();
    lab.source("target.c", "HARNESS { KEEP(write(1, data, size)); return 0; }");
    lab.domain("misfit.cpp", "DSF_ON_CALL(write, s, int fd, const void *buffer, float bytes) {}");
    lab.exits(1, "wayfuzz-cc --domains=./misfit.cpp target.c")
        .says("DSF_ON_CALL(write)")
        .says("target.c:1")
        .says("parameter 3");
    lab.domain("typo.cpp", &format!("{MAP} DSF_ON_CALL(wirte, s) {{ DSF_INC(m, s, 1); }}"));
    lab.ok("wayfuzz-cc --domains=./typo.cpp target.c -o target; wayfuzz run -o out --runs 10 -- ./target")
        .says("(wirte) matches no call")
        .says("the domain typo has never written");
}

#[test]
fn a_site_may_be_hashed_stored_and_passed_to_helpers() {
    let hooks =
        "static dsf_site last; __attribute__((noinline)) static void note(dsf_site s) { DSF_INC(m, s, 5); }
        static uint64_t ids[2], n; DSF_ON_RUN_START() { n = 0; }
        DSF_ON_DIV(s, d) { last = s; ids[n++] = dsf_site_id(s); }
        DSF_ON_RUN_END() { if (ids[0] != ids[1]) note(last); }";
    gives("d.m", hooks, "HARNESS { KEEP(9 / size);\nKEEP(8 / size); return 0; }", &[(2, 5)]);
}

#[test]
fn a_domain_may_use_the_standard_library() {
    let hooks = "\n#include <set>\nstatic std::set<uint64_t> seen; DSF_ON_RUN_START() { seen.clear(); }
        DSF_ON_DIV(s, d) { seen.insert(d); DSF_SET(k, 0, seen.size()); }";
    gives(
        "d.k",
        hooks,
        "HARNESS { for (size_t i = 0; i < 9; i++) KEEP(99 / (size + (i >> 1))); return 0; }",
        &[(0, 5)],
    );
}

#[test]
fn arithmetic_has_the_sources_operation_and_says_whether_it_feeds_a_size() {
    let hooks = "DSF_ON_ARITHMETIC(s, a, b, bits) { DSF_SET(m, s, 1000000 * bits + 10000 * a + 1000 * b +
        100 * dsf_site_operation(s) + 10 * dsf_site_signed(s) + dsf_site_feeds_size(s)); }";
    let source = "HARNESS { int small = size; KEEP(small + 4);
        size_t bytes = size * 8;
        KEEP(data[size - 2]);
        KEEP((unsigned)size << 5);
        size_t left = size; KEEP(--left); void *block = malloc(bytes); KEEP(block); free(block); return 0; }";
    let expected = [(1, 32_034_010), (2, 64_038_201), (3, 64_032_101), (4, 32_035_300), (5, 64_031_100)];
    let builds = [&BUILDS[..], &["cc -O1 -fsanitize=signed-integer-overflow"]].concat();
    in_each(&builds, hooks, source, |trace| assert_eq!(records(trace, "d.m"), expected));
}

#[test]
fn an_access_that_moves_has_the_room_to_the_end_of_its_object() {
    let hooks = "DSF_ON_ACCESS(s, at, bytes) { uintptr_t start = (uintptr_t)at;
        DSF_MAX(m, s, dsf_object_end(start, start + 5000) - start - bytes); }";
    let source = "volatile int global[9]; struct { char *volatile next; volatile int fixed; } reader;
        HARNESS { KEEP(global[size]);
        char *block = (char *)calloc(1001, 1); KEEP(block); memset(block, 1, size); KEEP(block);
        reader.next = block + 900; KEEP(*reader.next++);
        KEEP(reader.fixed); free(block); return 0; }";
    in_each(&["cc -O0 -fsanitize=address", "c++ -xc++ -O2 -fsanitize=address"], hooks, source, |trace| {
        assert_eq!(records(trace, "d.m"), [(2, 20), (3, 998), (4, 100)]);
    });
}

#[test]
fn each_entry_of_a_constant_table_has_a_site() {
    let source = "static const short table[4][3] = {{1, 5}, {7, 2, 8}, {3}, {9, 4}}; short changing[9];
        HARNESS { for (size_t i = 0; i < size; i++) KEEP(table[data[i] % 4][1] + changing[i]); return 0; }";
    in_each(&["cc -O0", "cc -O1"], "DSF_ON_TABLE(s, entry) { DSF_SET(m, s, entry); }", source, |trace| {
        assert_eq!(records(trace, "d.m"), [(2, 4), (2, 7), (2, 10)]);
    });
}

#[test]
fn a_block_has_the_same_address_when_it_is_granted_and_freed() {
    let hooks =
        "static const void *last; DSF_ON_NEW_BLOCK(s, block, bytes) { last = block; DSF_SET(m, s, bytes); }
        DSF_ON_FREE_BLOCK(s, block) { DSF_SET(m, s, 1 + (block == last)); }";
    let source = "HARNESS { void *volatile first = malloc(70);
        void *volatile second = malloc(80);
        free(first);
        free(second); return 0; }";
    let builds = [&BUILDS[..], &["cc -O1 -fsanitize=address"]].concat();
    in_each(&builds, hooks, source, |trace| {
        assert_eq!(records(trace, "d.m"), [(1, 70), (2, 80), (3, 1), (4, 2)])
    });
}
