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
