//! `wayfuzz min`

use super::run::seconds;
use super::{STOP, chosen};
use crate::campaign::{Campaign, Stored};
use crate::findings::place::Places;
use crate::findings::triage::Findings;
use crate::findings::trim::trim;
use crate::findings::{Finding, Kind};
use crate::growth::Growth;
use crate::growth::meter::Meter;
use crate::growth::proof::{Glance, Verdict, shrink_and_prove};
use crate::structure::choices;
use crate::target::{Executor, Output};
use crate::text;
use anyhow::{Result, bail};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use wayfuzz_protocol::choices::mode;

/// With the inputs to save.
type Shrunk = (Finding, Vec<Vec<u8>>);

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
    super::stop_on_signals();
    let stored = Stored::open(&arguments.out)?;
    let (finding, target) =
        (chosen::finding(&stored, &arguments.id)?, chosen::target(&stored, arguments.target)?);
    let limits = stored.manifest.options.limits();
    let (campaign, findings) = Campaign::lock(stored)?;
    let keys = chosen::keys_of(&target, limits)?;
    let mut executor = Executor::new(&target, limits, &keys, &STOP, Output::Usual)?;
    let shrunk = match &finding.growth {
        Some(growth) => shortest_pattern(&finding, growth, &executor)?,
        None => {
            shortest_input(&finding, campaign.stored.inputs_of(&finding)?, &mut executor, arguments.time)?
        }
    };
    let Some((mut shrunk, inputs)) = shrunk else {
        bail!(
            "{} does not happen with this build, so it cannot be shrunk: name the build that has it after `--`",
            finding.id
        )
    };
    shrunk.learn_value(&inputs, &executor)?;
    let mut findings = Findings::new(findings);
    let verdict =
        if findings.record(shrunk, &inputs, &campaign)? { "shrunk" } else { "already as short as it gets" };
    let now = findings.list.iter().find(|other| other.id == finding.id).unwrap_or(&finding);
    text::print(&format!("{verdict}:\n{}", super::show::finding(now, &arguments.out, &target)));
    Ok(())
}

/// Each try has a fresh process, so that the result needs no other runs than the finding has.
fn shortest_input(
    finding: &Finding,
    mut inputs: Vec<Vec<u8>>,
    executor: &mut Executor,
    time: Duration,
) -> Result<Option<Shrunk>> {
    let (mut input, mut marker) = (inputs.pop().unwrap_or_default(), executor.capturing()?);
    let (mut places, began) = (Places::default(), Instant::now());
    let mut last_failure = None;
    let mut fails = |input: &[u8]| {
        let all: Vec<_> = inputs.iter().map(Vec::as_slice).chain([input]).collect();
        let Some((_, failure)) = executor.run_in_order(&all)? else { return Ok(false) };
        let place = places.of(&failure, input, executor)?;
        // The id has the line's text, which is lost if the sources are gone.
        let is_here = place.location == finding.location || place.id(finding.kind.name()) == finding.id;
        let holds = Kind::of(&failure) == finding.kind && is_here && failure.bytes() >= finding.bytes;
        if holds {
            last_failure = Some(failure);
        }
        anyhow::Ok(holds)
    };
    if !fails(&input)? {
        return Ok(None);
    }
    let mut holds =
        |shorter: &[u8]| (began.elapsed() < time && !STOP.load(Relaxed)).then(|| fails(shorter)).transpose();
    // A generator's parts go whole, where removing bytes would shift all later choices.
    'parts: loop {
        let outline = choices::outline(&marker.follow_generator(&input, mode::MARK)?.marks, input.len());
        let whole = input.clone();
        for shorter in outline.reductions(&whole).filter(|shorter| shorter.len() < whole.len()) {
            if holds(&shorter)? == Some(true) {
                input = shorter;
                continue 'parts;
            }
        }
        break;
    }
    let input = trim(input, holds)?;
    let mut shrunk = Finding { reproducible: inputs.is_empty(), input_bytes: input.len(), ..finding.clone() };
    last_failure
        .iter()
        .filter(|failure| failure.bytes().is_some())
        .for_each(|failure| shrunk.set_request(failure));
    inputs.push(input);
    Ok(Some((shrunk, inputs)))
}

fn shortest_pattern(finding: &Finding, growth: &Growth, executor: &Executor) -> Result<Option<Shrunk>> {
    let keys = chosen::keys_to_count(&executor.keys.lock().unwrap(), growth.resource)?;
    let mut meter = Meter::new(executor.target, executor.limits, &keys, &STOP)?;
    for look in [Glance::near, Glance::far] {
        let glance = look(&mut meter, &growth.pattern)?;
        for &suspect in glance.suspects.iter().filter(|suspect| suspect.resource() == growth.resource) {
            let Verdict::Proven(bomb) = shrink_and_prove(&mut meter, &glance, suspect, |_, _| true)? else {
                continue;
            };
            let locate =
                |failure: &_| Places::default().symbols.locate(failure, &executor.keys.lock().unwrap());
            let shrunk = Finding::of_growth(&bomb, bomb.place(&mut meter, locate)?, finding.found_s);
            if shrunk.id == finding.id || shrunk.location == finding.location {
                return Ok(Some((Finding { id: finding.id.clone(), ..shrunk }, vec![bomb.input])));
            }
        }
    }
    Ok(None)
}
