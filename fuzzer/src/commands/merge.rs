//! `wayfuzz merge`

use super::session::{Purpose, Session};
use super::{STOP, chosen};
use crate::campaign::queue::Queue;
use crate::campaign::{Campaign, QUEUE, Settings, Stored};
use crate::findings::triage::Findings;
use crate::search::{Cover, seeds};
use crate::target::{Executor, Output, Target};
use crate::text::{self, count};
use anyhow::Result;
use std::ffi::OsString;
use std::path::PathBuf;
use wayfuzz_protocol::channel::REJECTED;
use wayfuzz_protocol::message::Detail;

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign to make or add to; no file of it is removed
    #[arg(short = 'o', value_name = "OUT")]
    out: PathBuf,
    /// Campaigns, or plain folders of inputs
    #[arg(required = true, value_name = "FOLDER")]
    folders: Vec<PathBuf>,
    /// The program and its arguments; @@ stands for the input's file
    #[arg(required = true, last = true, value_name = "TARGET")]
    target: Vec<OsString>,
}

/// Returns whether the merged campaign has findings.
pub fn run(arguments: Arguments) -> Result<bool> {
    let Arguments { out, folders, target } = arguments;
    let (target, existing) = (Target::new(target)?, Stored::find(&out)?);
    let (mut campaigns, mut sources) = (Vec::new(), Vec::new());
    for folder in folders {
        let campaign = Stored::is_at(&folder).then(|| Stored::open(&folder)).transpose()?;
        sources.push(if campaign.is_some() { folder.join(QUEUE) } else { folder });
        campaigns.extend(campaign);
    }
    let mut settings =
        existing.iter().chain(&campaigns).next().map_or(Settings::default(), |first| first.manifest.options);
    let keys = chosen::keys_of(&target, settings.limits())?;
    let functions = keys.lock().unwrap().functions();
    existing.iter().try_for_each(|existing| existing.check_target(&target, &functions))?;

    // Another program's inputs may be of use, but its findings would not replay.
    campaigns.retain(|campaign| campaign.is_of(&target, &functions));

    let mut paths = seeds::in_order(seeds::list(existing.map(|_| out.join(QUEUE)).as_slice())?);
    let had = paths.len();
    paths.extend(seeds::in_order(seeds::list(&sources)?).into_iter().rev());
    let mut executor = Executor::new(&target, settings.limits(), &keys, &STOP, Output::Discard)?;
    let (mut cover, mut failing) = (Cover::default(), Vec::new());
    for path in &paths {
        let input = super::read_input(path)?;
        let mut outcome = executor.run_one(&input, Detail::Everything)?;
        failing.extend(outcome.failure.is_some().then(|| path.clone()));
        let is_dead_end = outcome.failure.is_some_and(|failure| failure.bytes().is_none());
        if is_dead_end || outcome.reports.iter().any(|report| report.key == REJECTED) {
            outcome.reports.clear();
        }
        let mut keys = keys.lock().unwrap();
        cover.add(input.len(), &keys.writes(&outcome.reports), &mut keys);
    }
    let kept = cover.choose(had, &keys.lock().unwrap()).into_iter();
    let kept: Vec<_> =
        kept.map(|index| Ok(super::read_input(&paths[index])?.into())).collect::<Result<_>>()?;

    let longest = kept.iter().map(|input: &std::sync::Arc<[u8]>| input.len()).max().unwrap_or(0);
    settings.max_len = settings.max_len.max(longest).min(super::run::LONGEST_MUTANT);
    let (campaign, findings) = Campaign::begin(&out, &target, settings, functions)?;
    Queue::new(out.join(QUEUE), out.clone()).update(&kept, &[])?;
    let mut findings = Findings::new(findings);
    for source in &campaigns {
        for finding in source.findings()? {
            let input = super::read_input(&source.folder.join(&finding.input))?;
            findings.record(finding, &input, &campaign)?;
        }
    }
    drop(campaign);
    text::note(&format!("kept {} of {}", kept.len(), count(paths.len() - had, "input")));
    // Replaying the result fills in its records, and makes findings of the inputs that failed.
    Session { seeds: failing, runs: Some(0), purpose: Purpose::Replay, ..Session::new(target, out, settings) }
        .run_and_show()
}
