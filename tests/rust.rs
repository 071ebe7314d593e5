//! `cargo wayfuzz`, on a folder as `cargo fuzz init` makes it.

use crate::lab::{Lab, largest, list, records};

const LIBRARY: &str = "use wayfuzz_dsf::{dsf_assume, dsf_cost, dsf_limit, dsf_max, dsf_new};
dsf_new!(LONGEST, 1, Max, 0); dsf_limit!(LONGEST, 9000); dsf_cost!(LONGEST, length);
pub fn parse(data: &[u8]) {
    dsf_max!(LONGEST, 0, data.len());
    match data {
        [b'(', rest @ ..] => nest(rest),
        [b'a', size, ..] => drop(std::hint::black_box(Vec::<u8>::with_capacity(usize::from(*size) * 1000))),
        [b'b', size, ..] => drop(std::hint::black_box(vec![0u8; usize::from(*size) << 24])),
        _ if dsf_assume!(data.starts_with(b\"magic\")) => drop(std::hint::black_box(data[9])),
        _ => {}
    }
}
#[inline(never)]
fn nest(data: &[u8]) { parse(data); std::hint::black_box(data); }
";

fn package(dependency: &str, harness: &str) -> Lab {
    let lab = Lab::new();
    lab.write(
        "fuzz/Cargo.toml",
        format!(
            "[package]\nname = \"fuzz\"\nversion = \"0.0.0\"\nedition = \"2021\"\n[package.metadata]\ncargo-fuzz = true\n\
            [dependencies]\nlibfuzzer-sys = \"=0.4.10\"\n{dependency}\n[workspace]\n\
            [[bin]]\nname = \"parse\"\npath = \"fuzz_targets/parse.rs\"\ntest = false\n"
        ),
    );
    lab.write(
        "fuzz/fuzz_targets/parse.rs",
        format!("#![no_main]\nlibfuzzer_sys::fuzz_target!({harness});\n"),
    );
    lab
}

#[test]
fn short_arrays_are_matched() {
    let harness =
        "|data: &[u8]| if let (Some(a), Some(b)) = (data.first_chunk::<16>(), data.last_chunk::<12>()) {
        assert!(*a != *b\"\\x89 sixteen bytes!\" || *b != *b\"\\xfe and twelve\");
    }";
    let lab = package("", harness);
    lab.exits(1, "cargo wayfuzz run parse --seed 1 --runs 100000 --time 300 --stop-on-finding")
        .says("panic: assertion");
}

#[test]
fn inputs_are_printed_as_values_and_their_coverage_is_written() {
    let harness = "|pair: (u8, bool)| if pair.0 == 77 {
        std::hint::black_box(pair);
        println!(\"seen\");
    }";
    let lab = package("", harness);
    lab.exits(2, "cargo wayfuzz coverage parse").says("run `cargo wayfuzz run parse`");
    lab.write("fuzz/corpus/parse/one", "A\x01");
    assert_eq!(lab.ok("cargo wayfuzz fmt parse fuzz/corpus/parse/one").out, "(\n    65,\n    true,\n)\n");
    lab.exits(2, "cargo wayfuzz fmt parse absent").says("check its path");
    lab.ok("cargo wayfuzz coverage parse --all")
        .says("behind parse.rs:2")
        .says("wanted      77 ('M')")
        .says("seen        65 ('A')");
    lab.ok("cd fuzz/coverage/parse; grep -q parse.rs index.html; grep -A20 'SF:.*/parse.rs' lcov.info")
        .says("DA:4,0");
}

#[test]
fn a_crate_is_fuzzed_with_every_domain_and_blamed_by_its_own_lines() {
    let lab = package("toy = { path = \"../toy\" }", "|data: &[u8]| toy::parse(data)");
    let dsf = crate::lab::repository().join("dsf");
    lab.write("toy/src/lib.rs", LIBRARY).write(
        "toy/Cargo.toml",
        format!("[package]\nname = \"toy\"\nedition = \"2021\"\n[dependencies]\nwayfuzz-dsf = {{ path = {dsf:?} }}\n"),
    );
    lab.ok("cargo wayfuzz list").says("parse");
    lab.exits(2, "cargo wayfuzz run absent").says("choose from parse");

    let run = lab.exits(1, "cargo wayfuzz run parse --seed 1 --runs 30000 --time 300");
    run.says("panic: index out of bounds  lib.rs:9 in toy::parse").says("oom  lib.rs:8 in toy::parse");
    lab.exits(77, "cargo wayfuzz run parse fuzz/artifacts/parse.wayfuzz/crashes/*-first 2>&1 | grep -v panicked; exit ${PIPESTATUS[0]}")
        .says("in toy::parse ");

    let shown = lab.exits(1, "wayfuzz show fuzz/artifacts/parse.wayfuzz --json").json();
    let cargo_test = "CARGO_TARGET_DIR=tested cargo test --quiet --manifest-path toy/Cargo.toml > log 2>&1";
    for (number, finding) in list(&shown["findings"]).iter().enumerate() {
        lab.ok(&format!(
            "wayfuzz export fuzz/artifacts/parse.wayfuzz {} sent; mkdir -p toy/tests",
            finding["id"]
        ));
        lab.ok(&format!(
            "cp sent/regression_test.rs toy/tests/t{number}.rs; {cargo_test} --test t{number} --no-run"
        ));
        lab.exits(101, &format!("{cargo_test} --test t{number}"));
    }
    lab.write("toy/src/lib.rs", "pub fn parse(_: &[u8]) {}").ok(cargo_test);
    lab.write("toy/src/lib.rs", LIBRARY);

    lab.ok("ln -s \"$(cargo wayfuzz build parse --domains \"cmp,mem,perf,slow,valid,diff,$REPO/examples/depth/depth.cpp\")\" target");
    lab.ok("wayfuzz domains -- ./target").says("LONGEST: 1 key, 64 bits, max, counts length, limit 9,000");
    let trace = lab.trace("(((a\x02");
    assert_eq!(records(&trace, "mem.largest_request"), [(7, 2000)]);
    assert_eq!(records(&trace, "annotations.LONGEST"), [(0, 5)]);
    assert_eq!(largest(&trace, "perf.times_taken"), 4);
    assert!(
        largest(&trace, "depth.deepest") >= 7
            && largest(&trace, "slow.cost") > 0
            && largest(&trace, "valid.edges") > 0
    );
    assert_eq!(lab.trace("x")["valid"], false);
}

#[test]
#[ignore = "slow: make test-projects"]
fn an_old_pulldown_cmark_has_quadratic_inputs() {
    let lab = package(
        "pulldown-cmark = { version = \"=0.4.1\", default-features = false }",
        "|text: &str| { pulldown_cmark::Parser::new(text).count(); }",
    );
    lab.exits(1, "cargo wayfuzz run parse --domains cmp,perf -o out --seed 1 --time 30");
    let shown = lab.sh("wayfuzz show out --json").json();
    assert!(list(&shown["findings"]).iter().any(|finding| {
        finding["order"] == 2.0
            && finding["location"]["file"].as_str().unwrap().contains("pulldown-cmark-0.4.1/src/")
    }));
}
