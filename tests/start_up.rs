//! Targets that do much, or something unusual, before or after they take inputs.

use crate::lab::{Lab, findings, list};

/// Source in which `note()` adds a line to the file `notes`, and `BOOM` aborts on that word.
const NOTE: &str = "#include <fcntl.h>\n#include <pthread.h>\n#include <semaphore.h>\n#include <sys/file.h>\n#include <sys/wait.h>\n\
    static void note(void) { int fd = open(\"notes\", O_CREAT | O_APPEND | O_WRONLY, 0600); write(fd, \"\\n\", 1); close(fd); }\n\
    #define BOOM(data, size) if (size >= 4 && !memcmp(data, \"BOOM\", 4)) abort()\n#line 1\n";

fn lab_with(flags: &str, source: &str) -> Lab {
    Lab::with_target(&format!("-w -pthread {flags}"), &format!("{NOTE}{source}"))
}

fn notes(lab: &Lab) -> usize {
    std::fs::read(lab.path("notes")).map_or(0, |lines| lines.len())
}

#[test]
fn tables_that_runs_build_on_first_use_are_not_built_again_and_again() {
    let lab = lab_with(
        "",
        "static char *tables[2];
        HARNESS { int which = size > 2; if (!tables[which]) { note(); tables[which] = malloc(300 << 20); KEEP(tables[which]); } return 0; }",
    );
    assert_eq!(findings(&lab.fuzz("--runs 50000")), []);
    assert_eq!(notes(&lab), 2);
}

#[test]
fn a_target_that_keeps_a_large_block_in_every_run_is_still_replaced() {
    let lab =
        lab_with("", "HARNESS { static int runs; if (!runs++) note(); KEEP(malloc(64 << 20)); return 0; }");
    lab.fuzz("--runs 3000");
    assert!(notes(&lab) > 3);
}

#[test]
fn a_slow_first_run_is_no_hang_whichever_input_brings_it() {
    for (condition, microseconds) in
        [("1", 900_000), ("size >= 4", 900_000), ("size && *data == 'B'", 400_000)]
    {
        let lab = lab_with(
            "",
            &format!(
                "HARNESS {{ static int is_set_up; if (!({condition})) return 0; if (!is_set_up++) usleep({microseconds});
                BOOM(data, size); return 0; }}"
            ),
        );
        let shown = lab.fuzz("--timeout 200 --runs 100000 --stop-on-finding");
        assert_eq!(findings(&shown), [("crash", 2)], "{condition}");
        assert_eq!(shown["findings"][0]["reproducible"], true);
        lab.exits(1, "wayfuzz check out").says("1 still there").omits("hang");
    }
}

#[test]
fn a_seed_that_hangs_does_not_cost_a_later_seed_its_wait() {
    let lab = lab_with(
        "",
        "HARNESS { static int is_set_up; while (size == 1) pause();
        if (size == 4 && !is_set_up++) usleep(300000); return 0; }",
    );
    lab.write("seeds/a", "a").write("seeds/b", "slow");
    assert_eq!(findings(&lab.fuzz("-i seeds --timeout 200 --runs 0")), [("hang", 1)]);
}

#[test]
fn an_input_that_is_slow_each_time_is_a_hang_even_as_the_first_run() {
    let lab = lab_with("", "HARNESS { if (size == 0) usleep(300000); return 0; }");
    assert_eq!(findings(&lab.fuzz("--timeout 200 --runs 1")), [("hang", 1)]);
}

const HELPER_THREAD: &str = "static sem_t asked, answered;
    static void *help(void *unused) { for (;;) { sem_wait(&asked); sem_post(&answered); } }
    __attribute__((constructor)) static void start(void) { pthread_t thread; sem_init(&asked, 0, 0); sem_init(&answered, 0, 0); pthread_create(&thread, 0, help, 0); }
    void ask(void) { sem_post(&asked); sem_wait(&answered); }\n#line 1\n";

#[test]
fn runs_have_the_thread_that_a_constructor_starts() {
    let body =
        "char text[9]; size_t size = read(0, text, 9); ask(); BOOM(text, size); if (*text & 1) _exit(3);";
    for (flags, source) in [
        ("", "HARNESS { ask(); BOOM(data, size); return 0; }".to_owned()),
        ("", format!("int main(void) {{ {body} }}")),
        ("-fsanitize=address", format!("int main(void) {{ __AFL_INIT(); {body} }}")),
    ] {
        let lab = lab_with(flags, &format!("{HELPER_THREAD}{source}"));
        assert_eq!(findings(&lab.fuzz("--runs 20000 --stop-on-finding")), [("crash", 1)], "{source}");
    }
    let lab = Lab::new();
    lab.source("library.c", &format!("{NOTE}{HELPER_THREAD}"))
        .source("target.c", &format!("{NOTE}void ask(void); int main(void) {{ {body} }}"))
        .ok("clang-22 -w -shared -fPIC -I\"$REPO/runtime/include\" library.c -o libhelp.so
            wayfuzz-cc -w -O1 target.c -L. -lhelp -Wl,-rpath,\"$PWD\" -o target");
    lab.write("seeds/a", "abcd");
    assert_eq!(findings(&lab.fuzz("-i seeds --runs 20000 --stop-on-finding")), [("crash", 1)]);
}

