//! What a worker does to make failures and ASan cheaper changes no finding.

use crate::lab::{Lab, findings, list};

#[test]
fn a_harness_that_keeps_crashing_is_set_up_only_a_few_times() {
    for flags in ["", "-fsanitize=address"] {
        let lab = Lab::with_target(
            flags,
            "static void note(const char *name) { FILE *file = fopen(name, \"a\"); fputc('x', file); fclose(file); }
            int LLVMFuzzerInitialize(int *argc, char ***argv) { note(\"starts\"); return 0; }
            HARNESS { static int is_used; if (!is_used++) note(\"processes\");
            if (size == 1) abort();
            if (size == 2) for (;;) pause();
            if (size == 3) __builtin_trap();
            void *volatile block = malloc(9); if (size != 4) free(block); block = 0; return 0; }",
        );
        (0..60).for_each(|byte| _ = lab.write(&format!("seeds/{byte}"), [byte]));
        lab.write("seeds/a", "22").write("seeds/b", "333").write("seeds/c", "4444").write("seeds/d", "55555");
        let shown = lab.fuzz("-i seeds --runs 0 --timeout 200");
        let leak = if flags.is_empty() { None } else { Some(("leak", 7)) };
        let expected = [("crash", 4), ("crash", 6), ("hang", 5)].into_iter().chain(leak);
        assert_eq!(findings(&shown), Vec::from_iter(expected), "{flags}");
        let [starts, processes] =
            ["starts", "processes"].map(|name| lab.path(name).metadata().unwrap().len());
        assert!(starts < 25 && processes > 60, "{starts} {processes}");
    }
}

#[test]
fn a_leak_that_is_suppressed_by_a_caller_is_no_finding() {
    let leaks = "void lose(void) { void *volatile block = malloc(9); block = 0; }
        void known_to_leak(void) { lose(); }
        HARNESS { if (size == 1) known_to_leak(); return 0; }";
    let compiled_in = "const char *__lsan_default_suppressions(void) { return \"leak:known_to_leak\"; }";
    for (suppressions, variable, code) in
        [("", "", 1), (compiled_in, "", 0), ("", "LSAN_OPTIONS=suppressions=list", 0)]
    {
        let lab = Lab::with_target("-O0 -fsanitize=address", &format!("{leaks} {suppressions}"));
        lab.write("seeds/a", "a").write("list", "leak:known_to_leak\n");
        lab.exits(
            code,
            &format!("{variable} wayfuzz run -o out -i seeds --seed 1 --runs 10 --time 300 -- ./target"),
        );
    }
}

/// A harness that notes each process that runs it, before `body`. Lines count from the first of `body`.
fn noting_processes(flags: &str, body: &str) -> Lab {
    let note = "static int is_used; if (!is_used++) { FILE *file = fopen(\"processes\", \"a\"); fputc('x', file); fclose(file); }";
    Lab::with_target(flags, &format!("HARNESS {{ {note} {body} return 0; }}"))
}

fn processes(lab: &Lab) -> u64 {
    lab.path("processes").metadata().unwrap().len()
}

#[test]
fn a_known_crash_costs_no_process_and_the_bug_behind_it_is_found() {
    let overflow = "volatile char *block = malloc(4); KEEP(block[4]); free((void *)block);";
    let in_block = |call| format!("char *volatile block = malloc(size + 1); {call}; free(block);");
    for (flags, crash, error) in [
        ("", "abort();", "SIGABRT"),
        ("", "*(volatile int *)0 = 1;", "SIGSEGV"),
        ("-fsanitize=address", "*(volatile int *)0 = 1;", "SIGSEGV"),
        ("-fsanitize=address", overflow, "heap-buffer-overflow"),
        ("-fsanitize=address -fuse-ld=lld", overflow, "heap-buffer-overflow"),
        ("-fsanitize=address", &in_block("memcpy(block, data, size + 1)"), "heap-buffer-overflow"),
        ("-fsanitize=address", &in_block("memmove(block + 1, block, size + 1)"), "heap-buffer-overflow"),
        ("-fsanitize=address", &in_block("memset(block, 0, size + 2)"), "heap-buffer-overflow"),
        ("-fsanitize=address", &in_block("memset(block, 0, -size)"), "negative-size-param"),
    ] {
        let lab = noting_processes(
            flags,
            &format!(
                "if (size && data[0] % 4 == 1) {{ {crash} }}
                if (size > 8 && !memcmp(data, \"the door\", 8)) __builtin_trap();"
            ),
        );
        let shown = lab.fuzz("--runs 20000");
        assert_eq!(findings(&shown), [("crash", 1), ("crash", 2)], "{flags} {crash}");
        let first = list(&shown["findings"]).iter().find(|it| it["location"]["line"] == 1).unwrap();
        assert_eq!((&first["error"], &first["reproducible"]), (&error.into(), &true.into()));
        assert!(processes(&lab) < 100, "{} with {flags} {crash}", processes(&lab));
    }
}

#[test]
fn the_state_that_a_survived_crash_leaves_makes_no_finding_and_hides_none() {
    for when_busy in ["__builtin_trap()", "return 0", "for (;;) pause()"] {
        let lab = noting_processes(
            "",
            &format!(
                "static volatile int is_busy; if (is_busy) {when_busy}; is_busy = 1;
                if (size && data[0] % 4 == 1) abort();
                is_busy = 0; static volatile int depth; depth = 0;
                if (size > 4 && data[1] == 'a' && ++depth && data[2] == 'b' && ++depth && data[3] == 'c' && ++depth && data[4] == 'd') abort();"
            ),
        );
        assert_eq!(
            findings(&lab.fuzz("--runs 30000 --timeout 200")),
            [("crash", 2), ("crash", 4)],
            "{when_busy}"
        );
    }
}

#[test]
fn the_blocks_of_a_survived_crash_are_no_leak() {
    let lab = noting_processes(
        "-fsanitize=address",
        "static void *volatile kept[64]; if (!kept[size % 64]) kept[size % 64] = malloc(1);
        void *volatile block = malloc(9); if (size && data[0] % 2) abort(); free(block);",
    );
    assert_eq!(findings(&lab.fuzz("--runs 5000")), [("crash", 2)]);
}

#[test]
fn a_use_after_return_is_found_with_or_without_an_edge_of_its_own() {
    for use_of_it in [
        "if (size > 4 && !memcmp(data, \"late\", 4)) KEEP(*gone);",
        "volatile char *both[] = {&other, gone}; KEEP(*both[size % 7 / 6]);",
    ] {
        let lab = Lab::with_target(
            "-fsanitize=address",
            &format!(
                "static volatile char *volatile gone, other; __attribute__((noinline)) static void lend(void) {{ char local[8]; gone = local; }}
                HARNESS {{ lend(); {use_of_it} return 0; }}"
            ),
        );
        let shown = lab.fuzz("--runs 100000 --stop-on-finding");
        assert_eq!(shown["findings"][0]["error"], "stack-use-after-return", "{use_of_it}");
    }
}

#[test]
fn a_use_after_return_is_found_in_a_function_with_many_comparisons() {
    // That is more than have their hooks inlined.
    let comparisons: String = (0..100).map(|value| format!("if (other == {value}) other += 3;")).collect();
    for lender in ["lend(struct block given) { struct block local = {};", "lend(struct block local) {"] {
        let lab = Lab::with_target(
            "-O2 -fsanitize=address",
            &format!(
                "static volatile char *volatile gone, other; struct block {{ char bytes[64]; }} volatile lent;
                __attribute__((noinline)) void {lender} gone = local.bytes; {comparisons} }}
                HARNESS {{ lend(lent); if (size == 3) KEEP(*gone); return 0; }}"
            ),
        );
        let shown = lab.fuzz("--runs 20000 --stop-on-finding");
        assert_eq!(shown["findings"][0]["error"], "stack-use-after-return", "{lender}");
    }
}

#[test]
fn a_use_after_free_is_found_however_much_the_run_frees_in_between() {
    let lab = Lab::with_target(
        "-fsanitize=address",
        "HARNESS { if (size != 3) return 0; volatile char *first = malloc(4000); free((void *)first);
        for (int i = 0; i < 20000; i++) { void *volatile block = malloc(4000); free(block); }
        static void *volatile held[9000]; for (int i = 0; i < 9000; i++) held[i] = malloc(4000);
        return *first; }",
    );
    lab.write("seeds/a", "abc");
    let shown = lab.fuzz("-i seeds --runs 0 --timeout 20000");
    assert_eq!(
        (findings(&shown), &shown["findings"][0]["error"]),
        (vec![("crash", 4)], &"heap-use-after-free".into())
    );
}
