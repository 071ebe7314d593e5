//! Builds the plugin and the runtime, which the commands carry inside them. Stable cargo cannot
//! depend on another package's artifacts, so it is run again for them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// A plugin is built for each that is installed. The wrapper prefers the first.
const LLVM_MAJORS: [u32; 2] = [22, 19];

fn main() {
    link_cxx_command();
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    let workspace = Path::new(&env::var_os("CARGO_MANIFEST_DIR").unwrap()).parent().unwrap().to_owned();
    // Beside the profile's `build` folder, so that the library's and the tests' builds share it.
    let target = out.ancestors().nth(4).unwrap().join("embedded-parts");
    let cargo = |words: &str, target: &Path| {
        let mut command = Command::new(env::var_os("CARGO").unwrap());
        command
            .args(words.split(' '))
            .args(["--locked", "--profile", "embedded", "--target-dir"])
            .arg(target);
        // The outer build's flags, such as a sanitizer or clippy, are not for code that goes into targets.
        for variable in
            ["CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER", "CARGO_BUILD_TARGET"]
        {
            command.env_remove(variable);
        }
        command.current_dir(&workspace);
        command
    };
    let object = target.join("runtime.o");
    let mut assets: Vec<(PathBuf, PathBuf)> = Vec::new();
    // A debug build is for checks and unit tests, which one plugin serves.
    let wanted = if env::var("PROFILE").unwrap() == "release" { usize::MAX } else { 1 };
    for (index, major) in LLVM_MAJORS.into_iter().filter(|&major| has_headers(major)).take(wanted).enumerate()
    {
        // In one folder, each would overwrite the other.
        let target = if index == 0 { target.clone() } else { target.join(format!("llvm{major}")) };
        let words = format!("build -p wayfuzz-passes --no-default-features --features llvm{major}");
        run(
            &mut cargo(&words, &target),
            &format!("the plugin for LLVM {major} does not build: apt-get install g++"),
        );
        let name = format!("plugin-{major}.so");
        fs::copy(target.join("embedded/libwayfuzz_passes.so"), out.join(&name)).unwrap();
        assets.push((name.clone().into(), out.join(name)));
    }
    if assets.is_empty() {
        fail(
            "the plugin needs LLVM 22 or 19: apt-get install clang-22 llvm-22-dev lld-22 libclang-rt-22-dev g++",
        );
    }
    let mut runtime = cargo("rustc -p wayfuzz-runtime --crate-type staticlib", &target);
    run(runtime.arg("--").arg(format!("--emit=obj={}", object.display())), "the runtime does not build");

    // See runtime/c/start.c.
    let renames = [
        "_Unwind_Resume=wayfuzz_no_resume",
        "rust_eh_personality=wayfuzz_no_personality",
        "DW.ref.rust_eh_personality=DW.ref.wayfuzz_no_personality",
    ];
    let mut objcopy = Command::new("objcopy");
    objcopy.args(renames.map(|rename| format!("--redefine-sym={rename}"))).arg("--strip-debug");
    run(objcopy.arg(&object).arg(out.join("rust.o")), "objcopy is missing: apt-get install binutils");

    assets.push(("rust.o".into(), out.join("rust.o")));
    let runtime = workspace.join("runtime");
    for entry in ["c", "include"]
        .iter()
        .flat_map(|folder| walkdir::WalkDir::new(runtime.join(folder)).sort_by_file_name())
    {
        let path = entry.unwrap().into_path();
        assets.extend(path.is_file().then(|| (path.strip_prefix(&runtime).unwrap().to_owned(), path)));
    }
    let rows: String =
        assets.iter().map(|(name, path)| format!("({name:?}, include_bytes!({path:?})),")).collect();
    fs::write(out.join("assets.rs"), format!("&[{rows}]")).unwrap();
    for input in ["runtime", "llvm-passes/src", "llvm-passes/build.rs", "Cargo.lock", "Cargo.toml"] {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
}

fn has_headers(major: u32) -> bool {
    let output = Command::new(format!("llvm-config-{major}")).arg("--includedir").output();
    output.is_ok_and(|output| {
        Path::new(String::from_utf8_lossy(&output.stdout).trim()).join("llvm/Pass.h").exists()
    })
}

fn run(command: &mut Command, advice: &str) {
    if !command.status().is_ok_and(|status| status.success()) {
        fail(advice);
    }
}

fn fail(advice: &str) {
    println!("cargo::error={advice}");
    std::process::exit(1);
}

/// Cargo cannot name a program `wayfuzz-c++`, so under `cargo install` that name is made here, as a
/// link beside the others. Where this cannot tell the root, the commands make it when first run.
fn link_cxx_command() -> Option<()> {
    let cargo = PathBuf::from(format!("/proc/{}", std::os::unix::process::parent_id()));
    let command = fs::read_to_string(cargo.join("cmdline")).ok()?.replace("--root=", "--root\0");
    let mut words = command.split('\0').skip_while(|&word| word != "install");
    words.next()?;
    let given = words.skip_while(|&word| word != "--root").nth(1).map(Into::into);
    let root = given.or(env::var_os("CARGO_INSTALL_ROOT")).or(env::var_os("CARGO_HOME"))?;
    let bin = fs::read_link(cargo.join("cwd")).ok()?.join(root).join("bin");
    fs::create_dir_all(&bin)
        .and_then(|()| std::os::unix::fs::symlink("wayfuzz-cc", bin.join("wayfuzz-c++")))
        .ok()
}
