//! Finds an installed LLVM for a build script, and tells cargo to run the script again when that LLVM
//! appears, goes or is upgraded. The build scripts of the plugin and of the commands share this file.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The name of `llvm-config` where it has no version in it, as outside Debian.
const PLAIN_NAME: &str = "llvm-config";

/// Returns the include folder of this major version of LLVM, or `None` if its `llvm-config` or its headers
/// are not installed. An `llvm-config` that fails is an error.
pub fn include_folder(major: u32) -> Result<Option<PathBuf>> {
    let mut missing = Vec::new();
    let found = search(major, &mut missing)?;
    if found.is_none() {
        // Editors and shells differ in their PATH, so it is watched only while it could supply an LLVM.
        println!("cargo::rerun-if-env-changed=PATH");
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set: build with cargo")?);
    rerun_if_created(&missing, &out.join(format!("missing-llvm-{major}")))?;
    Ok(found)
}

/// Looks for the headers, and adds each path that it tries in vain to `missing`.
fn search(major: u32, missing: &mut Vec<PathBuf>) -> Result<Option<PathBuf>> {
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let names = [format!("llvm-config-{major}"), PLAIN_NAME.into()];
    for path in names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name))) {
        let llvm_config = std::path::absolute(path)?;
        if !llvm_config.exists() {
            missing.push(llvm_config);
            continue;
        }
        rerun_if_changed(&llvm_config);
        if llvm_config.ends_with(PLAIN_NAME) && !is_release_of(major, &llvm_config) {
            continue;
        }
        let include = output_of(Command::new(&llvm_config).arg("--includedir")).map_err(|error| {
            format!("{error}: run `apt-get install --reinstall llvm-{major}`, or take it off the PATH")
        })?;
        let include = PathBuf::from(include);
        // Debian packages the headers apart from `llvm-config`.
        let header = include.join("llvm/Pass.h");
        if !header.try_exists().map_err(|error| format!("cannot read {header:?}: {error}"))? {
            missing.push(header);
            return Ok(None);
        }
        // An upgrade leaves files with the package's own old dates, but it does change their folder's date.
        rerun_if_changed(&include.join("llvm/Config"));
        return Ok(Some(include));
    }
    Ok(None)
}

/// Returns whether an `llvm-config` belongs to a release of this major version. A snapshot, such as
/// `22.0.0git`, has the number of the next release but not its interfaces.
fn is_release_of(major: u32, llvm_config: &Path) -> bool {
    output_of(Command::new(llvm_config).arg("--version")).is_ok_and(|version| {
        version.starts_with(&format!("{major}.")) && !version.starts_with(&format!("{major}.0."))
    })
}

pub fn rerun_if_changed(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

/// Has cargo run the script again once any of `paths` exists.
///
/// Cargo counts a missing path as changed on every build, so it is given `folder`, with a link to each path.
/// It ignores a link while that dangles, and afterwards takes the link's own date into account.
fn rerun_if_created(paths: &[PathBuf], folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    if paths.is_empty() {
        return Ok(());
    }
    fs::create_dir(folder)?;
    // The links must be newer than the start of this script, even where dates are kept in whole seconds.
    let mut touch = Command::new("touch");
    touch.args(["--no-dereference", "--date=2 seconds"]);
    for (index, path) in paths.iter().enumerate() {
        let link = folder.join(index.to_string());
        std::os::unix::fs::symlink(path, &link)?;
        touch.arg(link);
    }
    output_of(&mut touch)?;
    // The folder itself must be older, or it would count as a change.
    fs::File::open(folder)?.set_modified(std::time::UNIX_EPOCH)?;
    rerun_if_changed(folder);
    Ok(())
}

/// Runs a command that must succeed, and returns what it printed.
fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_owned();
    let output = command.output().map_err(|error| format!("cannot run {program:?} ({error})"))?;
    if !output.status.success() {
        let errors = String::from_utf8_lossy(&output.stderr);
        let cause = errors.lines().next().unwrap_or("no message");
        return Err(format!("{program:?} failed ({}; {cause})", output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}