#[test]
fn a_slow_start_up_with_threads_is_repeated_only_for_runs_that_need_them() {
    let main = "int main(void) { usleep(50000); __AFL_INIT(); int first = getchar(); if (first == 'A') ask();
        struct stat tasks; stat(\"/proc/self/task\", &tasks); if (first == 'C' && tasks.st_nlink < 4) abort(); }";
    let lab = lab_with("--domains=coverage", &format!("{HELPER_THREAD}\n#include <sys/stat.h>\n{main}"));
    lab.write("idle/a", "B").write("asking/a", "A").write("counting/a", "C");
    lab.ok("wayfuzz run -o three -i counting --runs 3 --seed 1 --time 300 -- ./target");
    lab.ok("wayfuzz run -o one -i idle --runs 3 --seed 1 --time 300 -- ./target")
        .says("runs lacked the threads");
    lab.ok("wayfuzz run -o two -i asking --runs 3 --seed 1 --time 300 -- ./target")
        .omits("runs lacked the threads");
}

#[test]
fn a_target_that_allows_one_process_is_fuzzed_and_its_findings_are_confirmed() {
    let lock = |mode| format!("if (flock(open(\"lock\", O_CREAT | O_RDWR, 0600), {mode})) exit(1);");
    let at_start = |mode| {
        format!("int LLVMFuzzerInitialize(int *argc, char ***argv) {{ {} return 0; }} HARNESS {{", lock(mode))
    };
    let in_first_run = format!("HARNESS {{ static int runs; if (!runs++) {}", lock("LOCK_EX | LOCK_NB"));
    for (start, workers) in [(at_start("LOCK_EX | LOCK_NB"), 1), (at_start("LOCK_EX"), 2), (in_first_run, 1)]
    {
        let lab = lab_with(
            "--domains=cmp,perf",
            &format!(
                "{start} BOOM(data, size);
                for (size_t i = 0; i < size; i++) if (data[i] == '(') for (size_t j = i; j < size && data[j] != ')'; j++) KEEP(j);
                return 0; }}"
            ),
        );
        lab.write("seeds/a", "((((((((((").write("seeds/b", "BOOM");
        let run = lab.exits(
            1,
            &format!("wayfuzz run -o out -i seeds -j {workers} --seed 1 --runs 200 --time 300 -- ./target"),
        );
        assert_eq!(run.all.contains("only 1 of 2 workers ran"), workers == 2, "{}", run.all);
        lab.exits(1, "wayfuzz grow out seeds/a --seed 1 --runs 2000 --time 300");
        let shown = lab.sh("wayfuzz show out --json").json();
        assert_eq!(findings(&shown), [("crash", 1), ("superlinear", 2)], "{start}");
        assert!(list(&shown["findings"]).iter().all(|finding| finding["reproducible"] == true));
    }
}

