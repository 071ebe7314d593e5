//! `./target -minimize_crash=1 FILE` and `./target -cleanse_crash=1 FILE`

use super::artifact;
use super::call::Call;
use crate::files::{input_name, read_input, write_among_others};
use crate::text::note;
use anyhow::{Context, Result, bail, ensure};
use std::path::Path;
use std::time::Instant;
use wayfuzz_core::keys::Selection;
use wayfuzz_core::trim::trim;
use wayfuzz_engine::Places;
use wayfuzz_exec::{Launcher, Target, is_interrupted};
use wayfuzz_protocol::message::Detail;

const DEFAULT_SECONDS: u64 = 600;

/// Says whether another input fails in the same way and place. Once time is up, none does.
type FailsAlike<'a> = &'a mut dyn FnMut(&[u8]) -> Result<bool>;

pub fn minimise(call: &Call) -> Result<u8> {
    let (path, input) = rework(call, "minimized-from-", |input, fails_alike| {
        trim(input, |shorter| fails_alike(shorter).map(Some))
    })?;
    note(&format!("CRASH_MIN: failed to minimize beyond '{path}' ({} bytes), exiting", input.len()));
    Ok(0)
}

pub fn cleanse(call: &Call) -> Result<u8> {
    ensure!(
        call.flags.text("exact_artifact_path").is_some(),
        "-cleanse_crash needs a place for its result: give -exact_artifact_path"
    );
    let (path, _) = rework(call, "", |mut input, fails_alike| {
        for at in 0..input.len() {
            let old = input[at];
            for blank in [b' ', 0xff, old] {
                input[at] = blank;
                if blank == old || fails_alike(&input)? {
                    break;
                }
            }
        }
        Ok(input)
    })?;
    note(&format!("CLEANSE: wrote '{path}'"));
    Ok(0)
}

/// Changes the call's one file while it fails alike. Returns the path that the result was written to, and the result.
fn rework(
    call: &Call,
    label: &str,
    change: impl FnOnce(Vec<u8>, FailsAlike) -> Result<Vec<u8>>,
) -> Result<(String, Vec<u8>)> {
    let [file] = &call.paths[..] else {
        bail!("this task takes one file: give the input that fails, and no other path")
    };
    let input = read_input(file)?;
    let path = artifact::path(&call.flags, &format!("{label}{}", input_name(&input)));
    let quiet = Target { shows_output: false, shows_errors: false, ..call.target.clone() };
    let launcher = Launcher::native(&quiet, Selection::default(), call.limits)?;
    let mut executor = launcher.executor()?;
    let mut places = Places::default();
    // Each try has a fresh process, so that the result needs no earlier run.
    let mut failure_of = |input: &[u8]| {
        executor.restart()?;
        let Some(failure) = executor.run_one(input, Detail::Writes)?.failure else { return Ok(None) };
        places.signature(&failure, input, &launcher).map(Some)
    };
    let wanted = failure_of(&input)?.with_context(|| {
        format!("the input {file:?} did not crash: give one that does, with the flags that it needs")
    })?;
    let began = Instant::now();
    let seconds = call.flags.positive("max_total_time").unwrap_or(DEFAULT_SECONDS);
    let write = |input: &[u8]| write_among_others(Path::new(&path), input);
    let result = change(input, &mut |other| {
        let is_alike = began.elapsed().as_secs() < seconds
            && !is_interrupted()
            && failure_of(other)?.is_some_and(|signature| signature.is_like(&wanted));
        // A caller that kills us early still finds the best so far.
        if is_alike {
            write(other)?;
        }
        Ok(is_alike)
    })?;
    write(&result)?;
    Ok((path, result))
}
