use std::process::Command;

fn main() {
    let output = Command::new("llvm-config-22").arg("--includedir").output();
    let output = output.expect("llvm-config-22 is missing: apt-get install llvm-22-dev");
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
