//! The command line that the studies share. It runs the standard stages, with or without a study's own.

use std::path::PathBuf;
use std::time::Duration;
use wayfuzz::{Error, Event, Fuzzer, Result, Search, Stage, with_aimed_stages, with_standard_stages};

const USAGE: &str = "usage: STUDY PROGRAM SEEDS OUT SECONDS RANDOM_SEED on|off [AIM]\nfuzzguard needs an aim, and a program with the domain near";

/// Fuzzes as the arguments say, and writes the corpus and the findings to the folder OUT. With an aim, it ends once that is reached.
pub fn run<S: Stage + Default + 'static>() -> Result<()> {
    let words = Vec::from_iter(std::env::args().skip(1));
    let [program, seeds, out, seconds, random_seed, switch, aim @ ..] = &words[..] else {
        return Err(Error::msg(USAGE));
    };
    let files = std::fs::read_dir(seeds)
        .map_err(|error| Error::msg(format!("cannot list the seeds in {seeds:?}: {error}")))?;
    let seeds = files.map(|file| std::fs::read(file?.path()));
    let mut fuzzer = Fuzzer::for_program([program])?
        .seeds(seeds.collect::<Result<Vec<_>, _>>()?)
        .time(Duration::try_from_secs_f64(seconds.parse()?)?)
        .random_seed(random_seed.parse()?);
    match switch.as_str() {
        "on" => fuzzer = fuzzer.stage(S::default),
        "off" => {}
        _ => return Err(Error::msg(USAGE)),
    }
    fuzzer = match aim.first() {
        Some(aim) => with_aimed_stages(fuzzer, aim)?,
        None => with_standard_stages(fuzzer),
    };
    let is_at_aim =
        |search: &Search| !aim.is_empty() && search.snapshot().best("near", "distance") == Some(0);
    let search = fuzzer.run(&mut [&mut |_: &Event, search: &Search| {
        if is_at_aim(search) {
            search.stop();
        }
        Ok(())
    }])?;
    std::fs::create_dir_all(out)?;
    for (number, input) in search.corpus().iter().enumerate() {
        std::fs::write(PathBuf::from(out).join(number.to_string()), input)?;
    }
    for finding in search.findings() {
        let path = PathBuf::from(out).join(format!("finding-{}", finding.id));
        std::fs::write(&path, finding.input())?;
        println!("{path:?}: {:?} at {:?}", finding.summary, finding.location.to_string());
    }
    let figures = search.snapshot();
    let reached = if is_at_aim(&search) { ", reached the aim" } else { "" };
    println!(
        "{} runs, {} edges, {:.1} s{reached}",
        figures.runs,
        figures.edges,
        figures.elapsed.as_secs_f64()
    );
    Ok(())
}
