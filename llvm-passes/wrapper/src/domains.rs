//! Turns a `WAYPOINTS` list into bitcode for the plugin, through the cache.

use crate::toolkit::{Toolkit, make_folder};
use anyhow::{Context, Result, bail, ensure};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use wayfuzz_domains::{ANNOTATIONS, BUILT_IN, COVERAGE, DEFAULT};

/// Where a domain's C++ comes from.
#[derive(PartialEq)]
enum Source {
    BuiltIn(&'static str),
    File(PathBuf),
}

/// Returns whether an entry of a list names a file, and not a built-in domain.
pub(crate) fn is_file(entry: &str) -> bool {
    entry.contains(['/', '.'])
}

/// Returns the name of the domain that an entry of a list stands for.
pub fn domain_name(entry: &str) -> String {
    match Path::new(entry).file_stem() {
        Some(stem) if is_file(entry) => stem.to_string_lossy().into_owned(),
        _ => entry.to_owned(),
    }
}

/// Returns the name and the source of the domain that an entry of a list stands for.
fn resolve(entry: &str) -> Result<(String, Source)> {
    if !is_file(entry) {
        let Some(domain) = BUILT_IN.iter().find(|domain| domain.name.eq_ignore_ascii_case(entry)) else {
            let names: Vec<_> = BUILT_IN.iter().map(|domain| domain.name).collect();
            bail!(
                "there is no domain {entry:?}: choose from {}, or give a file such as ./{entry}.cpp",
                names.join(", ")
            );
        };
        return Ok((domain.name.to_owned(), Source::BuiltIn(domain.source)));
    }
    let name = domain_name(entry);
    ensure!(
        name != ANNOTATIONS && !name.contains(|letter: char| letter.is_control() || "\"\\:".contains(letter)),
        "a domain cannot be called {name:?}: rename {entry:?}"
    );
    let path = std::fs::canonicalize(entry).ok().filter(|path| path.is_file()).with_context(|| {
        let here = std::env::current_dir().unwrap_or_default();
        format!("the domain file {entry:?} is not found from {here:?}: give its absolute path, since a build may change folder")
    })?;
    Ok((name, Source::File(path)))
}

impl Toolkit {
    /// Compiles a list of domains, and returns the value for [`BITCODE_VARIABLE`](crate::BITCODE_VARIABLE).
    /// `None` stands for the default list.
    pub fn compile_domains(&self, list: Option<&str>) -> Result<OsString> {
        let entries = list
            .unwrap_or(DEFAULT)
            .split(',')
            .map(str::trim)
            .filter(|entry| !["", ANNOTATIONS].contains(entry));
        let mut domains: Vec<(String, Source)> = Vec::new();
        for entry in [COVERAGE].into_iter().chain(entries) {
            let (name, source) = resolve(entry)?;
            match domains.iter().find(|(other, _)| *other == name) {
                Some((_, other)) => {
                    ensure!(*other == source, "two domains are called {name}: rename {entry:?}")
                }
                None => domains.push((name, source)),
            }
        }
        let paths: Vec<_> =
            domains.iter().map(|(name, source)| self.compile(name, source)).collect::<Result<_>>()?;
        std::env::join_paths(paths)
            .context("the cache's path has a colon: set XDG_CACHE_HOME to another folder")
    }

    /// Returns the clang command for the domain `name`, without its input and output.
    fn compiler(&self, name: &str) -> Command {
        let mut command = Command::new(&self.clang);
        command.args(self.header_flags()).arg(format!("-DWAYFUZZ_DOMAIN=\"{name}\""));
        command.args("-x c++ -std=c++20 -O2 -fPIC -mpopcnt -Wall -Wextra -Wno-unused-parameter".split(' '));
        // A domain is linked into C programs too, and a sanitizer would check its calls of libc.
        command.args("-fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-builtin".split(' '));
        command.stdin(Stdio::null()).stderr(Stdio::inherit());
        command
    }

    /// Compiles one domain unless the cache has it, and returns the path of its bitcode.
    fn compile(&self, name: &str, source: &Source) -> Result<PathBuf> {
        let failure =
            || format!("the domain {name} does not compile: correct the error above, and build again");
        let text = match source {
            Source::BuiltIn(text) => text.as_bytes().to_vec(),
            // The text is preprocessed, so that an edit to a header that it includes counts too.
            Source::File(path) => {
                let output = self.compiler(name).args(["-E", "-P", "-w"]).arg(path).output()?;
                ensure!(output.status.success(), failure());
                output.stdout
            }
        };
        let version = xxhash_rust::xxh3::xxh3_64(&[name.as_bytes(), &text].concat());
        let folder = self.folder.join(format!("domains/{version:016x}"));
        let file = format!("{name}.bc");
        if !folder.exists() {
            make_folder(&folder, |scratch| {
                let path = match source {
                    Source::File(path) => path.clone(),
                    Source::BuiltIn(text) => {
                        let path = scratch.join(format!("{name}.cpp"));
                        std::fs::write(&path, text)?;
                        path
                    }
                };
                let status = self
                    .compiler(name)
                    .args(["-c", "-emit-llvm", "-o"])
                    .arg(scratch.join(&file))
                    .arg(path)
                    .status()?;
                ensure!(status.success(), failure());
                Ok(())
            })?;
        }
        Ok(folder.join(file))
    }
}
