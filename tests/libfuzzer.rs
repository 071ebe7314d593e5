//! A harness on its own does what a real libFuzzer build of it does, with no wayfuzz on the PATH.

use crate::lab::Lab;

/// The lines that callers parse, with the figures that differ between engines taken out.
const PARSED: &str = r"grep -aoE \
    -e 'ERROR: (libFuzzer|[A-Za-z]+Sanitizer): [a-z-]+( [a-z0-9]+)*( \((malloc\([0-9]+\)\)|used:))?' -e '^SUMMARY: [A-Za-z]+: [a-z-]+' \
    -e 'artifact_prefix=.*' -e '^Done [0-9]+ runs in ' -e '^stat::[a-z_]+:' -e '^#[0-9]+.(INITED|DONE) +cov: ' \
    -e '^INFO: Seed: 1337$' -e '^INFO: seed corpus: .* total: [0-9]+b' \
    -e '^Dictionary: .*' -e '^ParseDictionaryFile: error in line [0-9]+' -e '^MERGE-OUTER: [0-9]+ new files' \
    -e '^Running: .*' -e '^Executed [a-z/]+ in ' -e 'the target speaks' -e 'libFuzzer: run interrupted' \
    log | sed -E 's/^#[0-9]+(.INITED)/\1/; s/after [0-9]+ s/after N s/; s/ (on|at) .*//' | sort -u";

struct Twins(Lab);

impl Twins {
    fn of(sanitizers: &str) -> Twins {
        let lab = Lab::new();
        let words = format!("-O1 -g -fsanitize={sanitizers} \"$REPO/tests/fixtures/faults.c\"");
        lab.ok(&format!("wayfuzz-cc {words} -o ours; clang-22 {words} -o theirs"));
        Twins(lab)
    }

    /// Each build runs in a folder with an empty `new`, and an `in` that has a file for each word.
    /// Returns the exit code, the parsed lines and the files, which are the same for both.
    #[track_caller]
    fn agree(&self, words: &str, arguments: &str) -> String {
        let outcome = |build: &str| {
            self.0.ok(&format!(
                "rm -rf at; mkdir -p at/in at/new; cd at; for word in {words}; do printf $word > in/$word; done
                code=0; PATH= ../{build} {arguments} 2> log || code=$?
                echo exit $code; {PARSED}; find . -type f ! -name log ! -path './in/*' | sort; cat log >&2"
            ))
        };
        let (theirs, ours) = (outcome("theirs"), outcome("ours"));
        assert_eq!(ours.out, theirs.out, "{arguments}\n{}\n{}", ours.all, theirs.all);
        ours.all
    }
}

#[test]
fn failures_have_libfuzzers_words_files_and_exit_codes() {
    let twins = Twins::of("fuzzer");
    for (word, flags, code) in [
        ("boom", "-artifact_prefix=new/x-", 77),
        ("boom", "-exact_artifact_path=here -error_exitcode=9", 9),
        ("exit", "", 77),
        ("edit", "", 77),
        ("hang", "-timeout=1 -timeout_exitcode=8", 8),
        ("maps", "-rss_limit_mb=200", 71),
    ] {
        let fuzzed = twins.agree(word, &format!("new in -runs=0 {flags}"));
        assert!(fuzzed.starts_with(&format!("exit {code}\n")), "{fuzzed}");
        assert!(twins.agree(word, &format!("in/{word} {flags}")).starts_with(&format!("exit {code}\n")));
    }
    assert!(twins.agree("boom", "in/boom").contains(" in LLVMFuzzerTestOneInput /"));
}

#[test]
fn sanitizers_report_as_they_do_under_libfuzzer() {
    let twins = Twins::of("fuzzer,address");
    for (word, flags, code, artifact) in [
        ("over", "-close_fd_mask=3", 1, "crash-"),
        ("leak", "", 77, "leak-"),
        ("huge", "-print_final_stats=1", 71, "oom-"),
    ] {
        let fuzzed = twins.agree(word, &format!("in -runs=0 {flags}"));
        assert!(fuzzed.starts_with(&format!("exit {code}\n")) && fuzzed.contains(artifact), "{fuzzed}");
        assert!(fuzzed.contains("faults.c:"), "{fuzzed}");
    }
    assert!(twins.agree("over", "in/over").starts_with("exit 1\n"));
    assert!(twins.agree("leak", "in/leak").starts_with("exit 77\n"));
    twins.0.ok("./ours at/in -runs=0 -detect_leaks=0");
}

