//! A harness as ClusterFuzz and OSS-Fuzz call it: what they read in its log, and the flags and files that they count on.

use crate::lab::Lab;

/// The part of ClusterFuzz's sanitizer options that changes a report.
const CLUSTERFUZZ: &str = "export ASAN_OPTIONS=exitcode=77:handle_abort=1:handle_sigill=1:fast_unwind_on_fatal=1 \
    UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1";
/// How the frames start that ClusterFuzz leaves out of a crash state, of those that the tests can meet.
const IGNORED_STARTS: &str = "abort exit raise pthread_kill gsignal malloc calloc realloc free operator main _start \
    strcmp __strcmp __assert_ __GI_ __libc_ __pthread_kill __run_exit_handlers __sanitizer __asan __ubsan __interceptor_ \
    __cxa_throw fuzzer::";
/// The libraries whose frames it leaves out.
const IGNORED_LIBRARIES: [&str; 2] = ["libc.so", "libstdc++.so"];

/// The top three frames of a log's first stack, by which ClusterFuzz tells bugs apart.
fn crash_state(log: &str) -> Vec<&str> {
    let lines = log.lines().map(str::trim).skip_while(|line| !line.starts_with("#0 "));
    let frames = lines.take_while(|line| line.starts_with('#')).filter_map(|line| line.splitn(3, ' ').nth(2));
    let frames = frames.map(|frame| frame.trim().trim_start_matches("in ")).filter(|frame| {
        !IGNORED_STARTS.split_whitespace().any(|start| frame.starts_with(start))
            && !IGNORED_LIBRARIES.iter().any(|library| frame.contains(library))
    });
    frames.filter_map(|frame| frame.split(['(', ' ']).next()).take(3).collect()
}

/// Checks that each word's failure has libFuzzer's exit code and crash state, in a replay and in fuzzing.
fn assert_crash_states_agree(sanitizers: &str, words: &str) {
    let lab = Lab::new();
    let flags = format!("-O1 -fno-omit-frame-pointer -gline-tables-only -fsanitize={sanitizers}");
    lab.ok(&format!(
        "cp \"$REPO/tests/fixtures/stacks.cpp\" .; wayfuzz-c++ {flags} stacks.cpp -o ours; clang++-22 {flags} stacks.cpp -o theirs"
    ));
    for word in words.split(' ') {
        let run = |command: &str| lab.write("in/input", word).sh(&format!("{CLUSTERFUZZ}; {command}"));
        // Debian builds libFuzzer without frame pointers, so the fast unwinder would stop inside it.
        let theirs = run("ASAN_OPTIONS+=:fast_unwind_on_fatal=0 ./theirs in/input");
        assert!(crash_state(&theirs.all).contains(&"LLVMFuzzerTestOneInput"), "{word}\n{}", theirs.all);
        for ours in ["./ours in/input", "./ours -runs=0 in"].map(run) {
            let [our_state, their_state] = [&ours, &theirs].map(|run| (run.code, crash_state(&run.all)));
            assert_eq!(our_state, their_state, "{word}\n{}\n{}", ours.all, theirs.all);
        }
    }
}

#[test]
fn crash_states_are_libfuzzers_without_a_sanitizer() {
    assert_crash_states_agree("fuzzer", "abort assert throw raise trap exit");
}

#[test]
fn crash_states_are_libfuzzers_with_sanitizers() {
    assert_crash_states_agree(
        "fuzzer,address,undefined",
        "trap exit null huge new endless over regrow overflow malloc aligned posix",
    );
}

