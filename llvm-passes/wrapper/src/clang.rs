//! Finds a clang that can load one of the plugins.
//!
//! In this file, `majors` are the versions of LLVM that there is a plugin for, the newest first.

use crate::environment::BITCODE_VARIABLE;
use crate::tool;
use anyhow::{Context, Result, anyhow, ensure};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

fn advice(majors: &[u32]) -> String {
    let newest = majors[0];
    format!(
        "install it with `apt-get install clang-{newest} libclang-rt-{newest}-dev`, or name it in WAYFUZZ_CLANG"
    )
}

fn wanted(majors: &[u32]) -> String {
    format!("clang {}", majors.iter().map(u32::to_string).collect::<Vec<_>>().join(" or "))
}

/// Returns the clang that `WAYFUZZ_CLANG` names, or else the newest supported one on the PATH.
pub fn find(majors: &[u32]) -> Result<PathBuf> {
    if let Some(name) = std::env::var_os("WAYFUZZ_CLANG") {
        return which::which(&name).ok().with_context(|| {
            format!(
                "WAYFUZZ_CLANG is {name:?}, which is no program: name {} there, or unset it",
                wanted(majors)
            )
        });
    }
    let mut names = majors.iter().map(|major| format!("clang-{major}")).chain(["clang".into()]);
    names
        .find_map(|name| which::which(name).ok())
        .with_context(|| format!("{} is not on the PATH: {}", wanted(majors), advice(majors)))
}

/// Returns clang's major version, which must be one of `majors`. Another version would crash in the plugin,
/// or build a target with no feedback.
pub fn major_version(clang: &Path, majors: &[u32]) -> Result<u32> {
    let version = tool::answer(Command::new(clang).arg("-dumpversion"))
        .map_err(|error| anyhow!("cannot tell clang's version, since {error:#}: {}", advice(majors)))?;
    tool::major_of(&version).filter(|major| majors.contains(major)).with_context(|| {
        format!(
            "{} is version {version:?}, but this wayfuzz was built for {}: {}",
            clang.display(),
            wanted(majors),
            advice(majors)
        )
    })
}

/// Checks that clang loads the plugin and runs it. A snapshot of LLVM has the number of the next release,
/// but not its interfaces.
pub fn check_plugin(clang: &Path, major: u32, plugin: &Path) -> Result<()> {
    let mut flag = OsString::from("-fpass-plugin=");
    flag.push(plugin);
    let mut command = Command::new(clang);
    command.args("-fno-crash-diagnostics -O1 -S -emit-llvm -x c - -o -".split(' ')).arg(flag);
    let output = tool::output(command.env_remove(BITCODE_VARIABLE))?;
    // Given no domains, a plugin that runs reports an error that names the variable.
    ensure!(
        String::from_utf8_lossy(&output.stderr).contains(BITCODE_VARIABLE),
        "{} cannot load the plugin ({}), which needs the released clang {major} and not a snapshot: {}",
        clang.display(),
        tool::cause(&output),
        advice(&[major])
    );
    Ok(())
}
