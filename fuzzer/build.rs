//! Builds the plugin and the runtime, which the commands carry inside them. Stable cargo cannot
//! depend on another package's artifacts, so it is run again for them.

#[path = "../llvm-passes/find_llvm.rs"]
mod find_llvm;

use find_llvm::Result;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The supported versions of LLVM. A plugin is built for each that is installed, and the wrapper prefers
/// the first.
const LLVM_MAJORS: [u32; 2] = [22, 19];

/// The paths in the workspace from which the plugin and the runtime are built.
const SOURCES: [&str; 6] = [
    "runtime",
    "llvm-passes/src",
    "llvm-passes/build.rs",
    "llvm-passes/Cargo.toml",
    "Cargo.lock",
    "Cargo.toml",
];

/// The C files that the runtime has as a shared library.
const RUNTIME_PARTS: [&str; 7] = ["asan", "glibc", "heap", "sanitizers", "signals", "start", "threads"];

/// A file that the commands carry.
struct Asset {
    /// Its path in the unpacked toolkit.
    name: PathBuf,
    source: PathBuf,
}

/// The folders that this script works with.
struct Build {
    workspace: PathBuf,
    out: PathBuf,
    /// The target folder of the inner cargo.
    target: PathBuf,
}

fn main() {
    link_cxx_command();
    if let Err(error) = embed_assets() {
        println!("cargo::error={error}");
        std::process::exit(1);
    }
}

fn embed_assets() -> Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    let workspace = Path::new(&env::var_os("CARGO_MANIFEST_DIR").unwrap()).parent().unwrap().to_owned();
    // Beside the profile's `build` folder, so that the library's and the tests' builds share it.
    let target = out.ancestors().nth(4).unwrap().join("embedded-parts");
    let build = Build { workspace, out, target };

    let mut assets = build.plugins()?;
    let runtime = build.runtime()?;
    if is_for_python() {
        build.python_module(&runtime.source)?;
    }
    build.preloaded_libraries(&runtime.source)?;
    assets.push(runtime);
    assets.extend(build.c_sources()?);
    let row = |Asset { name, source }: &Asset| format!("({name:?}, include_bytes!({source:?})),");
    let rows: String = assets.iter().map(row).collect();
    fs::write(build.out.join("assets.rs"), format!("&[{rows}]"))?;
    for source in SOURCES {
        find_llvm::rerun_if_changed(&build.workspace.join(source));
    }
    Ok(())
}

/// Whether the commands are built for the Python package.
fn is_for_python() -> bool {
    env::var_os("CARGO_FEATURE_PYTHON").is_some()
}

impl Build {
    /// Builds a plugin for each LLVM that is installed.
    fn plugins(&self) -> Result<Vec<Asset>> {
        let mut plugins = Vec::new();
        for major in LLVM_MAJORS {
            if find_llvm::include_folder(major)?.is_none() {
                continue;
            }
            // In one folder, each plugin would overwrite the other.
            let target = if plugins.is_empty() {
                self.target.clone()
            } else {
                self.target.join(format!("llvm{major}"))
            };
            let words = format!("build -p wayfuzz-passes --no-default-features --features llvm{major}");
            run(&mut self.cargo(&words, &target)).map_err(|error| {
                format!("the plugin for LLVM {major} does not build ({error}): apt-get install g++")
            })?;
            let name = PathBuf::from(format!("plugin-{major}.so"));
            let source = self.out.join(&name);
            fs::copy(target.join("embedded/libwayfuzz_passes.so"), &source)?;
            plugins.push(Asset { name, source });
            // A debug build is for checks and unit tests, which one plugin serves.
            if env::var("PROFILE")? != "release" {
                break;
            }
        }
        if plugins.is_empty() && !is_for_python() {
            let packages = "clang-22 llvm-22-dev lld-22 libclang-rt-22-dev g++";
            return Err(format!("the plugin needs LLVM 22 or 19: apt-get install {packages}").into());
        }
        Ok(plugins)
    }

