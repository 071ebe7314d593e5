//! What users of AFL++ bring: harnesses, output folders, dictionaries and tools.

use crate::lab::{Lab, findings};

/// Sets `$AFL` to the folder of AFL++'s source.
const AFL: &str =
    ". \"$REPO/bench/targets/sources.sh\"; AFL=$(from_crate cargo-afl-common 0.18.2)/AFLplusplus";

#[test]
fn persistent_harnesses_run_in_process_for_as_long_as_they_ask() {
    let lab = Lab::new();
    let check = "static int rounds; static void check(const unsigned char *text, long size) {
        if (++rounds > 500) raise(SIGILL);
        if (size > 3 && !memcmp(text, \"exit\", 4)) exit(1);
        if (size > 3 && !memcmp(text, \"boom\", 4) && rounds > 1) abort(); }";
    for (compiler, main) in [
        (
            "wayfuzz-cc",
            "__AFL_INIT(); unsigned char *text = __AFL_FUZZ_TESTCASE_BUF; while (__AFL_LOOP(500)) check(text, __AFL_FUZZ_TESTCASE_LEN);",
        ),
        (
            "wayfuzz-c++ -xc++",
            "unsigned char text[99]; while (__AFL_LOOP(500)) check(text, read(0, text, 99));",
        ),
    ] {
        lab.source(
            "target.c",
            &format!("#include <signal.h>\n{check}\n__AFL_FUZZ_INIT();\nint main(void) {{ {main} }}"),
        );
        lab.ok(&format!("rm -rf out; {compiler} -O1 -Wall -Werror target.c -o target"));
        assert_eq!(findings(&lab.fuzz("--runs 4000")), [("crash", 5)]);
        lab.exits(1, "echo exit | ./target");
        lab.ok("echo boom | ./target");
    }
}

#[test]
fn runs_are_forked_where_afl_init_stands() {
    let lab = Lab::with_target(
        "",
        "__AFL_FUZZ_INIT(); int main(void) { pid_t first = getpid(); __AFL_INIT(); unsigned char *text = __AFL_FUZZ_TESTCASE_BUF;
        if (__AFL_FUZZ_TESTCASE_LEN > 3 && !memcmp(text, \"boom\", 4) && getpid() != first) abort(); }",
    );
    assert_eq!(findings(&lab.fuzz_command("--runs 5000 --stop-on-finding", "./target @@")), [("crash", 2)]);
}

#[test]
fn an_output_folder_gives_its_inputs_and_nothing_else() {
    let lab = Lab::with_target(
        "",
        "HARNESS { if (size && data[0] == '#') abort();
        if (size && data[0] == 'c') abort(); return 0; }",
    );
    for name in
        ["fuzzer_stats", "plot_data", "cmdline", "crashes/README.txt", "queue/.state/auto_extras/auto_000000"]
    {
        lab.write(&format!("afl/default/{name}"), "# no input");
    }
    lab.write("afl/default/queue/id:000000,time:0,orig:a", "queued")
        .write("afl/default/crashes/id:000000,sig:06", "crash");
    assert_eq!(findings(&lab.fuzz("-i afl --runs 0")), [("crash", 2)]);
    assert_eq!(lab.files("out/queue"), [b"queued"]);
}

#[test]
fn afls_dictionaries_load_and_its_tools_read_our_figures() {
    let lab = Lab::with_target("", "HARNESS { if (size > 1) abort(); return 0; }");
    lab.write("words/one", "a word in a file");
    let script = format!(
        "{AFL}; options=(-x words -x \"$AFL/dictionaries/xml.dict@1\"); shopt -s extglob
        # That one is a plain list of words, of which AFL++ loads none.
        for file in \"$AFL\"/dictionaries/!(ruby).dict; do options+=(-x \"$file\"); done
        for session in 1 2; do wayfuzz run -o all/one --runs 2000 --seed 1 --time 300 \"${{options[@]}}\" -- ./target || test $? = 1; done
        sh \"$AFL/afl-whatsup\" -d -n all
        scratch=$(mktemp -d); cp -r all/one \"$scratch\"; cd \"$scratch\"; sh \"$AFL/afl-plot\" one plots; ls plots; rm -r \"$scratch\""
    );
    let run = lab.ok(&script);
    run.says("atom.dict:22: the entry does not end");
    run.says("Total execs : 4 thousands")
        .says("Crashes saved : 1")
        .says("edges.png")
        .omits("Illegal")
        .omits("expected");
}
