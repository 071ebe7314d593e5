//! `wayfuzz min`

use super::measure::CostExecutor;
use super::run::seconds;
use super::{chosen, show};
use crate::campaign::{Campaign, Stored, StoredFinding};
use crate::interrupt::stop_on_signals;
use crate::text;
use anyhow::{Result, bail};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use wayfuzz_core::growth::Growth;
use wayfuzz_core::structure::choices;
use wayfuzz_core::trim::trim;
use wayfuzz_engine::{Finding, Kind, Places, Problem, summarise};
use wayfuzz_exec::{Batch, Failure, Launcher, RunOptions, is_interrupted};
use wayfuzz_protocol::choices::mode;
use wayfuzz_protocol::messages;
use wayfuzz_stages::growth::{GrowthProbe, Verdict, shrink_and_prove};

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign's folder
    out: PathBuf,
    /// The finding's id, or the start of it
    id: String,
    /// Keep the shortest input so far after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "60")]
    time: Duration,
    /// Another build to run it on [default: the campaign's target]
    #[arg(last = true, value_name = "TARGET")]
    target: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    stop_on_signals();
    let stored = Stored::open(&arguments.out)?;
    let finding = chosen::finding(&stored, &arguments.id)?;
    let target = chosen::target_for(&finding, &stored, arguments.target)?;
    let limits = chosen::limits_for(&finding, &stored);
    let (campaign, mut findings) = Campaign::lock(stored)?;
    let launcher = chosen::launcher(&target, limits)?;
    chosen::limit_maps(&launcher, &campaign.stored)?;
    let shrunk = match &finding.growth {
        Some(growth) => shortest_pattern(&finding, growth, &launcher)?,
        None => shortest_input(&finding, campaign.stored.inputs_of(&finding)?, &launcher, arguments.time)?,
    };
    let Some(mut shrunk) = shrunk else {
        bail!(
            "{} does not happen with this build, so it cannot be shrunk: name the build that has it after `--`",
            finding.id
        )
    };
    shrunk.learn_generated_value(&launcher)?;
    let verdict =
        if campaign.record(&mut findings, &shrunk)? { "shrunk" } else { "already as short as it gets" };
    let now = findings.iter().find(|other| other.id == finding.id).unwrap_or(&finding);
    text::print(&format!("{verdict}:\n{}", show::finding(now, &arguments.out, &target)));
    Ok(())
}

/// Shrinks the last of the finding's inputs. Returns `None` if they do not fail as the finding says.
fn shortest_input(
    finding: &StoredFinding,
    mut inputs: Vec<Vec<u8>>,
    launcher: &Launcher,
    time: Duration,
) -> Result<Option<Finding>> {
    let began = Instant::now();
    let mut places = Places::default();
    let Some(before) = places.replay(&inputs, launcher)?.filter(|now| finding.is_at_place_of(now)) else {
        return Ok(None);
    };
    let input = inputs.pop().unwrap_or_default();
    let mut executor = launcher.executor()?;
    let is_server = launcher.check()?.transport.is_some();
    let mut last_failure = None;
    // Each try has a fresh process, so that the result needs no other runs than the finding has.
    let mut run = |input: &[u8]| {
        let all: Vec<_> = inputs.iter().map(Vec::as_slice).chain([input]).collect();
        let Some((_, failure)) = executor.run_in_order(&all)? else { return Ok(None) };
        anyhow::Ok(Some((places.signature(&failure, input, launcher)?, failure)))
    };
    let Some((wanted, _)) = run(&input)? else { return Ok(None) };
    let mut fails = |input: &[u8]| {
        let Some((signature, failure)) = run(input)? else { return Ok(false) };
        let holds = signature.is_like(&wanted) && failure.bytes() >= finding.bytes;
        if holds {
            last_failure = Some(failure);
        }
        anyhow::Ok(holds)
    };
    if !fails(&input)? {
        return Ok(None);
    }
    let mut holds = |shorter: &[u8]| {
        if began.elapsed() < time && !is_interrupted() { fails(shorter).map(Some) } else { Ok(None) }
    };
    let input = if is_server {
        messages::join(&trim(Vec::from_iter(messages::split(&input)), |fewer| holds(&messages::join(fewer)))?)
    } else {
        remove_generated_parts(input, launcher, &mut holds)?
    };
    let input = trim(input, holds)?;
    let mut shrunk = finding.to_finding();
    shrunk.reproducible = inputs.is_empty();
    // These have a figure, which is that of the shorter input now.
    if let Some(failure @ (Failure::Oom { .. } | Failure::Limit { .. })) = last_failure {
        shrunk.problem = Problem::of(&failure);
        shrunk.summary = summarise(&failure);
    }
    inputs.push(input);
    // A signature does not show all errors, and a shorter input must not trade this one for another.
    if finding.kind == Kind::Crash
        && places.replay(&inputs, launcher)?.is_none_or(|after| after.id != before.id)
    {
        inputs = before.inputs.to_vec();
    }
    shrunk.set_inputs(inputs);
    Ok(Some(shrunk))
}

/// Removes whole parts of what a generator makes of the input, since removing bytes would shift all later choices.
fn remove_generated_parts(
    mut input: Vec<u8>,
    launcher: &Launcher,
    holds: &mut impl FnMut(&[u8]) -> Result<Option<bool>>,
) -> Result<Vec<u8>> {
    let mut executor = launcher.replayer()?;
    'parts: loop {
        let marks = executor.run(&mut Batch::of(&input), &RunOptions::for_generator(mode::MARK))?.marks;
        let outline = choices::outline(&marks, input.len());
        let whole = input.clone();
        for shorter in outline.reductions(&whole).filter(|shorter| shorter.len() < whole.len()) {
            if holds(&shorter)? == Some(true) {
                input = shorter;
                continue 'parts;
            }
        }
        return Ok(input);
    }
}

/// Shrinks the finding's pattern. Returns `None` if its growth cannot be proven.
fn shortest_pattern(
    finding: &StoredFinding,
    growth: &Growth,
    launcher: &Launcher,
) -> Result<Option<Finding>> {
    let mut executor = CostExecutor::new(launcher, growth)?;
    let mut runner = executor.runner()?;
    for probe in GrowthProbe::like(&mut runner, growth)? {
        for &suspect in probe.suspects.iter().filter(|suspect| suspect.resource() == growth.resource) {
            let Verdict::Proven(bomb) = shrink_and_prove(&mut runner, &probe, suspect, |_, _| true)? else {
                continue;
            };
            let mut shrunk = bomb.finding(&mut runner, &Mutex::default())?;
            if finding.is_at_place_of(&shrunk) {
                shrunk.id = finding.id.clone();
                return Ok(Some(shrunk));
            }
        }
    }
    Ok(None)
}
