//! Real libraries, from package registries.

use crate::lab::{Lab, findings, largest, list};

fn library(name: &str, domains: &str) -> Lab {
    let lab = Lab::new();
    lab.ok(&format!(
        "CC=wayfuzz-cc CXX=wayfuzz-c++ WAYPOINTS={domains} LIB_FUZZING_ENGINE=-fsanitize=fuzzer \"$REPO/bench/targets/build\" {name} target"
    ));
    lab
}

#[test]
#[ignore = "slow: make test-projects"]
fn cmp_and_mem_find_libpngs_bomb_from_one_pixel() {
    let lab = library("png", "cmp,mem");
    let shown = lab.fuzz("-i \"$REPO/bench/targets/seeds/pixel.png\" --runs 300000");
    let bomb = list(&shown["findings"])
        .iter()
        .find(|finding| finding["bytes"].as_u64() > Some(2_000_000_000))
        .unwrap();
    assert!(bomb["location"]["file"].as_str().unwrap().ends_with("pngrutil.c"));
    assert!(bomb["location"]["function"].as_str().unwrap().starts_with("png_handle_"));
    lab.exits(71, &format!("./target -malloc_limit_mb=1024 out/{}", bomb["input"]));
}

#[test]
fn a_domain_of_ones_own_works_on_a_real_library() {
    let lab = library("expat", "cmp,\"$REPO/examples/depth/depth.cpp\"");
    let shown = lab.fuzz("-i \"$REPO/bench/targets/seeds/dtd.xml\" --runs 100000");
    assert!(largest(&shown, "depth.deepest") >= 8);
    assert_eq!(findings(&shown).iter().filter(|finding| finding.0 != "crash").count(), 0);
}
