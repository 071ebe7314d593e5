//! `--sanitized`: a plain build is searched, and sanitized builds run the inputs that behave in a new way.

use crate::lab::{Lab, findings, list};

/// An error that only ASan sees, and one that only MSan sees. The first needs two edges that are known by then.
const TWO_ERRORS: &str =
    "HARNESS { if (size < 4) return 0; volatile char *block = malloc(8); volatile int at = 0;
    if (data[0] == 'a') at += 4; if (data[1] == 'b') at += 4;
    block[at * !IS_FIXED] = 1;
    if (!IS_FIXED && !memcmp(data, \"void\", 4) && block[1]) KEEP(at);
    free((void *)block); return 0; }";

fn build(lab: &Lab, flags: &str) {
    lab.ok(&format!(
        "wayfuzz-cc -O0 {flags} target.c -o target
        for kind in address memory; do wayfuzz-cc -O0 {flags} -fsanitize=$kind target.c -o $kind; done"
    ));
}

#[test]
fn one_campaign_finds_what_each_sanitizer_sees_and_every_command_uses_that_build() {
    let lab = Lab::new();
    build(lab.source("target.c", TWO_ERRORS), "-DIS_FIXED=0");
    assert_eq!(findings(&lab.fuzz("--runs 100000")), []);
    lab.ok("rm -r out");
    let shown = lab.fuzz("--runs 100000 --sanitized ./address --sanitized ./memory");
    assert_eq!(findings(&shown), [("crash", 3), ("crash", 4)]);
    assert!((1..20_000).contains(&shown["sanitized_execs"].as_u64().unwrap()));
    for finding in list(&shown["findings"]) {
        let (build, error) = match finding["location"]["line"].as_u64() {
            Some(3) => ("/address", "heap-buffer-overflow"),
            _ => ("/memory", "use-of-uninitialized-value"),
        };
        assert!(finding["sanitized"].as_str().unwrap().ends_with(build));
        let id = finding["id"].as_str().unwrap();
        lab.exits(1, &format!("wayfuzz replay out {id}")).says(error);
        lab.ok(&format!("wayfuzz min out {id}")).says("(4 bytes)").says(build);
        lab.ok(&format!("wayfuzz explain out {id} --time 1; wayfuzz export out {id} exported-{id}"));
    }
    lab.exits(1, "wayfuzz check out").says("0 fixed, 2 still there");
    lab.exits(1, "wayfuzz run -o out --runs 100 --time 300 -- ./target").says("add --sanitized");

    build(&lab, "-DIS_FIXED=1");
    lab.ok("wayfuzz check out").says("2 fixed");
    lab.exits(1, "wayfuzz check out -- ./target").says("2 unknown");
    lab.exits(1, "wayfuzz check out --sanitized ./address -- ./target")
        .says("1 fixed")
        .says("-fsanitize=memory");
}

#[test]
fn a_program_that_reads_a_file_has_its_seeds_checked_whole() {
    let lab = Lab::new();
    let main =
        "int main(int argc, char **argv) { volatile char text[4]; FILE *file = fopen(argv[1], \"r\"); fgetc(file); int at = fgetc(file);
        text[at / 'x' * 4] = 1; return 0; }";
    lab.source("target.c", main).write("seeds/a", "a").write("seeds/x", "ax");
    lab.ok("wayfuzz-cc -O1 target.c -o target; wayfuzz-cc -O1 -fsanitize=address target.c -o address");
    assert_eq!(
        findings(&lab.fuzz_command("-i seeds --runs 0 --max-len 1 --sanitized address", "./target @@")),
        [("crash", 2)]
    );
}

#[test]
fn a_crash_of_the_plain_build_is_filed_as_the_error_that_caused_it() {
    let lab = Lab::new();
    lab.source(
        "target.c",
        "HARNESS { volatile char *block = malloc(24); if (size == 3)
        for (int i = 0; i < 32; i++) block[i] = -1;
        free((void *)block); KEEP(malloc_trim(0)); if (size == 5) abort(); return 0; }",
    );
    build(&lab, "-include malloc.h");
    assert_eq!(findings(&lab.fuzz("--runs 3000 --sanitized ./address")), [("crash", 2), ("crash", 3)]);
}

