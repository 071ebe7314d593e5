//! A target's own maps: `<wayfuzz.h>`, its C ABI, and FuzzFactory's and IJON's names for them.

use crate::lab::{Lab, findings, records};

const STRICT: &str = "-Wall -Wextra -Werror -Wno-unused-parameter";

#[test]
fn each_macro_combines_clamps_and_wraps() {
    let lab = Lab::with_target(
        STRICT,
        "DSF_NEW(wide, 8, DSF_REDUCE_MAX, 0); DSF_NEW_BITS(narrow, 4, DSF_REDUCE_MAX, 0, 8);
        DSF_NEW(least, 4, DSF_REDUCE_MIN, -1); DSF_NEW(dropped, 4, DSF_REDUCE_MAX, 0);
        HARNESS { DSF_MAX(wide, 0, 5); DSF_MAX(wide, 8, 3); DSF_MIN(wide, 1, 9); DSF_MIN(wide, 1, 4);
        DSF_BIT(wide, 2, 1); DSF_BIT(wide, 2, 4); DSF_SET(wide, 3, 9); DSF_SET(wide, 3, 2);
        DSF_INC(wide, 4, -2); DSF_INC(wide, 4, 7); DSF_SET(wide, 5, DSF_GET(wide, 0) + 1);
        DSF_SET(narrow, 0, 1000); DSF_SET(least, 1, 0); DSF_SET(dropped, 0, 1); DSF_DISCARD(dropped); return 0; }",
    );
    let trace = lab.trace("");
    assert_eq!(records(&trace, "annotations.wide"), [(0, 5), (1, 4), (2, 5), (3, 2), (4, u64::MAX), (5, 6)]);
    assert_eq!(records(&trace, "annotations.narrow"), [(0, 255)]);
    assert_eq!(records(&trace, "annotations.least"), [(1, 0)]);
    assert_eq!(records(&trace, "annotations.dropped"), []);
}

#[test]
fn each_reducer_folds_the_runs_values() {
    let reducers = [
        ("MAX", 0, 14),
        ("MIN", -1, 6),
        ("LOG_BUCKET", 0, 12),
        ("BIT_UNION", 0, 15),
        ("BIT_INTERSECT", -1, 4),
    ];
    for (reducer, first, aggregate) in reducers {
        let source = format!(
            "DSF_NEW(m, 1, DSF_REDUCE_{reducer}, {first}); HARNESS {{ if (size) DSF_SET(m, 0, data[0]); return 0; }}"
        );
        let lab = Lab::with_target("", &source);
        lab.write("seeds/a", [6]).write("seeds/b", [13]).write("seeds/c", [14]);
        assert_eq!(
            lab.fuzz("-i seeds --runs 0")["maps"][0]["records"][0]["aggregate"],
            aggregate,
            "{reducer}"
        );
    }
}

#[test]
fn the_c_abi_works_from_an_object_that_gcc_built() {
    let lab = Lab::new();
    lab.source(
        "gcc.c",
        "DSF_NEW(by_macro, 2, DSF_REDUCE_MAX, 0); HARNESS { static wayfuzz_map *map;
        if (!map) map = wayfuzz_map_new(\"by_call\", 8, DSF_REDUCE_MAX, 0, 32);
        wayfuzz_map_max(map, 0, size); wayfuzz_map_min(map, 1, 2); wayfuzz_map_bit(map, 2, 4);
        wayfuzz_map_set(map, 3, 8); wayfuzz_map_inc(map, 4, 9); DSF_INC(by_macro, 1); assert(size < 50); return 0; }",
    );
    lab.ok(&format!(
        "eval \"$(wayfuzz paths)\"
        gcc {STRICT} -g -DWAYFUZZ -I \"$WAYFUZZ_HEADERS\" gcc.c \"$WAYFUZZ_MAIN\" \"$WAYFUZZ_RUNTIME\" -o target"
    ));
    let trace = lab.trace("abc");
    assert_eq!(records(&trace, "annotations.by_call"), [(0, 3), (1, 2), (2, 4), (3, 8), (4, 9)]);
    assert_eq!(records(&trace, "annotations.by_macro"), [(1, 1)]);
    assert_eq!(findings(&lab.fuzz("--runs 20000 --stop-on-finding")), [("crash", 4)]);
}

