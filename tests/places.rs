//! Every failure has a place, whatever the build, the thread and the target's own signal handlers.

use crate::lab::{Lab, findings, list};
use serde_json::Value;

const NOINLINE: &str = "'-DNOINLINE=__attribute__((noinline))'";
/// The two kinds of target, as the start of a function that has `data` and `size`.
const ENTRIES: [&str; 2] = ["HARNESS {", "int main(void) { char data[9]; long size = read(0, data, 9);"];

fn c_target(flags: &str, source: &str) -> Lab {
    Lab::with_target(&format!("{NOINLINE} -include signal.h {flags}"), source)
}

fn cxx_target(flags: &str, source: &str) -> Lab {
    let lab = Lab::new();
    lab.source("target.cc", source).ok(&format!("wayfuzz-c++ -O1 {NOINLINE} {flags} target.cc -o target"));
    lab
}

/// Runs each letter as a seed, and checks that each finding happens again.
#[track_caller]
fn run_letters(lab: &Lab, letters: &str) -> Value {
    for letter in letters.chars() {
        lab.write(&format!("seeds/{letter}"), letter.to_string());
    }
    let shown = lab.fuzz("-i seeds --runs 0 --timeout 300");
    assert!(list(&shown["findings"]).iter().all(|finding| finding["reproducible"] == true), "{shown}");
    shown
}

/// A text of each finding, by its JSON pointer, sorted.
fn texts<'a>(shown: &'a Value, pointer: &str) -> Vec<&'a str> {
    let text = |finding: &'a Value| finding.pointer(pointer).unwrap().as_str().unwrap();
    let mut texts: Vec<_> = list(&shown["findings"]).iter().map(text).collect();
    texts.sort();
    texts
}

#[test]
fn a_run_that_ends_its_own_process_is_placed_at_the_call() {
    let lab = c_target(
        "",
        "HARNESS { if (!size) return 0; if (data[0] == 'e') _exit(0);
        if (data[0] == 'k') raise(SIGKILL);
        if (data[0] == 'l') kill(getpid(), SIGKILL);
        if (data[0] == 'u') raise(SIGUSR1);
        if (data[0] == 'v' && !vfork()) _Exit(1); return 0; }",
    );
    assert_eq!(findings(&run_letters(&lab, "ekluv")), [1, 2, 3, 4].map(|line| ("crash", line)));
}

#[test]
fn a_smashed_stack_is_placed_and_is_no_stack_overflow() {
    let smash = |name, byte, count| {
        format!(
            "NOINLINE void {name}(void) {{ char small[32], *volatile to = small; memset(to, {byte}, {count}); KEEP(0); }}\n"
        )
    };
    let source = [smash("letters", 65, 200), smash("zeros", 0, 200), smash("far", 65, 1 << 24)].concat()
        + "HARNESS { if (size) (data[0] == 'a' ? letters : data[0] == 'b' ? zeros : far)(); KEEP(0); return 0; }";
    let shown = run_letters(&c_target("-fno-builtin", &source), "abc");
    assert_eq!(findings(&shown), [1, 2, 3].map(|line| ("crash", line)));
    assert_eq!(texts(&shown, "/summary"), ["a smashed stack"; 3]);
}

#[test]
fn a_fault_is_placed_at_its_line_whatever_its_handler_does_to_end_the_run() {
    let handler = "static char how; static void handle(int number) { if (how == 'a') _exit(0); if (how == 'b') exit(0); \
        if (how == 'c') abort(); signal(number, SIG_DFL); if (how == 'd') raise(number); }";
    let faults: String = ('a'..='e')
        .map(|letter| format!("\nif (how == '{letter}') *(volatile int *){} = 1;", letter as u8))
        .collect();
    for (entry, flags) in [(ENTRIES[0], ""), (ENTRIES[1], ""), (ENTRIES[0], "-fsanitize=address")] {
        let source = format!(
            "{handler} {entry} signal(SIGSEGV, handle); how = size ? data[0] : 0; {faults} return 0; }}"
        );
        let shown = run_letters(&c_target(&format!("-O0 {flags}"), &source), "abcde");
        assert_eq!(findings(&shown), [2, 3, 4, 5, 6].map(|line| ("crash", line)), "{entry} {flags}");
    }
}

#[test]
fn a_fault_that_the_target_recovers_from_is_forgotten() {
    for entry in ENTRIES {
        let source = format!(
            "#include <setjmp.h>
            static sigjmp_buf back; static void handle(int number) {{ siglongjmp(back, 1); }}
            {entry} assert(signal(SIGILL, handle) == SIG_DFL); if (!sigsetjmp(back, 1)) __builtin_trap();
            assert(signal(SIGILL, SIG_DFL) == handle);
            if (size && data[0] == 'c') *(volatile int *)8 = 1;
            if (size && data[0] == 'h') for (;;) KEEP(0); return 0; }}"
        );
        assert_eq!(findings(&run_letters(&c_target("-O0", &source), "ach")), [("crash", 5), ("hang", 6)]);
    }
}

