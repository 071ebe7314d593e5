//! The two Rust programs in examples/, which use the public API alone.

use crate::lab::{Lab, repository};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// Builds the examples as `make test` does, which has usually done so already, and returns the path of one.
fn example(name: &str) -> PathBuf {
    static BUILT: OnceLock<()> = OnceLock::new();
    BUILT.get_or_init(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "--locked", "--workspace", "--examples"]);
        cargo.args(["--no-default-features", "--features", "wayfuzz-passes/default"]);
        assert!(cargo.current_dir(repository()).status().unwrap().success());
    });
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("debug").join("examples").join(name)
}

/// A lab in which `cargo run --release --example NAME` runs that build, so that the docs' commands run as they stand.
pub fn lab_with_examples() -> (Lab, String) {
    let lab = Lab::new();
    lab.ok("ln -s \"$REPO\"/{bench,examples} .");
    for name in ["own_stage", "own_executor"] {
        std::os::unix::fs::symlink(example(name), lab.path(name)).unwrap();
    }
    (lab, "cargo() { \"./$4\" \"${@:6}\"; }\n".to_owned())
}

#[test]
fn each_study_is_short_and_fuzzes_a_target() {
    let lab = Lab::new();
    lab.ok("WAYPOINTS=cmp,near wayfuzz-cc -O1 \"$REPO/examples/password/target.c\" -o target");
    lab.write("seeds/one", "some bytes");
    for (name, aim) in [("ankou", ""), ("neuzz", ""), ("fuzzguard", "target.c:12")] {
        let source =
            std::fs::read_to_string(repository().join(format!("examples/studies/{name}.rs"))).unwrap();
        assert!(source.lines().count() <= 215 && !source.contains("wayfuzz_"), "{name}");
        lab.ok(&format!("'{}' ./target seeds {name} 0.5 1 on {aim}", example(name).display())).says(" edges");
    }
}

#[test]
fn the_examples_are_short_and_use_no_other_crate() {
    for name in ["own_stage", "own_executor"] {
        let source = std::fs::read_to_string(repository().join(format!("examples/{name}.rs"))).unwrap();
        assert!(source.lines().count() < 80);
        assert!(
            source
                .lines()
                .filter(|line| line.starts_with("use "))
                .all(|line| line.starts_with("use wayfuzz::"))
        );
    }
}

#[test]
fn a_stage_of_ones_own_finds_what_the_standard_stages_do_not_in_as_many_runs() {
    let (lab, _) = lab_with_examples();
    lab.ok("wayfuzz-cc -O1 --domains=coverage examples/password/target.c -o target");
    lab.ok("./own_stage ./target")
        .says("target.c:12 in LLVMFuzzerTestOneInput: signal: 6")
        .says(", 1 findings");
    lab.ok("wayfuzz run -o out --seed 1 --runs 20000 -- ./target").says("0 findings");
}

#[test]
fn the_example_says_why_it_cannot_fuzz_a_program() {
    let (lab, _) = lab_with_examples();
    lab.exits(1, "./own_stage /bin/true").says("is not instrumented: build it with wayfuzz-cc");
    lab.exits(1, "./own_stage").says("no target is given");
}

#[test]
fn an_executor_of_ones_own_has_its_crash_found_and_placed() {
    let (lab, _) = lab_with_examples();
    let run = lab.ok("./own_executor");
    run.says("own_executor.rs:42 in interpret: the machine's stack overflowed");
    assert_eq!(run.out, lab.ok("./own_executor").out);
}
