//! The parts of an installed wayfuzz: its commands, and the files that they carry inside them.

use std::path::PathBuf;
use wayfuzz_exec::Libraries;
use wayfuzz_wrapper::Assets;

/// The plugin, the runtime and the headers, as build.rs made them.
pub static ASSETS: Assets = Assets(include!(concat!(env!("OUT_DIR"), "/assets.rs")));

/// The libraries that are preloaded for `--binary` and `--socket`.
pub static LIBRARIES: Libraries = Libraries {
    binary: include_bytes!(concat!(env!("OUT_DIR"), "/binary.so")),
    network: include_bytes!(concat!(env!("OUT_DIR"), "/network.so")),
};

/// The path of another command of the same installation.
pub fn sibling(name: &str) -> std::io::Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(name))
}

/// Makes `wayfuzz-c++`, since cargo cannot install a program under that name; see build.rs.
pub fn link_cxx_command() {
    if let Ok(compiler) = sibling("wayfuzz-cc")
        && compiler.exists()
    {
        // Failing is fine: the link is there already, or the folder is not ours to write.
        let _ = std::os::unix::fs::symlink("wayfuzz-cc", compiler.with_file_name("wayfuzz-c++"));
    }
}