#[test]
fn a_build_that_cannot_serve_is_refused_before_anything_is_written() {
    let lab =
        Lab::with_target("", "static void own(void) {} void more(void) { own(); } HARNESS { return 0; }");
    lab.write("other.c", "int main(void) { return 0; }");
    lab.ok("cp target copy; wayfuzz-cc -fsanitize=address other.c -o other; clang-22 -fsanitize=address other.c -o foreign");
    for (build, cause) in [
        ("absent", "does not exist"),
        ("target", "is the target itself"),
        ("copy", "has no sanitizer"),
        ("other", "few of the target's functions"),
        ("foreign", "not instrumented"),
    ] {
        lab.exits(2, &format!("wayfuzz run -o out --time 9 --sanitized ./{build} -- ./target")).says(cause);
        assert!(!lab.path("out").exists());
    }
}

#[test]
fn a_sanitizers_error_hides_no_crash_that_it_cannot_have_caused_or_that_follows_an_accepted_one() {
    let lab = Lab::new();
    lab.source(
        "target.c",
        "HARNESS { volatile char *block = malloc(8); if (size == 1) KEEP(block[8]);
        if (size == 2) block[8] = 1;
        free((void *)block); if (size == 1) *(volatile int *)0 = 1;
        if (size == 2) abort(); return 0; }",
    );
    build(lab.write("seeds/a", "1").write("seeds/b", "22"), "");
    let shown = lab.fuzz("-i seeds --runs 0 --sanitized ./address");
    assert_eq!(findings(&shown), [("crash", 1), ("crash", 2), ("crash", 3)]);
    lab.write("accepted", shown["findings"][0]["id"].as_str().unwrap());
    assert_eq!(findings(&lab.fuzz("-i seeds --runs 0 --sanitized ./address --accept accepted")).len(), 4);
}

#[test]
fn what_only_a_sanitized_build_does_is_never_taken_for_a_pass() {
    let lab = Lab::new();
    lab.source(
        "target.c",
        "HARNESS { if (__has_feature(address_sanitizer) && size == 1) *(volatile int *)0 = 1;
        if (__has_feature(address_sanitizer) && size == 2) for (;;) pause(); return 0; }",
    );
    build(lab.write("seeds/a", "1").write("seeds/b", "22"), "");
    lab.exits(1, "wayfuzz run -o out -i seeds --runs 0 --timeout 100 --sanitized ./address -- ./target")
        .says("1 of 2 runs in the sanitized build");
    lab.exits(1, "wayfuzz check out -- ./target").says("cannot tell");
    lab.ok("wayfuzz replay out '' -- ./target").says("has no sanitizer");
}

#[test]
fn an_error_is_found_before_a_crash_or_a_hang_that_the_plain_build_is_known_to_have() {
    let lab = Lab::new();
    lab.source(
        "target.c",
        "HARNESS { if (size < 2) return 0; volatile char *block = malloc(8);
        block[(data[0] >> 7) * (data[1] == 'x') * 8] = 1; free((void *)block);
        if (data[0] == 0xff) for (;;) KEEP(size);
        if (data[0] & 0x80) abort(); return 0; }",
    );
    build(&lab, "");
    for (first, known) in [(0x80, ("crash", 4)), (0xff, ("hang", 3))] {
        lab.write("seeds/a", [first, b'a']).write("seeds/b", [first, b'x', b'x']).ok("rm -rf out");
        let shown = lab.fuzz("-i seeds --runs 0 --timeout 100 --sanitized ./address");
        assert_eq!(findings(&shown), [("crash", 2), known]);
    }
    lab.ok("rm -r out");
    let shown = lab.fuzz("--runs 20000 --max-len 2 --timeout 100 --sanitized ./address");
    assert!(findings(&shown).contains(&("crash", 2)));
}
