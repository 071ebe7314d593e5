//! `cargo wayfuzz`: builds and runs the targets of a cargo-fuzz folder.

use super::{cover, run};
use crate::files::read_input;
use crate::installation::{ASSETS, sibling};
use crate::text;
use anyhow::{Context, Result, ensure};
use clap::Parser;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};
use wayfuzz_exec::Target;
use wayfuzz_wrapper::{RUST_TARGET, Toolkit, text_variable};

/// Cargo passes the name of its subcommand as the first argument.
#[derive(Parser)]
#[command(bin_name = "cargo")]
enum Cargo {
    /// Fuzz the targets of a cargo-fuzz folder with wayfuzz, on stable Rust
    #[command(
        subcommand,
        version,
        after_help = "Exit codes: 0 nothing found, 1 findings, 2 an error; with files or libFuzzer's flags, libFuzzer's."
    )]
    Wayfuzz(Command),
}

#[derive(clap::Subcommand)]
enum Command {
    /// Build a target, and fuzz it
    Run(Box<RunArguments>),
    /// Build a target, and print its path
    Build(Build),
    /// Build a target, and say which lines its inputs reach and what blocks the rest
    Coverage(Box<CoverageArguments>),
    /// Build a target, and print an input as the value that its `Arbitrary` makes
    Fmt(FmtArguments),
    /// List the targets
    List(Folder),
}

#[derive(clap::Args)]
struct Folder {
    /// The cargo-fuzz folder [default: the nearest fuzz/]
    #[arg(long, value_name = "FOLDER")]
    fuzz_dir: Option<PathBuf>,
}

#[derive(clap::Args)]
struct Build {
    /// The name of a target in fuzz/Cargo.toml
    target: String,
    /// The domains to build in: names, and files such as ./depth.cpp [default: WAYPOINTS, or cmp]
    #[arg(long, value_name = "LIST")]
    domains: Option<String>,
    /// Leave out debug assertions and overflow checks
    #[arg(short = 'O', long)]
    release: bool,
    /// Features of the fuzz package to turn on
    #[arg(long, value_name = "LIST")]
    features: Option<String>,
    /// Turn off its default features
    #[arg(long)]
    no_default_features: bool,
    #[command(flatten)]
    folder: Folder,
}

#[derive(clap::Args)]
struct RunArguments {
    #[command(flatten)]
    build: Build,
    /// Folders of seeds, or files to replay [default: fuzz/corpus/TARGET]
    corpus: Vec<PathBuf>,
    /// The campaign's folder; the same one resumes [default: fuzz/artifacts/TARGET.wayfuzz]
    #[arg(short = 'o', value_name = "OUT")]
    out: Option<PathBuf>,
    #[command(flatten)]
    options: run::Options,
    /// libFuzzer's flags; with any, the target runs as under `cargo fuzz run`
    #[arg(last = true, value_name = "FLAG")]
    flags: Vec<OsString>,
}

#[derive(clap::Args)]
#[command(after_help = "Without --lcov or --html, both are written to fuzz/coverage/TARGET.")]
struct CoverageArguments {
    #[command(flatten)]
    build: Build,
    /// Campaigns, or folders of inputs [default: fuzz/artifacts/TARGET.wayfuzz and fuzz/corpus/TARGET]
    corpus: Vec<PathBuf>,
    #[command(flatten)]
    options: cover::Options,
}

#[derive(clap::Args)]
struct FmtArguments {
    #[command(flatten)]
    build: Build,
    /// The file to print
    input: PathBuf,
}

/// Runs the command `cargo wayfuzz` with this process's arguments. Returns the exit code.
pub fn run() -> Result<u8> {
    let Cargo::Wayfuzz(command) = Cargo::parse();
    match command {
        Command::Run(arguments) => return fuzz(*arguments).map(u8::from),
        Command::Build(build) => text::print(&build.run()?.to_string_lossy()),
        Command::Coverage(arguments) => coverage(*arguments)?,
        Command::Fmt(arguments) => text::print(debug_text(arguments)?.trim_end()),
        Command::List(folder) => text::print(&targets(&folder.find()?)?.join("\n")),
    }
    Ok(0)
}

fn fuzz(arguments: RunArguments) -> Result<bool> {
    let RunArguments { build, mut corpus, out, mut options, flags } = arguments;
    let as_cargo_fuzz = !flags.is_empty() || (!corpus.is_empty() && corpus.iter().all(|path| path.is_file()));
    ensure!(
        !as_cargo_fuzz || (out.is_none() && options == run::Options::default()),
        "wayfuzz's options do not go with libFuzzer's flags, or with files to replay: give one kind or the other"
    );
    let program = build.run()?;
    let (seeds, artifacts) = (build.own_folder("corpus")?, build.own_folder("artifacts")?);
    let names_no_path =
        corpus.is_empty() && flags.iter().all(|word| word.as_encoded_bytes().starts_with(b"-"));
    if names_no_path && (as_cargo_fuzz || seeds.exists()) {
        make(corpus.push_mut(seeds))?;
    }
    if as_cargo_fuzz {
        make(&artifacts)?;
        text::note("running the target as `cargo fuzz run` does, with libFuzzer's flags and exit codes");
        let prefix = format!("-artifact_prefix={}/", artifacts.display());
        let error = process::Command::new(&program).arg(prefix).args(flags).args(corpus).exec();
        return Err(error).with_context(|| format!("cannot start {program:?}"));
    }
    options.seeds.extend(corpus);
    let out = out.map_or_else(|| build.campaign(), Ok)?;
    run::session(Target::new(vec![program.into()])?, out, None, options)?.run_and_show()
}

