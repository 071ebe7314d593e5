//! `wayfuzz doctor`

use super::chosen;
use crate::installation::{ASSETS, sibling};
use crate::text;
use anyhow::{Context, Result, ensure};
use std::process::Command;
use wayfuzz_exec::{Limits, Target};
use wayfuzz_wrapper::Toolkit;

const HARNESS: &str = "#include <string>\nextern \"C\" int LLVMFuzzerTestOneInput(const char *data, size_t size) {\n\
    return std::string(data, size) == \"doctor\" ? -1 : 0; }\n";

pub fn run() -> Result<()> {
    let majors: Vec<_> = ASSETS.plugin_majors().iter().map(u32::to_string).collect();
    let ability = match majors.is_empty() {
        true => "for Python alone".to_owned(),
        false => format!("with a plugin for LLVM {}", majors.join(" and ")),
    };
    text::print(&format!("wayfuzz {}, {ability}", env!("CARGO_PKG_VERSION")));
    let toolkit = Toolkit::unpack(&ASSETS);
    let is_ready = report("clang", toolkit.as_ref().map(|toolkit| text::quoted(&toolkit.clang)))
        && toolkit.as_ref().is_ok_and(examine);
    ensure!(is_ready, "no target can be built yet: do as the first `missing` line says");
    Ok(())
}

/// Reports on each tool, and returns whether a plain target can be built. Only some users need the rest.
fn examine(toolkit: &Toolkit) -> bool {
    let install = |package: &str| {
        format!("install it with `apt-get install {}`", package.replace('N', &toolkit.major.to_string()))
    };
    let is_ready = report("a C++ harness", trial(&[]).with_context(|| install("g++")).as_ref());
    let sanitized = trial(&["-fsanitize=address,undefined"]);
    report("sanitizers", sanitized.with_context(|| install("libclang-rt-N-dev")).as_ref());
    let symbolizer = toolkit.tool("llvm-symbolizer").map(text::quoted);
    report("lines in their reports", symbolizer.with_context(|| install("llvm-N")).as_ref());
    report("lld, for -flto and Rust", toolkit.lld().map(text::quoted).as_ref());
    report("Z3, for the domain solve", wayfuzz_stages::z3_version().as_ref());
    report("Rust", toolkit.check_rustc().as_ref());
    is_ready
}

fn report(what: &str, result: Result<impl std::fmt::Display, &anyhow::Error>) -> bool {
    text::print(&match &result {
        Ok(detail) => format!("ok       {what}: {detail}"),
        Err(error) => format!("missing  {what}: {error:#}"),
    });
    result.is_ok()
}

fn trial(flags: &[&str]) -> Result<&'static str> {
    let folder = tempfile::tempdir()?;
    let [source, program] = ["harness.cpp", "harness"].map(|name| folder.path().join(name));
    std::fs::write(&source, HARNESS)?;
    let mut compiler = Command::new(sibling("wayfuzz-cc")?);
    let built = compiler
        .args(["--driver-mode=g++", "--domains=cmp"])
        .args(flags)
        .arg(source)
        .arg("-o")
        .arg(&program)
        .output()?;
    ensure!(
        built.status.success(),
        "{}",
        String::from_utf8_lossy(&built.stderr).lines().next().unwrap_or_default()
    );
    chosen::launcher(&Target::new(vec![program.into()])?, Limits::default())?;
    Ok("builds and starts")
}
