//! `./target [FOLDER...]`

use super::call::Call;
use super::log::Log;
use crate::campaign::Settings;
use crate::campaign::queue::Queue;
use crate::commands::session::{LibFuzzerCompat, Session};
use crate::dictionary::{self, Dictionary};
use crate::files::{head, input_name};
use crate::seeds;
use crate::text::{self, note};
use anyhow::{Context, Result, bail, ensure};
use std::path::PathBuf;
use std::time::Duration;
use wayfuzz_engine::{Kind, Options};
use wayfuzz_protocol::flags::CommandLine;

/// Without `-max_len`, libFuzzer takes the longest seed's length, within these bounds.
const LEAST_GUESSED_MAX_LEN: u64 = 4096;
const MOST_GUESSED_MAX_LEN: u64 = 1 << 20;

pub fn run(call: &Call) -> Result<u8> {
    let Call { flags, paths, .. } = call;
    let dictionary = flags.text("dict").map(load_dictionary).transpose()?.unwrap_or_default();
    let seeds = seeds::list_all(&[paths.clone(), listed_seeds(flags)?].concat())?;
    let longest = seeds.iter().map(|seed| seed.bytes).max().unwrap_or(0);
    let max_len = (flags
        .positive("max_len")
        .unwrap_or(longest.clamp(LEAST_GUESSED_MAX_LEN, MOST_GUESSED_MAX_LEN)) as usize)
        .min(Options::LONGEST_MUTANT);
    let queue = paths.first().map(|first| {
        let mut queue = Queue::new(first.clone(), first.clone());
        let inputs = seeds.iter().filter_map(|seed| head(&seed.path, max_len).ok());
        queue.already_saved = inputs.chain([Vec::new()]).map(|input| input_name(&input)).collect();
        queue
    });
    if flags.is_set("use_value_profile") && !call.domains.iter().any(|name| name == wayfuzz_domains::DEFAULT)
    {
        note(
            "WARNING: -use_value_profile has no effect without the domain cmp; add it to WAYPOINTS, and rebuild",
        );
    }
    let campaign =
        tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR to one of yours")?;
    let session = Session {
        queue,
        seeds,
        dictionary,
        limits: call.limits,
        time: flags.positive("max_total_time").map(Duration::from_secs),
        runs: flags.number("runs").try_into().ok(),
        workers: workers(flags).min(Options::MOST_WORKERS as u64) as usize,
        random_seed: flags.positive("seed"),
        stops_at: Kind::ALL.into_iter().filter(|&kind| !is_ignored(flags, kind)).collect(),
        libfuzzer: Some(LibFuzzerCompat {
            only_ascii: flags.is_set("only_ascii"),
            allows_any_length: !flags.is_set("len_control"),
        }),
        ..Session::new(
            call.target.clone(),
            campaign.path().into(),
            Settings { max_len, ..Settings::default() },
        )
    };
    let ready = session.prepare()?;
    let mut log = Log::new(call, ready.live.clone());
    ready.run(&mut log)?;
    Ok(log.exit_code.unwrap_or(0))
}

fn workers(flags: &CommandLine) -> u64 {
    let half_the_cores =
        std::thread::available_parallelism().map_or(1, |cores| (cores.get() as u64 / 2).max(1));
    let for_jobs =
        flags.positive("jobs").map(|jobs| jobs.min(flags.positive("workers").unwrap_or(half_the_cores)));
    flags.positive("fork").or(for_jobs).unwrap_or(1)
}

fn is_ignored(flags: &CommandLine, kind: Kind) -> bool {
    let flag = match kind {
        Kind::Hang => "ignore_timeouts",
        Kind::Oom => "ignore_ooms",
        _ => "ignore_crashes",
    };
    flags.is_set("fork") && flags.is_set(flag)
}

fn load_dictionary(path: &str) -> Result<Vec<Vec<u8>>> {
    let Dictionary { words, bad_lines } = dictionary::load(path.as_ref())?;
    if let Some((number, sentence)) = bad_lines.first() {
        note(&format!("ParseDictionaryFile: error in line {number}"));
        bail!("{sentence}");
    }
    let is_empty = std::fs::metadata(path).is_ok_and(|file| file.len() == 0);
    ensure!(!is_empty, "the dictionary {path:?} is empty: fill it, or drop -dict");
    note(&format!("Dictionary: {} entries", words.len()));
    Ok(words)
}

fn listed_seeds(flags: &CommandLine) -> Result<Vec<PathBuf>> {
    let mut list = flags.text("seed_inputs").unwrap_or_default().to_owned();
    if let Some(path) = list.strip_prefix('@') {
        let bytes =
            std::fs::read(path).with_context(|| format!("cannot read the list {path:?}; check its path"))?;
        list = text::decode(&bytes).into_owned();
    }
    Ok(list.split([',', '\r', '\n']).filter(|path| !path.is_empty()).map(PathBuf::from).collect())
}
