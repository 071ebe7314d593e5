//! The plugin, headers and runtime that the commands carry, unpacked once into the user's cache.

use crate::{clang, runtime};
use anyhow::{Context, Result};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The files that the commands carry, each with its path in the toolkit:
/// `plugin-MAJOR.so`, `rust.o`, `c/` and `include/`.
pub struct Assets(pub &'static [(&'static str, &'static [u8])]);

impl Assets {
    /// Returns the versions of LLVM that were installed when wayfuzz was built, the newest first.
    pub fn plugin_majors(&self) -> Vec<u32> {
        self.files()
            .iter()
            .filter_map(|(name, _)| name.strip_prefix("plugin-")?.strip_suffix(".so")?.parse().ok())
            .collect()
    }

    fn files(&self) -> &'static [(&'static str, &'static [u8])] {
        let Assets(files) = self;
        files
    }
}

/// A clang, and the folder in the cache that holds the plugin, headers and runtime for it.
pub struct Toolkit {
    /// The path of clang.
    pub clang: PathBuf,
    /// Clang's major version.
    pub major: u32,
    pub(crate) folder: PathBuf,
}

/// The engine to embed in harnesses. Every wayfuzz command holds the whole engine, so the running one serves.
const ENGINE: &str = "/proc/self/exe";

impl Toolkit {
    /// Finds clang, and unpacks the assets for it unless the cache has them.
    pub fn unpack(assets: &Assets) -> Result<Toolkit> {
        let majors = assets.plugin_majors();
        anyhow::ensure!(
            !majors.is_empty(),
            "this wayfuzz was built without LLVM, so it cannot compile C: apt-get install clang-22 llvm-22-dev lld-22 libclang-rt-22-dev g++, and build it again"
        );
        let clang = clang::find(&majors)?;
        let identity = |path: &Path| {
            fs::metadata(path).map(|file| (file.ino(), file.len(), file.mtime(), file.mtime_nsec()))
        };
        let identities = format!("{:?}", (identity(Path::new(ENGINE))?, identity(&clang)?));
        let cache =
            dirs::cache_dir().context("there is no folder for a cache: set HOME or XDG_CACHE_HOME")?;
        let folder =
            cache.join(format!("wayfuzz/{:016x}", xxhash_rust::xxh3::xxh3_64(identities.as_bytes())));
        if !folder.exists() {
            let major = clang::major_version(&clang, &majors)?;
            make_folder(&folder, |scratch| {
                write_assets(assets, major, scratch)?;
                clang::check_plugin(&clang, major, &scratch.join(plugin_name(major)))?;
                runtime::build(&clang, major, scratch)
            })?;
        }
        let major = majors.into_iter().find(|major| folder.join(plugin_name(*major)).exists());
        let major = major.with_context(|| format!("the cache is damaged: delete {folder:?}"))?;
        Ok(Toolkit { clang, major, folder })
    }

    /// Returns the path of the clang plugin.
    pub fn plugin(&self) -> PathBuf {
        self.folder.join(plugin_name(self.major))
    }

    /// Returns the folder of the public headers.
    pub fn headers(&self) -> PathBuf {
        self.folder.join("include")
    }

    /// Returns the object file of the runtime, which every target links.
    pub fn runtime(&self) -> PathBuf {
        self.folder.join("runtime.o")
    }

    /// Returns the build of the runtime that defines no `malloc`.
    pub(crate) fn runtime_without_malloc(&self) -> PathBuf {
        self.folder.join("runtime-no-malloc.o")
    }

    /// Returns the object file that leads a static program's allocations into the runtime.
    pub(crate) fn static_heap(&self) -> PathBuf {
        self.folder.join("static_heap.o")
    }

    /// Returns the archive that supplies `main` to a harness that has none.
    pub fn harness_main(&self) -> PathBuf {
        self.folder.join("libmain.a")
    }

    /// Returns another of LLVM's programs, of clang's own version, if it is installed.
    pub fn tool(&self, name: &str) -> Option<PathBuf> {
        Some(self.clang.canonicalize().ok()?.with_file_name(name)).filter(|path| path.exists())
    }

    /// Returns the flags that make the public headers available.
    pub fn header_flags(&self) -> Vec<OsString> {
        vec!["-DWAYFUZZ=1".into(), "-isystem".into(), self.headers().into()]
    }

    /// Returns the flags that load the plugin and give sites their lines. A later `-g` still takes effect.
    pub fn plugin_flags(&self) -> Vec<OsString> {
        vec![
            [OsStr::new("-fpass-plugin="), self.plugin().as_os_str()].into_iter().collect(),
            "-gline-tables-only".into(),
        ]
    }
}

/// Makes a folder atomically. It fills a scratch folder and renames it, so
/// that parallel builds see all of it or nothing.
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

fn plugin_name(major: u32) -> String {
    format!("plugin-{major}.so")
}

/// Unpacks the assets for this version of LLVM into `folder`.
fn write_assets(assets: &Assets, major: u32, folder: &Path) -> Result<()> {
    for (name, bytes) in assets.files() {
        if name.starts_with("plugin-") && *name != plugin_name(major) {
            continue;
        }
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, bytes)?;
    }
    fs::copy(ENGINE, folder.join("engine"))?;
    Ok(())
}
