//! `wayfuzz run`

use super::map_limits::{self, LimitArgument};
use super::session::Session;
use super::target_options::TargetOptions;
use super::{plateau, sanitized};
use crate::campaign::forecast::PLATEAU_PERCENT;
use crate::campaign::layout::GRAMMAR;
use crate::campaign::{Settings, Stored};
use crate::sync::Store;
use crate::{accept_file, aim_file, dictionary, grammar_file, patch, seeds};
use anyhow::{Result, ensure};
use clap::value_parser;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use wayfuzz_core::keys::Selection;
use wayfuzz_engine::Kind;
use wayfuzz_exec::Target;
use wayfuzz_stages::directed::{AimSpec, AimSpecs};

const LONGEST_MUTANT: usize = wayfuzz_engine::Options::LONGEST_MUTANT;
const MOST_WORKERS: i64 = wayfuzz_engine::Options::MOST_WORKERS as i64;

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign's folder; the same one resumes
    #[arg(short = 'o', value_name = "OUT")]
    out: PathBuf,
    #[command(flatten)]
    options: Options,
    /// Use only these of the target's domains; coverage and annotations stay on
    #[arg(long, value_name = "LIST")]
    domains: Option<String>,
    /// A build of the target with a sanitizer, which runs the inputs that behave in a new way; may be repeated
    #[arg(long, value_name = "PROGRAM")]
    sanitized: Vec<PathBuf>,
    #[command(flatten)]
    target_options: TargetOptions,
    /// The program and its arguments; @@ stands for the input's file
    #[arg(required = true, trailing_var_arg = true, value_name = "TARGET")]
    target: Vec<OsString>,
}

/// The options that `cargo wayfuzz run` has too.
#[derive(clap::Args, Default, PartialEq)]
pub struct Options {
    /// A file or folder of inputs to start from; may be repeated
    #[arg(short = 'i', value_name = "SEEDS")]
    pub seeds: Vec<PathBuf>,
    /// Stop after this long [default: at Ctrl-C]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time: Option<Duration>,
    /// Stop after this many runs
    #[arg(long, value_name = "N")]
    runs: Option<u64>,
    /// Stop once twice the time is expected to add less than this share of the edges [default: 1]
    #[arg(long, value_name = "PERCENT", value_parser = plateau::percent, conflicts_with = "no_coverage")]
    #[arg(num_args = 0..=1, require_equals = true)]
    until_plateau: Option<Option<f64>>,
    /// Workers, which share one corpus [default: 1]
    #[arg(short = 'j', value_name = "N", value_parser = value_parser!(u16).range(1..=MOST_WORKERS))]
    workers: Option<u16>,
    /// The longest input to make [default: 4096, or enough for the longest seed]
    #[arg(long, value_name = "BYTES", value_parser = value_parser!(u32).range(1..=LONGEST_MUTANT as i64))]
    max_len: Option<u32>,
    /// A run that takes longer is a hang; 0 is no limit [default: 1000]
    #[arg(long, value_name = "MS")]
    timeout: Option<u64>,
    /// A run that asks the heap for more is an oom; 0 is no limit [default: 1024]
    #[arg(long, value_name = "MB")]
    memory_limit: Option<u64>,
    /// A run that takes one of the map's keys past the value is a finding; none lifts a limit; may be repeated
    #[arg(long, value_name = "DOMAIN.MAP=VALUE", value_parser = map_limits::parse)]
    limit: Vec<LimitArgument>,
    /// Seeds the mutators; with --runs and one worker, the corpus is the same every time
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// A dictionary in the format of libFuzzer and AFL++; may be repeated
    #[arg(short = 'x', value_name = "DICTIONARY")]
    dictionaries: Vec<PathBuf>,
    /// Keep no input for its coverage alone
    #[arg(long)]
    no_coverage: bool,
    /// Stop at the first finding that is not accepted
    #[arg(long)]
    stop_on_finding: bool,
    /// A file with the ids of findings that neither stop the run nor set its exit code, one at the start of each line
    #[arg(long, value_name = "FILE")]
    accept: Option<PathBuf>,
    /// With the domain near, close in on FILE:LINE or a function; may be repeated
    #[arg(long, value_name = "FILE:LINE|FUNCTION", value_parser = aim_file::parse_argument)]
    aim: Vec<AimSpec>,
    /// Aim at the lines of a sanitizer's or gdb's stack, or of SARIF; - is standard input; may be repeated
    #[arg(long, value_name = "FILE")]
    aim_from: Vec<PathBuf>,
    /// Make inputs from a grammar in the JSON of Nautilus, or from the built-in json, sql or xml
    #[arg(long, value_name = "FILE|NAME")]
    grammar: Option<PathBuf>,
    /// The patch for the domains diff and near, or - for standard input
    #[arg(long, value_name = "PATCH")]
    diff: Option<PathBuf>,
    /// Share waypoints and findings with other nodes, through a folder or s3://BUCKET/PREFIX
    #[arg(long, value_name = "FOLDER_OR_URL")]
    sync: Option<PathBuf>,
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("give a number of seconds")
}