    /// Builds the Rust part of the runtime as one object file.
    fn runtime(&self) -> Result<Asset> {
        let object = self.target.join("runtime.o");
        let mut cargo = self.cargo("rustc -p wayfuzz-runtime --crate-type staticlib", &self.target);
        // A sanitizer that follows frame pointers would otherwise make up callers below the harness.
        cargo.args(["--", "-Cforce-frame-pointers=yes"]);
        run(cargo.arg(format!("--emit=obj={}", object.display())))
            .map_err(|error| format!("the runtime does not build ({error}): correct the error below"))?;

        // See runtime/c/start.c.
        let renames = [
            "_Unwind_Resume=wayfuzz_no_resume",
            "rust_eh_personality=wayfuzz_no_personality",
            "DW.ref.rust_eh_personality=DW.ref.wayfuzz_no_personality",
        ];
        let source = self.out.join("rust.o");
        let mut objcopy = Command::new("objcopy");
        objcopy.args(renames.map(|rename| format!("--redefine-sym={rename}"))).arg("--strip-debug");
        run(objcopy.arg(&object).arg(&source))
            .map_err(|error| format!("objcopy failed ({error}): apt-get install binutils"))?;
        Ok(Asset { name: "rust.o".into(), source })
    }

    /// Links the Python package's extension module, which has the whole runtime. maturin takes it from `OUT_DIR`.
    fn python_module(&self, runtime: &Path) -> Result<()> {
        run(&mut self.cargo("rustc -p wayfuzz-python --crate-type staticlib", &self.target)).map_err(
            |error| format!("the Python module does not build ({error}): correct the error below"),
        )?;
        let mut link = self.shared_library(&RUNTIME_PARTS);
        link.arg(runtime);
        link.arg("-Wl,-u,PyInit__native,--gc-sections,--strip-debug,-z,nodelete");
        link.arg(self.target.join("embedded/libwayfuzz_python.a")).args(["-lpthread", "-ldl", "-o"]);
        run(link.arg(self.out.join("_native.abi3.so")))
            .map_err(|error| format!("the Python module does not link ({error}): apt-get install gcc"))?;
        find_llvm::rerun_if_changed(&self.workspace.join("python/native"));
        Ok(())
    }

    /// Links the libraries that the engine preloads: the runtime for `--binary`, and the sockets for `--socket`.
    fn preloaded_libraries(&self, runtime: &Path) -> Result<()> {
        let mut binary = self.shared_library(&[&RUNTIME_PARTS[..], &["binary"]].concat());
        binary.args(["-DWAYFUZZ_BINARY", "-DWAYFUZZ_NO_MALLOC"]).arg(runtime);
        let network = self.shared_library(&["network", "datagrams", "first_wait"]);
        for (mut link, name) in [(binary, "binary.so"), (network, "network.so")] {
            link.args(["-U_FORTIFY_SOURCE", "-Wl,--gc-sections,-s,-z,now", "-lpthread", "-ldl", "-o"]);
            run(link.arg(self.out.join(name)))
                .map_err(|error| format!("{name} does not link ({error}): apt-get install gcc"))?;
        }
        Ok(())
    }

    /// The start of the command that links some of the runtime's C files into a shared library.
    fn shared_library(&self, parts: &[&str]) -> Command {
        let mut link = Command::new("cc");
        link.args(
            "-shared -O2 -fPIC -fno-builtin -fno-omit-frame-pointer -DWAYFUZZ_SHARED_LIBRARY".split(' '),
        );
        link.args(["-Wall", "-Wextra"]);
        link.args(parts.iter().map(|part| self.workspace.join(format!("runtime/c/{part}.c"))));
        link
    }

    /// Lists the runtime's C files and headers, which the wrapper compiles on the user's machine.
    fn c_sources(&self) -> Result<Vec<Asset>> {
        let runtime = self.workspace.join("runtime");
        let mut assets = Vec::new();
        for folder in ["c", "include"] {
            for entry in walkdir::WalkDir::new(runtime.join(folder)).sort_by_file_name() {
                let source = entry?.into_path();
                if source.is_file() {
                    assets.push(Asset { name: source.strip_prefix(&runtime)?.to_owned(), source });
                }
            }
        }
        Ok(assets)
    }

    fn cargo(&self, words: &str, target: &Path) -> Command {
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
        command.current_dir(&self.workspace);
        command
    }
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status()?;
    if status.success() { Ok(()) } else { Err(status.to_string().into()) }
}

/// Makes `wayfuzz-c++` as a link beside the other commands under `cargo install`, since cargo cannot give
/// a program that name. Where this cannot tell the root, the commands make the link when first run.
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
