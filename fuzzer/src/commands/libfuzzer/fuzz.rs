//! `./target [FOLDER...]`

use super::call::Call;
use super::corpus_folder::CorpusFolder;
use super::coverage;
use super::log::Log;
use crate::cover::Input;
use crate::dictionary::{self, Dictionary};
use crate::seeds::{self, SeedFile};
use crate::text::{self, note};
use anyhow::{Context, Result, bail, ensure};
use std::path::PathBuf;
use std::time::Duration;
use wayfuzz_core::keys::Selection;
use wayfuzz_engine::{Fuzzer, Kind, Options};
use wayfuzz_exec::{HeldOutput, Launcher, MutatorFailure, is_interrupted};
use wayfuzz_protocol::flags::CommandLine;
use wayfuzz_stages::StandardStages;

/// Without `-max_len`, libFuzzer takes the longest seed's length, within these bounds.
const LEAST_GUESSED_MAX_LEN: u64 = 4096;
const MOST_GUESSED_MAX_LEN: u64 = 1 << 20;

/// Fuzzes with no campaign folder. All that it writes are the corpus and the artifacts.
pub fn run(call: &Call) -> Result<u8> {
    let Call { flags, paths, .. } = call;
    let dictionary = flags.text("dict").map(load_dictionary).transpose()?.unwrap_or_default();
    let seeds = seeds::list_all(&[paths.clone(), listed_seeds(flags)?].concat())?;
    let options = options(flags, &seeds);
    if flags.is_set("use_value_profile") && !call.domains.iter().any(|name| name == wayfuzz_domains::DEFAULT)
    {
        note(
            "WARNING: -use_value_profile has no effect without the domain cmp; add it to WAYPOINTS, and rebuild",
        );
    }
    let mut target = call.target.clone();
    // libFuzzer's `-fork` shows only what the process that ends it has printed.
    let held_output =
        if flags.is_set("fork") && target.shows_errors { Some(HeldOutput::default()) } else { None };
    target.shows_output &= !flags.is_set("fork");
    target.libfuzzer.iter_mut().for_each(|harness| harness.held_output = held_output.clone());

    let stages =
        StandardStages { allows_any_length: !flags.is_set("len_control"), ..StandardStages::default() };
    let mut folder = CorpusFolder::new(call, &seeds, options.max_len, stages.inbox.clone());
    let mut log = Log::new(call, held_output, stages.inbox.clone());
    let fuzzer = stages
        .add_to(Fuzzer::new(Launcher::native(&target, Selection::default(), call.limits)?))
        .options(options)
        .dictionary(dictionary)
        .lazy_seeds(seeds::shortest_first(seeds).into_iter().map(SeedFile::into_seed));
    let search = match fuzzer.run(&mut [&mut folder, &mut log]) {
        Ok(search) => Some(search),
        Err(error) => log.on_mutator_failure(&error.downcast::<MutatorFailure>()?).map(|()| None)?,
    };
    let exit_code = log.finish();
    if let Some(search) = search.filter(|_| flags.is_set("print_coverage") && !is_interrupted()) {
        let input = |bytes| Input { path: PathBuf::new(), bytes: Some(bytes) };
        coverage::print(&Vec::from_iter(search.corpus().into_iter().map(input)), call)?;
    }
    Ok(exit_code)
}

fn options(flags: &CommandLine, seeds: &[SeedFile]) -> Options {
    let longest = seeds.iter().map(|seed| seed.bytes).max().unwrap_or(0);
    let max_len =
        flags.positive("max_len").unwrap_or(longest.clamp(LEAST_GUESSED_MAX_LEN, MOST_GUESSED_MAX_LEN));
    let max_len = max_len.min(Options::LONGEST_MUTANT as u64);
    if let long @ 1.. = seeds.iter().filter(|seed| seed.bytes > max_len).count() {
        note(&format!(
            "INFO: {} will be cut to {max_len} bytes; -max_len sets that",
            text::count(long, "seed")
        ));
    }
    let runs = flags.number("runs").try_into().ok();
    let workers = workers(flags).min(Options::MOST_WORKERS as u64) as usize;
    let defaults = Options::default();
    Options {
        time: flags.positive("max_total_time").map(Duration::from_secs),
        runs,
        workers,
        max_len: max_len as usize,
        random_seed: flags.positive("seed").unwrap_or(defaults.random_seed),
        is_repeatable: flags.positive("seed").is_some() && runs.is_some() && workers == 1,
        stops_at: Kind::ALL.into_iter().filter(|&kind| !is_ignored(flags, kind)).collect(),
        only_ascii: flags.is_set("only_ascii"),
        // libFuzzer cuts a long seed unseen, and lets the target exit.
        runs_long_seeds_whole: false,
        // A bomb ends the search only once one of its expansions has failed.
        leaves_growth_to_observers: true,
        lets_target_exit: true,
        // In libFuzzer's corpus, an input that fails would end each later session.
        keeps_failing_inputs: false,
        ..defaults
    }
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