#[test]
fn under_fork_the_log_has_only_the_failure_that_ends_it() {
    let lab = Lab::with_target(
        "-fsanitize=fuzzer,address",
        "HARNESS { fputs(\"chatter\\n\", stderr);
        while (size == 1 && *data == 'h') sleep(1);
        if (size == 2 && !memcmp(data, \"oo\", 2)) *(volatile char *)malloc(3ul << 30) = 1;
        if (size == 3 && !memcmp(data, \"bug\", 3)) { fputs(\"last words\\n\", stderr); KEEP(data[3]); }
        return 0; }",
    );
    lab.write("seeds/1", "h").write("seeds/2", "oo").write("seeds/3", "bug");
    let run = lab.exits(1, "./target -fork=1 -timeout=1 -runs=0 seeds");
    run.says("last words").says("heap-buffer-overflow").says("Test unit written to ./crash-");
    assert_eq!(["Test unit written", "ERROR: ", "chatter"].map(|text| run.all.matches(text).count()), [1; 3]);
    lab.ok("grep -qx h timeout-*; grep -qx oo oom-*; rm seeds/1 crash-*");
    let run = lab.ok("./target -fork=1 -ignore_crashes=1 -runs=0 seeds; grep -qx bug crash-*");
    run.omits("Test unit written").omits("ERROR: ");
    // Each worker meets a crash of its own, at the same time.
    lab.write("seeds/2", "bug").write("seeds/4", "bug");
    assert_eq!(lab.exits(1, "./target -fork=3 -runs=0 seeds").all.matches("ERROR: ").count(), 1);
}

#[test]
fn an_oom_ends_the_run_before_the_target_uses_the_pointer() {
    let lab = Lab::with_target(
        "-fsanitize=fuzzer,address",
        "HARNESS { if (size == 4) { char *volatile block = malloc(3000ul << 20); *block = 1; free(block); }
        if (size == 5) { void *volatile block = malloc(-1ul / 2); free(block); } return 0; }",
    );
    lab.write("in/input", "AAAA").write("endless/input", "AAAAA");
    for command in ["./target -runs=0 in", "./target oom-*"] {
        lab.exits(71, command).says("out-of-memory (malloc(3145728000))").omits("SEGV");
    }
    lab.ok(
        "export ASAN_OPTIONS=allocator_may_return_null=1; ./target -runs=0 endless; ./target endless/input",
    );
}

const OVERFLOWS: &str = "HARNESS { if (size == 3) KEEP(INT32_MAX + (int)size); return 0; }";

#[test]
fn a_report_that_ubsan_could_recover_from_fails_in_a_replay_too() {
    let lab = Lab::with_target(
        "-fsanitize=fuzzer,undefined",
        &format!(
            "__attribute__((constructor)) static void greet(void) {{ dprintf(1, \"once\"); }} {OVERFLOWS}"
        ),
    );
    lab.write("in/input", "bug").exits(1, "./target -runs=0 in");
    assert_eq!(lab.exits(1, "./target crash-*").says("signed integer overflow").out, "once");
    lab.ok("export UBSAN_OPTIONS=halt_on_error=0; ./target -runs=0 in; ./target crash-*");
    lab.exits(1, "ASAN_OPTIONS=halt_on_error=0 ./target crash-*");
}

#[test]
fn the_users_sanitizer_options_win_wherever_they_are() {
    let lab = Lab::with_target(
        "-fsanitize=fuzzer,address,undefined",
        "HARNESS { if (size == 3) KEEP(INT32_MAX + (int)size); if (size == 4) KEEP(data[4]);
        if (size == 5) KEEP(malloc(-1ul / 2)); return 0; }",
    );
    lab.write("overflow/input", "bug").write("over/input", "over").write("endless/input", "large");
    let symbolized = " in LLVMFuzzerTestOneInput ";
    lab.exits(1, "./target -runs=0 over").says(symbolized);
    lab.write("options", "symbolize=0");
    for choice in ["ASAN_OPTIONS=symbolize=0", "LSAN_OPTIONS=symbolize=false", "ASAN_OPTIONS=include=options"]
    {
        assert_eq!(crash_state(&lab.exits(1, &format!("{choice} ./target -runs=0 over")).all)[0], "");
    }
    let run = "wayfuzz run -o out -i endless --runs 0 --memory-limit 0 -- ./target";
    lab.ok(run);
    lab.exits(1, &format!("ASAN_OPTIONS=allocator_may_return_null=0 {run}")).says("allocation-size-too-big");

    lab.write(
        "options.c",
        "const char *__asan_default_options(void) { return \"symbolize=0\"; }
        const char *__ubsan_default_options(void) { return \"halt_on_error=0\"; }",
    );
    lab.ok("wayfuzz-cc -O1 -fsanitize=fuzzer,address,undefined target.c options.c -o target");
    assert_eq!(crash_state(&lab.exits(1, "./target -runs=0 over").all)[0], "");
    lab.ok("./target -runs=0 overflow; ./target overflow/input; wayfuzz run -o other -i overflow --runs 0 -- ./target");
    lab.exits(1, "UBSAN_OPTIONS=halt_on_error=1 ./target -runs=0 overflow");

    lab.write(
        "options.c",
        "const char *__ubsan_default_options(void) { return \"include_if_exists=absent\"; }",
    );
    lab.exits(
        1,
        "wayfuzz-cc -O1 -fsanitize=fuzzer,undefined target.c options.c -o target; ./target -runs=0 overflow",
    );
}

/// It adds a byte to the file `runs` for each input, and kills the engine at the input in the file `fatal`.
const COUNTS_RUNS: &str = "#include <fcntl.h>\n#include <signal.h>
    __attribute__((section(\"__libfuzzer_extra_counters\"))) uint8_t seen[256];
    HARNESS { int runs = open(\"runs\", O_WRONLY | O_APPEND | O_CREAT, 0600); write(runs, data, !!size); close(runs);
    char fatal = 0; int file = open(\"fatal\", O_RDONLY); read(file, &fatal, 1); close(file);
    if (size && *data == fatal) kill(getppid(), SIGKILL), pause();
    if (size && *data == '!') abort();
    if (size) seen[*data] = 1; return 0; }";

#[test]
fn a_merge_in_two_steps_runs_each_input_once() {
    let lab = Lab::with_target("-w -fsanitize=fuzzer", COUNTS_RUNS);
    lab.write("old/1", "a")
        .write("old/2", "aa")
        .write("old/3", "b")
        .write("old/4", "!")
        .write("new/1", "ccc");
    let merge = |arguments: &str| {
        let run =
            lab.ok(&format!(": > runs; rm -rf out; mkdir out; ./target -merge=1 out {arguments}; cat runs"));
        let summary = run.all.lines().find(|line| line.contains("new files with")).unwrap().to_owned();
        (run.out, summary, lab.files("out"))
    };
    assert_eq!(merge("-merge_control_file=control old").0, "ab!a");
    let (runs, summary, files) = merge("-merge_control_file=control old new");
    assert_eq!(runs, "c");
    assert_eq!(merge("old new"), ("ab!ac".into(), summary, files));
    // The input that covered `aa` has gone.
    lab.ok("rm old/1");
    assert!(merge("-merge_control_file=control old new").2.contains(&b"aa".to_vec()));
    lab.ok("wayfuzz-cc -w -O2 -fsanitize=fuzzer target.c -o target");
    assert_eq!(merge("-merge_control_file=control new").0, "c");
    lab.write("control", "2\n0\nold/3\nnew/1\nSTARTED 0 1\nFT 0 5 6\n");
    assert_eq!(merge("-merge_control_file=control new").0, "c");
    lab.exits(1, "./target -merge=1 -merge_control_file=absent/control out old")
        .says("cannot use the control file");
}

#[test]
fn a_killed_merge_goes_on_where_it_was() {
    let lab = Lab::with_target("-w -fsanitize=fuzzer", COUNTS_RUNS);
    lab.write("in/1", "a").write("in/2", "bb").write("in/3", "ccc").write("in/4", "dddd").write("fatal", "c");
    let merge = "mkdir -p out; ./target -merge=1 -merge_control_file=control out in";
    lab.exits(137, &format!("{merge} || exit $?"));
    let run = lab.ok(&format!("rm fatal; printf 'half a li' >> control; {merge}; cat runs"));
    assert_eq!(run.says("2 processed earlier").out, "abccd");
    assert_eq!(lab.files("out").len(), 4);
}

#[test]
fn a_kill_leaves_nothing_but_the_corpus() {
    let lab = Lab::with_target("-w -fsanitize=fuzzer", COUNTS_RUNS);
    lab.write("fatal", "k").write("seeds/1", "k").ok("mkdir corpus tmp");
    for flags in ["", "-fork=2", "-merge=1"] {
        lab.exits(137, &format!("TMPDIR=$PWD/tmp ./target {flags} -max_total_time=300 -ignore_crashes=1 corpus seeds || exit $?"));
        assert_eq!(lab.ok("ls -A tmp; ls -A corpus | grep -vx '[0-9a-f]\\{40\\}' || true").out, "");
    }
}

#[test]
fn extra_counters_guide_the_search() {
    let lab = Lab::with_target(
        "-fsanitize=fuzzer,address",
        "__attribute__((section(\"__libfuzzer_extra_counters\"))) uint8_t seen[259];
        HARNESS { for (int i = 0; i < 259; i++) if (seen[i]) abort(); if (size) seen[3 + *data]++; return 0; }",
    );
    lab.ok("mkdir corpus; ./target -seed=1 -runs=100000 corpus; ./target -runs=2 corpus/*");
    assert!(lab.files("corpus").len() >= 256);
}

#[test]
fn files_that_others_add_are_reloaded() {
    // No mutant of the harness's own is longer than a byte. It plays the other fuzzer too.
    let lab = Lab::with_target(
        "-fsanitize=fuzzer",
        "size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) { *data = 0; return 1; }
        HARNESS { if (!size) rename(\"first\", \"corpus/first\");
        if (size == 3) rename(\"second\", \"corpus/deeper/second\"); if (size == 4) abort(); return 0; }",
    );
    lab.write("first", "one").write("second", "next").ok("mkdir -p corpus/deeper");
    lab.exits(77, "./target -max_total_time=300 corpus").says("\tRELOAD cov: ");
    assert_eq!(lab.ok("grep -rlx one corpus; cat crash-*").out, "corpus/first\nnext");
    lab.ok("mv corpus/first corpus/deeper/second .; ./target -reload=0 -max_total_time=2 corpus");
}

#[test]
fn a_harness_sees_the_name_that_it_was_called_by() {
    let lab = Lab::with_target(
        "-fsanitize=fuzzer,address",
        "int LLVMFuzzerInitialize(int *argc, char ***argv) { if (strcmp(**argv, getenv(\"NAME\"))) exit(3); return 0; }
        HARNESS { return 0; }",
    );
    lab.write("in/input", "x")
        .ok("ln -s target alias; export NAME=./alias; ./alias -runs=100; ./alias in/input
        NAME=-other; (exec -a -other ./target -runs=100)");
}

#[test]
fn a_mutator_that_dies_leaves_its_input_as_the_artifact() {
    let lab = Lab::with_target(
        "-fsanitize=fuzzer,address",
        "#define DIES(word) (size == 4 && !strcmp(getenv(\"DEATH\"), word))
        size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
            if (DIES(\"abort\")) abort(); if (DIES(\"exit\")) exit(0); if (DIES(\"over\")) KEEP(data[room]); return size; }
        size_t LLVMFuzzerCustomCrossOver(const uint8_t *a, size_t size, const uint8_t *b, size_t b_size, uint8_t *out, size_t room, unsigned seed) {
            if (DIES(\"cross\")) abort(); return 0; }
        HARNESS { if (size == 4) KEEP(size); return 0; }",
    );
    lab.write("in/input", "seed");
    for (death, flags, code, error, function) in [
        ("abort", "", 77, "deadly signal", "LLVMFuzzerCustomMutator"),
        ("exit", "", 77, "fuzz target exited", "LLVMFuzzerCustomMutator"),
        ("over", "-fork=1", 1, "heap-buffer-overflow", "LLVMFuzzerCustomMutator"),
        ("cross", "", 77, "deadly signal", "LLVMFuzzerCustomCrossOver"),
    ] {
        let run = lab.exits(code, &format!("DEATH={death} ./target {flags} -seed=1 -runs=100000 in"));
        run.says(error).says("Test unit written to ./crash-").omits("Done ");
        assert_eq!(crash_state(&run.all), [function], "{}", run.all);
        lab.ok("grep -qx seed crash-*; rm crash-*");
    }
}

#[test]
fn a_crash_at_start_up_is_reported_whole() {
    let lab = Lab::with_target(
        "-fsanitize=fuzzer,address",
        "int LLVMFuzzerInitialize(int *argc, char ***argv) { char *volatile block = malloc(1); return block[1]; }
        HARNESS { return 0; }",
    );
    let run = lab.exits(1, "./target -runs=1");
    assert_eq!(crash_state(&run.says("SUMMARY: ").says("dies at start-up").all), ["LLVMFuzzerInitialize"]);
}

#[test]
fn a_chdir_at_start_up_moves_every_path() {
    let source = "int LLVMFuzzerInitialize(int *argc, char ***argv) { if (chdir(\"inner\")) exit(3); return 0; }
        __attribute__((constructor)) static void earlier(void) { if (chdir(\"outer\")) exit(4); }
        HARNESS { if (size == 2) KEEP(size); if (size > 6 && !memcmp(data, \"crashes\", 7)) abort(); return 0; }";
    let lab = Lab::with_target("-fsanitize=fuzzer", source);
    lab.write("outer/inner/seeds/two", "22").write("outer/inner/words", "\"crashes\"\n");
    lab.ok("mkdir outer/inner/{corpus,artifacts,merged}");
    lab.exits(77, "./target -seed=1 -runs=1000000 -dict=words -artifact_prefix=artifacts/ corpus seeds");
    lab.ok("mv outer/inner/artifacts/crash-* outer/inner/input; ./target -merge=1 -merge_control_file=control merged seeds
        ./target -minimize_crash=1 -exact_artifact_path=short input; grep -qx crashes outer/inner/short; test -s outer/inner/control");
    assert_eq!(lab.files("outer/inner/merged"), [b"22"]);
    lab.exits(77, "./target input").says("Running: input");
    // What is a file before the move may be a folder after it.
    lab.write("outer/seeds", "").ok("./target -runs=0 seeds").says("seed corpus: files: 1");
}