#[test]
fn the_work_before_afl_init_is_not_repeated_after_a_crash_a_hang_or_the_end_of_the_loop() {
    let lab = lab_with(
        "",
        "__AFL_FUZZ_INIT(); int main(void) { if (!fork()) { note(); _exit(0); } wait(0); __AFL_INIT(); unsigned char *text = __AFL_FUZZ_TESTCASE_BUF;
        while (__AFL_LOOP(50)) { if (__AFL_FUZZ_TESTCASE_LEN && *text == 'C') abort();
        if (__AFL_FUZZ_TESTCASE_LEN == 4 && !memcmp(text, \"hang\", 4)) pause(); } }",
    );
    lab.write("seeds/c", "C").write("seeds/h", "hang").write("seeds/other", "other");
    assert_eq!(findings(&lab.fuzz("-i seeds --runs 5000 --timeout 100")), [("crash", 2), ("hang", 3)]);
    assert!(notes(&lab) <= 12, "{}", notes(&lab));
}

#[test]
fn the_code_after_afl_loop_runs_and_a_crash_there_is_a_finding() {
    for init in ["", "__AFL_INIT();"] {
        let lab = lab_with(
            "",
            &format!(
                "int main(void) {{ char last = 0; {init} FILE *log = fopen(\"notes\", \"a\"); while (__AFL_LOOP(10)) read(0, &last, 1);
                if (last == '!') abort();
                fputc('\\n', log); if (last & 1) {{ fflush(log); _exit(1); }} }}"
            ),
        );
        assert_eq!(findings(&lab.write("seeds/a", "a").fuzz("-i seeds --runs 100")), []);
        assert!(notes(&lab) >= 10);
        (0..30).for_each(|number| _ = lab.write(&format!("seeds/{number}"), format!("!{number}")));
        let shown = lab.fuzz("-i seeds --runs 0");
        assert_eq!(findings(&shown), [("crash", 2)]);
        assert_eq!(shown["findings"][0]["reproducible"], true);
        lab.exits(1, "wayfuzz check out").says("1 still there");
    }
}

#[test]
fn a_program_that_is_slow_to_exit_after_its_loop_has_no_hang() {
    let lab = lab_with("", "int main(void) { while (__AFL_LOOP(50)) getchar(); pause(); }");
    assert_eq!(findings(&lab.fuzz("--runs 120 --timeout 200")), []);
}

const PICKS_BY_EXTENSION: &str =
    "int main(int argc, char **argv) { const char *dot = strrchr(argv[1], '.'); char text[8];
    if (!dot || strcmp(dot, \".img\")) return 1;
    if (argc > 2) fclose(fopen(argv[2], \"w\"));
    size_t size = read(open(argv[1], O_RDONLY), text, 8); BOOM(text, size); }";

#[test]
fn the_inputs_file_has_the_extension_that_follows_its_mark_in_every_command() {
    let lab = lab_with("", PICKS_BY_EXTENSION);
    lab.ok("wayfuzz run -o plain --runs 200 --time 300 -- ./target @@")
        .says("@@.png for one with that extension");
    let shown = lab
        .write("seeds/a", "hello")
        .fuzz_command("-i seeds --runs 5000 --stop-on-finding", "./target @@.img @@.out");
    assert_eq!(findings(&shown), [("crash", 4)]);
    let id = shown["findings"][0]["id"].as_str().unwrap();
    lab.exits(1, &format!("wayfuzz replay out {id}"));
    lab.ok("clang-22 -w -I\"$REPO/runtime/include\" target.c -o plain-build");
    lab.ok(&format!("wayfuzz export out {id} sent --plain './plain-build @@.img'"));
    let advisory = std::fs::read_to_string(lab.path("sent/advisory.md")).unwrap();
    assert!(advisory.contains("SIGABRT"), "{advisory}");
    let command =
        advisory.lines().find(|line| line.starts_with("cp ")).unwrap_or_else(|| panic!("{advisory}"));
    lab.exits(134, &format!("cp target sent; cd sent; {command} || exit $?"));
    lab.exits(1, "cc -Wall -Wextra -Werror sent/*.c -o test; ./test ./target @@.img").says("FAILED: Aborted");
}

#[test]
fn sigkill_leaves_no_file_of_an_input_behind() {
    let lab = lab_with("", PICKS_BY_EXTENSION);
    lab.ok("mkdir tmp; TMPDIR=$PWD/tmp setsid wayfuzz run -o out -j 2 --time 300 -- ./target @@.img @@.out & fuzzer=$!
        until [ -n \"$(find tmp -name '*.out')\" ]; do sleep 0.05; done
        kill -KILL -- -$fuzzer
        while [ -n \"$(ls -A tmp)\" ]; do sleep 0.05; done");
}

#[test]
fn a_library_that_a_run_opens_gives_its_literals() {
    let lab = Lab::with_target(
        "",
        "#include <dlfcn.h>
        HARNESS { if (size) ((void (*)(const uint8_t *, size_t))dlsym(dlopen(\"./plugin.so\", RTLD_NOW), \"parse\"))(data, size); return 0; }",
    );
    // Only the literal gets past the hash.
    lab.source(
        "plugin.c",
        "static uint64_t hash(const char *text, size_t size) { uint64_t sum = 7; while (size--) sum = (sum ^ sum >> 29 ^ *text++) * 0x9e3779b97f4a7c15; return sum; }
        const char *volatile word = \"chrysanthemum\";
        void parse(const uint8_t *data, size_t size) { if (size >= 13 && hash((const char *)data, 13) == hash(word, 13)) abort(); }",
    )
    .ok("wayfuzz-cc -O1 -shared -fPIC plugin.c -o plugin.so");
    assert_eq!(findings(&lab.fuzz("--runs 500000 --stop-on-finding")), [("crash", 3)]);
}
