//! Instruments Rust on stable: rustc leaves bitcode, and lld loads the plugin and optimises it.

use crate::{BITCODE_VARIABLE, Toolkit};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Naming it keeps our flags from build scripts and macros.
pub const RUST_TARGET: &str = "x86_64-unknown-linux-gnu";

impl Toolkit {
    pub fn lld(&self) -> Result<PathBuf> {
        let major = self.major;
        self.tool("ld.lld")
            .with_context(|| format!("lld {major} is not installed: run `apt-get install lld-{major}`"))
    }

    /// An older LLVM cannot read a newer one's bitcode. Returns rustc's version.
    pub fn check_rustc(&self) -> Result<String> {
        let output = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into())).arg("-vV").output();
        let text =
            String::from_utf8(output.context("rustc is not on the PATH: install Rust with rustup")?.stdout)?;
        let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
        let (release, ours) = (field("release: "), self.major);
        let theirs: u32 =
            field("LLVM version: ").split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0);
        ensure!(
            theirs <= ours,
            "rustc {release} has LLVM {theirs}, and wayfuzz is using LLVM {ours}: unset any WAYFUZZ_CLANG, or run \
            `apt-get install clang-22 llvm-22-dev lld-22` and install wayfuzz again, or choose an older Rust with `cargo +VERSION`"
        );
        Ok(format!("rustc {release}, with LLVM {theirs}"))
    }

    /// Finishes a `cargo rustc` command. `linker` is wayfuzz-cc, and `checks` turns debug assertions on.
    pub fn instrument_cargo(
        &self,
        cargo: &mut Command,
        linker: &Path,
        domains: Option<&str>,
        checks: bool,
    ) -> Result<()> {
        self.check_rustc()?;
        let (lld, bitcode) = (self.lld()?, self.compile_domains(domains)?);
        // With no passes in rustc, the plugin sees the code before it is optimised, as it does in clang.
        let ours = "--cfg=fuzzing --cfg=wayfuzz -Clinker-plugin-lto -Cno-prepopulate-passes";
        let users = std::env::var("RUSTFLAGS").unwrap_or_default();
        let flags: Vec<_> = ours.split(' ').chain(users.split_whitespace()).collect();
        cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")).env(BITCODE_VARIABLE, &bitcode);
        let checks = checks.to_string();
        let profile = [
            ("DEBUG", "limited"),
            ("STRIP", "false"),
            ("SPLIT_DEBUGINFO", "off"),
            ("LTO", "false"),
            ("CODEGEN_UNITS", "1"),
            ("DEBUG_ASSERTIONS", &checks),
            ("OVERFLOW_CHECKS", &checks),
        ];
        cargo.envs(profile.map(|(name, value)| (format!("CARGO_PROFILE_RELEASE_{name}"), value)));
        // libfuzzer-sys links this archive in place of libFuzzer.
        cargo.env("CUSTOM_LIBFUZZER_PATH", self.harness_main()).env("CUSTOM_LIBFUZZER_STD_CXX", "none");

        cargo
            .args(["--release", "--target", RUST_TARGET, "--"])
            .arg(format!("-Clinker={}", linker.display()));
        let plugin = format!("--load-pass-plugin={}", self.plugin().display());
        let mut link =
            vec!["-fuse-ld=lld".into(), format!("--ld-path={}", lld.display()), "-Xlinker".into(), plugin];
        // These paths name the domains' contents. The linker ignores them, but cargo links again when they change.
        link.extend(std::env::split_paths(&bitcode).map(|path| format!("-L{}", path.display())));
        cargo.args(link.iter().map(|word| format!("-Clink-arg={word}")));
        Ok(())
    }
}
