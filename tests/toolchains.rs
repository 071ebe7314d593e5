//! Targets that are built with other libraries, allocators and compilers than the default ones.

use crate::lab::{Lab, findings, largest, records};

/// A harness that throws in the C++ library and in its own code, and throws again through an `exception_ptr`.
const THROWS: &str = "\n#include <stdexcept>\n#include <string>
    HARNESS { std::exception_ptr kept;
        try { KEEP(std::stoi(std::string((const char *)data, size))); } catch (const std::invalid_argument &) { puts(\"not a number\"); }
        try { throw std::runtime_error(\"mine\"); } catch (...) { kept = std::current_exception(); }
        try { std::rethrow_exception(kept); } catch (const std::exception &error) { printf(\"again %s\\n\", error.what()); }
        return 0; }";

#[test]
fn a_harness_gets_the_cxx_library_that_its_flags_choose_and_no_other() {
    let lab = Lab::new();
    lab.source("target.cpp", THROWS).write("input", "x");
    lab.ok("wayfuzz-c++ -O1 -c -stdlib=libc++ target.cpp -o llvm.o; wayfuzz-c++ -O1 -c target.cpp -o gnu.o");
    for link in [
        "wayfuzz-c++ llvm.o -stdlib=libc++ -fsanitize=address",
        "wayfuzz-cc llvm.o -stdlib=libc++",
        "wayfuzz-cc llvm.o -lc++",
        "wayfuzz-c++ llvm.o -stdlib=libc++ -static-libstdc++",
        "wayfuzz-c++ llvm.o -nostdlib++ -l:libc++.a -l:libc++abi.a",
        "wayfuzz-c++ gnu.o -static-libstdc++",
        "wayfuzz-cc gnu.o -static-libstdc++",
    ] {
        let run = lab.ok(&format!("{link} -fsanitize=fuzzer -o target; ./target input; readelf -d target"));
        run.says("not a number").says("again mine").omits("libstdc++");
    }
}

#[test]
fn a_domain_may_use_libstdcxx_in_a_target_that_uses_libcxx() {
    let lab = Lab::new();
    lab.source("target.cpp", THROWS).domain(
        "mine.cpp",
        "#include <set>\nDSF_NEW(m, 1, DSF_REDUCE_MAX, 0); static std::set<int> seen;
        DSF_ON_RUN_END() { seen.insert(7); DSF_SET(m, 0, *seen.begin()); }",
    );
    lab.ok("wayfuzz-c++ --domains=./mine.cpp -stdlib=libc++ -fsanitize=fuzzer target.cpp -o target; ./target mine.cpp")
        .says("again mine");
    assert_eq!(records(&lab.trace("x"), "mine.m"), [(0, 7)]);
}

#[test]
fn a_comparison_of_strings_is_solved_under_libcxx() {
    let lab = Lab::new();
    lab.source(
        "target.cpp",
        "\n#include <string>\nHARNESS { std::string text((const char *)data, size), word = \"drowssap eht si siht\";
        if (text.compare(0, word.size(), std::string(word.rbegin(), word.rend())) == 0) abort(); return 0; }",
    );
    for level in ["-O0", "-O1"] {
        lab.ok(&format!(
            "rm -rf out; wayfuzz-c++ {level} -stdlib=libc++ -fsanitize=fuzzer target.cpp -o target"
        ));
        assert_eq!(findings(&lab.fuzz("--runs 30000 --stop-on-finding")), [("crash", 4)], "{level}");
    }
}

/// The flags of OSS-Fuzz's C++ builds, apart from the sanitizer's.
const OSS_FUZZ_FLAGS: &str =
    "-O1 -fno-omit-frame-pointer -gline-tables-only -fsanitize=fuzzer-no-link -stdlib=libc++";

/// Builds `source` as OSS-Fuzz does, and puts it through what its build check does. Returns the numbers of
/// direct calls of ASan, MSan and UBSan, by which that check tells the sanitizer.
fn check_as_oss_fuzz(lab: &Lab, sanitizer: &str, source: &str) -> [usize; 3] {
    lab.source("target.cpp", source).ok(&format!(
        "mkdir built; cxx='wayfuzz-c++ --domains=cmp,mem,perf {OSS_FUZZ_FLAGS} {sanitizer}'
        $cxx -c target.cpp; $cxx target.o -fsanitize=fuzzer -o built/target
        mv built/target .; grep -q LLVMFuzzerTestOneInput target"
    ));
    lab.ok("./target -rss_limit_mb=2560 -timeout=25 -seed=1337 -runs=4")
        .says("Done 4 runs")
        .says("INFO: Loaded")
        .omits("no interesting inputs");
    let calls = lab.ok("objdump -dC target | grep -oE 'call.*<__(a|m|ub|df)san'");
    calls.omits("<__dfsan");
    ["<__asan", "<__msan", "<__ubsan"].map(|name| calls.out.matches(name).count())
}

/// Fuzzes with libFuzzer's command line, and checks that the finding and its replay both print `report`.
fn fails_and_fails_again(lab: &Lab, report: &str) {
    lab.ok("! ./target -seed=1 -runs=100000").says(report);
    lab.ok("./target crash-* || echo failed").says(report).says("failed");
}

#[test]
fn an_asan_build_passes_the_build_check_of_oss_fuzz() {
    let lab = Lab::new();
    let source = "HARNESS { if (size > 3 && !memcmp(data, \"AAAA\", 4)) KEEP(data[size]); return 0; }";
    let [asan, msan, ubsan] =
        check_as_oss_fuzz(&lab, "-fsanitize=address -fsanitize-address-use-after-scope", source);
    assert!(asan >= 1000 && msan <= 3 && ubsan <= 200, "{asan} {msan} {ubsan}");
    fails_and_fails_again(&lab, "heap-buffer-overflow");
}

#[test]
fn a_ubsan_build_passes_the_build_check_of_oss_fuzz() {
    let lab = Lab::new();
    let source = "volatile int large = 2147483647;
        HARNESS { if (size > 3 && !memcmp(data, \"AAAA\", 4)) large = large + (int)size; return 0; }";
    let checks = "array-bounds,function,null,object-size,shift,signed-integer-overflow,vptr";
    let [asan, msan, ubsan] =
        check_as_oss_fuzz(&lab, &format!("-fsanitize={checks} -fno-sanitize-recover={checks}"), source);
    assert!(asan == 0 && msan <= 3 && ubsan >= 168, "{asan} {msan} {ubsan}");
    fails_and_fails_again(&lab, "signed integer overflow");
}

#[test]
fn an_msan_build_passes_the_build_check_of_oss_fuzz() {
    let lab = Lab::new();
    let source = "HARNESS { char *volatile block = (char *)malloc(4); block[0] = 0;
        if (block[size > 3 && data[0] == 'A' && !memcmp(data, \"AAAA\", 4)]) puts(\"set\"); free(block); return 0; }";
    let [asan, msan, ubsan] =
        check_as_oss_fuzz(&lab, "-fsanitize=memory -fsanitize-memory-track-origins", source);
    assert!(asan == 0 && msan >= 1000 && ubsan <= 200, "{asan} {msan} {ubsan}");
    fails_and_fails_again(&lab, "use-of-uninitialized-value");
    assert!(lab.ok("cat crash-*").out.starts_with("AAAA"));
}

#[test]
fn oss_fuzz_does_not_take_a_program_for_a_harness() {
    let lab = Lab::with_target("", "int main(void) { return 0; }");
    lab.exits(1, "grep -q LLVMFuzzerTestOneInput target");
}

#[test]
fn a_clang_that_does_not_run_the_plugin_gets_one_sentence() {
    let lab = Lab::new();
    lab.write("a.c", "int main(void) { return 0; }\n");
    for (reaction, cause) in [
        ("exec clang-19 \"$@\"", "unable to load plugin"),
        ("kill -SEGV $$", "SIGSEGV"),
        ("exit 0", "no message"),
    ] {
        let script =
            format!("#!/bin/sh\ncase \"$*\" in *-fpass-plugin*) {reaction};; esac\nexec clang-22 \"$@\"\n");
        lab.write("snapshot", script);
        let run = lab.exits(
            2,
            "chmod +x snapshot; XDG_CACHE_HOME=$PWD/cache WAYFUZZ_CLANG=./snapshot wayfuzz-cc -c a.c",
        );
        run.says("cannot load the plugin").says(cause).says("WAYFUZZ_CLANG");
        assert_eq!(run.all.lines().count(), 1);
    }
}

#[test]
fn another_architecture_gets_one_sentence_unless_nothing_is_instrumented() {
    let lab = Lab::new();
    lab.write("a.c", "int main(void) { return 0; }\n").write("b.S", "nop\n");
    lab.ok("wayfuzz-cc -m32 -c b.S; wayfuzz-cc -m32 -E a.c; wayfuzz-cc -m32 -m64 a.c");
    for words in [
        "-m32 -c a.c",
        "-m32 b.o",
        "-mx32 a.c",
        "--target=i386-linux-gnu a.c",
        "-target aarch64-linux-gnu -c a.c",
    ] {
        let run = lab.exits(2, &format!("wayfuzz-cc {words}"));
        assert_eq!(run.says("only x86-64").says("plain clang").all.lines().count(), 1);
    }
}

#[test]
fn a_target_may_define_the_hooks_of_the_sanitizers() {
    let lab = Lab::with_target(
        "-fsanitize=fuzzer,address,undefined",
        "void *volatile lost; HARNESS { if (size == 1) { lost = malloc(9); lost = 0; }
            if (size == 5) KEEP(data[size]); if (size == 6) KEEP(1 << 6 * size); return 0; }
        void __sanitizer_on_print(const char *text) { if (strstr(text, \"Direct leak\")) KEEP(write(1, \"own print\\n\", 10)); }
        void __asan_on_error(void) { KEEP(write(1, \"own error\\n\", 10)); }
        void __ubsan_on_report(void) { KEEP(write(1, \"own report\\n\", 11)); }
        void __sanitizer_report_error_summary(const char *text) { KEEP(write(1, \"own summary\\n\", 12)); }
        const char *__asan_default_options(void) { return \"print_legend=0\"; }
        const char *__ubsan_default_options(void) { return \"\"; }
        const char *__lsan_default_options(void) { return \"\"; }
        const char *__lsan_default_suppressions(void) { return \"\"; }
        int __lsan_is_turned_off(void) { return 0; }
        void __sanitizer_malloc_hook(const volatile void *block, size_t bytes) {}
        void __sanitizer_free_hook(const volatile void *block) {}",
    );
    lab.write("leak", "1").write("overflow", "12345").write("shift", "123456");
    assert_eq!(lab.exits(77, "./target leak").out.matches("own print").count(), 1);
    lab.sh("./target overflow").says("own error").says("own summary").omits("Shadow byte legend");
    lab.sh("./target shift").says("own report");
    assert_eq!(findings(&lab.fuzz("-i leak --max-len 1 --runs 5")), [("leak", 1)]);
}

#[test]
fn a_stand_in_for_libfuzzers_mutator_is_used_only_outside_a_harness() {
    let stand_in = "size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size) { return 42; }";
    let lab =
        Lab::with_target("", &format!("{stand_in} int main(void) {{ return LLVMFuzzerMutate(0, 0, 0); }}"));
    lab.exits(42, "./target");
    let harness = "HARNESS { printf(\"size %zu\\n\", LLVMFuzzerMutate(0, 0, 0)); return 0; }";
    let lab = Lab::with_target("", &format!("__attribute__((weak)) {stand_in} {harness}"));
    lab.ok("./target target.c").says("size 0");
}

/// Asks for 1,000 bytes for each byte of its input, in libc, and for 3 GB if the input starts with `!`.
const ALLOCATES: &str = "static void use(const uint8_t *data, size_t size) { char *text;
    if (asprintf(&text, \"%*s\", 1000 * (int)size - 1, \"\") >= 0) free(text);
    if (size && data[0] == '!') { void *block = malloc(3ul << 30); KEEP(block); free(block); } }
    #ifdef PROGRAM
    int main(void) { uint8_t data[9]; use(data, read(0, data, 9)); }
    #else
    HARNESS { use(data, size); return 0; }
    #endif";

#[test]
fn a_static_libc_works_with_mem_and_the_memory_limit() {
    let lab = Lab::new();
    lab.source("target.c", ALLOCATES).write("seed", "!");
    for flags in ["-static", "-static-pie -DPROGRAM", "-static -fuse-ld=lld -DPROGRAM"] {
        let build = lab.ok(&format!(
            "rm -rf out; wayfuzz-cc -O1 -D_GNU_SOURCE --domains=mem {flags} target.c -o target"
        ));
        assert_eq!(build.all, "");
        assert!(largest(&lab.trace("12345678"), "mem.peak_live") >= 8000, "{flags}");
        assert_eq!(findings(&lab.fuzz("-i seed --runs 3")), [("oom", 3)], "{flags}");
    }
}

/// An allocator that takes blocks from an array, and frees none.
const ALLOCATOR: &str = "static _Alignas(16) char heap[64 << 20], *next = heap;
    void *malloc(size_t bytes) { if (bytes > 1 << 20) return NULL; char *block = next; next += (bytes + 31) / 16 * 16; return block; }
    void free(void *block) { if (block && ((char *)block < heap || (char *)block > next)) abort(); }
    void *calloc(size_t count, size_t size) { return malloc(count * size); }
    void *realloc(void *old, size_t bytes) { void *block = malloc(bytes); return old && block ? memmove(block, old, bytes) : block; }
    int is_mine(void *block) { return (char *)block >= heap && (char *)block < next; }";

#[test]
fn a_program_with_another_allocator_keeps_it_and_is_told_at_link_time() {
    let lab = Lab::new();
    lab.source("heap.c", ALLOCATOR).source(
        "target.c",
        "int is_mine(void *); int main(void) { char text[4] = {0}; KEEP(read(0, text, 4));
        if (is_mine(malloc(1)) && !memcmp(text, \"AAAA\", 4)) abort(); }",
    );
    lab.ok("wayfuzz-cc -fno-builtin -fPIC -c heap.c target.c; ar rc libown.a heap.o; wayfuzz-cc -shared heap.o -o libheap.so");
    for (flags, cause) in [
        ("heap.o", "has its own malloc"),
        ("-L. -lown -s", "has its own malloc"),
        ("-L. -lown -static", "has its own malloc"),
        ("-L. -lown -static -s", "without -s"),
        ("-L. -lheap -Wl,-rpath,.", "libheap.so"),
    ] {
        let build = lab.ok(&format!("rm -rf out; wayfuzz-cc target.o {flags} -o target"));
        build.says("wayfuzz: warning").says(cause).says("mem sees none").says("memory limit");
        assert_eq!(lab.fuzz("--runs 5000 --stop-on-finding")["findings"][0]["error"], "SIGABRT", "{flags}");
    }
}

#[test]
fn a_program_with_libcs_allocator_or_a_sanitizers_gets_no_warning() {
    let lab = Lab::new();
    lab.write("a.c", "int main(void) { return 0; }\n").ok("wayfuzz-cc -c a.c");
    for flags in [
        "-s -lc",
        "-l:libc.so.6 -fuse-ld=lld -Wl,--gc-sections -s",
        "-fsanitize=address -s",
        "-fsanitize=address -shared-libsan",
        "-fsanitize=leak",
        "-fsanitize=thread",
        "-o /dev/null",
    ] {
        assert_eq!(lab.ok(&format!("wayfuzz-cc a.o {flags}")).all, "", "{flags}");
    }
}

#[test]
fn a_shared_sanitizer_and_a_link_without_default_libraries_work() {
    let lab = Lab::new();
    lab.source("target.c", ALLOCATES).write("seed", "!");
    for flags in [
        "-fsanitize=address -shared-libsan -Wl,-rpath,$(clang-22 -print-resource-dir)/lib/linux",
        "-fsanitize=fuzzer -nodefaultlibs -lc -lgcc_s -lstdc++ -lm",
    ] {
        lab.ok(&format!("rm -rf out; wayfuzz-cc -O1 -D_GNU_SOURCE target.c {flags} -o target"));
        assert_eq!(findings(&lab.fuzz("-i seed --runs 100")), [("oom", 3)], "{flags}");
    }
}

#[test]
fn ijon_max_until_rewards_a_value_up_to_its_limit() {
    let lab = Lab::with_target(
        "-Wall -Wextra -Werror",
        "HARNESS { size_t depth = 0; while (depth < size && data[depth] == (uint8_t)(depth * 37)) depth++;
        IJON_MAX_UNTIL(depth, 40); if (depth >= 40) abort(); return 0; }",
    );
    assert_eq!(findings(&lab.fuzz("--runs 2000000 --stop-on-finding")), [("crash", 2)]);
    lab.ok("rm -r out; sed -i 's/IJON_MAX_UNTIL(depth, 40);//' target.c; wayfuzz-cc -O1 target.c -o target");
    assert_eq!(findings(&lab.fuzz("--runs 2000000")), []);
    let lab = Lab::with_target(
        "-Wall -Wextra -Werror",
        "HARNESS { IJON_MAX_UNTIL_AT(1, size, 3); ijon_max_until(2, size, 9); ijon_max_variadic(3, 1, 2, 0ULL);
        ijon_min_variadic(4, size, 0ULL); ijon_set(5, 1); ijon_inc(ijon_hashstack_backtrace(), 1);
        AFL_STATE_ACTION(data != NULL); AFL_HOT_REGION(0, size); return 0; }",
    );
    let trace = lab.trace("12345");
    assert_eq!(records(&trace, "annotations.ijon_max"), [(1, 3), (2, 5), (3, 33)]);
    assert_eq!(records(&trace, "annotations.ijon_min"), [(4, 5)]);
    assert_eq!(records(&trace, "annotations.ijon_marks").len(), 3);
}
