//! Comparisons of floats and of wide integers are passed, and so is a check whose other side crashes.

use crate::lab::{Lab, findings, records};

/// Builds a harness in which each of the checks has a line, a first byte of its own, and the next 32 bytes as `d`.
fn lab_with_checks(flags: &str, checks: &[&str]) -> Lab {
    let function = |(number, check): (usize, &&str)| {
        format!("__attribute__((noinline)) void check{number}(const uint8_t *d) {{ {check} abort(); }}\n")
    };
    let call = |number| format!("if (*data == {}) check{number}(data + 1);", 200 + number);
    let functions: String = checks.iter().enumerate().map(function).collect();
    let calls: String = (0..checks.len()).map(call).collect();
    let read = "'-DREAD(type)=({ type x = {}; memcpy(&x, d, sizeof x); x; })'";
    Lab::with_target(
        &format!("-std=gnu23 -include math.h {read} {flags}"),
        &format!("{functions}HARNESS {{ if (size < 33) return 0; {calls} return 0; }}"),
    )
}

/// Checks that every check is passed, and that coverage alone passes none.
#[track_caller]
fn each_is_passed(flags: &str, checks: &[&str]) {
    let lab = lab_with_checks(flags, checks);
    let all = Vec::from_iter((1..=checks.len() as u64).map(|line| ("crash", line)));
    assert_eq!(findings(&lab.fuzz("--runs 1000000")), all, "{flags}");
    lab.ok("rm -r out");
    assert_eq!(findings(&lab.fuzz("--runs 1000000 --domains coverage")), [], "{flags}");
}

#[test]
fn floats_are_brought_into_narrow_ranges_from_each_encoding() {
    let checks = [
        "double x = READ(double); if (x > 731.25 && x < 731.26)",
        "if (READ(float) == 2.7182817f)",
        "uint64_t bits = __builtin_bswap64(READ(uint64_t)); double x; memcpy(&x, &bits, 8); if (x < -1e-7 && x > -1.00001e-7)",
        "char text[9] = {0}; memcpy(text, d, 8); double x = atof(text); if (x > 731.25 && x < 731.26)",
        "if (fabs(READ(double) - 6.02214076e5) < 1e-6)",
        "long double x = READ(double); KEEP(&x); if (x >= 98765.4321L && x <= 98765.4322L)",
        "double x = READ(int32_t) / 1000.0; if (x > 51234.5 && x < 51234.6)",
    ];
    for level in ["-O0", "-O2"] {
        each_is_passed(level, &checks);
    }
}

#[test]
fn integers_of_any_width_are_matched() {
    let checks = [
        "if (READ(unsigned _BitInt(40)) == 0x91a2b3c4d5)",
        "if (READ(unsigned __int128) == 0x1badc0de7e57ab1e0ddba11f00dface5uwb)",
        "unsigned __int128 x = 0; for (int i = 0; i < 16; i++) x = x << 8 | d[i]; if (x == 0x8899aabbccddeeff1122334455667788uwb)",
        "if (READ(unsigned _BitInt(200)) == 0x91a2b3c4d5e6f70819a2b3c4d5e6f7081122334455uwb)",
        "switch (READ(unsigned __int128)) { case 1: KEEP(1); default: return; case 0x5eed5eedf00df00d1234567812345678uwb: }",
    ];
    for flags in ["-O0", "-O2", "-O1 -fsanitize=address"] {
        each_is_passed(flags, &checks);
    }
    // Without optimisation, a constant vector is loaded like any other.
    each_is_passed(
        "-O1",
        &[
            "typedef uint32_t four __attribute__((vector_size(16))); four same = READ(four) == (four){0x11aa22bb, 0x33cc44dd, 0x55ee66ff, 0x77889900}; if (same[0] & same[1] & same[2] & same[3])",
        ],
    );
}