/// Returns whether the campaign has findings that are not accepted.
pub fn run(arguments: Arguments) -> Result<bool> {
    let names = |list: String| {
        let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        entries.map(wayfuzz_wrapper::domain_name).collect()
    };
    let mut target = arguments.target_options.target(arguments.target)?;
    if let Some(stored) = Stored::find_unless_damaged(&arguments.out)? {
        target = target.run_as(&stored.manifest.target);
    }
    let sanitized = sanitized::builds(&target, &arguments.sanitized)?;
    let session = session(target, arguments.out, arguments.domains.map(names), arguments.options)?;
    Session { sanitized, ..session }.run_and_show()
}

/// Reads the files that the options name. `only` lists the domains to use.
pub fn session(target: Target, out: PathBuf, only: Option<Vec<String>>, options: Options) -> Result<Session> {
    let place =
        |path: &PathBuf| path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_default();
    ensure!(
        !options.sync.as_ref().is_some_and(|store| place(store).starts_with(place(&out))),
        "--sync is for all nodes, and -o is this node's own: give --sync a folder outside {out:?}"
    );
    let (seeds, missing_seeds) = seeds::list_with_missing(&options.seeds)?;
    let stored = Stored::find_unless_damaged(&out)?.map(|stored| stored.manifest.options);
    // A capture's size says nothing of the inputs in it.
    let inputs = seeds.iter().filter(|seed| target.socket.is_none() || !seed.is_capture());
    let earlier = stored.unwrap_or_else(|| Settings::for_seeds(inputs.map(|seed| seed.bytes)));
    let settings = Settings {
        max_len: options.max_len.map_or(earlier.max_len.clamp(1, LONGEST_MUTANT), |bytes| bytes as usize),
        timeout_ms: options.timeout.unwrap_or(earlier.timeout_ms),
        memory_limit_mb: options.memory_limit.unwrap_or(earlier.memory_limit_mb),
    };
    let dictionaries = options.dictionaries.iter().map(|path| dictionary::load(path)?.into_words());
    let dictionary = dictionaries.collect::<Result<Vec<_>>>()?.concat();
    Ok(Session {
        follows_store: options.max_len.is_none() && stored.is_none(),
        dictionary,
        seeds,
        missing_seeds,
        selection: Selection {
            only,
            no_coverage: options.no_coverage,
            no_annotations: false,
            patch: options.diff.as_deref().map(patch::load).transpose()?,
        },
        map_limits: options.limit.into_iter().collect(),
        time: options.time,
        runs: options.runs,
        plateau_percent: options.until_plateau.map(|given| given.unwrap_or(PLATEAU_PERCENT)),
        workers: options.workers.unwrap_or(1).into(),
        random_seed: options.seed,
        stops_at: if options.stop_on_finding { Kind::ALL.into() } else { Vec::new() },
        accepted: accept_file::load(options.accept.as_deref())?,
        aims: AimSpecs {
            from_files: options
                .aim_from
                .iter()
                .map(|path| aim_file::load(path))
                .collect::<Result<Vec<_>>>()?
                .concat(),
            typed: options.aim,
        },
        grammar: options
            .grammar
            .or(Some(out.join(GRAMMAR)).filter(|kept| kept.exists()))
            .map(|path| grammar_file::load(&path, settings.max_len))
            .transpose()?,
        store: options.sync.as_deref().map(Store::open).transpose()?,
        ..Session::new(target, out, settings)
    })
}
