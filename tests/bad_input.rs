//! Each mistake gets exit code 2, its cause and the next step, and harms nothing.

use crate::lab::Lab;

const EMPTY: &str = "HARNESS { return 0; }";

#[track_caller]
fn refuses(lab: &Lab, command: &str, cause: &str, next_step: &str) {
    let snapshot = "find . -printf '%p %s\\n' | sort";
    let before = lab.ok(snapshot).out;
    lab.exits(2, command).says(cause).says(next_step);
    assert_eq!(lab.ok(snapshot).out, before);
}

#[test]
fn a_target_that_is_missing_or_not_instrumented() {
    let lab = Lab::new();
    lab.write("plain.c", "int main(void) { return 0; }")
        .ok("clang-22 -c plain.c; clang-22 plain.o -o plain; wayfuzz-cc plain.o -o linked");
    let run = |target| format!("wayfuzz run -o out --runs 1 -- {target}");
    refuses(&lab, &run("./absent"), "does not exist", "check its path");
    refuses(&lab, &run("./plain.c"), "is not a program", "give the file");
    refuses(&lab, &run("./plain"), "is not instrumented", "build it with wayfuzz-cc");
    refuses(&lab, &run("./linked"), "not instrumented", "compile its sources");
}

#[test]
fn a_target_that_dies_at_start_up() {
    for source in [
        "int LLVMFuzzerInitialize(int *c, char ***v) { fputs(\"no config\\n\", stderr); exit(1); } HARNESS { return 0; }",
        "__attribute__((constructor)) static void early(void) { fputs(\"no config\\n\", stderr); abort(); } HARNESS { return 0; }",
        "int main(void) { fputs(\"no config\\n\", stderr); abort(); }",
    ] {
        refuses(
            &Lab::with_target("", source),
            "wayfuzz run -o out --runs 9 -- ./target",
            "dies at start-up",
            "no config",
        );
    }
}

#[test]
fn a_domain_that_is_unknown_absent_or_broken() {
    let lab = Lab::with_target("", EMPTY);
    lab.domain("broken.cpp", "\nDSF_ON_EDGE(site) { DSF_INC(nowhere, site, 1); }");
    refuses(&lab, "WAYPOINTS=pref wayfuzz-cc -c target.c", "no domain \"pref\"", "choose from");
    refuses(&lab, "WAYPOINTS=./gone.cpp wayfuzz-cc -c target.c", "is not found", "absolute path");
    refuses(
        &lab,
        "WAYPOINTS=./broken.cpp wayfuzz-cc -c target.c",
        "broken.cpp:2:",
        "correct the error above",
    );
    refuses(
        &lab,
        "wayfuzz run -o out --runs 1 --domains pref -- ./target",
        "no domain \"pref\"",
        "choose from",
    );
    refuses(
        &lab,
        "wayfuzz run -o out --runs 1 --domains mem -- ./target",
        "no domain mem",
        "WAYPOINTS=cmp,mem",
    );
}

#[test]
fn a_clang_of_another_version() {
    let lab = Lab::with_target("", EMPTY);
    lab.write("old-clang", "#!/bin/sh\necho 14.0.6\n").ok("chmod +x old-clang");
    refuses(
        &lab,
        "WAYFUZZ_CLANG=./old-clang wayfuzz-cc -c target.c",
        "version \"14.0.6\"",
        "apt-get install clang-22",
    );
}

#[test]
fn an_out_that_belongs_to_something_else() {
    let lab = Lab::with_target("", EMPTY);
    lab.write("papers/thesis", "mine").write("later/campaign.json", "{\"format\": 99}").fuzz("--runs 10");
    lab.source("other.c", "int main(void) { return 0; }").ok("wayfuzz-cc other.c -o other");
    refuses(
        &lab,
        "wayfuzz run -o papers --runs 1 -- ./target",
        "is not a wayfuzz campaign",
        "new or empty folder",
    );
    refuses(
        &lab,
        "wayfuzz run -o target.c --runs 1 -- ./target",
        "is not a wayfuzz campaign",
        "new or empty folder",
    );
    refuses(&lab, "wayfuzz run -o later --runs 1 -- ./target", "from a later wayfuzz", "upgrade");
    refuses(&lab, "wayfuzz run -o out --runs 1 -- ./other", "another program", "name a new folder");
    refuses(&lab, "wayfuzz show papers", "is no campaign", "give the folder");
    refuses(&lab, "wayfuzz replay out 1234", "no finding", "wayfuzz show out");
}

#[test]
fn seeds_dictionaries_and_inputs_that_cannot_be_read() {
    let lab = Lab::with_target("", EMPTY);
    lab.write("words", "\"good\"\nbad\n");
    refuses(
        &lab,
        "wayfuzz run -o out --runs 1 -i absent -- ./target",
        "cannot read the inputs",
        "check the path",
    );
    refuses(&lab, "wayfuzz run -o out --runs 1 -x words -- ./target", "words:2:", "write it as");
    refuses(&lab, "wayfuzz trace absent -- ./target", "cannot read the input", "check its path");
}

#[test]
fn declarations_of_a_map_that_disagree() {
    let lab = Lab::new();
    lab.source("a.c", "DSF_NEW(seen, 4, DSF_REDUCE_MAX, 0); HARNESS { return 0; }");
    lab.source("b.c", "DSF_NEW(seen, 8, DSF_REDUCE_MAX, 0);").ok("wayfuzz-cc a.c b.c -o target");
    refuses(&lab, "wayfuzz run -o out --runs 1 -- ./target", "the map seen", "make them equal");
}