#[test]
fn the_hook_for_floats_gets_doubles_and_the_predicate() {
    let lab = Lab::new();
    lab.domain(
        "mine.cpp",
        "DSF_NEW(seen, DSF_PER_SITE, DSF_REDUCE_MAX, 0);
        DSF_ON_FCMP(site, a, b) { DSF_SET(seen, site, 100 * a + 10 * b + dsf_site_predicate(site)); }",
    );
    lab.source("target.c", "HARNESS { float x = size;\nKEEP(x < 2.0f);\nKEEP((long double)x >= 7);\nKEEP(__builtin_isunordered(x, x)); return 0; }");
    lab.ok("wayfuzz-cc --domains=./mine.cpp target.c -o target");
    assert_eq!(records(&lab.trace("abc"), "mine.seen"), [(2, 322), (3, 375)]);
}

#[test]
fn a_crash_that_most_inputs_meet_does_not_hide_the_one_behind_it() {
    let lab = Lab::with_target(
        "-O0",
        "HARNESS { if (size < 16 || memcmp(data, \"HEAD\", 4)) return 0; uint32_t words[3]; memcpy(words, data + 4, 12);
        if (words[0] != 0x77665544) abort();
        if (words[1] == 0x12345678) abort(); return 0; }",
    );
    for seed in 1..=3 {
        lab.exits(
            1,
            &format!("rm -rf out; wayfuzz run -o out --seed {seed} --runs 50000 --time 300 -- ./target"),
        );
        assert_eq!(findings(&lab.sh("wayfuzz show out --json").json()), [("crash", 2), ("crash", 3)]);
    }
}

#[test]
fn a_comparison_whose_hook_is_not_inlined_is_passed_and_keeps_the_values_around_it() {
    let checks = (0..200).map(|n| {
        format!(
            "if (word == {}u) return {n}; sum = sum * 1.5 + {n}; mix = mix * 31 + word;\n",
            0x1234_5678 + 977 * n
        )
    });
    let source = format!(
        "static double total; static uint64_t mixed;
        __attribute__((noinline)) static int find(uint32_t word) {{ double sum = word; uint64_t mix = 1;
        {} total = sum; mixed = mix; return -1; }}
        HARNESS {{ uint32_t word = 7; if (size >= 4) memcpy(&word, data, 4); if (find(word) == 199) abort();
        if (size == 0) printf(\"%a %lx\\n\", total, mixed); return 0; }}",
        String::from_iter(checks)
    );
    let with_floats = "DSF_NEW(last, 1, DSF_REDUCE_MAX, 0); static volatile double mean;
        DSF_ON_CMP(site, a, b, bits) { mean = (mean + a) / 2; DSF_MAX(last, 0, 1); dsf_offer_operands(site, a, b, bits / 8); }";
    let levels = ["-O0", "-O2", "-O1 -fsanitize=address", "-O2 -fPIC -masm=intel", "-O2 -flto -fuse-ld=lld"];
    for flags in levels.into_iter().chain(["-O2 -mavx2", "-O2 --domains=cmp,./floats.cpp"]) {
        let lab = Lab::new();
        lab.domain("floats.cpp", with_floats).source("target.c", &source);
        lab.ok(&format!("wayfuzz-cc {flags} target.c -o target"));
        lab.ok("clang-22 -O1 -fsanitize=fuzzer -I \"$REPO/runtime/include\" target.c -o plain; touch empty");
        assert_eq!(lab.ok("./target empty").out.lines().next(), lab.ok("./plain empty").out.lines().next());
        assert_eq!(findings(&lab.fuzz("--runs 50000 --stop-on-finding")), [("crash", 204)], "{flags}");
    }
}

#[test]
fn link_time_optimisation_leaves_a_callers_locals_alone() {
    let lab = Lab::new();
    lab.write(
        "inner.c",
        String::from_iter((0..200).map(|n| format!("int is_{n}(int x) {{ return x == {}; }}\n", 1000 + n))),
    );
    lab.source(
        "target.c",
        "int is_199(int);
        #define EACH(step) step(0) step(1) step(2) step(3) step(4) step(5) step(6) step(7)
        #define SET(i) local[i] = i;
        #define ADD(i) + local[i]
        __attribute__((noinline)) static int sum(int x) { volatile int local[8]; EACH(SET) return is_199(x) EACH(ADD); }
        HARNESS { if (sum(size % 1000) != 28) abort(); return 0; }",
    );
    lab.ok("wayfuzz-cc -O2 -flto -fuse-ld=lld inner.c target.c -o target");
    assert_eq!(findings(&lab.fuzz("--runs 1000")), []);
}
