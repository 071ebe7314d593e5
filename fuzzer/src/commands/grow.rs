//! `wayfuzz grow`

use super::chosen;
use super::run::seconds;
use super::session::{Session, Task};
use crate::campaign::Stored;
use anyhow::{Result, ensure};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use wayfuzz_exec::Target;

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign's folder, which is made if need be
    out: PathBuf,
    /// Inputs that are slow or take much memory, or folders of them, to add to the campaign's own
    inputs: Vec<PathBuf>,
    /// Stop after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "10")]
    time: Duration,
    /// Stop after this many runs of mutated bytes, and the patterns that go with them
    #[arg(long, value_name = "N")]
    runs: Option<u64>,
    /// Seeds the mutators
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// A build with perf, slow or mem [default: the campaign's target]
    #[arg(last = true, value_name = "TARGET")]
    target: Vec<OsString>,
}

/// Returns whether the campaign has findings.
pub fn run(arguments: Arguments) -> Result<bool> {
    let Arguments { out, inputs, time, runs, seed, target } = arguments;
    let (target, settings) = match Stored::find(&out)? {
        Some(stored) => (chosen::target(&stored, target)?, stored.manifest.options),
        None => {
            ensure!(
                !target.is_empty(),
                "{out:?} is no campaign yet, so it has no target: name one after `--`"
            );
            (Target::new(target)?, Default::default())
        }
    };
    let (seeds, missing_seeds) = crate::seeds::list_with_missing(&inputs)?;
    Session {
        seeds,
        missing_seeds,
        time: Some(time),
        runs,
        random_seed: seed,
        task: Task::Grow,
        ..Session::new(target, out, settings)
    }
    .run_and_show()
}
