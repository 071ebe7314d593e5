//! Compiles the plugin's C++ shim against the headers of the chosen LLVM.

mod find_llvm;

const SOURCES: [&str; 6] = [
    "src/shim.cpp",
    "src/gated_call.cpp",
    "src/data_flow/copy.cpp",
    "src/data_flow/labels.cpp",
    "src/data_flow/merge.cpp",
    "src/data_flow/simplify.cpp",
];

fn main() {
    if let Err(error) = compile_shim() {
        println!("cargo::error={error}");
        std::process::exit(1);
    }
}

fn compile_shim() -> find_llvm::Result<()> {
    let major = if cfg!(feature = "llvm19") { 19 } else { 22 };
    let include = find_llvm::include_folder(major)?
        .ok_or_else(|| format!("LLVM {major} is missing: apt-get install llvm-{major}-dev"))?;
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .opt_level(1)
        .flags(["-fno-rtti", "-fno-exceptions", "-isystem"])
        .flag(include)
        .warnings_into_errors(true)
        .files(SOURCES)
        .compile("shim");
    SOURCES.iter().for_each(|source| println!("cargo::rerun-if-changed={source}"));
    println!("cargo::rerun-if-changed=src/data_flow/data_flow.h");
    Ok(())
}
