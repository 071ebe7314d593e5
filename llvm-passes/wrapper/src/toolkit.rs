//! The plugin, headers and runtime that the commands carry, unpacked once into the user's cache.

use crate::clang;
use anyhow::{Context, Result, ensure};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Files by their path in the toolkit: `plugin.so`, `rust.o`, `c/` and `include/`.
pub struct Assets(pub &'static [(&'static str, &'static [u8])]);

pub struct Toolkit {
    pub clang: PathBuf,
    pub(crate) folder: PathBuf,
}

/// Every wayfuzz command is the whole engine, so the one that runs is the one to embed.
const ENGINE: &str = "/proc/self/exe";

impl Toolkit {
    pub fn unpack(assets: &Assets) -> Result<Toolkit> {
        let clang = clang::find()?;
        let identity = |path: &Path| {
            fs::metadata(path).map(|file| (file.ino(), file.len(), file.mtime(), file.mtime_nsec()))
        };
        let identities = format!("{:?}", (identity(Path::new(ENGINE))?, identity(&clang)?));
        let cache =
            dirs::cache_dir().context("there is no folder for a cache: set HOME or XDG_CACHE_HOME")?;
        let folder =
            cache.join(format!("wayfuzz/{:016x}", xxhash_rust::xxh3::xxh3_64(identities.as_bytes())));
        if !folder.exists() {
            clang::check_version(&clang)?;
            make_folder(&folder, |scratch| build(assets, &clang, scratch))?;
        }
        Ok(Toolkit { clang, folder })
    }

    pub fn plugin(&self) -> PathBuf {
        self.folder.join("plugin.so")
    }

    pub fn headers(&self) -> PathBuf {
        self.folder.join("include")
    }

    pub fn runtime(&self) -> PathBuf {
        self.folder.join("runtime.o")
    }

    pub fn harness_main(&self) -> PathBuf {
        self.folder.join("libmain.a")
    }

    pub fn header_flags(&self) -> Vec<OsString> {
        vec!["-DWAYFUZZ=1".into(), "-isystem".into(), self.headers().into()]
    }

    /// A later `-g` wins over the line tables.
    pub fn plugin_flags(&self) -> Vec<OsString> {
        vec![
            [OsStr::new("-fpass-plugin="), self.plugin().as_os_str()].into_iter().collect(),
            "-gline-tables-only".into(),
        ]
    }

    /// These go last. Through `-Xlinker`, so that an earlier `-x c` does not make them C.
    pub fn link_flags(&self, harness: bool, cxx_libraries: bool) -> Vec<OsString> {
        let mut flags: Vec<OsString> = vec![self.harness_main().into(), self.runtime().into()];
        // Shared libraries reach the runtime, and the domains' variables, in the program.
        flags.push("--export-dynamic-symbol=wayfuzz*".into());
        if harness {
            flags.push("--undefined=LLVMFuzzerTestOneInput".into());
        }
        if cxx_libraries {
            // libFuzzer brings these along, and builds have come to count on it.
            flags.extend(["--push-state", "--as-needed", "-lstdc++", "-lm", "--pop-state"].map(Into::into));
        }
        flags.into_iter().flat_map(|flag| ["-Xlinker".into(), flag]).collect()
    }
}

/// Fills a scratch folder and renames it, so that parallel builds see all of it or nothing.
pub(crate) fn make_folder(folder: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let parent = folder.parent().unwrap_or(folder);
    let scratch = fs::create_dir_all(parent).and_then(|()| tempfile::tempdir_in(parent));
    let scratch = scratch.with_context(|| {
        format!("cannot write to {}; set XDG_CACHE_HOME to a folder of yours", parent.display())
    })?;
    fill(scratch.path())?;
    match fs::rename(scratch.path(), folder) {
        Err(error) if !folder.exists() => Err(error.into()),
        _ => Ok(()),
    }
}

fn build(assets: &Assets, clang: &Path, folder: &Path) -> Result<()> {
    for (name, bytes) in assets.0 {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, bytes)?;
    }
    fs::copy(ENGINE, folder.join("engine"))?;
    let run = |program: &Path, words: &str| {
        let status =
            Command::new(program).args(words.split(' ')).current_dir(folder).stdin(Stdio::null()).status();
        let built = status.is_ok_and(|status| status.success());
        ensure!(built, "{} could not build the runtime: install clang-22 and binutils", program.display());
        Ok(())
    };
    // Sanitizers walk frame pointers to say where a block was allocated.
    run(
        clang,
        "-O2 -fPIC -fno-builtin -fno-omit-frame-pointer -Wall -Wextra -Werror -c c/heap.c c/start.c c/main.c",
    )?;
    run(clang, "-r heap.o start.o rust.o -o runtime.o")?;
    run(Path::new("ar"), "rcs libmain.a main.o")?;
    ["engine", "heap.o", "start.o", "main.o", "rust.o"]
        .iter()
        .try_for_each(|name| fs::remove_file(folder.join(name)))?;
    Ok(())
}