#[test]
fn clean_runs_and_bad_calls_end_as_libfuzzers_do() {
    let twins = Twins::of("fuzzer");
    twins.0.write("good", "# words\nkw=\"one\"\n\"two\"\n").write("bad", "\"one\"\ntwo\n");
    for (words, arguments, expected) in [
        ("", "-seed=1337 -runs=4", "Done 4 runs"),
        ("", "-seed=1337 -runs=2", " inline 8-bit counters): "),
        ("fine talk", "new in -runs=0 -print_final_stats=1 -dict=../good", "Dictionary: 2 entries"),
        ("talk", "in -runs=0 -close_fd_mask=2", "exit 0"),
        ("fine talk", "-runs=100 in/fine --own=1 -odd=1 in/talk", "WARNING: -odd has no effect"),
        ("boom", "in -runs=0 -max_len=3", "exit 0"),
        ("slow", "in -runs=0 -report_slow_units=1", "./slow-unit-"),
        ("fine", "--mode fast in/fine", "Executed in/fine"),
        ("fine", "--mode fast in -runs=0", "Done 2 runs"),
        ("", "-dict=../bad -runs=1", "error in line 2"),
        ("", "-dict=absent -runs=1", "exit 1"),
        ("", "absent -runs=1", "exit 1"),
        ("", "-artifact_prefix=absent/ -runs=1", "exit 1"),
    ] {
        let outcome = twins.agree(words, arguments);
        assert!(outcome.contains(expected), "{arguments}\n{outcome}");
    }
    twins.0.exits(72, "printf hang > hang; ./ours -runs=0 -seed_inputs=hang 2> log & until grep -q 'seed corpus' log; do sleep 0.1; done
        kill -TERM $!; wait $!");
}

#[test]
fn merging_shrinking_and_cleansing_give_libfuzzers_files() {
    let twins = Twins::of("fuzzer");
    let merged = twins.agree("f fine finer talk boom", "-merge=1 -verbosity=0 new in");
    assert!(
        merged.starts_with("exit 0\n") && merged.contains("./crash-") && merged.contains("./new/"),
        "{merged}"
    );
    assert!(twins.agree("fine", "-minimize_crash=1 -runs=100 in/fine").starts_with("exit 1\n"));
    // libFuzzer would shrink its way into the other faults.
    twins.0.source("one.c", "HARNESS { if (size > 3 && !memcmp(data, \"boom\", 4)) abort(); return 0; }");
    twins.0.ok(
        "wayfuzz-cc one.c -o ours; clang-22 -fsanitize=fuzzer -I \"$REPO/runtime/include\" one.c -o theirs",
    );
    for build in ["ours", "theirs"] {
        twins.0.write("long", "boom, and the rest").ok(&format!(
            "export UBSAN_OPTIONS=symbolize=0
            ./{build} -minimize_crash=1 -runs=20000 -seed=1 -exact_artifact_path=short long; test \"$(cat short)\" = boom
            ./{build} -cleanse_crash=1 -exact_artifact_path=clean long; grep -qx 'boom \\{{14\\}}' clean; rm short clean"
        ));
    }
    twins.0.ok("./ours -minimize_crash=1 long; grep -qx boom minimized-from-$(sha1sum < long | cut -c-40)");
}

#[test]
fn fuzzing_adds_only_new_inputs_and_fork_goes_past_what_it_ignores() {
    let lab = Lab::with_target(
        "-fsanitize=fuzzer",
        "HARNESS { if (size > 3 && !memcmp(data, \"huge\", 4)) KEEP(malloc(3ul << 30));
        if (size > 5 && !memcmp(data, \"boom\", 4)) abort();
        if (size > 2 && data[2] > 127) KEEP(size); return 0; }",
    );
    lab.write("seeds/mine", "huge").ok("mkdir new");
    let run = lab.exits(77, "PATH= ./target -fork=2 -runs=1000000 -max_total_time=300 new seeds");
    run.says("saved ./oom-").says("written to ./crash-").says("\tNEW    cov: ");
    lab.ok("grep -q ^boom crash-*; for file in new/*; do test $(sha1sum < $file | cut -c-40) = ${file#new/}; done");
    lab.ok("./target new -runs=0; test $(ls seeds) = mine");
    lab.ok("mkdir text; ./target -fork=1 -ignore_crashes=1 -only_ascii=1 -runs=20000 -seed=1 text");
    assert!(lab.files("text").len() > 2 && lab.files("text").iter().all(|input| input.is_ascii()));
}

#[test]
fn the_target_exits_in_its_own_way_and_is_checked_for_leaks_then() {
    let lab = Lab::with_target(
        "-fsanitize=fuzzer,address",
        "static void *kept; static void goodbye(void) { puts(\"goodbye\"); }
        int LLVMFuzzerInitialize(int *argc, char ***argv) { return atexit(goodbye); }
        HARNESS { if (size == 1 && !kept) kept = malloc(9); if (size == 2) kept = 0; KEEP(&kept); return 0; }",
    );
    lab.write("in/queue/one", "1").write("in/plot_data", "22").ok("mkdir new");
    assert_eq!(lab.ok("./target -runs=0 in/queue").out, "goodbye\n");
    lab.ok("./target -merge=1 new in").says("goodbye").says("2 files, 0 in the initial");
    lab.exits(77, "./target -runs=0 in").says("LeakSanitizer").says("leaked or failed as it exited");
}

#[test]
fn a_proven_bomb_is_an_artifact_that_fails_when_replayed() {
    let lab = Lab::puzzle("brackets", "--domains=cmp,perf");
    let run = lab.exits(70, "./target -seed=1 -runs=300000 -timeout=1 -max_total_time=300");
    run.says("ERROR: libFuzzer: timeout").says("O(n²)").says("written to ./timeout-");
    lab.exits(70, "./target -timeout=1 timeout-*");
}

#[test]
fn custom_mutators_make_every_input_and_can_call_ours() {
    let lab = Lab::with_target(
        "-fsanitize=fuzzer,address",
        "size_t LLVMFuzzerMutate(uint8_t *, size_t, size_t); static int crossed;
        static void flip(uint8_t *to, const uint8_t *from, size_t size) { for (size_t i = 0; i < size; i++) to[i] = from[i] * 57; }
        static void flop(uint8_t *to, const uint8_t *from, size_t size) { for (size_t i = 0; i < size; i++) to[i] = from[i] * 9; }
        size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
            uint8_t plain[40]; size = size ? size - 1 : 0; flop(plain, data + 1, size);
            size = LLVMFuzzerMutate(plain, size, sizeof plain); data[0] = '#'; flip(data + 1, plain, size); return size + 1; }
        size_t LLVMFuzzerCustomCrossOver(const uint8_t *a, size_t a_size, const uint8_t *b, size_t b_size, uint8_t *out, size_t room, unsigned seed) {
            crossed = 1; memcpy(out, b, b_size); return b_size; }
        HARNESS { if (!size) return 0; if (data[0] != '#' || size > 41) exit(1);
            uint8_t plain[40] = {0}; flop(plain, data + 1, size - 1); uint32_t word; memcpy(&word, plain + 6, 4);
            if (!memcmp(plain, \"secret\", 6) && word == 0xfeedbeef && crossed) abort(); return 0; }",
    );
    lab.exits(77, "./target -seed=1 -runs=200000 -max_total_time=300")
        .says("deadly signal")
        .says("target.c:11");
    // The control: with the mutator under another name, the first input that it did not make ends the search.
    lab.ok("wayfuzz-cc -O1 -fsanitize=fuzzer -DLLVMFuzzerCustomMutator=unused target.c -o target");
    lab.exits(77, "./target -seed=1 -runs=200000 -max_total_time=300").says("fuzz target exited");
}

#[test]
fn a_main_may_call_the_driver_and_use_the_data_provider() {
    let lab = Lab::new();
    lab.source(
        "target.cpp",
        "#include <fuzzer/FuzzedDataProvider.h>
        extern \"C\" int LLVMFuzzerRunDriver(int *, char ***, int (*)(const uint8_t *, size_t));
        static int test(const uint8_t *data, size_t size) { FuzzedDataProvider provider(data, size);
            if (provider.ConsumeBool() && provider.ConsumeRandomLengthString() == \"magic\") abort(); return 0; }
        int main(int argc, char **argv) { return LLVMFuzzerRunDriver(&argc, &argv, test); }",
    );
    lab.ok("flags='-O1 -fno-omit-frame-pointer -gline-tables-only -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION -fsanitize=fuzzer-no-link'
        wayfuzz-c++ $flags -c target.cpp; wayfuzz-c++ $flags target.o -fsanitize=fuzzer -o target");
    lab.exits(77, "./target -seed=1 -runs=500000 -max_total_time=300").says("target.cpp:4");
    lab.exits(77, "./target crash-*");
}