#[test]
fn under_a_plain_compiler_annotations_leave_no_code() {
    let lab = Lab::new();
    lab.write("with.c", "#include <waypoints.h>\nDSF_NEW(m, 4, DSF_REDUCE_MAX, 0);\nFUZZFACTORY_DSF_NEW(n, 4, FUZZFACTORY_REDUCER_MAX, 0)
        int f(int x, int y) { DSF_MAX(m, y, x); DSF_INC(m, y); FUZZFACTORY_DSF_INC(n, y, 1); return DSF_ASSUME(x > 3); }");
    lab.write("without.c", "int f(int x, int y) { (void)y; return x > 3; }");
    for compiler in ["gcc", "g++", "clang-22"] {
        let code = |file| {
            let compile =
                format!("{compiler} -O2 -Wall -Wextra -Werror -I \"$REPO/runtime/include\" -c {file} -o a.o");
            lab.ok(&format!("{compile}; objdump -dr a.o; nm a.o")).out
        };
        assert_eq!(code("with.c"), code("without.c"));
    }
}

#[test]
fn fuzzfactorys_macros_take_32_bits_and_share_maps_between_files() {
    let lab = Lab::new();
    lab.write(
        "a.cpp",
        "#include \"waypoints.h\"\nFUZZFACTORY_DSF_NEW(dsf, 4, FUZZFACTORY_REDUCER_MAX, 0);\nvoid other();
        extern \"C\" int LLVMFuzzerTestOneInput(const u8 *, size_t) {
        FUZZFACTORY_DSF_MAX(dsf, 0, -1); FUZZFACTORY_DSF_SET(dsf, 1, 0x100000007); other(); return 0; }",
    );
    lab.write(
        "b.cpp",
        "#include \"waypoints.h\"\nextern dsf_t dsf;
        void other() { FUZZFACTORY_DSF_BIT(dsf, 2, 6); FUZZFACTORY_DSF_INC(dsf, 7, 9); }",
    );
    lab.ok(&format!("wayfuzz-c++ {STRICT} a.cpp b.cpp -o target"));
    assert_eq!(records(&lab.trace(""), "annotations.dsf"), [(0, 0xffff_ffff), (1, 7), (2, 6), (3, 9)]);
}

#[test]
fn fuzzfactorys_assumptions_leave_an_invalid_run_and_no_finding() {
    let check = "#include <afl_valid.h>\nstatic int check(int first) { if (first == 'r') ASSUME_OR_RETURN(0, 5); else ASSUME1(first != '1');
        ASSUME_OR_EXIT(first != 'e'); assert(first != 'e'); return 0; }";
    let harness = "HARNESS { check(size ? data[0] : 0); return 0; }";
    for (flags, entry) in
        [("", harness), ("-fsanitize=address", harness), ("", "int main(void) { return check(getchar()); }")]
    {
        let lab = Lab::with_target(&format!("--domains=valid {flags}"), &format!("{check}{entry}"));
        for (input, valid) in [("r", false), ("1", false), ("e", false), ("x", true)] {
            let trace = lab.trace(input);
            assert!(trace["failure"].is_null() && trace["valid"] == valid, "{input}: {trace}");
            assert_eq!(records(&trace, "valid.edges").is_empty(), !valid);
        }
    }
}

/// As IJON's targets are: no header is included.
fn ijon(body: &str) -> Lab {
    let lab = Lab::new();
    let source = format!(
        "#include <stdlib.h>\nvolatile int sink;\n#ifdef __cplusplus\nextern \"C\"\n#endif
        int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size) {{ {body} return 0; }}"
    );
    lab.write("target.c", source).ok(&format!(
        "wayfuzz-c++ {STRICT} -xc++ target.c; wayfuzz-cc -O1 {STRICT} --domains= target.c -o target"
    ));
    lab
}

fn values(trace: &serde_json::Value, map: &str) -> Vec<u64> {
    let mut values: Vec<_> =
        records(trace, &format!("annotations.ijon_{map}")).iter().map(|record| record.1).collect();
    values.sort();
    values
}

#[test]
fn ijons_macros_and_helpers_mean_what_they_do_there() {
    let lab = ijon(
        "IJON_SET(1); IJON_SET(1);
        for (int i = 0; i < 3; i++) IJON_INC(7);
        IJON_MAX(size); IJON_MAX(1);
        IJON_MIN(9); IJON_MIN(8);
        IJON_DIST(-2, 3);
        IJON_CMP(-1, 0); IJON_INC(32);
        IJON_STRDIST(\"abc\", \"abd\");
        ijon_max(1, 10 * ijon_strdist(\"abc\", \"abd\") + ijon_memdist(data, \"abcd\", 3));
        ijon_max(2, 100 + (ijon_hashstr(1, \"ab\") == ijon_hashmem(1, data, 2)) + (ijon_hashint(1, 2) == ijon_hashint(2, 1)));",
    );
    let trace = lab.trace("abc");
    assert_eq!(
        [values(&trace, "marks"), values(&trace, "max"), values(&trace, "min")],
        [vec![1, 1, 2, 3], vec![3, 23, 101], vec![5, 8]]
    );
}

#[test]
fn ijons_state_makes_the_same_edges_new() {
    let walk = "size_t right = 0; for (size_t i = 0; i < size && (data[i] & 15) == i * i * i % 13; i++) { right++; STEP; }
        if (right > 23) abort();";
    for (step, found) in [
        ("sink++", 0),
        ("ijon_xor_state(ijon_hashint(0, i))", 1),
        ("ijon_push_state(i + 1)", 1),
        ("IJON_MAX(i)", 1),
    ] {
        let shown = ijon(&walk.replace("STEP", step)).fuzz("--runs 500000 --max-len 32 --stop-on-finding");
        assert_eq!(findings(&shown).len(), found, "{step}");
    }
}

#[test]
fn ijon_can_turn_coverage_off_for_a_while() {
    let lab = ijon(
        "ijon_disable_feedback(); for (size_t i = 0; i < size; i++) sink++;\nijon_enable_feedback();\nif (size) sink++;",
    );
    assert!(records(&lab.trace("abcdef"), "coverage.edges").iter().all(|record| record.1 == 1));
}

#[test]
fn a_target_that_does_not_use_ijon_has_none_of_its_maps() {
    Lab::with_target("-O0", "HARNESS { return 0; }").ok("wayfuzz domains -- ./target").omits("annotations");
}
