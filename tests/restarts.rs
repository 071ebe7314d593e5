//! What a worker does to make failures and ASan cheaper changes no finding.

use crate::lab::{Lab, findings};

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
