//! The pass leaves valid code that does what it did.

use crate::lab::{Lab, largest, records};

const EVERY_HOOK: &str = "DSF_NEW(m, DSF_PER_SITE, DSF_REDUCE_MAX, 0);
    #define HIT { DSF_INC(m, s, 1); }
    DSF_ON_ENTER(s) HIT DSF_ON_EXIT(s) HIT DSF_ON_EDGE(s) HIT DSF_ON_CMP(s, a, b, n) HIT DSF_ON_MEMCMP(s, a, b, n) HIT
    DSF_ON_SCAN(s, n) HIT DSF_ON_ALLOC(s, n) HIT DSF_ON_FREE(s, n) HIT DSF_ON_LOAD(s, p, n) HIT DSF_ON_STORE(s, p, n) HIT
    DSF_ON_DIV(s, d) HIT DSF_ON_INDEX(s, i) HIT DSF_ON_CALL(tail, s, int n) HIT DSF_ON_RETURN(tail, s, int r) HIT";

#[test]
fn awkward_code_verifies_and_behaves_under_every_hook() {
    let lab = Lab::new();
    lab.domain("all.cpp", EVERY_HOOK).ok("cp \"$REPO/tests/fixtures/awkward.cpp\" .");
    let expected = lab.ok("clang++-22 -std=c++20 awkward.cpp -o plain; ./plain").out;
    assert!(expected.lines().count() > 8);
    for flags in ["-O0", "-O2 -g", "-O1 -fsanitize=address,undefined"] {
        let script = format!(
            "cc='wayfuzz-c++ -std=c++20 {flags} --domains=cmp,mem,perf,slow,valid,diff,./all.cpp awkward.cpp'
            $cc -S -emit-llvm -o - | opt-22 -passes=verify -disable-output; $cc -o target; ./target"
        );
        assert_eq!(lab.ok(&script).out, expected, "{flags}");
        assert!(lab.trace("")["failure"].is_null(), "{flags}");
    }
}

#[test]
fn a_copy_of_perf_gives_the_same_code() {
    let lab = Lab::new();
    let code = |domain: &str| {
        let script = format!(
            "cp \"$REPO/domains/perf.cpp\" copy.cpp
            wayfuzz-cc -O2 --domains={domain} -c \"$REPO/bench/puzzles/words.c\" -o a.o
            objdump -r --disassemble=LLVMFuzzerTestOneInput a.o | sed -E 's/wayfuzz[.][0-9a-f]+/DOMAIN/'"
        );
        lab.ok(&script).out
    };
    assert_eq!(code("./copy.cpp"), code("perf"));
    assert_ne!(code("./copy.cpp"), code("coverage"));
}

#[test]
fn optimising_hides_no_comparison_and_distorts_no_count() {
    let lab = Lab::with_target(
        "-O3 --domains=cmp,perf",
        "HARNESS { unsigned sum = 0; for (size_t i = 0; i < size; i++) sum += data[i]; KEEP(sum);
        if (size >= 4) KEEP(memcmp(data, \"0124\", 4) == 0); return 0; }",
    );
    let trace = lab.trace(&"0123456789".repeat(100));
    assert_eq!(largest(&trace, "perf.times_taken"), 1000);
    assert_eq!(records(&trace, "cmp.string_bits"), [(2, 29)]);
}

#[test]
fn a_hook_reads_no_byte_that_the_call_would_not() {
    let lab = Lab::with_target(
        "--domains=cmp,perf",
        "#include <sys/mman.h>
        HARNESS { char *page = mmap(0, 8192, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *end = page + 4096;
        mprotect(end, 4096, 0); memcpy(end - 3, \"abc\", 3);
        KEEP(strncmp(end - 3, \"abcdef\", 3)); KEEP(strncmp(end - 3, \"axcdef\", 6)); KEEP(memchr(end - 3, 'b', 99));
        KEEP(strcmp(end - 3, \"xyzxyzxyz\"));
        end[-1] = 0; KEEP(strcmp(end - 3, \"abcdef\")); KEEP(strstr(end - 3, \"a long needle\")); return 0; }",
    );
    assert!(lab.trace("")["failure"].is_null());
}

#[test]
fn cpuid_is_asked_once_unless_it_is_volatile() {
    let lab = Lab::new();
    lab.write(
        "a.c",
        "#include <stdio.h>
        #define ASK(name, how) __attribute__((noinline)) unsigned name(void) { unsigned a, b, c, d; \\
            __asm__ how(\"cpuid\" : \"=a\"(a), \"=b\"(b), \"=c\"(c), \"=d\"(d) : \"a\"(0), \"c\"(0)); return b ^ d; }
        ASK(pure, ) ASK(fence, volatile)
        unsigned (*volatile ask)(void) = pure;
        int main(void) { printf(\"%x %x %x\", ask(), ask(), fence()); }",
    );
    assert_eq!(lab.ok("wayfuzz-cc -O2 a.c && ./a.out").out, lab.ok("clang-22 -O2 a.c && ./a.out").out);
    let code =
        |function| lab.ok(&format!("wayfuzz-cc -O2 a.c -S -o - | sed -n '/^{function}:/,/func_end/p'"));
    code("pure").says("wayfuzz.cpuid");
    code("fence").says("cpuid").omits("wayfuzz.cpuid");
}
