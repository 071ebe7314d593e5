//! Instruments Rust on stable: rustc leaves bitcode, and lld loads the plugin and optimises it.

use crate::environment::{BITCODE_VARIABLE, text_variable};
use crate::tool;
use crate::toolkit::Toolkit;
use anyhow::{Context, Result, anyhow, ensure};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The target triple of Rust builds. When cargo is given one, it keeps our flags from build scripts and macros.
pub const RUST_TARGET: &str = "x86_64-unknown-linux-gnu";

impl Toolkit {
    /// Returns the path of the lld of clang's own version.
    pub fn lld(&self) -> Result<PathBuf> {
        let major = self.major;
        self.tool("ld.lld")
            .with_context(|| format!("lld {major} is not installed: run `apt-get install lld-{major}`"))
    }

    /// Checks that rustc's LLVM is no newer than clang's, which could not read its bitcode. Returns a
    /// description of rustc's version.
    pub fn check_rustc(&self) -> Result<String> {
        const ADVICE: &str = "install Rust with rustup, or name a working rustc in RUSTC";
        let rustc = std::env::var_os("RUSTC").unwrap_or("rustc".into());
        let text = tool::answer(Command::new(&rustc).arg("-vV"))
            .map_err(|error| anyhow!("cannot tell rustc's version, since {error:#}: {ADVICE}"))?;
        let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name));
        let release = field("release: ").unwrap_or_default();
        let ours = self.major;
        let theirs = field("LLVM version: ")
            .and_then(tool::major_of)
            .with_context(|| format!("`{} -vV` names no version of LLVM: {ADVICE}", rustc.display()))?;
        ensure!(
            theirs <= ours,
            "rustc {release} has LLVM {theirs}, and wayfuzz is using LLVM {ours}: unset any WAYFUZZ_CLANG, or run \
            `apt-get install clang-22 llvm-22-dev lld-22` and install wayfuzz again, or choose an older Rust with `cargo +VERSION`"
        );
        Ok(format!("rustc {release}, with LLVM {theirs}"))
    }

    /// Adds the instrumentation to a `cargo rustc` command.
    /// `linker` is wayfuzz-cc, and `checks` turns debug assertions on.
    pub fn instrument_cargo(
        &self,
        cargo: &mut Command,
        linker: &Path,
        domains: Option<&str>,
        checks: bool,
    ) -> Result<()> {
        self.check_rustc()?;
        let lld = self.lld()?;
        let bitcode = self.compile_domains(domains)?;
        // With no passes in rustc, the plugin sees the code before it is optimised, as it does in clang.
        let ours = "--cfg=fuzzing --cfg=wayfuzz -Clinker-plugin-lto -Cno-prepopulate-passes";
        let users = text_variable("RUSTFLAGS")?.unwrap_or_default();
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
        // These paths name the domains' contents. The linker ignores them, but cargo links again when they
        // change.
        link.extend(std::env::split_paths(&bitcode).map(|path| format!("-L{}", path.display())));
        cargo.args(link.iter().map(|word| format!("-Clink-arg={word}")));
        Ok(())
    }
}