#[test]
fn a_hang_in_sleep_is_placed_at_the_call() {
    for entry in ENTRIES {
        let source = format!(
            "NOINLINE void nap(void) {{ sleep(1000); KEEP(0); }}
            {entry} if (size && data[0] == 'a') nap();
            if (size && data[0] == 'b') abort(); return 0; }}"
        );
        assert_eq!(findings(&run_letters(&c_target("", &source), "ab")), [("crash", 3), ("hang", 1)]);
    }
}

#[test]
fn a_failure_on_a_thread_is_placed_in_that_thread_though_it_blocks_signals() {
    let source = "NOINLINE int deep(int n) { volatile char pad[256]; pad[0] = n; return n < 0 ? 0 : deep(n + 1) + pad[0]; }
        NOINLINE void spin() { for (;;) KEEP(0); }
        NOINLINE void nap() { sleep(1000); KEEP(0); }
        HARNESS { std::thread([=] { sigset_t all; sigfillset(&all); pthread_sigmask(SIG_BLOCK, &all, 0); \
        if (!size) return; if (data[0] == 'd') KEEP(deep(0)); if (data[0] == 's') spin(); if (data[0] == 'n') nap(); \
        }).join(); return 0; }";
    let shown = run_letters(&cxx_target("-include thread -include signal.h", source), "dns");
    assert_eq!(findings(&shown), [("crash", 1), ("hang", 2), ("hang", 3)]);
    assert!(texts(&shown, "/summary").contains(&"stack overflow"));
}

#[test]
fn an_exception_gives_its_type_and_text_at_the_line_that_called_the_library() {
    let lab = cxx_target(
        "",
        "#include <stdexcept>\n#include <vector>
        HARNESS { if (size && data[0] == 'a') throw std::length_error(\"too many rows\");
        if (size && data[0] == 'b') throw 7;
        if (size && data[0] == 'c') KEEP(std::vector<int>(size).at(5)); return 0; }",
    );
    let shown = run_letters(&lab, "abc");
    assert_eq!(findings(&shown), [("crash", 3), ("crash", 4), ("crash", 5)]);
    let summaries = texts(&shown, "/summary");
    assert_eq!(summaries[..2], ["uncaught int", "uncaught std::length_error: too many rows"]);
    assert!(summaries[2].starts_with("uncaught std::out_of_range: vector"), "{summaries:?}");
}

#[test]
fn tsans_summary_is_whole() {
    let lab = c_target(
        "-fsanitize=thread",
        "#include <pthread.h>
        HARNESS { pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; if (size) pthread_mutex_unlock(&lock); return 0; }",
    );
    let summary = "ThreadSanitizer: unlock of an unlocked mutex (or by a wrong thread)";
    assert_eq!(texts(&run_letters(&lab, "a"), "/summary"), [summary]);
}

#[test]
fn a_stripped_targets_failures_are_told_apart_by_their_offsets() {
    let source = "NOINLINE void one(char *block) { KEEP(block[1ul << 40]); } NOINLINE void two(char *block) { KEEP(block[1ul << 41]); }
        NOINLINE void spin(void) { for (volatile int i = 0;; i++) if (i % 3) KEEP(i); }
        HARNESS { if (size != 1) return 0; char *block = malloc(1); KEEP(block);
        if (data[0] == 'a') one(block); if (data[0] == 'b') two(block); if (data[0] == 'h') spin();
        if (data[0] == 'c') { KEEP(1); exit(1); } if (data[0] == 'd') { KEEP(2); exit(2); }
        if (data[0] == 'm') KEEP(malloc(3ul << 30)); if (data[0] == 'n') KEEP(calloc(5ul << 30, 1));
        if (data[0] == 'x') KEEP(block[1]); if (data[0] == 'y') block[2] = 1; KEEP(block); free(block); return 0; }";
    for (flags, letters) in [("-s", "abcdhmn"), ("-s -fsanitize=address", "mnxy")] {
        let lab = c_target(&format!("{flags} -mllvm -enable-tail-merge=0"), source);
        let shown = run_letters(&lab, letters);
        let places = texts(&shown, "/location/function");
        assert!(places.iter().all(|place| place.starts_with("target+0x")), "{places:?}");
        assert_eq!(
            places.iter().collect::<std::collections::BTreeSet<_>>().len(),
            letters.len(),
            "{places:?}"
        );
        lab.ok("rm -r out");
        assert_eq!(texts(&run_letters(&lab, letters), "/id"), texts(&shown, "/id"));
    }
}

#[test]
fn split_dwarf_names_functions_as_whole_dwarf_does() {
    let source =
        "NOINLINE void f(void) { *(volatile int *)8 = 1; } HARNESS { if (size) f(); KEEP(0); return 0; }";
    let [whole, split] = ["-g", "-g -gsplit-dwarf"].map(|flags| run_letters(&c_target(flags, source), "a"));
    assert_eq!(
        (texts(&split, "/location/function"), texts(&split, "/id")),
        (vec!["f"], texts(&whole, "/id"))
    );
}

#[test]
fn a_c_function_with_a_short_name_is_not_taken_for_a_mangled_type() {
    let lab = Lab::with_target("-O0", "void f(void) { abort(); }\nHARNESS { if (size) f(); return 0; }");
    assert_eq!(texts(&run_letters(&lab, "a"), "/location/function"), ["f"]);
}

#[test]
fn code_that_was_merged_from_two_lines_gets_a_line_of_its_function() {
    let lab = c_target(
        "-O2",
        "NOINLINE void check(const uint8_t *data) { if (data[0] == 'a')
        abort(); KEEP(0); if (data[0] == 'b')
        abort(); }
        HARNESS { if (size) check(data); return 0; }",
    );
    let shown = run_letters(&lab, "a");
    assert_eq!(texts(&shown, "/location/function"), ["check"]);
    assert!(matches!(findings(&shown)[..], [("crash", 1..=3)]), "{shown}");
}

