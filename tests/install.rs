//! What depends on the machine: the version of LLVM, `doctor`, and the package.

use crate::lab::{Lab, findings, largest};

#[test]
fn llvm_19_builds_what_22_does() {
    let lab = Lab::new();
    lab.source(
        "target.cpp",
        "#include <vector>\nHARNESS { for (size_t i = 0; i < size; i++) KEEP(i); std::vector<char> bytes(3 * size); KEEP(bytes.data());
        if (size > 3 && !memcmp(data, \"over\", 4)) KEEP(data[size]); return 0; }",
    );
    // With no clang-22 on the PATH, the older one is chosen.
    lab.ok("mkdir bin; for tool in clang-19 ar ld wayfuzz wayfuzz-c++ opt-19; do ln -s \"$(command -v $tool)\" bin; done; PATH=$PWD/bin
        cc=(wayfuzz-c++ -std=c++20 -O1 -fsanitize=address --domains=cmp,mem,perf,slow,valid,diff,\"$REPO/examples/depth/depth.cpp\")
        \"${cc[@]}\" target.cpp -o target; wayfuzz-c++ --version
        \"${cc[@]}\" \"$REPO/tests/fixtures/awkward.cpp\" -S -emit-llvm -o awkward.ll; opt-19 -passes=verify -disable-output awkward.ll")
        .says("clang version 19");
    let trace = lab.trace("0123456789");
    assert_eq!((largest(&trace, "perf.times_taken"), largest(&trace, "mem.largest_request")), (10, 30));
    assert_eq!(findings(&lab.fuzz("--runs 20000 --stop-on-finding --domains cmp")), [("crash", 3)]);
}

#[test]
fn doctor_names_what_is_missing_and_the_command() {
    let lab = Lab::new();
    lab.ok("wayfuzz doctor").says("LLVM 22 and 19").says("ok       sanitizers").omits("missing");
    lab.exits(2, "doctor=$(command -v wayfuzz); PATH= \"$doctor\" doctor")
        .says("missing  clang")
        .says("apt-get install clang-22");
}

#[test]
fn the_package_does_the_main_job_for_a_user_who_is_not_root() {
    let lab = Lab::new();
    let run = lab.exits(
        1,
        "\"$REPO/scripts/package\" \"$(dirname \"$(command -v wayfuzz)\")\" .; dpkg-deb -x wayfuzz_*.deb root
        test -s root/usr/share/man/man1/wayfuzz-run.1.gz; grep -q stop-on-finding root/usr/share/bash-completion/completions/wayfuzz
        cp \"$REPO/bench/puzzles\"/{header.c,puzzle.h} .; chmod a+rwx .
        user=(); test $EUID != 0 || user=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
        \"${user[@]}\" env -i HOME=\"$PWD\" PATH=\"$PWD/root/usr/bin:/usr/bin\" sh -ec '
            WAYPOINTS=cmp,mem wayfuzz-cc -O2 -g -fsanitize=fuzzer header.c -o target
            wayfuzz run -o out --seed 1 --runs 500000 --time 300 --stop-on-finding -- ./target'",
    );
    run.says("oom  header.c:");
}
