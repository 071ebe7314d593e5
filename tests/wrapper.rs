//! `wayfuzz-cc` acts as clang does.

use crate::lab::{Lab, findings, largest, list, records};

const HARNESS: &str = "int helper(const uint8_t *, size_t); HARNESS { KEEP(helper(data, size)); return 0; }";
const HELPER: &str = "int helper(const uint8_t *data, size_t size) { int sum = 0;
    for (size_t i = 0; i < size; i++) { sum += data[i]; KEEP(sum); } return sum; }";

fn two_files() -> Lab {
    let lab = Lab::new();
    lab.source("harness.c", HARNESS).source("helper.c", HELPER);
    lab
}

#[test]
fn preprocessing_and_versions_print_what_clang_prints() {
    let lab = Lab::new();
    lab.write("a.c", "#include <stdio.h>\nint main(void) { return 0; }\n");
    for words in ["-E a.c", "-M a.c", "-MM a.c", "--version", "-dumpmachine", "-MMD -MF - -c a.c"] {
        assert_eq!(lab.ok(&format!("wayfuzz-cc {words}")).all, lab.ok(&format!("clang-22 {words}")).all);
    }
}

#[test]
fn standard_input_assembly_headers_and_response_files_work_under_werror() {
    let lab = two_files();
    lab.write("a.s", "nop\n").write("b.S", "#define X nop\nX\n").write("p.h", "int declared;\n");
    lab.write("outer", "-O1 @inner -o 'the target'").write("inner", "\"harness.c\"\r\nhelper.c");
    lab.ok("cc='wayfuzz-cc -Werror -Wall -Wextra'
        echo 'int main(void) { return 0; }' | $cc -std=c89 -pedantic -x c - -o a; ./a
        echo 'int main() {}' | wayfuzz-c++ -Weverything -Werror -std=c++98 -xc++ - -o b; ./b
        $cc -c a.s b.S; $cc -S helper.c; $cc -c helper.s
        $cc -x c-header p.h -o p.h.pch; $cc -include p.h -c helper.c
        $cc @outer; './the target' a.s")
        .says("Executed a.s");
}

#[test]
fn probes_for_functions_get_clangs_answers() {
    let lab = Lab::new();
    for (function, code) in [("memcmp", 0), ("strlen", 0), ("malloc", 0), ("no_such_function", 1)] {
        lab.write("probe.c", format!("char {function}(void); int main(void) {{ return {function}(); }}"));
        lab.exits(code, "wayfuzz-cc --domains=cmp,mem,perf -w probe.c -o probe");
    }
}

#[test]
fn options_that_clang_rewrites_or_passes_on_leave_a_target_instrumented() {
    let lab = two_files();
    lab.source("main.c", "int helper(const uint8_t *, size_t); int main(void) { uint8_t data[99]; KEEP(helper(data, read(0, data, 99))); }");
    // Empty archives stand in for the libraries that need not be installed.
    lab.ok("ar rc libc++.a; ar rc libcc_kext.a");
    for options in [
        "-lstdc++",
        "-l stdc++",
        "-L. -lc++",
        "-lstdc++ -static-libstdc++",
        "-Wl,-lstdc++,--no-demangle",
        "-L. -lcc_kext",
        "-Xlinker -E",
        "-Xlinker -M",
    ] {
        for entry in ["-fsanitize=fuzzer harness.c", "main.c"] {
            lab.ok(&format!("wayfuzz-cc -O2 --domains=perf {entry} helper.c {options} -o target"));
            assert_eq!(largest(&lab.trace("0123456789"), "perf.times_taken"), 10, "{entry} {options}");
        }
    }
}

#[test]
fn a_harness_that_links_libstdcxx_finds_its_crash() {
    let source = "HARNESS { if (size > 3 && !memcmp(data, \"AAAA\", 4)) abort(); return 0; }";
    let lab = Lab::with_target("-fsanitize=fuzzer -lstdc++", source);
    assert_eq!(findings(&lab.fuzz("--runs 20000 --stop-on-finding")), [("crash", 1)]);
}

#[test]
fn a_command_line_that_clang_rejects_gets_clangs_diagnostics_and_exit_code() {
    let lab = Lab::new();
    lab.write("a.c", "int main(void) { return 0; }\n").write("options", "a.c -fno-such-option");
    for words in [
        "",
        "absent.c",
        "a.c -o",
        "a.c -lstdc++ -fno-such-option",
        "a.c -fuse-ld=absent",
        "a.c -fsanitize=address,memory",
        "a.c -Werror -finline-limit=9",
        "@options",
    ] {
        let expected = lab.exits(1, &format!("clang-22 {words}")).all;
        assert_eq!(lab.exits(1, &format!("wayfuzz-cc {words}")).all, expected, "{words}");
    }
    assert!(!lab.path("a.out").exists());
}

/// Writes `stand-in`, which is clang 22 except that it runs `failure` when it is given `option`.
fn clang_that_fails(lab: &Lab, option: &str, failure: &str) {
    let script =
        format!("#!/bin/sh\ncase \" $* \" in *' {option} '*) {failure};; esac\nexec clang-22 \"$@\"\n");
    lab.write("stand-in", script).ok("chmod +x stand-in");
}

#[test]
fn a_clang_that_fails_when_asked_gives_an_error_and_no_target() {
    let lab = two_files();
    let build = "XDG_CACHE_HOME=$PWD/cache WAYFUZZ_CLANG=./stand-in wayfuzz-cc harness.c helper.c -o target";
    for (option, failure, cause) in [
        ("-dumpversion", "echo 22.1.0; echo no library >&2; exit 127", "no library"),
        ("-###", "kill -KILL $$", "SIGKILL"),
        ("-###", "echo error: no dry run >&2; exit 1", "no dry run"),
        ("-###", "exit 0", "no message"),
    ] {
        clang_that_fails(&lab, option, failure);
        lab.exits(2, build).says("cannot tell").says(cause).says("WAYFUZZ_CLANG");
        assert!(!lab.path("target").exists(), "{failure}");
    }
    clang_that_fails(&lab, "--never-given", "exit 1");
    lab.ok(&format!("{build}; ./target harness.c"));
}

#[test]
fn a_version_script_that_is_not_utf_8_still_exports_our_symbols() {
    let lab = two_files();
    lab.write("exports", b"/* \xa9 */ { global: helper; local: *; };");
    lab.domain(
        "mine.cpp",
        "DSF_NEW(m, 1, DSF_REDUCE_MAX, 0); static int edges; DSF_ON_EDGE(s) { DSF_SET(m, 0, ++edges); }",
    );
    lab.ok("wayfuzz-cc --domains=./mine.cpp -fPIC -shared -Wl,--version-script=exports helper.c -o libh.so
        nm --dynamic --defined-only libh.so")
        .says("edges");
}

#[test]
fn every_way_of_linking_counts_an_edge_once() {
    let lab = two_files();
    for link in [
        "$cc harness.c helper.c -fuse-ld=bfd -ffunction-sections -fdata-sections -Wl,--gc-sections",
        "$cc harness.c helper.c -fuse-ld=lld -ffunction-sections -fdata-sections -Wl,--gc-sections,--icf=all",
        "$cc harness.c helper.c -fuse-ld=lld -flto",
        "$cc harness.c helper.c -fuse-ld=lld -flto=thin",
        "$cc harness.c helper.c -fno-pie -no-pie",
        "$cc -c harness.c helper.c; $cc -r harness.o helper.o -o both.o; wayfuzz-cc both.o",
        "$cc -c helper.c; ar rc lib.a helper.o; wayfuzz-cc --domains=mem harness.c lib.a",
        "$cc -fPIC -shared -Wl,-z,defs,--no-undefined helper.c -o libh.so; $cc harness.c ./libh.so",
    ] {
        lab.ok(&format!("cc='wayfuzz-cc -O2 --domains=perf'; {link} -o target"));
        let taken = largest(&lab.trace("0123456789"), "perf.times_taken");
        assert_eq!(taken, 10, "{link}");
    }
}

#[test]
fn a_library_may_be_opened_in_the_middle_of_a_campaign() {
    let lab = Lab::new();
    lab.source("plugin.c", "void check(const char *text) {\nif (!memcmp(text, \"late\", 4)) abort(); }");
    let open = "#include <dlfcn.h>\nstatic void use(const char *text) { if (text[4] == '!')
        ((void (*)(const char *))dlsym(dlopen(\"./plugin.so\", RTLD_NOW), \"check\"))(text); }";
    lab.ok("wayfuzz-cc -O1 -fPIC -shared plugin.c -o plugin.so");
    for entry in [
        "HARNESS { if (size > 4) use((const char *)data); return 0; }",
        "int main(void) { char text[5] = {0}; if (read(0, text, 5) > 0) use(text); }",
    ] {
        lab.source("target.c", &format!("{open}{entry}")).ok("rm -rf out; wayfuzz-cc -O1 target.c -o target");
        assert_eq!(findings(&lab.fuzz("--runs 100000 --stop-on-finding")), [("crash", 2)]);
    }
}

#[test]
fn an_instrumented_library_works_in_a_plain_program() {
    let lab = two_files();
    lab.write(
        "main.c",
        "int helper(const char *, unsigned long); int main(void) { return helper(\"\\1\\2\", 2); }",
    );
    lab.exits(
        3,
        "wayfuzz-cc --domains=cmp,mem,slow -fPIC -shared helper.c -o libh.so; gcc main.c ./libh.so; ./a.out",
    );
}

#[test]
fn parallel_builds_share_a_cold_cache_and_an_edited_domain_is_recompiled() {
    let lab = two_files();
    lab.domain(
        "mine.cpp",
        "#include \"value.h\"\nDSF_NEW(m, 1, DSF_REDUCE_MAX, 0); DSF_ON_EDGE(s) { DSF_SET(m, 0, VALUE); }",
    );
    for value in [5, 6] {
        lab.write("value.h", format!("#define VALUE {value}\n"));
        lab.ok("export XDG_CACHE_HOME=$PWD/cache WAYPOINTS=./mine.cpp
            seq 4 | xargs -P 4 -I N wayfuzz-cc -c helper.c -o N.o; wayfuzz-cc harness.c 1.o -o target");
        assert_eq!(records(&lab.trace(""), "mine.m"), [(0, value)]);
    }
}

#[test]
fn sites_have_lines_without_dash_g() {
    let lab = two_files();
    lab.ok("wayfuzz-cc -g0 harness.c helper.c -o target");
    let trace = lab.trace("x");
    let mut sites = list(&trace["maps"]).iter().flat_map(|map| list(&map["records"]));
    assert!(sites.any(|site| site["location"]["function"] == "helper" && site["location"]["line"] == 2));
}

#[test]
fn clang_can_be_called_with_what_paths_prints() {
    let lab = two_files();
    lab.ok("eval \"$(wayfuzz paths --domains perf)\"
        clang-22 -O1 -g -fpass-plugin=\"$WAYFUZZ_PLUGIN\" -DWAYFUZZ -I \"$WAYFUZZ_HEADERS\" harness.c helper.c \
            \"$WAYFUZZ_MAIN\" \"$WAYFUZZ_RUNTIME\" -o target");
    assert_eq!(largest(&lab.trace("abcde"), "perf.times_taken"), 5);
}
