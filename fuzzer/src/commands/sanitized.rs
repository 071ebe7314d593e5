//! Checks a build that `--sanitized` names.

use crate::campaign::{Manifest, Sanitizer};
use crate::installation::LIBRARIES;
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use wayfuzz_exec::{Launcher, Target, linked};

/// The target's command with each of these programs.
pub fn builds(target: &Target, programs: &[PathBuf]) -> Result<Vec<Target>> {
    let build = |program: &PathBuf| target.with_program(program).with_context(|| cannot_use(program));
    programs.iter().map(build).collect()
}

fn cannot_use(program: &Path) -> String {
    format!("cannot use --sanitized {program:?}")
}

/// Starts a sanitized build once, and returns its launcher. `searched` starts the campaign's own target.
pub fn start(build: &Target, searched: &Launcher, manifest: &Manifest) -> Result<Launcher> {
    let program = build.program();
    ensure!(
        program != manifest.target.program(),
        "--sanitized {program:?} is the target itself: leave the option out, or put a build without sanitizers after `--`"
    );
    let launcher = searched.for_sanitized(build, LIBRARIES)?;
    launcher.check().with_context(|| cannot_use(program))?;
    // A stripped program does not say what it has.
    ensure!(
        !linked::has_runtime(program)
            || Sanitizer::ALL.iter().any(|it| linked::has_symbol(program, it.symbol())),
        "--sanitized {program:?} has no sanitizer: build it with -fsanitize=address, memory, undefined or thread"
    );
    ensure!(
        manifest.is_of(build, &launcher.keys().lock().functions()),
        "--sanitized {program:?} has few of the target's functions: give a build of the same sources, at the same -O level"
    );
    Ok(launcher)
}
