//! Decides which files of a command are probed.

use super::image::Image;
use super::unit::plan_module;
use crate::elf::is_runtime_library;
use crate::target::Target;
use anyhow::{Context, Result, bail, ensure};
use object::{Architecture, Object, ObjectKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use wayfuzz_domains::{DEFAULT, PERF};
use wayfuzz_protocol::probes::Plan;

/// The function of glibc through which a program starts, and which the preloaded runtime stands in for.
const START_FUNCTION: &[u8] = b"__libc_start_main";
/// The mode bits for which the loader preloads nothing.
const SET_ID_BITS: u32 = libc::S_ISUID | libc::S_ISGID;

/// What has come of probing a program, for the user to know.
#[derive(Clone, Default)]
pub struct Probing {
    /// If it has no probes, the reason, as the rest of a sentence about it.
    pub blind_because: Option<&'static str>,
    /// The paths of the libraries that have probes.
    pub modules: Vec<String>,
    /// The names of the other libraries that it loads, but for those of the C and C++ runtime.
    pub other_libraries: Vec<String>,
}

/// Plans the probes of a target that has `--binary`. `modules` are the user's words for its libraries.
pub fn plan(target: &Target, modules: &[String]) -> Result<(Plan, Probing)> {
    let program = target.program();
    let bytes =
        std::fs::read(program).with_context(|| format!("cannot read {program:?}: make it readable"))?;
    let file = object::File::parse(&bytes[..]).ok();
    let image = file.as_ref().and_then(Image::of);
    let path = program.canonicalize()?.to_string_lossy().into_owned();
    let blind_because =
        obstacle(target, file.as_ref()).or(image.is_none().then_some("has no table of sections"));
    let mut domains = Vec::from_iter(target.domains.iter().cloned());
    if domains.is_empty() {
        domains.push(if blind_because.is_some() { PERF } else { DEFAULT }.into());
    }
    let mut image = image.unwrap_or_default();
    if blind_because.is_some() {
        image = Image { strings: image.strings, ..Image::default() };
        ensure!(
            modules.is_empty(),
            "{program:?} {}, so no library of it can be probed: drop --module",
            blind_because.unwrap_or_default()
        );
        let modules = vec![plan_module(&image, &path, false, &domains)];
        let plan = Plan { domains, modules, blind_program: Some(target.command[0].clone()) };
        return Ok((plan, Probing { blind_because, ..Probing::default() }));
    }

    let mut loaded = libraries_of(target);
    let mut plans = vec![plan_module(&image, &path, false, &domains)];
    let mut probing = Probing::default();
    for module in modules {
        let path = find_library(module, &loaded)?;
        if !probing.modules.contains(&path) {
            let bytes = std::fs::read(&path)
                .with_context(|| format!("cannot read the library {path:?}: check its path"))?;
            let file = object::File::parse(&bytes[..]).ok();
            let file = file.filter(|file| {
                file.architecture() == Architecture::X86_64 && file.kind() == ObjectKind::Dynamic
            });
            let image = file.as_ref().and_then(Image::of);
            let image = image
                .with_context(|| format!("{path:?} is no shared library for x86-64: give --module one"))?;
            plans.push(plan_module(&image, &path, true, &domains));
            probing.modules.push(path);
        }
    }
    loaded.retain(|library| !probing.modules.contains(&real_path(library)));
    probing.other_libraries = loaded.iter().map(|library| name_of(library)).collect();
    Ok((Plan { domains, modules: plans, blind_program: None }, probing))
}

/// Why the runtime cannot be preloaded into a program, or would probe the wrong code.
fn obstacle(target: &Target, file: Option<&object::File>) -> Option<&'static str> {
    let Some(file) = file else { return Some("is a script, or some other file that is not ELF") };
    let is_foreign_program = |word: &String| {
        let path = Some(target.directory.join(word)).filter(|path| path.is_file());
        let Some(opened) = path.and_then(|path| std::fs::File::open(path).ok()) else { return false };
        let is_executable = opened.metadata().is_ok_and(|it| it.mode() & libc::S_IXUSR != 0);
        let cache = object::ReadCache::new(opened);
        is_executable && object::File::parse(&cache).is_ok_and(|it| it.architecture() != Architecture::X86_64)
    };
    let symbols =
        || file.dynamic_symbols().filter_map(|symbol| object::ObjectSymbol::name_bytes(&symbol).ok());
    if file.architecture() != Architecture::X86_64 {
        Some("is for another processor")
    } else if target.command[1..].iter().any(is_foreign_program) {
        Some("runs another processor's program")
    } else if !symbols().any(|name| name == START_FUNCTION) {
        Some("is linked statically, or does not start through glibc")
    } else if target.program().metadata().is_ok_and(|it| it.mode() & SET_ID_BITS != 0) {
        Some("is setuid or setgid")
    } else {
        None
    }
}

/// The libraries that the loader gives a program, but for those of the C and C++ runtime. The program does not run.
fn libraries_of(target: &Target) -> Vec<PathBuf> {
    let mut list = Command::new(target.program());
    list.env("LD_TRACE_LOADED_OBJECTS", "1").env_remove("LD_PRELOAD").stdin(Stdio::null());
    if target.directory.is_dir() {
        list.current_dir(&target.directory);
    }
    let listed = list.output().map(|output| output.stdout).unwrap_or_default();
    let path_in = |line: &str| {
        let path = line.rsplit_once(" (0x")?.0.trim_start().rsplit(" => ").next()?;
        (!is_runtime_library(path)).then(|| target.directory.join(path))
    };
    String::from_utf8_lossy(&listed).lines().filter_map(path_in).collect()
}

fn name_of(library: &Path) -> String {
    library.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn real_path(library: &Path) -> String {
    library.canonicalize().unwrap_or(library.into()).to_string_lossy().into_owned()
}

/// The path of the library that a word names: a path, or the start of the name of a library that the program loads.
fn find_library(word: &str, loaded: &[PathBuf]) -> Result<String> {
    ensure!(
        !is_runtime_library(word) && !is_runtime_library(&format!("{word}.so")),
        "{word:?} is a part of the C or C++ runtime, which the probes themselves need: drop that --module"
    );
    if word.contains('/') {
        return Ok(real_path(word.as_ref()));
    }
    let is_named = |library: &&PathBuf| {
        let names = [name_of(library), name_of(real_path(library).as_ref())];
        let starts = names.iter().flat_map(|name| [Some(name.as_str()), name.strip_prefix("lib")]).flatten();
        starts
            .filter_map(|name| name.strip_prefix(word))
            .any(|rest| rest.is_empty() || rest.starts_with(['.', '-']))
    };
    let names = Vec::from_iter(loaded.iter().map(|library| name_of(library))).join(", ");
    match Vec::from_iter(loaded.iter().filter(is_named))[..] {
        [library] => Ok(real_path(library)),
        [] if loaded.is_empty() => bail!(
            "the program loads no library {word:?} as it starts: give --module the path of one that it opens later"
        ),
        _ => bail!(
            "{word:?} does not name one of the program's libraries: give --module a path, or one of {names}"
        ),
    }
}
