//! `wayfuzz merge`

use super::distil::{Distilled, distil};
use super::session::{Purpose, Session};
use super::{STOP, chosen};
use crate::campaign::queue::Queue;
use crate::campaign::{Campaign, QUEUE, Settings, Stored};
use crate::findings::triage::Findings;
use crate::search::seeds;
use crate::target::{Executor, Output, Target};
use crate::text::{self, count};
use anyhow::Result;
use std::ffi::OsString;
use std::path::PathBuf;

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
    for other in campaigns.extract_if(.., |campaign| !campaign.manifest.is_of(&target, &functions)) {
        text::note(&format!(
            "{} is another program's campaign: its findings are left out",
            text::quoted(&other.folder)
        ));
    }

    let (had, offered) = (seeds::list(existing.map(|_| out.join(QUEUE)).as_slice())?, seeds::list(&sources)?);
    let mut executor = Executor::new(&target, settings.limits(), &keys, &STOP, Output::Usual)?;
    let (inputs, mut failing) = (offered.len(), Vec::new());
    let Distilled { kept, .. } = distil(&mut executor, had, offered, usize::MAX, |file, _, failure| {
        failing.push(file.clone());
        Ok(!failure.is_dead_end())
    })?;

    let longest = kept.iter().map(|input| input.len()).max().unwrap_or(0);
    settings.max_len = settings.max_len.max(longest).min(super::run::LONGEST_MUTANT);
    let (campaign, findings) = Campaign::begin(&out, &target, settings, functions)?;
    Queue::new(out.join(QUEUE), out.clone()).update(&kept, &[])?;
    let mut findings = Findings::new(findings);
    for source in &campaigns {
        for finding in source.findings()? {
            let inputs = source.inputs_of(&finding)?;
            findings.record(finding, &inputs, &campaign)?;
        }
    }
    drop(campaign);
    text::note(&format!("kept {} of {}", kept.len(), count(inputs, "input")));
    // Replaying the result fills in its records, and makes findings of the inputs that failed.
    Session { seeds: failing, runs: Some(0), purpose: Purpose::Replay, ..Session::new(target, out, settings) }
        .run_and_show()
}
