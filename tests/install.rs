//! What depends on the machine: the versions of LLVM, `doctor`, and the package.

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
    lab.ok("wayfuzz doctor")
        .says("LLVM 22 and 19")
        .says("ok       sanitizers")
        .says("ok       Z3")
        .omits("missing");
    lab.exits(2, "doctor=$(command -v wayfuzz); PATH= \"$doctor\" doctor")
        .says("missing  clang")
        .says("apt-get install clang-22");
}

#[test]
fn doctor_does_not_take_a_failing_rustc_for_a_suitable_one() {
    let lab = Lab::new();
    lab.write("broken", "#!/bin/sh\necho 'error: no default toolchain' >&2; exit 1\n").ok("chmod +x broken");
    lab.ok("RUSTC=./broken wayfuzz doctor").says("missing  Rust").says("no default toolchain").says("rustup");
    lab.ok("RUSTC=true wayfuzz doctor").says("missing  Rust").says("names no version of LLVM");
}

#[test]
fn packages_are_not_installed_when_dpkg_cannot_be_asked() {
    let lab = Lab::new();
    lab.write("bin/dpkg-query", "#!/bin/sh\necho 'the database is damaged' >&2; exit 2\n");
    lab.write("bin/apt-get", "#!/bin/sh\n").write("bin/sudo", "#!/bin/sh\n");
    lab.exits(2, "chmod +x bin/*; PATH=$PWD/bin:$PATH \"$REPO/scripts/install-packages\" clang-22")
        .says("the database is damaged")
        .omits("Installing");
}

/// A build script that looks for LLVM as ours do, and logs each of its runs. No machine has an LLVM 99.
const BUILD_SCRIPT: &str = r#"mod find_llvm;
    fn main() {
        let found = find_llvm::include_folder(99).unwrap_or_else(|error| {
            println!("cargo::error={error}");
            std::process::exit(1)
        });
        std::fs::write("../log", if found.is_some() { "found" } else { "absent" }).unwrap();
        find_llvm::rerun_if_changed("build.rs".as_ref());
    }"#;

#[test]
fn a_build_script_runs_again_only_when_an_llvm_appears_changes_or_goes() {
    let lab = Lab::new();
    lab.write("package/Cargo.toml", "[package]\nname = 'finder'\nedition = '2024'\n[workspace]\n");
    lab.write("package/build.rs", BUILD_SCRIPT).write("package/src/lib.rs", "");
    lab.write("llvm-config-99", format!("#!/bin/sh\necho '{}'\n", lab.path("include").display()));
    lab.write("headers/llvm/Pass.h", "").write("headers/llvm/Config/llvm-config.h", "");
    // As in a Debian package, the files are older than any build.
    lab.ok("cp \"$REPO/llvm-passes/find_llvm.rs\" package; mkdir bin elsewhere; chmod +x llvm-config-99
        cp llvm-config-99 elsewhere; find llvm-config-99 elsewhere headers -exec touch --date=2001-01-01 {} +");
    let build = format!(
        "rm -f log; PATH=$PWD/bin:$PATH '{}' check --quiet --offline --manifest-path package/Cargo.toml --target-dir built",
        env!("CARGO")
    );
    let upgrade = "cd include/llvm/Config; touch --date=2002-01-01 new; mv new llvm-config.h; cd ../../..";
    let plain = |version: &str| {
        format!(
            "sed '1a test $1 != --version || exec echo {version}' elsewhere/llvm-config-99 >new; chmod +x new; mv new bin/llvm-config"
        )
    };
    let on_path = "PATH=$PWD/elsewhere:$PATH";
    for (change, environment, expected) in [
        ("", "", "absent"),
        ("mv llvm-config-99 bin", "", "absent"),
        ("mv headers include", "", "found"),
        (upgrade, "", "found"),
        ("mv include headers", "", "absent"),
        ("mv headers include", "", "found"),
        ("rm bin/llvm-config-99", "", "absent"),
        (&plain("99.0.0git"), "", "absent"),
        (&plain("99.1.0"), "", "found"),
        ("rm bin/llvm-config", "", "absent"),
        ("", on_path, "found"),
    ] {
        lab.ok(change);
        let logged = || lab.ok(&format!("{environment}\n{build}; cat log || echo -n 'did not run'")).out;
        assert_eq!(logged(), expected, "{change}{environment}");
        assert_eq!(logged(), "did not run", "{change}{environment}");
    }

    lab.write("bin/llvm-config-99", "#!/bin/sh\necho 'no libLLVM' >&2; exit 127\n");
    lab.exits(101, &format!("chmod +x bin/*; {build}")).says("no libLLVM").says("--reinstall llvm-99");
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

#[test]
#[ignore = "it builds wayfuzz again"]
fn the_readmes_install_from_git_works_once_its_sources_are_gone() {
    Lab::new().ok(r#"git clone --quiet "$REPO" clone
        cargo install --quiet --git "file://${PWD// /%20}/clone" wayfuzz --locked --root root --target-dir "$REPO/target"
        rm -rf clone
        PATH=$PWD/root/bin:$PATH "$REPO/scripts/demo""#);
}
