//! `wayfuzz grow`

use super::chosen;
use super::run::seconds;
use super::session::{Session, Task};
use super::target_options::TargetOptions;
use crate::campaign::Stored;
use anyhow::{Result, ensure};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use wayfuzz_engine::Options;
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
    /// Workers, which share one corpus
    #[arg(short = 'j', value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=Options::MOST_WORKERS as i64))]
    workers: u16,
    /// A dictionary in the format of libFuzzer and AFL++; may be repeated
    #[arg(short = 'x', value_name = "DICTIONARY")]
    dictionaries: Vec<PathBuf>,
    /// A run that takes longer is a hang; 0 is no limit [default: the campaign's, or 1000]
    #[arg(long, value_name = "MS")]
    timeout: Option<u64>,
    /// A run that asks the heap for more is an oom; 0 is no limit [default: the campaign's, or 1024]
    #[arg(long, value_name = "MB")]
    memory_limit: Option<u64>,
    #[command(flatten)]
    target_options: TargetOptions,
    /// A build with perf, slow or mem [default: the campaign's target]
    #[arg(last = true, value_name = "TARGET")]
    target: Vec<OsString>,
}

/// Returns whether the campaign has findings.
pub fn run(arguments: Arguments) -> Result<bool> {
    let Arguments {
        out,
        inputs,
        time,
        runs,
        seed,
        workers,
        dictionaries,
        timeout,
        memory_limit,
        target_options,
        target,
    } = arguments;
    let (target, mut settings) = match Stored::find(&out)? {
        Some(stored) => (chosen::target(&stored, target)?, stored.manifest.options),
        None => {
            ensure!(
                !target.is_empty(),
                "{out:?} is no campaign yet, so it has no target: name one after `--`"
            );
            (Target::new(target)?, Default::default())
        }
    };
    let target = target_options.applied_to(target)?;
    settings.timeout_ms = timeout.unwrap_or(settings.timeout_ms);
    settings.memory_limit_mb = memory_limit.unwrap_or(settings.memory_limit_mb);
    let words = dictionaries.iter().map(|path| crate::dictionary::load(path)?.into_words());
    let dictionary = words.collect::<Result<Vec<_>>>()?.concat();
    let (seeds, missing_seeds) = crate::seeds::list_with_missing(&inputs)?;
    Session {
        seeds,
        missing_seeds,
        time: Some(time),
        runs,
        workers: workers.into(),
        dictionary,
        random_seed: seed,
        task: Task::Grow,
        ..Session::new(target, out, settings)
    }
    .run_and_show()
}
