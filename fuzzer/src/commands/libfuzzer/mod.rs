//! The engine as a harness starts it from within itself, with libFuzzer's flags, files, log and exit codes.

mod artifact;
mod call;
pub mod control_file;
mod corpus_folder;
mod coverage;
mod fatal_expansion;
mod fuzz;
mod limits;
mod log;
mod merge;
mod recorded_runs;
mod report;
mod shrink;

use crate::cover::Input;
use crate::interrupt::stop_on_signals;
use crate::text;
use anyhow::{Context, Error, Result, bail, ensure};
use call::Call;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use wayfuzz_core::keys::Selection;
use wayfuzz_exec::{AsLibFuzzer, Launcher, Limits, Output, Target, is_interrupted};
use wayfuzz_protocol::flags::{CommandLine, FLAGS, INTERRUPTED_EXIT};
use wayfuzz_protocol::message::{Checks, EXPLAIN_FLAG, REPLAY_VARIABLE};

/// Does what a harness's command line asks for. The words are the harness's own path, and then its whole `argv`.
/// Returns the exit code.
pub fn run(mut words: Vec<OsString>) -> Result<u8> {
    if let [flag, rest @ ..] = &words[..]
        && flag.as_bytes() == EXPLAIN_FLAG.to_bytes()
    {
        return report::explain(rest);
    }
    if CommandLine::parse(words.iter().skip(2).map(|word| word.as_bytes())).is_set("help") {
        return Ok(help());
    }
    ensure!(words.len() > 1, "the harness has no argv[0]: start it with one");
    let libfuzzer = Some(AsLibFuzzer { name: words.remove(1), held_output: None });
    stop_on_signals();
    match work(Target { libfuzzer, ..Target::new(words)? }) {
        Ok(0) | Err(_) if is_interrupted() => {
            text::note(&format!("=={}== libFuzzer: run interrupted; exiting", std::process::id()));
            Ok(INTERRUPTED_EXIT)
        }
        result => result,
    }
}

fn help() -> u8 {
    text::note("This is a wayfuzz target. TARGET FILE... replays files, and TARGET [FOLDER...] fuzzes.");
    text::note("Flags are -name=value, and their defaults are:");
    for (name, default, meaning) in FLAGS {
        let flag = format!("-{name}={}", default.map_or(String::new(), |number| number.to_string()));
        text::note(&format!("  {flag:25} {meaning}"));
    }
    0
}

fn work(mut target: Target) -> Result<u8> {
    // `LLVMFuzzerInitialize` may edit the arguments, so the target has to say what they are.
    let launcher = Launcher::native(&target, Selection::default(), Limits::default())?;
    let info = launcher.check().map_err(|error| show_start_up(&launcher).err().unwrap_or(error))?;
    ensure!(!is_interrupted(), "stopped before the target had started");
    // It may also change the folder that paths are relative to. Each new process still starts in the first one.
    if !info.directory.is_empty() {
        let folder = OsStr::from_bytes(&info.directory);
        std::env::set_current_dir(folder)
            .with_context(|| format!("cannot follow the target into {folder:?}"))?;
    }
    let flags = CommandLine::parse(info.arguments.iter().map(Vec::as_slice));
    let paths: Vec<PathBuf> = flags.paths.iter().map(|path| OsStr::from_bytes(path).into()).collect();
    target.shows_output = flags.number("close_fd_mask") & 1 == 0;
    target.shows_errors = flags.number("close_fd_mask") & 2 == 0;
    let (memory, request) = flags.memory_limits();
    let limits = Limits {
        checks: Checks { memory, request, leaks: flags.is_set("detect_leaks"), acts_as_libfuzzer: true },
        resident: Some(memory),
        // libFuzzer's callers end a harness that is still running soon after its timeout.
        gives_overtime: false,
        ..Limits::new(flags.positive("timeout").unwrap_or(0).saturating_mul(1000), 0)
    };
    let domains = launcher.keys().lock().domains.iter().map(|domain| domain.name.clone()).collect();
    let has_limits = launcher.keys().lock().has_limits();
    drop(launcher);
    let call = Call { target, flags, paths, limits, domains };
    if call.flags.has_no_task() && !call.paths.is_empty() && call.paths.iter().all(|path| path.is_file()) {
        if has_limits && let Some(code) = limits::check_files(&call)? {
            return Ok(code);
        }
        return replay(&call);
    }
    call.flags.check().map_err(Error::msg)?.iter().for_each(|warning| text::note(warning));
    check_paths(&call)?;
    match &call.flags {
        flags if flags.is_set("minimize_crash") => shrink::minimise(&call),
        flags if flags.is_set("cleanse_crash") => shrink::cleanse(&call),
        flags if flags.merges() => merge::run(&call),
        _ => fuzz::run(&call),
    }
}

/// Starts a target that did not start once more, with its output shown. Callers parse a sanitizer's whole report.
fn show_start_up(launcher: &Launcher) -> Result<()> {
    launcher.executor_with(Output::Show, launcher.stop().clone())?.start()
}

/// Has the harness replay the files. It takes this process's place, unless coverage is to be printed afterwards.
fn replay(call: &Call) -> Result<u8> {
    const CANNOT_START: &str = "cannot start the target again";
    let target = &call.target;
    let mut replay = std::process::Command::new(target.program());
    target.libfuzzer.iter().for_each(|harness| _ = replay.arg0(&harness.name));
    replay.args(&target.command[1..]).current_dir(&target.directory);
    replay.env(OsStr::from_bytes(REPLAY_VARIABLE.to_bytes()), "1");
    if !call.flags.is_set("print_coverage") {
        return Err(replay.exec()).context(CANNOT_START);
    }
    let status = replay.status().context(CANNOT_START)?;
    coverage::print(&Vec::from_iter(call.paths.iter().cloned().map(Input::of_file)), call)?;
    Ok(status.code().unwrap_or(call.flags.number("error_exitcode") as i32) as u8)
}

/// Refuses paths that cannot be used. That is done before any work, so that nothing is found and then has nowhere to go.
fn check_paths(Call { flags, paths, .. }: &Call) -> Result<()> {
    if let Some(absent) = paths.iter().skip(1).find(|path| !path.exists()) {
        bail!("{absent:?} does not exist: check the path");
    }
    let artifact = artifact::path(flags, "");
    let artifact_folder = artifact.rsplit_once('/').map_or(".", |(folder, _)| folder);
    let mut folders = Vec::new();
    if !artifact_folder.is_empty() {
        folders.push(Path::new(artifact_folder));
    }
    let takes_files = flags.is_set("minimize_crash") || flags.is_set("cleanse_crash");
    if !takes_files {
        folders.extend(paths.first().map(PathBuf::as_path));
    }
    for folder in folders {
        if flags.is_set("create_missing_dirs") {
            std::fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {folder:?}"))?;
        }
        ensure!(
            !folder.is_file(),
            "{folder:?} is a file among folders: give files to replay, or folders to fuzz in"
        );
        ensure!(folder.is_dir(), "{folder:?} does not exist: check the path, or make the folder");
    }
    Ok(())
}
