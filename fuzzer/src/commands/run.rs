//! `wayfuzz run`

use super::session::{Purpose, Session};
use crate::campaign::{Settings, Stored};
use crate::keys::Selection;
use crate::patch::Patch;
use crate::target::Target;
use anyhow::Result;
use clap::value_parser;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use wayfuzz_protocol::channel::MAX_INPUT;

/// Half the channel, so that a batch has room for one more input of any allowed length.
pub const LONGEST_MUTANT: usize = MAX_INPUT / 2;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file or folder of inputs to start from; may be repeated
    #[arg(short = 'i', value_name = "SEEDS")]
    seeds: Vec<PathBuf>,
    /// The campaign's folder; the same one resumes
    #[arg(short = 'o', value_name = "OUT")]
    out: PathBuf,
    /// Stop after this long [default: at Ctrl-C]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time: Option<Duration>,
    /// Stop after this many runs
    #[arg(long, value_name = "N")]
    runs: Option<u64>,
    /// Workers, which share one corpus
    #[arg(short = 'j', value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=1024))]
    workers: u16,
    /// The longest input to make [default: 4096]
    #[arg(long, value_name = "BYTES", value_parser = value_parser!(u32).range(1..=LONGEST_MUTANT as i64))]
    max_len: Option<u32>,
    /// A run that takes longer is a hang; 0 is no limit [default: 1000]
    #[arg(long, value_name = "MS")]
    timeout: Option<u64>,
    /// A run that asks the heap for more is an oom; 0 is no limit [default: 1024]
    #[arg(long, value_name = "MB")]
    memory_limit: Option<u64>,
    /// Seeds the mutators; with --runs and one worker, the corpus is the same every time
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// A dictionary in the format of libFuzzer and AFL++; may be repeated
    #[arg(short = 'x', value_name = "DICTIONARY")]
    dictionaries: Vec<PathBuf>,
    /// Use only these of the target's domains; coverage and annotations stay on
    #[arg(long, value_name = "LIST")]
    domains: Option<String>,
    /// Keep no input for its coverage alone
    #[arg(long)]
    no_coverage: bool,
    /// Stop at the first finding
    #[arg(long)]
    stop_on_finding: bool,
    /// The patch for the domain diff, or - for standard input
    #[arg(long, value_name = "PATCH")]
    diff: Option<PathBuf>,
    /// The program and its arguments; @@ stands for the input's file
    #[arg(required = true, trailing_var_arg = true, value_name = "TARGET")]
    target: Vec<OsString>,
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("give a number of seconds")
}

/// Returns whether the campaign has findings.
pub fn run(arguments: Arguments) -> Result<bool> {
    let earlier = Stored::find(&arguments.out)?.map(|stored| stored.manifest.options).unwrap_or_default();
    let names = |list: String| {
        list.split(',')
            .map(str::trim)
            .filter(|entry| !entry.is_empty())
            .map(wayfuzz_wrapper::domain_name)
            .collect()
    };
    let session = Session {
        target: Target::new(arguments.target)?,
        folder: arguments.out.clone(),
        queue: None,
        seeds: arguments.seeds,
        dictionaries: arguments.dictionaries,
        selection: Selection {
            only: arguments.domains.map(names),
            no_coverage: arguments.no_coverage,
            no_annotations: false,
            patch: arguments.diff.as_deref().map(Patch::load).transpose()?,
        },
        settings: Settings {
            max_len: arguments
                .max_len
                .map_or(earlier.max_len.clamp(1, LONGEST_MUTANT), |bytes| bytes as usize),
            timeout_ms: arguments.timeout.unwrap_or(earlier.timeout_ms),
            memory_limit_mb: arguments.memory_limit.unwrap_or(earlier.memory_limit_mb),
        },
        time: arguments.time,
        runs: arguments.runs,
        workers: arguments.workers.into(),
        seed: arguments.seed,
        stop_on_finding: arguments.stop_on_finding,
        purpose: Purpose::Fuzz,
    };
    session.run_and_show()
}
