//! Checks a build that `--sanitized` names.

use crate::campaign::{Manifest, Sanitizer};
use anyhow::{Result, ensure};
use wayfuzz_exec::{Launcher, Target, linked};

/// Starts a sanitized build once, and returns its launcher. `searched` starts the campaign's own target.
pub fn start(build: &Target, searched: &Launcher, manifest: &Manifest) -> Result<Launcher> {
    let program = build.program();
    ensure!(
        program != manifest.target.program(),
        "--sanitized {program:?} is the target itself: leave the option out, or put a build without sanitizers after `--`"
    );
    let launcher = searched.for_sanitized(build)?;
    launcher.check()?;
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
