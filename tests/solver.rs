//! The domain `solve`: traced copies, and the stage that asks Z3.

use crate::lab::{Lab, findings};

fn puzzle(lab: &Lab, name: &str, flags: &str) {
    lab.ok(&format!(
        "rm -rf out; WAYPOINTS=cmp,solve wayfuzz-cc {flags} \"$REPO/bench/solving/{name}.c\" -o target"
    ));
}

fn is_solved(lab: &Lab, options: &str, command: &str) -> bool {
    !findings(&lab.fuzz_command(&format!("-i seed --stop-on-finding {options}"), command)).is_empty()
}

#[test]
fn arithmetic_tables_and_decoded_values_are_solved_however_they_are_compiled() {
    let lab = Lab::new();
    lab.write("seed", "qqqqqqqqqqqqqqqq");
    for (name, flags) in [
        ("area", "-O2"),
        ("alphabet", "-O1 -fsanitize=address"),
        ("base64", "-O0"),
        ("crc", "-O3 -mavx2"),
        ("remainders", "-O2 -flto"),
    ] {
        puzzle(&lab, name, flags);
        assert!(is_solved(&lab, "--runs 20000000", "./target"), "{name}");
    }
    puzzle(&lab, "rounds", "-O2");
    assert!(!is_solved(&lab, "--runs 300000 --domains cmp", "./target"));
}

#[test]
fn letters_and_numbers_are_followed_through_libc_and_a_short_field_is_lengthened() {
    let lab = Lab::new();
    let harness = |body: &str| {
        format!(
            "#include <ctype.h>\n#include <stdlib.h>\n#include <string.h>
            int LLVMFuzzerTestOneInput(const char *data, size_t size) {{
                char text[32] = {{0}};
                memcpy(text, data, size < 31 ? size : 31);
                unsigned value = 0;
                {body}
                if ((value ^ value >> 9) == 0x12345678) abort();
                return 0;
            }}"
        )
    };
    let letters = "for (int i = 0; i < 9; i++) { if (!(isalpha)(text[i])) return 0; value = value << 4 ^ (toupper)(text[i]); }";
    let varint =
        "for (int i = 0; i < 5; i++) { value |= (text[i] & 127u) << 7 * i; if (text[i] >= 0) break; }";
    for (body, seed) in
        [(letters, "abcdefghi"), ("if (!(value = strtoul(text, NULL, 16))) return 0;", "1"), (varint, "1")]
    {
        lab.write("target.c", harness(body)).write("seed", seed);
        lab.ok("rm -rf out; WAYPOINTS=solve wayfuzz-cc -O0 -fno-builtin target.c -o target");
        lab.exits(1, "wayfuzz run -o out -i seed --seed 1 --runs 10000000 --stop-on-finding -- ./target")
            .says("SIGABRT");
    }
}

#[test]
fn the_input_is_followed_from_a_file_through_a_library_and_an_exception() {
    let lab = Lab::new();
    lab.write("seed", "12345678")
        .write("mix.c", "unsigned mix(unsigned a, unsigned b) { return a * b ^ a >> 7; }");
    lab.write(
        "main.cpp",
        r#"#include <cstdio>
        #include <cstdlib>
        #include <vector>
        extern "C" unsigned mix(unsigned, unsigned);
        int main(int, char **argv) {
            std::vector<unsigned> words(2);
            if (fread(words.data(), 4, 2, fopen(argv[1], "rb")) != 2) return 1;
            try { throw std::vector<unsigned>(words); } catch (const std::vector<unsigned> &copy) {
                if (mix(copy[0] | 0x10000001, copy[1]) * 0x9e3779b1u >> 2 == 0x1234567 && mix(copy[0], 0) > 99999) abort();
            }
        }"#,
    );
    lab.ok("export WAYPOINTS=solve; wayfuzz-cc -O1 -shared -fPIC mix.c -o libmix.so
        wayfuzz-c++ -O1 main.cpp libmix.so -Wl,-rpath,\"$PWD\" -o target; ./target seed");
    assert!(is_solved(&lab, "--runs 5000", "./target @@"));
}

#[test]
fn what_an_afl_loop_calls_is_followed_and_assembly_with_a_label_builds() {
    let lab = Lab::new();
    lab.write("seed", "1234").write(
        "target.c",
        r#"#include <stdlib.h>
        __AFL_FUZZ_INIT();
        void marker(void) { __asm__ volatile("my_label: nop"); }
        static void check(unsigned *x) { if ((*x ^ *x >> 9) * 0x9e3779b1u >> 1 == 0x1234567) abort(); }
        int main(void) {
            __AFL_INIT();
            unsigned *word = (unsigned *)__AFL_FUZZ_TESTCASE_BUF;
            while (__AFL_LOOP(10000)) if (__AFL_FUZZ_TESTCASE_LEN >= 4) check(word);
        }"#,
    );
    lab.ok("WAYPOINTS=solve wayfuzz-cc -O2 target.c -o target");
    lab.exits(1, "wayfuzz run -o out -i seed --seed 1 --runs 1000000 --stop-on-finding -- ./target")
        .says("the solver followed the input in");
}

#[test]
fn a_missing_z3_is_named_before_anything_is_written() {
    let lab = Lab::new();
    puzzle(&lab, "area", "-O1");
    let without = "PATH=$(dirname $(which wayfuzz)) wayfuzz run -o out --runs 100";
    lab.exits(2, &format!("{without} -- ./target")).says("apt-get install z3");
    assert!(!lab.path("out").exists());
    lab.ok(&format!("{without} --domains cmp -- ./target"));
}

#[test]
fn a_seeded_search_repeats() {
    let lab = Lab::new();
    puzzle(&lab, "hex", "-O2");
    lab.ok("for out in a b; do wayfuzz run -o $out --seed 1 --runs 1000000 -- ./target || true; done; diff -r a/queue b/queue");
}
