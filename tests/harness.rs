//! A harness on its own, with no wayfuzz on the PATH.

use crate::lab::Lab;

const SOURCE: &str =
    "static int ready; int LLVMFuzzerInitialize(int *argc, char ***argv) { ready = 1; return 0; }
    HARNESS { if (!ready) abort();
    if (size >= 4 && !memcmp(data, \"boom\", 4)) abort(); return 0; }";

#[test]
fn it_replays_files() {
    let lab = Lab::with_target("-fsanitize=fuzzer", SOURCE);
    lab.write("good", "fine").write("bad", "boom");
    lab.ok("PATH= ./target good").says("Executed good");
    lab.exits(77, "PATH= ./target good bad").says("target.c:3");
}

#[test]
fn it_fuzzes_a_folder_through_the_embedded_engine() {
    let lab = Lab::with_target("-fsanitize=fuzzer,address", SOURCE);
    lab.write("corpus/mine", "seed");
    lab.ok("PATH= ./target corpus -runs=2 -seed=1").says("Done 2 runs");
    lab.exits(77, "PATH= ./target corpus -runs=100000 -seed=1 -max_total_time=300")
        .says("Test unit written to ./crash-");
    lab.ok("grep -q ^boom crash-*; test -e corpus/mine");
}

#[test]
fn a_task_that_it_cannot_do_is_refused() {
    let lab = Lab::with_target("-fsanitize=fuzzer", SOURCE);
    lab.exits(1, "mkdir a b; ./target -merge=1 a b").says("-merge is not supported");
}
