use std::process::Command;

fn main() {
    let major = if cfg!(feature = "llvm19") { 19 } else { 22 };
    let output = Command::new(format!("llvm-config-{major}")).arg("--includedir").output();
    let output =
        output.unwrap_or_else(|_| panic!("LLVM {major} is missing: apt-get install llvm-{major}-dev"));
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .opt_level(1)
        .flags(["-fno-rtti", "-fno-exceptions", "-isystem", String::from_utf8_lossy(&output.stdout).trim()])
        .warnings_into_errors(true)
        .file("src/shim.cpp")
        .compile("shim");
    println!("cargo::rerun-if-changed=src/shim.cpp");
}