#[test]
fn a_function_that_libc_inlines_is_blamed_on_its_caller() {
    let lab = c_target("-O2", "\nHARNESS { char *volatile text = 0; if (size) KEEP(atoi(text)); return 0; }");
    assert_eq!(findings(&run_letters(&lab, "a")), [("crash", 2)]);
}

#[test]
fn a_search_goes_on_with_its_build_when_the_file_is_replaced() {
    let lab =
        c_target("", "HARNESS { if (size) rename(\"other\", \"target\");\nif (size) abort(); return 0; }");
    lab.source("other.c", "\n\n\nHARNESS { if (size) *(volatile int *)8 = 1; return 0; }");
    lab.ok("wayfuzz-cc other.c -o other");
    assert_eq!(findings(&run_letters(&lab, "abc")), [("crash", 2)]);
    assert!(!lab.path("other").exists());
}

#[test]
fn crashes_that_leave_no_stack_are_told_apart_by_how_they_end() {
    let lab = c_target(
        "-include sys/syscall.h",
        "HARNESS { if (size && data[0] == 'e') syscall(SYS_exit_group, 3);
        if (size && data[0] == 'k') syscall(SYS_kill, getpid(), SIGKILL); return 0; }",
    );
    assert_eq!(texts(&run_letters(&lab, "ek"), "/summary"), ["exit status: 3", "signal: 9 (SIGKILL)"]);
}

#[test]
fn a_recursion_in_the_standard_library_is_blamed_on_its_caller() {
    let lab = cxx_target(
        "-include regex",
        "HARNESS { if (!size) return 0; std::string text(1 << 20, 'a'); std::regex pattern(\"a*\");
        if (data[0] == 'a') KEEP(std::regex_match(text, pattern));
        if (data[0] == 'b') KEEP(std::regex_search(text, pattern)); return 0; }",
    );
    assert_eq!(findings(&run_letters(&lab, "ab")), [("crash", 2), ("crash", 3)]);
}

#[test]
fn a_fault_is_placed_though_its_signal_is_ignored() {
    let lab = c_target(
        "-O0",
        "HARNESS { signal(SIGSEGV, SIG_IGN); signal(SIGABRT, SIG_IGN); raise(SIGSEGV);
        if (size && data[0] == 'a') abort();
        if (size && data[0] == 's') *(volatile int *)8 = 1; return 0; }",
    );
    assert_eq!(findings(&run_letters(&lab, "asx")), [("crash", 2), ("crash", 3)]);
}

#[test]
fn a_static_program_starts_threads_and_has_their_faults_placed() {
    let lab = c_target(
        "-static -include pthread.h",
        "static void *run(void *letter) { if (*(char *)letter == 'a') *(volatile int *)8 = 1; return 0; }
        int main(void) { char letter = getchar(); pthread_t thread; assert(!pthread_create(&thread, 0, run, &letter));
        return pthread_join(thread, 0); }",
    );
    assert_eq!(findings(&run_letters(&lab, "ab")), [("crash", 1)]);
}

#[test]
fn a_target_that_has_written_over_the_heap_still_has_its_stacks_named() {
    let lab = Lab::with_target(
        "",
        "HARNESS { if (size != 1) return 0; char *start = 0, *end = 0, line[999]; FILE *maps = fopen(\"/proc/self/maps\", \"r\");
        while (fgets(line, sizeof line, maps)) if (strstr(line, \"[heap]\")) sscanf(line, \"%p-%p\", (void **)&start, (void **)&end);
        for (volatile char *at = start; at + 8 < end; at++) if (!memcmp((char *)at, \"/target\", 8)) at[1] = '?';
        abort(); }",
    );
    assert_eq!(findings(&lab.write("seed", "x").fuzz("-i seed --runs 0")), [("crash", 4)]);
}