fn make(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {folder:?}"))
}

fn coverage(arguments: CoverageArguments) -> Result<()> {
    let CoverageArguments { build, mut corpus, mut options } = arguments;
    let program = build.run()?;
    if corpus.is_empty() {
        corpus.extend(
            [build.campaign()?, build.own_folder("corpus")?].into_iter().filter(|folder| folder.exists()),
        );
        let name = text::quoted(&build.target);
        ensure!(
            !corpus.is_empty(),
            "the target has no inputs yet: run `cargo wayfuzz run {name}`, or name a folder"
        );
    }
    if options.lcov.is_none() && options.html.is_none() {
        let folder = build.own_folder("coverage")?;
        options.lcov = Some(folder.join("lcov.info"));
        options.html = Some(folder);
    }
    cover::cover(&corpus, vec![program.into()], &options)
}

/// Has libfuzzer-sys write the `Debug` text of an input's value, which it does in place of running the target.
fn debug_text(FmtArguments { build, input }: FmtArguments) -> Result<String> {
    read_input(&input)?;
    let program = build.run()?;
    let written = tempfile::NamedTempFile::new()
        .context("cannot make a temporary file; set TMPDIR to a folder of yours")?;
    let mut replay = process::Command::new(&program);
    // The harness would take a path that starts with a dash for a flag.
    replay.arg(Path::new(".").join(&input)).env("RUST_LIBFUZZER_DEBUG_PATH", written.path());
    let output = replay.output().with_context(|| format!("cannot start {program:?}"))?;
    let text = text::decode(&std::fs::read(&written)?).into_owned();
    ensure!(
        output.status.success(),
        "the target failed as it formatted {input:?}: check its `Arbitrary` and its `Debug`. It printed:\n{}",
        text::decode(&output.stderr).trim_end()
    );
    ensure!(
        !text.is_empty(),
        "the target wrote no value for {input:?}: it may be too short for the type, so give a longer input"
    );
    Ok(text)
}

impl Folder {
    fn find(&self) -> Result<PathBuf> {
        let is_package = |folder: &PathBuf| folder.join("Cargo.toml").is_file();
        if let Some(given) = &self.fuzz_dir {
            ensure!(
                is_package(given),
                "{given:?} has no Cargo.toml: give the folder that `cargo fuzz init` made"
            );
            return Ok(given.clone());
        }
        let here = std::env::current_dir()?;
        let found = here.ancestors().map(|folder| folder.join("fuzz")).find(is_package);
        let found = found.context(
            "there is no fuzz/Cargo.toml here or above: run `cargo fuzz init`, or give --fuzz-dir",
        )?;
        Ok(found.strip_prefix(&here).ok().filter(|near| *near != Path::new("")).unwrap_or(&found).to_owned())
    }
}

fn cargo(subcommand: &str, folder: &Path) -> process::Command {
    let mut command = process::Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command.args([subcommand, "--manifest-path"]).arg(folder.join("Cargo.toml"));
    command
}

fn targets(folder: &Path) -> Result<Vec<String>> {
    let output =
        cargo("metadata", folder).args(["--no-deps", "--format-version=1"]).stderr(Stdio::inherit()).output();
    let output = output.context("cannot run cargo; install Rust")?;
    ensure!(output.status.success(), "cargo cannot read {folder:?}: correct the error above");
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let manifest = folder.join("Cargo.toml").canonicalize().ok();
    let list = |value: &serde_json::Value| value.as_array().cloned().unwrap_or_default();
    // The folder may be a member of its parent's workspace.
    let is_ours = |package: &serde_json::Value| {
        package["manifest_path"].as_str().is_some_and(|path| Path::new(path).canonicalize().ok() == manifest)
    };
    let all =
        list(&metadata["packages"]).into_iter().filter(is_ours).flat_map(|package| list(&package["targets"]));
    Ok(all
        .filter(|target| target["kind"][0] == "bin")
        .filter_map(|target| Some(target["name"].as_str()?.into()))
        .collect())
}

impl Build {
    /// The target's own folder in one of the cargo-fuzz folder's, such as `corpus`.
    fn own_folder(&self, kind: &str) -> Result<PathBuf> {
        Ok(self.folder.find()?.join(kind).join(&self.target))
    }

    /// The folder of the target's campaign, unless the user names another.
    fn campaign(&self) -> Result<PathBuf> {
        Ok(self.own_folder("artifacts")?.with_added_extension("wayfuzz"))
    }

    /// Builds the target, and returns the program's path.
    fn run(&self) -> Result<PathBuf> {
        let folder = self.folder.find()?;
        let name = &self.target;
        let known = targets(&folder)?;
        ensure!(known.contains(name), "{folder:?} has no target {name:?}: choose from {}", known.join(", "));
        let built = folder.join("target/wayfuzz");
        let mut command = cargo("rustc", &folder);
        command.args(["--bin", name, "--target-dir"]).arg(&built);
        command.args(self.features.iter().flat_map(|list| ["--features", list]));
        if self.no_default_features {
            command.arg("--no-default-features");
        }
        let domains = if self.domains.is_some() { self.domains.clone() } else { text_variable("WAYPOINTS")? };
        let linker = sibling("wayfuzz-cc")?;
        Toolkit::unpack(&ASSETS)?.instrument_cargo(
            &mut command,
            &linker,
            domains.as_deref(),
            !self.release,
        )?;
        ensure!(command.status()?.success(), "the target {name} does not build: correct the error above");
        Ok(built.join(RUST_TARGET).join("release").join(name))
    }
}
