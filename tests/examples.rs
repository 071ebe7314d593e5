//! Each example finds what coverage alone does not, in the same number of runs.

use crate::lab::{Lab, findings, repository};

fn beats_coverage(name: &str, with: &str, without: &str) {
    let lab = Lab::new();
    lab.ok(&format!("cp \"$REPO\"/examples/{name}/* ."));
    for (flags, found) in [(with, 1), (without, 0)] {
        lab.ok(&format!("rm -rf out; wayfuzz-cc -O1 -Wall -Wextra -Werror {flags} target.c -o target"));
        assert_eq!(
            findings(&lab.fuzz("--runs 1000000 --max-len 128 --stop-on-finding")).len(),
            found,
            "{flags}"
        );
    }
    for file in std::fs::read_dir(repository().join("examples").join(name)).unwrap() {
        assert!(std::fs::read_to_string(file.unwrap().path()).unwrap().lines().count() <= 15);
    }
}

fn domain_beats_coverage(name: &str, flags: &str) {
    beats_coverage(name, &format!("{flags} --domains=./{name}.cpp"), &format!("{flags} --domains=coverage"));
}

#[test]
fn recursion_depth() {
    domain_beats_coverage("depth", "");
}

#[test]
fn a_state_machines_transitions() {
    domain_beats_coverage("states", "");
}

#[test]
fn the_divisor_nearest_zero() {
    domain_beats_coverage("divisor", "");
}

#[test]
fn the_largest_index() {
    domain_beats_coverage("index", "-fsanitize=bounds");
}

#[test]
fn bytes_passed_to_write() {
    domain_beats_coverage("written", "");
}

#[test]
fn output_past_a_limit() {
    domain_beats_coverage("amplify", "");
}

#[test]
fn two_parsers_that_disagree() {
    domain_beats_coverage("disagree", "");
}

#[test]
fn the_annotated_maze() {
    beats_coverage("maze", "--domains=coverage", "--domains=coverage -UWAYFUZZ");
}
